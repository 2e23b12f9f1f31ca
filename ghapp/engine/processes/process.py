"""Child processes: each in its own session, writing to files, and stopped by one SIGINT."""

import marshal
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

from ghapp.engine.processes import memory, reaper
from ghapp.engine.processes.limits import Limit
from ghapp.engine.processes.output import Line, Output
from ghapp.engine.processes.pipes import pipes
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.model.errors import PlanpostError

# In an environment value, stands for the child's own process id. No real value can hold a NUL.
OWN_PID = "\0pid\0"

_LAUNCHER = Path(__file__).with_name("launcher.py")
_GRACE = 3.0  # seconds between SIGINT and SIGKILL, for a command that changes nothing
_TICK = 0.1

Stop = Literal["timeout", "cancel"] | Limit
# Of each stream, the first lines or the last. With "all", a command that succeeds has its standard output read whole.
Keep = Literal["start", "end", "all"]


@dataclass(frozen=True, kw_only=True)
class Command:
    argv: Sequence[str]
    cwd: Path
    environment: Mapping[str, str]
    sandbox: Sandbox | None = None
    durable: bool = False  # it may be changing state: it is never killed, and it outlives this process
    holds: Sequence[int] = ()  # descriptors of locks that must last as long as it does
    family: set[int] = field(default_factory=set)  # the running children whose memory counts with its own


@dataclass(frozen=True, kw_only=True)
class Launch:
    """The circumstances of a command that is not the engine's."""

    environment: Mapping[str, str]
    sandbox: Sandbox | None
    spool: Path  # closed to the sandbox
    timeout: float
    cancel: threading.Event | None = None


@dataclass(frozen=True)
class Finished:
    code: int  # negative for a signal
    stdout: bytes
    stderr: str
    stopped: Stop | None = None
    cut: bool = False  # it printed more than this


class Child:
    def __init__(
        self, command: Command, stdin: IO[bytes] | int, stdout: IO[bytes] | int, stderr: IO[bytes] | int
    ) -> None:
        self._durable, self._family = command.durable, command.family
        program = _locate(command)
        with ExitStack() as descriptors:
            ruleset = command.sandbox.ruleset() if command.sandbox else None
            inherited = [] if ruleset is None else [ruleset]
            reader, writer = os.pipe()
            orders = descriptors.enter_context(os.fdopen(writer, "wb"))
            inherited.append(reader)
            try:
                self.process = subprocess.Popen(
                    [sys.executable, "-I", "-S", _LAUNCHER, str(reader)],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=command.cwd,
                    env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                    pass_fds=(*inherited, *command.holds),
                    start_new_session=True,
                )
            finally:
                for descriptor in inherited:
                    os.close(descriptor)
            if not command.durable:
                reaper.watch(self.process.pid)
                memory.make_expendable(self.process.pid)
                self._family.add(self.process.pid)
            pid = str(self.process.pid)
            environment = {**command.environment, "PWD": str(command.cwd)}
            encoded = {os.fsencode(name): os.fsencode(text.replace(OWN_PID, pid)) for name, text in environment.items()}
            orders.write(marshal.dumps((os.fsencode(program), [*map(os.fsencode, command.argv)], encoded, ruleset)))

    def end(self) -> None:
        """Waits for a durable child. Kills any other, with all that it started."""
        if not self._durable:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            reaper.forget(self.process.pid)
            self._family.discard(self.process.pid)
        self.process.wait()


def _locate(command: Command) -> str:
    name = command.argv[0]
    search = command.environment.get("PATH", os.defpath)
    if program := shutil.which(str(command.cwd / name) if os.sep in name else name, path=search):
        return program
    raise PlanpostError(f"The program {name} was not found, or is not executable.")


def run(
    command: Command,
    *,
    spool: Path,
    timeout: float,
    cancel: threading.Event | None = None,
    on_line: Callable[[Line, Output], None] | None = None,
    stdin: bytes = b"",
    keep: Keep = "all",
    piped: bool = False,
) -> Finished:
    """Runs a command to its end. Output goes to files in `spool`, since a closed pipe would kill an apply.

    A script that opens /dev/stderr would empty such a file, so for one that is `piped` it goes there through pipes.
    """
    most_memory, most_output = Limit.on("memory"), Limit.on("output")
    with ExitStack() as files:
        given = files.enter_context(tempfile.TemporaryFile(dir=spool))
        given.write(stdin)
        given.seek(0)
        # Only a durable command's files have names: they are all that tells how it went, if this process dies.
        create = tempfile.NamedTemporaryFile if command.durable else tempfile.TemporaryFile
        out, err = (files.enter_context(create(dir=spool, suffix=suffix)) for suffix in (".stdout", ".stderr"))
        stdout, stderr = Output(out), Output(err)

        def follow() -> bool:
            if on_line:
                for line in stdout.lines():
                    on_line(line, stdout)
            return bool(on_line and stdout.unread)

        def passed() -> Limit | None:
            if command.durable:
                return None
            if most_output.is_passed_by(stdout.size + stderr.size):
                return most_output
            return most_memory if most_memory.is_passed_by(memory.used_by(command.family.copy())) else None

        with pipes(given, out, err) if piped else nullcontext((given, out, err)) as streams:
            child = Child(command, *streams)
            try:
                stopped = _watch(child.process, command.durable, time.monotonic() + timeout, cancel, follow, passed)
            finally:
                child.end()
        code = child.process.returncode
        if isinstance(stopped, Limit):
            code = code or -signal.SIGKILL  # it may have ended by itself first
        elif on_line:
            for line in stdout.remaining_lines():
                on_line(line, stdout)
        interrupted = code < 0 or stopped is not None
        printed, errors = (each.excerpt(end=keep == "end", interrupted=interrupted) for each in (stdout, stderr))
        if keep == "all" and code == 0:
            printed = stdout.read(0, stdout.size)
        cut = len(printed) + len(errors) < stdout.size + stderr.size
        return Finished(code, printed, errors.decode(errors="replace"), stopped, cut)


def _watch(
    process: "subprocess.Popen[bytes]",
    durable: bool,
    deadline: float,
    cancel: threading.Event | None,
    follow: Callable[[], bool],
    passed: Callable[[], Limit | None],
) -> Stop | None:
    """`follow` reads some output, and says whether more is waiting."""
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    stopped: Stop | None = None
    try:
        running = True
        while running:
            waiter.join(0 if follow() else _TICK)
            running = waiter.is_alive()
            if limit := passed():
                return "cancel" if stopped == "cancel" else limit  # no grace, in which it would go on growing
            overdue = time.monotonic() > deadline
            if stopped is None and running and (overdue or (cancel and cancel.is_set())):
                stopped, deadline = "timeout" if overdue else "cancel", time.monotonic() + _GRACE
                process.send_signal(signal.SIGINT)
            elif overdue and not durable:
                break
    except BaseException:
        if stopped is None:  # a second SIGINT would make the engine abandon work in flight
            process.send_signal(signal.SIGINT)
        raise
    return stopped
