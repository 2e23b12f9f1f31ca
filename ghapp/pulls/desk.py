"""What a door supplies so that a pull request can be worked on: the App and the Action differ only here."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Literal, Protocol

from ghapp.engine.processes.sandbox import Sandbox
from ghapp.github.repository import Repository
from ghapp.model.components import Component
from ghapp.model.notice import Notice
from ghapp.model.pulls import Phase
from ghapp.model.report import ComponentReport
from ghapp.pulls.record import Applied, AuditEntry, Hold, Record

Purpose = Literal["plan", "apply"]


class Contended(Exception):
    """Another pull request took a hold first, or another worker saved this record. Nothing was saved."""


class Keeper(Protocol):
    """Keeps one repository's records."""

    def load(self, number: int) -> Record:
        """The record, or a new one."""

    def save(self, record: Record) -> None:
        """Makes the record durable, together with its holds: all of them or, with Contended, none."""

    def enclosure(self, record: Record) -> str:
        """What must travel at the end of the comment."""

    def holds(self, states: Collection[str]) -> dict[str, Hold]: ...

    def last_applied(self, states: Collection[str]) -> dict[str, Applied]: ...

    def neighbours(self, number: int, states: Collection[str], phase: Phase | None = None) -> list[Record]:
        """The other records, of that phase if one is given, that have any of these among their `live_states`."""

    def wake(self, number: int) -> None:
        """Has another pull request looked at again, after this one."""

    def audit(self, entry: AuditEntry) -> None: ...

    def rescue(self, number: int, component: str, state: bytes) -> Notice:
        """Seals and keeps an errored.tfstate, and says how to get it."""


class Journal:
    """Follows a run in more detail than the comment has room for. This one keeps nothing."""

    wants_values = False

    def url(self, number: int) -> str | None:
        return None

    def log(self, component: str, line: str) -> None:
        pass

    def result(self, report: ComponentReport) -> None:
        """A finished plan, as the comment has it."""

    def values(self, report: ComponentReport) -> None:
        """A finished plan with every unmarked value, if `wants_values`."""


@dataclass(frozen=True, kw_only=True)
class Access:
    """What the engine may have and reach."""

    environment: Mapping[str, str]
    sandbox: Sandbox | None = None
    init_environment: Mapping[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Desk:
    hub: Repository
    keeper: Keeper
    login: str  # the author of our comments
    clone: Path  # a bare repository, kept between runs
    scratch: Path
    digest_key: bytes
    access: Callable[[Component, Purpose], Access]
    journal: Journal = field(default_factory=Journal)
    relay: bool = True
    may_apply: bool = True  # when False, whatever needs an apply's credentials is left for a desk that has them
    cannot_apply: Notice | None = None  # why this door can never apply
    stop_planning: Event = field(default_factory=Event)
    stop_applying: Event = field(default_factory=Event)
