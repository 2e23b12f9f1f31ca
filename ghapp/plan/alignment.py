"""Pairs the items of two lists by their content."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from ghapp.plan.document import encode

_ALIGNED = 2000  # aligning takes quadratic time, so longer stretches are compared by position
_BLANKS: tuple[Any, ...] = (None, "", [], {})


def essence(value: Any) -> bytes:
    """Equal for values that differ only as null does from empty, which providers swap freely."""
    return encode(_without_blanks(value))


def _without_blanks(value: Any) -> Any:
    if type(value) is dict:
        return {key: kept for key, child in value.items() if (kept := _without_blanks(child)) not in _BLANKS}
    return [_without_blanks(child) for child in value] if type(value) is list else value


def align(old: Sequence[Any], new: Sequence[Any]) -> Iterator[tuple[bool, range, range]]:
    """Stretches of both sequences in order, and whether each pair is equal."""
    shorter = min(len(old), len(new))
    start = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    trailing = next((i for i in range(shorter - start) if old[-1 - i] != new[-1 - i]), shorter - start)
    was, now = range(start, len(old) - trailing), range(start, len(new) - trailing)
    if start:
        yield True, range(start), range(start)
    if len(was) * len(now) > 1 and max(len(was), len(now)) <= _ALIGNED:
        matcher = SequenceMatcher(None, old[was.start : was.stop], new[now.start : now.stop])
        for tag, old_from, old_to, new_from, new_to in matcher.get_opcodes():
            yield tag == "equal", was[old_from:old_to], now[new_from:new_to]
    elif was or now:
        yield False, was, now
    if trailing:
        yield True, range(was.stop, len(old)), range(now.stop, len(new))
