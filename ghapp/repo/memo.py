"""Results worth keeping for the life of a process."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """Bounded by the weight of its results, which differ too much in size to count. Safe across threads."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._results: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], tuple[T, int]]) -> T:
        """`make` gives the result and its weight. The least recently used results go first."""
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
                known: T = self._results[key][0]
                return known
        result, weight = make()
        with self._lock:
            if key not in self._results:
                self._results[key] = result, weight
                self._room -= weight
            while self._room < 0:
                self._room += self._results.popitem(last=False)[1][1]
        return result
