"""Whether the machine has room for one more plan, going by what is really in use."""

import math
import os
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ghapp.engine.processes import memory

MEMORY_PER_RUN = 600 << 20  # the plain engine with one large provider

_GROWING_SECONDS = 10  # a plan this young may not have started its providers, so their memory is set aside
_SHORTEST_SAMPLE, _LONGEST_SAMPLE = 0.05, 0.5
_IDLE_CORES = 0.5
_CGROUP = Path("/sys/fs/cgroup")


class _Sample(NamedTuple):
    at: float
    idle: float  # seconds, of the cores that this process may use
    used: float  # seconds, by its container


class Headroom:
    """For one thread at a time. There is none where there is no /proc."""

    def __init__(self) -> None:
        self._admitted: deque[float] = deque()
        self._last = _Sample(0, 0, 0)

    def claim(self, *, needs_cpu: bool) -> bool:
        now = time.monotonic()
        while self._admitted and now - self._admitted[0] > _GROWING_SECONDS:
            self._admitted.popleft()
        if needs_cpu and self._idle_cores(now) < _IDLE_CORES:
            return False
        if memory.available() < (len(self._admitted) + 2) * MEMORY_PER_RUN:
            return False
        self._admitted.append(now)
        return True

    def _idle_cores(self, now: float) -> float:
        """Since it was last asked, so that each sample admits one plan at most."""
        last, seconds = self._last, now - self._last.at
        if seconds < _SHORTEST_SAMPLE:
            return 0
        self._last = new = _Sample(now, _idle_seconds(), _used_seconds())
        if seconds > _LONGEST_SAMPLE:
            return 0
        return min((new.idle - last.idle) / seconds, _quota() - (new.used - last.used) / seconds)


def cores() -> int:
    return math.ceil(min(len(_own_cores()), _quota()))


def _own_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def _quota() -> float:
    with suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        return quota / period
    return float("inf")


def _idle_seconds() -> float:
    own = {f"cpu{number}" for number in _own_cores()}
    with suppress(OSError):
        lines = (line.split(maxsplit=5) for line in Path("/proc/stat").read_text().splitlines())
        return sum(int(fields[4]) for fields in lines if fields[0] in own) / os.sysconf("SC_CLK_TCK")
    return 0


def _used_seconds() -> float:
    with suppress(OSError):
        return int((_CGROUP / "cpu.stat").read_text().split()[1]) / 1e6
    return 0
