"""Brings each component's plan up to date, planning only those whose plan could have changed."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from ghapp.execute.planning import plan_all
from ghapp.model.components import Protection
from ghapp.model.report import ComponentReport
from ghapp.plan.addresses import block_of
from ghapp.plan.comparison.difference import between
from ghapp.pulls.bench import Bench
from ghapp.pulls.board import Board
from ghapp.pulls.code import Code
from ghapp.pulls.desk import Desk
from ghapp.pulls.record import Record, Slot
from ghapp.pulls.scope import Item, scope

# After this long a new push plans again, since the real resources may have drifted.
RECENT_SECONDS = 3600


def arrange(desk: Desk, code: Code, board: Board) -> list[Item]:
    """Gives the record one slot for each component that it answers for, and no others."""
    record = board.record
    items = scope(desk, code, record)
    known, slots = record.absorbed | record.slots, {}
    for item in items:
        slot = known.pop(item.name, None)
        if slot is None or slot.state != item.component.state:
            slot = Slot(state=item.component.state, report=_planning(item))
        slots[item.name] = slot
    record.slots = slots
    record.absorbed = {
        name: slot for name, slot in known.items() if slot.head == record.head and record.phase == "open"
    }
    record.diff = code.diff
    board.outlook.items = {item.name: item for item in items}
    return items


def refresh(desk: Desk, code: Code, board: Board) -> None:
    record = board.record
    stale = []
    for item in arrange(desk, code, board):
        slot = record.slots[item.name]
        if _is_stale(item, slot, record):
            slot.key = ""
            stale.append(item)
        elif slot.head != record.head:
            age = None if slot.receipt else int(time.time() - slot.planned_at)
            slot.report = replace(slot.report, age=age, difference=None, reasons=item.affected.reasons)
            slot.head, slot.refusal = record.heads[-1], None
    if stale:
        _plan(desk, code, board, stale)


def _is_stale(item: Item, slot: Slot, record: Record) -> bool:
    if slot.final or record.is_interrupted(slot.state):
        return False
    if slot.key != item.key(slot):
        return True
    if slot.head == record.head or slot.report.status in ("applied", "destroyed"):
        return False
    return slot.report.status not in ("changes", "unchanged") or time.time() - slot.planned_at > RECENT_SECONDS


def _planning(item: Item) -> ComponentReport:
    return ComponentReport(name=item.name, path=item.component.path, status="planning", reasons=item.affected.reasons)


def _plan(desk: Desk, code: Code, board: Board, items: list[Item]) -> None:
    record, live = board.record, board.outlook.live
    by_name = {item.name: item for item in items}
    before = {item.name: record.slots[item.name].report for item in items}
    live.update((item.name, _planning(item)) for item in items)

    def note(report: ComponentReport) -> None:
        if report.status == "planning":
            return
        with board.lock:
            item, slot = by_name[report.name], record.slots[report.name]
            if report.status != "unchanged":
                slot.receipt, slot.unsettled = None, False
            slot.report = before[report.name] if slot.unsettled else _in_place_of(before[report.name], report)
            slot.key, slot.head, slot.planned_at = item.key(slot), record.heads[-1], time.time()
            slot.protections, slot.refusal = (*item.protections, *_in_downloaded_modules(item, report)), None
            live.pop(report.name, None)

    try:
        with board.live(), Bench(desk, code, record.number, "plan") as bench:
            slots = [record.slots[item.name] for item in items]
            targets = [
                bench.target(item, destroy=slot.destroy, replace=slot.replace)
                for item, slot in zip(items, slots, strict=True)
            ]
            for report in plan_all(targets, bench.run(note)):
                desk.journal.result(report)
    finally:
        # What finished before a cancellation is still good for the next push.
        board.save()


def _in_downloaded_modules(item: Item, report: ComponentReport) -> Iterator[Protection]:
    """Only a plan finds these, and they too must outlive a merge that they stop."""
    known = {protection.address for protection in item.protections}
    for block, each in {block_of(each.address): each for each in report.protected}.items():
        if each.file and each.line and block not in known:
            yield Protection(block, each.file, each.line, in_force=False)


def _in_place_of(earlier: ComponentReport, fresh: ComponentReport) -> ComponentReport:
    if fresh.status == "unchanged" and earlier.status in ("applied", "destroyed"):
        return earlier
    if earlier.digest and earlier.changes and fresh.digest and fresh.changes and earlier.status == "changes":
        return replace(fresh, difference=between(earlier.changes, fresh.changes, "previous"))
    return fresh
