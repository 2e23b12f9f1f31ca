"""The comment."""

from collections.abc import Callable
from functools import cache

from ghapp.model.report import COMMENT_BYTES, Report
from ghapp.render.allowance import EVERYTHING, Allowance, ladder
from ghapp.render.listing import Listing
from ghapp.render.outline import Outline
from ghapp.render.totals import headline

__all__ = ["headline", "render"]


def render(report: Report, limit: int | None = COMMENT_BYTES) -> str:
    """As much as fits in `limit` bytes of UTF-8."""
    outline = Outline(report, exact=False)
    listing = cache(Listing)
    abridged = any(section.changes.omitted or section.changes.undetailed for section in outline.sections)

    def attempt(allowance: Allowance, *, cut: bool = True) -> str | None:
        pieces, size = [], 0
        for piece in outline.write(allowance, lambda section: listing(section).write(allowance), cut=cut):
            pieces.append(piece)
            size += len(piece.encode(errors="replace"))
            if limit is not None and size > limit:
                return None
        return "".join(pieces).strip() + "\n"

    if limit is None:
        return attempt(EVERYTHING, cut=abridged) or ""
    fitted = (
        attempt(ladder(fold_destructive=False)[0], cut=abridged)
        or _fullest(ladder(fold_destructive=False), attempt)
        or _fullest(ladder(fold_destructive=True), attempt)
    )
    last_resort = f"### {outline.headline}\n\nThe rest is too large to show here.\n"
    return fitted or last_resort.encode()[:limit].decode(errors="ignore")


def _fullest(rungs: list[Allowance], attempt: Callable[[Allowance], str | None]) -> str | None:
    fitted, low, high = attempt(rungs[-1]), 0, len(rungs) - 1
    while fitted and low < high:
        middle = (low + high) // 2
        if text := attempt(rungs[middle]):
            fitted, high = text, middle
        else:
            low = middle + 1
    return fitted
