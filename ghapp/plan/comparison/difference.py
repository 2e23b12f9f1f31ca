"""What differs between two plans of one component."""

import re
from typing import Literal

from ghapp.model.changes import HIDDEN, Changes
from ghapp.model.report import Difference
from ghapp.plan.addresses import block_of

_ACCESS = re.compile(r"polic(?:y|ies)|principal|permission|_iam_|role|member|grant|acl\b|ingress|cidr|firewall")
_LABEL = re.compile(r"\.(?:tags|tags_all|labels|description)\b")


def between(earlier: Changes, later: Changes, since: Literal["previous", "approved"]) -> Difference | None:
    """Where rows were dropped from a plan, their absence proves nothing and is not reported."""
    old, new = _marks(earlier), _marks(later)
    added = () if earlier.omitted else tuple(address for address in new if address not in old)
    removed = () if later.omitted else tuple(address for address in old if address not in new)
    altered = tuple(address for address in new if address in old and old[address] != new[address])
    return (
        Difference(since=since, added=added, removed=removed, altered=altered) if added or removed or altered else None
    )


def volatile_candidates(earlier: Changes, later: Changes) -> tuple[str, ...]:
    """`volatile` entries for values that two plans in a row gave differently. A changed old value is drift instead."""
    was, now = _marks(earlier), _marks(later)
    if any(each.kind == "upstream" and was.get(each.address) != now[each.address] for each in later.unlisted):
        return ()
    old = {
        (resource.address, resource.action, path): (before, after)
        for resource in earlier.resources
        for path, before, after in resource.attribute_marks
    }
    entries = [
        f"{block_of(resource.address)}.{path.replace(HIDDEN, '*')}"
        for resource in later.resources
        for path, before, after in resource.attribute_marks
        if (marks := old.get((resource.address, resource.action, path))) and marks[0] == before and marks[1] != after
    ]
    if entries or all(was.get(each.address) == now[each.address] for each in later.resources):
        outputs = (f"output.{output.name}" for output in later.outputs)
        entries += (name for name in outputs if was.get(name, now[name]) != now[name])
    return tuple(dict.fromkeys(entries))


def by_credentials(earlier: Changes, later: Changes) -> tuple[str, ...]:
    """The values that differ because they name the caller, and the two plans had different credentials."""
    differing = set(earlier.caller_marks) ^ set(later.caller_marks)
    was, now = _marks(earlier), _marks(later)
    found = []
    for changes in (later, earlier):
        found += [
            f"{resource.address}.{path}"
            for resource in changes.resources
            for path, mark in resource.caller_marks
            if mark in differing and was.get(resource.address) != now.get(resource.address)
        ]
        found += [f"output.{each.name}" for each in changes.outputs if not differing.isdisjoint(each.caller_marks)]
    return tuple(dict.fromkeys(found))


def decides_access(entry: str) -> bool:
    """Whether a `volatile` entry would let a change of who may do what go unreviewed."""
    return _ACCESS.search(entry) is not None and _LABEL.search(entry) is None


def _marks(changes: Changes) -> dict[str, set[tuple[str, str]]]:
    """Deposed objects share an address with the live one."""
    marks: dict[str, set[tuple[str, str]]] = {}
    for resource in changes.resources:
        marks.setdefault(resource.address, set()).add((resource.action, resource.mark))
    for each in changes.unlisted:
        marks.setdefault(each.address, set()).add((each.kind, each.mark))
    return marks | {f"output.{output.name}": {(output.action, output.mark)} for output in changes.outputs}
