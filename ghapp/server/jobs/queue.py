"""The durable job queue. No other module knows that it is DBOS."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import uuid4

import msgspec
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from dbos import error as dbos_error
from msgspec.structs import replace

from ghapp.server.jobs.job import Job
from ghapp.store.sql.database import Database

NAME = "planpost"
# DBOS strands the jobs of any other version, so this changes only if old jobs could not run.
VERSION = "jobs-1"
WORKFLOW = "job"
SLOW, QUICK = "runs", "chores"
# DBOS's own poll costs a hundred times as much as a look at its table, so it is woken when that has changed.
LOOK_SECONDS, POLL_SECONDS = 0.05, 2
SWEEPS = "*/5 * * * *"


def migrate(url: str) -> None:
    DBOS.migrate(url)


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = "workflow_status" if database.engine.name == "sqlite" else "dbos.workflow_status"
        self._client = DBOSClient(
            system_database_engine=database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=NAME,
            retry_connection_errors=False,
            lazy=True,
        )

    def add(self, jobs: Sequence[Job], *, once: str | None = None, delay: float = 0) -> None:
        """Stores all of them or none. Jobs added again under the same `once` do not run again."""
        with suppress(dbos_error.DBOSWorkflowIDInUseError), self._database.transaction() as connection:
            for index, job in enumerate(jobs):
                if job.kind == "pull" and job.site:
                    job = replace(job, nudge=self._database.nudge(connection, job.site.id, job.number))
                options: EnqueueOptions = {
                    "workflow_name": WORKFLOW,
                    "workflow_id": f"{once or uuid4()}/{index}",
                    "workflow_id_reuse_policy": "reject",  # which also undoes the nudge
                    "queue_name": SLOW if job.kind in ("pull", "merge_group", "drift") else QUICK,
                    "queue_partition_key": job.lane,
                    "app_version": VERSION,
                }
                if delay:
                    options["delay_seconds"] = delay
                self._client.enqueue_in_transaction(connection, options, msgspec.json.encode(job).decode())

    def depth(self) -> int:
        statuses = "'DELAYED', 'ENQUEUED', 'PENDING', 'SUSPENDED'"
        with self._database.engine.connect() as connection:
            query = f"SELECT count(*) FROM {self._table} WHERE status IN ({statuses}) AND queue_name IS NOT NULL"
            return int(connection.exec_driver_sql(query).scalar_one())

    def announce_jobs(self, over: threading.Event) -> None:
        """Until `over`, wakes this process's consumers whenever a waiting job may have become free to run."""
        query = (
            f"SELECT queue_name, status, count(*), max(created_at) FROM {self._table} "
            "WHERE status IN ('ENQUEUED', 'PENDING') GROUP BY queue_name, status ORDER BY queue_name, status"
        )
        while not over.wait(LOOK_SECONDS):
            # After any failure the consumers still poll by themselves.
            with suppress(Exception), self._database.engine.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT").detach()  # a broken one must not be reused
                cursor, seen = connection.connection.cursor(), None
                while not over.wait(LOOK_SECONDS):
                    cursor.execute(query)
                    if (found := cursor.fetchall()) != seen:
                        for name in (name for name, status, *_ in found if status == "ENQUEUED"):
                            DBOS.wake_queue(name)
                    seen = found
            over.wait(POLL_SECONDS / 2)

    def prune(self, before: str) -> None:
        """Forgets the finished jobs that were added before this ISO time."""
        query: dict[str, Any] = {"status": ["SUCCESS", "ERROR"], "load_input": False, "load_output": False}
        while old := self._client.list_workflows(end_time=before, limit=500, **query):
            self._client.delete_workflows([job.workflow_id for job in old])


def start_consuming(url: str, worker: str, jobs_at_once: int, perform: Callable[[Job], None]) -> None:
    DBOS(
        config={
            "name": NAME,
            "system_database_url": url,
            "executor_id": worker,
            "application_version": VERSION,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "WARNING",
            "enable_otlp": False,
            "run_migrations": False,
            "sys_db_pool_size": 10,
        }
    )

    @DBOS.step()
    def step(job: str) -> None:
        perform(msgspec.json.decode(job, type=Job))

    @DBOS.workflow(name=WORKFLOW)
    def workflow(job: str) -> None:
        step(job)

    @DBOS.workflow(name="sweep")
    def sweep(due: datetime, context: object) -> None:
        step(msgspec.json.encode(Job(kind="sweep")).decode())

    DBOS.launch()
    for name in (SLOW, QUICK):
        DBOS.register_queue(
            name, partition_concurrency=1, worker_concurrency=jobs_at_once, polling_interval_sec=POLL_SECONDS
        )
    lane = Job(kind="sweep").lane
    DBOS.apply_schedules(
        [
            {
                "schedule_name": "sweep",
                "workflow_fn": sweep,
                "schedule": SWEEPS,
                "queue_name": QUICK,
                "queue_partition_key": lane,
            }
        ]
    )


def take_over(worker: str) -> None:
    """Puts a dead worker's jobs back in the queue."""
    DBOS.recover_workflows([worker])


def stop_consuming(wait_seconds: int) -> None:
    DBOS.destroy(workflow_completion_timeout_sec=wait_seconds)
