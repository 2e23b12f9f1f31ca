"""The Flask app: the webhook, health and metrics."""

import hmac
import json
import logging
from collections.abc import Iterator
from hashlib import sha256
from urllib.parse import parse_qs

from flask import Flask, Response, request
from msgspec.structs import replace
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from ghapp.server import logs, pages
from ghapp.server.jobs.job import jobs_for
from ghapp.server.jobs.queue import Queue
from ghapp.server.settings import Settings
from ghapp.server.setup.manifest import WEBHOOK_PATH
from ghapp.server.startup import open_database
from ghapp.store.sql import tables
from ghapp.store.sql.database import Database, Site

log = logging.getLogger(__name__)

LARGEST_BODY = 25 * 1024 * 1024  # GitHub sends nothing larger
COUNTERS = {
    "jobs": ("outcome", "Jobs run"),
    "job_seconds": ("kind", "Seconds spent in jobs"),
    "results": ("status", "Plans and applies of one component"),
    "relay": ("outcome", "Plans that used the schema relay, or fell back to the plain engine"),
}


def create_app(settings: Settings) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_BODY
    database = open_database(settings)
    queue = Queue(database)
    registry = CollectorRegistry()
    registry.register(StoreMetrics(database, queue))

    @app.post(WEBHOOK_PATH)
    def webhook() -> Response:
        delivery = request.headers.get("X-GitHub-Delivery", "")
        with logs.about(delivery=delivery[:100]):
            return _receive(settings, queue, delivery)

    @app.get("/healthz")
    def health() -> Response:
        database.mark("key")
        return _plain(200, "ok")

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

    @app.errorhandler(SQLAlchemyError)
    def unavailable(error: SQLAlchemyError) -> Response:
        log.error("The database failed: %s", getattr(error, "orig", error))
        return _plain(503, "The database is not available.")

    pages.register(app, settings, database)
    return app


def _receive(settings: Settings, queue: Queue, delivery: str) -> Response:
    body = request.get_data()
    expected = "sha256=" + hmac.new(settings.webhook_secret.encode(), body, sha256).hexdigest()
    if not hmac.compare_digest(expected.encode(), request.headers.get("X-Hub-Signature-256", "").encode()):
        return _plain(401, "The signature does not match PLANPOST_WEBHOOK_SECRET.")
    event = request.headers.get("X-GitHub-Event", "")
    try:
        form = request.mimetype == "application/x-www-form-urlencoded"
        payload = json.loads(parse_qs(body.decode())["payload"][0] if form else body)
        if "repository" not in payload or "installation" not in payload:
            return _plain(202, "Nothing to do.")
        site = Site(payload["repository"]["id"], payload["repository"]["full_name"], payload["installation"]["id"])
        if not settings.serves(site.name):
            log.info("Ignored %s, which is not in PLANPOST_REPOSITORIES", site.name)
            return _plain(202, "This repository is not in PLANPOST_REPOSITORIES.")
        jobs = jobs_for(event, payload, site, settings.app_id)
    except (ValueError, LookupError, TypeError):
        return _plain(400, "The body is not a webhook of that event.")
    if not jobs:
        return _plain(202, "Nothing to do.")
    queue.add([replace(job, delivery=delivery) for job in jobs], once=delivery or None)
    log.info("Stored %s for %s", event, site.name)
    return _plain(202, "Stored.")


def _plain(status: int, text: str) -> Response:
    return Response(f"{text}\n", status, mimetype="text/plain")


class StoreMetrics(Collector):
    def __init__(self, database: Database, queue: Queue) -> None:
        self._database, self._queue = database, queue

    def collect(self) -> Iterator[Metric]:
        rows = self._database.rows(select(tables.counters))
        for name, (label, description) in COUNTERS.items():
            family = CounterMetricFamily(f"planpost_{name}", description, labels=[label])
            for row in (row for row in rows if row.name == name):
                family.add_metric([row.label], row.value)
            yield family
        yield GaugeMetricFamily("planpost_queued_jobs", "Jobs waiting or running", self._queue.depth())
        for name, description, column in (
            ("workers", "Workers not known to be dead", tables.workers.c.id),
            ("holds", "Components held", tables.states.c.holder),
        ):
            [(count,)] = self._database.rows(select(func.count(column)))
            yield GaugeMetricFamily(f"planpost_{name}", description, count)
