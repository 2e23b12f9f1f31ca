"""A change as its leaves, unredacted: the form in which plans are compared with each other."""

from collections.abc import Sequence
from typing import Any

from ghapp.plan.addresses import Path, matches, step
from ghapp.plan.document import Change, decode, encode

# Leaves are JSON, which tells 1 from true where Python would not, so this can equal none of them.
NOT_KNOWN = b"?"

Leaves = dict[Path, bytes]


def before_leaves(change: Change) -> Leaves:
    return leaves_of(decode(change.before))


def after_leaves(change: Change) -> Leaves:
    leaves = leaves_of(decode(change.after))
    for path in true_paths(decode(change.after_unknown)):
        for depth in range(len(path)):
            leaves.pop(path[:depth], None)  # a map looks empty when all its entries are unknown
        leaves[path] = NOT_KNOWN
    return leaves


def changed(before: Leaves, after: Leaves) -> list[Path]:
    return [path for path in before | after if before.get(path) != after.get(path)]


def true_paths(mask: Any) -> list[Path]:
    return [path for path, leaf in leaves_of(mask).items() if leaf == b"true"]


def is_volatile(patterns: Sequence[str], address: str, path: Path) -> bool:
    return any(matches(pattern, address, "".join(map(step, path))) for pattern in patterns)


def leaves_of(value: Any) -> Leaves:
    leaves: Leaves = {}
    if value is not None:
        _collect(value, (), leaves)
    return leaves


def _collect(value: Any, path: Path, leaves: Leaves) -> None:
    if value and isinstance(value, dict):
        for key, child in value.items():
            _collect(child, (*path, key), leaves)
    elif value and isinstance(value, list):
        for index, child in enumerate(value):
            _collect(child, (*path, index), leaves)
    else:
        leaves[path] = encode(value)
