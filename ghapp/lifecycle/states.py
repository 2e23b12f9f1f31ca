"""The states of one component. It is in exactly one.

NotPlanned ─▶ Planning ─▶ Unchanged | Planned | Waiting | PlanFailed
Planned | Unready | ApplyFailed ─▶ Queued ─▶ Applying ─▶ Applied | Unready | ApplyFailed | Interrupted
Queued ─▶ the state before, if it is refused or skipped; or what its fresh plan found
any state at rest ─▶ NotPlanned, when its basis changes; Interrupted only on /unlock
Unchanged | Applied ─▶ Released, once the pull request is merged

These types are stored: a field may be added with a default, but not renamed or removed.
"""

from msgspec import Struct

from ghapp.model.report import ComponentReport


class Basis(Struct, frozen=True, array_like=True):
    """What a plan rests on. Nothing known to us can change it unless `code`, `generation` or `assumed` does."""

    code: str  # a hash of its inputs and guards
    generation: int  # the sum of its own state's and its upstreams'
    head: str  # the head for which it was made or kept
    at: float
    assumed: str = ""  # a hash of the planned outputs that it was given


class Lack(Struct, frozen=True):
    """Something that a plan did not find in another state. It holds unredacted names, and is never shown."""

    reader: str | None  # the data source, if the error names it
    output: str | None = None  # None for the whole state
    within: bool = False  # the output is there, but lacks an element


class _State(Struct, frozen=True, tag=True, omit_defaults=True):
    pass


class _AtRest(_State, frozen=True):
    report: ComponentReport
    basis: Basis


class Unchanged(_AtRest, frozen=True):
    """Its plan has nothing to do."""


class Planned(_AtRest, frozen=True):
    """Its plan has changes."""


class Waiting(_AtRest, frozen=True):
    """It can be planned only once an upstream is applied, and will need an approval of its own."""


class PlanFailed(_AtRest, frozen=True):
    failures: int = 1  # in a row, of this code


class Applied(_AtRest, frozen=True):
    """Its plan was applied, and its waits and hooks have passed."""


class Unready(_AtRest, frozen=True):
    """Its plan was applied, but its waits or `after_apply` hooks have yet to pass."""


class ApplyFailed(_AtRest, frozen=True):
    """`report` says what was done."""

    left: ComponentReport | None = None  # a plan of the rest, if one could be made


AtRest = Unchanged | Planned | Waiting | PlanFailed | Applied | Unready | ApplyFailed


class NotPlanned(_State, frozen=True):
    previous: AtRest | None = None


class Planning(_State, frozen=True):
    lease: str
    basis: Basis
    previous: AtRest | None = None
    # A finished plan waits here until its upstreams' plans show whether it stands, or whether they supply its `lacks`.
    report: ComponentReport | None = None
    lacks: tuple[Lack, ...] = ()


class Queued(_State, frozen=True):
    """It has passed the gates, and its state is held. Nothing has been changed yet."""

    previous: AtRest
    lease: str | None = None  # set while a worker makes its fresh plan
    report: ComponentReport | None = None  # the fresh plan, which the worker waits to be allowed to apply


class Applying(_State, frozen=True):
    """The engine may be running. This was stored before it started."""

    lease: str
    report: ComponentReport


class Interrupted(_State, frozen=True):
    """How its apply ended is unknown, or the backend refused the new state."""

    report: ComponentReport


class Released(_State, frozen=True):
    """Merged, with nothing left to do."""

    report: ComponentReport


State = NotPlanned | Planning | AtRest | Queued | Applying | Interrupted | Released
Finished = Unchanged | Applied | Released


def plan_to_apply(state: State) -> ComponentReport | None:
    """The plan that an approval given now would cover."""
    match state:
        case Planned() | Unready():
            return state.report
        case ApplyFailed():
            return state.left
        case Queued():
            return plan_to_apply(state.previous)
    return None


def lease_of(state: State) -> str | None:
    """The job that is running a step for it."""
    return state.lease if isinstance(state, Planning | Queued | Applying) else None
