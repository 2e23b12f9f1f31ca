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
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from ghapp.engine.processes import reaper
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.model.errors import PlanpostError

# In an environment value, stands for the child's own process id. No real value can hold a NUL.
OWN_PID = "\0pid\0"

_LAUNCHER = Path(__file__).with_name("launcher.py")
_GRACE = 3.0  # seconds between SIGINT and SIGKILL, for a command that changes nothing
_TICK = 0.1

Stop = Literal["timeout", "cancel"]


@dataclass(frozen=True, kw_only=True)
class Command:
    argv: Sequence[str]
    cwd: Path
    environment: Mapping[str, str]
    sandbox: Sandbox | None = None
    durable: bool = False  # it may be changing state: it is never killed, and it outlives this process
    holds: Sequence[int] = ()  # descriptors of locks that must last as long as it does


@dataclass(frozen=True)
class Finished:
    code: int  # negative for a signal
    stdout: bytes
    stderr: str
    stopped: Stop | None = None


class Child:
    def __init__(self, command: Command, stdin: IO[bytes] | int, stdout: IO[bytes] | int, stderr: IO[bytes]) -> None:
        self._durable = command.durable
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
    on_line: Callable[[bytes], None] | None = None,
    stdin: bytes = b"",
) -> Finished:
    """Runs a command to its end. Output goes to files in `spool`, since a closed pipe would kill an apply."""
    with ExitStack() as files:
        given = files.enter_context(tempfile.TemporaryFile(dir=spool))
        given.write(stdin)
        given.seek(0)
        # Only a durable command's files have names: they are all that tells how it went, if this process dies.
        create = tempfile.NamedTemporaryFile if command.durable else tempfile.TemporaryFile
        out, err = (files.enter_context(create(dir=spool, suffix=suffix)) for suffix in (".stdout", ".stderr"))
        tail = _Tail(out, on_line)
        child = Child(command, given, out, err)
        try:
            stopped = _watch(child.process, command.durable, time.monotonic() + timeout, cancel, tail)
        finally:
            child.end()
        tail.read(last=True)
        err.seek(0)
        return Finished(child.process.returncode, bytes(tail.data), err.read().decode(errors="replace"), stopped)


def _watch(
    process: "subprocess.Popen[bytes]", durable: bool, deadline: float, cancel: threading.Event | None, tail: "_Tail"
) -> Stop | None:
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    stopped: Stop | None = None
    try:
        while waiter.is_alive():
            waiter.join(_TICK)
            tail.read()
            overdue = time.monotonic() > deadline
            if stopped is None and waiter.is_alive() and (overdue or (cancel and cancel.is_set())):
                stopped, deadline = "timeout" if overdue else "cancel", time.monotonic() + _GRACE
                process.send_signal(signal.SIGINT)
            elif overdue and not durable:
                break
    except BaseException:
        if stopped is None:  # a second SIGINT would make the engine abandon work in flight
            process.send_signal(signal.SIGINT)
        raise
    return stopped


class _Tail:
    """Follows a file that a child is writing."""

    def __init__(self, file: IO[bytes], on_line: Callable[[bytes], None] | None) -> None:
        self._file, self._on_line = file, on_line
        self.data = bytearray()
        self._told = 0

    def read(self, last: bool = False) -> None:
        while chunk := os.pread(self._file.fileno(), 1 << 20, len(self.data)):
            self.data += chunk
        if self._on_line:
            end = len(self.data) if last else max(self._told, self.data.rfind(b"\n", self._told) + 1)
            lines, self._told = bytes(self.data[self._told : end]).splitlines(), end
            for line in lines:
                self._on_line(line)
