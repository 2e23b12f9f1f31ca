"""Memory as proportional set size, which counts a page that several processes share once."""

import threading
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil


def megabytes(processes: Iterable[psutil.Process]) -> float:
    kilobytes = 0
    for process in processes:
        with suppress(ProcessLookupError, FileNotFoundError, PermissionError):  # it has just ended
            lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
            kilobytes += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return kilobytes / 1024


def offspring() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def peak_megabytes(work: Callable[[], object], without: Collection[psutil.Process], every: float = 0.05) -> float:
    """Of all that this process has started, but for `without`. Sampling takes processor time from the work."""
    over = threading.Event()

    def sample() -> float:
        peak = 0.0
        while not over.wait(every):
            peak = max(peak, megabytes(offspring().difference(without)))
        return peak

    with ThreadPoolExecutor(1) as pool:
        peak = pool.submit(sample)
        try:
            work()
        finally:
            over.set()
    return peak.result()
