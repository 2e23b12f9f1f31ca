"""What GitHub says about a pull request. Times are whole seconds on GitHub's clock, never ours."""

from typing import Literal

from msgspec import Struct

Phase = Literal["open", "closed", "merged"]


class Landed(Struct, frozen=True):
    head: str
    merge_commit: str


class Stack(Struct, frozen=True):
    """One of GitHub's own, whose pull requests land together."""

    trunk: str
    beneath: dict[int, Landed] = {}  # once it is merged: those below it, from the bottom up


class Pull(Struct, frozen=True, kw_only=True):
    number: int
    author: str
    head: str
    base: str  # the branch's name
    default_branch: str
    title: str = ""
    phase: Phase = "open"
    draft: bool = False
    fork: bool = False
    merge_commit: str | None = None  # these three are set once it is merged
    merged_by: str | None = None
    merged_at: int | None = None
    stack: Stack | None = None

    @property
    def target(self) -> str:
        """The branch on which it will land, and whose rules bind it."""
        return self.stack.trunk if self.stack else self.base


class Review(Struct, frozen=True):
    user: str
    state: str  # APPROVED, CHANGES_REQUESTED, DISMISSED, COMMENTED or PENDING
    at: int
    commit: str | None = None  # the one that was reviewed, where GitHub says


class Comment(Struct, frozen=True, kw_only=True):
    id: int
    node_id: str = ""
    author: str
    body: str
    created_at: int
    updated_at: int
    by_bot: bool = False


class Annotation(Struct, frozen=True, kw_only=True):
    path: str
    start_line: int
    end_line: int
    annotation_level: Literal["failure", "warning"]
    title: str
    message: str


class Check(Struct, frozen=True, kw_only=True):
    """A check run as it should stand. Without a conclusion it is in progress."""

    name: str
    conclusion: Literal["success", "failure", "action_required", "cancelled"] | None
    title: str
    summary: str
    annotations: tuple[Annotation, ...] = ()
    url: str | None = None
