"""Creating an App from a manifest. The new App takes the place of the one that the stand-in started with."""

import json
import re

from flask import Blueprint, render_template, request
from werkzeug import Response

from ghapp.demo.standin.access import App
from ghapp.demo.standin.payloads import accounts
from ghapp.demo.standin.records import Json, NotFound, Refusal
from ghapp.demo.standin.routes.calls import codes, hub, require, route
from ghapp.demo.standin.routes.signin import send_back

routes = Blueprint("registration", __name__)

NAME_LIMIT = 34
# The permission without which an App may not subscribe to each event.
EVENT_PERMISSIONS = {
    "check_run": "checks",
    "check_suite": "checks",
    "issue_comment": "issues",
    "issues": "issues",
    "merge_group": "merge_queues",
    "pull_request": "pull_requests",
    "pull_request_review": "pull_requests",
    "push": "contents",
    "status": "statuses",
}


@routes.post("/settings/apps/new")
@routes.post("/organizations/<organization>/settings/apps/new")
def new_app(organization: str | None = None) -> str | Response:
    """Shows the manifest, with a form that posts it here again with the App's `name`."""
    if organization and organization not in hub().organizations:
        raise NotFound
    manifest = _manifest(request.form["manifest"])
    owner = organization or "admin"
    if "name" not in request.form:
        return render_template("register.html.j2", manifest=manifest, owner=owner, text=request.form["manifest"])
    name = request.form["name"]
    if not 0 < len(name) <= NAME_LIMIT:
        raise Refusal(422, f"Name cannot be blank or longer than {NAME_LIMIT} characters")
    app = App(
        id=hub().app.id + 1,
        name=name,
        slug=re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-"),
        owner=owner,
        public=manifest.get("public", False),
        permissions=manifest.get("default_permissions", {}) | {"metadata": "read"},
        events=manifest.get("default_events", []),
        webhook_url=manifest["hook_attributes"]["url"],
        callback_urls=manifest.get("callback_urls", []),
    )
    return send_back(manifest["redirect_url"], app, request.args.get("state"))


def _manifest(text: str) -> Json:
    try:
        manifest: Json = json.loads(text)
    except ValueError as error:
        raise Refusal(422, "The manifest is not JSON") from error
    require(manifest, "url", "redirect_url", "hook_attributes")
    require(manifest["hook_attributes"], "url")
    for event in manifest.get("default_events", ()):
        if EVENT_PERMISSIONS.get(event) not in manifest.get("default_permissions", {}):
            raise Refusal(422, f"Default events are not supported by permissions: {event}")
    return manifest


@route("POST", "/app-manifests/<code>/conversions")
def convert(code: str) -> tuple[Json, int]:
    standin, app = hub(), codes().pop(code, None)
    if not isinstance(app, App):
        raise NotFound
    standin.app = app
    standin.installations.clear()
    secrets = {"pem": standin.private_key, "webhook_secret": app.webhook_secret, "client_secret": app.client_secret}
    return accounts.app(standin, standin.bot) | secrets, 201
