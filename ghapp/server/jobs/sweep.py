"""The round that catches what no webhook will announce, and clears out what has grown old."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row

from ghapp.github.api import Api, Refused, Unavailable
from ghapp.github.app import App
from ghapp.github.repository import Repository
from ghapp.server.jobs.disk import DAY
from ghapp.server.jobs.job import Job
from ghapp.server.jobs.queue import Queue
from ghapp.server.settings import Settings
from ghapp.store.sql import tables
from ghapp.store.sql.database import Database, Site

log = logging.getLogger(__name__)

REDELIVERY_WINDOW = 3 * DAY
OVERLAP = 600  # GitHub lists a delivery or a merge a little after it was made
MOST_REDELIVERIES = 200  # in one sweep. The comparison with GitHub finds the pushes and merges among the rest


class Sweep:
    def __init__(self, settings: Settings, database: Database, queue: Queue, app: App) -> None:
        self._settings, self._database, self._queue, self._app = settings, database, queue, app

    def run(self) -> None:
        now = time.time()
        self._database.prune(now - self._settings.retention_days * DAY)
        self._queue.prune(datetime.fromtimestamp(now - REDELIVERY_WINDOW, UTC).isoformat())
        last = self._database.mark("redelivered")
        with _carrying_on("Failed deliveries"):
            self._redeliver(max(now - REDELIVERY_WINDOW, float(last or 0) - OVERLAP))
            self._database.set_mark("redelivered", str(now))
        self._discover()
        for site in self._database.sites():
            if self._settings.serves(site.name):
                # What was merged before Planpost served a repository is none of its business.
                mark = f"swept {site.id}"
                since = self._database.mark(mark) or last or str(now + OVERLAP)
                self._database.set_mark(mark, since)
                with _carrying_on(site.name):
                    self._look_over(site, max(now - REDELIVERY_WINDOW, float(since) - OVERLAP))
                    self._database.set_mark(mark, str(now))

    def _redeliver(self, since: float) -> None:
        """GitHub never tries a delivery again by itself. We ask once. The list is newest first, attempts included."""
        seen, failed = set[str](), list[int]()
        for delivery in self._app.api.pages("/app/hook/deliveries"):
            if datetime.fromisoformat(delivery["delivered_at"]).timestamp() < since or len(failed) == MOST_REDELIVERIES:
                break
            answered = delivery["status_code"] in (*range(200, 300), 400, 413)
            if not (answered or delivery["redelivery"] or delivery["guid"] in seen):
                failed.append(delivery["id"])
            seen.add(delivery["guid"])
        for delivery_id in reversed(failed):
            self._app.api.send("POST", f"/app/hook/deliveries/{delivery_id}/attempts")

    def _discover(self) -> None:
        """A repository that is noted has its drift schedule looked at too."""
        with _carrying_on("The installations"):
            for installation in self._app.api.pages("/app/installations"):
                with _carrying_on(f"Installation {installation['id']}"):
                    api = Api(self._settings.api_url, self._app.for_listing(installation["id"]))
                    for found in api.pages("/installation/repositories", "repositories"):
                        if self._settings.serves(found["full_name"]) and not found["archived"]:
                            self._database.note_site(Site(found["id"], found["full_name"], installation["id"]))

    def _look_over(self, site: Site, since: float) -> None:
        hub = Repository(self._settings.api_url, self._app.for_repository(site.installation, site.id), site.name)
        rows, heads = self._database.unfinished(site.id), hub.open_heads()
        unknown = heads.keys() - {row.number for row in rows if row.phase == "open"}
        unknown |= hub.merged_since(since) - self._database.merged(site.id)
        numbers = sorted(unknown.union(out_of_date(rows, heads)))
        self._queue.add([Job(kind="pull", site=site, number=number) for number in numbers])


@contextmanager
def _carrying_on(subject: str) -> Iterator[None]:
    try:
        yield
    except (Refused, Unavailable) as error:
        log.warning("%s could not be looked over: %s", subject, error)


def out_of_date(rows: Sequence[Row[Any]], heads: Mapping[int, str]) -> list[int]:
    """Of `Database.unfinished`, those that have work left or that GitHub describes otherwise."""
    return [row.number for row in rows if row.busy or (row.phase == "open" and heads.get(row.number) != row.head)]


def drift_due(database: Database) -> list[Site]:
    return database.sites(tables.repositories.c.drift_due <= time.time())
