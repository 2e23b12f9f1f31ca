"""Tables, and the properties that decide a benchmark's exit status."""

import sys
from collections.abc import Sequence
from typing import NoReturn


def table(*rows: Sequence[object]) -> None:
    cells = [[_shown(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for label, *figures in cells:
        print("  ".join([label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip())
    print(flush=True)


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.{2 if cell < 10 else 1 if cell < 100 else 0}f}"
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)


def require(done: object, otherwise: str) -> None:
    """A figure means nothing unless the work was really done."""
    if not done:
        sys.exit(f"The work was not done: {otherwise}")


def conclude(properties: dict[str, bool]) -> NoReturn:
    for claim, holds in properties.items():
        print(f"{'holds' if holds else 'FAILS'}  {claim}")
    sys.exit(0 if all(properties.values()) else 1)
