"""Keeps a pull request's state in its comment, the default branch's in the drift issue, and the rest in the ledger."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ghapp.github.api import outlasting_outages
from ghapp.github.drift_issue import DriftIssue
from ghapp.github.publisher import ENCLOSURE, Publisher
from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.records import AuditEntry, Records
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Pull
from ghapp.render import notices
from ghapp.store.comments.envelope import Carried, Versioned
from ghapp.store.comments.ledger import Ledger
from ghapp.store.comments.trimming import fitted
from ghapp.store.memory import MemoryStore
from ghapp.store.protocol import Neighbour
from ghapp.store.sealing import BrokenSeal

log = logging.getLogger(__name__)

HEADROOM = 2_000  # a state grows between one summary and the next


class LedgerStore(MemoryStore):
    """A job that may not write the ledger keeps its changes to the records to itself."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self._ledger = ledger
        self._carried: Carried | None = None
        self._copies: dict[str, Versioned] = {}
        self._epoch = 0
        self._scanned = ledger.book.scanned
        self._take_records()

    def _take_records(self) -> None:
        self._records = {state: each.record for state, each in self._ledger.records.items()}

    def _changed(self, records: Records) -> dict[str, Versioned]:
        known = self._ledger.records
        return {
            state: Versioned(known[state].version + 1 if state in known else 1, record)
            for state, record in records.items()
            if state not in known or (record is not known[state].record and record != known[state].record)
        }

    @property
    def has_news(self) -> bool:
        """Whether it knows of a hold or an apply that only an apply job can note in the ledger."""
        known = self._ledger.records
        pairs = ((each.record, known.get(state)) for state, each in self._changed(self._records).items())
        return any(new.hold != (old.record.hold if old else None) for new, old in pairs)

    def save(self, state: PullState, records: Records, audit: Sequence[AuditEntry] = ()) -> None:
        ledger, number = self._ledger, state.number
        changed = self._changed(records) if ledger.writable else {}
        holds = any(each.hold and each.hold.pull == number for each in records.values())
        entry, listed = ledger.entry_for(state, holds), ledger.book.pulls.get(number)
        self._carried = Carried(state, self._epoch, self._copies)
        if changed or (ledger.writable and entry != (listed and listed.pull)):
            try:
                outlasting_outages(ledger.prepare)
            finally:
                self._take_records()
            self._carried = carried = Carried(state, self._epoch + 1, self._copies | changed)
            # In this order, a job that dies in between leaves a comment that is newer than the ledger, never older.
            outlasting_outages(lambda: self._write(create=holds))
            self._epoch, self._copies = carried.epoch, carried.records
            ledger.take(changed)
            ledger.note(number, entry, self._epoch)
            outlasting_outages(ledger.write)
        self._records = records
        for each in audit:
            log.info("Audit: %s", msgspec.json.encode(each).decode())

    def _write(self, create: bool) -> None:
        """Makes the state durable."""

    def flush(self) -> None:
        """Writes what could wait."""
        self._write(create=False)
        if self._ledger.writable and self._ledger.is_behind:
            self._ledger.write()

    def scanned(self) -> str | None:
        return self._scanned

    def save_scan(self, commit: str, records: Records) -> None:
        """It can be made again, so it waits for the next write."""
        self._scanned, self._records = commit, records
        if self._ledger.writable:
            self._ledger.book.scanned = commit
            self._ledger.take(self._changed(records))

    def neighbours(self, number: int, states: Collection[str]) -> list[Neighbour]:
        others = (each for each in self._ledger.neighbours() if each.number != number)
        return [each for each in others if not each.live_states.keys().isdisjoint(states)]

    def size(self) -> int:
        return len(self.seal("")) + HEADROOM

    def seal(self, text: str) -> str:
        assert self._carried
        state, envelopes = self._carried.state, self._ledger.envelopes
        place = f"pull {state.number}" if state.kind == "pull" else "branch"
        return envelopes.close(fitted(envelopes, self._carried), place, state.pull.head or "-", text)


class CommentStore(LedgerStore):
    def __init__(self, ledger: Ledger, publisher: Publisher) -> None:
        super().__init__(ledger)
        self._publisher = publisher
        self._believed = False
        self._refusal: Notice | None = None
        publisher.enclosure = self

    def load(self, number: int) -> PullState | None:
        entry, found = self._ledger.book.pulls.get(number), self._opened()
        self._epoch = entry.epoch if entry else 0
        if isinstance(found, Carried) and found.epoch >= self._epoch:
            self._believed, self._epoch, self._copies = True, found.epoch, found.records
            self._take_copies(found)
            summary = found.state.summary
            if summary and not found.state.posting and summary.label == self._publisher.summary.label:
                self._publisher.summary = summary  # the later edits only enclosed the state
            return found.state
        if found or entry:
            held = [each.name for each in self._records.values() if each.hold and each.hold.pull == number]
            why = "older than the last apply" if isinstance(found, Carried) else found or "missing"
            self._refusal = notice("action.record_refused", why=why, held=held)
        if entry is None:
            return None
        pull = Pull(number=number, author="", head="", base=entry.pull.base, default_branch=entry.pull.base)
        return PullState(pull=pull, merge_taken=not entry.pull.merge_pending)

    def _take_copies(self, carried: Carried) -> None:
        """They are later than the ledger's if a job died between its two writes."""
        known = self._ledger.records
        later = {
            key: each for key, each in carried.records.items() if key not in known or known[key].version < each.version
        }
        self._records = {**self._records, **{key: each.record for key, each in later.items()}}

    def _opened(self) -> Carried | str | None:
        """What the comment carries, or why it is not to be believed."""
        comment = self._publisher.comment
        if comment and (editor := self._publisher.github.other_editor(comment)):
            return f"edited by {editor}"
        if comment is None or ENCLOSURE not in comment.body:
            return None
        try:
            place = f"pull {self._publisher.number}"
            return self._ledger.envelopes.carried(comment.body, place, with_text=True, edited_at=comment.updated_at)
        except BrokenSeal:
            return "altered, copied from elsewhere, or sealed with another secret"

    def seal(self, text: str) -> str:
        if self._refusal:  # before the evidence is written over
            log.warning("%s", notices.markdown(self._refusal))
            self._publisher.reply(f"record {self._publisher.summary.at}", self._refusal)
            self._refusal = None
        return super().seal(text)

    def _write(self, create: bool) -> None:
        if self._carried:
            self._publisher.enclose_again(self._believed, create)


class IssueStore(LedgerStore):
    """What the drift issue carries grants nothing, so it need not be durable, and may be lost."""

    def __init__(self, ledger: Ledger, issue: DriftIssue) -> None:
        super().__init__(ledger)
        self._issue = issue
        issue.enclosure = self

    def load(self, number: int) -> PullState | None:
        with suppress(BrokenSeal):
            if self._issue.issue:
                state = self._ledger.envelopes.carried(self._issue.issue["body"], "branch").state
                return replace(state, request=None, asked=None)
        return None
