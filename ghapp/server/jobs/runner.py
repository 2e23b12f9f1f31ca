"""Performs one job, and decides what a failure means: try later, or give up."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import update
from sqlalchemy.exc import SQLAlchemyError

from ghapp.execute.workspace import Workspace
from ghapp.github.api import Refused, Unavailable
from ghapp.github.app import App
from ghapp.github.checks import CheckRuns
from ghapp.github.drift_issue import DriftIssue
from ghapp.github.publisher import Publisher
from ghapp.github.repository import Repository
from ghapp.lifecycle.pull import BRANCH
from ghapp.lifecycle.steps import Step
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.notice import notice
from ghapp.model.pulls import Pull
from ghapp.reconcile.base_moves import behind_a_merge, concerned
from ghapp.reconcile.branch import BranchHost, next_round
from ghapp.reconcile.code import fetch
from ghapp.reconcile.context import JobContext
from ghapp.reconcile.loop import Loop
from ghapp.reconcile.merge_group import MergeGroupHost
from ghapp.reconcile.pull import PullHost
from ghapp.retry import pause
from ghapp.server import isolation, logs
from ghapp.server.jobs.budget import SharedBudget
from ghapp.server.jobs.failures import is_outage, is_worth_retrying
from ghapp.server.jobs.job import Job, Kind
from ghapp.server.jobs.journal import StoreJournal
from ghapp.server.jobs.queue import Queue
from ghapp.server.jobs.sweep import Sweep, out_of_date
from ghapp.server.settings import Settings
from ghapp.store.sealing import derive_key
from ghapp.store.sql import tables
from ghapp.store.sql.connection import outlasting_restarts
from ghapp.store.sql.database import Database, Site
from ghapp.store.sql.records import SqlStore

log = logging.getLogger(__name__)

LONGEST_PAUSE = 300
WATCH_SECONDS = 0.25


class Runner:
    def __init__(self, settings: Settings, database: Database, scratch: Path) -> None:
        self.queue = Queue(database)
        self.stopping = threading.Event()
        self.stop_applying = threading.Event()
        self._settings, self._database, self._scratch = settings, database, scratch
        self._app = App(settings.api_url, settings.app_id, settings.private_key)

    def perform(self, job: Job) -> None:
        with logs.about(delivery=job.delivery, job=job.kind, repository=job.site and job.site.name, pull=job.number):
            began = time.monotonic()
            outcome = self._attempt(job)
            took = time.monotonic() - began
            log.info("Job %s in %.2f s", outcome, took)
            outlasting_restarts(lambda: self._database.count([("jobs", outcome, 1), ("job_seconds", job.kind, took)]))

    def _attempt(self, job: Job) -> str:
        try:
            if self.stopping.is_set():
                raise Cancelled
            self._dispatch(job)
        except Cancelled:
            return self._again(job, 1 if self.stopping.is_set() else 0)
        except Exception as error:
            if is_outage(error):
                log.warning("Not now: %s", error)
                return self._back_off(job, error)
            log.error("The job failed: %s", error, exc_info=not isinstance(error, PlanpostError))
            return self._back_off(replace(job, faults=job.faults + 1), error)
        return "done"

    def _back_off(self, job: Job, error: Exception) -> str:
        if self._has_successor(job):
            return "postponed"
        if is_worth_retrying(job, error):
            return self._again(
                replace(job, attempt=job.attempt + 1),
                pause(job.attempt + 1 if is_outage(error) else job.faults, error, LONGEST_PAUSE),
            )
        if job.kind == "pull" and job.site:
            # Only our own messages are fit to show.
            said = str(error) if isinstance(error, PlanpostError) else type(error).__name__
            try:
                with self._context(job, job.site) as context:
                    self._pull_host(job, context).give_up(notice("pulls.gave_up", error=said))
            except Exception:
                log.exception("The failure could not be reported")
        return "failed"

    def _has_successor(self, job: Job) -> bool:
        """So that an outage leaves one job waiting for each pull request, however many events it sees."""
        site = job.site
        if job.kind != "pull" or site is None or job.user:
            return False
        return outlasting_restarts(lambda: self._database.nudges(site.id, job.number))[0] > job.nudge

    def _again(self, job: Job, delay: float) -> str:
        outlasting_restarts(lambda: self.queue.add([job], delay=delay))
        return "postponed"

    def _dispatch(self, job: Job) -> None:
        site = job.site
        if site and job.attempt:  # it may have been renamed since
            site = next(iter(self._database.sites(tables.repositories.c.id == site.id)), site)
        if site is None:
            Sweep(self._settings, self._database, self.queue, self._app).run()
        elif not self._settings.serves(site.name):
            log.info("It is no longer in PLANPOST_REPOSITORIES")
        elif job.kind == "pull":
            self._pull(job, site)
        elif job.kind == "push":
            self._push(job, site)
        elif job.kind == "rerun":
            self._wake(job, [row.number for row in self._database.unfinished(site.id) if row.head == job.head])
        elif job.kind == "react":
            github = self._github(site)
            if job.user and github.api.budget.allows("progress") and github.can_write(job.user):
                github.react(job.comment)
        elif job.kind == "merge_group":
            with self._context(job, site) as context:
                queued = context.store.load(job.queued) if job.queued else None
                _to_its_end(MergeGroupHost(context, job.branch, job.base, job.head, queued).advance())
        else:
            with self._context(job, site) as context:
                loop = _to_its_end(BranchHost(context, DriftIssue(context.github, self._app.login)).advance())
            due = next_round(loop.state, loop.facts)
            self._database.write(update(tables.repositories).filter_by(id=site.id).values(drift_due=due))

    def _push(self, job: Job, site: Site) -> None:
        rows = [row for row in self._database.unfinished(site.id) if row.base == job.branch]
        if rows:
            with self._context(job, site) as context:
                blocked = [row.number for row in rows if row.blocked]
                numbers = concerned(context, job.base, job.head, [row.number for row in rows], blocked)
                # The push may be a merge whose own event is lost.
                heads = context.github.open_heads()
                gone = (row for row in rows if row.number not in heads)
                merged = [
                    row.number for row in gone if row.phase == "merged" or context.github.pull(row.number).merge_commit
                ]
                numbers = (numbers - behind_a_merge(context, merged)).union(out_of_date(rows, heads))
            self._wake(job, sorted(numbers))

    def _wake(self, job: Job, numbers: list[int]) -> None:
        self.queue.add(
            [Job(kind="pull", site=job.site, number=n, user=job.user, delivery=job.delivery) for n in numbers]
        )

    def _pull(self, job: Job, site: Site) -> None:
        asked, covered = self._database.nudges(site.id, job.number)
        if job.nudge <= covered and not job.user:
            return  # a job that began after this one was added has seen all there was to see
        host: PullHost | None = None
        noticed = asked

        def superseded() -> bool:
            nonlocal noticed
            latest, _ = self._database.nudges(site.id, job.number)
            if host is None or latest == noticed:
                return False
            now = context.github.pull(job.number)
            noticed = latest
            return _overtakes(now, host.pull)

        with self._context(job, site, superseded) as context:
            host = self._pull_host(job, context)
            if not host.is_over:
                budget = context.github.api.budget
                if not (budget.allows("refresh") or budget.allows(host.purpose())):
                    raise Unavailable("The writes that GitHub allows this hour are kept for applies.", LONGEST_PAUSE)
                _to_its_end(host.advance())
        self._database.cover_nudges(site.id, job.number, asked)

    def _pull_host(self, job: Job, context: JobContext) -> PullHost:
        publisher = Publisher(context.github, self._app.login, job.number, context.workspace.digest_key)
        return PullHost(context, publisher, job.user, last_try=job.faults > 0)

    def _github(self, site: Site) -> Repository:
        token, limit = self._app.for_repository(site.installation, site.id), self._settings.writes_per_hour
        budget = SharedBudget(self._database, site.installation, limit) if limit else None
        return Repository(self._settings.api_url, token, site.name, budget=budget)

    @contextmanager
    def _context(self, job: Job, site: Site, superseded: Callable[[], bool] = lambda: False) -> Iterator[JobContext]:
        settings = self._settings
        self._database.note_site(site)
        journal = StoreJournal(settings, self._database, site, job.number)

        def wake(number: int) -> None:
            kind: Kind = "drift" if number == BRANCH else "pull"
            self.queue.add([Job(kind=kind, site=site, number=number, delivery=job.delivery)])

        github, store = self._github(site), SqlStore(self._database, site.id, wake)
        clone = settings.data_dir / "clones" / str(site.id)
        workspace = Workspace(
            repository=github.name,
            clone=clone,
            fetch=partial(fetch, github, clone),
            origin=github.origin,
            scratch=self._scratch,
            digest_key=derive_key(settings.secret_key, f"digest {site.id}"),
            access=isolation.access_for(settings, self._app, site),
            rescue=partial(store.rescue, job.number),
            is_public=cache(github.is_public),
            journal=journal,
            relay=settings.relay,
            stop_applying=self.stop_applying,
        )
        over = threading.Event()
        watcher = threading.Thread(target=copy_context().run, args=(self._watch, workspace, journal, superseded, over))
        watcher.start()
        try:
            yield JobContext(github=github, checks=CheckRuns(github, settings.app_id), store=store, workspace=workspace)
        finally:
            over.set()
            watcher.join()
            journal.flush()

    def _watch(
        self, workspace: Workspace, journal: StoreJournal, superseded: Callable[[], bool], over: threading.Event
    ) -> None:
        wait = WATCH_SECONDS
        while not over.wait(wait):
            wait = WATCH_SECONDS
            try:
                if self.stopping.is_set() or superseded():
                    workspace.stop_planning.set()
                journal.flush()
            except (Unavailable, Refused, SQLAlchemyError) as error:
                wait = pause(4, error, LONGEST_PAUSE)


def _to_its_end(ended: tuple[Loop, Step | None]) -> Loop:
    """The App has every credential, so a loop stops short only when it is told to."""
    loop, stopped_at = ended
    if stopped_at:
        raise Cancelled
    return loop


def _overtakes(now: Pull, planned: Pull) -> bool:
    """Whether a plan made for `planned` is of no more use."""
    return (now.head, now.base) != (planned.head, planned.base) or now.phase == "closed"
