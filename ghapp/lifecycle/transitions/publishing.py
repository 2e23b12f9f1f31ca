"""What the comment showed, and when. An approval is bound to that."""

from hashlib import sha256

from msgspec import json
from msgspec.structs import replace

from ghapp.lifecycle import queries
from ghapp.lifecycle.pull import Posting, Row, Summary
from ghapp.lifecycle.states import Applying, NotPlanned, Planned, Planning, Unchanged, plan_to_apply
from ghapp.lifecycle.steps import Answer, CheckPosted, Done, Merge, Posted, Publish, Wake
from ghapp.lifecycle.transitions.change import Change
from ghapp.lifecycle.view.advice import advise
from ghapp.policy.approval import Showing

SHOWINGS_KEPT = 12


def begin(change: Change, step: Publish) -> None:
    change.set(advice=advise(change.state, change.facts))
    if step.only_checks:
        return
    showings = {name: _showing(change, row) for name, row in change.rows.items()}
    last = (record.last_apply for row in change.rows.values() if (record := change.records.get(row.state_id)))
    # The label differs for each plan and each failure, even where the words do not, so that the comment's time moves.
    label = sha256(json.encode((showings, [each.at for each in last if each and not each.whole]))).hexdigest()[:16]
    changed = {name: each for name, each in showings.items() if each != _last_showing(change.rows[name])}
    change.set(posting=Posting(label, changed if change.state.kind == "pull" else {}))


def _last_showing(row: Row) -> Showing | None:
    return replace(row.showings[-1], since=0, refinements=()) if row.showings else None


def _showing(change: Change, row: Row) -> Showing:
    if change.state.pull.phase == "closed" or queries.obstacle(change.state, change.facts):
        return Showing(None, change.facts.diff)
    state, diff, last = row.state, queries.under_review(change.facts, row.name), _last_showing(row)
    # While the same diff is planned again, the last plan is still the one under review.
    if isinstance(state, NotPlanned | Planning | Applying) and last and last.diff == diff:
        return last
    plan = plan_to_apply(state)
    unasked = plan is not None and plan.deleted and not row.intent.destroy
    unprotected = state.report.unprotected if isinstance(state, Planned | Unchanged) else ()
    return Showing(plan.digest if plan and not unasked else None, diff, unprotected=unprotected)


def check_summary(change: Change, found: Summary) -> None:
    """An edit by someone else voids all that came after the comment was last seen as we wrote it."""
    state, facts = change.state, change.facts
    if state.posting and found.label == state.posting.label and found != state.summary:
        _stamp(change, found)  # the job that wrote it died, or never heard the answer
    elif state.summary and found != state.summary:
        _void(change)
    if found == change.state.summary:
        acts = [*(each.at for each in facts.verdicts), *(each.at for each in facts.commands), facts.pull.merged_at or 0]
        change.set(intact_until=max(change.state.intact_until, *acts))
    change.set(posting=None)


def _void(change: Change) -> None:
    gap = Showing(None, None, change.state.intact_until)
    for name, row in change.rows.items():
        if row.showings and row.showings[-1].diff is not None:
            change.edit(name, showings=(*row.showings, gap))
    absorbed = {name: replace(row, showings=(*row.showings, gap)) for name, row in change.state.absorbed.items()}
    change.set(summary=None, absorbed=absorbed)


def note_comment(change: Change, posted: Posted) -> None:
    posting = change.state.posting
    assert posting
    if change.state.summary and posted.found != change.state.summary:
        unchanged = {name: last for name, row in change.rows.items() if (last := _last_showing(row))}
        _void(change)
        change.set(posting=replace(posting, showings=unchanged | posting.showings))
    _stamp(change, posted.left)
    _note_failures_shown(change, posted.left.at)


def _stamp(change: Change, summary: Summary) -> None:
    state = change.state
    assert state.posting
    for name, showing in state.posting.showings.items():
        if name in change.rows:
            change.edit(
                name, showings=(*change.rows[name].showings[-SHOWINGS_KEPT:], replace(showing, since=summary.at))
            )
    change.set(summary=summary if summary.label else None, posting=None)
    change.set(intact_until=max(state.intact_until, summary.at))


def _note_failures_shown(change: Change, at: int) -> None:
    """Only a request made after this may apply there again."""
    refused = {row.state_id for row in change.rows.values() if row.refusal}
    for state_id, record in list(change.records.items()):
        last, running = record.last_apply, record.hold is not None and record.hold.stage == "running"
        unshown = last is not None and not last.whole and last.shown_at is None and not running
        if last and unshown and (last.pull == change.state.number or state_id in refused):
            change.records[state_id] = replace(record, last_apply=replace(last, shown_at=at))


def note_check(change: Change, posted: CheckPosted) -> None:
    change.set(checks=change.state.checks | {posted.name: posted.check})


def note_done(change: Change, done: Done) -> None:
    state = change.state
    match done.step:
        case Publish():
            change.set(unposted=done.step.only_checks or state.asked is not None or queries.is_running(state))
        case Answer():
            change.set(replies=state.replies[1:])
        case Merge():
            change.set(automerge=None, wake_numbers=state.wake_numbers | {state.number})
        case Wake():
            change.set(wake_states=frozenset(), wake_numbers=frozenset())
