"""What to do next. No event is trusted for more than "look again", so late, lost and repeated ones all end alike."""

from collections.abc import Sequence
from typing import Any

from ghapp.lifecycle import queries, upstreams
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import PullState, Row
from ghapp.lifecycle.records import remembered
from ghapp.lifecycle.states import Applying, NotPlanned, Planned, Queued, plan_to_apply
from ghapp.lifecycle.steps import (
    Accept,
    Admit,
    Answer,
    Apply,
    Confirm,
    Credentials,
    Finish,
    Gather,
    Merge,
    Plan,
    Publish,
    Release,
    ReportMerge,
    Step,
    TakeMerge,
    Wake,
)
from ghapp.lifecycle.transitions import commands, merging
from ghapp.model.report import ComponentReport
from ghapp.policy import gates
from ghapp.policy.commands import Command

Steps = Sequence[Step]

_APPLY: tuple[Credentials, ...] = ("apply",)


def decide(state: PullState, facts: Facts) -> Steps:
    """Steps that may run side by side. With none, there is nothing to do until a result or an event comes."""
    if state.request and state.asked is not None:
        return _carry_out(state, facts, state.request)
    if queries.is_running(state):
        return () if state.unlocking else _plan(state, facts)
    return next((steps for rule in _RULES if (steps := rule(state, facts))), ())


def _answer(state: PullState, facts: Facts) -> Steps:
    if not state.replies:
        return ()
    reply = state.replies[0]
    return (reply.after_summary and _publish(state, facts)) or [Answer(reply=reply, needs=("comment",))]


def _take_merge(state: PullState, facts: Facts) -> Steps:
    if state.pull.phase != "merged" or state.merge_taken or facts.earlier_merges:
        return ()
    return [TakeMerge(needs=_credentials_to_merge(state, facts))]


def _release(state: PullState, facts: Facts) -> Steps:
    if not state.merge_taken or state.request or facts.obstacle:
        return ()
    if names := merging.releasable(state, facts):
        return [Release(names=names, needs=_credentials_to_merge(state, facts))]
    return [Gather()] if facts.at_merge else ()


def _credentials_to_merge(state: PullState, facts: Facts) -> tuple[Credentials, ...]:
    return _APPLY if (state.rows and not facts.not_applied) or queries.own_holds(state, facts) else ()


def _obey(state: PullState, facts: Facts) -> Steps:
    """Commands wait their turn behind a merge, or a request that is not over."""
    asked = queries.next_command(state, facts)
    if asked is None or state.request or facts.earlier_merges:
        return ()
    step = commands.step_for(state, facts, asked)
    # A job that may apply may not plan, so the plans are made first, by the job that will stop here.
    return (step.needs and (_plan(state, facts) or _publish(state, facts))) or [step]


def _plan(state: PullState, facts: Facts) -> Steps:
    if state.pull.phase == "closed" or facts.earlier_merges or queries.obstacle(state, facts):
        return ()
    rows = [row for row in state.rows.values() if isinstance(row.state, NotPlanned)]
    if any(facts.components[row.name].source.component.awaits_listing for row in rows):
        return () if queries.is_running(state) else [Gather(needs=("plan",))]
    rows = upstreams.ready_to_plan(state, facts, [row for row in rows if not facts.components[row.name].unmanaged])
    if state.kind == "branch":
        rows = [row for row in rows if not (facts.components[row.name].claimed or _is_held(facts, row))]
    needs: tuple[Credentials, ...] = ("plan", "apply") if rows and _is_reviewed(state, facts) else ("plan",)
    return [
        Plan(
            needs=needs,
            assumptions=upstreams.assumptions(state, facts, row.name),
            earlier=_plan_under_review(row),
            **_work(facts, row),
        )
        for row in rows
    ]


def _plan_under_review(row: Row) -> ComponentReport | None:
    """A part of a plan that somebody has picked out needs an approval of its own."""
    previous = row.state.previous if isinstance(row.state, NotPlanned) else None
    return plan_to_apply(previous) if previous and row.showings and not row.intent.partial else None


def _is_held(facts: Facts, row: Row) -> bool:
    return row.state_id in facts.records and facts.records[row.state_id].hold is not None


def _is_reviewed(state: PullState, facts: Facts) -> bool:
    """Whether the code may run where an apply's credentials are: it is on a trusted branch, or has passed the gates."""
    pull = state.pull
    if state.kind == "branch" or (
        pull.phase == "merged" and (pull.base == pull.default_branch or not facts.not_applied)
    ):
        return True
    return any(row.receipt and row.receipt.commit == pull.head for row in state.rows.values())


def _work(facts: Facts, row: Row) -> dict[str, Any]:
    source = facts.components[row.name].source
    new = source.affected.before is None or source.affected.before.state != row.state_id
    protections = remembered(facts.records, source.component, facts.living, new)
    return {"source": source, "intent": row.intent, "remembered": protections}


def _admit(state: PullState, facts: Facts) -> Steps:
    if state.request is None:
        return ()
    # The plan check may be one of those that must be green.
    return (state.pull.phase == "open" and _publish(state, facts)) or [Admit(first=True, needs=_APPLY)]


def _heal(state: PullState, facts: Facts) -> Steps:
    if state.kind != "branch" or facts.not_applied:
        return ()
    request = gates.Request(authority="heal", by="Planpost", at=int(facts.now))
    conditions = queries.conditions(state, facts, request)
    drifted = (row for row in state.rows.values() if isinstance(row.state, Planned) and not row.refusal)
    names = tuple(row.name for row in drifted if not gates.refusal(conditions, queries.candidate(state, facts, row)))
    names = tuple(name for name in names if not facts.components[name].claimed)
    request = gates.Request(authority="heal", by=request.by, at=request.at, command=Command(verb="apply", names=names))
    return (_publish(state, facts) or [Accept(request=request, needs=_APPLY)]) if names else ()


def _publish(state: PullState, facts: Facts) -> Steps:
    return [Publish(needs=("comment",))] if state.unposted and state.kind != "terminal" else ()


def _report_merge(state: PullState, facts: Facts) -> Steps:
    return [ReportMerge()] if state.merge_unreported else ()


def _merge(state: PullState, facts: Facts) -> Steps:
    return [Merge(head=state.automerge, needs=_APPLY)] if state.automerge else ()


def _wake(state: PullState, facts: Facts) -> Steps:
    return (
        [Wake(states=state.wake_states, numbers=state.wake_numbers)] if state.wake_states or state.wake_numbers else ()
    )


# The first that has something to do wins.
_RULES = (_answer, _take_merge, _release, _obey, _plan, _admit, _heal, _publish, _report_merge, _merge, _wake)


def _carry_out(state: PullState, facts: Facts, request: gates.Request) -> Steps:
    """Each queued component starts as soon as those before it have succeeded. A failure skips the rest."""
    rows = state.rows
    queued = {name: row.state for name, row in rows.items() if isinstance(row.state, Queued)}
    unfinished = {name for name, row in rows.items() if isinstance(row.state, Queued | Applying)}
    if not unfinished:
        return [Finish(needs=_APPLY)]
    if fresh := {name: each.report for name, each in queued.items() if each.report}:
        for name, report in fresh.items() if request.authority == "terminal" else ():
            candidate, conditions = (
                queries.candidate(state, facts, rows[name]),
                queries.conditions(state, facts, request),
            )
            if (found := gates.plan_is_unchanged(conditions, candidate)) and found == gates.refusal(
                conditions, candidate
            ):
                return [Confirm(shown=candidate.plan, fresh=report)]
        return [Admit(first=False, needs=_APPLY)]
    idle = {name: each.previous.report.toolchain for name, each in queued.items() if each.lease is None}
    if not idle:
        return ()
    graph = queries.run_graph(rows.values(), facts, request)
    later_destroys = () if request.continue_on_error else [name for name in graph.destroys if name in unfinished][1:]
    ready = (name for name in idle if name not in later_destroys and graph.before[name].isdisjoint(unfinished))
    approved = {name: plan_to_apply(queued[name]) for name in idle if request.authority != "heal"}
    return [
        Apply(
            needs=_APPLY,
            pinned=idle[name],
            earlier=approved.get(name),
            holds_own_state=name in queries.states_held(rows[name]),
            **_work(facts, rows[name]),
        )
        for name in ready
    ]
