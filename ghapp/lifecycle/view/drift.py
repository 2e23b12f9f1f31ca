"""Where each component of the default branch stands, and why its plan has changes."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from ghapp.lifecycle import queries
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import Advice, PullState, Row
from ghapp.lifecycle.states import ApplyFailed, AtRest, Interrupted, PlanFailed, Planned, Unready
from ghapp.lifecycle.view.report import report
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport, Report
from ghapp.policy import gates

Standing = Literal["idle", "plan needed", "apply needed", "failed"]


def standing(row: Row) -> Standing:
    """A heal that failed is never retried, so it stays `failed` until a plan is clean."""
    if row.finished:
        return "idle"
    if isinstance(row.state, PlanFailed | ApplyFailed | Interrupted | Unready):
        return "failed"
    if not isinstance(row.state, AtRest):
        return "plan needed"
    return "failed" if row.receipt and not row.receipt.succeeded else "apply needed"


def why_failed(row: Row) -> Iterator[Notice]:
    if isinstance(row.state, PlanFailed):
        yield notice("pulls.plans_failed", times=row.state.failures)
    elif standing(row) == "failed":
        yield notice("pulls.heal_failed")


def explain(plan: ComponentReport, code_was_applied: bool) -> Notice | None:
    """`outside`: the code was applied, and the world has moved since. `unapplied`: the code is ahead of the state."""
    if plan.status != "changes" or plan.changes is None:
        return None
    altered = {each.address for each in plan.changes.drift}
    drifted = list(dict.fromkeys(each.address for each in plan.changes.resources if each.address in altered))
    only_drift = drifted and all(each.address in altered for each in plan.changes.resources)
    cause = "outside" if code_was_applied or only_drift else "both" if drifted else "unapplied"
    return notice("stack.drift", cause=cause, drifted=drifted)


def advise(state: PullState, facts: Facts) -> Advice:
    holds = queries.own_holds(state, facts).values()
    interrupted = [record for record, hold in holds if hold.stage == "interrupted"]
    alerts = [notice("pulls.heal_interrupted", names=[each.name for each in interrupted])] if interrupted else []
    advice = Advice(obstacle=facts.obstacle if state.rows or facts.rerun else None, alerts=tuple(alerts), url=facts.url)
    if facts.obstacle:
        return advice
    notes = {name: said for name, row in state.rows.items() if (said := tuple(_notes(state, facts, row)))}
    found = any(standing(row) in ("apply needed", "failed") for row in state.rows.values())
    return replace(
        advice, notes=notes, next_steps=(notice("pulls.drift_steps", branch=state.pull.base),) if found else ()
    )


def _notes(state: PullState, facts: Facts, row: Row) -> Iterator[Notice]:
    if not isinstance(row.state, Planned):
        return
    candidate = queries.candidate(state, facts, row)
    conditions = queries.conditions(state, facts, gates.Request(authority="heal", by="", at=0))
    healing = candidate.guards.heal and not facts.not_applied
    said = (
        explain(row.state.report, candidate.code_was_applied),
        row.refusal or (gates.refusal(conditions, candidate) if healing else None),
    )
    yield from filter(None, said)


def findings(state: PullState) -> Report:
    """What the drift issue says: only the components that need somebody."""
    whole = report(state)
    needing = {name for name, row in state.rows.items() if standing(row) in ("apply needed", "failed")}
    return replace(whole, components=tuple(each for each in whole.components if each.name in needing))
