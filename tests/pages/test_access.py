import time
from urllib.parse import parse_qs, urlsplit

import pytest
from itsdangerous import TimestampSigner, URLSafeTimedSerializer

from ghapp.server.pages import access, signin
from tests.pages.site import Pages, Shelf, change, fill, plan
from tests.support.hub import validated_hub
from tests.support.postgres import Postgres

TABS = ("", "/graph", "/audit", "/pull/1", "/pull/1/log", "/pull/1/timings", "/drift", "/drift/log", "/drift/timings")


@pytest.fixture
def filled(shelf):
    shelf.pull(1, plan("db", change("aws_db_instance.orders")))
    shelf.branch({"db": []})
    return shelf


@pytest.fixture
def hub(tmp_path):
    with validated_hub(tmp_path / "github") as own:
        yield own


def test_every_page_needs_a_writer(pages, filled, reviewer):
    reader, nobody = pages.client("reader"), pages.app.test_client()
    rules = [rule for rule in pages.app.url_map.iter_rules() if rule.rule.startswith("/repos/")]
    assert len(rules) == len(TABS)
    for tab in TABS:
        allowed, forbidden = reviewer.get(filled.path + tab), reader.get(filled.path + tab)
        missing = reader.get(f"/repos/acme/missing{tab}")
        assert (allowed.status_code, forbidden.status_code, missing.status_code) == (200, 404, 404)
        assert forbidden.data == missing.data
        assert list(forbidden.headers) == list(missing.headers)
        assert nobody.get(filled.path + tab).location.startswith(f"{pages.hub.url}/login/oauth/authorize?")
        assert allowed.headers["Cache-Control"] == "no-store"
        assert allowed.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self'; ")
        assert reviewer.post(filled.path + tab).status_code == 405


def test_every_page_reads_from_postgresql(hub, tmp_path):
    with Postgres() as server:
        pages = Pages(hub, tmp_path / "server", DATABASE_URL=server.database())
        shelf, client = pages.repository(), pages.client("reviewer")
        fill(shelf, 3, 60)
        shelf.journal(1, values=[plan("db", change("a.b"))], lines=[("db", "line")])
        cursors = (f"/audit?before={2**62}", f"/pull/1/log?after={2**62}&component=%00")
        for path in ("/", *(shelf.path + tab for tab in (*TABS, *cursors))):
            assert client.get(path).status_code == 200, path
        for path in ("%00", f"/pull/{2**31}"):
            assert client.get(shelf.path + path).status_code == 404
        pages.store.engine.dispose()
        server.stop()
        assert "The database is not answering" in client.get(shelf.path).text


def test_list_has_only_repositories_where_one_can_write(pages, filled):
    public = pages.repository(private=False, collaborators={"admin": "admin"})
    unserved = pages.repository("other/unserved")
    client = pages.client("author")
    listed = client.get("/").text
    assert f'href="{filled.path}"' in listed
    for hidden in (public, unserved):
        assert f'href="{hidden.path}"' not in listed
        assert client.get(hidden.path).status_code == 404


def test_name_in_any_case_is_the_same_repository(filled, reviewer):
    assert "aws_db_instance.orders" in reviewer.get(f"/repos/{filled.site.name.upper()}/pull/1/").text


def test_access_is_remembered_briefly_and_then_asked_again(pages, filled, reviewer, monkeypatch):
    assert reviewer.get(filled.path).status_code == 200
    asked = len(pages.hub.requests)
    filled.remote.collaborators["reviewer"] = "read"
    assert reviewer.get(filled.path).status_code == 200
    assert len(pages.hub.requests) == asked
    monkeypatch.setattr(access, "RECHECK_SECONDS", 0)
    assert reviewer.get(filled.path).status_code == 404
    assert f'href="{filled.path}"' not in reviewer.get("/").text


def test_new_repository_of_an_old_name_does_not_open_the_old_plans(pages, reviewer):
    remote = pages.hub.create_repository("acme/made-again", {"a": "b"})
    old, new = Shelf(pages, remote, id=1), Shelf(pages, remote)
    old.pull(1, plan("db", change("aws_db_instance.old")))
    assert reviewer.get(new.path).status_code == 200
    assert reviewer.get(f"{new.path}/pull/1").status_code == 404


def test_outage_shows_nothing_and_tells_no_name(hub, tmp_path, monkeypatch):
    pages = Pages(hub, tmp_path / "server")
    shelf, client = pages.repository(), pages.client("reviewer")
    assert client.get(shelf.path).status_code == 200
    monkeypatch.setattr(access, "RECHECK_SECONDS", 0)
    hub.faults.bad_gateway("GET .*", times=10)
    known, unknown = client.get(shelf.path), client.get("/repos/acme/missing")
    assert (known.status_code, known.data) == (503, unknown.data)


def test_sign_in_returns_to_the_page_asked_for_and_keeps_no_token(pages, filled):
    client = pages.app.test_client()
    path = f"{filled.path}/pull/1?address=a%26b&next=%2F%2Fexample.org"
    answer = client.get(pages.authorize(client, "reviewer", path) + "&next=//example.org")
    assert answer.location == pages.url + path
    cookie = client.get_cookie("planpost")
    assert (cookie.http_only, cookie.same_site) == (True, "Lax")
    assert URLSafeTimedSerializer("another key").loads_unsafe(cookie.value)[1] == "reviewer"


def test_callback_needs_the_state_of_this_browser(pages, filled):
    first, second = pages.app.test_client(), pages.app.test_client()
    callback, own = pages.authorize(first, "reviewer"), pages.authorize(second, "reader")
    code, state = parse_qs(urlsplit(callback).query)["code"][0], parse_qs(urlsplit(own).query)["state"][0]
    for query in (urlsplit(callback).query, f"code={code}", f"state={state}&error=access_denied"):
        assert second.get(f"/auth/callback?{query}").status_code == 400
    assert first.get(callback).status_code == 302
    assert first.get(callback).status_code == 400
    assert second.get(filled.path).status_code == 302


def test_code_from_another_sign_in_is_refused(pages):
    first, second = pages.app.test_client(), pages.app.test_client()
    code = parse_qs(urlsplit(pages.authorize(first, "reviewer")).query)["code"][0]
    state = parse_qs(urlsplit(pages.authorize(second, "reader")).query)["state"][0]
    assert second.get(f"/auth/callback?code={code}&state={state}").status_code == 400
    assert second.get_cookie("planpost") is None


def test_two_tabs_sign_in_at_once(pages):
    client = pages.app.test_client()
    paths = ["/repos/acme/one", "/repos/acme/two"]
    callbacks = [pages.authorize(client, "reviewer", path) for path in paths]
    assert [client.get(callback).location for callback in callbacks] == [pages.url + path for path in paths]


def test_altered_expired_or_ended_session_is_none(pages, filled, monkeypatch):
    client = pages.client("reviewer")
    good, readers = client.get_cookie("planpost").value, pages.client("reader").get_cookie("planpost").value
    client.set_cookie("planpost", f"{good.partition('.')[0]}.{readers.partition('.')[2]}")
    assert client.get(filled.path).status_code == 302
    client.set_cookie("planpost", good)
    with monkeypatch.context() as patch:
        patch.setattr(TimestampSigner, "get_timestamp", lambda self: int(time.time()) + signin.SESSION_SECONDS + 1)
        assert client.get(filled.path).status_code == 302
    assert client.get(filled.path).status_code == 200
    client.post("/auth/sign-out")
    assert client.get(filled.path).status_code == 302
    assert client.get(f"{filled.path}/pull/1", headers={"Planpost-Seen": "any"}).status_code == 401


def test_https_address_with_a_path(hub, tmp_path):
    pages = Pages(hub, tmp_path / "server", PUBLIC_URL="https://localhost/tools/planpost")
    shelf, client = pages.repository(), pages.app.test_client()
    answer = client.get(pages.authorize(client, "reviewer", shelf.path))
    assert answer.location == f"https://localhost/tools/planpost{shelf.path}"
    assert client.get_cookie("__Host-planpost").secure
    text = client.get(shelf.path).text
    assert text.count('="/') == text.count('="/tools/planpost/') > 5


def test_wrong_client_secret_is_named(hub, tmp_path):
    pages = Pages(hub, tmp_path / "server", CLIENT_SECRET="stale")
    client = pages.app.test_client()
    answer = client.get(pages.authorize(client, "reviewer"))
    assert answer.status_code == 400
    assert "PLANPOST_CLIENT_SECRET" in answer.text


def test_pages_that_are_off_name_the_missing_settings(hub, tmp_path):
    client = Pages(hub, tmp_path / "server", CLIENT_SECRET="", PUBLIC_URL="").app.test_client()
    for path in ("/", "/repos/acme/infra/pull/1", "/auth/callback"):
        answer = client.get(path)
        assert answer.status_code == 404
        assert "set <code>PLANPOST_PUBLIC_URL</code> and <code>PLANPOST_CLIENT_SECRET</code>," in answer.text
