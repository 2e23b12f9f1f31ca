"""Time at GitHub's resolution of one second."""

import threading
import time
from datetime import UTC, datetime


class Clock:
    """Never goes back, and runs ahead of real time so that nobody has to sleep to act in a later second."""

    def __init__(self) -> None:
        self._latest = 0
        self._lock = threading.Lock()

    def now(self) -> int:
        return self.advance(0)

    def advance(self, seconds: int = 1) -> int:
        with self._lock:
            self._latest = max(self._latest + seconds, int(time.time()))
            return self._latest

    def stamp(self, login: str) -> int:
        """When an act happens: a person's is later than everything before it, a bot's may share a second."""
        return self.now() if login.endswith("[bot]") else self.advance()


def iso(moment: float | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
