"""Progress, on standard error: plain lines for a log, or bars for a terminal."""

import os
import select
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ghapp.model.report import ComponentReport, Progress
from ghapp.render.escaping import printable

_QUIET = 10  # seconds between two lines about one apply
_NAMED = 3  # resources in flight


class Display:
    """Safe to use from any thread. A closed terminal or pipe never stops a run."""

    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._lock = threading.RLock()
        self._told: dict[str, float] = {}

    def update(self, report: ComponentReport) -> None:
        if report.status == "applying" and report.progress:
            if time.monotonic() >= self._told.get(report.name, 0):
                self._told[report.name] = time.monotonic() + _QUIET
                self.say(f"{report.name}: {activity(report)}")
        else:
            self.say(f"{report.name}: {report.status}")

    def log(self, name: str, line: str) -> None:
        if self._verbose:
            self.say(f"{name} | {line}")

    def say(self, line: str) -> None:
        self.write(printable(line) + "\n")

    def write(self, text: str) -> None:
        with self._lock, suppress(OSError, RuntimeError):  # a signal's handler may interrupt another write
            sys.stderr.write(text)
            sys.stderr.flush()

    def close(self) -> None:
        pass

    def ask(self, subject: str, question: str, cancel: threading.Event) -> str | None:
        """None when the input has ended, or the run is cancelled."""
        self.write(f"{subject}\n{question} ")
        answer = b""
        while not answer.endswith(b"\n"):
            if cancel.is_set() or sys.stdin is None:
                return None
            if select.select([sys.stdin], [], [], 0.1)[0]:
                if not (byte := os.read(sys.stdin.fileno(), 1)):  # no more: the next line answers the next question
                    break
                answer += byte
        if not (sys.stdin.isatty() and answer.endswith(b"\n")):
            self.write("\n")
        return answer.decode(errors="replace").strip() if answer else None


def activity(report: ComponentReport) -> str:
    progress = report.progress or Progress(total=0)
    longest = sorted(progress.in_flight.items(), key=lambda each: -each[1])
    parts = [f"{'destroying' if report.destroy else 'applying'}, {len(progress.done)} of {progress.total} done"]
    parts += [f"{len(progress.failed)} failed"] if progress.failed else []
    parts += [f"{address} ({seconds} s)" for address, seconds in longest[:_NAMED]]
    parts += [f"and {len(longest) - _NAMED} more"] if len(longest) > _NAMED else []
    return ", ".join(parts)


@contextmanager
def display(verbose: bool) -> Iterator[Display]:
    shown = Display(verbose)
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from ghapp.cli.bars import Bars

        shown = Bars(verbose)
    try:
        yield shown
    finally:
        shown.close()
