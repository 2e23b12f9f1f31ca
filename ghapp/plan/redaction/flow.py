"""Follows a plan's `configuration` to tell which expressions a set of sources can feed."""

from collections.abc import Collection, Iterable
from enum import IntEnum

from ghapp.plan.addresses import Path, block_of
from ghapp.plan.configuration import Configuration, module_prefix, references


class Reach(IntEnum):
    NONE = 0
    POSSIBLE = 1  # through a local, a resource or a module, which the plan does not let us follow
    DIRECT = 2


class Flow:
    """`sources` are references from the root, without instance keys: `var.a`, `module.m.data.t.n.result`."""

    def __init__(self, configuration: Configuration, sources: Collection[str]) -> None:
        self._configuration = configuration
        self._sources = frozenset(sources)
        self._holders = frozenset(prefix for source in sources for prefix in _prefixes(source))
        self._scopes: dict[str, bool] = {}
        self._attributes: dict[tuple[str, tuple[str, ...]], Reach] = {}
        self._arguments: dict[tuple[str, str], Reach] = {}

    def __bool__(self) -> bool:
        return bool(self._sources)

    def into_attribute(self, block: str, path: Path) -> Reach:
        """Of a resource or a root output, at any depth of its nested blocks."""
        if not self._sources:
            return Reach.NONE
        names = tuple(step for step in path if isinstance(step, str))
        if (block, names) not in self._attributes:
            feeding = self._configuration.expressions_at(block, names)
            self._attributes[block, names] = self._reach(module_prefix(block), block, references(feeding))
        return self._attributes[block, names]

    def into_keys(self, block: str) -> Reach:
        """Of a resource or a module call. What is no longer in the code may have had its keys from anywhere."""
        if not self._sources:
            return Reach.NONE
        listed = self._configuration.for_each(block)
        return Reach.POSSIBLE if listed is None else self._reach(module_prefix(block), None, listed)

    def reaches_module(self, prefix: str) -> bool:
        if prefix not in self._scopes:
            call = self._configuration.expressions(prefix[:-1]) if prefix else None
            inside = prefix[:-1] in self._holders if prefix else bool(self._sources)
            self._scopes[prefix] = inside or any(self._argument(prefix, name) for name in call or ())
        return self._scopes[prefix]

    def _reach(self, prefix: str, block: str | None, listed: Iterable[str]) -> Reach:
        return max((self._reference(prefix, block, block_of(each)) for each in listed), default=Reach.NONE)

    def _reference(self, prefix: str, block: str | None, reference: str) -> Reach:
        kind, _, rest = reference.partition(".")
        whole = prefix + reference
        if kind != "module" and (whole in self._holders or not self._sources.isdisjoint(_prefixes(whole))):
            return Reach.DIRECT
        if kind == "var":
            return self._argument(prefix, rest.partition(".")[0]) if prefix else Reach.NONE
        if kind == "each":
            return self.into_keys(block) if block else Reach.NONE
        if kind in ("path", "terraform", "tofu", "count"):
            return Reach.NONE
        return Reach.POSSIBLE if self.reaches_module(prefix) else Reach.NONE

    def _argument(self, prefix: str, name: str) -> Reach:
        if (prefix, name) not in self._arguments:
            call = prefix[:-1]
            expression = (self._configuration.expressions(call) or {}).get(name)
            self._arguments[prefix, name] = self._reach(module_prefix(call), call, references(expression))
        return self._arguments[prefix, name]


def _prefixes(reference: str) -> list[str]:
    steps = reference.split(".")
    return [".".join(steps[:count]) for count in range(2, len(steps) + 1)]
