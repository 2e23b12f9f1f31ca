"""A change laid out as the engine prints it, from the same decisions as the tables but by another route.

A plan holds no schemas, so a list of objects is taken for blocks, and any other object for a map.
"""

from itertools import zip_longest
from typing import Any, NamedTuple

from ghapp.model.changes import HIDDEN, SENSITIVE, ResourceChange
from ghapp.plan.addresses import MODULE_STEP, Path, block_of
from ghapp.plan.alignment import align, essence
from ghapp.plan.attributes import Comparer
from ghapp.plan.document import encode
from ghapp.plan.redaction.redactor import Redactor
from ghapp.plan.sides import Sensitive
from ghapp.plan.structure import from_json

_HEADINGS = {
    "create": ("+", "will be created"),
    "update": ("~", "will be updated in-place"),
    "delete": ("-", "will be destroyed"),
    "replace": ("-/+", "must be replaced"),
    "forget": (".", "will be removed from the state but will not be destroyed"),
    "import": ("", "will be imported"),
    "move": ("", "has moved"),
    "unknown": ("?", "will be changed in an unknown way"),
}
_ALWAYS_SHOWN = ("id", "name", "tags")
_INDENT = "    "


class _Diff(NamedTuple):
    """A value's lines. The first follows its name; the others are whole, and count from the column of its sign."""

    sign: str
    lines: list[str]


class Layout:
    def __init__(self, redactor: Redactor, comparer: Comparer) -> None:
        self._redactor, self._comparer = redactor, comparer
        self._forces: list[Path] = []

    def resource(self, row: ResourceChange, before: Any, after: Any, forces: list[Path]) -> tuple[str, ...]:
        self._forces = forces
        sign, fate = _HEADINGS[row.action]
        sign = "+/-" if row.steps[:1] == ("create",) else sign
        kind, _, name = MODULE_STEP.sub("", block_of(row.address)).partition(".")
        notes = [f"  # (moved from {row.previous_address})"] if row.previous_address else []
        sides = (before, before) if row.action == "forget" else (before, after)
        old, new = (side if isinstance(side, dict) else None for side in sides)
        body = [line and f"  {line}" for line in self._block(old, new, (), top=True)]
        return f"  # {row.address} {fate}", *notes, f'{sign:>3} resource "{kind}" "{name}" {{', *body, "    }"

    def _block(self, old: Any, new: Any, path: Path, *, top: bool = False) -> list[str]:
        olds, news = self._redactor.guarded(old or {}), self._redactor.guarded(new or {})
        names = sorted(olds | news)
        nested = [name for name in names if not _is_free(path, name) and _are_blocks(olds.get(name), news.get(name))]
        plain = [name for name in names if name not in nested]
        lines = self._members(olds, news, plain, path, "attribute", schema=top, gone=new is None and not top)
        unchanged = 0
        for name in nested:
            for index, was, now in _paired(olds.get(name) or [], news.get(name) or []):
                if (sign := _sign(was, now)) == " ":
                    unchanged += 1
                    continue
                inner = self._block(was, now, (*path, name, index))
                title = name if top else self._name(name, quoted=False)
                heading = f"{sign} {title} {{{self._forcing((*path, name), (*path, name, index))}"
                lines += ["", *(_INDENT + line if line else "" for line in (heading, *inner, "  }"))]
        return lines + (["", _hidden(unchanged, "block")] if unchanged else [])

    def _members(
        self, old: Any, new: Any, names: list[str], path: Path, noun: str, *, schema: bool = False, gone: bool = False
    ) -> list[str]:
        diffs: list[tuple[str, _Diff]] = []
        unchanged = 0
        is_block = not new and bool(path) and isinstance(path[-1], int)  # as in the tables
        for name in names:
            was, now = old.get(name), new.get(name)
            if was in (None, []) and now in (None, []):
                continue
            if _sign(was, now) == " " and not (noun == "attribute" and name in _ALWAYS_SHOWN):
                unchanged += 1
                continue
            diff = self._value(was, now, (*path, name))
            if diff.sign == "-" and (new or schema or gone):
                diff.lines[-1] += " -> null"
            diff.lines[0] += self._forcing((*path, name))
            departing = name not in new and not is_block
            diffs.append((name if schema else self._name(name, quoted=noun == "element", departing=departing), diff))
        width = max((len(name) for name, _ in diffs), default=0)
        lines = [
            _INDENT + line if line else ""
            for name, diff in diffs
            for line in (f"{diff.sign} {name:<{width}} = {diff.lines[0]}", *diff.lines[1:])
        ]
        return lines + ([_hidden(unchanged, noun)] if unchanged else [])

    def _value(self, old: Any, new: Any, path: Path) -> _Diff:
        sign, kinds = _sign(old, new), {type(side) for side in (old, new) if side is not None}
        if kinds == {dict} and (old or new):
            olds, news = self._redactor.guarded(old or {}), self._redactor.guarded(new or {})
            if sign == " ":
                return _Diff(sign, [line.replace("+ ", "  ", 1) for line in self._value(None, new, path).lines])
            noun = "element" if len(path) == 1 and not _is_free((), str(path[0])) else "attribute"
            return _Diff(sign, ["{", *self._members(olds, news, sorted(olds | news), path, noun), "  }"])
        if kinds == {list} and (old or new):
            return _Diff(sign, ["[", *self._items(old or [], new or [], path), "  ]"])
        if kinds == {str} and (lines := self._document(old, new, path)):
            return _Diff(sign, lines)
        if len(kinds) == 2 and not kinds.isdisjoint((dict, list)) and (isinstance(old, dict | list) and old):
            lines = self._value(old, None, path).lines
            return _Diff(sign, [*lines[:-1], f"{lines[-1]} -> {self._literal(new)}"])
        literals = [self._literal(side) for side in ((old, new) if sign == "~" else (old if new is None else new,))]
        return _Diff(sign, [" -> ".join(dict.fromkeys(literals))])

    def _items(self, old: list[Any], new: list[Any], path: Path) -> list[str]:
        lines, unchanged = [], 0
        for index, was, now in _paired(old, new):
            if _sign(was, now) == " ":
                unchanged += 1
                continue
            diff = self._value(was, now, (*path, index))
            diff.lines[-1] += ","
            lines += [_INDENT + line for line in (f"{diff.sign} {diff.lines[0]}", *diff.lines[1:])]
        return lines + ([_hidden(unchanged, "element")] if unchanged else [])

    def _document(self, old: str | None, new: str | None, path: Path) -> list[str] | None:
        texts = [side for side in (old, new) if side is not None]
        if not any("\n" in text or text.startswith(("{", "[")) for text in texts):
            return None
        if not (all(map(self._redactor.can_split, texts)) or self._comparer.by_line(*texts)):
            return [self._literal(Sensitive(None))]
        if all(map(from_json, texts)):
            diff = self._value(old and from_json(old), new and from_json(new), (*path, ""))
            inner = (f"{diff.sign if old and new else ' '} {diff.lines[0]}", *diff.lines[1:])
            return ["jsonencode(", *(_INDENT + line for line in inner), "  )"]
        if not any("\n" in text for text in texts):
            return None
        olds, news = (old or "").splitlines(), (new or "").splitlines()
        lines = []
        for equal, was, now in align(olds, news):
            lines += [("-" if new is not None else " ", olds[index]) for index in was if not equal]
            lines += [("+" if old is not None and not equal else " ", news[index]) for index in now]
        return ["<<-EOT", *(f"{_INDENT}{sign} {self._comparer.line(line)}" for sign, line in lines), "  EOT"]

    def _literal(self, value: Any) -> str:
        literal = self._comparer.literal(value) or "null"
        return "(sensitive value)" if literal == SENSITIVE else literal

    def _name(self, name: str, *, quoted: bool, departing: bool = False) -> str:
        if not self._redactor.shows_name(name, departing=departing):
            return HIDDEN
        return name if not quoted and name.replace("-", "_").isidentifier() else encode(name).decode()

    def _forcing(self, *paths: Path) -> str:
        return " # forces replacement" if any(path in self._forces for path in paths) else ""


def _sign(old: Any, new: Any) -> str:
    if old is None or new is None:
        return "+" if old is None else "-"
    return " " if essence([old]) == essence([new]) else "~"


def _is_free(path: Path, name: str) -> bool:
    """These take any type, so an object there is no map, and a list of them is no block."""
    return not path and name in ("input", "output", "triggers_replace", "manifest", "object")


def _are_blocks(*sides: Any) -> bool:
    lists = [side for side in sides if side is not None]
    return all(type(side) is list and all(type(item) is dict for item in side) for side in lists) and any(lists)


def _paired(old: list[Any], new: list[Any]) -> list[tuple[int, Any, Any]]:
    return [
        (was if now is None else now, None if was is None else old[was], None if now is None else new[now])
        for _, olds, news in align(list(map(essence, old)), list(map(essence, new)))
        for was, now in zip_longest(olds, news)
    ]


def _hidden(count: int, noun: str) -> str:
    return f"{_INDENT}  # ({count} unchanged {noun}{'s' * (count > 1)} hidden)"
