"""State that the backend would not take. After such an apply, it is the only record of what exists."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from ghapp.engine.files import read_regular

ERRORED = "errored.tfstate"


class _Dump(msgspec.Struct):
    state: dict[str, msgspec.Raw]


@contextmanager
def room_for_errored_state(root: Path) -> Iterator[None]:
    """Moves an earlier file aside, since the engine would overwrite it, and back if no new one takes its name."""
    file, aside = root / ERRORED, root / f"errored.{time.time_ns()}.tfstate"
    earlier = os.path.lexists(file)
    if earlier:
        file.rename(aside)
    try:
        yield
    finally:
        if earlier and not os.path.lexists(file):
            aside.rename(file)


def errored_state(root: Path, dump: bytes | None) -> bytes | None:
    """An engine that cannot write the file either, as on a full disk, prints the state among its events."""
    with suppress(ValueError):
        return msgspec.json.encode(msgspec.json.decode(dump or b"", type=_Dump).state)
    return read_regular(root / ERRORED)
