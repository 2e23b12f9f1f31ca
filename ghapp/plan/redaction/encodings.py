"""Undoes the encodings that a copy of a secret may be in. Decoding the text finds a copy at any offset."""

import binascii
import html
import re
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import unquote

from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.redaction.words import Span

# Tools wrap base64 into lines of 60 to 76 characters.
_BASE64 = pattern(r"(?:[\w+/-]{60,76}\r?\n[ \t]*)+[\w+/-]+={0,2}|[\w+/-]{7,}={0,2}", re.ASCII)
_HEX = pattern(r"(?:[0-9a-fA-F]{60}\n)*[0-9a-fA-F]{8,}")
_MAY_BE_ENCODED = pattern(r"[A-Z]|[0-9a-f]{8}")
_STANDARD = str.maketrans("-_", "+/", " \t\r\n=")
_GZIP = b"\x1f\x8b"
_MOST_UNZIPPED = 1 << 22
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def _backslashed(escape: str) -> str:
    if escape[0] == "'":
        return "'"
    if escape[1] == "u" and len(escape) > 2:
        return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be", "replace")
    if escape[1] == "x" and len(escape) > 2:
        return bytes.fromhex(escape.replace("\\x", "")).decode(errors="replace")
    return _CONTROLS.get(escape[1], escape[1])


_ESCAPES: tuple[tuple[str, re.Pattern[str], Callable[[str], str]], ...] = (
    ("\\", pattern(r"'\\''|(?:\\u[0-9a-fA-F]{4})+|(?:\\x[0-9a-fA-F]{2})+|\\."), _backslashed),
    ("%", pattern(r"(?:%[0-9a-fA-F]{2})+"), unquote),
    ("&", pattern(r"&#?\w{2,6};"), html.unescape),
    ("'", pattern(r"""'"'"'|''"""), lambda _: "'"),
    ("{", pattern(r"([$%])\1\{"), lambda escape: escape[1:]),
)


def binary_runs(text: str) -> Iterator[tuple[Span, bytes]]:
    """Each run that may be base64 or hex, with its bytes as read from every alignment."""
    if not _MAY_BE_ENCODED.search(text):
        return
    for run in _BASE64.finditer(text):
        if not run[0].islower():
            digits = run[0].translate(_STANDARD)
            for offset in range(4):
                tail = digits[offset:]
                yield run.span(), _unzipped(binascii.a2b_base64(tail[: -1 if len(tail) % 4 == 1 else None] + "=="))
    for run in _HEX.finditer(text):
        digits = run[0].replace("\n", "")
        for tail in (digits, digits[1:]):
            yield run.span(), bytes.fromhex(tail[: len(tail) // 2 * 2])


def as_text(data: bytes) -> str:
    """Without its NULs, UTF-16 is mostly readable."""
    return data.replace(b"\0", b"").decode(errors="replace")


def _unzipped(data: bytes) -> bytes:
    if data.startswith(_GZIP):
        with suppress(zlib.error):
            return zlib.decompressobj(wbits=31).decompress(data, _MOST_UNZIPPED)
    return data


class Unescaped:
    """A text with one kind of escape undone, which can say where each of its parts came from."""

    def __init__(self, source: str, escape: re.Pattern[str], undo: Callable[[str], str]) -> None:
        parts: list[str] = []
        self._ends, self._source_ends = [0], [0]
        for found in escape.finditer(source):
            parts += source[self._source_ends[-1] : found.start()], undo(found[0])
            self._ends.append(self._ends[-1] + len(parts[-2]) + len(parts[-1]))
            self._source_ends.append(found.end())
        self.text = "".join(parts) + source[self._source_ends[-1] :]

    def source_span(self, span: Span) -> Span:
        return self._source_position(span[0]), self._source_position(span[1])

    def _source_position(self, position: int) -> int:
        index = bisect_right(self._ends, position) - 1
        return self._source_ends[index] + position - self._ends[index]


def unescapings(text: str) -> Iterator[Unescaped]:
    for sign, escape, undo in _ESCAPES:
        if sign in text and escape.search(text):
            yield Unescaped(text, escape, undo)
