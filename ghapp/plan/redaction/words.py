"""Two questions about words: are they known, and do they look generated?"""

import re
from collections.abc import Iterable

from ghapp.plan.redaction.patterns import pattern

WORD = pattern(r"[^\W_]+")

Span = tuple[int, int]

_ESCAPES = pattern(r"\\[nrt]")
_SHORT_NUMBER = 5  # digits: any port
_MOST_DIGITS = 14  # in one string: any IPv4 range, but no card number in groups of four
_SYMBOLS = 4  # in a string with no word at all
_ODD_SYMBOL = pattern(r"[!#$%^&~?<>|;@]")

_SYLLABLES = pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_VOWEL = pattern(r"[aeiouy]", re.IGNORECASE)
_CONSONANTS = pattern(r"[b-df-hj-np-tv-xz]{6}", re.IGNORECASE)
_HEX = pattern(r"(?=.*\d)(?=.*[a-f])[\da-f]{8,}", re.IGNORECASE)
_LONGEST_WORD = 30
_LONG_NUMBER = 9


class Vocabulary:
    """Words, whatever their case."""

    def __init__(self) -> None:
        self._words = {"true", "false", "null", "http", "https"}
        self._explained: set[str] = set()

    def add(self, text: str) -> None:
        self._words.update(WORD.findall(text.lower()))
        if "\\" in text:
            self._words.update(WORD.findall(_ESCAPES.sub(" ", text).lower()))

    def explain(self, text: str) -> None:
        """For words that are known without being committed."""
        new = set(WORD.findall(text.lower())) - self._words
        self._explained |= new
        self._words |= new

    def is_committed(self, text: str) -> bool:
        return self.covers(text) and self._explained.isdisjoint(WORD.findall(text.lower()))

    def covers(self, text: str) -> bool:
        words = WORD.findall(text.lower())
        if not words:
            return len(text.strip()) <= _SYMBOLS or text.strip(" \t\r\n{}[](),:./\"'") == ""
        digits = 0
        for word in words:
            if word not in self._words:
                if len(word) > _SHORT_NUMBER or not word.isdigit():
                    return False
                digits += len(word)
        return digits <= _MOST_DIGITS and (len(words) < 3 or not _is_scrambled(text, words))

    def knows(self, word: str) -> bool:
        return word.lower() in self._words or (len(word) <= _SHORT_NUMBER and word.isdigit())


def _is_scrambled(text: str, words: list[str]) -> bool:
    """A password with many symbols falls into words so short that any code has them all."""
    return max(map(len, words)) < 3 and " " not in text and len(_ODD_SYMBOL.findall(text)) > 1


def is_generated(word: str) -> bool:
    """Whether a machine made it, like `x9Kq2mZ4`, rather than a person, like `AmazonS3ReadOnly` or `2xlarge`."""
    if len(word) < 6:
        return False
    if _HEX.fullmatch(word):
        return True
    parts = _SYLLABLES.findall(word)
    if len(parts) > 2 and len(word) < 2.8 * len(parts):
        return True
    return any(map(_is_unpronounceable, parts))


def _is_unpronounceable(part: str) -> bool:
    if part.isdigit():
        return len(part) >= _LONG_NUMBER
    if len(part) < 8:
        return False
    return len(part) > _LONGEST_WORD or 6 * len(_VOWEL.findall(part)) < len(part) or bool(_CONSONANTS.search(part))


def blank(text: str, spans: Iterable[Span], placeholder: str) -> str:
    """Overlapping spans become one placeholder, so that no end of either is left."""
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not parts:
            parts += [text[position:start], placeholder]
        position = max(position, end)
    return "".join(parts) + text[position:]
