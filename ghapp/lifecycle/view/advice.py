"""What stands in the way, and what to do next. It asks the gates, so that every command that it suggests works."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ghapp.lifecycle import queries
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import Advice, PullState, Row
from ghapp.lifecycle.states import (
    ApplyFailed,
    AtRest,
    Interrupted,
    NotPlanned,
    PlanFailed,
    Released,
    Waiting,
    plan_to_apply,
)
from ghapp.lifecycle.view import approvals, drift
from ghapp.model.notice import Notice, notice
from ghapp.policy import gates
from ghapp.policy.gates import Conditions

# These refusals say how things stand, and the comment says that afresh each time.
_RESTATED = frozenset(
    {
        "gates.held",
        "gates.others_held",
        "gates.out_of_order",
        "gates.behind",
        "commands.closed",
        "gates.to_be_kept",
        "gates.destroy_not_asked",
    }
)


def advise(state: PullState, facts: Facts) -> Advice:
    if state.kind == "branch":
        return drift.advise(state, facts)
    advice = Advice(obstacle=queries.obstacle(state, facts), alerts=tuple(_alerts(state, facts)), url=facts.url)
    if state.pull.phase == "closed":
        return replace(advice, next_steps=(notice("pulls.closed"),))
    if advice.obstacle or state.kind != "pull":
        return advice
    prospect = _Prospect(state, facts)
    notes = {name: said for name, row in state.rows.items() if (said := tuple(prospect.notes(row)))}
    at_work = state.asked is not None or queries.is_running(state) or prospect.unplanned
    return replace(advice, notes=notes, next_steps=() if at_work else tuple(prospect.next_steps()))


def _alerts(state: PullState, facts: Facts) -> Iterator[Notice]:
    holds = queries.own_holds(state, facts).values() if state.kind == "pull" else ()
    if interrupted := [record.name for record, hold in holds if hold.stage == "interrupted"]:
        yield notice("pulls.interrupted", names=interrupted)
    if state.pull.phase == "closed" and holds:
        yield notice("pulls.closed_with_holds", names=[record.name for record, _ in holds], branch=state.pull.base)
    if state.pull.phase != "closed":
        yield from (*facts.unread, *facts.lost_guards, *facts.excluded)
    if facts.guards_differ and state.pull.phase == "open":
        yield notice("pulls.guards_after_merge", branch=state.pull.default_branch, planned=bool(state.rows))


def _of_intent(row: Row) -> Iterator[Notice]:
    intent = row.intent
    if intent.partial:
        yield notice("pulls.partial", name=None if intent.edits_state else row.name)
    if intent.edits_state:
        imports = [address for address, _ in intent.imports]
        yield notice("pulls.state_changes", name=row.name, imports=imports, forgets=list(intent.forgets))


class _Prospect:
    """What would happen if someone who may apply asked now."""

    def __init__(self, state: PullState, facts: Facts) -> None:
        self._state, self._facts = state, facts
        self._merged = state.pull.phase == "merged"
        self._graph = queries.run_graph(state.rows.values(), facts)
        self._conditions = queries.prospective(state, facts)
        self._pending = {
            name: queries.candidate(state, facts, row) for name, row in state.rows.items() if not row.finished
        }
        self.unplanned = not facts.earlier_merges and any(
            isinstance(row.state, NotPlanned) for row in state.rows.values()
        )
        asked = ((name, gates.refusal(self._conditions, each, gates.OBSTACLES)) for name, each in self._pending.items())
        self._obstacles = {name: found for name, found in asked if found}
        self._held = any(each.holder for each in self._pending.values())
        self._free, self._waiting = self._passing(self._conditions)

    def _passing(self, conditions: Conditions, *asked: gates.Gate) -> tuple[list[str], Mapping[str, list[str]]]:
        """Those that no obstacle and none of these gates stops, and those that only the order holds back."""
        clear = (name for name in self._pending if name not in self._obstacles)
        chosen = [name for name in clear if not gates.refusal(conditions, self._pending[name], asked)]
        waiting = self._graph.held_back(set(chosen), queries.blocking(self._state, self._facts))
        return [name for name in chosen if name not in waiting], waiting

    def notes(self, row: Row) -> Iterator[Notice]:
        name, facts = row.name, self._facts
        if isinstance(row.state, Released):
            return
        if later := self._graph.later_upstreams(name):
            yield notice("pulls.against_stages", upstreams=later)
        if not facts.not_applied:
            yield from self._hindrance(row)
        known = facts.components[name]
        if known.unapplied and not row.finished:
            coauthors = list(known.coauthors) if known.source.guards.approvals and not facts.not_applied else []
            yield notice("pulls.includes_unapplied", numbers=list(known.unapplied), coauthors=coauthors)
        yield from _of_intent(row) if isinstance(row.state, AtRest) else ()
        if name in self._pending and (kept := self._pending[name].to_be_kept):
            yield notice("gates.to_be_kept", name=name, addresses=list(kept))
        if known.later_code and plan_to_apply(row.state):
            yield notice("pulls.later_code", commit=facts.commit)
        if known.source.affected.deleted and isinstance(row.state, PlanFailed):
            yield notice("pulls.restore_to_mend")
        if queries.can_be_left_standing(self._state, facts, row) and not facts.not_applied:
            yield notice("pulls.keep_deleted", name=name)
        for said in row.state.report.notices if isinstance(row.state, ApplyFailed | Interrupted) else ():
            if said.code == "stack.state_locked":
                yield notice("pulls.unlock_state", name=name, lock_id=said.facts["lock_id"])

    def _hindrance(self, row: Row) -> Iterator[Notice]:
        plan, candidate = plan_to_apply(row.state), self._pending.get(row.name)
        if holder := queries.holder(self._state, self._facts, row.state_id):
            yield holder.refusal
        elif candidate is None:
            return
        elif plan and (found := self._obstacles.get(row.name)):
            yield from [found] if found not in plan.notices else []
        elif row.name in self._waiting and (not row.refusal or row.refusal.code in _RESTATED):
            yield notice("gates.out_of_order", names=self._waiting[row.name])
        elif row.refusal and row.refusal.code not in _RESTATED:
            # Its remedy is another /apply, so it is repeated only while one could be given.
            closed = self._held or candidate.interrupted or gates.applies_by_comment(self._conditions, candidate)
            yield from [] if closed else [notice("pulls.refused", why=row.refusal)]

    def next_steps(self) -> Iterator[Notice]:
        state, facts = self._state, self._facts
        if (facts.unread or facts.lost_guards) and not self._merged:
            yield notice("repo.settle_first")
        failed = (row for row in state.rows.values() if isinstance(row.state, PlanFailed | ApplyFailed))
        mendable = (row for row in failed if not queries.can_be_left_standing(state, facts, row))
        if names := [row.name for row in mendable if not plan_to_apply(row.state)]:
            yield notice("pulls.plan_again", names=names, merged=self._merged)
        waiting = [row.name for row in state.rows.values() if isinstance(row.state, Waiting)]
        if waiting and not facts.not_applied:
            yield notice("pulls.own_approval", names=waiting)
        if facts.not_applied:
            yield from self._reviews_needed() if facts.awaits_stack else ()
            released = (row.state.report for row in state.rows.values() if isinstance(row.state, Released))
            if self._pending or any(each.status in ("changes", "waiting") for each in released):
                yield facts.not_applied
        elif facts.earlier_merges:
            yield notice("pulls.behind", numbers=list(facts.earlier_merges))
        elif self._free:
            yield from self._reviews_needed()
            yield from self._ways_to_apply()
        elif not self._pending and not self._merged and queries.own_holds(state, facts):
            yield notice("pulls.merge_to_release")

    def _reviews_needed(self) -> Iterator[Notice]:
        conditions, candidates = self._conditions, [self._pending[name] for name in self._free]
        if conditions.pull.draft and not self._merged:
            yield notice("pulls.draft")
        yield from (lacking := list(approvals.lacking(conditions, candidates)))
        users = sorted({user for each in candidates for user in gates.approvers(conditions, each)})
        if users and not lacking:
            yield notice("pulls.approved", users=users)

    def _ways_to_apply(self) -> Iterator[Notice]:
        now = self._conditions
        later = replace(now, pull=replace(now.pull, phase="merged"))
        by_comment, _ = self._passing(now, gates.applies_by_comment)
        unasked = (gates.applies_on_merge, gates.protection_is_lifted, gates.limits_are_kept)
        on_merge = [] if self._merged or self._held else self._passing(later, *unasked)[0]
        resumable, _ = self._passing(later, gates.applies_by_comment)
        if on_merge:
            yield notice("pulls.merge_applies", names=self._unless_all(on_merge))
        if by_comment:
            yield self._command("first" if set(by_comment) <= set(on_merge) else "now", by_comment)
        if by_comment and self._facts.automerge:
            yield notice("pulls.then_merged")
        if not {*on_merge, *by_comment}.issuperset(resumable):
            yield self._command("after_merge", resumable)
        if teams := sorted(
            {team for name in self._free for group in self._pending[name].guards.teams for team in group}
        ):
            yield notice("pulls.only_teams", teams=teams)
        if never := [name for name in self._free if name not in {*on_merge, *by_comment, *resumable}]:
            yield notice("pulls.no_way_to_apply", names=never)

    def _unless_all(self, names: Sequence[str]) -> list[str]:
        planned = [name for name, each in self._pending.items() if each.plan.digest or each.holder]
        return [] if len(names) == len(planned) else list(names)

    def _command(self, when: str, names: Sequence[str]) -> Notice:
        plans = [self._pending[name].plan for name in names]
        kept = (address for name in names for address in self._pending[name].to_be_kept)
        return notice(
            "pulls.command_applies",
            when=when,
            names=self._unless_all(names),
            allow=list(dict.fromkeys([*(each.address for plan in plans for each in plan.protected), *kept])),
            over_limit=any(plan.excesses for plan in plans),
        )
