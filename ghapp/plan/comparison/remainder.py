"""Tells whether a plan made after a partly failed apply asks for nothing beyond what was approved."""

from collections.abc import Sequence

from ghapp.plan.addresses import Path
from ghapp.plan.comparison.compared import Period, goal, identity, period
from ghapp.plan.document import Change, Plan, Resource, encode
from ghapp.plan.leaves import NOT_KNOWN, Leaves, after_leaves, before_leaves, changed, is_volatile
from ghapp.plan.upstream import used_outputs

_CREATE_FIRST = ("create", "delete")

Times = tuple[Period, Period]  # of the approved plan and the fresh one


def is_remainder(approved: Plan, fresh: Plan, volatile: Sequence[str] = ()) -> bool:
    if fresh.errored or not _same_upstreams(approved, fresh):
        return False
    times = period(approved), period(fresh)
    wanted = {(each.address, each.deposed): each for each in approved.resource_changes if not each.idle}
    for resource in fresh.resource_changes:
        if resource.idle or resource.change.actions == ("read",):
            continue  # what a read feeds is checked where it lands
        original = wanted.get((resource.address, resource.deposed)) or wanted.get((resource.address, None))
        if original is None or not _is_left_of(original, resource, volatile, times):
            return False
    invoked = {each.get("address") for each in approved.action_invocations}
    return all(each.get("address") in invoked for each in fresh.action_invocations) and all(
        change.actions == ("no-op",)
        or (
            name in approved.output_changes
            and _ends_alike(approved.output_changes[name], change, f"output.{name}", volatile, times)
        )
        for name, change in fresh.output_changes.items()
    )


def _same_upstreams(approved: Plan, fresh: Plan) -> bool:
    """They may feed values that were unknown, which no comparison of attributes would catch."""
    then = used_outputs(approved)
    return all(encode(then[name]) == encode(value) for name, value in used_outputs(fresh).items() if name in then)


def _is_left_of(approved: Resource, fresh: Resource, volatile: Sequence[str], times: Times) -> bool:
    was, now = approved.change, fresh.change
    if fresh.previous_address not in (None, approved.previous_address):
        return False
    if now.importing and now.importing != was.importing:
        return False
    if fresh.deposed != approved.deposed:
        return was.actions == _CREATE_FIRST and now.actions == ("delete",) and _same_object(was, now)
    if now.actions == ("no-op",):
        return True
    if now.actions == ("update",):
        return (
            was.actions == now.actions and _same_object(was, now) and _updates_less(was, now, fresh.address, volatile)
        )
    if "create" not in now.actions:
        return was.actions == now.actions and _same_object(was, now)
    half_done = now.actions == ("create",) or fresh.action_reason == "replace_because_tainted"
    not_begun = was.actions == now.actions and _same_object(was, now)
    return (
        "create" in was.actions and (half_done or not_begun) and _ends_alike(was, now, fresh.address, volatile, times)
    )


def _same_object(approved: Change, fresh: Change) -> bool:
    return identity(approved) == identity(fresh)


def _ends_alike(approved: Change, fresh: Change, address: str, volatile: Sequence[str], times: Times) -> bool:
    wanted, planned = goal(approved, times[0]), goal(fresh, times[1])
    return all(_was_open(wanted, path) or is_volatile(volatile, address, path) for path in changed(wanted, planned))


def _updates_less(approved: Change, fresh: Change, address: str, volatile: Sequence[str]) -> bool:
    wanted, after = after_leaves(approved), after_leaves(fresh)
    allowed = set(changed(before_leaves(approved), wanted))
    return all(
        _was_open(wanted, path)
        or (path in allowed and wanted.get(path) == after.get(path))
        or is_volatile(volatile, address, path)
        for path in changed(before_leaves(fresh), after)
    )


def _was_open(wanted: Leaves, path: Path) -> bool:
    """Whether the approved plan left this value, or one around it, to be known at apply."""
    return any(wanted.get(path[:depth]) == NOT_KNOWN for depth in range(len(path) + 1))
