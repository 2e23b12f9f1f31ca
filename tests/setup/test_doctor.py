import re
import shutil
import threading

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric import rsa
from werkzeug import Response
from werkzeug.serving import make_server

from ghapp.cli import main
from ghapp.demo.standin.access import pem
from ghapp.server.settings import load_settings
from ghapp.server.setup import tools
from ghapp.server.startup import prepare
from tests.support.postgres import Postgres


@pytest.fixture
def receiver():
    """Answers every webhook with its `status`."""
    server = make_server("127.0.0.1", 0, lambda *request: Response(status=server.status)(*request))
    server.status = 202
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    yield server
    server.shutdown()
    thread.join()


@pytest.fixture
def doctor(hub, repo, receiver, settings_path, monkeypatch):
    """Runs `planpost doctor` on a healthy installation, with some settings changed. Gives what is not ok, by topic."""
    monkeypatch.setattr(tools, "_TOOLS", {})  # this machine's own may be in any state
    url = f"http://127.0.0.1:{receiver.port}"
    hub.webhook_url = f"{url}/webhook"
    hub.ping()
    hub.deliveries.flush()
    healthy = {
        "GITHUB_URL": hub.url,
        "PUBLIC_URL": url,
        "APP_ID": hub.app_id,
        "PRIVATE_KEY": hub.private_key,
        "WEBHOOK_SECRET": hub.webhook_secret,
        "CLIENT_ID": hub.client_id,
        "CLIENT_SECRET": hub.client_secret,
        "SECRET_KEY": "k" * 32,
        "REPOSITORIES": "acme",
    }
    settings_path.parent.mkdir()
    settings_path.touch(0o600)

    def run(**changes):
        hub.deliveries.flush()
        settings_path.write_text("".join(f"PLANPOST_{name}='{value}'\n" for name, value in (healthy | changes).items()))
        result = CliRunner().invoke(main, ["doctor"], catch_exceptions=False)
        run.output = result.output
        found = {}
        for level, topic, text in re.findall(r"^(warning|problem) +(\w+) +(.*(?:\n +Fix: .*)?)", run.output, re.M):
            found[topic] = f"{found.get(topic, '')}{level}: {text}\n"
        assert result.exit_code == any("problem:" in text for text in found.values())
        assert all("Fix: " in text for text in found.values())
        return found

    return run


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


def only(found, topic):
    assert list(found) == [topic]
    return found[topic]


def test_healthy_installation_passes_and_is_left_alone(hub, doctor, tmp_path):
    assert doctor() == {}
    topics = "Settings Key Permissions Events Installations Webhook Deliveries Database Sandbox Tools Git Engines"
    assert re.findall(r"^ok +(\w+)", doctor.output, re.M) == topics.split()
    assert re.search(r"OpenTofu 1\.11\.5.*Terraform 1\.15\.5", doctor.output)
    assert hub.content_requests == []
    assert not (tmp_path / "data").exists()


def test_every_bad_setting_is_named_and_the_machine_is_still_checked(doctor):
    found = only(doctor(APP_ID="planpost", SECRET_KEY=""), "Settings")
    assert "PLANPOST_APP_ID must be a whole number" in found
    assert "PLANPOST_SECRET_KEY is not set" in found
    assert re.search(r"^ok +Git", doctor.output, re.M)


def test_open_settings_file_and_missing_sign_in_are_warnings(doctor, settings_path):
    settings_path.chmod(0o644)
    found = only(doctor(CLIENT_SECRET=""), "Settings")
    assert f"chmod 600 {settings_path}" in found
    assert "warning: Nobody can sign in" in found


def test_wrong_key_wrong_app_and_outage_are_told_apart(hub, doctor):
    assert "belong to one App" in only(doctor(PRIVATE_KEY=pem(rsa.generate_private_key(65537, 2048))), "Key")
    assert "Integration not found" in only(doctor(APP_ID=1), "Key")
    with hub.faults.outage():
        assert "try again later" in only(doctor(), "Key")
    hub.faults.rate_limit("/hook/deliveries")
    assert "problem: Not checked" in only(doctor(), "Deliveries")


def test_missing_and_surplus_permissions_and_events(hub, doctor):
    hub.app.owner = "acme"
    hub.grant(checks="read", administration="write", contents="write")
    hub.app.events.remove("push")
    found = doctor()
    assert list(found) == ["Permissions", "Events"]
    assert "problem: The App lacks checks: write." in found["Permissions"]
    assert "warning: Planpost has no use for administration: write." in found["Permissions"]
    assert "not sent push" in found["Events"]
    assert f"{hub.url}/organizations/acme/settings/apps/planpost/permissions" in found["Events"]


def test_installation_must_exist_be_active_and_have_accepted(hub, repo, doctor):
    assert "warning: The App can reach no repository in acme/infar" in only(
        doctor(REPOSITORIES="acme/infra acme/infar"), "Installations"
    )
    del repo.installation.permissions["statuses"]
    repo.installation.events.remove("merge_group")
    assert "acme has not accepted statuses: read, merge_group" in only(doctor(), "Installations")
    repo.installation.suspended = True
    assert "acme has suspended the App" in only(doctor(), "Installations")
    hub.uninstall("acme")
    assert "problem: The App can reach no repository in acme." in only(doctor(), "Installations")


def test_webhook_elsewhere_or_off(hub, doctor):
    assert "not https://planpost.example.com/webhook" in only(
        doctor(PUBLIC_URL="https://planpost.example.com"), "Webhook"
    )
    hub.webhook_url = None
    assert "problem: The App has no active webhook" in only(doctor(), "Webhook")


def test_failed_deliveries_name_their_cause_until_they_arrive(hub, doctor, receiver):
    for receiver.status, remedy in [
        (401, "WEBHOOK_SECRET"),
        (404, "lead to"),
        (500, "database"),
        (502, "planpost serve"),
    ]:
        hub.ping()
        assert re.match(rf"problem: .*{receiver.status}.*\n.*{remedy}", only(doctor(), "Deliveries"))
    receiver.status = 202
    hub.deliveries.repeat(hub.deliveries.last("ping"))
    assert "warning: The last one arrived, but 3 of the last 5 did not" in only(doctor(), "Deliveries")


def test_sqlite_must_be_a_database_sealed_with_this_key(doctor, tmp_path):
    assert doctor() == {}
    prepare(load_settings())
    assert doctor() == {}
    assert "not the key that this database was sealed with" in only(doctor(SECRET_KEY="x" * 32), "Database")
    path = tmp_path / "other.db"
    path.write_text("something else entirely" * 10)
    assert "not a database" in only(doctor(DATABASE_URL=f"sqlite:///{path}"), "Database")
    assert "cannot be written" in only(doctor(DATABASE_URL=f"sqlite:///{path}/inner.db"), "Database")


def test_postgresql_must_ask_for_a_password(doctor, postgres):
    assert doctor(DATABASE_URL=postgres.database()) == {}
    trusting = postgres.database(asks_password=False)
    for url in (trusting, trusting.replace(f":{postgres.password}", "")):
        assert "without asking for a password" in only(doctor(DATABASE_URL=url), "Database")


def test_unusable_postgresql_is_explained_without_its_password(doctor, postgres):
    url = postgres.database()
    assert "password authentication failed" in only(doctor(DATABASE_URL=url.replace("@", "x@")), "Database")
    assert postgres.password not in doctor.output
    postgres.execute(f"CREATE ROLE guest LOGIN PASSWORD '{postgres.password}'")
    assert 'OWNER TO "guest"' in only(doctor(DATABASE_URL=url.replace("//planpost", "//guest")), "Database")
    postgres.stop()
    assert "Start the server" in only(doctor(DATABASE_URL=url), "Database")
    postgres.start()
    assert doctor(DATABASE_URL=url) == {}


def test_sandbox_must_be_on_and_hide_the_key(doctor, settings_path):
    assert "warning: It is off" in only(doctor(SANDBOX="off"), "Sandbox")
    grants = f"- plan: {{read: [{settings_path.parent}]}}"
    assert f"A pull request's code could read {settings_path}" in only(doctor(GRANTS=grants), "Sandbox")


def test_missing_or_old_git_and_missing_engines(doctor, tmp_path, monkeypatch):
    tools, shell = tmp_path / "bin", shutil.which("sh")
    tools.mkdir()
    for name, value in {"PATH": tools, "HOME": tmp_path, "PLANPOST_CACHE_DIR": tmp_path / "cache"}.items():
        monkeypatch.setenv(name, str(value))
    found = doctor()
    assert "problem: Git cannot be run" in found["Git"]
    assert "warning: Neither tofu nor terraform" in found["Engines"]
    (tools / "git").write_text(f"#!{shell}\necho 'git version 2.34.1'\n")
    (tools / "git").chmod(0o755)
    assert "Git 2.34.1 is too old" in doctor()["Git"]
