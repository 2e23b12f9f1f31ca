"""The counts of a report, and the one line that sums it up."""

from collections import Counter
from collections.abc import Mapping

from ghapp.model.changes import Action, Changes
from ghapp.model.report import ComponentReport, Progress, Report, Status
from ghapp.render.wording import DONE, plural

FINISHED = ("applied", "destroyed")

_TO_DO = {action: "with an unknown action" if action == "unknown" else f"to {action}" for action in DONE}


def tally(changes: Changes | None) -> Counter[Action]:
    """A replacement counts once. An import that also changes the resource counts as both."""
    if changes is None:
        return Counter()
    rows = Counter([resource.action for resource in changes.resources])
    counts = changes.counts
    rows["import"] = max(rows["import"], counts.imports)
    if changes.omitted:
        rows["create"] = max(rows["create"], counts.add - rows["replace"])
        rows["update"] = max(rows["update"], counts.change)
        rows["delete"] = max(rows["delete"], counts.destroy - rows["replace"])
        rows["forget"] = max(rows["forget"], counts.forget)
    return +rows


def known_progress(component: ComponentReport) -> Progress | None:
    """Of an apply that has not succeeded. With no total, nothing is known about how far it came."""
    progress = component.progress
    return progress if progress and progress.total and component.status not in FINISHED else None


def headline(report: Report) -> str:
    """Holds nobody's text but ours, so it is the same in Markdown."""
    components = report.components
    if not components:
        return "Nothing was planned" if report.alerts else "No component is affected"
    done: Counter[Action] = Counter()
    to_do: Counter[Action] = Counter()
    for component in components:
        planned = tally(component.changes)
        applied = planned if component.status in FINISHED else _applied(component)
        done += applied
        to_do += planned - applied
    statuses = Counter(component.status for component in components)
    parts = [
        _live(report, statuses),
        statuses["failed"]
        and ("Failed" if len(components) == 1 else f"{plural(statuses['failed'], 'component')} failed"),
        _past(components, done),
        _future(components, to_do, begun=any(known_progress(each) or each.status in FINISHED for each in components)),
        *(
            statuses[status] and f"{plural(statuses[status], 'component')} {status}"
            for status in ("waiting", "skipped")
        ),
    ]
    return " · ".join(part for part in parts if isinstance(part, str) and part) or _nothing(components)


def phrase(counts: Mapping[Action, int], words: Mapping[Action, str] = _TO_DO) -> str:
    return ", ".join(f"{counts[action]:,} {words[action]}" for action in DONE if counts.get(action))


def _applied(component: ComponentReport) -> Counter[Action]:
    return Counter(resource.action for resource in component.carried_out())


def _live(report: Report, statuses: Counter[Status]) -> str:
    total = len(report.components)
    if statuses["applying"]:
        return "Applying"
    if statuses["planning"]:
        return "Planning" if total == 1 else f"Planning: {total - statuses['planning']:,} of {total:,} components done"
    return ""


def _past(components: tuple[ComponentReport, ...], done: Counter[Action]) -> str:
    finished = [each for each in components if each.status in FINISHED]
    verb = "Destroyed" if finished and all(each.status == "destroyed" for each in finished) else "Applied"
    if done:
        return f"{verb}: {phrase(done, DONE)}"
    return verb if finished else ""


def _future(components: tuple[ComponentReport, ...], to_do: Counter[Action], *, begun: bool) -> str:
    plans = [
        each for each in components if each.changes and not each.changes.no_changes and each.status not in FINISHED
    ]
    partial = any(each.changes and each.changes.partial for each in plans)
    label = "Destroy plan" if all(each.destroy for each in plans) else "Plan"
    label = "Not applied" if begun else "Partial plan" if partial else label
    if any(each.status == "applying" for each in components):
        label = "Remaining"
    if to_do:
        return f"{label}: {'at least ' if partial else ''}{phrase(to_do)}"
    outputs = sum(len(each.changes.outputs) for each in plans if each.changes and each.status == "changes")
    if outputs:
        return f"{label}: {plural(outputs, 'output')} to change"
    return f"{label}: no resource changes" if any(each.status == "changes" for each in components) else ""


def _nothing(components: tuple[ComponentReport, ...]) -> str:
    return "Nothing to destroy" if all(each.destroy for each in components) else "No changes"
