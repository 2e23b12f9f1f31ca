"""What Planpost remembers of a pull request. It is stored, so fields may be added but not renamed or removed."""

from typing import Literal

from msgspec import Struct

from ghapp.model.components import Protection
from ghapp.model.notice import Notice
from ghapp.model.pulls import Phase, Review
from ghapp.model.report import ComponentReport
from ghapp.review.approval import Showing
from ghapp.review.gates import Request

AuditEvent = Literal["began", "applied", "destroyed", "failed", "interrupted", "refused", "unlocked", "state_unlocked"]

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
    final: bool = False  # merged, with nothing left to do

    @property
    def finished(self) -> bool:
        return self.report.status in FINISHED


class PostedCheck(Struct, frozen=True):
    head: str
    content: str  # a hash
    open_run: int | None  # a completed run cannot be reopened, so only a live one's id is worth keeping


class Record(Struct, kw_only=True, omit_defaults=True):
    number: int
    phase: Phase = "open"
    base: str = ""
    heads: list[str] = []  # the latest heads seen, the present one last
    merge_commit: str | None = None
    diff: str = ""
    slots: dict[str, Slot] = {}  # by name, in the order in which they run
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
        return not self.merge_taken or (self.request is not None and self.request.is_merge)

    @property
    def busy(self) -> bool:
        """Whether it has work that no further event will announce."""
        return bool(self.request or self.replies or self.automerge or self.unposted) or (
            self.phase == "merged" and not self.merge_taken
        )

    @property
    def live_states(self) -> set[str]:
        """The states on which another pull request's apply would concern this one."""
        slots = () if self.phase == "closed" else self.slots.values()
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
