"""Waits, with kubectl, until the Kubernetes objects that a component lists are ready."""

import re
import time
from typing import Any, NamedTuple

import msgspec

from ghapp.engine.session import Session
from ghapp.execute.attempt import Attempt
from ghapp.model.changes import SENSITIVE
from ghapp.model.errors import Cancelled
from ghapp.model.notice import Notice, notice
from ghapp.model.settings import Wait, seconds

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0
_REQUEST_TIMEOUT = 30
_SECRET = re.compile(r"(^|,)secrets?\b(?!-)", re.IGNORECASE)
_SHOWN = 1000


class Sighting(NamedTuple):
    ready: bool
    seen: str  # not redacted


def await_readiness(attempt: Attempt, session: Session) -> Notice | None:
    """Says what was last seen of the first object that is not ready in time."""
    for wait in attempt.target.guards.wait:
        with attempt.phase("wait") as span:
            span.describe({"planpost.wait": wait.resource})
            if (seen := _poll(attempt, session, wait)) is not None:
                span.fail("Not ready in time")
                return notice("stack.not_ready", resource=wait.resource, limit=seconds(wait.timeout), seen=seen)
    return None


def _poll(attempt: Attempt, session: Session, wait: Wait) -> str | None:
    """Polls, where `kubectl wait` would give up on an object, a kind or a cluster that is not there yet."""
    deadline, pause, last = time.monotonic() + seconds(wait.timeout), _FIRST_PAUSE, ""
    while True:
        sighting = _look(session, wait, min(seconds(wait.timeout), _REQUEST_TIMEOUT))
        if sighting.ready:
            attempt.log(f"{wait.resource} is ready")
            return None
        if (seen := attempt.redactor.text(sighting.seen)[:_SHOWN]) != last:
            attempt.log(f"Waiting for {wait.resource}: {seen}")
        if (left := deadline - time.monotonic()) <= 0:
            return seen
        if attempt.run.cancel.wait(min(pause, left)):
            raise Cancelled
        pause, last = min(pause * 1.5, _LONGEST_PAUSE), seen


def _look(session: Session, wait: Wait, timeout: int) -> Sighting:
    place = [f"--{option}={value}" for option in ("namespace", "context") if (value := getattr(wait, option))]
    finished = session.run(["kubectl", *_question(wait), *place, "--", wait.resource], timeout + 5)
    if finished.stopped == "cancel":
        raise Cancelled
    if finished.stopped:
        return Sighting(False, "The cluster did not answer.")
    if finished.code:
        # After a JSONPath error kubectl prints the whole object, which may be a Secret.
        errors = [line for line in finished.stderr.splitlines() if not re.match(r"[EWI]\d{4} |\s|$", line)]
        return Sighting(False, next(iter(errors), f"kubectl exited with status {finished.code}."))
    printed = finished.stdout.decode(errors="replace").strip()
    if wait.rollout:
        return Sighting(bool(printed) and not re.search(r"^Waiting", printed, re.MULTILINE), printed or "None found.")
    if wait.condition:
        return condition_met(msgspec.json.decode(printed), wait.condition)
    return field_matches(printed, wait)


def _question(wait: Wait) -> list[str]:
    if wait.rollout:
        return ["rollout", "status", "--watch=false"]
    if wait.condition:
        return ["get", "--output=json"]
    path = wait.field or ""
    return ["get", f"--output=jsonpath={path if path.startswith('{') else '{.' + path.removeprefix('.') + '}'}"]


def field_matches(value: str, wait: Wait) -> Sighting:
    """With no `equals`, any value will do."""
    wanted = str(wait.equals).lower() if isinstance(wait.equals, bool) else str(wait.equals)
    ready = bool(value) if wait.equals is None else value == wanted
    shown = SENSITIVE if _SECRET.search(wait.resource) else value
    return Sighting(ready, f"{wait.field} is {shown if value else 'not set'}")


def condition_met(found: dict[str, Any], condition: str) -> Sighting:
    """`condition` is TYPE or TYPE=STATUS. Of a list, every object must meet it."""
    kind, _, wanted = condition.partition("=")
    for each in found.get("items", [found]):
        name, status = each["metadata"]["name"], each.get("status") or {}
        met = next((one for one in status.get("conditions") or () if one["type"].lower() == kind.lower()), None)
        if met is None:
            return Sighting(False, f"{name} has no condition {kind}")
        observed = met.get("observedGeneration", status.get("observedGeneration"))
        if isinstance(observed, int) and observed < each["metadata"].get("generation", 0):
            return Sighting(False, f"The status of {name} describes an earlier version of it")
        if str(met.get("status")).lower() != (wanted or "true").lower():
            why = (met[key] for key in ("reason", "message") if met.get(key))
            return Sighting(False, ": ".join([f"{name} has {kind}={met.get('status')}", *why]))
    return Sighting(bool(found.get("items", True)), "None found.")
