"""Private directories whose paths are short enough for Unix sockets."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ghapp.engine.cache import remove

_LONGEST_PARENT = 60  # of the 103 bytes that a socket's path may have


@contextmanager
def socket_directory() -> Iterator[Path]:
    parent = Path(tempfile.gettempdir()).resolve()
    folder = tempfile.mkdtemp(prefix="planpost-", dir=parent if len(bytes(parent)) <= _LONGEST_PARENT else "/tmp")
    try:
        yield Path(folder).resolve()
    finally:
        remove(Path(folder))
