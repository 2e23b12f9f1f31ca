"""What one plan would change. Every string here has been through redaction and is fit to show."""

from typing import Literal

from msgspec import Struct

Action = Literal["create", "update", "delete", "replace", "import", "move", "forget", "unknown"]

DESTRUCTIVE: frozenset[Action] = frozenset({"delete", "replace", "forget", "unknown"})


class Counts(Struct, frozen=True):
    """The engine's own arithmetic: a replacement is an add and a destroy."""

    add: int = 0
    change: int = 0
    destroy: int = 0
    imports: int = 0
    forget: int = 0


class ResourceChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    address: str
    action: Action
    previous_address: str | None = None
    deposed: str | None = None
    mark: str = ""  # short keyed hash of this one change, to tell what differs between two plans


class OutputChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    action: Action
    mark: str = ""


class Protected(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A protected instance that the plan would delete, replace or forget."""

    address: str
    action: Action
    file: str | None = None
    line: int | None = None
    pattern: str | None = None  # the `protect` glob, when no `prevent_destroy` covers it
    in_force: bool = False  # the engine refuses too, until the line is removed


class Diagnostic(Struct, frozen=True, kw_only=True, omit_defaults=True):
    summary: str
    detail: str = ""
    severity: Literal["error", "warning"] = "error"
    address: str | None = None
    file: str | None = None  # from the repository root
    line: int | None = None
    end_line: int | None = None


class Changes(Struct, frozen=True, kw_only=True, omit_defaults=True):
    counts: Counts = Counts()
    resources: tuple[ResourceChange, ...] = ()
    outputs: tuple[OutputChange, ...] = ()
    drift: tuple[ResourceChange, ...] = ()  # changed outside the engine; not planned changes
    no_changes: bool = False
    partial: bool = False  # the plan errored, so these are lower bounds
    omitted: int = 0  # rows of `resources` that were dropped to save space
