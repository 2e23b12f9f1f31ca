"""The plain things that the stand-in keeps. People are logins, and times are seconds on its clock."""

import re
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

ACTIONS_BOT = "github-actions[bot]"


def kind_of(request: str) -> str:
    """`METHOD /path` without its names and numbers."""
    unnamed = re.sub(r"/api/v3(/repos/[^/]+/[^/]+)?|(?<= )/[^/]+/[^/]+\.git", "", request)
    return re.sub(r"(?<=/)(\d+|[0-9a-f]{40})\b|(?<=/collaborators/)[^/]+", "*", unnamed)


class Refusal(Exception):
    """An error answer, as GitHub would give it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


class NotFound(Refusal):
    def __init__(self) -> None:
        super().__init__(404, "Not Found")


@dataclass(kw_only=True)
class Reaction:
    id: int
    user: str
    content: str
    created_at: int


@dataclass(kw_only=True)
class Comment:
    id: int
    user: str
    body: str
    created_at: int
    updated_at: int
    editor: str | None = None
    earlier: list[str] = field(default_factory=list, repr=False)  # the bodies that edits replaced, oldest first
    reactions: list[Reaction] = field(default_factory=list)


@dataclass(kw_only=True)
class Review:
    id: int
    user: str
    state: str
    commit_id: str
    submitted_at: int


@dataclass(kw_only=True)
class CheckRun:
    id: int
    name: str
    head_sha: str
    user: str  # the bot of the App that made it
    suite_id: int
    started_at: int
    completed_at: int | None = None
    status: str = "queued"
    conclusion: str | None = None
    external_id: str = ""
    details_url: str | None = None
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations: list[Json] = field(default_factory=list)
    actions: list[Json] = field(default_factory=list)
    superseded: bool = False  # a newer workflow run has replaced its suite, so no branch rule counts it


@dataclass(kw_only=True)
class Status:
    id: int
    context: str
    state: str
    created_at: int
    description: str | None = None
    target_url: str | None = None


@dataclass(kw_only=True)
class WorkflowRun:
    id: int
    path: str
    head_sha: str
    conclusion: str | None
    created_at: int


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """One request and its answer. Git's packs are not kept."""

    method: str
    path: str  # from the server's root, still percent-encoded
    query: dict[str, str]
    headers: dict[str, str] = field(repr=False)  # by lower-case name
    body: bytes = field(repr=False)
    user: str | None
    status: int
    response: bytes = field(repr=False)
    injected: bool  # a fault gave the answer

    @property
    def creates_content(self) -> bool:
        """Whether it counts towards GitHub's 80 content-creating requests a minute and 500 an hour."""
        return self.method != "GET" and self.path.startswith("/api/v3/repos") and self.status != 307

    @property
    def kind(self) -> str:
        return kind_of(f"{self.method} {self.path}")

    def __str__(self) -> str:
        return f"{self.method} {self.path} {self.status}"
