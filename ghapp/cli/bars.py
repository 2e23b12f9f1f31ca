"""A line for each component at work, redrawn in place."""

import threading
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from ghapp.cli.live import Display, activity
from ghapp.model.report import ComponentReport
from ghapp.render.escaping import printable


class Bars(Display):
    def __init__(self, verbose: bool) -> None:
        super().__init__(verbose)
        self._console = Console(stderr=True)
        self._spinner = Spinner("dots")
        self._working: dict[str, ComponentReport] = {}
        self._latest: dict[str, str] = {}  # the last line of each component's log
        self._live: Live | None = None
        self._held: list[str] | None = None  # lines that came while a question was open

    def update(self, report: ComponentReport) -> None:
        with self._lock:
            if report.status in ("planning", "applying"):
                self._working[report.name] = report
            else:
                self._working.pop(report.name, None)
                self._latest.pop(report.name, None)
                super().update(report)
            self._redraw()

    def log(self, name: str, line: str) -> None:
        if name in self._working:
            self._latest[name] = line
        super().log(name, line)

    def say(self, line: str) -> None:
        with self._lock, suppress(OSError, RuntimeError):
            if self._held is None:
                self._console.print(Text(printable(line), "dim"), soft_wrap=True)
            else:
                self._held.append(line)

    def ask(self, subject: str, question: str, cancel: threading.Event) -> str | None:
        with self._lock:
            self._held = []
            self._redraw()
        try:
            return super().ask(subject, question, cancel)
        finally:
            with self._lock:
                held, self._held = self._held, None
                for line in held:
                    self.say(line)
                self._redraw()

    def close(self) -> None:
        with self._lock:
            self._working.clear()
            self._redraw()

    def _redraw(self) -> None:
        wanted = bool(self._working) and self._held is None
        with suppress(OSError):
            if wanted and self._live is None:
                self._live = Live(
                    console=self._console, get_renderable=self._table, transient=True, redirect_stdout=False
                )
                self._live.start(refresh=True)
            elif self._live and not wanted:
                live, self._live = self._live, None
                live.stop()

    def _table(self) -> Table:
        table = Table.grid(padding=(0, 1), expand=True)
        for ratio in (None, None, None, 1):
            table.add_column(no_wrap=True, ratio=ratio)
        for name, report in list(self._working.items()):
            bar: ProgressBar | str = ""
            doing = self._latest.get(name, "planning")
            if progress := report.progress:
                bar = ProgressBar(progress.total or 1, len(progress.done), width=20)
                busy = progress.in_flight or len(progress.done) < progress.total
                doing = activity(report) if busy else doing
            table.add_row(self._spinner, Text(printable(name), "bold"), bar, Text(printable(doing)))
        return table
