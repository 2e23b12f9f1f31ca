"""Runs the lifecycle for one event, with this job's credentials and a store on GitHub."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from threading import Event
from uuid import uuid4

from msgspec.structs import replace

from ghapp.action.job import Job
from ghapp.execute.workspace import Access, Journal, Workspace
from ghapp.github.api import Unavailable, outlasting_outages
from ghapp.github.checks import Statuses
from ghapp.github.drift_issue import DriftIssue
from ghapp.github.publisher import Publisher
from ghapp.github.repository import Repository
from ghapp.lifecycle.pull import BRANCH
from ghapp.lifecycle.steps import Credentials, EngineStep, Finish, Plan, Step
from ghapp.lifecycle.view.advice import advise
from ghapp.lifecycle.view.drift import findings
from ghapp.lifecycle.view.report import report
from ghapp.model.errors import Cancelled, Overtaken, PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.report import Report
from ghapp.reconcile.branch import BranchHost
from ghapp.reconcile.code import fetch
from ghapp.reconcile.context import JobContext
from ghapp.reconcile.merge_group import MergeGroupHost, queued_number
from ghapp.reconcile.pull import PullHost
from ghapp.render import notices
from ghapp.store.comments.envelope import Envelopes
from ghapp.store.comments.ledger import Ledger
from ghapp.store.comments.store import CommentStore, IssueStore, LedgerStore
from ghapp.store.memory import MemoryStore
from ghapp.store.sealing import Sealer, derive_key

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    report: Report | None = None  # None when this job planned nothing
    wants_apply: bool = False
    error: str | None = None
    woken: frozenset[int] = frozenset()
    behind: bool = False  # `woken` are earlier merges, which must be applied first


class JobLog(Journal):
    def __init__(self, url: str) -> None:
        self.url = url

    def log(self, component: str, line: str) -> None:
        log.info("%s | %s", component, line)


def stopped_waiting(error: Exception) -> str:
    return f"Planpost has stopped waiting. Run this job again later. {error}"


class Runner:
    def __init__(self, job: Job, stop: Event) -> None:
        self._job, self._stop = job, stop
        self._key = derive_key(job.secret or secrets.token_hex(), f"digest {job.repository_id}")
        self._ledger: Ledger | None = None

    def pull(self, number: int) -> Result:
        result = self._in_order(number, {number})
        if not self._job.applies or result.error:
            return result
        if number in result.woken:
            # A merge made with the workflow's token starts no workflow.
            result = self._in_order(number, {number})
        for other in sorted(result.woken - {number, BRANCH}):
            # An open pull request's own plan job may be running, so it is left for its next event.
            entry = self._ledger and self._ledger.book.pulls.get(other)
            if entry and not entry.pull.merge_pending and (error := self._attempt(other).error):
                log.warning("#%d could not be brought up to date: %s", other, error)
        return result

    def _in_order(self, number: int, seen: set[int]) -> Result:
        result = self._attempt(number)
        while result.behind and (earlier := sorted(result.woken - seen)):
            for other in earlier:
                if other not in seen:
                    seen.add(other)
                    log.info("#%d was merged before #%d, so it goes first.", other, number)
                    self._in_order(other, seen)
            result = self._attempt(number)
        return result

    def merge_group(self) -> Result:
        def once() -> Result:
            group, store = (
                self._job.payload["merge_group"],
                LedgerStore(self._ledger) if self._ledger else MemoryStore(),
            )
            branch = group["base_ref"].removeprefix("refs/heads/")
            context, number = self._context(self._job.github(), store), queued_number(group)
            queued = self._host(number)[0].state if number else None
            loop, stopped_at = MergeGroupHost(context, branch, group["base_sha"], group["head_sha"], queued).advance()
            self._check_not_cancelled(stopped_at)
            return Result(report(loop.state))

        return self._afresh(once)

    def drift(self) -> Result:
        def once() -> Result:
            self._check_ledger()
            github = self._job.github()
            issue = DriftIssue(github, self._job.login)
            store = IssueStore(self._ledger, issue) if self._ledger else MemoryStore()
            loop, stopped_at = BranchHost(self._context(github, store), issue, force=True).advance()
            self._check_not_cancelled(stopped_at)
            return Result(findings(loop.state), self._flush(store) or stopped_at is not None)

        return self._afresh(once)

    def _afresh(self, action: Callable[[], Result]) -> Result:
        """After a passing fault, everything is read again."""
        job = self._job

        def attempt() -> Result:
            if job.secret and not job.read_only:
                self._ledger = Ledger(job.github(), job.login, Envelopes(job.secret, job.repository_id), job.applies)
            return action()

        return outlasting_outages(attempt, (Unavailable, Overtaken, Cancelled), self._stop)

    def _check_ledger(self) -> None:
        if self._ledger and self._ledger.damage:
            said = notices.markdown(self._ledger.damage)
            if self._job.applies:
                raise PlanpostError(said)
            log.warning("%s", said)

    def _check_not_cancelled(self, stopped_at: Step | None) -> None:
        if isinstance(stopped_at, EngineStep) and self._stop.is_set():
            raise Cancelled

    def _flush(self, store: MemoryStore) -> bool:
        """Says whether something is left for an apply job to note."""
        if isinstance(store, LedgerStore):
            store.flush()
        return isinstance(store, LedgerStore) and store.has_news

    def _attempt(self, number: int) -> Result:
        try:
            return self._afresh(lambda: self._advance(number))
        except Cancelled:
            error = "The run was cancelled."
        except (Unavailable, Overtaken) as failure:
            error = stopped_waiting(failure)
        except PlanpostError as failure:
            error = str(failure)
        except Exception as failure:
            log.exception("Planpost failed")
            error = type(failure).__name__  # only our own messages are fit to show
        return Result(self._give_up(number, notice("action.gave_up", error=error, url=self._job.url)), error=error)

    def _give_up(self, number: int, why: Notice) -> Report | None:
        try:
            host, store = self._host(number)
            loop, _ = host.give_up(why)
            self._flush(store)
        except Exception as error:
            log.warning("That could not be said on the pull request: %s", error)
            return None
        return report(loop.state)

    def _advance(self, number: int) -> Result:
        job, ledger = self._job, self._ledger
        self._check_ledger()
        host, store = self._host(number)
        if host.is_over:
            return Result(report(host.state))
        # Apply jobs finish one another's merges, so once one may be at work on a merge, no plan job writes to it.
        merged = host.pull.phase == "merged" and not job.applies
        if merged and ledger and (ledger.damage or number in ledger.book.pulls):
            return Result(wants_apply=self._started_by_a_writer())
        loop, stopped_at = host.advance()
        self._check_not_cancelled(stopped_at)
        if merged and stopped_at and "apply" in stopped_at.needs:
            return Result(wants_apply=self._started_by_a_writer())
        if job.applies and isinstance(stopped_at, Plan):
            self._flush(store)
            return Result(self._give_up(number, notice("action.unreviewed")))
        if stopped_at and loop.state.asked is not None:  # the apply job that began this request has died
            stopped_at = host.resume(loop, Finish(why=notice("stack.stopped")))
        wants_apply = self._flush(store) or (stopped_at is not None and "apply" in stopped_at.needs)
        shown = report(replace(loop.state, advice=advise(loop.state, loop.facts)))
        if job.read_only:
            shown = replace(shown, alerts=(*shown.alerts, notice("action.read_only", head=host.pull.head)))
        return Result(shown, wants_apply, host.refusal, frozenset(store.woken), bool(loop.facts.earlier_merges))

    def _started_by_a_writer(self) -> bool:
        job = self._job
        return job.event != "issue_comment" or job.github().can_write(job.payload["sender"]["login"])

    def _host(self, number: int) -> tuple[PullHost, MemoryStore]:
        job, github = self._job, self._job.github()
        if job.secret and not job.read_only and self._ledger is None:
            raise PlanpostError("The ledger could not be read.")
        publisher = Publisher(github, job.login, number, self._key, gives_way=not job.applies)
        store = CommentStore(self._ledger, publisher) if self._ledger else MemoryStore()
        return PullHost(self._context(github, store), publisher, job.rerun_by), store

    def _context(self, github: Repository, store: MemoryStore) -> JobContext:
        job, clone = self._job, self._job.directory / "clone"
        workspace = Workspace(
            repository=github.name,
            clone=clone,
            fetch=partial(fetch, github, clone),
            origin=github.origin,
            scratch=job.directory / "scratch",
            digest_key=self._key,
            access=lambda component, purpose: Access(environment=job.engine_environment, secrets=job.secrets),
            rescue=self._rescue,
            is_public=lambda: job.public,
            journal=JobLog(job.url),
            stop_planning=self._stop,
            stop_applying=self._stop,
        )
        credentials: set[Credentials] = {"apply" if job.applies else "plan"}
        return JobContext(
            github=github,
            checks=Statuses(github),
            store=store,
            workspace=workspace,
            credentials=frozenset(credentials if job.read_only else {*credentials, "comment"}),
            cannot_apply=None
            if self._ledger
            else notice("action.only_previewed" if job.read_only else "action.no_secret"),
        )

    def _rescue(self, component: str, state: bytes) -> Notice:
        job = self._job
        path = job.directory / "rescued" / f"{uuid4().hex[:12]}.sealed"
        path.parent.mkdir(exist_ok=True)
        # `planpost unseal` reads the place from the first line.
        place = f"The state of {component!r}, from {job.url}"
        path.write_bytes(f"{place}\n".encode() + Sealer(job.secret).seal(state, place))
        return notice("action.rescued", file=path.name, url=job.url)
