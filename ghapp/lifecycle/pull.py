"""What is remembered of one pull request. It is stored: a field may be added with a default, but not removed."""

from collections.abc import Callable
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from ghapp.lifecycle.states import Finished, NotPlanned, Released, State
from ghapp.model.changes import Action
from ghapp.model.notice import Notice
from ghapp.model.pulls import Pull, Review
from ghapp.model.report import ComponentReport
from ghapp.policy.approval import Showing
from ghapp.policy.gates import Request

T = TypeVar("T", bound=Struct)

# The last three are followed as a pull request with the number BRANCH. Of those, only the default branch is stored.
Kind = Literal["pull", "branch", "merge_group", "terminal"]
BRANCH = 0


class Intent(Struct, frozen=True, omit_defaults=True):
    """What is wanted of a component beyond the code's change, and who asked."""

    named: bool = False  # a command brought it in
    destroy: bool = False
    replace: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    of_deleted: bool = False  # it was asked of a root whose code was gone, and lapses if that comes back
    targets: tuple[str, ...] = ()
    refresh: bool = True
    imports: tuple[tuple[str, str], ...] = ()  # each an address and an id
    forgets: tuple[str, ...] = ()

    @property
    def edits_state(self) -> bool:
        return bool(self.imports or self.forgets)

    @property
    def partial(self) -> bool:
        """Whether its plan may leave out some of what the code asks for."""
        return bool(self.targets) or not self.refresh


class Receipt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Who approved and asked for an apply that began."""

    by: str
    merge: bool
    approvers: tuple[str, ...]
    commit: str
    emergency: str | None = None
    succeeded: bool = False


class Row(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One component of one pull request."""

    name: str
    path: str
    state_id: str  # of its Terraform state
    state: State = NotPlanned()
    intent: Intent = Intent()
    showings: tuple[Showing, ...] = ()
    signoffs: tuple[Review, ...] = ()  # /apply after the merge, which counts as an approval
    refusal: Notice | None = None  # why the last request did not apply it
    receipt: Receipt | None = None
    done: tuple[dict[Action, int], ...] = ()  # by each apply from this pull request that has ended

    @property
    def finished(self) -> bool:
        return isinstance(self.state, Released) or (isinstance(self.state, Finished) and not self.intent.partial)


class Reply(Struct, frozen=True, omit_defaults=True):
    comment_id: int
    notices: tuple[Notice, ...]
    after_summary: bool = False  # it refers to the summary, which must be true by then


class Unlocking(Struct, frozen=True):
    """An `/unlock --state` that is running."""

    comment_id: int
    name: str
    lease: str


class Summary(Struct, frozen=True):
    """The comment, as GitHub has it."""

    label: str | None  # names the plans that it shows; None when it is gone, or not as Planpost wrote it
    at: int = 0  # its last edit


class Posting(Struct, frozen=True):
    """An edit that may have reached GitHub. It is stored first, since an approval can follow it at once."""

    label: str
    showings: dict[str, Showing]  # those that it changes


class PostedCheck(Struct, frozen=True):
    head: str
    content: str  # a hash
    open_run: int | None  # a completed run cannot be reopened, so only a live one's id is worth keeping


class Advice(Struct, frozen=True, omit_defaults=True):
    """What the comment last said beyond the plans. It needs facts that the pages do not have."""

    obstacle: Notice | None = None  # why nothing could be planned
    alerts: tuple[Notice, ...] = ()
    notes: dict[str, tuple[Notice, ...]] = {}  # by component
    next_steps: tuple[Notice, ...] = ()
    url: str | None = None


class Vertex(Struct, frozen=True):
    """One component of the default branch."""

    name: str
    path: str
    state: str
    depends_on: tuple[str, ...]


class PullState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pull: Pull
    kind: Kind = "pull"
    rows: dict[str, Row] = {}  # by name, in the order in which they run
    # Rows that the base absorbed under this same head, which is how a merge looks until GitHub reports it.
    absorbed: dict[str, Row] = {}
    diffs: dict[str, str] = {}  # of the latest heads
    verdicts: tuple[Review, ...] = ()
    trusted_head: str | None = None  # the commit of a fork that a writer asked to have planned
    answered: tuple[int, ...] = ()  # ids of command comments

    merge_taken: bool = False  # the merge has been turned into a request, or needs none
    merge_unreported: bool = False  # if it falls short, somebody has yet to be told
    request: Request | None = None
    asked: tuple[str, ...] | None = None  # the request's components, once the gates have been asked about them
    unlocking: Unlocking | None = None

    # What has yet to be done on GitHub and for other pull requests.
    unposted: bool = False
    replies: tuple[Reply, ...] = ()
    automerge: str | None = None  # the head to merge, now that everything is applied
    wake_states: frozenset[str] = frozenset()
    wake_numbers: frozenset[int] = frozenset()

    summary: Summary | None = None  # as Planpost last left it
    intact_until: int = 0  # nobody else had edited it by then
    posting: Posting | None = None
    checks: dict[str, PostedCheck] = {}
    advice: Advice = Advice()

    workspaces: dict[str, tuple[str, ...]] = {}  # as backends last listed them, for a job that may not ask
    vertices: tuple[Vertex, ...] = ()  # only of the default branch

    @property
    def number(self) -> int:
        return self.pull.number

    @property
    def merge_pending(self) -> bool:
        """Whether its merge may still start an apply without anyone asking."""
        untaken = self.kind == "pull" and not self.merge_taken
        return untaken or (self.request is not None and self.request.authority == "merge")

    @property
    def busy(self) -> bool:
        """Whether it has work that no further event will announce."""
        waking = self.wake_states or self.wake_numbers
        merge_waits = self.pull.phase == "merged" and (self.merge_unreported or not self.merge_taken)
        asked = self.request or self.unlocking or self.replies
        return merge_waits or bool(asked or self.automerge or self.unposted or waking)

    @property
    def has_ended(self) -> bool:
        """A merge that could not be planned has not: a later commit may mend it."""
        unplanned = self.pull.phase == "merged" and self.advice.obstacle is not None
        return self.pull.phase != "open" and not (self.busy or self.live_states or unplanned)

    @property
    def live_states(self) -> dict[str, bool]:
        """The states on which another pull request's apply concerns this one, and whether it has changes for each."""
        rows = () if self.pull.phase == "closed" else (*self.absorbed.values(), *self.rows.values())
        return {row.state_id: not row.finished for row in rows if not isinstance(row.state, Released)}


def with_reports(value: T, change: Callable[[ComponentReport], ComponentReport]) -> T:
    """A row or a state, with each report in it changed. A store uses it to keep plan bodies apart, or to trim them."""
    changed = {
        name: change(field) if isinstance(field, ComponentReport) else with_reports(field, change)
        for name, field in asdict(value).items()
        if isinstance(field, ComponentReport | State)
    }
    return replace(value, **changed)
