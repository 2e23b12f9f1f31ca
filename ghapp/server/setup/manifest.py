"""Creating the GitHub App from a manifest: a browser takes it to GitHub, and brings back a code for the App's keys."""

import json
import secrets
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dotenv import dotenv_values
from flask import Flask, Response, abort, make_response, render_template, request, url_for
from jinja2 import PackageLoader

from ghapp.github.api import Api, FixedToken, web_url
from ghapp.github.permissions import EVENTS, OPTIONAL_PERMISSIONS, PERMISSIONS
from ghapp.model.errors import PlanpostError
from ghapp.server.settings import Reader, read_file

WEBHOOK_PATH = "/webhook"
CALLBACK_PATH = "/auth/callback"
NAME_LIMIT = 34


@dataclass(frozen=True, kw_only=True)
class Registration:
    public_url: str
    api_url: str
    organization: str | None  # None: the account of whoever is signed in
    repositories: tuple[str, ...]  # empty: all of the App's owner's
    automerge: bool

    @property
    def permissions(self) -> dict[str, str]:
        return PERMISSIONS | (OPTIONAL_PERMISSIONS["apply.automerge"] if self.automerge else {})

    @property
    def form_url(self) -> str:
        account = f"/organizations/{quote(self.organization, safe='')}" if self.organization else ""
        return f"{web_url(self.api_url)}{account}/settings/apps/new"

    def manifest(self, redirect_url: str) -> dict[str, Any]:
        return {
            "name": f"Planpost {self.organization or secrets.token_hex(3)}"[:NAME_LIMIT],  # unique across GitHub
            "description": "Plans the Terraform or OpenTofu that a pull request affects, and applies what is approved.",
            "url": self.public_url,
            "hook_attributes": {"url": self.public_url + WEBHOOK_PATH},
            "callback_urls": [self.public_url + CALLBACK_PATH],
            "redirect_url": redirect_url,
            "public": False,
            "default_permissions": self.permissions,
            "default_events": list(EVENTS),
        }


def registration_from(values: Mapping[str, str], organization: str | None, automerge: bool) -> Registration:
    """Checks the PLANPOST_* values as the server will, before there is an App that depends on them."""
    read = Reader(values)
    registration = Registration(
        public_url=read.url("PUBLIC_URL") or "",
        api_url=read.api_url(),
        organization=organization,
        repositories=read.repositories() if read.optional("REPOSITORIES") else (),
        automerge=automerge,
    )
    if read.problems:
        raise PlanpostError("\n".join(read.problems))
    if not registration.public_url:
        raise PlanpostError("GitHub needs an address to send events to. Give it with --url.")
    return registration


def stored_values(path: Path) -> dict[str, str]:
    """What the settings file already holds. GitHub shows a key only once, so another App's is never replaced."""
    text = read_file("PLANPOST_SETTINGS_FILE", path) if path.exists() else ""
    stored = {name: value for name, value in dotenv_values(stream=StringIO(text), interpolate=False).items() if value}
    if held := sorted(stored.keys() & {"PLANPOST_APP_ID", "PLANPOST_PRIVATE_KEY", "PLANPOST_PRIVATE_KEY_FILE"}):
        raise PlanpostError(
            f"{path} already has an App's settings. Check them with `planpost doctor`. To create another App, "
            f"remove {' and '.join(held)} from that file, or set PLANPOST_SETTINGS_FILE to a new one."
        )
    return stored


def new_values(registration: Registration, app: Mapping[str, Any], known: Mapping[str, str]) -> dict[str, str]:
    values = {
        "PLANPOST_GITHUB_URL": web_url(registration.api_url),
        "PLANPOST_PUBLIC_URL": registration.public_url,
        "PLANPOST_REPOSITORIES": ",".join(registration.repositories) or app["owner"]["login"],
        "PLANPOST_APP_ID": str(app["id"]),
        "PLANPOST_PRIVATE_KEY": "\\n".join(app["pem"].splitlines()),
        "PLANPOST_WEBHOOK_SECRET": app["webhook_secret"] or "",
        "PLANPOST_CLIENT_ID": app["client_id"],
        "PLANPOST_CLIENT_SECRET": app["client_secret"],
    }
    # A new key would leave what is already sealed unreadable.
    return values if "PLANPOST_SECRET_KEY" in known else values | {"PLANPOST_SECRET_KEY": secrets.token_hex(32)}


@contextmanager
def private_file(path: Path) -> Iterator[Callable[[Mapping[str, str]], None]]:
    """Proves that the file can be written, and gives a function that adds values to it. Later lines win."""

    def append(values: Mapping[str, str]) -> None:
        lines = "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
            path.chmod(0o600)
            with path.open("a", encoding="utf-8") as file:
                file.write(f"\n{lines}" if lines and file.tell() else lines)
        except OSError as error:
            raise PlanpostError(f"The settings cannot be written to {path}: {error.strerror}.") from None

    existed = path.exists()
    append({})
    try:
        yield append
    finally:
        if not existed and path.is_file() and not path.stat().st_size:
            path.unlink()


class Flow:
    """The two pages that the browser sees. `finished` is set once the App has been saved and the browser told."""

    def __init__(self, registration: Registration, save: Callable[[Mapping[str, Any]], None], path: Path) -> None:
        # It is in the first page's address too, so that another user of this machine cannot read it there.
        self.state = secrets.token_urlsafe(24)
        self.finished = threading.Event()
        self.app: Mapping[str, Any] = {}
        self._registration = registration
        self._save = save
        self._path = path
        self._saved = False
        self._lock = threading.Lock()
        self.pages = Flask(__name__, static_folder=None)
        self.pages.jinja_options = {"loader": PackageLoader("ghapp.templates", "setup"), "autoescape": True}
        self.pages.before_request(self._admit)
        self.pages.add_url_rule("/", "start", self._start)
        self.pages.add_url_rule("/created", "created", self._created)

    @property
    def install_url(self) -> str:
        return f"{self.app['html_url']}/installations/new"

    def _admit(self) -> None:
        if not secrets.compare_digest(request.args.get("state", "").encode(), self.state.encode()):
            abort(403, "Open the whole address that `planpost setup` printed.")

    def _start(self) -> str:
        manifest = json.dumps(self._registration.manifest(url_for("created", _external=True)))
        return render_template("start.html.j2", registration=self._registration, manifest=manifest, state=self.state)

    def _created(self) -> Response:
        with self._lock:
            try:
                # The code works once, so the App is kept for a reload if it cannot be saved.
                conversion = f"/app-manifests/{quote(request.args['code'], safe='')}/conversions"
                self.app = self.app or Api(self._registration.api_url, FixedToken("")).send("POST", conversion)
                if not self._saved:
                    self._save(self.app)
                    self._saved = True
            except PlanpostError as error:
                return make_response(render_template("failed.html.j2", error=error), 503)
        page = render_template("created.html.j2", name=self.app["name"], install_url=self.install_url, path=self._path)
        response = make_response(page)
        response.call_on_close(self.finished.set)
        return response
