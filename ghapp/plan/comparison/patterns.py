"""A value that is partly unknown, in keyed hashes: enough to tell whether a later value is one that it allowed.

A pattern is None for what is unknown, a hash for what is wholly known, a list of its elements' patterns, or an
object: the patterns of its partly unknown members, and under "" one hash of all the others.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

from ghapp.plan.document import encode
from ghapp.plan.leaves import NOT_KNOWN, Leaves

Pattern = Any

_NAME_LENGTH = 8
_EMPTY = (b"null", b"[]", b"{}")


def members(leaves: Leaves) -> dict[str | int, Leaves]:
    found: dict[str | int, Leaves] = {}
    for path, leaf in leaves.items():
        if path:
            found.setdefault(path[0], {})[path[1:]] = leaf
    return found


class Patterns:
    """`in_set` is true within a list that has unknowns. It may be a set, which the engine sorts once it is known."""

    def __init__(self, mark: Callable[..., str]) -> None:
        self._mark = mark

    def name(self, key: str | int) -> str:
        return self._mark(b"name", encode(key))[:_NAME_LENGTH]

    def hash(self, leaves: Leaves, in_set: bool = False) -> str:
        # Older providers leave a set's unset attributes null in one plan, and empty in the next.
        unset = (b"null", b'""', b"[]") if in_set else (b"null",)
        kept = (item for item in leaves.items() if item[1] not in unset or (item[0] and isinstance(item[0][-1], int)))
        return self._mark(*sorted(encode(path) + leaf for path, leaf in kept))

    def of(self, leaves: Leaves, in_set: bool = False) -> Pattern:
        if NOT_KNOWN not in leaves.values():
            return self.hash(leaves, in_set)
        if () in leaves:
            return None
        parts = members(leaves)
        if all(isinstance(key, int) for key in parts):
            return [self.of(part, True) for part in parts.values()]
        unknown = {key: part for key, part in parts.items() if NOT_KNOWN in part.values()}
        rest = self.hash({path: leaf for path, leaf in leaves.items() if path[0] not in unknown}, in_set)
        return {"": rest} | {self.name(key): self.of(part, in_set) for key, part in unknown.items()}

    def allows(self, pattern: Pattern, leaves: Leaves, in_set: bool = False) -> bool:
        if pattern is None or isinstance(pattern, str):
            return pattern in (None, self.hash(leaves, in_set))
        parts = members(leaves)
        if leaves.get((), b"null") not in _EMPTY:
            return False
        if isinstance(pattern, list):
            return all(isinstance(key, int) for key in parts) and self._allows_elements(pattern, list(parts.values()))
        names = {key: self.name(key) for key in parts}
        rest = {path: leaf for path, leaf in leaves.items() if path and names[path[0]] not in pattern}
        named = {names[key]: part for key, part in parts.items()}
        return pattern[""] == self.hash(rest, in_set) and all(
            self.allows(inner, named.get(name, {}), in_set) for name, inner in pattern.items() if name
        )

    def _allows_elements(self, patterns: list[Pattern], elements: list[Leaves]) -> bool:
        """Fewer if two have turned out equal. Sorting a set leaves its known strings and numbers in their order."""
        hashes = [self.hash(element, True) for element in elements]
        known, remaining = [each for each in patterns if isinstance(each, str)], iter(hashes)
        if all(() in element for element in elements) and not all(each in remaining for each in known):
            return False
        missing, others = Counter(known), []
        for index, hashed in enumerate(hashes):
            if missing[hashed]:
                missing[hashed] -= 1
            else:
                others.append(index)
        unknown = [each for each in patterns if not isinstance(each, str)]

        @cache
        def fits(element: int, pattern: int) -> bool:
            return self.allows(unknown[pattern], elements[element], True)

        places = range(len(unknown))
        present = (any(fits(element, pattern) for element in range(len(elements))) for pattern in places)
        return not missing.total() and all(present) and _each_has_its_own(others, places, fits)


def _each_has_its_own(elements: list[int], patterns: range, fits: Callable[[int, int], bool]) -> bool:
    """A bipartite matching, by augmenting paths."""
    owners: dict[int, int] = {}

    def place(element: int, tried: set[int]) -> bool:
        for pattern in sorted(patterns, key=owners.__contains__):
            if pattern not in tried and fits(element, pattern):
                tried.add(pattern)
                if pattern not in owners or place(owners[pattern], tried):
                    owners[pattern] = element
                    return True
        return False

    return len(elements) <= len(patterns) and all(place(element, set()) for element in elements)
