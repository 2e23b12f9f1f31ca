import time
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
from cryptography.hazmat.primitives.asymmetric import rsa

from ghapp.demo.standin.access import pem
from ghapp.github import app as apps
from ghapp.github.api import Api, FixedToken, Refused
from ghapp.github.app import App
from ghapp.github.merging import merge
from tests.support.hub import app_jwt, validated_hub


def status_of(call, *arguments, **keywords):
    with pytest.raises(Refused) as refusal:
        call(*arguments, **keywords)
    return refusal.value.status


@pytest.fixture(autouse=True)
def no_young_tokens(monkeypatch):
    monkeypatch.setattr(apps, "YOUNG_SECONDS", 0)


def test_app_sees_itself_and_its_installations(hub, repo, app):
    hub.create_repository("acme/other", {"a": "a"})
    hub.create_repository("acme/hidden", {"a": "a"}, installed=False)
    assert app.login == "planpost[bot]"
    [installation] = app.api.pages("/app/installations")
    assert installation["id"] == app.api.get("/repos/acme/infra/installation")["id"]
    assert app.api.find("/repos/acme/hidden/installation") is None
    listing = Api(hub.api_url, app.for_listing(installation["id"]))
    assert [each["name"] for each in listing.pages("/installation/repositories", "repositories")] == ["infra", "other"]


def test_bad_jwts_are_refused(hub):
    now = int(time.time())

    def status(**claims):
        return status_of(Api(hub.api_url, FixedToken(app_jwt(hub, **claims))).get, "/app")

    assert [status(exp=now - 1), status(exp=now + 700), status(iat=now + 60), status(iss="1")] == [401, 401, 401, 404]
    stranger = App(hub.api_url, hub.app_id, pem(rsa.generate_private_key(65537, 2048)))
    assert status_of(stranger.api.get, "/app") == 401


def test_token_is_held_to_its_repositories_and_permissions(hub, repo, pull, app, client):
    hub.create_repository("acme/other", {"a": "a"})
    assert client.api.find("/repos/acme/other") is None
    assert status_of(merge, client, 1, pull.head) == 403
    reading = Api(hub.api_url, FixedToken(app.for_reading(repo.installation.id, ["infra"])))
    assert reading.get("/repos/acme/infra/branches/main")["commit"]["sha"] == repo.branches["main"]
    assert status_of(reading.send, "POST", "/repos/acme/infra/issues/1/comments", {"body": "hello"}) == 403
    assert pull.comments == []


@pytest.mark.parametrize("scope", [{"permissions": {"contents": "write"}}, {"repositories": ["absent"]}])
def test_token_cannot_exceed_its_installation(repo, app, scope):
    assert status_of(app.api.send, "POST", f"/app/installations/{repo.installation.id}/access_tokens", scope) == 422


def test_expired_token_is_refused_and_a_new_one_works(hub, token, client):
    old = token.token()
    hub.expire_tokens()
    assert status_of(Api(hub.api_url, FixedToken(old)).get, "/repos/acme/infra") == 401
    assert client.default_branch() == "main"
    hub.token_lifetime = 0
    assert (
        status_of(Api(hub.api_url, FixedToken(token.token(instead_of=token.token()))).get, "/repos/acme/infra") == 401
    )


def test_pages_are_fetched_on_demand_with_a_token_that_is_renewed_between_them(hub, repo, client):
    for name in "abc":
        repo.open_pull(name, {name: name})
    pulls = client.api.pages(f"{client.path}/pulls", per_page=1)
    assert next(pulls)["number"] == 3
    hub.expire_tokens()
    assert next(pulls)["number"] == 2
    client.api.credential = FixedToken("revoked")
    assert status_of(next, pulls) == 401


def test_uninstalling_ends_access(hub, client):
    assert client.default_branch() == "main"
    hub.uninstall("acme")
    assert status_of(client.default_branch) == 404


def test_permissions_and_teams(hub, repo, client):
    repo.collaborators |= {"maintainer": "maintain", "triager": "triage"}
    people = ["admin", "author", "maintainer", "triager", "reader", "stranger"]
    assert [client.can_write(login) for login in people] == [True, True, True, False, False, False]
    hub.create_team("acme/platform", ["reviewer"], invited=["reader"])
    assert [client.teams.has("platform", login) for login in ("reviewer", "reader", "author")] == [True, False, False]


def test_actions_token_fires_no_events_and_can_be_read_only(hub, repo, pull):
    path, before = "/repos/acme/infra/issues/1/comments", len(hub.deliveries.all)
    writing = Api(hub.api_url, FixedToken(hub.actions_token(repo)))
    assert writing.send("POST", path, {"body": "hello"})["user"]["login"] == "github-actions[bot]"
    assert len(hub.deliveries.all) == before
    assert status_of(writing.get, "/orgs/acme/teams/platform/memberships/author") == 403
    reading = Api(hub.api_url, FixedToken(hub.actions_token(repo, read_only=True)))
    assert len(reading.get(path)) == 1
    assert status_of(reading.send, "POST", path, {"body": "again"}) == 403


@pytest.mark.parametrize(("login", "push"), [("reviewer", True), ("reader", False), ("stranger", None)])
def test_sign_in_gives_a_token_with_the_users_own_access(hub, repo, login, push):
    query = {"client_id": hub.client_id, "redirect_uri": "http://127.0.0.1/back", "state": "kept"}
    # The verifier and its challenge are the example in RFC 7636.
    query |= {"code_challenge": "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM", "code_challenge_method": "S256"}
    page = requests.get(f"{hub.url}/login/oauth/authorize", query)
    assert 'value="reviewer"' in page.text
    back = requests.post(page.url, {"login": login}, allow_redirects=False).headers["Location"]
    returned = dict(parse_qsl(urlsplit(back).query))
    assert returned["state"] == "kept"

    def exchange(secret):
        form = {"client_id": hub.client_id, "client_secret": secret, "code": returned["code"]}
        form["code_verifier"] = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
        return requests.post(f"{hub.url}/login/oauth/access_token", form, headers={"Accept": "application/json"}).json()

    assert exchange("wrong") == {"error": "incorrect_client_credentials"}
    api = Api(hub.api_url, FixedToken(exchange(hub.client_secret)["access_token"]))
    assert exchange(hub.client_secret) == {"error": "bad_verification_code"}
    assert api.get("/user")["login"] == login
    found = api.find("/repos/acme/infra")
    assert (found and found["permissions"]["push"]) is push


def test_tls(tmp_path):
    with validated_hub(tmp_path, tls=True) as hub:
        headers = {"Authorization": f"Bearer {app_jwt(hub)}"}
        assert hub.api_url.startswith("https://")
        assert requests.get(f"{hub.api_url}/app", headers=headers, verify=hub.certificate).json()["id"] == hub.app_id


def test_outside_collaborator_cannot_sign_in_to_a_private_app(hub):
    hub.outsiders.add("contractor")
    query = {"client_id": hub.client_id, "redirect_uri": "http://127.0.0.1/back"}
    url, answers = f"{hub.url}/login/oauth/authorize", []
    for hub.app.public in (False, True):
        answers.append(requests.post(url, {"login": "contractor"}, params=query, allow_redirects=False).status_code)
    assert answers == [404, 302]
