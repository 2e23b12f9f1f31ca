"""Performs one job, and decides what a failure means: try later, or give up."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import update
from sqlalchemy.exc import SQLAlchemyError

from ghapp.github.api import Refused, Unavailable
from ghapp.github.app import App
from ghapp.github.repository import Repository
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.notice import notice
from ghapp.model.pulls import Pull
from ghapp.pulls.base_moves import concerned
from ghapp.pulls.desk import Contended, Desk
from ghapp.pulls.drift import check_drift
from ghapp.pulls.flow import Flow
from ghapp.pulls.merge_queue import check_merge_group
from ghapp.pulls.record import BRANCH
from ghapp.server import isolation, logs
from ghapp.server.jobs.job import Job, Kind
from ghapp.server.jobs.journal import StoreJournal
from ghapp.server.jobs.queue import Queue
from ghapp.server.jobs.sweep import Sweep, out_of_date
from ghapp.server.settings import Settings
from ghapp.store.sealing import derive_key
from ghapp.store.sql import tables
from ghapp.store.sql.database import patiently
from ghapp.store.sql.keeper import StoreKeeper
from ghapp.store.sql.store import Site, Store

log = logging.getLogger(__name__)

LONGEST_PAUSE = 300
OUTAGE_ATTEMPTS = 900  # about three days
FAULT_ATTEMPTS = 4  # GitHub can answer 404 for a moment after an event
WATCH_SECONDS = 0.25


class Runner:
    def __init__(self, settings: Settings, store: Store, scratch: Path) -> None:
        self.queue = Queue(store)
        self.stopping = threading.Event()
        self.stop_applying = threading.Event()
        self._settings, self._store, self._scratch = settings, store, scratch
        self._app = App(settings.api_url, settings.app_id, settings.private_key)

    def perform(self, job: Job) -> None:
        with logs.about(delivery=job.delivery, job=job.kind, repository=job.site and job.site.name, pull=job.number):
            began = time.monotonic()
            outcome = self._attempt(job)
            took = time.monotonic() - began
            log.info("Job %s in %.2f s", outcome, took)
            patiently(lambda: self._store.count([("jobs", outcome, 1), ("job_seconds", job.kind, took)]))

    def _attempt(self, job: Job) -> str:
        try:
            if self.stopping.is_set():
                raise Cancelled
            self._dispatch(job)
        except Cancelled:
            return self._again(job, 1 if self.stopping.is_set() else 0)
        except (Unavailable, Contended, SQLAlchemyError) as error:
            log.warning("Not now: %s", error)
            # The schedule brings another sweep soon enough.
            return self._back_off(job, error, FAULT_ATTEMPTS if job.kind == "sweep" else OUTAGE_ATTEMPTS)
        except Exception as error:
            log.error("The job failed: %s", error, exc_info=not isinstance(error, PlanpostError))
            return self._back_off(job, error, FAULT_ATTEMPTS)
        return "done"

    def _back_off(self, job: Job, error: Exception, attempts: int) -> str:
        if self._has_successor(job):
            return "postponed"
        if job.attempt + 1 < attempts:
            pause = max(getattr(error, "retry_after", 0), min(2 ** min(job.attempt, 10), LONGEST_PAUSE))
            return self._again(replace(job, attempt=job.attempt + 1), pause)
        if job.kind == "pull" and job.site:
            # Only our own messages are fit to show.
            said = str(error) if isinstance(error, PlanpostError) else type(error).__name__
            try:
                with self._desk(job, job.site) as desk:
                    Flow(desk, job.number).give_up(notice("pulls.gave_up", error=said))
            except Exception:
                log.exception("The failure could not be reported")
        return "failed"

    def _has_successor(self, job: Job) -> bool:
        """So that an outage leaves one job waiting for each pull request, however many events it sees."""
        site = job.site
        if job.kind != "pull" or site is None or job.user:
            return False
        return patiently(lambda: self._store.nudges(site.id, job.number))[0] > job.nudge

    def _again(self, job: Job, delay: float) -> str:
        patiently(lambda: self.queue.add([job], delay=delay))
        return "postponed"

    def _dispatch(self, job: Job) -> None:
        site = job.site
        if site is None:
            Sweep(self._settings, self._store, self.queue, self._app).run()
        elif not self._settings.serves(site.name):
            log.info("It is no longer in PLANPOST_REPOSITORIES")
        elif job.kind == "pull":
            self._pull(job, site)
        elif job.kind == "push":
            self._push(job, site)
        elif job.kind == "rerun":
            self._wake(job, [row.number for row in self._store.unsettled(site.id) if row.head == job.head])
        elif job.kind == "react":
            hub = self._hub(site)
            if job.user and hub.can_write(job.user):
                hub.react(job.comment)
        elif job.kind == "merge_group":
            with self._desk(job, site) as desk:
                check_merge_group(desk, job.branch, job.base, job.head)
        else:
            with self._desk(job, site) as desk:
                due = check_drift(desk).due
            self._store.write(update(tables.repositories).filter_by(id=site.id).values(drift_due=due))

    def _push(self, job: Job, site: Site) -> None:
        rows = [row for row in self._store.unsettled(site.id) if row.base == job.branch]
        if rows:
            with self._desk(job, site) as desk:
                # The push may be a merge whose own event is lost.
                numbers = {*out_of_date(desk.hub, rows), *concerned(desk, job.base, job.head, [r.number for r in rows])}
            self._wake(job, sorted(numbers))

    def _wake(self, job: Job, numbers: list[int]) -> None:
        self.queue.add(
            [Job(kind="pull", site=job.site, number=n, user=job.user, delivery=job.delivery) for n in numbers]
        )

    def _pull(self, job: Job, site: Site) -> None:
        asked, covered = self._store.nudges(site.id, job.number)
        if job.nudge <= covered and not job.user:
            return  # a job that began after this one was added has seen all there was to see
        flow: Flow | None = None
        noticed = asked

        def superseded() -> bool:
            nonlocal noticed
            latest, _ = self._store.nudges(site.id, job.number)
            if flow is None or latest == noticed:
                return False
            now = desk.hub.pull(job.number)
            noticed = latest
            return _overtakes(now, flow.pull)

        with self._desk(job, site, superseded) as desk:
            flow = Flow(desk, job.number)
            flow.advance(job.user)
        self._store.cover_nudges(site.id, job.number, asked)

    def _hub(self, site: Site) -> Repository:
        return Repository(self._settings.api_url, self._app.for_repository(site.installation, site.id), site.name)

    @contextmanager
    def _desk(self, job: Job, site: Site, superseded: Callable[[], bool] = lambda: False) -> Iterator[Desk]:
        settings = self._settings
        self._store.note_site(site)
        journal = StoreJournal(settings, self._store, site, job.number)

        def wake(number: int) -> None:
            kind: Kind = "drift" if number == BRANCH else "pull"
            self.queue.add([Job(kind=kind, site=site, number=number, delivery=job.delivery)])

        desk = Desk(
            hub=self._hub(site),
            keeper=StoreKeeper(self._store, site.id, wake),
            login=self._app.login,
            clone=settings.data_dir / "clones" / str(site.id),
            scratch=self._scratch,
            digest_key=derive_key(settings.secret_key, f"digest {site.id}"),
            access=isolation.access_for(settings, self._app, site),
            journal=journal,
            relay=settings.relay,
            stop_applying=self.stop_applying,
        )
        over = threading.Event()
        watcher = threading.Thread(target=copy_context().run, args=(self._watch, desk, journal, superseded, over))
        watcher.start()
        try:
            yield desk
        finally:
            over.set()
            watcher.join()
            journal.flush()

    def _watch(self, desk: Desk, journal: StoreJournal, superseded: Callable[[], bool], over: threading.Event) -> None:
        pause = WATCH_SECONDS
        while not over.wait(pause):
            pause = WATCH_SECONDS
            try:
                if self.stopping.is_set() or superseded():
                    desk.stop_planning.set()
                journal.flush()
            except (Unavailable, Refused, SQLAlchemyError) as error:
                pause = max(getattr(error, "retry_after", 0), 5)


def _overtakes(now: Pull, planned: Pull) -> bool:
    """Whether a plan made for `planned` is of no more use."""
    return (now.head, now.base) != (planned.head, planned.base) or now.phase == "closed"
