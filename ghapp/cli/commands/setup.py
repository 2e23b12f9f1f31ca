"""`planpost setup`: create the GitHub App, and keep its settings in a private file."""

import logging
import os
import re
import socket
import threading
import webbrowser
from collections.abc import Mapping
from typing import Any

import click
from werkzeug.serving import make_server

from ghapp.model.errors import PlanpostError
from ghapp.server.settings import settings_file
from ghapp.server.setup.manifest import Flow, new_values, private_file, registration_from, stored_values

HOST = "127.0.0.1"


@click.command()
@click.option("--url", metavar="URL", help="The address at which GitHub will reach `planpost serve`.")
@click.option("--organization", metavar="LOGIN", help="The organisation that will own the App.")
@click.option("--personal", is_flag=True, help="Create the App on your own account instead.")
@click.option("--repositories", metavar="LIST", help="What it may serve: OWNER or OWNER/NAME. [default: the owner's]")
@click.option("--github-url", metavar="URL", help="The address of GitHub Enterprise. [default: github.com]")
@click.option("--automerge", is_flag=True, help="Also ask for write access to code, which `apply.automerge` needs.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The local port for the set-up page.")
@click.option("--browser/--no-browser", default=True, help="Open the set-up page, or only print its address.")
def command(
    url: str | None,
    organization: str | None,
    personal: bool,
    repositories: str | None,
    github_url: str | None,
    automerge: bool,
    port: int,
    browser: bool,
) -> None:
    """Create the GitHub App and save its settings."""
    path = settings_file().expanduser()
    given = {"PLANPOST_PUBLIC_URL": url, "PLANPOST_REPOSITORIES": repositories, "PLANPOST_GITHUB_URL": github_url}
    known = stored_values(path) | {name: value for name, value in (*os.environ.items(), *given.items()) if value}
    if "PLANPOST_PUBLIC_URL" not in known:
        known["PLANPOST_PUBLIC_URL"] = click.prompt("Address at which GitHub will reach Planpost", err=True)
    registration = registration_from(known, _owner(organization, personal), automerge)
    saved: dict[str, str] = {}

    def save(app: Mapping[str, Any]) -> None:
        saved.update(new_values(registration, app, known))
        append(saved)

    with private_file(path) as append:
        flow = Flow(registration, save, path)
        _serve(flow, port, browser)
    click.echo(f"Created the App {flow.app['name']}. Its settings are in {path}: back that file up.")
    click.echo(f"Next:\n  1. planpost serve\n  2. Install the App: {flow.install_url}\n  3. planpost doctor")
    overriding = [name for name, value in saved.items() if os.environ.get(name, "") not in ("", value)]
    overriding += ["PLANPOST_PRIVATE_KEY_FILE"] if os.environ.get("PLANPOST_PRIVATE_KEY_FILE") else []
    if overriding:
        click.echo(f"Unset {', '.join(overriding)} first: the environment overrides the file.", err=True)


def _owner(organization: str | None, personal: bool) -> str | None:
    if personal:
        if organization:
            raise PlanpostError("Give --organization or --personal, not both.")
        return None
    typed: str = organization or click.prompt("GitHub organisation (or run again with --personal)", err=True)
    login = typed.strip().removeprefix("@")
    if not re.fullmatch(r"[\w-]+", login, re.ASCII):
        raise PlanpostError(f"{typed!r} is not an organisation's login. It is the `acme` of github.com/acme.")
    return login


def _serve(flow: Flow, port: int, browser: bool) -> None:
    # Its log of requests would print the code that buys the App's key.
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise PlanpostError(f"Port {port} cannot be used: {error.strerror}. Choose another with --port.") from None
    with listener:
        port = listener.getsockname()[1]
        server = make_server(HOST, port, flow.pages, threaded=True, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        address = f"http://{HOST}:{port}/?state={flow.state}"
        click.echo(f"Open {address}", err=True)
        click.echo(
            f"If your browser is on another machine, first run there: ssh -L {port}:{HOST}:{port} HOST", err=True
        )
        if browser:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        flow.finished.wait()
    finally:
        server.shutdown()
