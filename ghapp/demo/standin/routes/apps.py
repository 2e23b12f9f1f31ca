"""What the App asks about itself: installations, tokens and deliveries."""

import time

from flask import Response, jsonify, request

from ghapp.demo.standin.access import Grant, Installation, server_token, suffices
from ghapp.demo.standin.clock import iso
from ghapp.demo.standin.deliveries import Attempt
from ghapp.demo.standin.payloads import accounts
from ghapp.demo.standin.records import Json, Refusal
from ghapp.demo.standin.repository import Repository
from ghapp.demo.standin.routes.calls import as_app, body, caller, found, hub, link, page_size, paged, route


@route("GET", "/app")
def get_app() -> Json:
    as_app()
    return accounts.app(hub(), hub().bot) | {"installations_count": len(hub().installations)}


@route("GET", "/app/installations")
def list_installations() -> Response:
    as_app()
    return paged(list(hub().installations.values()), lambda each: accounts.installation(hub(), each))


@route("GET", "/repos/~/installation")
def get_repository_installation(repository: Repository) -> Json:
    as_app()
    return accounts.installation(hub(), found(repository.installation))


@route("GET", "/installation/repositories")
def list_repositories() -> Response:
    grant = caller()
    if not grant.user.endswith("[bot]"):
        raise Refusal(403, "You must authenticate with an installation access token")
    return paged(
        [each for each in hub().repositories.values() if grant.sees(each)], accounts.repository, "repositories"
    )


@route("POST", "/app/installations/<int:id>/access_tokens")
def create_token(id: int) -> tuple[Json, int]:
    as_app()
    installation, sent = _installation(id), body()
    if installation.suspended:
        raise Refusal(403, "This installation has been suspended")
    permissions = sent.get("permissions") or installation.permissions
    if not all(suffices(installation.permissions.get(name), level) for name, level in permissions.items()):
        raise Refusal(422, "The permissions requested are not granted to this installation.")
    grant = Grant(
        user=hub().bot,
        permissions=permissions | {"metadata": "read"},
        repositories=_narrowed(installation, sent),
        expires=time.time() + hub().token_lifetime,
        known_from=time.time() + hub().token_lag,
        installation=installation,
    )
    token = server_token(hub().app.id)
    hub().tokens[token] = grant
    answer: Json = {"token": token, "expires_at": iso(grant.expires), "permissions": grant.permissions}
    if grant.repositories:
        answer["repositories"] = [accounts.repository(each) for each in grant.repositories]
    return answer | {"repository_selection": "selected"}, 201


@route("GET", "/app/hook/config")
def get_hook() -> Json:
    as_app()
    return {"url": found(hub().webhook_url), "content_type": "json", "insecure_ssl": "0", "secret": "********"}


@route("GET", "/app/hook/deliveries")
def list_deliveries() -> Response:
    as_app()
    cursor, size = request.args.get("cursor", "").removeprefix("v1_"), page_size()
    if cursor and not cursor.isdecimal():
        raise Refusal(400, "Invalid cursor")
    wanted = request.args.get("status")
    attempts = [
        attempt
        for attempt in reversed(hub().deliveries.attempts)
        if (not cursor or attempt.id < int(cursor))
        and wanted in (None, "success" if attempt.status_code < 400 else "failure")
    ]
    response = jsonify([_attempt(attempt) for attempt in attempts[:size]])
    if len(attempts) > size:
        response.headers["Link"] = link("next", cursor=f"v1_{attempts[size - 1].id}")
    return response


@route("POST", "/app/hook/deliveries/<int:id>/attempts")
def redeliver(id: int) -> tuple[Json, int]:
    as_app()
    deliveries = hub().deliveries
    deliveries.enqueue(found(next((each for each in deliveries.attempts if each.id == id), None)).delivery)
    return {}, 202


def _installation(id: int) -> Installation:
    return found(next((each for each in hub().installations.values() if each.id == id), None))


def _narrowed(installation: Installation, sent: Json) -> list[Repository] | None:
    known = {key: each for each in installation.repositories for key in (each.id, each.name.lower())}
    asked = [*sent.get("repository_ids", ()), *map(str.lower, sent.get("repositories", ()))]
    if len(asked) > 500 or not all(key in known for key in asked):
        message = (
            "There is at least one repository that does not exist or is not accessible to the parent installation."
        )
        raise Refusal(422, message)
    return [known[key] for key in asked] or None


def _attempt(attempt: Attempt) -> Json:
    delivery = attempt.delivery
    return {
        "id": attempt.id,
        "guid": delivery.guid,
        "delivered_at": iso(attempt.delivered_at),
        "redelivery": attempt.redelivery,
        "duration": round(attempt.duration, 2),
        "status": attempt.status,
        "status_code": attempt.status_code,
        "event": delivery.event,
        "action": delivery.action,
        "installation_id": delivery.payload.get("installation", {}).get("id"),
        "repository_id": delivery.payload.get("repository", {}).get("id"),
    }
