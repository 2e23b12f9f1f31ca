"""The apply transaction. One serves a merge, a command, a heal and the terminal; its authority picks the gates.

accept   a request becomes the state's
admit    the gates are asked, the holds are taken, all or none, and each component that passed is queued
lease    a worker makes a fresh plan, once those before it have succeeded
admit    the gates are asked again, about that plan; `Applying` is stored, and only then does the engine start
end      the result is noted, and unless it is a success, what follows it is skipped
finish   the request is answered, and the holds that it never used are let go
"""

from collections import Counter
from typing import Any

from msgspec.structs import asdict, replace

from ghapp.lifecycle import queries
from ghapp.lifecycle.pull import Intent, Receipt, Row
from ghapp.lifecycle.records import AuditEvent, Hold, LastApply, StateRecord, lifting, protecting
from ghapp.lifecycle.states import (
    Applied,
    ApplyFailed,
    Applying,
    AtRest,
    Finished,
    Interrupted,
    PlanFailed,
    Planned,
    Queued,
    Unchanged,
    Unready,
    Waiting,
    plan_to_apply,
)
from ghapp.lifecycle.steps import Accept, Apply, ApplyEnded, Confirmed, Finish, FreshPlan, Progressed, Reviewed
from ghapp.lifecycle.transitions import planning
from ghapp.lifecycle.transitions.change import Change
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport
from ghapp.plan.addresses import block_of, is_within
from ghapp.plan.comparison.difference import between
from ghapp.policy import gates
from ghapp.policy.approval import used_up
from ghapp.policy.gates import Conditions, Request
from ghapp.policy.protection import after_moves, moves_in

REASONS_GIVEN = 10  # in one reply


def accept(change: Change, step: Accept) -> None:
    change.set(request=step.request, asked=None)


def admit(change: Change, seen: Reviewed, everything: bool = False) -> None:
    """Earlier stages may have taken hours, so a fresh plan is judged by the reviews as they are now."""
    state = change.state
    assert state.request
    everything = everything or seen.verdicts != state.verdicts or seen.pull.phase == "closed"
    change.set(verdicts=seen.verdicts)
    # A push never cancels an apply, and a merge meanwhile is dealt with afterwards.
    pull = replace(
        state.pull, phase="closed" if seen.pull.phase == "closed" else state.pull.phase, draft=seen.pull.draft
    )
    conditions = replace(
        queries.conditions(change.state, change.facts, state.request),
        pull=pull,
        unmet_rule=seen.unmet_rule,
        unmet_checks=seen.unmet_checks,
    )
    if state.asked is None:
        _queue(change, conditions)
        return
    for name in state.asked:
        row = change.rows.get(name)
        if row and isinstance(row.state, Queued) and (row.state.report or (everything and not row.state.lease)):
            _judge(change, conditions, row, row.state)
    if everything:
        _skip_stranded(change)


def _queue(change: Change, conditions: Conditions) -> None:
    state, facts, request = change.state, change.facts, conditions.request
    # The terminal's choice is final: it runs the hooks of unchanged components too, and orders only what was named.
    by_hand = request.authority in ("terminal", "heal")
    names = set(request.command.names) or {name for name, row in state.rows.items() if not by_hand}
    asked = [row for name, row in state.rows.items() if name in names and (by_hand or not row.finished)]
    asked = [row for row in asked if not facts.components[row.name].unmanaged]
    candidates = {row.name: queries.candidate(state, facts, row) for row in asked}
    refusals = {name: found for name, each in candidates.items() if (found := gates.refusal(conditions, each))}
    if held := [name for name, each in candidates.items() if each.holder and refusals.get(name) == each.holder.refusal]:
        # All or none: two pull requests must never each hold a part of what both need.
        refusals = dict.fromkeys(candidates, notice("gates.others_held", names=held)) | refusals
    graph = queries.run_graph(state.rows.values(), facts, request)
    waiting = graph.held_back(candidates.keys() - refusals, refusals if by_hand else queries.blocking(state, facts))
    refusals |= {name: notice("gates.out_of_order", names=first) for name, first in waiting.items()}
    change.set(asked=tuple(candidates), unposted=True)
    for row in asked:
        if refusal := refusals.get(row.name):
            _refuse(change, row.name, refusal)
        elif isinstance(row.state, AtRest):
            change.move(row.name, Queued(row.state), refusal=None)
            _take_hold(change, row.name)
    _skip_stranded(change)


def _take_hold(change: Change, name: str) -> None:
    record, hold = change.record(name), _new_hold(change)
    record = replace(record, location=record.location or queries.location(change.rows[name]))
    if record.hold is None:
        change.keep(name, replace(record, hold=hold))
    elif record.hold.pull != hold.pull:  # it passes from an earlier merge, or in an emergency
        if not (record.hold.merge and change.state.pull.merge_commit):
            _log(change, "unlocked", name, detail=f"taken over from #{record.hold.pull}")
        change.keep(name, replace(record, hold=replace(record.hold, pull=hold.pull, merge=hold.merge)))


def _new_hold(change: Change) -> Hold:
    pull = change.state.pull
    return Hold(pull=pull.number, head=change.commit, base=change.facts.branch_commit, merge=pull.merge_commit)


def lease(change: Change, step: Apply) -> None:
    change.move(step.name, Queued(_queued(change, step.name).previous, change.facts.lease))


def note_fresh_plan(change: Change, result: FreshPlan) -> None:
    name = result.report.name
    change.edit(name, state=replace(_queued(change, name), report=result.report))


def confirm(change: Change, answer: Confirmed) -> None:
    """A yes makes the fresh plan the one that was shown. After a no, the gates refuse it."""
    queued = _queued(change, answer.name)
    assert queued.report and change.state.request
    if answer.yes:
        change.edit(answer.name, state=replace(queued, previous=Planned(queued.report, queued.previous.basis)))
    else:
        conditions = queries.conditions(change.state, change.facts, change.state.request)
        _judge(change, conditions, change.rows[answer.name], queued)


def _queued(change: Change, name: str) -> Queued:
    state = change.rows[name].state
    assert isinstance(state, Queued)
    return state


def _judge(change: Change, conditions: Conditions, row: Row, queued: Queued) -> None:
    candidate = queries.candidate(change.state, change.facts, row)
    shown, fresh = candidate.plan, queued.report
    if fresh:
        change.extend_approvals(shown, fresh)
    if refusal := gates.refusal(conditions, candidate):
        if fresh and (fresh.digest, fresh.protected) != (shown.digest, shown.protected):
            difference = shown.changes and fresh.changes and between(shown.changes, fresh.changes, "approved")
            state = Planned(replace(fresh, difference=difference), change.basis(row.name))
            change.edit(row.name, state=Queued(state))
        _refuse(change, row.name, refusal)
        _skip_followers(change, row.name, notice("stack.held_back", by=row.name, failed=False))
    elif fresh:
        _begin(change, conditions.request, row.name, fresh, gates.approvers(conditions, candidate))


def _refuse(change: Change, name: str, why: Notice) -> None:
    state = change.rows[name].state
    change.move(name, state.previous if isinstance(state, Queued) else state, refusal=why)
    _log(change, "refused", name, reason=why)


def _skip_followers(change: Change, name: str, why: Notice) -> None:
    """Each names the cause, rather than the neighbour that was itself held back by it."""
    assert change.state.request
    graph = queries.run_graph(change.rows.values(), change.facts, change.state.request)
    idle = {each for each, row in change.rows.items() if isinstance(row.state, Queued) and not row.state.lease}
    followers = set(graph.held_back(idle, [name]))
    if name in graph.destroys and not change.state.request.continue_on_error:
        followers |= idle.intersection(graph.destroys[graph.destroys.index(name) :])
    for follower in sorted(followers):
        _refuse(change, follower, why)


def _skip_stranded(change: Change) -> None:
    """Those that follow a component which lost its worker, or a destroy that was refused."""
    for name in change.state.asked or ():
        row = change.rows.get(name)
        if row and (isinstance(row.state, Interrupted) or (row.refusal and row.intent.destroy)):
            _skip_followers(change, name, notice("stack.held_back", by=name, failed=not row.refusal))


def _begin(change: Change, request: Request, name: str, fresh: ComponentReport, approvers: list[str]) -> None:
    """Once this is stored, the apply counts as begun whatever happens."""
    facts, record, source = change.facts, change.record(name), change.facts.components[name].source
    # A deleted root exists only in the code that was applied before.
    hold = record.hold if record.hold and source.affected.deleted else _new_hold(change)
    record = protecting(record, (*source.component.protections, *fresh.module_protections))
    record = protecting(record, after_moves((*record.protections, *fresh.module_protections), moves_in(fresh)))
    change.keep(
        name,
        replace(
            record,
            hold=replace(hold, pull=change.state.number, stage="running"),
            last_apply=LastApply(pull=change.state.number, at=facts.now, whole=False),
            location="" if fresh.destroy else fresh.location,
            merge=facts.branch_commit,
            generation=record.generation + 1,
        ),
    )
    receipt = Receipt(
        by=request.by,
        merge=request.authority == "merge",
        approvers=tuple(approvers),
        commit=change.commit,
        emergency=request.command.emergency,
    )
    change.move(name, Applying(facts.lease, replace(fresh, status="applying")), receipt=receipt)
    _log(change, "began", name, approvers=receipt.approvers)


def note_progress(change: Change, result: Progressed) -> None:
    state = change.rows[result.name].state
    if isinstance(state, Applying):
        change.move(result.name, replace(state, report=replace(state.report, progress=result.progress)))


def end(change: Change, result: ApplyEnded) -> None:
    name, state = result.report.name, change.rows[result.report.name].state
    if isinstance(state, Applying):
        _end_apply(change, name, state, result)
    elif isinstance(state, Queued):
        _end_without_applying(change, name, state.previous, result)
    row = change.rows[name]
    if result.halt is not None:
        _skip_followers(change, name, notice("stack.deferred", by=name, output=result.halt))
    elif not row.finished and isinstance(row.state, Finished):
        _skip_followers(change, name, notice("stack.after_partial", by=name))
    elif not row.finished:
        _skip_followers(change, name, notice("stack.held_back", by=name, failed=not row.refusal))


def _end_without_applying(change: Change, name: str, previous: AtRest, result: ApplyEnded) -> None:
    """Its fresh plan failed or had nothing to do, or the worker found an obstacle of its own."""
    report, basis, refusal = result.report, change.basis(name), result.refusal
    state = previous if refusal else planning.planned(change, report, result.lacks, basis)
    if isinstance(previous, Unready) and (result.unready or isinstance(state, Unchanged)):
        said = {"diagnostics": report.diagnostics, "notices": report.notices}
        report = replace(previous.report, status="failed" if report.status == "failed" else "applied", **said)
        state = Unready(report, basis) if result.unready else Applied(report, basis)
    elif result.unready:
        state = Unready(report, basis)
    elif isinstance(state, PlanFailed):
        # The approved plan stands, so that /apply can try it again once the cause is gone.
        state = ApplyFailed(report, previous.basis, plan_to_apply(previous))
    elif isinstance(state, Waiting):
        refusal = state.report.notices[0]
    change.move(name, state)
    if refusal:
        _refuse(change, name, refusal)
    elif report.status == "failed":
        _log(change, "failed", name, detail=report.first_error)


def _end_apply(change: Change, name: str, applying: Applying, result: ApplyEnded) -> None:
    row, report = change.rows[name], result.report
    succeeded = result.unready or report.status in ("applied", "destroyed")
    # Until a rescued state has been pushed, any plan would make its resources a second time.
    blocked = not result.end_known or result.rescue is not None
    change.keep(name, _after_apply(change, name, result, succeeded, blocked))
    basis, approved = change.basis(name), applying.report.digest
    if blocked:
        change.move(name, Interrupted(report), showings=())
    elif succeeded:
        showings = used_up(row.showings, approved, approved if result.unready else None)
        state = Unready(report, basis) if result.unready else Applied(report, basis)
        change.move(name, state, showings=showings, intent=_still_wanted(row.intent, report))
    else:
        left = result.left if result.left and result.left.digest else None
        showings = used_up(row.showings, approved, left.digest if left and result.left_approved else None)
        change.move(name, ApplyFailed(report, basis, left), showings=showings)
    assert row.receipt
    done = Counter(each.action for each in report.carried_out(whole=succeeded))
    change.edit(name, receipt=replace(row.receipt, succeeded=succeeded), done=(*row.done, dict(done)))
    event: AuditEvent = "failed" if not succeeded else "destroyed" if row.intent.destroy else "applied"
    counts = asdict(report.changes.counts) if report.changes else {}
    more = {"approvers": row.receipt.approvers, "counts": counts, "detail": report.first_error}
    _log(change, event if result.end_known else "interrupted", name, **more)


def _still_wanted(intent: Intent, applied: ComponentReport) -> Intent:
    """A target may have left an import or a forget out. Dropped, it would become a create or a delete."""
    made = [each.address for each in applied.carried_out(whole=True)]

    def is_left(place: str) -> bool:
        return bool(intent.targets) and not any(is_within(address, place) for address in made)

    imports = tuple(each for each in intent.imports if is_left(each[0]))
    return replace(intent, replace=(), imports=imports, forgets=tuple(filter(is_left, intent.forgets)))


def _after_apply(change: Change, name: str, result: ApplyEnded, succeeded: bool, blocked: bool) -> StateRecord:
    record, component = change.record(name), change.facts.components[name].source.component
    assert record.hold
    # `--allow` for one instance leaves the others of its block protected.
    allowed = [each.address for each in result.report.protected if each.address == block_of(each.address)]
    kept = {each.address for each in (*component.protections, *result.report.module_protections) if each.in_force}
    record = lifting(record, set(allowed) - kept if succeeded else ())
    assert record.hold
    matches_code = succeeded and not change.rows[name].intent.targets
    last = LastApply(
        pull=change.state.number,
        at=change.facts.now,
        whole=succeeded,
        fingerprint=component.fingerprint if matches_code else None,
        rescue=result.rescue,
    )
    # A heal changes nothing that the default branch does not already say, so it has nothing to hold on to.
    keeps = blocked or change.state.kind == "pull"
    hold = replace(record.hold, stage="interrupted" if blocked else "applied") if keeps else None
    forgets = () if matches_code else record.forgets
    return replace(record, hold=hold, last_apply=last, forgets=forgets, generation=record.generation + 1)


def finish(change: Change, step: Finish) -> None:
    state, facts = change.state, change.facts
    request = state.request
    assert request
    for name in [name for name, row in change.rows.items() if step.why and isinstance(row.state, Queued)]:
        assert step.why
        _refuse(change, name, step.why)
    rows = [change.rows[name] for name in state.asked or () if name in change.rows]
    if request.comment_id is not None:
        answer = [step.why] if step.why and state.asked is None else _answer(rows)
        change.reply(request.comment_id, *answer, after_summary=True)
    for state_id, (record, hold) in queries.own_holds(state, facts).items():
        if hold.stage == "reserved":
            change.records[state_id] = replace(record, hold=None)
    # Later merges wait for this one even if it applied nothing.
    waited_for = state.live_states if request.authority == "merge" else ()
    downstream = (facts.components[row.name].downstream for row in rows if row.receipt and row.name in facts.components)
    change.wake([*waited_for, *(row.state_id for row in rows), *(each for group in downstream for each in group)])
    change.set(request=None, asked=None, unposted=True)
    if step.why is None and state.kind != "terminal":
        for row in rows:
            is_over = not row.refusal or request.authority == "merge"
            if row.intent.partial and isinstance(row.state, Finished) and is_over:  # the rest is pending again
                change.edit(row.name, intent=replace(row.intent, targets=(), refresh=True))
                change.plan_again(row.name)
        planning.outdate(change)
        done = all(row.finished for row in change.rows.values()) and any(row.receipt for row in change.rows.values())
        if facts.automerge and state.pull.phase == "open" and done:
            change.set(automerge=state.pull.head)


def _answer(rows: list[Row]) -> list[Notice]:
    done = [row.name for row in rows if not row.refusal and (isinstance(row.state, Finished) or _is_halted(row))]
    failed = [row.name for row in rows if not row.refusal and row.name not in done]
    said = [notice("commands.applied", done=done, failed=failed)] if done or failed or not rows else []
    if partial := [row.name for row in rows if row.name in done and row.intent.partial]:
        said.append(notice("commands.rest_is_pending", names=partial))
    reasons: dict[str, tuple[Notice, list[str]]] = {}
    for row in rows:
        if row.refusal:
            reasons.setdefault(repr(row.refusal), (row.refusal, []))[1].append(row.name)
    refused = [notice("commands.refused", names=names, why=why) for why, names in reasons.values()]
    return said + refused[:REASONS_GIVEN]


def _is_halted(row: Row) -> bool:
    return isinstance(row.state, Unready) and row.state.report.status != "failed"


def _log(change: Change, event: AuditEvent, name: str, **more: Any) -> None:
    request = change.state.request
    assert request
    allowed = request.command.allow + (("--allow-limits",) if request.command.allow_limits else ())
    change.log(event, name, request.by, allowed=allowed, emergency=request.command.emergency, **more)
