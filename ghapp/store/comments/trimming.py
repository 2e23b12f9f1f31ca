"""Makes a state small enough to travel. Nothing is dropped that would make a gate let more through."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from ghapp.lifecycle.pull import Advice, with_reports
from ghapp.lifecycle.states import Queued
from ghapp.model.changes import DESTRUCTIVE, Changes, ResourceChange
from ghapp.model.errors import PlanpostError
from ghapp.model.report import ComponentReport
from ghapp.store.comments.envelope import Carried, Envelopes

USUAL_BYTES = 28_000
LARGEST_BYTES = 60_000
# A state that has no room for how its applies may end is refused before they begin.
ENDINGS_BYTES, EACH_ENDING_BYTES = 6_000, 60


@dataclass(frozen=True)
class Cut:
    """How many rows of each kind a component keeps. None keeps all."""

    harmless: int | None
    destructive: int | None


NAMED = 20
CUTS = (Cut(None, None), Cut(200, None), Cut(20, None), Cut(0, None), Cut(0, 200), Cut(0, 20), Cut(0, 0))


def fitted(envelopes: Envelopes, carried: Carried) -> Carried:
    """As much as fits beside a summary."""
    for smaller in _ever_smaller(carried):
        size = len(envelopes.close(smaller, ""))
        if size <= USUAL_BYTES:
            break
    rows = carried.state.rows.values()
    queued = 0 if any(row.receipt for row in rows) else sum(isinstance(row.state, Queued) for row in rows)
    if size + (ENDINGS_BYTES + EACH_ENDING_BYTES * queued if queued else 0) > LARGEST_BYTES:
        raise PlanpostError(
            f"What must be remembered of these {len(rows)} components does not fit in a comment. "
            "Split the change, or use the App."
        )
    return smaller


def _ever_smaller(carried: Carried) -> Iterator[Carried]:
    """The next job works out the advice again, and the ledger has the records too."""
    state = replace(carried.state, advice=Advice(), vertices=())
    yield replace(carried, state=state)
    for cut in CUTS:
        rows = {name: with_reports(row, partial(_report, cut=cut)) for name, row in state.rows.items()}
        records = {key: each for key, each in carried.records.items() if cut != CUTS[-1] or each.record.hold}
        yield Carried(replace(state, rows=rows), carried.epoch, records)


def _report(report: ComponentReport, cut: Cut) -> ComponentReport:
    changes = report.changes and _changes(report.changes, cut)
    # Without its terms a plan must come out exactly the same, which one with unknown outputs never does.
    needs_terms = report.assumes and report.status == "changes" and cut != CUTS[-1]
    report = replace(
        report, changes=changes if needs_terms or not changes else replace(changes, terms=None), timings={}
    )
    if cut.destructive is None:
        return report
    errors = [each for each in report.diagnostics if each.severity == "error"][: max(1, cut.destructive // 10)]
    progress = report.progress
    if progress and report.status in ("applied", "destroyed"):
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
