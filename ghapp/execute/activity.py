"""Follows the engine's events, which feed the log, the progress display and the trace alike."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from ghapp.engine.events import OVERLONG
from ghapp.execute.tracing.spans import Span
from ghapp.model.changes import Changes, ResourceChange
from ghapp.model.report import Progress
from ghapp.plan.redaction.redactor import Redactor

_ID = re.compile(r" \[\w+=.*\]$", re.DOTALL)  # a resource's id can be, or hold, a secret
_UNLOGGED = ("diagnostic", "outputs", "version", "planned_change", "resource_drift")
_TICK = 1.0
_MOST_WITHHELD = 4 << 20  # characters


class Activity:
    """One run of the engine. `planned` is given for an apply."""

    def __init__(
        self, redactor: Redactor, span: Span, log: Callable[[str], None], planned: Changes | None = None
    ) -> None:
        self._redactor, self._span, self._log = redactor, span, log
        self._left: Counter[str] = Counter()
        for resource in planned.resources if planned else ():
            self._left[resource.address] += _steps(resource)
        self._total = len(+self._left)
        self._done: list[str] = []
        self._failed: dict[str, None] = {}
        self._running: dict[tuple[str, str], tuple[float, Span]] = {}  # by address and action
        self._provisioners: dict[str, Span] = {}
        self._lock = threading.Lock()
        self.withheld: list[str] = []  # provisioners' output, unredacted: it may show a secret that is only now made
        self._room = _MOST_WITHHELD

    def follow(self, event: dict[str, Any]) -> None:
        kind, hook, message = event["type"], event.get("hook") or {}, str(event.get("@message", ""))
        if kind == "provision_progress":
            self._withhold(message, len(message))
        elif kind == OVERLONG:  # it may have announced a command, from which redaction learns what its output hides
            self._withhold(message, _MOST_WITHHELD)
        elif kind not in _UNLOGGED:
            self._log(self._redactor.text(_ID.sub("", message)))
        if "resource" not in hook:
            return
        address = self._redactor.address(hook["resource"]["addr"])
        with self._lock:
            if kind == "apply_start":
                self._start(address, hook, _moment(event))
            elif kind in ("apply_complete", "apply_errored"):
                self._finish(address, hook["action"], kind == "apply_complete", _moment(event))
            elif kind == "provision_start":
                self._start_provisioner(address, hook["provisioner"], _moment(event))
            elif kind in ("provision_complete", "provision_errored"):
                failure = None if kind == "provision_complete" else "The provisioner failed"
                _end(self._provisioners.pop(address, Span()), failure, _moment(event))

    def _withhold(self, message: str, cost: int) -> None:
        if self._room > 0:
            self._room -= cost
            self.withheld.append(message if self._room > 0 else "Any further output of provisioners is left out.")

    def _start(self, address: str, hook: dict[str, Any], at: int | None) -> None:
        attributes = {
            "planpost.resource.address": address,
            "planpost.resource.type": hook["resource"]["resource_type"],
            "planpost.resource.action": hook["action"],
        }
        span = self._span.child(f"{hook['action']} {address}", attributes, at)
        self._running[address, hook["action"]] = time.monotonic(), span

    def _finish(self, address: str, action: str, succeeded: bool, at: int | None) -> None:
        _, span = self._running.pop((address, action), (0, Span()))
        _end(span, None if succeeded else f"Could not {action} {address}", at)
        if not succeeded:
            self._failed[address] = None
        elif self._left[address]:
            self._left[address] -= 1
            if not self._left[address]:
                self._done.append(address)

    def _start_provisioner(self, address: str, name: str, at: int | None) -> None:
        parent = next((span for (running, _), (_, span) in self._running.items() if running == address), self._span)
        self._provisioners[address] = parent.child(f"provisioner {name}", {"planpost.resource.address": address}, at)

    def close(self) -> None:
        """What is still running when the engine has gone never finished."""
        with self._lock:
            for span in self._provisioners.values():
                _end(span, "Interrupted", None)
            for address, action in list(self._running):
                self._finish(address, action, succeeded=False, at=None)

    def progress(self) -> Progress:
        now = time.monotonic()
        with self._lock:
            in_flight = {address: int(now - started) for (address, _), (started, _) in self._running.items()}
            return Progress(total=self._total, done=tuple(self._done), failed=tuple(self._failed), in_flight=in_flight)

    @contextmanager
    def reporting(self, report: Callable[[Progress], None]) -> Iterator[None]:
        """Reports by our own clock, because OpenTofu tells of a long operation only once."""
        over = threading.Event()

        def tick() -> None:
            while not over.wait(_TICK):
                report(self.progress())

        report(self.progress())
        clock = threading.Thread(target=tick, name="progress", daemon=True)
        clock.start()
        try:
            yield
        finally:
            over.set()
            clock.join()


def _steps(resource: ResourceChange) -> int:
    """How many operations the engine will announce. Moves, imports and forgets have none."""
    implied = ("delete", "create") if resource.action == "replace" else (resource.action,)
    return sum(step in ("create", "update", "delete") for step in resource.steps or implied)


def _moment(event: dict[str, Any]) -> int | None:
    stamp = event.get("@timestamp")
    return int(datetime.fromisoformat(stamp).timestamp() * 1e9) if stamp else None


def _end(span: Span, failure: str | None, at: int | None) -> None:
    if failure:
        span.fail(failure)
    span.end(at)
