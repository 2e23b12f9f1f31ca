import hmac
import json
import socket
from urllib.parse import urlencode, urlsplit

import pytest
import requests
from sqlalchemy import event

from ghapp.server import startup
from ghapp.server.settings import load_settings
from ghapp.server.web import app as web
from tests.support.world import app_door, conclusion


def post(app, body, event="pull_request", content_type="application/json"):
    signature = hmac.new(app.hub.webhook_secret.encode(), body, "sha256").hexdigest()
    headers = {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Event": event, "Content-Type": content_type}
    return requests.post(app.hub.webhook_url, body, headers=headers)


def test_form_encoded_delivery_is_read(world):
    world.start()
    world.hub.deliveries.hold()
    pull = world.repo.open_pull("change", {"README.md": "More\n"})
    body = urlencode({"payload": world.hub.deliveries.last("pull_request").body}).encode()
    world.hub.deliveries.drop()
    assert post(world.door, body, content_type="application/x-www-form-urlencoded").status_code == 202
    world.settle()
    assert conclusion(pull, "plan") == "success"


@pytest.mark.parametrize("body", [b"", b"{", b"7", b'{"repository": {}, "installation": {}}'])
def test_signed_nonsense_is_a_bad_request(app, body):
    assert post(app, body).status_code == 400


def test_body_above_githubs_limit_is_refused_unread(app):
    address = urlsplit(app.url)
    with socket.create_connection((address.hostname, address.port), timeout=30) as connection:
        connection.sendall(b"POST /webhook HTTP/1.1\r\nHost: x\r\nContent-Length: 26214401\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_logs_are_json_and_carry_the_delivery(world):
    world.start()
    world.open({"README.md": "More\n"})
    guid = world.hub.deliveries.last("pull_request").guid
    lines = [json.loads(line) for line in world.door.log.read_text().splitlines() if guid in line]
    assert {line["logger"] for line in lines if line["delivery"] == guid} == {
        "ghapp.server.web.app",
        "ghapp.server.jobs.runner",
    }


def test_full_disk_is_never_acknowledged(hub, tmp_path, monkeypatch):
    settings = load_settings(app_door(hub, tmp_path).environment)
    hub.webhook_url = None
    startup.prepare(settings)
    store = startup.open_database(settings)
    # SQLite then gives the error that it gives when the disk is full.
    event.listen(store.engine, "connect", lambda connection, _: connection.execute("PRAGMA max_page_count=1"))
    monkeypatch.setattr(web, "open_database", lambda settings: store)
    client = web.create_app(settings).test_client()
    hub.create_repository("acme/infra", {"a": ""}).open_pull("change", {"b": ""})
    delivery = hub.deliveries.last("pull_request")
    codes = []
    while 503 not in codes and len(codes) < 500:
        headers = delivery.headers(hub.webhook_secret) | {"X-GitHub-Delivery": str(len(codes))}
        codes.append(client.post("/webhook", data=delivery.body, headers=headers).status_code)
    assert codes[-1] == 503
    assert f"planpost_queued_jobs {codes.count(202)}.0" in client.get("/metrics").text
