"""The round that catches what no webhook will announce, and clears out what has grown old."""

import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row

from ghapp.github.api import Refused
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
OVERLAP = 600  # GitHub lists a delivery a little after it was made


class Sweep:
    def __init__(self, settings: Settings, database: Database, queue: Queue, app: App) -> None:
        self._settings, self._database, self._queue, self._app = settings, database, queue, app

    def run(self) -> None:
        now = time.time()
        self._database.prune(now - self._settings.retention_days * DAY)
        self._queue.prune(datetime.fromtimestamp(now - REDELIVERY_WINDOW, UTC).isoformat())
        self._redeliver(max(now - REDELIVERY_WINDOW, float(self._database.mark("redelivered") or 0) - OVERLAP))
        self._database.set_mark("redelivered", str(now))
        for site in self._database.sites():
            if self._settings.serves(site.name):
                try:
                    self._look_over(site)
                except Refused as refusal:
                    log.warning("%s cannot be reached: %s", site.name, refusal)

    def _redeliver(self, since: float) -> None:
        """GitHub never tries a delivery again by itself. The list is newest first, attempts included."""
        seen, failed = set(), []
        for delivery in self._app.api.pages("/app/hook/deliveries"):
            if datetime.fromisoformat(delivery["delivered_at"]).timestamp() < since:
                break
            if delivery["guid"] not in seen and delivery["status_code"] not in (*range(200, 300), 400, 413):
                failed.append(delivery["id"])
            seen.add(delivery["guid"])
        for delivery_id in reversed(failed):
            self._app.api.send("POST", f"/app/hook/deliveries/{delivery_id}/attempts")

    def _look_over(self, site: Site) -> None:
        hub = Repository(self._settings.api_url, self._app.for_repository(site.installation, site.id), site.name)
        numbers = out_of_date(hub, self._database.unfinished(site.id))
        self._queue.add([Job(kind="pull", site=site, number=number) for number in numbers])


def out_of_date(hub: Repository, rows: Sequence[Row[Any]]) -> list[int]:
    """Of `Database.unfinished`, those that have work left or that GitHub describes otherwise."""
    heads = hub.open_heads() if any(row.phase == "open" for row in rows) else {}
    return [row.number for row in rows if row.busy or (row.phase == "open" and heads.get(row.number) != row.head)]


def drift_due(database: Database) -> list[Site]:
    return database.sites(tables.repositories.c.drift_due <= time.time())
