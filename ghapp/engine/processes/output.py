"""Reads a bounded part of what a child prints. Lines are kept or dropped whole: redaction would miss half a secret."""

import os
from collections.abc import Iterator
from typing import IO, NamedTuple

LONGEST_LINE = 1 << 20
_EXCERPT = 1 << 20


class Line(NamedTuple):
    start: bytes  # all of it, unless it is too long
    offset: int
    length: int

    @property
    def whole(self) -> bool:
        return len(self.start) == self.length


class Output:
    """A file that a child is writing. Reads leave its position alone, since the child shares that."""

    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor = file.fileno()
        self._line = Line(b"", 0, 0)  # the one that has not yet ended

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    @property
    def unread(self) -> int:
        return self.size - self._line.offset - self._line.length

    def read(self, offset: int, length: int) -> bytes:
        data = b""
        while len(data) < length and (more := os.pread(self._descriptor, length - len(data), offset + len(data))):
            data += more
        return data

    def lines(self) -> Iterator[Line]:
        """Those that end in the next stretch, which is short so that the child is not left unwatched."""
        start, offset, length = self._line
        *ended, rest = self.read(offset + length, min(self.unread, LONGEST_LINE)).split(b"\n")
        for piece in ended:
            yield Line((start + piece)[:LONGEST_LINE], offset, length + len(piece))
            start, offset, length = b"", offset + length + len(piece) + 1, 0
        self._line = Line((start + rest)[:LONGEST_LINE], offset, length + len(rest))

    def remaining_lines(self) -> Iterator[Line]:
        # Counted first, because something that an apply started may go on writing.
        for _ in range(0, self.unread, LONGEST_LINE):
            yield from self.lines()
        if self._line.length:
            yield self._line

    def excerpt(self, *, end: bool, interrupted: bool) -> bytes:
        """Its first lines, or its last. An interrupted child may have stopped in the middle of one."""
        size = self.size
        offset = max(0, size - _EXCERPT) if end else 0
        data = self.read(offset, min(size, _EXCERPT))
        if interrupted or offset + len(data) < size:
            data = data[: data.rfind(b"\n") + 1]
        return data.partition(b"\n")[2] if offset else data
