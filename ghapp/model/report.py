"""The one result that every door renders."""

from typing import Literal

from msgspec import Struct

from ghapp.model.changes import Changes, Diagnostic, Protected, ResourceChange
from ghapp.model.components import Protection
from ghapp.model.notice import Notice
from ghapp.model.outputs import PlannedOutputs
from ghapp.model.settings import EngineName

COMMENT_BYTES = 65_000  # the most of a rendered report that goes into a comment or an issue on GitHub

# `planning` and `applying` occur only while a run is live.
Status = Literal["changes", "unchanged", "waiting", "failed", "applied", "destroyed", "skipped", "planning", "applying"]


class Toolchain(Struct, frozen=True):
    engine: EngineName
    version: str
    providers: dict[str, str] = {}  # source address to version


class Upgrade(Struct, frozen=True):
    """A version, or a constraint on one, that the change edits. None where the code names none."""

    kind: Literal["engine", "provider", "module"]
    name: str
    before: str | None
    after: str | None
    directory: str | None = None  # of the local module that names it, unless the root does


class Excess(Struct, frozen=True):
    """A limit that the plan exceeds."""

    action: Literal["create", "update", "delete"]
    count: int
    limit: int


class Progress(Struct, frozen=True, kw_only=True):
    """How far an apply has come, or came."""

    total: int
    done: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    in_flight: dict[str, int] = {}  # address to seconds so far


class Difference(Struct, frozen=True, kw_only=True):
    """Addresses on which a plan differs from an earlier one."""

    since: Literal["previous", "approved"]
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    altered: tuple[str, ...] = ()


class ComponentReport(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    path: str
    status: Status
    reasons: tuple[str, ...] = ()  # why it is affected
    new: bool = False
    deleted: bool = False  # its root is gone, and this is what it leaves behind
    destroy: bool = False  # a destroy plan
    replace: tuple[str, ...] = ()  # addresses whose replacement was asked for
    targets: tuple[str, ...] = ()  # the only addresses that it covers
    refreshed: bool = True
    assumes: tuple[str, ...] = ()  # the upstreams whose planned outputs it was given
    planned_outputs: PlannedOutputs = {}  # kept only where another component reads them
    holds_states: tuple[str, ...] = ()  # components whose states are kept in something that this destroy takes down
    location: str = ""  # the id of the state that Terragrunt chose, which the code alone may not tell
    refines: str | None = None  # the digest of an earlier plan that covers all of this one
    changes: Changes | None = None  # None when there is no plan
    protected: tuple[Protected, ...] = ()
    unprotected: tuple[str, ...] = ()  # blocks that lose `prevent_destroy` without being destroyed
    module_protections: tuple[Protection, ...] = ()  # in downloaded modules, which only a plan can read
    obstacle: Notice | None = None  # why this plan cannot be applied here, even if it is approved
    excesses: tuple[Excess, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    notices: tuple[Notice, ...] = ()  # why it waits, was skipped or refused; warnings
    downstream: tuple[str, ...] = ()  # components that read outputs which this plan changes
    difference: Difference | None = None
    divergence: Notice | None = None  # why this fresh plan was not the approved one
    progress: Progress | None = None  # set once an apply has begun
    digest: str | None = None  # set only on a whole plan that could be applied
    toolchain: Toolchain | None = None
    upgrades: tuple[Upgrade, ...] = ()
    age: int | None = None  # seconds, when an earlier result was kept
    timings: dict[str, float] = {}  # seconds by phase
    relay: Literal["used", "fell_back"] | None = None

    @property
    def first_error(self) -> str | None:
        return next((each.summary for each in self.diagnostics if each.severity == "error"), None)

    def carried_out(self, whole: bool = False) -> list[ResourceChange]:
        """The changes that its apply has made: all of them if it was `whole`."""
        done = set(self.progress.done if self.progress else ())
        return [each for each in (self.changes.resources if self.changes else ()) if whole or each.address in done]


class Report(Struct, frozen=True, kw_only=True, omit_defaults=True):
    components: tuple[ComponentReport, ...] = ()  # in the order in which they run
    commit: str | None = None
    alerts: tuple[Notice, ...] = ()  # about the whole run, shown at the top: a conflict, a bad planpost.yml
    next_steps: tuple[Notice, ...] = ()
    url: str | None = None  # where the whole of it can be read
