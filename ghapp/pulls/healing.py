"""Applies again what was already approved and applied, for components that opt in."""

import threading
import time

from msgspec.structs import asdict

from ghapp.execute.applying import Outcome
from ghapp.execute.drift import heal_refusal
from ghapp.execute.reconcile import after_apply
from ghapp.execute.target import Target
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport
from ghapp.pulls.bench import Bench
from ghapp.pulls.code import Code
from ghapp.pulls.desk import Desk
from ghapp.pulls.record import BRANCH, AuditEntry, AuditEvent, Hold, Record
from ghapp.pulls.scope import Item


def is_healable(item: Item, record: Record) -> bool:
    """Where healing is on and cannot be done, the slot says why."""
    slot = record.slots[item.name]
    if not item.guards.heal or slot.report.status != "changes" or item.component.state in record.holds:
        return False
    slot.refusal = heal_refusal(slot.report, item.guards, item.component.fingerprint, item.applied_code)
    return slot.refusal is None


def heal(desk: Desk, code: Code, record: Record, items: list[Item]) -> None:
    by_name, lock = {item.name: item for item in items}, threading.Lock()

    def admit(target: Target, fresh: ComponentReport) -> Notice | None:
        item, state = by_name[target.name], target.component.state
        with lock:
            # A pull request may have applied, and let go again, since this round began.
            untouched = desk.keeper.last_applied([state]).get(state) == item.applied
            if not untouched or fresh.digest != record.slots[item.name].report.digest:
                return notice("pulls.heal_changed")
            record.holds[state].stage = "running"
            record.applied[state] = item.applied_now(BRANCH, code.commit, whole=False)
            desk.keeper.save(record)
            _audit(desk, "began", item.name, code.commit)
        return None

    def note(target: Target, outcome: Outcome) -> None:
        item, state, report = by_name[target.name], target.component.state, outcome.report
        with lock:
            record.slots[item.name].report = report
            record.holds[state].stage = "reserved" if outcome.end_known else "interrupted"
            if outcome.started:
                healed = report.status == "applied"
                record.applied[state] = item.applied_now(BRANCH, code.commit, whole=healed)
                ending: AuditEvent = "applied" if healed else "failed" if outcome.end_known else "interrupted"
                _audit(desk, ending, item.name, code.commit, report)
            desk.keeper.save(record)

    for item in items:
        record.holds[item.component.state] = Hold(name=item.name, pull=BRANCH, head=code.commit, base=code.commit)
    desk.keeper.save(record)
    with Bench(desk, code, BRANCH, "apply") as bench:
        targets = [bench.target(item, pinned=record.slots[item.name].report.toolchain) for item in items]
        bench.apply(targets, lambda report: None, admit, note)
    record.drop_request()
    for other in desk.keeper.neighbours(BRANCH, {item.component.state for item in items}):
        desk.keeper.wake(other.number)


def note_results(record: Record, items: list[Item]) -> None:
    for item in items:
        slot, standing = record.slots[item.name], record.standings[item.name]
        standing.history = after_apply(standing.history, item.key(slot), slot.finished, time.time())
        if slot.finished:
            standing.cause = None


def recover(desk: Desk, record: Record) -> None:
    """Notes a heal that lost its worker, and lets go of one that `/unlock` has since written off."""
    record.drop_request()
    latest = desk.keeper.last_applied(record.holds.keys())
    for state, hold in list(record.holds.items()):
        if hold.stage == "running":
            hold.stage = "interrupted"
            _audit(desk, "interrupted", hold.name, hold.head)
        elif latest[state].order > record.applied[state].order:
            del record.holds[state]
            desk.keeper.save(record)
            for other in desk.keeper.neighbours(BRANCH, [state]):
                desk.keeper.wake(other.number)


def _audit(desk: Desk, event: AuditEvent, name: str, commit: str, report: ComponentReport | None = None) -> None:
    counts = asdict(report.changes.counts) if report and report.changes else {}
    entry = AuditEntry(
        event=event, at=time.time(), pull=BRANCH, component=name, by=desk.login, commit=commit, counts=counts
    )
    desk.keeper.audit(entry)
