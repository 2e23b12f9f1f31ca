"""The two tests behind redaction: are a string's words all known, and does it hold one of many strings?"""

import re
from collections.abc import Iterable, Iterator

WORD = re.compile(r"[^\W_]+")

_ESCAPES = re.compile(r"\\[nrt]")
_SHORT_NUMBER = 5  # digits: any port
_MOST_DIGITS = 14  # in one string: any IPv4 range, but no card number in groups of four
_SYMBOLS = 4  # in a string with no word at all

_ANYWHERE = 6  # a needle this long counts inside a word too
_SHORTEST = 3  # below this, a needle counts only as a whole string
_FEW = 64


class Vocabulary:
    """The words of committed text."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._words = {"true", "false", "null"}
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        self._words.update(WORD.findall(text))
        if "\\" in text:
            self._words.update(WORD.findall(_ESCAPES.sub(" ", text)))

    def covers(self, text: str) -> bool:
        words = WORD.findall(text)
        if not words:
            return len(text.strip()) <= _SYMBOLS
        digits = 0
        for word in words:
            if word not in self._words:
                if len(word) > _SHORT_NUMBER or not word.isdigit():
                    return False
                digits += len(word)
        return digits <= _MOST_DIGITS

    def strangers(self, text: str) -> list[str]:
        """The words that keep the text from being covered."""
        return [
            word
            for word in WORD.findall(text)
            if word not in self._words and (len(word) > _SHORT_NUMBER or not word.isdigit())
        ]


class Needles:
    """Strings to find in text, in time that does not grow with their number."""

    def __init__(self) -> None:
        self._all: set[str] = set()
        self._lengths: dict[str, set[int]] = {}  # by their first characters

    def __bool__(self) -> bool:
        return bool(self._all)

    def add(self, needle: str) -> None:
        if needle.strip():
            self._all.add(needle)
            if len(needle) >= _SHORTEST:
                self._lengths.setdefault(needle[:_SHORTEST], set()).add(len(needle))

    def found_in(self, text: str) -> bool:
        return text in self._all or (bool(self._lengths) and next(self.spans(text), None) is not None)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        for start in self._starts(text):
            for length in self._lengths[text[start : start + _SHORTEST]]:
                end = start + length
                if end <= len(text) and text[start:end] in self._all:
                    inside_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                    if length >= _ANYWHERE or not inside_word:
                        yield start, end

    def _starts(self, text: str) -> list[int]:
        lengths = self._lengths
        if len(lengths) > _FEW:
            return [start for start in range(len(text)) if text[start : start + _SHORTEST] in lengths]
        starts = []
        for head in lengths:
            start = text.find(head)
            while start >= 0:
                starts.append(start)
                start = text.find(head, start + 1)
        return starts


def blank(text: str, spans: Iterable[tuple[int, int]], placeholder: str) -> str:
    """Overlapping spans become one placeholder, so that no end of either is left."""
    parts, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            parts += [text[position:start], placeholder]
        position = max(position, end)
    return "".join(parts) + text[position:]
