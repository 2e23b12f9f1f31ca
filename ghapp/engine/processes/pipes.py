"""Pipes between a child and the files that hold its input and its output."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

_LAST_WORDS = 1.0  # seconds, for which something that the child left running may hold a pipe open


@contextmanager
def pipes(stdin: IO[bytes], stdout: IO[bytes], stderr: IO[bytes]) -> Iterator[tuple[int, int, int]]:
    """The child's three ends. Leave this once it has ended."""
    (given, giving), (reading, out), (reading_errors, errors) = os.pipe(), os.pipe(), os.pipe()
    ways = (
        (os.dup(stdin.fileno()), giving),
        (reading, os.dup(stdout.fileno())),
        (reading_errors, os.dup(stderr.fileno())),
    )
    copiers = [threading.Thread(target=_copy, args=way, daemon=True) for way in ways]
    for each in copiers:
        each.start()
    try:
        yield given, out, errors
    finally:
        for descriptor in (given, out, errors):
            os.close(descriptor)
        for each in copiers[1:]:
            each.join(_LAST_WORDS)


def _copy(source: int, destination: int) -> None:
    with suppress(OSError), open(source, "rb", buffering=0) as reader, open(destination, "wb") as writer:
        while data := reader.read(1 << 16):
            writer.write(data)
            writer.flush()
