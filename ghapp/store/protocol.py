"""What the lifecycle asks of a store. The App and the Action differ only here, and in their credentials."""

from collections.abc import Collection, Sequence
from typing import Protocol

from msgspec import Struct

from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.records import AuditEntry, Records
from ghapp.model.pulls import Phase


class Conflict(Exception):
    """Another job changed one of these Terraform states' records first. Nothing was saved."""


class Neighbour(Struct, frozen=True):
    """What other pull requests need to know of one."""

    number: int
    phase: Phase
    base: str
    merge_commit: str | None
    merge_pending: bool
    live_states: dict[str, bool]

    @classmethod
    def of(cls, state: PullState) -> "Neighbour":
        pull = state.pull
        return cls(pull.number, pull.phase, pull.base, pull.merge_commit, state.merge_pending, state.live_states)


class RecordStore(Protocol):
    """Serves one job in one repository. It writes only what differs from what it last gave or was given."""

    def load(self, number: int) -> PullState | None: ...

    def records(self) -> Records:
        """Of every Terraform state."""

    def save(self, state: PullState, records: Records, audit: Sequence[AuditEntry] = ()) -> None:
        """All of it or, with Conflict or Overtaken, none. A change to a record is durable when this returns."""

    def scanned(self) -> str | None:
        """The commit up to which the default branch's protections are in the records."""

    def save_scan(self, commit: str, records: Records) -> None:
        """Raises Conflict if another job has scanned since `scanned` was asked."""

    def neighbours(self, number: int, states: Collection[str]) -> list[Neighbour]:
        """The others that have any of these among their `live_states`."""

    def wake(self, number: int) -> None:
        """Has a pull request looked at again, after this job."""
