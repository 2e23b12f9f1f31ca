"""Compares two values, and lists what differs by path, fit to show."""

from collections.abc import Container, Sequence
from itertools import zip_longest
from typing import Any

from ghapp.model.changes import HIDDEN, SENSITIVE, UNKNOWN, AttributeChange
from ghapp.plan.addresses import Path, step
from ghapp.plan.alignment import align, essence
from ghapp.plan.document import encode
from ghapp.plan.redaction.redactor import Redactor
from ghapp.plan.sides import Sensitive, Unknown
from ghapp.plan.structure import Plain, from_json, from_yaml

_CONTEXT = 2
_CONTAINERS = (dict, list)
_BLANK_LITERALS = (None, '""', "[]", "{}")

Found = list[AttributeChange]


class Comparer:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._steps: dict[tuple[str, bool], str] = {}
        self._literals: dict[str, str] = {}

    def attributes(
        self, before: Any, after: Any, forces: Sequence[Path] = (), written: Container[str] | None = None
    ) -> Found:
        """Of a resource. Its top-level names come from the provider's schema, so they are no secret.

        `written` are those that the code sets, if known. When any other is recomputed, its old value is left out.
        """
        found: Found = []
        if before is None:
            return self.created(after)
        if not isinstance(after, dict) or not isinstance(before, dict):
            self._compare("", before, after, forces, found)
            return found
        after = self._redactor.guarded(after)
        before = self._redactor.guarded(before)
        for name in after if after.keys() >= before.keys() else before | after:
            old, new = before.get(name), after.get(name)
            recomputed = type(new) is Unknown and (name == "id" if written is None else name not in written)
            if recomputed and not (forces and _beneath(forces, name)):
                found.append(AttributeChange(name, None if old is None else '"…"', UNKNOWN))
            elif old != new or (type(old) is not str and old is not None):
                self._compare(name, old, new, _beneath(forces, name) if forces else (), found)
        return _significant(found)

    def created(self, after: Any, written: Container[str] | None = None) -> Found:
        """Of the attributes that are unknown, only those that the code sets are listed."""
        found: Found = []
        if type(after) is not dict:
            self._compare("", None, after, (), found)
            return found
        for name, new in self._redactor.guarded(after).items():
            if type(new) is str and "\n" not in new and not new.startswith(("{", "[")):
                found.append(AttributeChange(name, None, self.literal(new)))
            elif new is not None and (type(new) is not Unknown or (written is not None and name in written)):
                self._one_side(name, new, False, found, added=True)
        return _without_repeated_tags(found) if "tags_all" in after else found

    def value(self, name: str, before: Any, after: Any) -> Found:
        found: Found = []
        old, new = (self._redactor.guarded({name: side})[name] for side in (before, after))
        self._compare(name, old, new, (), found)
        return found

    def path(self, path: Path) -> str:
        steps = (step(key) if isinstance(key, int) else self._step(key) for key in path[1:])
        return "".join((*map(str, path[:1]), *steps))

    def bare(self, value: Any) -> str | None:
        """A name or a number, without quotes."""
        return (self._redactor.veil(value) or value) if isinstance(value, str) else self.literal(value)

    def _compare(self, path: str, old: Any, new: Any, forces: Sequence[Path], found: Found) -> None:
        if old == new and encode(old) == encode(new):  # Python alone takes 1 for true
            return None
        kind = type(new)
        if kind is type(old):
            if kind is dict:
                return self._maps(path, old, new, forces, found)
            if kind is list:
                return self._lists(path, old, new, forces, found)
            if kind is str and self._documents(path, old, new, bool(forces), found):
                return None
        if kind is not Unknown and (old is None or new is None) and (old or new):
            count = len(found)
            self._one_side(path, new if old is None else old, bool(forces), found, added=old is None)
            if len(found) > count:
                return None
        if kind is Unknown and not _is_short(old) and type(old) is str:
            return found.append(AttributeChange(path, '"…"', UNKNOWN, bool(forces)))
        found.append(AttributeChange(path, self.literal(old), self.literal(new), bool(forces)))
        return None

    def _maps(self, path: str, old: dict[str, Any], new: dict[str, Any], forces: Sequence[Path], found: Found) -> None:
        old, new = self._redactor.guarded(old), self._redactor.guarded(new)
        for key in old | new:
            was, now = old.get(key), new.get(key)
            if type(was) is not str or was != now:
                child = path + self._step(key, departing=key not in new)
                self._compare(child, was, now, _beneath(forces, key) if forces else (), found)

    def _lists(self, path: str, old: list[Any], new: list[Any], forces: Sequence[Path], found: Found) -> None:
        """Items are paired by content, so that one added to a set does not seem to change those after it."""
        for _, olds, news in align([essence(item) for item in old], [essence(item) for item in new]):
            for was, now in zip_longest(olds, news):
                index = was if now is None else now
                pair = (None if was is None else old[was], None if now is None else new[now])
                self._compare(f"{path}[{index}]", *pair, _beneath(forces, index), found)

    def _one_side(self, path: str, value: Any, forces: bool, found: Found, *, added: bool) -> None:
        """Every leaf of a value that only one side has."""
        kind = type(value)
        if kind is str and ("\n" in value or value.startswith(("{", "["))):
            if (document := from_json(value)) and self._redactor.can_split(value):
                return self._one_side(path, document, forces, found, added=added)
            if self.by_line(value):
                lines = self._lines("", value) if added else self._lines(value, "")
                return found.append(AttributeChange(path, forces=forces, lines=lines))
        if kind is dict:
            departing = not added and not path.endswith("]")  # what stands in a list is usually a block
            for key, child in self._redactor.guarded(value).items():
                if child is not None:
                    self._one_side(path + self._step(key, departing), child, forces, found, added=added)
        elif kind is list and not all(map(_is_short, value)):
            for index, child in enumerate(value):
                self._one_side(f"{path}[{index}]", child, forces, found, added=added)
        elif value is not None and (kind is not list or value):
            literal = self.literal(value)
            found.append(
                AttributeChange(path, None, literal, forces) if added else AttributeChange(path, literal, None, forces)
            )
        return None

    def _documents(self, path: str, old: str, new: str, forces: bool, found: Found) -> bool:
        """Compares JSON and YAML by structure and other multi-line text by line. False for any other strings."""
        multiline = "\n" in old or "\n" in new
        if not multiline and not new.startswith(("{", "[")):
            return False
        documents: tuple[Any, Any] | None = (from_json(old), from_json(new))
        by_field = self._redactor.can_split(old) and self._redactor.can_split(new)
        if not (by_field or self.by_line(old, new)):
            found.append(AttributeChange(path, SENSITIVE, SENSITIVE, forces))
            return True
        if documents and None in documents:
            documents = from_yaml(old, new) if multiline and by_field else None
        count = len(found)
        if documents:
            self._compare(path, *documents, [()] if forces else (), found)
        elif not multiline:
            return False
        elif lines := self._lines(old, new):
            found.append(AttributeChange(path, forces=forces, lines=lines))
        if len(found) == count:
            found.append(AttributeChange(path, forces=forces, only="formatting"))
        return True

    def _lines(self, old: str, new: str) -> tuple[str, ...]:
        olds, news = old.splitlines(), new.splitlines()
        stretches = list(align(olds, news))
        if all(equal for equal, _, _ in stretches):
            return ()
        lines: list[str] = []
        for position, (equal, was, now) in enumerate(stretches):
            if not equal:
                lines += [*(f"-{self.line(olds[i])}" for i in was), *(f"+{self.line(news[i])}" for i in now)]
                continue
            head = now[: _CONTEXT if position else 0]
            tail = now[len(head) :][-_CONTEXT:] if position < len(stretches) - 1 else range(0)
            gap = [" …"] if len(head) + len(tail) < len(now) else []
            lines += [*(f" {self.line(news[i])}" for i in head), *gap, *(f" {self.line(news[i])}" for i in tail)]
        return tuple(lines)

    def by_line(self, *texts: str) -> bool:
        """Whether their lines can be shown one by one. A line of JSON may be the whole document."""
        return all(
            "\n" in text and not from_json(text) and self._redactor.can_split(text, by_line=True) for text in texts
        )

    def line(self, line: str) -> str:
        return self._redactor.veil_line(line)

    def literal(self, value: Any) -> str | None:
        kind = type(value)
        if kind is str:
            if (literal := self._literals.get(value)) is None:
                literal = self._literals[value] = self._redactor.veil(value) or encode(value).decode()
            return literal
        if kind is Unknown or kind is Sensitive:
            return UNKNOWN if kind is Unknown else SENSITIVE
        if kind is Plain:
            return self._redactor.veil(value.text) or value.text or "null"
        if kind is list and all(map(_is_short, value)):
            return "[" + ", ".join(self.literal(item) or "null" for item in value) + "]"
        if kind in _CONTAINERS:
            return "[…]" if kind is list else "{…}" if value else "{}"
        if value is None or kind is bool:
            return None if value is None else "true" if value else "false"
        return self._redactor.veil_number(str(value)) or str(value)

    def _step(self, key: str, departing: bool = False) -> str:
        if (text := self._steps.get((key, departing))) is None:
            shown = self._redactor.shows_name(key, departing=departing)
            text = self._steps[key, departing] = step(key) if shown else f".{HIDDEN}"
        return text


def _significant(found: Found) -> Found:
    """Without swaps of null and empty, unless that leaves nothing."""
    return [
        each
        for each in _without_repeated_tags(found)
        if each.forces
        or each.lines
        or each.only
        or each.before not in _BLANK_LITERALS
        or each.after not in _BLANK_LITERALS
    ] or found


def _without_repeated_tags(found: Found) -> Found:
    """The AWS provider's `tags_all` is `tags` together with the default ones."""
    tags = {each.path.replace("tags", "tags_all", 1) for each in found if each.path.startswith(("tags.", "tags["))}
    return [each for each in found if each.forces or each.path not in tags] if tags else found


def _is_short(value: Any) -> bool:
    return type(value) not in _CONTAINERS and not (type(value) is str and ("\n" in value or value.startswith("{")))


def _beneath(paths: Sequence[Path], key: str | int) -> list[Path]:
    """The empty path is a whole value, and so covers every key."""
    return [path[1:] for path in paths if not path or path[0] == key]
