"""A worker process: takes jobs, shows that it is alive, takes over from the dead, and drains when told to stop."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from uuid import uuid4

from sqlalchemy import delete, select, update
from sqlalchemy.exc import SQLAlchemyError

from ghapp.server.jobs import disk, queue
from ghapp.server.jobs.job import Job
from ghapp.server.jobs.runner import Runner
from ghapp.server.jobs.sweep import drift_due
from ghapp.server.settings import Settings
from ghapp.server.startup import open_database
from ghapp.store.sql import tables
from ghapp.store.sql.connection import outlasting_restarts

log = logging.getLogger(__name__)

BEAT_SECONDS = 1
TIDY_SECONDS = 300
DRIFT_SECONDS = 2
GONE = -1  # the count of beats that a worker leaves behind when it stops in good order
LONGEST_DRAIN = 7 * 86400


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._id = uuid4().hex
        self._settings = settings
        self._database = open_database(settings)
        self._runner = Runner(settings, self._database, settings.data_dir / "work" / self._id)
        self._heard: dict[str, tuple[int, float]] = {}  # each worker's beats, and when we first saw that count
        self._periods: dict[str, int] = {}

    def run(self, alive: Callable[[], bool] = lambda: True) -> None:
        """Until SIGTERM or SIGINT, or until `alive` says no."""
        runner, settings = self._runner, self._settings
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: runner.stopping.set())
        outlasting_restarts(self._beat)
        drained = threading.Event()
        heart = threading.Thread(target=self._keep_beating, args=(drained,), daemon=True)
        heart.start()
        queue.start_consuming(settings.database_url, self._id, settings.jobs, runner.perform)
        threading.Thread(target=runner.queue.announce_jobs, args=(runner.stopping,), daemon=True).start()
        outlasting_restarts(lambda: runner.queue.add([Job(kind="sweep")]))
        log.info("Worker %s is ready", self._id)
        while alive() and not runner.stopping.is_set():
            try:
                self._bury_the_dead()
                self._keep_schedule()
            except Exception as error:
                # While we cannot hear the others, their silence proves nothing.
                self._heard.clear()
                log.warning("Housekeeping failed: %s", error)
            time.sleep(BEAT_SECONDS / 2)
        self._drain()
        drained.set()
        heart.join()
        self._database.write(update(tables.workers).filter_by(id=self._id).values(beats=GONE))

    def _drain(self) -> None:
        """Plans are handed back at once. An apply gets some time to finish, then one SIGINT, and is waited for."""
        log.info("Draining")
        self._runner.stopping.set()
        interrupt = threading.Timer(self._settings.drain_seconds, self._runner.stop_applying.set)
        interrupt.start()
        queue.stop_consuming(LONGEST_DRAIN)
        interrupt.cancel()

    def _beat(self) -> None:
        row = self._database.upsert(tables.workers).values(id=self._id, beats=0)
        self._database.write(
            row.on_conflict_do_update(index_elements=["id"], set_={"beats": tables.workers.c.beats + 1})
        )

    def _keep_beating(self, drained: threading.Event) -> None:
        while not drained.wait(BEAT_SECONDS):
            try:
                self._beat()
            except SQLAlchemyError:
                self._heard.clear()

    def _bury_the_dead(self) -> None:
        """Judged on our own clock alone, so machines need not agree on the time."""
        rows = self._database.rows(select(tables.workers).where(tables.workers.c.id != self._id))
        now, heard = time.monotonic(), self._heard
        self._heard = {
            row.id: last if (last := heard.get(row.id)) and last[0] == row.beats else (row.beats, now) for row in rows
        }
        for worker, (beats, since) in list(self._heard.items()):
            if beats == GONE or now - since > self._settings.worker_timeout_seconds:
                log.info("Taking over from worker %s", worker)
                queue.take_over(worker)
                self._database.write(delete(tables.workers).filter_by(id=worker, beats=beats))

    def _keep_schedule(self) -> None:
        """Each machine tidies its own disk. Every worker offers a drift job under the same name, so it runs once."""
        if self._new_period("tidy", TIDY_SECONDS):
            threading.Thread(target=disk.tidy, args=(self._settings, self._database, time.time()), daemon=True).start()
        if period := self._new_period("drift", DRIFT_SECONDS):
            for site in drift_due(self._database):
                # Pushed back first, so that a long pass is not queued again and again behind itself.
                later = update(tables.repositories).filter_by(id=site.id).values(drift_due=time.time() + 3600)
                self._database.write(later)
                self._runner.queue.add([Job(kind="drift", site=site)], once=f"drift {site.id} {period}")

    def _new_period(self, name: str, length: int) -> int | None:
        period = int(time.time() // length)
        fresh, self._periods[name] = self._periods.get(name) != period, period
        return period if fresh else None
