"""What Planpost remembers of a pull request. It is stored, so fields may be added but not renamed or removed."""

from typing import Literal

from msgspec import Struct

from ghapp.execute.reconcile import History, State
from ghapp.model.components import Protection
from ghapp.model.notice import Notice
from ghapp.model.pulls import Phase, Review
from ghapp.model.report import ComponentReport
from ghapp.policy.approval import Showing
from ghapp.policy.gates import Request

AuditEvent = Literal["began", "applied", "destroyed", "failed", "interrupted", "refused", "unlocked", "state_unlocked"]

BRANCH = 0  # the number under which the default branch has a record of its own
FINISHED = ("unchanged", "applied", "destroyed")


class Hold(Struct, kw_only=True):
    """A claim on one state. Merging `head` into `base` gives the code that was applied under it."""

    name: str
    pull: int
    head: str
    base: str
    # `reserved` holds end with their request; the others last until the merged code matches, or /unlock.
    stage: Literal["reserved", "running", "interrupted", "applied"] = "reserved"


class Applied(Struct, frozen=True, kw_only=True):
    """The last apply to one state. Of two such notes, the one with the greater `order` is the later."""

    name: str
    pull: int
    applies: int  # how many have begun there
    notes: int  # how often a merge has found it up to date since
    at: float
    merge: str  # the newest commit of the branch that the applied code contained
    whole: bool  # the state matched the code at `merge`; False after an apply that did not run to its end
    fingerprint: str | None  # of the last code that was approved and applied in full
    protections: tuple[Protection, ...] = ()

    @property
    def order(self) -> tuple[int, int]:
        return self.applies, self.notes


class Slot(Struct, kw_only=True, omit_defaults=True):
    """One component of one pull request."""

    state: str
    report: ComponentReport
    key: str = ""  # everything that the report rests on; when that changes it is planned again
    head: str = ""  # the head for which the report was made or kept
    planned_at: float = 0
    protections: tuple[Protection, ...] = ()
    showings: list[Showing] = []
    signoffs: list[Review] = []  # /apply after the merge, which counts as an approval
    destroy: bool = False  # asked for with /destroy
    replace: tuple[str, ...] = ()
    refusal: Notice | None = None
    receipt: Notice | None = None  # who approved and applied it
    unsettled: bool = False  # applied, but its waits or after_apply hooks have yet to pass
    final: bool = False  # merged, with nothing left to do

    @property
    def finished(self) -> bool:
        return self.report.status in FINISHED and not self.unsettled


class PostedCheck(Struct, frozen=True):
    head: str
    content: str  # a hash
    open_run: int | None  # a completed run cannot be reopened, so only a live one's id is worth keeping


class Node(Struct, frozen=True):
    """One component of the default branch."""

    name: str
    path: str
    state: str
    depends_on: tuple[str, ...]


class Standing(Struct, kw_only=True):
    """Where one component of the default branch stands, as the scheduled plans have found it."""

    state: State = "plan needed"
    reason: str = ""
    cause: Notice | None = None  # why it has changes
    history: History = History()


class Record(Struct, kw_only=True, omit_defaults=True):
    number: int
    phase: Phase = "open"
    title: str = ""
    author: str = ""
    base: str = ""
    heads: list[str] = []  # the latest heads seen, the present one last
    merge_commit: str | None = None
    diff: str = ""
    slots: dict[str, Slot] = {}  # by name, in the order in which they run
    # Slots that the base absorbed under this same head, which is how a merge looks until GitHub reports it.
    absorbed: dict[str, Slot] = {}
    named: list[str] = []  # components that /plan or /destroy brought in
    trusted_head: str | None = None  # the commit of a fork that a writer asked to have planned
    holds: dict[str, Hold] = {}  # by state
    applied: dict[str, Applied] = {}  # by state
    merge_taken: bool = False  # the merge has been turned into a request, or needs none
    request: Request | None = None
    attempted: list[str] = []  # components whose apply `request` has begun
    answered: list[int] = []  # ids of command comments
    replies: dict[int, list[Notice]] = {}  # not yet posted, by the command's id
    checks: dict[str, PostedCheck] = {}
    automerge: str | None = None  # the head to merge, now that everything is applied
    unposted: bool = False  # GitHub may not show all of this yet
    # What the comment last said beyond the slots, for the run page.
    alerts: tuple[Notice, ...] = ()
    next_steps: tuple[Notice, ...] = ()
    live: dict[str, ComponentReport] = {}
    # Only in the default branch's record.
    components: tuple[Node, ...] = ()
    standings: dict[str, Standing] = {}

    @property
    def head(self) -> str | None:
        return self.heads[-1] if self.heads else None

    def is_interrupted(self, state: str) -> bool:
        return state in self.holds and self.holds[state].stage == "interrupted"

    def drop_request(self) -> None:
        self.holds = {state: hold for state, hold in self.holds.items() if hold.stage != "reserved"}
        self.request, self.attempted = None, []

    @property
    def merge_pending(self) -> bool:
        """Whether its merge may still start an apply without anyone asking."""
        untaken = self.number != BRANCH and not self.merge_taken
        return untaken or (self.request is not None and self.request.is_merge)

    @property
    def busy(self) -> bool:
        """Whether it has work that no further event will announce."""
        merge_waits = self.phase == "merged" and not self.merge_taken
        return merge_waits or bool(self.request or self.replies or self.automerge or self.unposted)

    @property
    def live_states(self) -> set[str]:
        """The states on which another pull request's apply would concern this one."""
        slots = () if self.phase == "closed" else (*self.slots.values(), *self.absorbed.values())
        return {slot.state for slot in slots if not slot.final} | self.holds.keys()

    @property
    def settled(self) -> bool:
        return self.phase != "open" and not self.busy and not self.live_states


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
