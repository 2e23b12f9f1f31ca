"""How much of each part a report may show, and the order in which it gives things up."""

from collections.abc import Iterator
from functools import cache

from msgspec import Struct, structs


class Allowance(Struct, frozen=True, kw_only=True):
    """None is no limit. Rows and details are counted in each section."""

    details: int | None = None  # resources whose attributes are shown
    lines: int | None = None  # for each of them
    width: int | None = None  # characters in such a line
    harmless: int | None = None  # rows
    destructive: int | None = None
    fold: bool = False  # runs of like instances share a row
    fold_destructive: bool = False
    items: int | None = None  # in any list of warnings, errors or names
    message: int | None = None  # characters in an error or notice
    components: int | None = None  # rows in their table
    sections: int | None = None
    extras: bool = True  # the run's own details, and the engine's warnings


EVERYTHING = Allowance()


@cache
def ladder(*, fold_destructive: bool) -> list[Allowance]:
    """From the most to the least: detail goes first, then harmless rows, and destructive rows last.

    Only the ladder that folds destructive rows goes on to drop them.
    """
    rungs = [Allowance(fold=True, fold_destructive=fold_destructive, items=50, message=16_000)]
    for step in (*_harmless_steps(), *(_last_steps() if fold_destructive else ())):
        rungs.append(structs.replace(rungs[-1], **step))
    return rungs


def _harmless_steps() -> Iterator[dict[str, int]]:
    yield {"lines": 300, "width": 400, "items": 20, "message": 6000}
    yield {"lines": 60, "width": 240, "message": 3000}
    yield from ({"details": count} for count in (500, 300, 200, 140, 100, 70, 50, 35, 25))
    yield from ({"details": count, "lines": 20, "items": 10, "message": 2000} for count in (25, 15, 10, 5, 3, 1))
    yield {"details": 0, "extras": False}
    yield from ({"harmless": count} for count in _shrinking(20_000))
    yield {"items": 5, "message": 1000}
    yield from ({"components": count} for count in (400, 200, 100, 50))


def _last_steps() -> Iterator[dict[str, int]]:
    yield from ({"destructive": count} for count in _shrinking(20_000) if count)
    yield from ({"sections": count, "components": min(count, 50)} for count in _shrinking(2000) if count)
    yield {"items": 1, "message": 400}
    yield {"destructive": 0, "sections": 0, "components": 0}


def _shrinking(count: int) -> Iterator[int]:
    while count:
        yield count
        count = count * 5 // 6
    yield 0
