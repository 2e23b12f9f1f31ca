"""A merge becomes a request, and is over for each component once its state matches the merged code."""

from msgspec.structs import replace

from ghapp.lifecycle import queries
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import PullState, Row
from ghapp.lifecycle.records import lifting, protecting
from ghapp.lifecycle.states import AtRest, NotPlanned, Released
from ghapp.lifecycle.steps import Release, TakeMerge
from ghapp.lifecycle.transitions.change import Change
from ghapp.model.components import Protection
from ghapp.model.notice import notice
from ghapp.model.report import ComponentReport
from ghapp.plan.addresses import block_of
from ghapp.policy import gates
from ghapp.policy.approval import objectors, shown_at
from ghapp.policy.gates import Request
from ghapp.policy.protection import moved_to


def take(change: Change, _: TakeMerge) -> None:
    state, facts = change.state, change.facts
    for state_id, (record, hold) in queries.own_holds(state, facts).items():
        change.records[state_id] = replace(record, hold=replace(hold, merge=state.pull.merge_commit))
    change.set(merge_taken=True, merge_unreported=True, unposted=True)
    if (why := facts.obstacle or (state.rows and facts.not_applied)) and not facts.only_planned:
        change.log("refused", " ".join(state.rows)[:200], state.pull.merged_by or "", reason=why)
        for name in state.rows if why.code == "pulls.rules_unreadable" else ():
            change.edit(name, refusal=notice("pulls.merged_while_broken"))
    if facts.obstacle or facts.not_applied or not state.rows:
        change.wake(state.live_states)
    else:
        change.set(request=_request(state), asked=None)
    for name, row in state.rows.items() if not facts.obstacle else ():
        if found := _found_by_plan(row):
            change.keep(name, protecting(change.record(name), found))
        if row.intent.forgets:  # the branch no longer has their code, so any other plan of it deletes them
            record = change.record(name)
            change.keep(name, replace(record, forgets=tuple(dict.fromkeys(record.forgets + row.intent.forgets))))


def _request(state: PullState) -> Request:
    return Request(authority="merge", by=state.pull.merged_by or "", at=state.pull.merged_at or 0)


def _found_by_plan(row: Row) -> list[Protection]:
    """What no survey of the branch would tie to this state must outlive a merge that it stops."""
    state = row.state.previous if isinstance(row.state, NotPlanned) else row.state
    if not isinstance(state, AtRest):
        return []
    found = (each for each in state.report.protected if each.file and each.line)
    hit = [Protection(block_of(each.address), each.file or "", each.line or 0) for each in found]
    return [*state.report.module_protections, *hit]


def releasable(state: PullState, facts: Facts) -> tuple[str, ...]:
    holds = queries.own_holds(state, facts)

    def is_over(row: Row) -> bool:
        known = facts.components[row.name]
        if known.unmanaged:
            return isinstance(row.state, AtRest | NotPlanned)
        if not isinstance(row.state, AtRest) or (facts.at_merge and known.guards_change):
            return False
        upstreams = (state.rows.get(each.name) for each in known.source.upstreams)
        matches = row.finished and all(each.finished for each in upstreams if each)
        return matches or (facts.only_planned and row.state_id not in holds)

    return tuple(name for name, row in state.rows.items() if is_over(row))


def release(change: Change, step: Release) -> None:
    state, facts = change.state, change.facts
    for name in step.names:
        row, before = change.rows[name], change.record(name)
        if facts.components[name].unmanaged:
            _leave(change, row)
            continue
        assert isinstance(row.state, AtRest)
        record = lifting(before, _reviewed_removals(change, row))
        if not queries.holder(state, facts, row.state_id) and (record.hold or not facts.not_applied):
            newer = record.merge is None or record.merge in facts.contains
            # Nothing was applied, so the code does not come to count as approved for healing.
            last = record.last_apply and replace(record.last_apply, whole=True)
            record = replace(record, hold=None, last_apply=last, merge=facts.branch_commit if newer else record.merge)
        if record != before:
            change.keep(name, record)
        if (record.hold, record.generation) != (before.hold, before.generation):
            change.wake([row.state_id])
        change.move(name, Released(row.state.report), refusal=None)


def _leave(change: Change, row: Row) -> None:
    """Nothing says that its state matches the code, so only the hold ends."""
    if row.state_id in queries.own_holds(change.state, change.facts):
        change.keep(row.name, replace(change.record(row.name), hold=None))
    change.wake([row.state_id])
    report = (
        row.state.report
        if isinstance(row.state, AtRest)
        else ComponentReport(name=row.name, path=row.path, status="skipped")
    )
    said = notice("pulls.unmanaged", branch=change.state.pull.base, finished=row.finished)
    change.move(row.name, Released(replace(report, notices=(*report.notices, said))), refusal=None)


def _reviewed_removals(change: Change, row: Row) -> set[str]:
    """The blocks that lose `prevent_destroy` and are kept, as the comment said when this diff was approved."""
    state, facts = change.state, change.facts
    conditions, candidate = queries.conditions(state, facts, _request(state)), queries.candidate(state, facts, row)
    if state.pull.base != state.pull.default_branch or objectors(gates.verdicts_on(conditions, candidate)):
        return set()
    needed = candidate.guards.approvals
    times = [each.at for each in gates.approvals_of_diff(conditions, candidate)] if needed else [conditions.request.at]
    showings = (shown_at(row.showings, at) for at in times)
    seen = [
        address
        for each in showings
        if each.diff in (facts.diff, candidate.under_review)
        for address in each.unprotected
    ]
    known, agreed = facts.components[row.name], {address for address in seen if seen.count(address) >= needed}
    agreed -= known.protected_since
    return (
        agreed.union(*(moved_to(address, known.source.component.moves) for address in agreed)) - known.protected_since
    )
