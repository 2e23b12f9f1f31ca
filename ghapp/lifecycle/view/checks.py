"""How the check runs should stand."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.states import (
    ApplyFailed,
    Applying,
    Interrupted,
    NotPlanned,
    PlanFailed,
    Planning,
    Queued,
    Released,
    Unready,
)
from ghapp.model.notice import Notice, notice

PLAN_CHECK = "planpost/plan"
APPLY_CHECK = "planpost/apply"

Conclusion = Literal["success", "failure", "action_required", "cancelled"]


class Verdict(NamedTuple):
    """Without a conclusion it is in progress. Without a title, the report gives that and the summary."""

    name: str
    conclusion: Conclusion | None
    title: str | None = None
    summary: Notice | None = None


def checks(state: PullState, facts: Facts) -> Iterator[Verdict]:
    if state.pull.phase == "closed":
        running = (name for name, posted in state.checks.items() if posted.open_run)
        yield from (Verdict(name, "cancelled", "Closed", notice("checks.closed")) for name in running)
        return
    yield _plan_check(state)
    if facts.not_applied is None and (check := _apply_check(state)):
        yield check


def _plan_check(state: PullState) -> Verdict:
    states = [row.state for row in state.rows.values()]
    if state.advice.obstacle:
        return Verdict(PLAN_CHECK, "failure", "Not planned", state.advice.obstacle)
    if not states:
        return Verdict(PLAN_CHECK, "success", "No component is affected", notice("checks.unaffected"))
    if any(isinstance(each, NotPlanned | Planning) for each in states):
        return Verdict(PLAN_CHECK, None, "Planning", notice("checks.running"))
    # A failed apply had a good plan; that failure belongs to the other check.
    reports = (each.report for each in states if isinstance(each, PlanFailed | Released))
    unplanned = (each.status == "failed" and not each.progress for each in reports)
    return Verdict(PLAN_CHECK, "failure" if any(unplanned) else "success")


def _apply_check(state: PullState) -> Verdict | None:
    rows = state.rows.values()
    if any(isinstance(row.state, Queued | Applying) for row in rows):
        return Verdict(APPLY_CHECK, None, "Applying", notice("checks.running"))
    if not state.advice.obstacle and all(row.finished for row in rows):
        ended = {row.state.report.status for row in rows if isinstance(row.state, Released)}
        if ended - {"applied", "destroyed", "unchanged"}:
            conclusion: Conclusion = "failure" if "failed" in ended else "cancelled"
            return Verdict(APPLY_CHECK, conclusion, "Not applied", notice("checks.left"))
        if any(row.receipt for row in rows):
            return Verdict(APPLY_CHECK, "success")
        return Verdict(APPLY_CHECK, "success", "Nothing to apply", notice("checks.nothing_to_apply"))
    tried = (row.state for row in rows if isinstance(row.state, ApplyFailed | Interrupted | Unready))
    if not state.advice.obstacle and any(each.report.status == "failed" for each in tried):
        return Verdict(APPLY_CHECK, "failure")
    if state.kind == "merge_group":
        return Verdict(APPLY_CHECK, "failure", "Not applied", notice("checks.queue_again"))
    # Until something is tried, a missing check is as good as a pending one, and keeps the pull request tidy.
    posted = state.checks.get(APPLY_CHECK)
    # The Action remembers nothing of a pull request that had no comment until a command named a component.
    if state.merge_taken or (posted and posted.head == state.pull.head) or any(row.intent.named for row in rows):
        return Verdict(APPLY_CHECK, "action_required", "Not applied", notice("checks.not_applied"))
    return None
