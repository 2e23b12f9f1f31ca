"""The report of a state: the same on the comment, the checks, the pages and the drift issue."""

from collections import Counter

from msgspec.structs import asdict, replace

from ghapp.lifecycle.pull import PullState, Row
from ghapp.lifecycle.states import ApplyFailed, AtRest, NotPlanned, Planning, Queued, State
from ghapp.model.changes import Action
from ghapp.model.notice import notice
from ghapp.model.report import ComponentReport, Report


def report(state: PullState) -> Report:
    advice = state.advice
    rows = () if advice.obstacle else [row for row in state.rows.values() if not is_outdated(state, row)]
    return Report(
        components=tuple(component(state, row) for row in rows),
        commit=state.pull.head,
        alerts=(advice.obstacle, *advice.alerts) if advice.obstacle else advice.alerts,
        next_steps=advice.next_steps,
        url=advice.url,
    )


def is_outdated(state: PullState, row: Row) -> bool:
    """A row keeps an earlier head's plan while this head cannot be planned."""
    return state.kind == "pull" and isinstance(row.state, AtRest) and row.state.basis.head != state.pull.head


def component(state: PullState, row: Row) -> ComponentReport:
    shown = _of_state(state, row, row.state)
    ended = row.receipt if _has_ended(shown) else None
    receipt = [notice("pulls.receipt", **asdict(ended), heal=state.kind == "branch")] if ended else []
    # The report itself has what the last apply did, until a later plan takes its place.
    earlier = sum(
        map(Counter, row.done[:-1] if shown.progress and shown.status != "applying" else row.done), Counter[Action]()
    )
    if earlier and state.kind == "pull":
        receipt.append(notice("pulls.applied_earlier", counts=dict(earlier)))
    added = (*receipt, *state.advice.notes.get(row.name, ())) if state.kind != "terminal" else ()
    return replace(shown, notices=(*shown.notices, *added)) if added else shown


def _has_ended(shown: ComponentReport) -> bool:
    return shown.status in ("applied", "destroyed", "unchanged") or (shown.status == "failed" and bool(shown.progress))


def _of_state(state: PullState, row: Row, current: State) -> ComponentReport:
    match current:
        case NotPlanned() | Planning():
            idle = state.pull.phase == "closed" or (state.kind == "branch" and isinstance(current, NotPlanned))
            return ComponentReport(name=row.name, path=row.path, status="skipped" if idle else "planning")
        case Queued():
            return _of_state(state, row, current.previous)
        case ApplyFailed(done, _, left) if left and state.kind != "terminal":
            return _done_and_left(done, left)
    return current.report


def _done_and_left(done: ComponentReport, left: ComponentReport) -> ComponentReport:
    changes, progress = left.changes, done.progress
    if changes and progress:
        # What has changed again since is shown as it is to be applied next.
        again = {each.address for each in changes.resources}
        made = [each for each in done.carried_out() if each.address not in again]
        changes = replace(changes, resources=(*made, *changes.resources))
        progress = replace(progress, done=tuple(each for each in progress.done if each not in again))
    said = {"diagnostics": done.diagnostics, "notices": done.notices, "timings": done.timings}
    return replace(left, status="failed", changes=changes, progress=progress, **said)
