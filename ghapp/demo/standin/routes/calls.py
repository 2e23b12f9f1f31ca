"""What every REST call needs: its caller, its body, and a page of its answer."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

from flask import Blueprint, Response, current_app, g, jsonify, request
from flask.typing import ResponseReturnValue

from ghapp.demo.standin.access import Grant
from ghapp.demo.standin.records import Json, NotFound, Refusal

if TYPE_CHECKING:
    from ghapp.demo.standin.hub import StandIn
    from ghapp.demo.standin.repository import Repository

T = TypeVar("T")
View = Callable[..., ResponseReturnValue]

api = Blueprint("api", __name__)

_REPOSITORY_PATHS = ("/repos/<owner>/<name>", "/repositories/<int:repository_id>")


def hub() -> StandIn:
    standin: StandIn = current_app.extensions["standin"]
    return standin


def codes() -> dict[str, Any]:
    """What each code that a browser carries back stands for. A code works once."""
    pending: dict[str, Any] = current_app.extensions["codes"]
    return pending


def route(method: str, rule: str) -> Callable[[View], View]:
    """Runs a view under the lock. One whose rule has `<owner>/<name>` is given that repository first.

    A repository's former name redirects to its id.
    """

    def register(view: View) -> View:
        @wraps(view)
        def locked(**arguments: Any) -> ResponseReturnValue:
            with hub().changing():
                if "repository_id" in arguments:
                    return view(_by_id(arguments.pop("repository_id")), **arguments)
                if "owner" not in arguments:
                    return view(**arguments)
                owner, name = arguments.pop("owner"), arguments.pop("name")
                repository = find_repository(owner, name)
                if repository.name.lower() != name.lower():
                    return _moved(f"/repos/{owner}/{name}", repository)
                return view(repository, **arguments)

        for form in dict.fromkeys(rule.replace("/repos/~", each) for each in _REPOSITORY_PATHS):
            api.add_url_rule(form, view_func=locked, methods=[method])
        return view

    return register


def find_repository(owner: str, name: str) -> Repository:
    key = f"{owner}/{name}".lower()
    return found(hub().repositories.get(key) or hub().former_names.get(key))


def _by_id(id: int) -> Repository:
    return found(next((each for each in hub().repositories.values() if each.id == id), None))


def _moved(path: str, repository: Repository) -> ResponseReturnValue:
    url = hub().url + request.environ["RAW_URI"].replace(path, f"/repositories/{repository.id}", 1)
    return {"message": "Moved Permanently", "url": url}, 301 if request.method == "GET" else 307, {"Location": url}


def found(thing: T | None) -> T:
    if thing is None:
        raise NotFound
    return thing


def as_app() -> None:
    credentials = request.authorization
    if not credentials or credentials.type != "bearer":
        raise Refusal(401, "A JSON web token could not be decoded")
    hub().app.verify(credentials.token or "")


def caller() -> Grant:
    credentials = request.authorization
    if not credentials:
        raise Refusal(401, "Requires authentication")
    grant = hub().tokens.get((credentials.password if credentials.type == "basic" else credentials.token) or "")
    if grant is None or grant.expires <= time.time():
        raise Refusal(401, "Bad credentials")
    if time.time() < grant.known_from:
        raise Refusal(401, "Bad credentials") if request.path.startswith("/api/") else NotFound
    if grant.installation and grant.installation.suspended:
        raise Refusal(403, "This installation has been suspended")
    g.user = grant.user
    return grant


def permit(repository: Repository, level: str, *any_of: str) -> str:
    """The caller's login, if their token has one of these permissions."""
    grant = caller()
    grant.check(repository, level, *any_of)
    return grant.user


def body(*required: str) -> Json:
    sent = request.get_json(force=True, silent=True) if request.get_data() else {}
    if not isinstance(sent, dict):
        raise Refusal(400, "Problems parsing JSON")
    require(sent, *required)
    return sent


def require(sent: Json, *keys: str) -> None:
    for key in keys:
        if sent.get(key) is None:
            raise Refusal(422, f'Invalid request.\n\n"{key}" wasn\'t supplied.')


def page_size() -> int:
    return max(1, min(request.args.get("per_page", 30, type=int), 100))


def link(relation: str, **query: object) -> str:
    return f'<{request.base_url}?{urlencode({**request.args, **query})}>; rel="{relation}"'


def paged(items: Sequence[T], shown: Callable[[T], Json], key: str | None = None, **beside: object) -> Response:
    """One page: a bare list, or with `key`, an object that also gives the total."""
    size, number = page_size(), max(1, request.args.get("page", 1, type=int))
    last = math.ceil(len(items) / size)
    page = [shown(item) for item in items[(number - 1) * size : number * size]]
    response = jsonify({"total_count": len(items), key: page, **beside} if key else page)
    relations = {"prev": number - 1, "first": 1} if number > 1 else {}
    relations |= {"next": number + 1, "last": last} if number < last else {}
    if relations:
        response.headers["Link"] = ", ".join(link(name, page=target) for name, target in relations.items())
    return response
