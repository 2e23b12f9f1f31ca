"""Reads back the Markdown that we write, for the formats that are made from it."""

import re
from collections.abc import Callable
from functools import cache

from markdown_it import MarkdownIt

from ghapp.render.allowance import EVERYTHING
from ghapp.render.outline import Outline
from ghapp.render.sections import Section

# Other people's text cannot imitate a slot: escaping spells out characters for private use.
_SLOT = re.compile(r"(?:<p>)?\ue000(\d+)\ue000(?:</p>)?")


@cache
def parser() -> MarkdownIt:
    return MarkdownIt("commonmark").enable("table")


def converted(outline: Outline, convert: Callable[[str], str], listing: Callable[[Section], str]) -> str:
    """The whole report in another format. Resources can run to many thousands, so they go around the parser."""
    slots = {id(section): f"\ue000{index}\ue000" for index, section in enumerate(outline.sections)}
    pieces = _SLOT.split(convert("".join(outline.write(EVERYTHING, lambda section: [slots[id(section)]]))))
    pieces[1::2] = [listing(outline.sections[int(index)]) for index in pieces[1::2]]
    return "".join(pieces)
