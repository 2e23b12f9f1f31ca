"""Finds copies of many strings in a text, in time that does not grow with their number."""

import binascii
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress

from ghapp.plan.redaction.encodings import as_text, binary_runs, unescapings
from ghapp.plan.redaction.marks import scalars
from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.redaction.words import Span
from ghapp.plan.structure import from_json

PART = 8  # a line, field or fragment of a secret this long is a secret by itself

_ANYWHERE = 6  # a string this long counts inside a word too
_SHORTEST = 3  # below this, it counts only as a whole text
_FEW = 64
_LONG_WORD = pattern(rf"[^\W_]{{{PART},}}")
_LAYERS = 3  # of encoding, one around another
_HASHES = {16: "md5", 20: "sha1", 32: "sha256", 64: "sha512"}  # by size; those that the engines have


class Copies:
    """A copy may be in another case, reversed, escaped, in base64 or hex, zipped, or hashed whole."""

    def __init__(self) -> None:
        self.originals: set[str] = set()
        self._folded: set[str] = set()
        self._lengths: dict[str, set[int]] = {}  # by their first characters
        self._shortest = sys.maxsize
        self._fragments: set[str] = set()
        self._digests: set[bytes] = set()
        self._unhashed: dict[str, list[str]] = {}  # by algorithm, once a digest of its size has been met

    def __len__(self) -> int:
        return len(self.originals)

    def __contains__(self, text: str) -> bool:
        return text in self.originals

    def add(self, text: str) -> None:
        if text in self.originals or not text.strip():
            return
        self.originals.add(text)
        for pending in self._unhashed.values():
            pending.append(text)
        folded = _fold(text)
        self._shortest = min(self._shortest, len(folded))
        for form in (folded, folded[::-1]) if len(folded) >= PART else (folded,):
            self._folded.add(form)
            if len(form) >= _SHORTEST:
                self._lengths.setdefault(form[:_SHORTEST], set()).add(len(form))

    def add_token(self, word: str) -> None:
        """For a generated word, whose fragments count as well."""
        self.add(word)
        folded = word.lower()
        self._fragments.update(folded[start : start + PART] for start in range(0, len(folded) - PART + 1, PART))

    def could_be_in(self, text: str) -> bool:
        """A quick test. No encoding shortens a string, but for hashing it."""
        return len(text) >= self._shortest or (bool(self.originals) and _LONG_WORD.search(text) is not None)

    def found_in(self, text: str) -> bool:
        return self.could_be_in(text) and next(self.spans(text), None) is not None

    def spans(self, text: str, layers: int = _LAYERS) -> Iterator[Span]:
        if not self.could_be_in(text):
            return
        yield from self._verbatim(text)
        if not layers:
            return
        for span, data in binary_runs(text):
            if self._is_digest(data) or next(self.spans(as_text(data), layers - 1), None):
                yield span
        for unescaped in unescapings(text):
            yield from map(unescaped.source_span, self.spans(unescaped.text, layers - 1))

    def _verbatim(self, text: str) -> Iterator[Span]:
        folded = _fold(text)
        if len(folded) < _SHORTEST:
            yield from [(0, len(text))] if text in self.originals else ()
            return
        yield from self._matches(folded)
        for word in _LONG_WORD.finditer(folded) if self._fragments else ():
            if self._holds_fragment(word[0]):
                yield word.span()

    def _matches(self, text: str) -> Iterator[Span]:
        for start in self._starts(text):
            for length in self._lengths[text[start : start + _SHORTEST]]:
                end = start + length
                if end <= len(text) and text[start:end] in self._folded:
                    inside_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                    if length >= _ANYWHERE or not inside_word:
                        yield start, end

    def _starts(self, text: str) -> list[int]:
        lengths = self._lengths
        if len(lengths) > min(_FEW, len(text)):
            return [start for start in range(len(text) - 2) if text[start : start + _SHORTEST] in lengths]
        starts = []
        for head in lengths:
            start = text.find(head)
            while start >= 0:
                starts.append(start)
                start = text.find(head, start + 1)
        return starts

    def _holds_fragment(self, word: str) -> bool:
        return not self._fragments.isdisjoint(word[start : start + PART] for start in range(len(word) - PART + 1))

    def _is_digest(self, data: bytes) -> bool:
        if (name := _HASHES.get(len(data))) is None:
            return False
        pending = self._unhashed.get(name, self.originals)
        self._digests.update(
            hashlib.new(name, each.encode(errors="replace"), usedforsecurity=False).digest() for each in pending
        )
        self._unhashed[name] = []
        return data in self._digests


def _fold(text: str) -> str:
    """Keeps every position. A query string has `+` for a space."""
    lowered = text.lower()
    return (lowered if len(lowered) == len(text) else text.replace("İ", "I").lower()).replace("+", " ")


def parts_of(secret: str) -> Iterator[str]:
    """What turns up by itself: the secret trimmed or out of base64, and each of its lines and JSON fields."""
    yield secret.strip()
    if len(secret) < PART:
        return
    parts = secret.splitlines() if "\n" in secret else []
    if len(secret) % 4 == 0 and not secret.islower():
        with suppress(ValueError):
            parts += parts_of(binascii.a2b_base64(secret, strict_mode=True).decode())
    if secret[0] in "{[":
        parts += scalars(from_json(secret))
    yield from (part.strip() for part in parts if len(part.strip()) >= PART)
