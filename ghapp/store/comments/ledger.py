"""One closed issue that indexes what outlives a pull request: holds, last applies and unapplied merges.

Reading every pull request's comment instead would spend the token's hourly requests. Only apply jobs write here,
and they run one at a time.
"""

import time
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ghapp.github.api import Refused
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport
from ghapp.pulls.desk import Contended
from ghapp.pulls.record import Applied, Hold, Record, Slot
from ghapp.render.notices import markdown
from ghapp.store.comments.conversation import Hub
from ghapp.store.comments.envelope import BODY_BYTES, Carried, Envelopes, other_editor
from ghapp.store.sealing import BrokenSeal

TITLE = "Planpost ledger"
LABEL = "planpost-ledger"
MARKER = "<!-- planpost:ledger -->"
REBUILD = "rebuild"
APPLIED_BYTES = 20_000  # past this, the last applies move into comments on the issue
STATES_PER_PAGE = 100
COMMENTS_READ_AT_FIRST = 2_000
RECENT_MERGES = 100
RECENT_SECONDS = 3 * 86400


class Book(Struct, omit_defaults=True):
    entries: dict[int, Carried] = {}
    applied: dict[str, Applied] = {}
    pages: list[int] = []  # comments with more of `applied`
    taken: list[int] = []  # recent merges that will start no apply


def outline(record: Record) -> Record | None:
    """What other pull requests need to know of this one, and what must survive the loss of its comment."""
    merged = record.phase == "merged"
    if not record.holds and not (merged and (record.merge_pending or record.live_states)):
        return None
    slots = {
        name: Slot(
            state=slot.state,
            report=ComponentReport(name=name, path=slot.report.path, status=slot.report.status),
            protections=slot.protections,
        )
        for name, slot in record.slots.items()
        if slot.state in record.holds or (merged and not slot.final)
    }
    return Record(
        number=record.number,
        phase=record.phase,
        base=record.base,
        merge_commit=record.merge_commit,
        merge_taken=not record.merge_pending,
        slots=slots,
        holds={state: replace(hold) for state, hold in record.holds.items()},
        applied={state: last for state, last in record.applied.items() if state in record.holds},
    )


class Ledger:
    """Reads as empty while `damage` is set."""

    def __init__(self, hub: Hub, envelopes: Envelopes, writable: bool) -> None:
        self.damage: Notice | None = None
        self.applied: dict[str, Applied] = {}
        self._hub, self._envelopes, self._writable = hub, envelopes, writable
        self._book = Book()
        self._pending: dict[int, Record] | None = None
        self._issue = self._find()
        if self._issue and (self._issue["body"] or "").strip().strip("`").lower() != REBUILD:
            self._read(self._issue, other_editor(hub, self._issue))
        elif writable:
            self._rebuild()

    def entry(self, number: int) -> Carried | None:
        return self._book.entries.get(number)

    def holds(self) -> dict[str, Hold]:
        return {state: hold for each in self._book.entries.values() for state, hold in each.record.holds.items()}

    def holds_of(self, number: int) -> dict[str, Hold]:
        entry = self.entry(number)
        return entry.record.holds if entry else {}

    def records(self) -> list[Record]:
        """For an apply job these include the merges whose own runs are late, or will never come."""
        if self._pending is None:
            known = set(self._book.taken)
            self._pending = dict(self._pending_merges()) if self._writable and not self.damage else {}
            if self._issue and not known.issuperset(self._book.taken):
                self.write()
        return list(({number: each.record for number, each in self._book.entries.items()} | self._pending).values())

    def is_news(self, record: Record) -> bool:
        entry = self.entry(record.number)
        return outline(record) != (entry and entry.record) or bool(self._later(record.applied))

    def check_free(self, record: Record) -> None:
        """Looks again before a write, in case a workflow does let two apply jobs overlap."""
        now = self._hub.api.find(self._path) if self._issue else self._find()
        if now and self._issue and now["body"] != self._issue["body"] and not other_editor(self._hub, now):
            self._read(now)
        self._issue = now
        if any(state in record.holds and hold.pull != record.number for state, hold in self.holds().items()):
            raise Contended("another pull request took a hold first")

    def note(self, carried: Carried) -> None:
        record, book = carried.record, self._book
        book.entries.pop(record.number, None)
        if kept := outline(record):
            book.entries[record.number] = Carried(kept, carried.epoch)
        later = self._later(record.applied)
        book.applied |= later
        self.applied |= later
        if record.phase == "merged" and self._pending:
            self._pending.pop(record.number, None)

    def write(self) -> None:
        """May be repeated after a failure."""
        self._issue = self._issue or self._find() or self._create()
        book = self._book
        if len(self._envelopes.close(book.applied, "")) > APPLIED_BYTES:
            while page := dict(islice(book.applied.items(), STATES_PER_PAGE)):
                body = markdown(notice("action.ledger_page")) + self._envelopes.close(page, "ledger page")
                book.pages.append(self._hub.comment(self._issue["number"], body).id)
                book.applied = {state: last for state, last in book.applied.items() if state not in page}
        change = {"body": self._body(), "labels": sorted({LABEL, *_labels(self._issue)}), "state": "closed"}
        self._issue = self._hub.api.send("PATCH", self._path, change)

    @property
    def _path(self) -> str:
        assert self._issue
        return f"{self._hub.path}/issues/{self._issue['number']}"

    def _body(self) -> str:
        body = f"{MARKER}\n{markdown(notice('action.ledger'))}{self._envelopes.close(self._book, 'ledger')}"
        if len(body) > BODY_BYTES:
            numbers = ", ".join(f"#{number}" for number in sorted(self._book.entries)[:10])
            raise PlanpostError(f"Too much is held, or merged but not applied. Finish some of these first: {numbers}.")
        return body

    def _create(self) -> dict[str, Any]:
        try:
            sent = {"title": TITLE, "body": self._body(), "labels": [LABEL]}
            return dict(self._hub.api.send("POST", f"{self._hub.path}/issues", sent))
        except Refused as refusal:
            raise PlanpostError(
                "The Action keeps its holds in one issue, so applying needs the repository's Issues turned on, "
                f"and `issues: write`. {refusal}"
            ) from None

    def _find(self) -> dict[str, Any] | None:
        hub = self._hub
        # Anyone who can triage can remove the label, so an apply job does not take its absence for an answer.
        for narrowed in ({"labels": LABEL}, {}) if self._writable else ({"labels": LABEL},):
            for raw in hub.api.pages(f"{hub.path}/issues", creator=hub.login, state="all", direction="asc", **narrowed):
                named = raw["title"] == TITLE or (raw.get("body") or "").startswith(MARKER)
                if named and "pull_request" not in raw and raw["user"]["login"] == hub.login:
                    return dict(raw)
        return None

    def _read(self, issue: dict[str, Any], editor: str | None = None) -> None:
        try:
            if editor:
                raise BrokenSeal
            book = self._envelopes.open(issue["body"] or "", "ledger", Book)
            bodies = {each.id: each.body for each in self._hub.comments(issue["number"])} if book.pages else {}
            pages = [self._envelopes.open(bodies.get(id, ""), "ledger page", dict[str, Applied]) for id in book.pages]
        except BrokenSeal:
            self.damage = notice("action.ledger_damaged", number=issue["number"], editor=editor, word=REBUILD)
            return
        self._book = book
        for page in (*pages, book.applied):
            self.applied |= self._later(page)

    def _later(self, applied: dict[str, Applied]) -> dict[str, Applied]:
        known = self.applied
        return {state: last for state, last in applied.items() if state not in known or known[state].order < last.order}

    def _rebuild(self) -> None:
        """From the pull requests' own records. With no ledger at all, only the latest are read: it may be new."""
        hub = self._hub
        comments = hub.api.pages(f"{hub.path}/issues/comments", sort="updated", direction="desc")
        since = _seconds(self._issue["created_at"]) - RECENT_SECONDS if self._issue else 0
        for raw in comments if self._issue else islice(comments, COMMENTS_READ_AT_FIRST):
            if _seconds(raw["updated_at"]) < since:
                break
            if carried := self._opened(raw, int(raw["issue_url"].rpartition("/")[2])):
                held = self.holds()
                carried.record.holds = {
                    state: each for state, each in carried.record.holds.items() if state not in held
                }
                self.note(carried)
        if self._issue:
            self.write()

    def _pending_merges(self) -> Iterator[tuple[int, Record]]:
        hub, book = self._hub, self._book
        closed = hub.api.pages(f"{hub.path}/pulls", state="closed", sort="updated", direction="desc")
        recent = {
            raw["number"]: raw["merge_commit_sha"]
            for raw in islice(closed, RECENT_MERGES)
            if raw["merged_at"] and _seconds(raw["merged_at"]) > time.time() - RECENT_SECONDS
        }
        book.taken = [number for number in book.taken if number in recent]
        for number, commit in recent.items():
            entry = self.entry(number)
            if number in book.taken or (entry and entry.record.phase == "merged"):
                continue
            summary = next(filter(hub.is_summary, hub.raw_comments(number)), None)
            carried = (summary and self._opened(summary, number)) or entry
            if carried and carried.record.merge_pending:
                slots = carried.record.absorbed | carried.record.slots
                yield number, replace(carried.record, phase="merged", merge_commit=commit, slots=slots)
            else:
                book.taken.append(number)

    def _opened(self, raw: dict[str, Any], number: int) -> Carried | None:
        if not self._hub.is_summary(raw):
            return None
        try:
            return self._envelopes.open(raw["body"], f"pull {number}", Carried, with_text=True)
        except BrokenSeal:
            return None


def _labels(issue: dict[str, Any]) -> list[str]:
    return [label["name"] for label in issue["labels"]]


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
