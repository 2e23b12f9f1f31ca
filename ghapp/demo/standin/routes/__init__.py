"""The HTTP face of the stand-in: faults first, then the route, then the log."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from flask import Flask, Response, g, jsonify, request
from jinja2 import PackageLoader
from werkzeug.exceptions import HTTPException

from ghapp.demo.standin.faults import Fault
from ghapp.demo.standin.records import Exchange, Refusal
from ghapp.demo.standin.routes import (
    apps,
    checks,
    git,
    graphql,
    issues,
    merges,
    pages,
    pulls,
    registration,
    repositories,
    signin,
)
from ghapp.demo.standin.routes.calls import api, hub

if TYPE_CHECKING:
    from ghapp.demo.standin.hub import StandIn

# Importing these adds their routes to `api`.
__all__ = ["application", "apps", "checks", "issues", "merges", "pulls", "repositories"]

API_VERSION = "2022-11-28"


def application(standin: StandIn) -> Flask:
    flask = Flask(__name__, static_folder=None)
    flask.extensions["standin"] = standin
    flask.extensions["codes"] = {}
    flask.jinja_options = {"loader": PackageLoader("ghapp.templates", "standin"), "autoescape": True}
    flask.register_blueprint(api, url_prefix="/api/v3")
    for module in (graphql, git, pages, registration, signin):
        flask.register_blueprint(module.routes)
    flask.before_request(_admit)
    flask.after_request(_finish)
    flask.register_error_handler(Exception, _failure)
    return flask


def _error(status: int, message: str) -> Response:
    response = jsonify(message=message, documentation_url=f"{hub().url}/docs", status=str(status))
    response.status_code = status
    return response


def _injected(fault: Fault) -> Response:
    response = _error(fault.status or 500, fault.message)
    response.headers.update(fault.headers)
    if fault.body:
        response.set_data(json.dumps(fault.body))
    return response


def _admit() -> Response | None:
    request.get_data()
    fault = hub().faults.take(f"{request.method} {request.path}")
    if fault and fault.action:
        fault.action()
    elif fault:
        g.fault = fault
        if not fault.takes_effect:
            return _injected(fault)
    if request.headers.get("X-GitHub-Api-Version", API_VERSION) != API_VERSION:
        return _error(400, "Unsupported 'X-GitHub-Api-Version' header")
    return None


def _failure(error: Exception) -> Response:
    if isinstance(error, Refusal):
        return _error(error.status, error.message)
    if request.url_rule is None and request.path.startswith("/api/"):
        # A quiet 404 would pass for GitHub's own "there is none".
        error = NotImplementedError(f"{request.method} {request.path} is not served")
    if isinstance(error, HTTPException):
        return _error(error.code or 500, error.name)
    hub().crashes.append(error)
    return _error(500, f"The stand-in failed: {error!r}")


def _finish(response: Response) -> Response:
    if "fault" in g:
        response = _injected(g.fault)
    to_api = request.path.startswith("/api/")
    exchange = Exchange(
        method=request.method,
        path=urlsplit(request.environ["RAW_URI"]).path,
        query=request.args.to_dict(),
        headers={name.lower(): value for name, value in request.headers},
        body=request.get_data() if to_api else b"",
        user=g.get("user"),
        status=response.status_code,
        response=response.get_data() if to_api else b"",
        injected="fault" in g,
    )
    with hub().changing():
        hub().requests.append(exchange)
    return response
