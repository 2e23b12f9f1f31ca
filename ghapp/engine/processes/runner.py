"""Runs the engine's commands under one environment, sandbox and set of limits."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ghapp.engine import events
from ghapp.engine.events import EngineError, Event, RawDiagnostic
from ghapp.engine.install import TITLES, Engine
from ghapp.engine.processes import process
from ghapp.engine.processes.limits import Limit
from ghapp.engine.processes.output import Line, Output
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.engine.processes.stream import Stream
from ghapp.model.errors import Cancelled

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    finished: process.Finished
    diagnostics: list[RawDiagnostic]  # has an error whenever the command failed
    left_out: int = 0  # bytes of diagnostics
    state_dump: bytes | None = None

    @property
    def ok(self) -> bool:
        return self.finished.code == 0

    def checked(self) -> bytes:
        if not self.ok:
            raise EngineError(self.diagnostics)
        return self.finished.stdout

    def document(self) -> bytes:
        """The JSON that the command printed, without any warning before it. Empty if it printed none."""
        printed = self.checked()
        if printed.startswith(b"{"):
            return printed
        _, brace, rest = printed.partition(b"\n{")
        return brace[1:] + rest


@dataclass(frozen=True, kw_only=True)
class Runner:
    engine: Engine
    environment: Mapping[str, str]
    sandbox: Sandbox | None
    spool: Path  # for output files; closed to the sandbox
    timeout: float
    cancel: threading.Event | None = None
    on_event: Callable[[Event], None] | None = None
    on_log: Callable[[str], None] | None = None
    holds: tuple[int, ...] = ()
    family: set[int] = field(default_factory=set)  # shared with its copies, so that the relay's providers count too

    def plus(
        self, environment: Mapping[str, str] = {}, read: Iterable[Path] = (), write: Iterable[Path] = ()
    ) -> "Runner":
        sandbox = self.sandbox and self.sandbox.plus(read, write)
        return replace(self, environment={**self.environment, **environment}, sandbox=sandbox)

    def command(self, argv: Sequence[str], cwd: Path, durable: bool = False) -> process.Command:
        return process.Command(
            argv=argv,
            cwd=cwd,
            environment=self.environment,
            sandbox=self.sandbox,
            durable=durable,
            holds=self.holds if durable else (),
            family=self.family,
        )

    def launch(self) -> process.Launch:
        return process.Launch(
            environment=self.environment,
            sandbox=self.sandbox,
            spool=self.spool,
            timeout=self.timeout,
            cancel=self.cancel,
        )

    def init(self, cwd: Path, *arguments: str) -> Result:
        streams = self.engine.since(opentofu="1.7", terraform="1.9")
        output = ("-json",) if streams else ()
        # Progress is about plans and applies, and init's log speaks of a lock file that the user never sees.
        quiet = replace(self, on_event=None, on_log=None)
        return quiet.run(cwd, "init", "-input=false", "-no-color", *output, *arguments, stream=streams)

    def run(
        self, cwd: Path, *arguments: str, stream: bool = False, durable: bool = False, stdin: bytes = b""
    ) -> Result:
        """Raises `Cancelled` when cancelled, unless `durable`: what such a command did must still be reported."""
        if self.cancel and self.cancel.is_set():
            raise Cancelled
        kept = Stream(durable)
        finished = process.run(
            self.command([str(self.engine.path), *arguments], cwd, durable),
            spool=self.spool,
            timeout=self.timeout,
            cancel=self.cancel,
            on_line=partial(self._follow, kept) if stream else None,
            stdin=stdin,
            keep="start" if stream else "all",
        )
        if finished.stopped == "cancel" and not durable:
            raise Cancelled
        name = f"{TITLES[self.engine.name]}'s {arguments[0]}"
        diagnostics = self.explained(name, finished, kept.diagnostics) if finished.code else kept.diagnostics
        return Result(finished, diagnostics, kept.left_out, kept.state_dump)

    def _follow(self, kept: Stream, line: Line, output: Output) -> None:
        event = kept.take(line, output)
        try:
            if self.on_event and event and "type" in event:
                self.on_event(event)
            if self.on_log:
                self.on_log(str(event.get("@message", "")) if event else line.start.decode(errors="replace"))
        except Exception:  # a broken progress display is no reason to interrupt an apply
            _log.exception("Could not report the engine's progress")

    def explained(self, name: str, finished: process.Finished, streamed: list[RawDiagnostic]) -> list[RawDiagnostic]:
        if finished.stopped == "timeout":
            detail = f"{name} was interrupted after {self.timeout:g} seconds. Raise `timeout` if it needs longer."
            return [events.error("Time limit reached", detail), *streamed]
        if isinstance(limit := finished.stopped, Limit):
            detail = (
                f"{name} was stopped at {limit.megabytes} MB of {limit.resource}. "
                f"Split the component, or raise `{limit.setting}` where Planpost runs."
            )
            return [events.error(f"{limit.resource.capitalize()} limit reached", detail), *streamed]
        if finished.stopped == "cancel":
            return [events.error("Interrupted", f"{name} was asked to stop before it had finished."), *streamed]
        if events.errors(streamed):
            return streamed
        lines = [line for line in map(events.parse, finished.stdout.splitlines()) if line]
        text = "\n".join([finished.stderr, *(str(line["@message"]) for line in lines if line.get("@level") == "error")])
        return streamed + (events.errors_in_text(text) or [events.unexplained(name, finished.code, text)])
