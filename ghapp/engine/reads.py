"""How many resources each plan reads at once. Clouds throttle, so a process's plans share one budget."""

import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ghapp.engine.events import RawDiagnostic, errors

FEWEST = 5

_IN_FLIGHT, _MOST = 150, 50
_ENGINE_DEFAULT = 10
_BACK_OFF_SECONDS = 600
_THROTTLED = re.compile(
    r"throttl|too ?many ?requests|(?:rate|request)[ _]?(?:limit)?[ _]?exceeded|SlowDown|(?:status ?code|error)\W+429\b",
    re.IGNORECASE,
)


class Budget:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_flight = 0
        self._wary_until = 0.0

    @contextmanager
    def share(self, plans: int) -> Iterator[int]:
        """`plans` is how many are expected to run beside one another. None ever waits for its share."""
        with self._lock:
            most = _ENGINE_DEFAULT if time.monotonic() < self._wary_until else _MOST
            reads = max(FEWEST, min(most, _IN_FLIGHT // max(plans, 1), _IN_FLIGHT - self._in_flight))
            self._in_flight += reads
        try:
            yield reads
        finally:
            with self._lock:
                self._in_flight -= reads

    def back_off(self) -> None:
        self._wary_until = time.monotonic() + _BACK_OFF_SECONDS


def is_throttled(diagnostics: Iterable[RawDiagnostic]) -> bool:
    return any(_THROTTLED.search(f"{each['summary']} {each['detail']}") for each in errors(diagnostics))


budget = Budget()
