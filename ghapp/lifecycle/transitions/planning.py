"""When a plan is made, and what state its result leads to."""

from collections.abc import Iterable

from msgspec.structs import replace

from ghapp.lifecycle import queries, upstreams
from ghapp.lifecycle.pull import Row
from ghapp.lifecycle.states import (
    Applied,
    ApplyFailed,
    AtRest,
    Basis,
    Lack,
    NotPlanned,
    PlanFailed,
    Planned,
    Planning,
    Released,
    Unchanged,
    Unready,
    Waiting,
    plan_to_apply,
)
from ghapp.lifecycle.steps import Plan, PlanEnded
from ghapp.lifecycle.transitions.change import Change
from ghapp.lifecycle.transitions.waiting import as_waiting
from ghapp.model.report import ComponentReport
from ghapp.plan.comparison.difference import between
from ghapp.policy.gates import state_left_behind

RECENT_SECONDS = 3600  # after this long a new push plans again, since the real resources may have drifted
FIRST_RETRY = 60  # seconds until the default branch's failed plan is made again; it doubles each time
RETRIES = 5


def put_in_order(change: Change, rows: Iterable[Row]) -> None:
    by_name = {row.name: row for row in rows}
    order = queries.run_graph(by_name.values(), change.facts).order
    change.rows.clear()
    change.rows.update((name, by_name[name]) for name in order)


def due(state: AtRest, every: int) -> float:
    """When the default branch plans it next. One that has used up its retries keeps the schedule."""
    retrying = isinstance(state, PlanFailed) and state.failures <= RETRIES
    pause = FIRST_RETRY << (state.failures - 1) if isinstance(state, PlanFailed) and retrying else every
    return state.basis.at + min(pause, every)


def outdate(change: Change, on_arrival: bool = False) -> None:
    """Marks the plans that may no longer be true. Time counts only `on_arrival`, so that every job comes to an end."""
    facts, head = change.facts, change.state.pull.head
    for name, row in list(change.rows.items()):
        state = row.state
        if on_arrival and facts.rerun and isinstance(state, AtRest | Released):
            change.plan_again(name)
        elif isinstance(state, AtRest):
            now = change.basis(name)
            moved = (now.code, now.generation) != (state.basis.code, state.basis.generation)
            if moved or (on_arrival and _is_old(change, state)):
                change.plan_again(name)
            elif state.basis.head != head:
                age = None if row.receipt or facts.every else int(facts.now - state.basis.at)
                report = replace(
                    state.report, age=age, difference=None, reasons=facts.components[name].source.affected.reasons
                )
                change.move(name, replace(state, report=report, basis=replace(state.basis, head=head)), refusal=None)
    follow_upstreams(change)


def _is_old(change: Change, state: AtRest) -> bool:
    facts = change.facts
    if facts.every:
        return facts.now >= due(state, facts.every)
    if state.basis.head == change.state.pull.head or isinstance(state, Applied):
        return False
    return not isinstance(state, Planned | Unchanged) or facts.now - state.basis.at > RECENT_SECONDS


def begin(change: Change, step: Plan) -> None:
    state = change.rows[step.name].state
    assert isinstance(state, NotPlanned)
    change.move(step.name, Planning(change.facts.lease, change.basis(step.name), state.previous))


def end(change: Change, result: PlanEnded) -> None:
    name, state = result.report.name, change.rows[result.report.name].state
    assert isinstance(state, Planning)
    change.move(name, replace(state, report=result.report, lacks=result.lacks))
    follow_upstreams(change)


def follow_upstreams(change: Change) -> None:
    """A plan stands once its upstreams' plans show that it was given the right outputs. Rows come upstreams first."""
    state, facts = change.state, change.facts
    for name, row in list(change.rows.items()):
        now = row.state
        finished = isinstance(now, Planning) and now.report
        if not (finished or isinstance(now, AtRest)) or _awaits_plans(change, row):
            continue
        assert isinstance(now, Planning | AtRest)
        if now.basis.assumed != upstreams.assumed(state, facts, name):
            change.move(name, NotPlanned(now.previous)) if isinstance(now, Planning) else change.plan_again(name)
        elif isinstance(now, Planning) and now.report:
            _conclude(change, name, now, now.report)
    _follow_readers(change)


def _awaits_plans(change: Change, row: Row) -> bool:
    """Only the upstreams' own plans can show whether they will supply what a failed plan lacks."""
    is_destroying = upstreams.is_destroying(change.state, change.facts, row.name)
    lacks = isinstance(row.state, Planning) and row.state.lacks and not is_destroying
    suppliers = change.facts.components[row.name].source.component.depends_on if lacks else ()
    planning = (isinstance(change.rows[each].state, Planning) for each in suppliers if each in change.rows)
    return any(planning) or bool(upstreams.being_planned(change.state, change.facts, row.name))


def _follow_readers(change: Change) -> None:
    """A component that uses an output which changes is affected, for as long as that is so."""
    state, facts, moved = change.state, change.facts, False
    for name, known in facts.components.items():
        row, component = change.rows.get(name), known.source.component
        if known.in_scope or (row and (row.intent.named or not isinstance(row.state, NotPlanned | AtRest))):
            continue
        if upstreams.is_reached(state, facts, name) != bool(row):
            moved = True
            if row:
                del change.rows[name]
            else:
                change.rows[name] = Row(name=name, path=component.path, state_id=component.state)
    if moved or any(row.intent.destroy for row in change.rows.values()):
        put_in_order(change, list(change.rows.values()))


def _conclude(change: Change, name: str, planning: Planning, report: ComponentReport) -> None:
    previous, basis = planning.previous, replace(planning.basis, at=change.facts.now)
    if previous and (shown := plan_to_apply(previous)):
        change.extend_approvals(shown, report)
    state = planned(change, report, planning.lacks, basis)
    if change.facts.refresh and previous and type(previous) is type(state) and _alike(previous.report, state.report):
        state = replace(previous, basis=basis)  # so that the comment needs no edit
    elif isinstance(state, Unchanged) and isinstance(previous, Applied | Unready):
        says_no_more = (
            set(report.unprotected) <= set(previous.report.unprotected) and not change.rows[name].intent.partial
        )
        if isinstance(previous, Unready) or says_no_more:
            state = replace(previous, basis=basis)
    elif isinstance(state, PlanFailed) and isinstance(previous, PlanFailed) and previous.basis.code == basis.code:
        state = replace(state, failures=previous.failures + 1)
    elif isinstance(state, Planned) and isinstance(previous, ApplyFailed) and _still_failed(change, previous, report):
        state = ApplyFailed(previous.report, basis, report)
    elif isinstance(previous, Planned) and previous.report.changes and report.digest and report.changes:
        state = replace(
            state, report=replace(report, difference=between(previous.report.changes, report.changes, "previous"))
        )
    # Why the merge did not apply it has yet to be told.
    change.move(name, state, refusal=change.rows[name].refusal if change.state.merge_unreported else None)


def _alike(one: ComponentReport, other: ComponentReport) -> bool:
    incidental = ("timings", "age", "relay", "difference", "divergence", "refines")
    return replace(one, **{name: getattr(other, name) for name in incidental}) == other


def _still_failed(change: Change, failed: ApplyFailed, plan: ComponentReport) -> bool:
    """A new plan of the same work is no reason to forget that its apply failed."""
    last, state = change.record(plan.name).last_apply, change.state
    same_work = state.kind == "pull" and (failed.basis.head, failed.report.destroy) == (state.pull.head, plan.destroy)
    return same_work and failed.report.progress is not None and last is not None and not last.whole


def planned(change: Change, report: ComponentReport, lacks: Iterable[Lack], basis: Basis) -> AtRest:
    """The state that a plan stands for, whether it is a preview or an apply's fresh plan."""
    if report.status == "waiting":
        return Waiting(report, basis)
    record = change.facts.records.get(change.rows[report.name].state_id)
    if record and (moved := state_left_behind(report, record.location)):
        return PlanFailed(
            replace(report, status="failed", new=False, changes=None, digest=None, notices=(moved,)), basis
        )
    if report.status != "failed":
        return Unchanged(report, basis) if report.status == "unchanged" else Planned(report, basis)
    source = change.facts.components[report.name].source
    names = (*source.component.depends_on, *source.readers_in_cycle)
    states = (change.rows[each].state for each in names if each in change.rows)
    others = {each.report.name: each.report for each in states if isinstance(each, AtRest)}
    report = as_waiting(source, report, lacks, others) or report
    return Waiting(report, basis) if report.status == "waiting" else PlanFailed(report, basis)
