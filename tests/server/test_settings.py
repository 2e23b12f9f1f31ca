import json
import os
import socket
import subprocess

import pytest

from ghapp.demo.deployment import PLANPOST
from ghapp.engine.processes import sandbox
from ghapp.model.components import Component
from ghapp.model.errors import PlanpostError
from ghapp.server import isolation, startup
from ghapp.server.grants import combined
from ghapp.server.settings import load_settings
from tests.support.world import app_door


@pytest.fixture
def environment(hub, tmp_path):
    return app_door(hub, tmp_path).environment


def test_serve_names_every_missing_setting():
    environment = {**os.environ, "PLANPOST_SETTINGS_FILE": os.devnull}
    done = subprocess.run([*PLANPOST, "serve"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    for name in ("APP_ID", "PRIVATE_KEY", "WEBHOOK_SECRET", "SECRET_KEY", "REPOSITORIES"):
        assert f"PLANPOST_{name} is not set" in done.stderr


def test_serve_names_an_address_that_is_taken(environment):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        environment["PLANPOST_BIND"] = f"127.0.0.1:{taken.getsockname()[1]}"
        done = subprocess.run([*PLANPOST, "serve"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "PLANPOST_BIND: cannot listen" in done.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("APP_ID", "Iv1.abc"),
        ("PRIVATE_KEY_FILE", "/no/such/file"),
        ("PRIVATE_KEY_FILE", __file__),
        ("SECRET_KEY", "hunter2"),
        ("REPOSITORIES", "https://example.com/acme"),
        ("REPOSITORIES", "*"),
        ("GITHUB_URL", "example.com"),
        ("DATABASE_URL", "mysql://user:hunter2@localhost/db"),
        ("SANDBOX", "no"),
        ("BIND", "8000"),
        ("GRANTS", "[{plan: {envv: {A: hunter2}}}]"),
        ("GRANTS", "[{plan: {env: {A: hunter2: b}}"),
        ("GRANTS", "[{plan: {env: {A: $UNSET}}}]"),
        ("GRANTS", "[{apply: {read: [relative]}}]"),
    ],
)
def test_bad_setting_is_named_without_repeating_a_secret(environment, name, value):
    with pytest.raises(PlanpostError, match=f"PLANPOST_{name}") as error:
        load_settings(environment | {f"PLANPOST_{name}": value})
    assert "hunter2" not in str(error.value)


def test_settings_file_as_an_editor_saves_it(hub, tmp_path):
    one_line = hub.private_key.replace("\n", "\\n")
    lines = ["PLANPOST_APP_ID = 7", f"PLANPOST_PRIVATE_KEY={one_line}", "export PLANPOST_WEBHOOK_SECRET='a $b'"]
    lines += [f"PLANPOST_SECRET_KEY={'k' * 32}", "", "# ours", "PLANPOST_REPOSITORIES=Acme, other/Infra-*"]
    (tmp_path / "settings.env").write_text("\r\n".join(lines), "utf-8-sig")
    settings = load_settings({"PLANPOST_SETTINGS_FILE": str(tmp_path / "settings.env"), "PORT": "5000"})
    assert (settings.app_id, settings.webhook_secret, settings.bind) == (7, "a $b", "0.0.0.0:5000")
    served = [name for name in ("acme/x", "other/infra-eu", "other/web", "acme2/x") if settings.serves(name)]
    assert served == ["acme/x", "other/infra-eu"]


@pytest.mark.parametrize(
    ("given", "api"),
    [
        ("https://github.com/", "https://api.github.com"),
        ("https://git.example.com", "https://git.example.com/api/v3"),
        ("https://git.example.com/api/v3/", "https://git.example.com/api/v3"),
        ("https://example.ghe.com", "https://api.example.ghe.com"),
    ],
)
def test_github_is_found_from_either_address(environment, given, api):
    assert load_settings(environment | {"PLANPOST_GITHUB_URL": given}).api_url == api


def test_grants_narrow_by_repository_and_path(environment):
    grants = "- {repository: acme/infra, path: prod/**, apply: {env: {ROLE: $PROD_ROLE, ACCOUNT: 012}}}"
    more = {"PLANPOST_GRANTS": grants, "PROD_ROLE": "admin", "PLANPOST_APPLY_ENV_ROLE": "everyday"}
    settings = load_settings(environment | more)

    def variables(repository, path):
        return combined(
            grant.apply for grant in settings.grants if grant.covers(repository, Component(name=path, path=path))
        ).env

    assert variables("Acme/Infra", "prod/db") == {"ROLE": "admin", "ACCOUNT": "012"}
    assert variables("acme/infra", "dev/db") == variables("acme/web", "prod/db") == {"ROLE": "everyday"}


def test_server_refuses_to_start_exposed(environment, tmp_path, monkeypatch):
    for grant, said in (
        ({"plan": {"read": [str(tmp_path)]}}, "could read"),
        ({"plan": {"read": ["/proc"]}}, "could read"),
        ({"apply": {"write": [os.environ["PLANPOST_CACHE_DIR"]]}}, "shared cache"),
    ):
        with pytest.raises(PlanpostError, match=said):
            isolation.check(load_settings(environment | {"PLANPOST_GRANTS": json.dumps([grant])}))
    monkeypatch.setattr(sandbox, "available", lambda: False)
    with pytest.raises(PlanpostError, match="PLANPOST_SANDBOX=off"):
        isolation.check(load_settings(environment))
    isolation.check(load_settings(environment | {"PLANPOST_SANDBOX": "off"}))


def test_server_refuses_a_database_that_it_cannot_trust(environment, postgres):
    with pytest.raises(PlanpostError, match="no password"):
        startup.prepare(load_settings(environment | {"PLANPOST_DATABASE_URL": postgres.database(asks_password=False)}))
    startup.prepare(load_settings(environment))
    with pytest.raises(PlanpostError, match="PLANPOST_SECRET_KEY"):
        startup.prepare(load_settings(environment | {"PLANPOST_SECRET_KEY": "x" * 32}))
