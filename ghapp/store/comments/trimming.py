"""Makes a record small enough to travel. Only what is there to be read is dropped, never what a gate asks about."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ghapp.model.changes import DESTRUCTIVE, Changes, ResourceChange
from ghapp.model.report import ComponentReport
from ghapp.pulls.record import FINISHED, Record, Slot


@dataclass(frozen=True)
class Cut:
    """How many rows of each kind a component keeps. None keeps all."""

    harmless: int | None
    destructive: int | None


NAMED = 20
CUTS = (Cut(None, None), Cut(200, None), Cut(20, None), Cut(0, None), Cut(0, 200), Cut(0, 20), Cut(0, 0))


def ever_smaller(record: Record) -> Iterator[Record]:
    absorbed = {name: _slot(slot, CUTS[-1]) for name, slot in record.absorbed.items()}
    record = replace(record, title="", author="", alerts=(), next_steps=(), live={}, components=(), absorbed=absorbed)
    yield record
    for cut in CUTS:
        # The ledger has the last applies too.
        applied = {} if cut == CUTS[-1] else record.applied
        yield replace(record, applied=applied, slots={name: _slot(slot, cut) for name, slot in record.slots.items()})


def _slot(slot: Slot, cut: Cut) -> Slot:
    return replace(slot, report=_report(slot.report, cut))


def _report(report: ComponentReport, cut: Cut) -> ComponentReport:
    report = replace(report, changes=report.changes and _changes(report.changes, cut), timings={})
    if cut.destructive is None:
        return report
    errors = [each for each in report.diagnostics if each.severity == "error"][: max(1, cut.destructive // 10)]
    progress = report.progress
    if progress and report.status in FINISHED:
        progress = replace(progress, done=("",) * len(progress.done))
    return replace(
        report,
        diagnostics=tuple(replace(each, summary=each.summary[:200], detail=each.detail[:200]) for each in errors),
        difference=None,
        reasons=report.reasons[:1],
        progress=progress and replace(progress, done=_counted(progress.done, report.changes), in_flight={}),
    )


def _counted(done: tuple[str, ...], changes: Changes | None) -> tuple[str, ...]:
    """Past the first few, an address that has no row is only ever counted."""
    rows = {row.address for row in changes.resources} if changes else set()
    return tuple(address if index < NAMED or address in rows else "" for index, address in enumerate(done))


def _changes(changes: Changes, cut: Cut) -> Changes:
    destructive = [row for row in changes.resources if row.action in DESTRUCTIVE][: cut.destructive]
    harmless = [row for row in changes.resources if row.action not in DESTRUCTIVE][: cut.harmless]
    kept = (*destructive, *harmless)
    return replace(
        changes,
        resources=tuple(map(_bare, kept)),
        outputs=tuple(replace(output, attributes=()) for output in changes.outputs),
        drift=tuple(map(_bare, changes.drift[: cut.harmless])),
        omitted=changes.omitted + len(changes.resources) - len(kept),
        undetailed=min(len(kept), changes.undetailed + sum(bool(row.attributes) for row in kept)),
    )


def _bare(row: ResourceChange) -> ResourceChange:
    return replace(row, attributes=(), attribute_marks=())
