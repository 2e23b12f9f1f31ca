"""Markdown as text for a terminal."""

import html
import re

from markdown_it.tree import SyntaxTreeNode

from ghapp.render.commonmark import parser

BOLD, DIM, RED, GREEN, YELLOW, MAGENTA, CYAN = "1", "2", "31", "32", "33", "35", "36"

_ALERTS = {"[!CAUTION]": RED, "[!WARNING]": YELLOW, "[!IMPORTANT]": MAGENTA}
_STYLE = re.compile(r"\x1b\[\d+m")
_TAG = re.compile(r"<[^>]*>")


def paint(text: str, style: str, color: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if color and text else text


def from_markdown(markdown: str, *, color: bool, ticks: bool = False) -> str:
    """With `ticks`, code keeps its backticks, which shows where a command to type begins and ends."""
    return _Writer(color, ticks).blocks(SyntaxTreeNode(parser().parse(markdown)))


class _Writer:
    def __init__(self, color: bool, ticks: bool) -> None:
        self._color = color
        self._ticks = ticks

    def blocks(self, parent: SyntaxTreeNode, separator: str = "\n\n") -> str:
        return separator.join(text for node in parent.children if (text := self._block(node)))

    def _block(self, node: SyntaxTreeNode) -> str:
        match node.type:
            case "heading":
                return paint(_STYLE.sub("", self._inline(node)), BOLD, self._color)
            case "fence" | "code_block":
                return _indent(node.content.rstrip("\n"), "    ", "    ")
            case "html_block":
                return paint(html.unescape(_TAG.sub("", node.content)).strip(), BOLD, self._color)
            case "bullet_list" | "ordered_list":
                return "\n".join(
                    _indent(self.blocks(item, "\n"), f"{item.info}{item.markup} ", "  ") for item in node.children
                )
            case "blockquote":
                text = self.blocks(node)
                kind = text.partition("]")[0] + "]"
                bar = paint("│", _ALERTS.get(kind, DIM), self._color) + " "
                return _indent(text.removeprefix(kind).lstrip() if kind in _ALERTS else text, bar, bar)
            case "table":
                return self._table([row.children for part in node.children for row in part.children])
        return self._inline(node)

    def _inline(self, node: SyntaxTreeNode) -> str:
        inner = "".join(map(self._inline, node.children))
        match node.type:
            case "text":
                return node.content
            case "code_inline":
                return f"`{node.content}`" if self._ticks else paint(node.content, CYAN, self._color)
            case "softbreak" | "hardbreak":
                return "\n"
            case "strong":
                return paint(inner, BOLD, self._color)
            case "link":
                return inner if inner == node.attrs["href"] else f"{inner}: {node.attrs['href']}"
        return inner

    def _table(self, rows: list[list[SyntaxTreeNode]]) -> str:
        texts = [[self._inline(cell) for cell in row] for row in rows]
        widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
        rights = ["right" in str(cell.attrs.get("style")) for cell in rows[0]]
        lines = [
            "  ".join(
                " " * (width - _width(text)) + text if right else text + " " * (width - _width(text))
                for text, width, right in zip(row, widths, rights, strict=True)
            ).rstrip()
            for row in texts
        ]
        return "\n".join([paint(lines[0], DIM, self._color), *lines[1:]])


def _width(text: str) -> int:
    return len(_STYLE.sub("", text))


def _indent(text: str, first: str, rest: str) -> str:
    return "\n".join(((rest if index else first) + line).rstrip() for index, line in enumerate(text.split("\n")))
