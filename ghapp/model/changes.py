"""What one plan would change. Every string here has been through redaction and is fit to show."""

from typing import Any, Literal

from msgspec import Struct

Action = Literal["create", "update", "delete", "replace", "import", "move", "forget", "unknown"]

DESTRUCTIVE: frozenset[Action] = frozenset({"delete", "replace", "forget", "unknown"})

# The order in which a reviewer should meet them.
SEVERITY: tuple[Action, ...] = ("unknown", "delete", "replace", "forget", "update", "create", "import", "move")

WideningKind = Literal["principal", "action", "resource", "open", "public"]

SENSITIVE = "(sensitive)"
TERRAGRUNT_FAILED = "Terragrunt failed"  # the summary of an error in its own words
HIDDEN = "(hidden)"
UNKNOWN = "(known after apply)"


class Counts(Struct, frozen=True):
    """The engine's own arithmetic: a replacement is an add and a destroy."""

    add: int = 0
    change: int = 0
    destroy: int = 0
    imports: int = 0
    forget: int = 0


class AttributeChange(Struct, frozen=True, omit_defaults=True, gc=False):
    """`before` and `after` are literals or placeholders, and None where the attribute is absent."""

    path: str
    before: str | None = None
    after: str | None = None
    forces: bool = False  # the replacement
    lines: tuple[str, ...] = ()  # of multi-line text, each led by "+", "-" or " "
    only: Literal["formatting", "sensitivity"] | None = None  # what changes, when the value does not


class KubernetesObject(Struct, frozen=True, omit_defaults=True):
    kind: str
    name: str
    namespace: str | None = None


class NodePool(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A pool, or with no `name` a whole cluster. Sizes are (minimum, maximum)."""

    location: str | None = None  # resource group or region
    cluster: str | None = None
    name: str | None = None
    before: tuple[str, str] | None = None
    after: tuple[str, str] | None = None


class Widening(Struct, frozen=True, omit_defaults=True):
    """Access that the change grants: a new principal, a wildcard, a rule open to the world, or a public bucket."""

    kind: WideningKind
    path: str
    value: str
    scope: tuple[str, ...] = ()  # ports, or a role


class ResourceChange(Struct, frozen=True, omit_defaults=True, gc=False):
    address: str
    action: Action
    reason: str | None = None  # the engine's `action_reason`
    previous_address: str | None = None
    deposed: str | None = None
    steps: tuple[str, ...] = ()  # the engine's actions, unless `action` implies them
    imported: str | None = None  # the id
    forces: tuple[str, ...] = ()  # paths that force the replacement
    holds: str | None = None  # "database", "bucket", "disk" and so on, when one is destroyed
    kubernetes: KubernetesObject | None = None
    pools: tuple[NodePool, ...] = ()
    attributes: tuple[AttributeChange, ...] = ()
    mark: str = ""  # short keyed hash of this one change, to tell what differs between two plans
    attribute_marks: tuple[tuple[str, str, str], ...] = ()  # path, and the same for its old and new value
    caller_marks: tuple[tuple[str, str], ...] = ()  # paths whose new values name the caller, and that name's mark
    checkout_paths: tuple[str, ...] = ()  # those that change because they hold the checkout's absolute path
    widens: tuple[Widening, ...] = ()
    possible: bool = False  # a replacement that is forced only by values which an upstream's apply will give
    layout: tuple[str, ...] = ()  # the lines that the engine would print, when they were asked for


class OutputChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    action: Action
    attributes: tuple[AttributeChange, ...] = ()
    mark: str = ""
    caller_marks: tuple[str, ...] = ()  # of the caller's names that its new value holds


class Unlisted(Struct, frozen=True, omit_defaults=True):
    """Part of a plan that changes no resource: a read put off until apply, another state's output, an action."""

    address: str
    kind: Literal["read", "upstream", "invoke"]
    mark: str = ""


class Protected(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A protected instance that the plan would delete, replace or forget."""

    address: str
    action: Action
    file: str | None = None
    line: int | None = None
    pattern: str | None = None  # the `protect` glob, when no `prevent_destroy` covers it
    in_force: bool = False  # the engine refuses too, until the line is removed
    fingerprint: str = ""  # hash of the whole address, when a key is hidden; for `--allow`, and never shown


class Diagnostic(Struct, frozen=True, kw_only=True, omit_defaults=True):
    summary: str
    detail: str = ""
    severity: Literal["error", "warning"] = "error"
    address: str | None = None
    file: str | None = None  # from the repository root
    line: int | None = None
    end_line: int | None = None


class FailedCheck(Struct, frozen=True, omit_defaults=True):
    address: str
    messages: tuple[str, ...] = ()


class Term(Struct, frozen=True, array_like=True, gc=False):
    """One change, in keyed hashes that tell whether a later plan refines it. See plan/comparison/refinement.py."""

    actions: tuple[str, ...]
    mark: str = ""
    goal: Any = None  # the pattern of the new object
    attributes: dict[str, tuple[str | None, Any]] = {}  # those that change: the old value, and the new one's pattern
    identity: str = ""  # of the old object
    origins: tuple[str, ...] = ()  # where it is moved or imported from


class Changes(Struct, frozen=True, kw_only=True, omit_defaults=True):
    counts: Counts = Counts()
    resources: tuple[ResourceChange, ...] = ()
    outputs: tuple[OutputChange, ...] = ()
    drift: tuple[ResourceChange, ...] = ()  # changed outside the engine; not planned changes
    unlisted: tuple[Unlisted, ...] = ()
    failed_checks: tuple[FailedCheck, ...] = ()
    caller_marks: tuple[str, ...] = ()  # of the names that the plan's credentials go by
    terms: dict[str, Term] | None = None
    no_changes: bool = False
    partial: bool = False  # the plan errored, so these are lower bounds
    omitted: int = 0  # rows of `resources` that were dropped to save space
    undetailed: int = 0  # rows whose attributes were not compared, to save time
    incomplete: bool = False  # the engine left work for a later plan, as with -target
