"""Keeps a run's logs and whole values for its page, and counts what the metrics report."""

import threading
import time
from collections import Counter
from typing import NamedTuple

from ghapp.execute.workspace import Journal
from ghapp.model.report import ComponentReport
from ghapp.server.settings import Settings
from ghapp.store.sql import tables
from ghapp.store.sql.database import Database, Site

LONGEST_LINE = 2_000
MOST_LINES = 100_000  # of one job


class LogLine(NamedTuple):
    at: float
    component: str
    text: str


class StoreJournal(Journal):
    """Gathers in memory, so that the database never slows the engine. `flush` writes."""

    def __init__(self, settings: Settings, database: Database, site: Site, number: int) -> None:
        self.wants_values = settings.has_pages
        self._settings, self._database, self._site, self._number = settings, database, site, number
        page = f"{settings.public_url}/repos/{site.name}" + (f"/pull/{number}" if number else "/drift")
        self.url = page if settings.has_pages else None
        self._lock = threading.Lock()
        self._lines: list[LogLine] = []
        self._room = MOST_LINES
        self._values: list[ComponentReport] = []
        self._counts: Counter[tuple[str, str]] = Counter()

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
        database, repository, number = self._database, self._site.id, self._number
        if lines:
            database.append(tables.logs, repository, number, lines)
        for report in values:
            key = {"repository": repository, "number": number, "component": report.name}
            sealed = database.seal(tables.unabridged, repository, number, report)
            database.write(database.putting(tables.unabridged, key, at=time.time(), sealed=sealed))
        if counts:
            database.count((name, label, amount) for (name, label), amount in counts.items())
