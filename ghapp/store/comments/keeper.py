"""Keeps a record in its pull request's comment, and what others must know of it in the ledger."""

import logging
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from copy import deepcopy
from threading import Event
from uuid import uuid4

import msgspec

from ghapp.action.job import Job
from ghapp.action.patience import patiently
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Phase
from ghapp.pulls.drift import find_issue
from ghapp.pulls.record import BRANCH, Applied, AuditEntry, Hold, Record
from ghapp.render import notices
from ghapp.store.comments.conversation import Conversation, Hub, fitted
from ghapp.store.comments.envelope import Carried, Envelopes, has_envelope, other_editor
from ghapp.store.comments.ledger import Ledger
from ghapp.store.sealing import BrokenSeal, Sealer

log = logging.getLogger(__name__)


class BlankKeeper:
    """Without the secret nothing can be remembered, so nothing is ever applied."""

    def __init__(self) -> None:
        self.woken: set[int] = set()
        self.began = False  # an apply got past every gate
        self.giving_up = False  # a ledger that cannot be written must not keep that from being said
        self.before_write: Callable[[], None] = lambda: None

    def load(self, number: int) -> Record:
        return Record(number=number)

    def save(self, record: Record) -> None:
        pass

    def flush(self) -> None:
        """Writes what `save` has put off."""

    def enclosure(self, record: Record) -> str:
        return ""

    def holds(self, states: Collection[str]) -> dict[str, Hold]:
        return {}

    def last_applied(self, states: Collection[str]) -> dict[str, Applied]:
        return {}

    def neighbours(self, number: int, states: Collection[str], phase: Phase | None = None) -> list[Record]:
        return []

    def wake(self, number: int) -> None:
        self.woken.add(number)

    def audit(self, entry: AuditEntry) -> None:
        self.began = self.began or entry.event == "began"
        log.info("Audit: %s", msgspec.json.encode(entry).decode())

    def rescue(self, number: int, component: str, state: bytes) -> Notice:
        raise PlanpostError("Nothing is applied without the input `secret`.")


class LedgerKeeper(BlankKeeper):
    """All that does not depend on where the record travels."""

    def __init__(self, job: Job, envelopes: Envelopes, ledger: Ledger) -> None:
        super().__init__()
        self._job, self._envelopes, self._ledger = job, envelopes, ledger
        self._epoch = 0

    def save(self, record: Record) -> None:
        self.before_write()
        if not self._job.applies:
            return
        # How an apply ended is known only to this process, so not even a cancelled job stops trying.
        never = Event()
        news = not self._ledger.damage and self._ledger.is_news(record)
        if news:
            patiently(lambda: self._ledger.check_free(record), never)
            self._epoch += 1
        # In this order, a job that dies in between leaves a record that is newer than the ledger, never older.
        patiently(lambda: self._store(record), never)
        if news:
            self._ledger.note(Carried(record, self._epoch))
            with suppress(PlanpostError) if self.giving_up else nullcontext():
                patiently(self._ledger.write, never)

    def _store(self, record: Record) -> None:
        pass

    def holds(self, states: Collection[str]) -> dict[str, Hold]:
        return {state: hold for state, hold in self._ledger.holds().items() if state in states}

    def last_applied(self, states: Collection[str]) -> dict[str, Applied]:
        return {state: self._ledger.applied[state] for state in states if state in self._ledger.applied}

    def neighbours(self, number: int, states: Collection[str], phase: Phase | None = None) -> list[Record]:
        others = (each for each in self._ledger.records() if each.number != number and phase in (None, each.phase))
        return [each for each in others if not each.live_states.isdisjoint(states)]

    def rescue(self, number: int, component: str, state: bytes) -> Notice:
        path = self._job.directory / "rescued" / f"{uuid4().hex[:12]}.sealed"
        path.parent.mkdir(exist_ok=True)
        # `planpost unseal` reads the place from the first line.
        place = f"The state of {component!r}, from {self._job.url}"
        path.write_bytes(f"{place}\n".encode() + Sealer(self._job.secret).seal(state, place))
        return notice("action.rescued", file=path.name, url=self._job.url)


class CommentKeeper(LedgerKeeper):
    """A plan job's record goes out with each summary and at `flush`. An apply job's goes out at every `save`."""

    def __init__(self, job: Job, envelopes: Envelopes, ledger: Ledger, hub: Conversation) -> None:
        super().__init__(job, envelopes, ledger)
        self._hub = hub
        self._refusal: Notice | None = None
        self._unsent: Record | None = None

    def load(self, number: int) -> Record:
        entry = self._ledger.entry(number)
        carried = self._opened(entry)
        if isinstance(carried, Carried):
            self._hub.vouch()
        else:
            held = [hold.name for hold in entry.record.holds.values()] if entry else []
            self._refusal = notice("action.record_refused", why=carried, held=held) if carried else None
            carried = deepcopy(entry) if entry else Carried(Record(number=number))
        record, self._epoch = carried.record, carried.epoch
        others = {state for state, hold in self._ledger.holds().items() if hold.pull != number}
        record.holds = {state: hold for state, hold in record.holds.items() if state not in others}
        return record

    def _opened(self, entry: Carried | None) -> Carried | str | None:
        """The record, or why there is none to believe. None is for a pull request that never had one."""
        raw = self._hub.found
        if raw and (editor := other_editor(self._hub, raw)):
            return f"edited by {editor}"
        if raw is None or not has_envelope(raw["body"]):
            return "missing" if entry else None
        try:
            carried = self._envelopes.open(raw["body"], f"pull {self._hub.number}", Carried, with_text=True)
        except BrokenSeal:
            return "altered, copied from elsewhere, or sealed with another secret"
        return "older than the last apply" if entry and carried.epoch < entry.epoch else carried

    def save(self, record: Record) -> None:
        super().save(record)
        self._unsent = None if self._job.applies else record

    def _store(self, record: Record) -> None:
        self._explain()
        self._hub.carry(Carried(record, self._epoch))
        self._hub.flush(create=bool(record.holds))

    def flush(self) -> None:
        if self._unsent:
            self._store(self._unsent)

    def enclosure(self, record: Record) -> str:
        self.before_write()
        self._explain()
        return self._hub.reserve(Carried(record, self._epoch))

    def _explain(self) -> None:
        """Before the evidence is written over."""
        if self._refusal:
            log.warning("%s", notices.markdown(self._refusal))
            self._hub.comment(self._hub.number, notices.markdown(self._refusal))
            self._refusal = None


class BranchKeeper(LedgerKeeper):
    """The default branch's record travels in the drift issue. It grants nothing, and its holds are the ledger's."""

    def __init__(self, job: Job, envelopes: Envelopes, ledger: Ledger, hub: Hub) -> None:
        super().__init__(job, envelopes, ledger)
        self.record = Record(number=BRANCH)
        self._hub = hub

    def load(self, number: int) -> Record:
        record = Record(number=BRANCH)
        if issue := find_issue(self._hub, self._hub.login):
            try:
                record = self._envelopes.open(issue["body"], "branch", Carried).record
            except BrokenSeal:
                log.warning("The record in the drift issue cannot be opened, so this pass starts afresh.")
        entry = deepcopy(self._ledger.entry(BRANCH)) or Carried(Record(number=BRANCH))
        record.holds, record.applied = entry.record.holds, entry.record.applied
        self.record = record
        return record

    def enclosure(self, record: Record) -> str:
        return self._envelopes.close(fitted(self._envelopes, Carried(record))[0], "branch")
