"""What a job is given. The App and the Action differ only in these."""

from dataclasses import dataclass, field
from uuid import uuid4

from ghapp.execute.workspace import Workspace
from ghapp.github.checks import Checks
from ghapp.github.repository import Repository
from ghapp.lifecycle.steps import Credentials
from ghapp.model.notice import Notice
from ghapp.store.protocol import RecordStore


@dataclass(frozen=True, kw_only=True)
class JobContext:
    github: Repository
    checks: Checks
    store: RecordStore
    workspace: Workspace
    credentials: frozenset[Credentials] = frozenset({"plan", "apply", "comment"})
    cannot_apply: Notice | None = None  # why no job here can ever apply
    lease: str = field(default_factory=lambda: uuid4().hex[:12])
