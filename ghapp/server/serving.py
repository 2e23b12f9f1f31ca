"""`planpost serve`: gunicorn, with a worker beside it unless asked otherwise."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from functools import partial

from ghapp.model.errors import PlanpostError
from ghapp.server import isolation, logs, startup
from ghapp.server.jobs.worker import Worker
from ghapp.server.settings import Settings
from ghapp.server.web.app import create_app
from ghapp.server.web.http import Gunicorn

log = logging.getLogger(__name__)


def serve(settings: Settings, *, web_only: bool) -> None:
    if not web_only:
        isolation.check(settings)
    logs.configure()
    startup.prepare(settings)
    if web_only:
        _run_web(settings, lambda: None)
        return
    # Forked before any thread starts, which also saves importing everything twice.
    processes = multiprocessing.get_context("fork")
    listening = processes.Event()
    web = processes.Process(target=_run_web, args=(settings, listening.set))
    web.start()
    try:
        while not listening.wait(0.1):
            if not web.is_alive():
                raise PlanpostError(f"PLANPOST_BIND: cannot listen on {settings.bind}.")
        Worker(settings).run(web.is_alive)
        if web.exitcode:
            raise PlanpostError("gunicorn stopped unexpectedly.")
    finally:
        web.terminate()
        web.join()


def _run_web(settings: Settings, when_ready: Callable[[], None]) -> None:
    def ready() -> None:
        log.info("Listening on %s", settings.bind)
        when_ready()

    if parent := multiprocessing.parent_process():
        threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    Gunicorn(partial(create_app, settings), settings.bind, ready).run()


def _follow(parent: multiprocessing.process.BaseProcess) -> None:
    """If the worker is killed outright, the port must not stay taken."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
