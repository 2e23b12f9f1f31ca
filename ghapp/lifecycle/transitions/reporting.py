"""Somebody is told of a merge that was not applied in full. An edit to the summary would notify no one."""

from collections import Counter
from collections.abc import Iterator

from ghapp.lifecycle import queries
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import PullState, Row
from ghapp.lifecycle.states import ApplyFailed, Interrupted, PlanFailed, Released, Unready
from ghapp.lifecycle.steps import ReportMerge
from ghapp.lifecycle.transitions.change import Change
from ghapp.lifecycle.view.advice import advise
from ghapp.model.changes import Action
from ghapp.model.notice import Notice, notice

MERGE = 0  # stands for the merge where a reply names the comment that it answers
CAUSES_GIVEN = 10


def report_merge(change: Change, _: ReportMerge) -> None:
    state, facts = change.state, change.facts
    change.set(merge_unreported=False)
    if not queries.merge_fell_short(state, facts):
        return
    pull, advice = state.pull, advise(state, facts)
    people = [user for user in dict.fromkeys((pull.merged_by, pull.author)) if user and not user.endswith("[bot]")]
    applied = [] if advice.obstacle else [name for name, row in state.rows.items() if row.receipt and row.finished]
    causes = [advice.obstacle] if advice.obstacle else list(_causes(state, facts))[:CAUSES_GIVEN]
    done = sum((Counter(each) for row in state.rows.values() for each in row.done), Counter[Action]())
    opening = notice("pulls.merge_not_applied", people=people, applied=applied, counts=dict(done))
    change.reply(MERGE, opening, *causes, *advice.alerts, *advice.next_steps, after_summary=True)


def _causes(state: PullState, facts: Facts) -> Iterator[Notice]:
    alike: dict[str, tuple[Notice, list[str]]] = {}
    for row in queries.unapplied(state):
        if why := _cause(state, facts, row):
            alike.setdefault(repr(why), (why, []))[1].append(row.name)
    return (notice("pulls.merge_cause", names=names, why=why) for why, names in alike.values())


def _cause(state: PullState, facts: Facts, row: Row) -> Notice | None:
    match row.state:
        case PlanFailed(report) | ApplyFailed(report) | Unready(report) | Interrupted(report):
            stage = "ready" if isinstance(row.state, Unready) else "apply" if report.progress else "plan"
            error = report.first_error
            why = None if error else next(iter(report.notices), None)
            return notice("pulls.merge_failure", stage=stage, error=error, why=why, notes=_notes(state, row))
        case Released():
            return notice("pulls.unmanaged", branch=state.pull.base, finished=False)
    if row.refusal and row.refusal.code == "gates.unapproved":  # the next steps say what to do about it
        return notice("pulls.merge_unapproved", missing=row.refusal.facts["missing"])
    return row.refusal or next(iter(_notes(state, row)), notice("pulls.merge_left"))


def _notes(state: PullState, row: Row) -> list[Notice]:
    return list(state.advice.notes.get(row.name, ()))
