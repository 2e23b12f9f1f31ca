"""Works out what an expression could be, from literals, locals, variables and a few functions."""

import glob
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import translate
from functools import lru_cache
from itertools import islice, product
from typing import Any

from ghapp.repo.hcl.facts import Facts
from ghapp.repo.hcl.syntax import EITHER, INDEX, LIST, OBJECT, TEMPLATE, Expression, Form, Name

Value = str | list["Value"] | dict[str, "Value"]

UNKNOWN = "\0"  # stands in a string for any part that only the engine can know
REPOSITORY = "/\1"  # the absolute path of the checkout

# Past these a value is unknown, so that no configuration can make the work explode.
_MAX_CHOICES = 32
_MAX_DEPTH = 60
_MAX_LENGTH = 4096


def _format(template: str, *arguments: str) -> str:
    rest = iter(arguments)
    return re.sub(r"%[^a-z%]*[a-z%]", lambda verb: next(rest) if verb[0] in ("%s", "%v", "%d") else UNKNOWN, template)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "basename": lambda path: posixpath.basename(posixpath.normpath(path)),
    "concat": lambda *lists: [item for each in lists for item in each][:_MAX_LENGTH],
    "dirname": lambda path: posixpath.dirname(path) or ".",
    "format": _format,
    "join": lambda separator, items: separator.join(items),
    "lower": str.lower,
    "merge": lambda *maps: {key: value for each in maps if each != UNKNOWN for key, value in each.items()},
    "trimprefix": str.removeprefix,
    "trimspace": str.strip,
    "trimsuffix": str.removesuffix,
    "upper": str.upper,
    **dict.fromkeys(("nonsensitive", "pathexpand", "sensitive", "tolist", "tomap", "toset", "tostring"), lambda x: x),
}


@dataclass(kw_only=True)
class Scope:
    """One module as one root calls it."""

    facts: Facts
    directory: str
    root: str
    workspace: str
    arguments: Mapping[str, Expression] = field(default_factory=dict)  # the call's, or the root's variable files
    caller: "Scope | None" = None
    open_variables: bool = False  # take the root's variables as unknown, whatever files and defaults say
    each: dict[str, Value] = field(default_factory=dict)
    known: dict[tuple[str, str], list[Value]] = field(default_factory=dict)

    def values(self, expression: Expression, depth: int = 0) -> list[Value]:
        """Every value that it could have; at least one."""
        if isinstance(expression, str):
            return [expression]
        if isinstance(expression, Name) or depth > _MAX_DEPTH:
            return [UNKNOWN]
        return list(islice(self._choices(expression, depth + 1), _MAX_CHOICES)) or [UNKNOWN]

    def strings(self, expression: Expression) -> list[str]:
        return list(dict.fromkeys(map(text, self.values(expression))))

    def value(self, expression: Expression) -> Value:
        first, *others = self.values(expression)
        return UNKNOWN if others else first

    def instances(self, for_each: Expression | None) -> list["Scope"]:
        """This scope once for each element, where those can be told."""
        collection = UNKNOWN if for_each is None else self.value(for_each)
        if isinstance(collection, str):
            return [self]
        pairs = collection.items() if isinstance(collection, dict) else ((text(item), item) for item in collection)
        return [replace(self, each={"key": key, "value": value}) for key, value in pairs]

    def _choices(self, form: Form, depth: int) -> Iterable[Value]:
        if form.kind == INDEX and isinstance(owner := form.parts[0], Name) and isinstance(key := form.parts[1], str):
            return self._reference(owner.name, key, depth)
        if form.kind in (EITHER, "try", "coalesce"):
            return (value for part in form.parts[form.kind == EITHER :] for value in self.values(part, depth))
        if form.kind not in (TEMPLATE, INDEX, LIST, OBJECT, "abspath", "lookup") and form.kind not in _FUNCTIONS:
            return ()
        combinations = islice(product(*(self.values(part, depth) for part in form.parts)), _MAX_CHOICES)
        return (value for parts in combinations for value in self._combine(form.kind, parts))

    def _combine(self, kind: str, parts: tuple[Value, ...]) -> Iterator[Value]:
        if kind in (INDEX, "lookup") and len(parts) > 1:
            yield from _elements(parts[0], text(parts[1]), parts[2:])
        elif kind == LIST:
            yield list(parts)
        elif kind == OBJECT:
            yield dict(zip(map(text, parts[::2]), parts[1::2], strict=True))
        elif kind == "abspath" and parts:
            yield posixpath.normpath(posixpath.join(REPOSITORY, self.root, text(parts[0])))
        else:
            try:
                result = "".join(map(text, parts)) if kind == TEMPLATE else _FUNCTIONS[kind](*parts)
            except (AttributeError, LookupError, StopIteration, TypeError):  # an argument of unknown or wrong type
                result = UNKNOWN
            yield result[:_MAX_LENGTH] + UNKNOWN if isinstance(result, str) and len(result) > _MAX_LENGTH else result

    def _reference(self, owner: str, key: str, depth: int) -> list[Value]:
        match owner, key:
            case "path", "module":
                relative = posixpath.relpath(f"/{self.directory}", f"/{self.root}")
                return [relative if relative.startswith(".") else f"./{relative}"]
            case "path", "root":
                return ["."]
            case "path", "cwd":
                return [posixpath.normpath(f"{REPOSITORY}/{self.root}")]
            case "terraform" | "tofu", "workspace" | "env":
                return [self.workspace]
            case "each", _:
                return [self.each.get(key, UNKNOWN)]
            case "local" | "var", _:
                if (owner, key) not in self.known:
                    self.known[owner, key] = [UNKNOWN]  # what a reference to itself sees
                    self.known[owner, key] = self._declared(owner, key, depth)
                return self.known[owner, key]
        return []

    def _declared(self, owner: str, key: str, depth: int) -> list[Value]:
        if owner == "local":
            return self.values(self.facts.locals.get(key, UNKNOWN), depth)
        if self.open_variables and self.caller is None:
            return [UNKNOWN]
        if key not in self.arguments:
            return self.values(self.facts.variables.get(key, {}).get("default", UNKNOWN), depth)
        if self.caller is None:
            return self.values(self.arguments[key], depth)
        callers = self.caller.instances(self.arguments.get("for_each"))
        values = (value for caller in callers for value in caller.values(self.arguments[key], depth))
        return _distinct(values)


def text(value: Value | None) -> str:
    return value if isinstance(value, str) else UNKNOWN


@lru_cache(maxsize=4096)
def matcher(pattern: str) -> re.Pattern[str]:
    """Matches every string that a partly unknown one could be."""
    return re.compile(translate("*".join(map(glob.escape, pattern.split(UNKNOWN)))))


def _distinct(values: Iterable[Value]) -> list[Value]:
    found = list({value if isinstance(value, str) else id(value): value for value in values}.values())
    return found if len(found) <= _MAX_CHOICES else [UNKNOWN, *found[: _MAX_CHOICES - 1]]


def _elements(collection: Value, key: str, default: tuple[Value, ...]) -> list[Value]:
    if isinstance(collection, str):
        return [UNKNOWN, *default]
    items = collection if isinstance(collection, dict) else {str(index): item for index, item in enumerate(collection)}
    if UNKNOWN in key:
        return _distinct([*items.values(), *default])
    return [items[key]] if key in items else list(default) or [UNKNOWN]
