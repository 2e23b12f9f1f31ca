"""Posts checks: the App's as check runs, and the Action's as commit statuses.

A workflow's check run joins a suite of GitHub's choosing, and no longer counts once a newer run replaces that suite.
Both look before they write, since an earlier answer may have been lost.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any, Protocol

import msgspec

from ghapp.github.repository import Repository
from ghapp.lifecycle.pull import PostedCheck, PullState
from ghapp.lifecycle.steps import CheckPosted
from ghapp.lifecycle.view.checks import Verdict
from ghapp.model.pulls import Check

ANNOTATIONS_PER_REQUEST = 50
DESCRIPTION_LENGTH = 140
_STATES = {
    None: "pending",
    "action_required": "pending",
    "success": "success",
    "failure": "failure",
    "cancelled": "error",
}


class Checks(Protocol):
    def put(self, check: Check, head: str, subject: str, run: int | None = None) -> int | None:
        """Gives the id of a run that is left open."""


class CheckRuns:
    def __init__(self, github: Repository, app_id: int) -> None:
        self._api, self._path, self._app_id = github.api, github.path, app_id

    def put(self, check: Check, head: str, subject: str, run: int | None = None) -> int | None:
        latest = None if run else self._latest(check.name, head, subject)
        if latest and (latest["conclusion"], latest["output"]["title"], latest["output"]["summary"]) == (
            check.conclusion,
            check.title,
            check.summary,
        ):
            run = latest["id"]
        elif run := run or (latest["id"] if latest and not latest["conclusion"] else None):
            self._api.send("PATCH", f"{self._path}/check-runs/{run}", _body(check, subject))
        else:  # a run that has ended cannot be opened again
            run = self._api.send("POST", f"{self._path}/check-runs", _body(check, subject) | {"head_sha": head})["id"]
        return None if check.conclusion else run

    def _latest(self, name: str, head: str, subject: str) -> dict[str, Any] | None:
        runs = self._api.get(f"{self._path}/commits/{head}/check-runs", check_name=name, app_id=self._app_id)
        return next((each for each in runs["check_runs"] if each["external_id"] == subject), None)


def _body(check: Check, subject: str) -> dict[str, Any]:
    annotations = msgspec.to_builtins(check.annotations[:ANNOTATIONS_PER_REQUEST])
    body = {
        "name": check.name,
        "external_id": subject,
        "status": "completed" if check.conclusion else "in_progress",
        "conclusion": check.conclusion,
        "details_url": check.url,
        "output": {"title": check.title, "summary": check.summary, "annotations": annotations},
    }
    return {key: value for key, value in body.items() if value}


class Statuses:
    def __init__(self, github: Repository) -> None:
        self._api, self._path = github.api, github.path

    def put(self, check: Check, head: str, subject: str, run: int | None = None) -> None:
        # GitHub refuses characters beyond the Basic Multilingual Plane here.
        description = "".join(each for each in check.title if ord(each) <= 0xFFFF)[:DESCRIPTION_LENGTH]
        wanted = {"context": check.name, "state": _STATES[check.conclusion], "description": description}
        present = self._api.pages(f"{self._path}/commits/{head}/status", "statuses")
        if not any(wanted.items() <= each.items() for each in present):
            self._api.send("POST", f"{self._path}/statuses/{head}", wanted | {"target_url": check.url})


def put_check(checks: Checks, state: PullState, verdict: Verdict, check: Check) -> Iterator[CheckPosted]:
    """A finished check is posted again for a new verdict, not for new wording."""
    head, posted = (verdict.of_merge and state.pull.merge_commit) or state.pull.head, state.checks.get(verdict.key)
    subject = str(state.number) if state.kind == "pull" else "merge-group"
    finding = _hash(check.conclusion, check.annotations)
    content = finding + _hash(check.title)
    if posted and posted.head == head and posted.content.startswith(content if verdict.retitled else finding):
        return
    run = posted.open_run if posted else None
    if posted and run and posted.head != head:
        stale = Check(name=check.name, conclusion="cancelled", title="Superseded", summary="The head has moved.")
        run = checks.put(stale, posted.head, subject, run)
        yield CheckPosted(verdict.key, PostedCheck(posted.head, "", None))
    yield CheckPosted(verdict.key, PostedCheck(head, content, checks.put(check, head, subject, run)))


def _hash(*parts: object) -> str:
    return sha256(msgspec.json.encode(parts)).hexdigest()[:8]
