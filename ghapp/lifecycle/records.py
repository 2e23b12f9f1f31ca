"""What belongs to a Terraform state, and outlives every pull request. It is stored, like `pull.py`."""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ghapp.model.components import Component, Protection
from ghapp.model.notice import Notice

AuditEvent = Literal["began", "applied", "destroyed", "failed", "interrupted", "refused", "unlocked", "state_unlocked"]


class Hold(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A pull request's claim on a state. Merging `head` into `base` gives the code that was applied under it."""

    pull: int
    head: str
    base: str
    # `reserved` holds end with their request; the others last until the merged code matches, or /unlock.
    stage: Literal["reserved", "running", "interrupted", "applied"] = "reserved"
    merge: str | None = None  # the commit that merged that pull request


class LastApply(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pull: int
    at: float
    whole: bool  # it ran to its end, or a later merge found nothing left to do
    fingerprint: str | None = None  # of its code, if that was approved and applied in full
    shown_at: int | None = None  # when its failure was first shown, on GitHub's clock
    rescue: Notice | None = None  # how to get the state that the backend refused


class StateRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str  # these three are of the component that last had it
    path: str
    located: bool = True
    location: str = ""  # the id of the state that its unit was last given by Terragrunt
    hold: Hold | None = None
    last_apply: LastApply | None = None
    merge: str | None = None  # the newest commit of the branch that has been applied there
    protections: tuple[Protection, ...] = ()
    lifted: tuple[str, ...] = ()  # blocks whose protection a review or `--allow` has ended
    forgets: tuple[str, ...] = ()  # that a merged pull request asked for, and that no apply has made yet
    generation: int = 0  # rises whenever a plan of it may no longer be true


Records = Mapping[str, StateRecord]  # by the state's id


class AuditEntry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    event: AuditEvent
    at: float
    pull: int
    component: str
    by: str
    commit: str | None = None
    approvers: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()  # protected addresses, and `--allow-limits`
    emergency: str | None = None
    counts: dict[str, int] = {}
    detail: str | None = None
    reason: Notice | None = None


def record_of(records: Records, component: Component) -> StateRecord:
    known = records.get(component.state) or StateRecord(name=component.name, path=component.path)
    return replace(known, name=component.name, path=component.path, located=component.located)


def protecting(record: StateRecord, protections: Iterable[Protection]) -> StateRecord:
    """What a record remembers is never in force by itself: only the code can make the engine refuse."""
    known = {each.address for each in record.protections}
    new = {each.address: replace(each, in_force=False) for each in protections if each.address not in known}
    lifted = tuple(address for address in record.lifted if address not in new)
    return replace(record, protections=(*record.protections, *new.values()), lifted=lifted)


def lifting(record: StateRecord, addresses: Collection[str]) -> StateRecord:
    """The only way in which protection ends."""
    kept = tuple(each for each in record.protections if each.address not in addresses)
    lifted = tuple(dict.fromkeys((*record.lifted, *addresses)))
    return replace(record, protections=kept, lifted=lifted, generation=record.generation + bool(addresses))


def remembered(records: Records, component: Component, living: Collection[str], new: bool) -> tuple[Protection, ...]:
    """The protections of its state, and of every other that may be the same state under another id.

    `living` are the states that have a component, and `new` says that the base has none on this one.
    """

    def may_be_its_own(state: str, record: StateRecord) -> bool:
        unsure = not (record.located and component.located)
        # A root that is truly new has nothing to destroy, so it loses nothing by inheriting too much.
        return new or (state not in living and (unsure or record.path == component.path))

    own = record_of(records, component)
    others = (record for state, record in records.items() if state != component.state and may_be_its_own(state, record))
    inherited = (each for record in others for each in record.protections if each.address not in own.lifted)
    return (*inherited, *own.protections)
