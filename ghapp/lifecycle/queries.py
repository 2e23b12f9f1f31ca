"""Questions about a state and its facts, which `decide`, `evolve` and the view must all answer alike."""

from collections.abc import Collection
from functools import lru_cache

from msgspec.structs import replace

from ghapp.lifecycle import upstreams
from ghapp.lifecycle.facts import Asked, Facts
from ghapp.lifecycle.pull import PullState, Row
from ghapp.lifecycle.records import Hold, StateRecord
from ghapp.lifecycle.states import AtRest, PlanFailed, Planned, Queued, Released, lease_of, plan_to_apply
from ghapp.model.graph import Node, RunGraph
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport
from ghapp.plan.addresses import is_within
from ghapp.policy.gates import Candidate, Conditions, Holder, Person, Request

_graph = lru_cache(maxsize=16)(RunGraph)


def run_graph(rows: Collection[Row], facts: Facts, request: Request | None = None) -> RunGraph:
    """An emergency keeps to real dependencies alone."""
    staged = request is None or request.authority != "emergency"
    held = {row.name: names for row in rows if row.intent.destroy and (names := states_held(row))}

    def node(row: Row) -> Node:
        source = facts.components[row.name].source
        needed = frozenset([each.name for each in source.upstreams])
        destroy = row.intent.destroy or source.affected.deleted
        if held and destroy:
            holders = (holder for holder, names in held.items() if row.name in names and holder != row.name)
            needed = needed.difference(held.get(row.name, ())).union(holders)
        return Node(row.name, needed, source.guards.stage if staged else 0, destroy)

    return _graph(tuple(map(node, rows)))


def states_held(row: Row) -> tuple[str, ...]:
    """The components whose states its destroy would take with it."""
    return report.holds_states if (report := _shown(row)) else ()


def location(row: Row) -> str:
    return report.location if (report := _shown(row)) else ""


def _shown(row: Row) -> ComponentReport | None:
    return getattr(row.state.previous if isinstance(row.state, Queued) else row.state, "report", None)


def _same_states(facts: Facts, row: Row) -> list[str]:
    """The ids of the other records that are of its state: by what Terragrunt chose, or from before its id changed."""
    own = {row.state_id, location(row)} - {""}

    def is_same(state_id: str, record: StateRecord) -> bool:
        was_its_own = state_id not in facts.living and (record.name, record.path) == (row.name, row.path)
        return state_id in own or record.location in own or was_its_own

    return [
        state_id for state_id, record in facts.records.items() if state_id != row.state_id and is_same(state_id, record)
    ]


def _sharers(state: PullState, facts: Facts, row: Row, same_states: list[str]) -> tuple[str, ...]:
    """The living components that turn out to have the same state."""
    if not (own := location(row)):
        return ()
    others = (each for each in state.rows.values() if each is not row and own in (location(each), each.state_id))
    planned = {each.state_id for each in state.rows.values()}
    known = (facts.records[each].name for each in same_states if each in facts.living and each not in planned)
    return (*(each.name for each in others if not facts.components[each.name].source.affected.deleted), *known)


def obstacle(state: PullState, facts: Facts) -> Notice | None:
    """Why nothing may be planned. Planning runs the code, so a stranger's waits until a writer names the commit."""
    if facts.obstacle is None and is_untrusted(state):
        return notice("pulls.fork", head=state.pull.head) if state.rows or facts.commands else None
    return facts.obstacle


def is_untrusted(state: PullState) -> bool:
    return state.pull.fork and state.pull.phase == "open" and state.trusted_head != state.pull.head


def is_running(state: PullState) -> bool:
    return state.unlocking is not None or any(lease_of(row.state) for row in state.rows.values())


def next_command(state: PullState, facts: Facts) -> Asked | None:
    return next((asked for asked in facts.commands if asked.id not in state.answered), None)


def generation(facts: Facts, name: str) -> int:
    source = facts.components[name].source
    records = (facts.records.get(each.state) for each in (source.component, *source.upstreams))
    return sum(record.generation for record in records if record)


def own_holds(state: PullState, facts: Facts) -> dict[str, tuple[StateRecord, Hold]]:
    held = ((state_id, record, record.hold) for state_id, record in facts.records.items())
    return {state_id: (record, hold) for state_id, record, hold in held if hold and hold.pull == state.number}


def holder(state: PullState, facts: Facts, state_id: str) -> Holder | None:
    """A merged pull request's hold, once its apply has ended, passes to the next merge that contains it."""
    hold = facts.records[state_id].hold if state_id in facts.records else None
    if hold is None or hold.pull == state.number:
        return None
    passes = hold.stage == "applied" and state.pull.phase == "merged" and hold.merge in facts.contains
    return (
        None
        if passes
        else Holder(hold.pull, hold.merge is not None, hold.stage == "interrupted", hold.stage == "applied")
    )


def dependants(state: PullState, facts: Facts, name: str, doomed: Collection[str] = ()) -> tuple[str, ...]:
    """Those that need it, and are not to be destroyed with it."""
    held = (each for each in (states_held(state.rows[name]) if name in state.rows else ()) if each != name)
    needing = (each for each in dict.fromkeys((*facts.components[name].dependants, *held)) if each not in doomed)
    return tuple(each for each in needing if each not in state.rows or not state.rows[each].intent.destroy)


def under_review(facts: Facts, name: str) -> str:
    """What an approval is of, besides the plan. No plan shows a provisioner, so code that came later counts too."""
    return facts.diff + facts.components[name].later_code


def conditions(state: PullState, facts: Facts, request: Request) -> Conditions:
    return Conditions(
        request=request,
        requester=facts.people.get(request.by, Person()),
        pull=state.pull,
        diff=facts.diff,
        diffs=state.diffs,
        verdicts=state.verdicts,
    )


def prospective(state: PullState, facts: Facts) -> Conditions:
    """As they would be if someone commented `/apply` now."""
    return conditions(state, facts, Request(authority="comment", by="", at=0))


def candidate(state: PullState, facts: Facts, row: Row) -> Candidate:
    source, record = facts.components[row.name].source, facts.records.get(row.state_id)
    hold, last, merge = (record.hold, record.last_apply, record.merge) if record else (None, None, None)
    plan = plan_to_apply(row.state) or _without_a_plan(row)
    fresh = row.state.report if isinstance(row.state, Queued) else None
    same_states = _same_states(facts, row)
    return Candidate(
        plan=plan,
        fresh=fresh,
        refined=fresh is not None and upstreams.is_refinement(state, facts, plan, fresh),
        guards=source.guards,
        showings=row.showings,
        under_review=under_review(facts, row.name),
        signoffs=row.signoffs,
        proposers=row.intent.by,
        coauthors=facts.components[row.name].coauthors,
        engine_named=source.component.engine is not None,
        destroy_asked=row.intent.destroy,
        edits_state=row.intent.edits_state,
        to_be_kept=_to_be_kept(facts, row, fresh or plan),
        dependants=dependants(state, facts, row.name),
        interrupted=hold is not None and (hold.pull, hold.stage) == (state.number, "interrupted"),
        holder=next(filter(None, (holder(state, facts, each) for each in (row.state_id, *same_states))), None),
        sharers=_sharers(state, facts, row, same_states),
        last_location=record.location if record else "",
        missing_merge=None if merge in facts.contains else merge,
        failed_in=last.pull if last and not last.whole else None,
        failure_shown_at=last.shown_at if last else None,
        code_was_applied=last is not None and last.fingerprint == source.component.fingerprint,
    )


def _to_be_kept(facts: Facts, row: Row, plan: ComponentReport) -> tuple[str, ...]:
    """What it deletes, though a merged pull request asked to forget it."""
    forgets = facts.records[row.state_id].forgets if row.state_id in facts.records else ()
    deleted = (
        (each.address for each in plan.changes.resources if each.action == "delete") if forgets and plan.changes else ()
    )
    return tuple(address for address in deleted if any(is_within(address, place) for place in forgets))


def _without_a_plan(row: Row) -> ComponentReport:
    state = row.state.previous if isinstance(row.state, Queued) else row.state
    if isinstance(state, AtRest):
        return replace(state.report, digest=None)
    return ComponentReport(name=row.name, path=row.path, status="failed")


def unapplied(state: PullState) -> list[Row]:
    """Those with work left, and those that were let go with it undone."""
    return [row for row in state.rows.values() if not row.finished or _was_left(row)]


def _was_left(row: Row) -> bool:
    return isinstance(row.state, Released) and row.state.report.status not in ("applied", "destroyed", "unchanged")


def merge_fell_short(state: PullState, facts: Facts) -> bool:
    return not facts.only_planned and bool(facts.obstacle or unapplied(state))


def blocking(state: PullState, facts: Facts) -> list[str]:
    """The components that those after them must wait for. A deleted root that is left standing holds up nothing."""
    pending = (row for row in state.rows.values() if not row.finished)
    return [row.name for row in pending if row.intent.destroy or not facts.components[row.name].source.affected.deleted]


def can_be_left_standing(state: PullState, facts: Facts, row: Row) -> ComponentReport | None:
    """The plan of a root that the merge deleted, or its failure to be planned."""
    known = facts.components.get(row.name)
    deleted = state.merge_taken and known is not None and known.source.affected.deleted
    return row.state.report if deleted and isinstance(row.state, Planned | PlanFailed) else None
