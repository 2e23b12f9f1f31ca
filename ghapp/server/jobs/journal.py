"""Keeps a run's logs and whole values for its page, and counts what the metrics report."""

import threading
import time
from collections import Counter
from typing import NamedTuple

from ghapp.model.report import ComponentReport
from ghapp.pulls.desk import Journal
from ghapp.server.settings import Settings
from ghapp.store.sql import tables
from ghapp.store.sql.database import upsert
from ghapp.store.sql.store import Site, Store

LONGEST_LINE = 2_000
MOST_LINES = 100_000  # of one job


class LogLine(NamedTuple):
    at: float
    component: str
    text: str


class StoreJournal(Journal):
    """Gathers in memory, so that the database never slows the engine. `flush` writes."""

    def __init__(self, settings: Settings, store: Store, site: Site, number: int) -> None:
        self.wants_values = settings.has_pages
        self._settings, self._store, self._site, self._number = settings, store, site, number
        self._lock = threading.Lock()
        self._lines: list[LogLine] = []
        self._room = MOST_LINES
        self._values: list[ComponentReport] = []
        self._counts: Counter[tuple[str, str]] = Counter()

    def url(self, number: int) -> str | None:
        page = f"{self._settings.public_url}/repos/{self._site.name}" + (f"/pull/{number}" if number else "/drift")
        return page if self._settings.has_pages else None

    def log(self, component: str, line: str) -> None:
        with self._lock:
            self._room -= 1
            if self._room >= 0 and self._settings.has_pages:
                text = line[:LONGEST_LINE] if self._room else f"The log stops here, at {MOST_LINES} lines."
                self._lines.append(LogLine(time.time(), component, text))

    def result(self, report: ComponentReport) -> None:
        with self._lock:
            self._counts["results", report.status] += 1
            if report.relay:
                self._counts["relay", report.relay] += 1

    def values(self, report: ComponentReport) -> None:
        # The empty plan that follows an apply must not replace the one that was applied.
        if report.changes and (report.changes.drift or not report.changes.no_changes):
            with self._lock:
                self._values.append(report)

    def flush(self) -> None:
        with self._lock:
            lines, values, counts = self._lines, self._values, self._counts
            self._lines, self._values, self._counts = [], [], Counter()
        store, repository, number = self._store, self._site.id, self._number
        if lines:
            store.append(tables.logs, repository, number, lines)
        for report in values:
            content = {"at": time.time(), "sealed": store.seal(tables.unabridged, repository, number, report)}
            row = upsert(store.engine, tables.unabridged).values(
                repository=repository, number=number, component=report.name, **content
            )
            store.write(row.on_conflict_do_update(index_elements=["repository", "number", "component"], set_=content))
        if counts:
            store.count((name, label, amount) for (name, label), amount in counts.items())
