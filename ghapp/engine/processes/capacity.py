"""How many components this process works on at once."""

import os
import threading
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

from ghapp.engine.processes import memory
from ghapp.engine.processes.environment import whole_number
from ghapp.engine.processes.headroom import MEMORY_PER_RUN, Headroom, cores
from ghapp.model.errors import Cancelled

_MOST_AT_ONCE = 64
_TICK = 0.05


class Slots:
    """A counting semaphore that serves first the run with the fewest slots, then the one served longest ago.

    It goes past its size for as long as there is `headroom`.
    """

    def __init__(self, size: int, headroom: Headroom | None = None) -> None:
        self.size, self._headroom = size, headroom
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
                    if run == min(self._waiting, key=self._rank) and self._has_room_for(run):
                        self._held[run] += 1
                        self._turns += 1
                        self._served[run] = self._turns
                        return
                    turn.wait(_TICK if cancel or self._headroom else None)
                raise Cancelled
            finally:
                queue.remove(turn)
                if not queue:
                    del self._waiting[run]
                self._tidy(run)

    @property
    def expected(self) -> int:
        """Those at work, and as many of the waiting as could soon join them."""
        with self._lock:
            held = self._held.total()
            return held + min(sum(map(len, self._waiting.values())), held if self._headroom else self.size - held)

    def _has_room_for(self, run: Hashable) -> bool:
        """A run with nothing at work gets a slot while memory lasts, so plans that hang or spin starve nobody."""
        held, is_at_work = self._held.total(), run in self._held
        if held < self.size or not self._headroom:
            return held < self.size
        return (held < _MOST_AT_ONCE or not is_at_work) and self._headroom.claim(needs_cpu=is_at_work)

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
    if os.environ.get("PLANPOST_PARALLELISM", "").strip():
        fixed = whole_number("PLANPOST_PARALLELISM", 1, least=1)
        return Slots(fixed), Slots(fixed)
    plans, applies = sizes(cores(), memory.total())
    return Slots(plans, Headroom()), Slots(applies)


def expected_plans() -> int:
    """How many plans may soon be running. An apply begins with one."""
    return sum(pool.expected for pool in _pools())


def sizes(cores: int, memory: int) -> tuple[int, int]:
    """The plans that always have room: one more than the cores. Applies mostly wait, so memory binds them."""
    fit = memory // MEMORY_PER_RUN
    plans = max(1, min(cores + 1, fit * 2 // 3))
    return plans, max(1, min(cores * 4, fit - plans))
