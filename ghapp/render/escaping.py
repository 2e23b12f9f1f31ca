"""Keeps other people's text as text."""

import re
from collections.abc import Iterable, Sequence

_BACKTICKS = re.compile(r"`+")
_FENCE = re.compile(r"(\s*)(`{3,})\w*")
_HARMLESS = re.compile(r"\(?[A-Za-z0-9]+(?:['-][A-Za-z]+)*\)?[,.;:]?")
_LISTED = 10


def printable(text: str) -> str:
    """One line, with control, invisible and direction-changing characters spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_lines(text: str) -> list[str]:
    return [printable(line.expandtabs(4)) for line in re.split(r"\r\n|\r|\n", text.strip("\r\n"))]


def code(value: object) -> str:
    """GitHub makes no mention, link, emoji or markup of what stands in a code span."""
    text = printable(str(value))
    if not text.strip():
        return f"`{text or ' '}`"
    if "`" not in text and text[0] != " ":
        return f"`{text}`"
    ticks = "`" * (_longest_run(text) + 1)
    return f"{ticks} {text} {ticks}"


def codes(values: Iterable[object], most: int | None = _LISTED) -> str:
    values = list(values)
    shown = [code(value) for value in values[:most]]
    return series([*shown, f"{len(values) - len(shown):,} more"] if len(shown) < len(values) else shown)


def series(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def prose(text: str) -> str:
    """A phrase that quotes names: ordinary words stay as they are, and all else becomes code."""
    return " ".join(word if _HARMLESS.fullmatch(word) else code(word) for word in text.split())


def fence(text: str, language: str = "text") -> str:
    body = "\n".join(printable_lines(text))
    ticks = "`" * max(3, _longest_run(body) + 1)
    return f"{ticks}{language}\n{body}\n{ticks}"


def table_row(cells: Iterable[str]) -> str:
    """A bar ends a cell even inside a code span."""
    return "| " + " | ".join([cell.replace("|", "\\|") for cell in cells]) + " |"


def quote(markdown: str) -> str:
    return "\n".join(f"> {line}" if line else ">" for line in markdown.strip().split("\n"))


def clip(text: str, most: int | None) -> str:
    """For plain text. The end is kept too, because that is where errors name their cause."""
    if most is None or len(text) <= most:
        return text
    return f"{text[: most * 2 // 3]} … {text[len(text) - most // 3 :]}"


def clip_markdown(markdown: str, most: int | None) -> str:
    """Cuts between lines and closes an open fence, so that nothing quoted becomes markup."""
    if most is None or len(markdown) <= most:
        return markdown
    lines = markdown[:most].split("\n")[:-1]
    opening = None
    for line in lines:
        if (found := _FENCE.fullmatch(line)) and (opening is None or len(found[2]) >= len(opening[2])):
            opening = None if opening else found
    closing = [opening[1] + opening[2]] if opening else []
    unfolded = ["", "</details>"] * (sum(line.startswith("<details") for line in lines) - lines.count("</details>"))
    return "\n".join([*lines, *closing, *unfolded, "", "The rest of this message is left out."]).lstrip()


def _longest_run(text: str) -> int:
    return max(map(len, _BACKTICKS.findall(text)), default=0)
