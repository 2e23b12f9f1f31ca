"""Which values of a change an approval is bound to: those that a reviewer would care about."""

import re
from datetime import datetime

from ghapp.plan.addresses import Path
from ghapp.plan.document import Change, Plan
from ghapp.plan.leaves import NOT_KNOWN, Leaves, after_leaves, before_leaves, changed

_IDENTITY = ("id", "arn", "self_link", "uid", "unique_id")
_MANIFEST_IDENTITY = (("kind",), ("metadata", "namespace"), ("metadata", "name"))
_TRIGGERS = ("triggers", "triggers_replace", "keepers")
_EPOCH = re.compile(rb"(\d{10})(?:\d{3}){0,3}(?:\.\d+)?")  # seconds, down to nanoseconds
_LONGEST_PLAN = 3600
_NOW = b"now"  # not JSON, so it equals no value

Period = tuple[float, float] | None


def period(plan: Plan, ended: datetime | None = None) -> Period:
    """When the plan was being made."""
    if not (started := plan.started):
        return None
    return started.timestamp(), ended.timestamp() if ended else started.timestamp() + _LONGEST_PLAN


def identity(change: Change) -> Leaves:
    """What tells the old object from another at its address. Empty when it has no id."""
    before = before_leaves(change)
    paths: list[Path] = [(name,) for name in _IDENTITY]
    paths += (("manifest", *path) for path in _MANIFEST_IDENTITY)
    return {path: before[path] for path in paths if before.get(path) not in (None, b"null", b'""')}


def goal(change: Change, during: Period) -> Leaves:
    """The new values. A trigger that holds the time of the plan says "every time", whatever that time is."""
    leaves = after_leaves(change)
    if during:
        triggers = (path for path in leaves if path and path[0] in _TRIGGERS)
        leaves |= {path: _NOW for path in triggers if _is_during(leaves[path].strip(b'"'), during)}
    return leaves


def compared(change: Change, during: Period) -> list[tuple[Path, bytes, bytes]]:
    """Paths with their old and new values.

    Refreshed values tick. So an object that goes is known by its identity, and an old value counts only beside
    a known new one.
    """
    if change.actions in (("delete",), ("forget",)):
        return [(path, old, b"") for path, old in (identity(change) or before_leaves(change)).items()]
    before, after = before_leaves(change), goal(change, during)
    unknown = {path for path, leaf in after.items() if leaf == NOT_KNOWN}
    if unknown:
        before = {
            path: leaf
            for path, leaf in before.items()
            if unknown.isdisjoint(path[:depth] for depth in range(len(path) + 1))
        }
    paths = changed(before, after)
    if len(change.actions) > 1:
        replaced = identity(change)
        before |= replaced
        paths += [path for path in replaced if path not in paths]
    return [(path, before.get(path, b""), after.get(path, b"")) for path in paths]


def _is_during(text: bytes, during: tuple[float, float]) -> bool:
    try:
        epoch = _EPOCH.fullmatch(text)
        moment = int(epoch[1]) if epoch else datetime.fromisoformat(text.decode()).timestamp()
    except (ValueError, OverflowError):
        return False
    return during[0] <= moment <= during[1]
