import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def receiver(hub, pull):
    """Keeps what it is sent, and answers with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status = [], 202
        server.comments = lambda: [json.loads(body)["comment"]["body"] for _, body in server.received]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        hub.webhook_url = f"http://127.0.0.1:{server.server_port}/"
        yield server
        server.shutdown()


def test_every_act_fires_its_event(hub, repo, client):
    pull = repo.open_pull("change", {"new.tf": "new\n"}, draft=True)
    pull.mark_ready()
    pull.commit({"new.tf": "newer\n"})
    pull.dismiss(pull.approve())
    client.edit_comment(client.comment(1, "Planning").id, "Planned")
    pull.delete_comment(pull.comments[0])
    client.api.send("POST", f"{client.path}/check-runs", {"name": "plan", "head_sha": pull.head})
    pull.rerun("plan")
    pull.rerun("plan", suite=True)
    repo.commit("release", {"release.tf": "release\n"})
    pull.retarget("release")
    pull.close()
    pull.reopen()
    pull.enqueue()
    pull.merge()
    hub.ping()
    assert [" ".join(filter(None, (each.event, each.action))) for each in hub.deliveries.all] == [
        "installation created",
        "push",
        "pull_request opened",
        "pull_request ready_for_review",
        "push",
        "pull_request synchronize",
        "pull_request_review submitted",
        "pull_request_review dismissed",
        "issue_comment created",
        "issue_comment edited",
        "issue_comment deleted",
        "check_run rerequested",
        "check_suite rerequested",
        "push",
        "pull_request edited",
        "pull_request closed",
        "pull_request reopened",
        "push",
        "merge_group checks_requested",
        "push",
        "pull_request closed",
        "ping",
    ]
    assert hub.deliveries.last("pull_request", "edited").payload["changes"]["base"]["ref"] == {"from": "main"}
    assert hub.deliveries.attempts == []


def test_deliveries_are_signed_and_sent_only_for_subscribed_events(hub, repo, pull, receiver):
    repo.installation.events.remove("pull_request_review")
    pull.approve()
    pull.comment("author", "héllo")
    hub.deliveries.flush()
    [(headers, body)] = receiver.received
    assert headers["X-GitHub-Event"] == "issue_comment"
    digest = hmac.new(hub.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
    assert headers["X-Hub-Signature-256"] == f"sha256={digest}"


def test_deliveries_can_be_reordered_dropped_and_repeated(hub, pull, receiver):
    hub.deliveries.hold()
    for text in "abcd":
        pull.comment("author", text)
    first, second, third, _ = hub.deliveries.held
    hub.deliveries.release(third, first)
    hub.deliveries.drop(second)
    hub.deliveries.repeat(first, 2)
    hub.deliveries.release()
    pull.comment("author", "e")
    hub.deliveries.flush()
    assert receiver.comments() == list("caaade")
    assert [headers["X-GitHub-Delivery"] for headers, _ in receiver.received].count(first.guid) == 3


def test_failed_deliveries_are_listed_and_redelivered(hub, pull, app, receiver):
    receiver.status = 500
    pull.comment("author", "refused")
    hub.deliveries.flush()
    hub.deliveries.hold()
    pull.comment("author", "missed")
    hub.deliveries.fail()
    listed = list(app.api.pages("/app/hook/deliveries", per_page=1))
    assert [each["status_code"] for each in listed] == [502, 500]
    receiver.status = 202
    app.api.send("POST", f"/app/hook/deliveries/{listed[0]['id']}/attempts")
    hub.deliveries.flush()
    newest = app.api.get("/app/hook/deliveries")[0]
    assert (newest["guid"], newest["redelivery"], newest["status"]) == (listed[0]["guid"], True, "OK")
    assert receiver.comments() == ["refused", "missed"]
