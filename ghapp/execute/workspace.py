"""What a worker needs to run steps for a repository: its clone, clean checkouts, and each step's credentials."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from threading import Event
from typing import Literal

from ghapp.engine.cache import remove
from ghapp.engine.downloads import GitAccess
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.execute.contents import Contents, Origin
from ghapp.execute.state.queries import workspaces
from ghapp.execute.steps import Send, execute
from ghapp.execute.target import Run, Target, target_for
from ghapp.execute.tracing import spans
from ghapp.lifecycle.facts import Revision, Source
from ghapp.lifecycle.steps import ApplyEnded, EngineResult, EngineStep, Plan, PlanEnded
from ghapp.model.components import Component
from ghapp.model.notice import Notice
from ghapp.model.report import ComponentReport
from ghapp.model.settings import Hooks
from ghapp.repo.git.clone import Clone
from ghapp.repo.git.repository import Git
from ghapp.repo.git.tree import Tree

log = logging.getLogger(__name__)

Purpose = Literal["plan", "apply"]


class Journal:
    """Follows a run in more detail than the comment has room for. This one keeps nothing."""

    wants_values = False
    url: str | None = None

    def log(self, component: str, line: str) -> None:
        pass

    def result(self, report: ComponentReport) -> None:
        """A finished plan or apply, as the comment has it."""

    def values(self, report: ComponentReport) -> None:
        """A finished plan in full detail and laid out, if `wants_values`."""


@dataclass(frozen=True, kw_only=True)
class Access:
    """What the engine may have and reach."""

    environment: Mapping[str, str]
    sandbox: Sandbox | None = None
    downloads: GitAccess = field(default_factory=GitAccess)
    secrets: tuple[str, ...] = ()


@dataclass
class _Batch:
    """Steps that share a checkout, so that a file which one apply makes is there for its dependants."""

    directory: Path
    run: Run
    names: set[str] = field(default_factory=set)
    unknown_ends: set[str] = field(default_factory=set)


@dataclass(kw_only=True)
class Workspace:
    repository: str  # its name, which each checkout has too: Terragrunt's code may put that in a state's key
    clone: Path  # a bare repository, kept between jobs
    fetch: Callable[..., Git]  # takes refspecs
    origin: Callable[[], Origin] = Origin
    scratch: Path
    digest_key: bytes
    access: Callable[[Component, Purpose], Access]
    rescue: Callable[[str, bytes], Notice]  # keeps a component's errored.tfstate, and says how to get it
    is_public: Callable[[], bool]
    journal: Journal = field(default_factory=Journal)
    relay: bool = True
    stop_planning: Event = field(default_factory=Event)
    stop_applying: Event = field(default_factory=Event)
    _batches: dict[Purpose, _Batch] = field(default_factory=dict)
    _trees: dict[str, Tree] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self, step: EngineStep, send: Send) -> EngineResult:
        """Safe to call from any thread."""
        purpose: Purpose = "plan" if isinstance(step, Plan) else "apply"
        access = self.access(step.source.component, purpose)
        with self._lock:
            batch = self._batch(purpose)
            target = self._target(step.source, batch.directory, access)
            batch.names.add(step.name)
        batch.unknown_ends.add(step.name)
        result = execute(step, target, batch.run, send)
        if not isinstance(result, ApplyEnded) or result.end_known:
            batch.unknown_ends.discard(step.name)
        if isinstance(result, PlanEnded | ApplyEnded):
            self.journal.result(result.report)
        return result

    def workspaces(self, sources: Sequence[Source]) -> dict[str, tuple[str, ...] | Notice]:
        """Asks these roots' backends, with the credentials of a plan."""
        with self._lock:
            batch = self._batch("plan")
            targets = [self._target(each, batch.directory, self.access(each.component, "plan")) for each in sources]
        return workspaces(targets, batch.run)

    def tidy(self) -> None:
        """The next step gets a clean checkout. That of an apply whose end is unknown stays, to be looked into."""
        while self._batches:
            purpose, batch = self._batches.popitem()
            batch.run.span.describe({"planpost.components": len(batch.names)})
            batch.run.span.end()
            if purpose == "plan" or not batch.unknown_ends:
                remove(batch.directory)

    def _batch(self, purpose: Purpose) -> _Batch:
        if purpose not in self._batches:
            public = self.is_public()
            self.scratch.mkdir(parents=True, exist_ok=True)
            directory, journal = Path(mkdtemp(prefix=f"{purpose}-", dir=self.scratch)), self.journal
            run = Run(
                scratch=directory / "engine",
                digest_key=self.digest_key,
                public=public,
                relay=self.relay,
                disposable_checkout=True,
                cancel=self.stop_planning if purpose == "plan" else self.stop_applying,
                contents=Contents(self.origin),
                span=spans.begin(purpose),
                on_log=journal.log,
                on_announce=log.info,
                on_unabridged=journal.values if journal.wants_values else None,
                on_rescue=lambda target, state: self.rescue(target.name, state),
            )
            self._batches[purpose] = _Batch(directory, run)
        return self._batches[purpose]

    def _target(self, source: Source, directory: Path, access: Access) -> Target:
        has_hooks = source.guards.hooks != Hooks()
        return target_for(
            source,
            self._tree(source.code),
            self._tree(source.base) if source.base else None,
            checkout=self._checkout(directory, "code", source.code),
            trusted_checkout=self._checkout(directory, "hooks", Revision(source.hooks)) if has_hooks else None,
            **vars(access),
        )

    def _tree(self, revision: Revision) -> Tree:
        if revision.commit not in self._trees:
            self._trees[revision.commit] = self._git(revision).tree(revision.commit)
        return self._trees[revision.commit]

    def _git(self, revision: Revision) -> Git:
        """Fetches and merges what this worker's clone lacks."""

        def bring() -> None:
            git = self.fetch(*revision.sources or [revision.commit])
            if revision.sources:
                git.merge(*revision.sources)

        clone = Clone(self.clone, bring)
        if clone.resolve(revision.commit) is None:
            bring()
        return clone

    def _checkout(self, directory: Path, role: str, revision: Revision) -> Path:
        destination = directory / f"{role}-{revision.commit[:12]}" / self.repository.rpartition("/")[2]
        if not destination.exists():
            # Under another name until it is whole, so that no step can find a part of it.
            partial = Path(mkdtemp(dir=directory))
            self._git(revision).checkout(revision.commit, partial)
            destination.parent.mkdir(exist_ok=True)
            partial.rename(destination)
        return destination
