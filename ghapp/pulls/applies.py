"""Carries out one merge or `/apply`: gather the facts, ask the gates, take the holds, apply."""

import time
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict, replace

from ghapp.execute.applying import Outcome
from ghapp.execute.target import Target
from ghapp.github.api import Unavailable
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Pull, Review
from ghapp.model.report import ComponentReport
from ghapp.plan.comparison.difference import between, volatile_candidates
from ghapp.policy import gates
from ghapp.policy.gates import Request
from ghapp.pulls.bench import Bench
from ghapp.pulls.board import Board
from ghapp.pulls.code import Code
from ghapp.pulls.desk import Desk
from ghapp.pulls.facts import candidate, gather, verdicts
from ghapp.pulls.previews import arrange
from ghapp.pulls.record import FINISHED, AuditEntry, AuditEvent, Hold, Slot
from ghapp.pulls.scope import Item
from ghapp.render import notices


class Applying:
    """The record's request stays in it until the end, so a worker that takes over finishes what was not begun."""

    def __init__(self, desk: Desk, pull: Pull, code: Code, board: Board, request: Request) -> None:
        self._desk, self._pull, self._code, self._board, self._request = desk, pull, code, board, request
        self._record = board.record
        self._items = board.outlook.items
        self._facts = gather(desk, pull, code, request, list(self._items.values()))
        self._approvers: dict[str, list[str]] = {}
        self._replanned: list[str] = []  # those whose slot now holds a plan made during this run

    def carry_out(self) -> None:
        record = self._record
        names = self._request.command.names
        pending = [name for name, slot in record.slots.items() if not slot.finished]
        asked = [name for name in pending if name not in record.attempted and (not names or name in names)]
        refusals = self._refusals(asked, pending)
        for name in asked:
            record.slots[name].refusal = refusals.get(name)
        if chosen := [self._items[name] for name in asked if name not in refusals]:
            self._apply(chosen)
        unfinished = [item for item in chosen if item.name not in record.attempted]
        if not (unfinished and self._desk.stop_applying.is_set()):
            self._conclude(asked)
        self._board.save()

    def _refusals(self, asked: list[str], pending: list[str]) -> dict[str, Notice]:
        refusals = {name: found for name in asked if (found := self._refusal(name, self._record.slots[name].report))}
        if held := [name for name in asked if self._items[name].holder is not None]:
            # All or none: two pull requests must never each hold a part of what both need.
            return dict.fromkeys(asked, notice("gates.others_held", names=held)) | refusals
        slots = self._record.slots
        blocking = [name for name in pending if slots[name].destroy or not slots[name].report.deleted]
        return refusals | gates.held_back(set(asked) - refusals.keys(), blocking, self._order())

    def _refusal(self, name: str, plan: ComponentReport) -> Notice | None:
        subject = candidate(self._desk, self._code, self._record, self._items[name], plan)
        self._approvers[name] = gates.approved_by(self._facts, subject)
        return gates.refusal(self._facts, subject)

    def _order(self) -> dict[str, frozenset[str]]:
        """What each component follows: its upstreams and earlier stages or, when destroyed, its dependants."""
        items, slots = self._items.values(), self._record.slots
        above = {item.name: {upstream.name for upstream in item.upstreams} for item in items}

        def follows(item: Item, other: Item) -> bool:
            if slots[item.name].destroy:
                return item.name in above[other.name]
            earlier = other.guards.stage < item.guards.stage and item.name not in above[other.name]
            return not slots[other.name].destroy and (earlier or other.name in above[item.name])

        return {item.name: frozenset(other.name for other in items if follows(item, other)) for item in items}

    def _apply(self, items: list[Item]) -> None:
        record, board = self._record, self._board
        for item in items:
            record.holds.setdefault(item.component.state, self._hold(item))
        board.save()
        slots = {item.name: record.slots[item.name] for item in items}
        board.outlook.live.update((name, replace(slot.report, status="applying")) for name, slot in slots.items())
        with board.live(), Bench(self._desk, self._code, record.number, "apply") as bench:
            targets = [
                bench.target(item, destroy=slot.destroy, replace=slot.replace, pinned=slot.report.toolchain)
                for item, slot in zip(items, slots.values(), strict=True)
            ]
            bench.apply(targets, self._on_update, self._admit, self._on_outcome)
        # These plans already reflect this run's applies, which would otherwise make them look stale.
        for item in arrange(self._desk, self._code, board):
            if item.name in self._replanned:
                record.slots[item.name].key = item.key(record.slots[item.name])

    def _hold(self, item: Item) -> Hold:
        code = self._code
        head = self._pull.head if self._pull.phase == "open" else code.commit
        return Hold(name=item.name, pull=self._record.number, head=head, base=code.branch_commit)

    def _on_update(self, report: ComponentReport) -> None:
        with self._board.lock:
            if report.status == "applying" and report.name in self._board.outlook.live:
                self._board.outlook.live[report.name] = report

    def _admit(self, target: Target, fresh: ComponentReport) -> Notice | None:
        """The last word, on the fresh plan. Once this has saved, the apply counts as begun whatever happens."""
        record, item = self._record, self._items[target.name]
        # Earlier stages may have taken hours, and an approval may have been withdrawn meanwhile.
        latest: tuple[Review, ...] = self._facts.verdicts
        with suppress(Unavailable):
            latest = verdicts(self._desk, self._pull)
        with self._board.lock:
            self._facts = replace(self._facts, verdicts=latest)
            approved = record.slots[target.name].report
            if fresh.digest != approved.digest:
                suspects = (
                    volatile_candidates(approved.changes, fresh.changes) if approved.changes and fresh.changes else ()
                )
                return notice("gates.plan_changed", volatile=list(suspects))
            if refusal := self._refusal(target.name, fresh):
                return refusal
            state = item.component.state
            held = record.holds[state] if item.affected.deleted else self._hold(item)
            record.holds[state] = replace(held, stage="running")
            record.applied[state] = item.applied_now(record.number, self._code.branch_commit, whole=False)
            record.attempted.append(target.name)
            self._board.save()
            self._audit("began", target.name)
        return None

    def _on_outcome(self, target: Target, outcome: Outcome) -> None:
        with self._board.lock:
            slot, report = self._record.slots[target.name], outcome.report
            if outcome.started:
                self._note_ending(self._items[target.name], slot, outcome)
            elif report.status == "skipped":
                self._note_skip(target.name, slot, report)
            elif report.status == "failed":
                # The approved plan stands, so that /apply can try it again once the cause is gone.
                failure = {"diagnostics": report.diagnostics, "notices": report.notices}
                slot.report = replace(slot.report, status="failed", **failure)
            else:
                resumed = replace(slot.report, status="applied", diagnostics=(), notices=report.notices)
                slot.report, slot.unsettled = resumed if slot.unsettled else report, outcome.unsettled
                self._replanned.append(target.name)
            self._board.outlook.live.pop(target.name, None)
            self._board.save()

    def _note_skip(self, name: str, slot: Slot, report: ComponentReport) -> None:
        slot.refusal = report.notices[-1] if report.notices else None
        if report.digest and report.changes and slot.report.changes:
            difference = between(slot.report.changes, report.changes, "approved")
            slot.report = replace(report, status="changes", notices=report.notices[:-1], difference=difference)
            slot.planned_at = time.time()
            self._replanned.append(name)

    def _note_ending(self, item: Item, slot: Slot, outcome: Outcome) -> None:
        record, report, state = self._record, outcome.report, item.component.state
        approved, succeeded = slot.report.digest, outcome.unsettled or report.status in ("applied", "destroyed")
        slot.unsettled = outcome.unsettled
        # Until a rescued state has been pushed, any plan would make its resources a second time.
        rescued = any(each.code.endswith(".rescued") for each in report.notices)
        record.holds[state].stage = "applied" if outcome.end_known and not rescued else "interrupted"
        record.applied[state] = item.applied_now(record.number, self._code.branch_commit, whole=succeeded)
        slot.report = report if slot.unsettled else replace(report, digest=None)
        if rest := outcome.remainder:
            said = {"diagnostics": report.diagnostics, "notices": report.notices, "progress": report.progress}
            slot.report = replace(rest, status="failed", **said)
        # An approval is used up by the apply, except for what a failure left undone.
        carried = slot.report.digest if slot.unsettled or outcome.remainder_approved else None
        slot.showings = [replace(each, digest=carried if each.digest == approved else None) for each in slot.showings]
        if succeeded:
            slot.replace = ()
        slot.receipt = notice(
            "pulls.receipt",
            succeeded=succeeded,
            by=self._request.by,
            merge=self._request.is_merge,
            approvers=self._approvers[item.name],
            commit=self._hold(item).head,
            emergency=self._request.command.emergency,
        )
        self._replanned.append(item.name)
        ending: AuditEvent = "failed" if not succeeded else "destroyed" if slot.destroy else "applied"
        self._audit(
            ending if outcome.end_known else "interrupted",
            item.name,
            counts=asdict(report.changes.counts) if report.changes else {},
            detail=next((each.summary for each in report.diagnostics if each.severity == "error"), None),
        )

    def _conclude(self, asked: list[str]) -> None:
        record = self._record
        refused = {name: slot.refusal for name in asked if (slot := record.slots[name]).refusal}
        for name, refusal in refused.items():
            self._audit("refused", name, detail=notices.text(refusal))
        if self._request.comment_id is not None:
            tried = {name: record.slots[name] for name in record.slots if name in asked or name in record.attempted}
            record.replies[self._request.comment_id] = _answer(tried)
        record.drop_request()

    def _audit(self, event: AuditEvent, name: str, **more: Any) -> None:
        command = self._request.command
        self._desk.keeper.audit(
            AuditEntry(
                event=event,
                at=time.time(),
                pull=self._record.number,
                component=name,
                by=self._request.by,
                commit=self._hold(self._items[name]).head,
                approvers=tuple(self._approvers.get(name, ())),
                allowed=command.allow + (("--allow-limits",) if command.allow_limits else ()),
                emergency=command.emergency,
                **more,
            )
        )


def _answer(slots: dict[str, Slot]) -> list[Notice]:
    done = [name for name, slot in slots.items() if slot.report.status in FINISHED and not slot.refusal]
    failed = [name for name, slot in slots.items() if name not in done and not slot.refusal]
    said = [notice("commands.applied", done=done, failed=failed)] if done or failed or not slots else []
    reasons: dict[str, list[str]] = {}
    for name, slot in slots.items():
        if slot.refusal:
            reasons.setdefault(notices.markdown(slot.refusal), []).append(name)
    return said + [notice("commands.refused", names=names, why=why) for why, names in list(reasons.items())[:10]]
