"""How many components this process works on at once."""

import os
import threading
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path

from ghapp.engine.processes import memory
from ghapp.engine.processes.environment import whole_number
from ghapp.model.errors import Cancelled

_MEMORY_PER_RUN = 600 << 20  # the plain engine with one large provider
_TICK = 0.1


class Slots:
    """A counting semaphore that serves first the run with the fewest slots, then the one served longest ago."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._lock = threading.Lock()
        self._held: Counter[Hashable] = Counter()
        self._served: dict[Hashable, int] = {}
        self._turns = 0
        self._waiting: dict[Hashable, deque[threading.Condition]] = {}  # by run, in order of arrival

    @contextmanager
    def take(self, run: Hashable, cancel: threading.Event | None = None) -> Iterator[None]:
        self._acquire(run, cancel)
        try:
            yield
        finally:
            with self._lock:
                self._held -= Counter([run])
                self._tidy(run)

    def _acquire(self, run: Hashable, cancel: threading.Event | None) -> None:
        turn = threading.Condition(self._lock)
        with self._lock:
            queue = self._waiting.setdefault(run, deque())
            queue.append(turn)
            try:
                # Only the first of each run is ever woken, so a wide run costs no more for each of its components.
                while queue[0] is not turn:
                    turn.wait()
                while not (cancel and cancel.is_set()):
                    if self._held.total() < self.size and run == min(self._waiting, key=self._rank):
                        self._held[run] += 1
                        self._turns += 1
                        self._served[run] = self._turns
                        return
                    turn.wait(_TICK if cancel else None)
                raise Cancelled
            finally:
                queue.remove(turn)
                if not queue:
                    del self._waiting[run]
                self._tidy(run)

    def _rank(self, run: Hashable) -> tuple[int, int]:
        return self._held[run], self._served.get(run, 0)

    def _tidy(self, run: Hashable) -> None:
        if run not in self._held and run not in self._waiting:
            self._served.pop(run, None)
        for queue in self._waiting.values():
            queue[0].notify()


def slot(run: Hashable, applying: bool = False, cancel: threading.Event | None = None) -> AbstractContextManager[None]:
    """Waits for room to work on one component of `run`. Raises `Cancelled` if `cancel` is set first.

    Applies have slots of their own, so that those which last for hours hold up no plan.
    """
    with _first_use:
        plans, applies = _pools()
    return (applies if applying else plans).take(run, cancel)


_first_use = threading.Lock()


@cache
def _pools() -> tuple[Slots, Slots]:
    plans, applies = (
        Slots(whole_number("PLANPOST_PARALLELISM", size, least=1)) for size in sizes(_cores(), memory.total())
    )
    return plans, applies


def sizes(cores: int, memory: int) -> tuple[int, int]:
    """Plans are bound by the processor, with one more to fill its waits. Applies mostly wait, so memory binds them."""
    fit = memory // _MEMORY_PER_RUN
    plans = max(1, min(cores + 1, fit * 2 // 3))
    return plans, max(1, min(cores * 4, fit - plans))


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, -(-quota // period))
    return cores
