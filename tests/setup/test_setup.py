import html
import re
import signal
import socket
import subprocess
import sys
from urllib.parse import urljoin

import pytest
import requests
from click.testing import CliRunner

from ghapp.cli import main
from ghapp.github.permissions import EVENTS, PERMISSIONS
from ghapp.server.settings import load_settings
from ghapp.server.setup.manifest import registration_from

URL = "http://127.0.0.1:8000"
OPTIONS = ("--url", URL, "--organization", "acme")


@pytest.fixture
def start(hub, repo):
    """Runs `planpost setup`, and gives the process and the address that it printed."""
    processes = []

    def start(*options, typed=""):
        command = [sys.executable, "-m", "ghapp", "setup", "--no-browser", "--github-url", hub.url, *options]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        # A shell leaves Ctrl-C ignored in whatever it starts in the background; a handler is not inherited.
        ignored = signal.signal(signal.SIGINT, signal.default_int_handler)
        processes.append(subprocess.Popen(command, text=True, **pipes))
        signal.signal(signal.SIGINT, ignored)
        process = processes[-1]
        process.stdin.write(typed)
        process.stdin.flush()
        return process, next(found[1] for line in process.stderr if (found := re.search(r"Open (\S+)", line)))

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def submit(page, **options):
    """Presses the button of the page's form."""
    action = re.search(r'<form[^>]* action="(.*?)"', page.text)
    fields = {name: html.unescape(value) for name, value in re.findall(r'name="(\w+)" value="(.*?)"', page.text)}
    return requests.post(urljoin(page.url, html.unescape(action[1])) if action else page.url, fields, **options)


def test_setup_creates_an_app_that_doctor_accepts(hub, repo, start, settings_path):
    process, address = start(typed=f"{URL}/ \n@acme\n")
    last_page = submit(submit(requests.get(address)))
    output = "".join(process.communicate(timeout=30))
    assert process.returncode == 0

    app, settings = hub.app, load_settings()
    assert (app.name, app.owner, app.public) == ("Planpost acme", "acme", False)
    assert (app.permissions, tuple(app.events)) == (PERMISSIONS, EVENTS)
    assert (app.webhook_url, app.callback_urls) == (f"{URL}/webhook", [f"{URL}/auth/callback"])
    assert (settings.app_id, settings.webhook_secret) == (app.id, app.webhook_secret)
    assert (settings.client_id, settings.client_secret) == (app.client_id, app.client_secret)
    assert (settings.repositories, settings.api_url, settings.public_url) == (("acme",), hub.api_url, URL)
    assert (settings_path.stat().st_mode & 0o777, settings_path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    shown = output + last_page.text
    assert shown.count("/github-apps/planpost-acme/installations/new") == 2
    for secret in (app.webhook_secret, app.client_secret, settings.secret_key, "PRIVATE KEY", "code="):
        assert secret not in shown

    hub.deliveries.hold()
    hub.install(repo)
    doctor = CliRunner().invoke(main, ["doctor"])
    assert (doctor.exit_code, doctor.output.splitlines()[-1]) == (0, "No problems.")


def test_key_is_not_lost_when_github_or_the_disk_fails(hub, start, settings_path):
    process, address = start(*OPTIONS)
    back = submit(submit(requests.get(address)), allow_redirects=False).headers["Location"]
    assert requests.get(re.sub(r"state=[^&]*", "state=é", back)).status_code == 403
    assert requests.get(address.partition("?")[0]).status_code == 403
    hub.faults.refuse("/conversions", 503)
    assert "with 503" in requests.get(back).text
    settings_path.unlink()
    settings_path.mkdir()
    assert "cannot be written" in requests.get(back).text
    settings_path.rmdir()
    assert "is created" in requests.get(back).text
    assert process.wait(30) == 0
    assert load_settings().webhook_secret == hub.webhook_secret


def test_settings_already_in_the_file_are_kept(hub, start, settings_path, monkeypatch):
    settings_path.parent.mkdir()
    kept = f"\ufeff# ours\r\nPLANPOST_PUBLIC_URL={URL}\r\nPLANPOST_JOBS=3\r\nPLANPOST_SECRET_KEY={'k' * 32}"
    settings_path.write_text(kept)
    monkeypatch.setenv("PLANPOST_WEBHOOK_SECRET", "left over")
    process, address = start("--personal", "--automerge", "--repositories", "Admin/infra-*, admin/live")
    submit(submit(requests.get(address)))
    assert "Unset PLANPOST_WEBHOOK_SECRET first" in process.communicate(timeout=30)[1]
    settings = load_settings()
    assert (settings.jobs, settings.secret_key) == (3, "k" * 32)
    assert settings.repositories == ("admin/infra-*", "admin/live")
    assert (hub.app.owner, hub.app.permissions["contents"]) == ("admin", "write")
    assert settings_path.stat().st_mode & 0o777 == 0o600


def test_giving_up_leaves_no_file(start, settings_path):
    process, address = start(*OPTIONS)
    assert requests.get(address).ok
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 1
    assert not settings_path.exists()


def refusal(*options):
    result = CliRunner().invoke(main, ["setup", "--no-browser", *options])
    assert result.exit_code == 1
    return result.output


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (("--url", "planpost.example.com"), "PLANPOST_PUBLIC_URL must be an http or https address"),
        (("--github-url", "ghe"), "PLANPOST_GITHUB_URL must be"),
        (("--repositories", "a/b/c"), "takes OWNER or OWNER/NAME, not 'a/b/c'"),
        (("--organization", "Acme Inc"), "not an organisation's login"),
        (("--personal",), "not both"),
    ],
)
def test_bad_option_is_refused_before_anything_is_created(settings_path, options, complaint):
    assert complaint in refusal(*OPTIONS, *options)
    assert not settings_path.exists()


def test_another_apps_settings_are_never_replaced(settings_path):
    settings_path.parent.mkdir()
    settings_path.write_text("export PLANPOST_APP_ID='7'\n")
    assert "already has an App's settings" in refusal(*OPTIONS)
    assert settings_path.read_text() == "export PLANPOST_APP_ID='7'\n"


def test_unwritable_file_is_found_before_the_app_exists(settings_path):
    settings_path.parent.write_text("not a directory")
    assert "cannot be written" in refusal(*OPTIONS)


def test_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "Choose another with --port" in refusal(*OPTIONS, "--port", str(busy.getsockname()[1]))


@pytest.mark.parametrize(
    ("github", "site"),
    [
        ("", "https://github.com"),
        ("https://acme.ghe.com",) * 2,
        ("https://git.example.com/api/v3", "https://git.example.com"),
    ],
)
def test_form_goes_to_the_right_site(github, site):
    registration = registration_from({"PLANPOST_PUBLIC_URL": URL, "PLANPOST_GITHUB_URL": github}, "a" * 39, False)
    assert registration.form_url == f"{site}/organizations/{'a' * 39}/settings/apps/new"
    assert len(registration.manifest(URL)["name"]) == 34
