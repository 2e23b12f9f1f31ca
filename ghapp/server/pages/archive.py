"""Reads the store for the pages. Opening large plans is their main cost, so each revision is opened once."""

import threading
from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple, TypeVar

from cachetools import Cache, LRUCache, TTLCache
from sqlalchemy import Table, func, select

from ghapp.lifecycle.pull import BRANCH, PullState
from ghapp.lifecycle.records import AuditEntry, Records
from ghapp.model.pulls import Pull
from ghapp.model.report import ComponentReport
from ghapp.server.jobs.journal import LogLine
from ghapp.server.pages.heading import Heading
from ghapp.server.pages.run import Run
from ghapp.server.pages.standing import Glance, glance
from ghapp.store.sql import tables
from ghapp.store.sql.database import Database, is_over
from ghapp.store.sql.records import SqlStore

T = TypeVar("T")

KEPT_ROWS = 150_000  # of all the runs in memory together
KEPT_SECONDS = 600
LOG_LINES = 2_000  # on one page, give or take a batch
_BATCHES = 200  # of log lines, in one query


class Tail(NamedTuple):
    """Cursors are ids of rows, each of which holds a batch of lines."""

    lines: list[LogLine]
    earlier: int | None  # None when nothing comes before these
    latest: int


class Trail(NamedTuple):
    entries: list[AuditEntry]
    older: int | None
    newer: int | None


def _blank(number: int) -> PullState:
    return PullState(pull=Pull(number=number, author="", head="", base="", default_branch=""))


class Archive:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._runs: Cache[Hashable, tuple[str, Run]] = TTLCache(
            KEPT_ROWS, KEPT_SECONDS, getsizeof=lambda kept: min(len(kept[1].rows) + 500, KEPT_ROWS)
        )
        self._glances: Cache[Hashable, tuple[str, Glance]] = LRUCache(5_000)
        self._headings: Cache[Hashable, tuple[str, Heading]] = LRUCache(200)

    def _kept(self, cache: Cache[Hashable, tuple[str, T]], key: Hashable, version: str, make: Callable[[], T]) -> T:
        with self._lock:
            kept = cache.get(key)
        if kept is None or kept[0] != version:
            kept = version, make()
            with self._lock:
                cache[key] = kept
        return kept[1]

    def _state(self, repository: int, number: int, with_plans: bool = True) -> PullState:
        return SqlStore(self._database, repository).load(number, with_plans) or _blank(number)  # pruned a moment ago

    def version(self, repository: int, number: int) -> str | None:
        """Changes whenever the run does. None when there is no such run."""
        mine = {"repository": repository, "number": number}
        values = select(func.max(tables.unabridged.c.at)).filter_by(**mine).scalar_subquery()
        rows = self._database.rows(select(tables.pulls.c.revision, values.label("valued")).filter_by(**mine))
        return next((f"{row.revision}-{row.valued}" for row in rows), None)

    def heading(self, repository: int, number: int, version: str) -> Heading:
        return self._kept(
            self._headings,
            (repository, number),
            version,
            lambda: Heading(self._state(repository, number, with_plans=False)),
        )

    def run(self, repository: int, number: int, version: str) -> Run:
        def make() -> Run:
            database, table = self._database, tables.unabridged
            state = self._state(repository, number)
            rows = database.rows(select(table).filter_by(repository=repository, number=number))
            wanted = (row.sealed for row in rows if row.component in state.rows)
            reports = (database.open(table, repository, number, sealed, ComponentReport) for sealed in wanted)
            return Run(state, {report.name: report for report in reports})

        return self._kept(self._runs, (repository, number), version, make)

    def glances(self, repository: int) -> tuple[Glance, list[Glance]]:
        """The default branch, and the pull requests that are open or have work left, newest first."""
        pulls = tables.pulls.c
        query = select(pulls.number, pulls.revision).where(pulls.repository == repository, ~is_over())
        rows = self._database.rows(query.order_by(pulls.number.desc()))
        found = {row.number: self._glance(repository, row.number, row.revision) for row in rows}
        branch = found.pop(BRANCH, None) or glance(_blank(BRANCH))
        return branch, list(found.values())

    def _glance(self, repository: int, number: int, revision: str) -> Glance:
        return self._kept(
            self._glances, (repository, number), revision, lambda: glance(self._state(repository, number))
        )

    def records(self, repository: int) -> Records:
        return SqlStore(self._database, repository).records()

    def counts(self, repositories: Collection[int]) -> tuple[dict[int, int], dict[int, int]]:
        """Open pull requests, and holds, by repository."""

        def count(table: Table, *conditions: Any) -> dict[int, int]:
            column = table.c.repository
            query = (
                select(column, func.count().label("total"))
                .where(column.in_(repositories), *conditions)
                .group_by(column)
            )
            return {row.repository: row.total for row in self._database.rows(query)}

        pulls, states = tables.pulls, tables.states
        return count(pulls, pulls.c.phase == "open", pulls.c.number != BRANCH), count(
            states, states.c.holder.is_not(None)
        )

    def tail(self, repository: int, number: int, component: str, *, after: int | None, before: int | None) -> Tail:
        """The last lines between two cursors. Whoever follows from `after` misses nothing, however much has come."""
        logs = tables.logs
        query = select(logs.c.id, logs.c.sealed).filter_by(repository=repository, number=number)
        latest = after or 0
        query = query.where(logs.c.id > latest).order_by(logs.c.id.desc()).limit(_BATCHES)
        lines: list[LogLine] = []
        while rows := self._database.rows(query if before is None else query.where(logs.c.id < before)):
            for row in rows:
                if len(lines) >= LOG_LINES and after is None:
                    return Tail(lines[::-1], before, latest)
                batch = self._database.open(logs, repository, number, row.sealed, list[LogLine])
                lines += (line for line in reversed(batch) if component in ("", line.component))
                before, latest = row.id, max(latest, row.id)
        return Tail(lines[::-1], None, latest)

    def trail(self, repository: int, size: int, *, before: int | None = None, after: int | None = None) -> Trail:
        """Newest first. Cursors keep a page the same while entries are added."""
        audit = tables.audit.c
        query = select(audit.id, audit.number, audit.sealed).filter_by(repository=repository)
        if after is None:
            query = query if before is None else query.where(audit.id < before)
            rows = self._database.rows(query.order_by(audit.id.desc()).limit(size))
        else:
            rows = self._database.rows(query.where(audit.id > after).order_by(audit.id).limit(size))[::-1]
        if not rows:
            return Trail([], None, None)
        oldest, newest = rows[-1].id, rows[0].id
        older, newer = (
            self._database.rows(select(audit.id).where(audit.repository == repository, beyond).limit(1))
            for beyond in (audit.id < oldest, audit.id > newest)
        )
        entries = [self._database.open(tables.audit, repository, row.number, row.sealed, AuditEntry) for row in rows]
        return Trail(entries, oldest if older else None, newest if newer else None)
