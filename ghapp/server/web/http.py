"""Runs a Flask app under gunicorn."""

from collections.abc import Callable

from flask import Flask
from gunicorn.app.base import BaseApplication


class Gunicorn(BaseApplication):
    def __init__(self, create: Callable[[], Flask], bind: str, when_ready: Callable[[], object] = lambda: None) -> None:
        self._create = create
        self._options = {
            "bind": bind,
            "workers": 1,  # the webhook only verifies and stores; more machines, not more processes, add capacity
            "threads": 16,
            "graceful_timeout": 10,
            "control_socket_disable": True,
            "loglevel": "warning",
            "when_ready": lambda arbiter: when_ready(),
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:  # type: ignore[override]  # the stubs describe WSGI more narrowly than Flask does
        return self._create()
