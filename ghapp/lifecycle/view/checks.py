"""How the check runs should stand."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ghapp.lifecycle import queries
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
    plan_to_apply,
)
from ghapp.lifecycle.view import approvals
from ghapp.model.notice import Notice, notice

PLAN_CHECK = "planpost/plan"
APPROVAL_CHECK = "planpost/approval"
APPLY_CHECK = "planpost/apply"

Conclusion = Literal["success", "failure", "action_required", "cancelled"]


class Verdict(NamedTuple):
    """Without a conclusion it is in progress. Without a title, the report gives that and the summary."""

    name: str
    conclusion: Conclusion | None
    title: str | None = None
    summary: Notice | None = None
    of_merge: bool = False  # it goes on the merge commit, rather than on the head
    retitled: bool = True  # a new title is reason enough to post it again

    @property
    def key(self) -> str:
        return f"{self.name} of the merge" if self.of_merge else self.name


def checks(state: PullState, facts: Facts) -> Iterator[Verdict]:
    if state.pull.phase == "closed":
        running = (name for name, posted in state.checks.items() if posted.open_run)
        yield from (Verdict(name, "cancelled", "Closed", notice("checks.closed")) for name in running)
        return
    found: list[Verdict | None] = [_plan_check(state, facts)]
    if facts.not_applied is None or facts.awaits_stack or state.kind == "merge_group":
        found += [_approval_check(state, facts), _apply_check(state)]
    yield from (each for each in found if each and _is_worth_a_write(state, facts, each.name))
    if check := _merge_commit_check(state, facts):
        yield check


def _is_worth_a_write(state: PullState, facts: Facts, name: str) -> bool:
    posted = state.checks.get(name)
    if name in facts.required_checks or (posted and posted.head == state.pull.head):
        return True
    return facts.in_use if name == PLAN_CHECK else state.kind == "pull" and bool(state.rows)


def _approval_check(state: PullState, facts: Facts) -> Verdict | None:
    rows = state.rows.values()
    if state.advice.obstacle or any(isinstance(row.state, NotPlanned | Planning) for row in rows):
        return None
    # Nobody can approve the destroy of a deleted root until it has been asked for.
    plans = {
        row.name: plan
        for row in rows
        if (plan := plan_to_apply(row.state)) and (row.intent.destroy or not plan.deleted)
    }
    if state.kind == "merge_group":
        if differing := [name for name, plan in plans.items() if facts.approved.get(name, plan.digest) != plan.digest]:
            return Verdict(APPROVAL_CHECK, "failure", "Needs approval", notice("checks.queued_plan", names=differing))
    else:
        candidates = [queries.candidate(state, facts, state.rows[name]) for name in plans]
        if why := next(approvals.lacking(queries.prospective(state, facts), candidates), None):
            return Verdict(APPROVAL_CHECK, "action_required", "Needs approval", why)
    return Verdict(APPROVAL_CHECK, "success", "No approval is missing", notice("checks.approved"))


def _merge_commit_check(state: PullState, facts: Facts) -> Verdict | None:
    """It keeps the branch red for as long as the merge is not applied."""
    commit = state.pull.merge_commit
    if not (commit and state.merge_taken) or state.request or commit == state.pull.head:
        return None
    # A stack's pull requests can share one commit, where one's success must not hide another's failure.
    name = f"{APPLY_CHECK} (#{state.number})" if state.pull.stack else APPLY_CHECK
    said = notice("checks.of_merge", number=state.number)
    if queries.merge_fell_short(state, facts) and (
        facts.obstacle or not all(row.finished for row in state.rows.values())
    ):
        return Verdict(name, "failure", "Not applied", said, of_merge=True)
    title = "Left unapplied, by choice" if queries.unapplied(state) else "Nothing is left to apply"
    done = Verdict(name, "success", title, said, of_merge=True)
    return done if done.key in state.checks or any(row.receipt for row in state.rows.values()) else None


def _plan_check(state: PullState, facts: Facts) -> Verdict:
    states = [row.state for row in state.rows.values()]
    if state.advice.obstacle:
        return Verdict(PLAN_CHECK, "failure", "Not planned", state.advice.obstacle)
    if any(isinstance(each, NotPlanned | Planning) for each in states):
        return Verdict(PLAN_CHECK, None, "Planning", notice("checks.running"))
    if facts.unread:
        return Verdict(PLAN_CHECK, "failure", "No component reads a changed file", facts.unread[0])
    if facts.lost_guards:
        return Verdict(PLAN_CHECK, "failure", "A guard would be lost", facts.lost_guards[0])
    if not states:
        said = facts.excluded[0] if facts.excluded else notice("checks.unaffected")
        return Verdict(PLAN_CHECK, "success", "No component is affected", said)
    # A failed apply had a good plan; that failure belongs to the other check.
    reports = (each.report for each in states if isinstance(each, PlanFailed | Released))
    unplanned = (each.status == "failed" and not each.progress for each in reports)
    applied = any(
        row.receipt and row.receipt.commit in (state.pull.head, state.pull.merge_commit) for row in state.rows.values()
    )
    return Verdict(PLAN_CHECK, "failure" if any(unplanned) else "success", retitled=not applied)


def _apply_check(state: PullState) -> Verdict | None:
    rows = state.rows.values()
    if any(isinstance(row.state, Queued | Applying) for row in rows):
        return Verdict(APPLY_CHECK, None, "Applying", notice("checks.running"))
    if not state.advice.obstacle and all(row.finished for row in rows):
        if ended := {row.state.report.status for row in queries.unapplied(state) if isinstance(row.state, Released)}:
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
