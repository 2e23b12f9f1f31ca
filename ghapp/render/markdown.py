"""The comment."""

from functools import cache

from ghapp.model.report import Report
from ghapp.render.allowance import EVERYTHING, Allowance, ladder
from ghapp.render.listing import Listing
from ghapp.render.outline import Outline
from ghapp.render.totals import headline

__all__ = ["headline", "render"]


def render(report: Report, limit: int | None = 65_000) -> str:
    """As much as fits in `limit` bytes of UTF-8."""
    outline = Outline(report, exact=False)
    listing = cache(Listing)
    abridged = any(section.changes.omitted or section.changes.undetailed for section in outline.sections)

    def attempt(allowance: Allowance, *, cut: bool) -> str | None:
        pieces, size = [], 0
        for piece in outline.write(allowance, lambda section: listing(section).write(allowance), cut=cut):
            pieces.append(piece)
            size += len(piece.encode(errors="replace"))
            if limit is not None and size > limit:
                return None
        return "".join(pieces).strip() + "\n"

    rungs = ladder()
    if fitted := attempt(EVERYTHING if limit is None else rungs[0], cut=abridged):
        return fitted
    low, high = 1, len(rungs)
    while low < high:
        middle = (low + high) // 2
        if text := attempt(rungs[middle], cut=True):
            fitted, high = text, middle
        else:
            low = middle + 1
    return fitted or f"### {outline.headline}\n\nThe rest is too large to show here.\n".encode()[:limit].decode(
        errors="ignore"
    )
