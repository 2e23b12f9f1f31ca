"""Reads the JSON and YAML that attributes hold as strings."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ghapp.model.errors import PlanpostError
from ghapp.plan.document import MAX_DEPTH, decode

_COMMENT = re.compile(r"(?:^|\s)#.*")


class Plain(Struct, frozen=True):
    """An unquoted YAML scalar. It stays text, so that `1.10` differs from `1.1` and `yes` from `"yes"`."""

    text: str


class _NotPlainYaml(Exception):
    """Aliases, tags, repeated keys or folded lines: comparing by structure could hide a change."""


def from_json(text: str) -> dict[str, Any] | list[Any] | None:
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        value: dict[str, Any] | list[Any] = decode(text)
    except PlanpostError:
        return None
    return value


def from_yaml(old: str, new: str) -> tuple[Any, Any] | None:
    """Both documents, unless something that YAML ignores has changed too: a comment may be a script's shebang."""
    if ":" not in old or ":" not in new or _COMMENT.findall(old) != _COMMENT.findall(new):
        return None
    import yaml

    try:
        sides = [_documents(yaml.parse(text, Loader=yaml.CBaseLoader)) for text in (old, new)]
    except (yaml.YAMLError, _NotPlainYaml):
        return None
    if not all(side and all(isinstance(document, dict | list) for document in side) for side in sides):
        return None
    return (sides[0][0], sides[1][0]) if len(sides[0]) == len(sides[1]) == 1 else (sides[0], sides[1])


def _documents(events: Iterator[Any]) -> list[Any]:
    return [_node(next(events), events, 0) for event in events if type(event).__name__ == "DocumentStartEvent"]


def _node(event: Any, events: Iterator[Any], depth: int) -> Any:
    kind = type(event).__name__
    if kind == "AliasEvent" or event.tag or depth > MAX_DEPTH:
        raise _NotPlainYaml
    if kind == "ScalarEvent":
        if not event.style and event.start_mark.line != event.end_mark.line:
            raise _NotPlainYaml
        return event.value if event.style else Plain(event.value)
    children = []
    while not type(child := next(events)).__name__.endswith("EndEvent"):
        children.append(_node(child, events, depth + 1))
    if kind == "SequenceStartEvent":
        return children
    keys = [key.text if isinstance(key, Plain) else key for key in children[::2]]
    if not all(isinstance(key, str) for key in keys) or len(set(keys)) < len(keys):
        raise _NotPlainYaml
    return dict(zip(keys, children[1::2], strict=True))
