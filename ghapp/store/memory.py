"""A store for a run that nothing comes after."""

from collections.abc import Collection, Sequence

from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.records import AuditEntry, Records
from ghapp.store.protocol import Neighbour


class MemoryStore:
    def __init__(self) -> None:
        self.woken: set[int] = set()
        self._records: Records = {}

    def load(self, number: int) -> PullState | None:
        return None

    def records(self) -> Records:
        return self._records

    def save(self, state: PullState, records: Records, audit: Sequence[AuditEntry] = ()) -> None:
        self._records = records

    def scanned(self) -> str | None:
        return None

    def save_scan(self, commit: str, records: Records) -> None:
        self._records = records

    def neighbours(self, number: int, states: Collection[str]) -> list[Neighbour]:
        return []

    def wake(self, number: int) -> None:
        self.woken.add(number)
