"""YAML files read against a type, so that a mistake is reported with its line and the path of its key."""

import re
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, NoReturn

import msgspec
import yaml
from msgspec import inspect
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ghapp.model.errors import PlanpostError

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000  # with aliases expanded
MAX_DEPTH = 40

_NULL, _MERGE, _INT, _BOOL = (f"tag:yaml.org,2002:{name}" for name in ("null", "merge", "int", "bool"))
_TAG_IN_LIST = re.compile(rb"[\[,] *![^\s\]]+\]")
_type_info = cache(inspect.type_info)


def read(data: bytes, source: str, shape: Any = Any) -> Any:
    """Plain values that fit `shape`. Where it does not say otherwise a scalar stays text, so 1.10 is never 1.1."""
    if len(data) > MAX_BYTES:
        raise PlanpostError(f"{source} is larger than {MAX_BYTES >> 20} MiB, the most that Planpost reads.")
    try:
        documents = [node for node in yaml.compose_all(data, yaml.SafeLoader) if node.tag != _NULL]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = _advice(error)
        # YAML takes the closing bracket for part of a tag, and fails only further on.
        if "flow" in str(error.context) and (tag := _TAG_IN_LIST.search(data)):
            line, advice = data.count(b"\n", 0, tag.end()) + 1, "a value that starts with ! needs quotes"
        raise PlanpostError(f"{source}, line {line}: this is not valid YAML: {advice}.") from None
    except yaml.reader.ReaderError as error:
        raise PlanpostError(f"{source} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except RecursionError:
        raise PlanpostError(f"{source} is nested more than {MAX_DEPTH} levels deep.") from None
    reader = _Reader(source)
    if len(documents) > 1:
        reader.fail(documents[1], "", "a second YAML document starts here. Remove the --- above it")
    return reader.value(documents[0], _type_info(shape), "", 0) if documents else {}


def _advice(error: yaml.MarkedYAMLError) -> str:
    if "\\t" in str(error.problem):
        return "it has a tab where YAML allows only spaces"
    if "alias" in str(error.context) or "tag" in str(error.context):
        return "a value that starts with * or ! needs quotes"
    if "flow" in str(error.context) and "'{'" in str(error.problem):
        return "inside [ ], a value with a {placeholder} needs quotes"
    if "block mapping" in str(error.context) and "<scalar>" in str(error.problem):
        return "text follows a finished value. One that starts with a {placeholder} needs quotes"
    return ", ".join(filter(None, (error.context, error.problem)))


class _Reader:
    def __init__(self, source: str) -> None:
        self._source = source
        self._values = 0

    def fail(self, node: Node, path: str, problem: str) -> NoReturn:
        raise PlanpostError(f"{self._source}, line {node.start_mark.line + 1}: {path}{': ' * bool(path)}{problem}.")

    def value(self, node: Node, shape: inspect.Type, path: str, depth: int) -> Any:
        self._count(node, depth)
        hint = ""
        if node.tag.startswith("!") and isinstance(node, ScalarNode) and not isinstance(shape, inspect.AnyType):
            self.fail(node, path, "a value that starts with ! needs quotes")
        if isinstance(shape, inspect.UnionType):
            takes_list = any(isinstance(each, inspect.VarTupleType) for each in shape.types)
            shape = _member(shape, node)
            is_word = isinstance(node, ScalarNode) and isinstance(shape, inspect.LiteralType)
            if takes_list and is_word and node.value.strip().lower() not in (words := getattr(shape, "values", ())):
                self.fail(node, path, f"expected {' or '.join(words)}, or a list such as [{node.value[:80]}]")
        if isinstance(shape, inspect.Metadata):
            hint = (shape.extra_json_schema or {}).get("description", "")
            shape = shape.type
        if isinstance(shape, inspect.AnyType):
            shape = _UNTYPED[type(node)] if node.tag != _NULL else inspect.NoneType()
        if isinstance(shape, inspect.StructType):
            return self._section(node, shape, path, depth)
        if isinstance(shape, inspect.DictType):
            members = self._members(node, path, depth)
            return {k: self.value(v, shape.value_type, _key(path, k), depth + 1) for k, (_, v) in members.items()}
        if isinstance(shape, inspect.VarTupleType):
            return self._list(node, shape, path, depth)
        return None if isinstance(shape, inspect.NoneType) else self._scalar(node, shape, path, hint)

    def _count(self, node: Node, depth: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH:
            self.fail(node, "", f"this is nested more than {MAX_DEPTH} levels deep, or an alias refers to itself")
        if self._values > MAX_VALUES:
            self.fail(node, "", f"the file holds more than {MAX_VALUES:,} values once its aliases are expanded")

    def _section(self, node: Node, shape: inspect.StructType, path: str, depth: int) -> dict[str, Any]:
        fields = {field.name: field for field in shape.fields}
        section = {}
        for name, (key, value) in self._members(node, path, depth).items():
            if name in fields:
                if not _is_blank(value) or _is_optional_section(fields[name].type):
                    section[name] = self.value(value, fields[name].type, _key(path, name), depth + 1)
            elif path or not name.startswith("x-"):
                nearest = get_close_matches(name.lower(), fields, n=1, cutoff=0)[0]
                advice = f"The nearest valid key is {nearest}; the keys here are {', '.join(fields)}"
                self.fail(key, _key(path, name[:100]), f"unknown key. {advice}")
        if missing := [name for name, field in fields.items() if field.required and name not in section]:
            self.fail(node, path, f"the key {missing[0]} is required")
        return section

    def _members(self, node: Node, path: str, depth: int) -> dict[str, tuple[Node, Node]]:
        if node.tag == _NULL:
            return {}
        if not isinstance(node, MappingNode):
            self.fail(node, path, f"expected keys and values, found {_describe(node)}")
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if key.tag == _MERGE:
                for other in value.value if isinstance(value, SequenceNode) else [value]:
                    self._count(other, depth)
                    merged = self._members(other, path, depth + 1) | merged
                self._values += len(merged)
            elif not isinstance(key, ScalarNode):
                self.fail(key, path, f"expected a key, found {_describe(key)}. Put text with braces in quotes")
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                self.fail(key, _key(path, key.value), f"this key is also on line {first}. Keep one")
            else:
                own[key.value] = key, value
        return merged | own

    def _list(self, node: Node, shape: inspect.VarTupleType, path: str, depth: int) -> list[Any]:
        if node.tag != _NULL and not isinstance(node, SequenceNode):
            self.fail(node, path, f"expected a list, such as [a, b], found {_describe(node)}")
        items = [] if node.tag == _NULL else node.value
        if len(items) < (shape.min_length or 0):
            self.fail(node, path, "the list is empty")
        return [self.value(item, shape.item_type, f"{path}[{index}]", depth + 1) for index, item in enumerate(items)]

    def _scalar(self, node: Node, shape: inspect.Type, path: str, hint: str) -> Any:
        text = node.value.strip() if isinstance(node, ScalarNode) and node.tag != _NULL else None
        try:
            if isinstance(shape, inspect.BoolType):
                expected = "true or false"
                return yaml.SafeLoader.bool_values[str(text).lower()]
            if isinstance(shape, inspect.IntType):
                bounds = f" from {shape.ge} to {shape.le}" if shape.le else f", {shape.ge} or more"
                expected = "a whole number" + ("" if shape.ge is None else bounds)
                return msgspec.convert(text, _constrained(int, ge=shape.ge, le=shape.le), strict=False)
            if isinstance(shape, inspect.LiteralType):
                expected = " or ".join(map(str, shape.values))
                return {each: each for each in shape.values}[str(text).lower()]
            assert isinstance(shape, inspect.StrType)
            expected = f"a value {hint[0].lower()}{hint[1:-1]}" if hint else "text"
            constrained = _constrained(str, pattern=shape.pattern, max_length=shape.max_length)
            return msgspec.convert(text if shape.pattern or text is None else node.value, constrained)
        except (KeyError, msgspec.ValidationError):
            self.fail(node, path, f"expected {expected}, found {_describe(node)}")


_UNTYPED: dict[type, inspect.Type] = {
    MappingNode: inspect.DictType(inspect.StrType(), inspect.AnyType()),
    SequenceNode: inspect.VarTupleType(inspect.AnyType()),
    ScalarNode: inspect.StrType(),
}


@cache
def _constrained(kind: type, **constraints: Any) -> Any:
    return Annotated[kind, msgspec.Meta(**constraints)]


def _member(union: inspect.UnionType, node: Node) -> inspect.Type:
    if node.tag == _NULL and not _is_blank(node):
        return inspect.NoneType()
    scalar = {_INT: inspect.IntType, _BOOL: inspect.BoolType}.get(node.tag, inspect.StrType | inspect.LiteralType)
    collection = inspect.VarTupleType if isinstance(node, SequenceNode) else inspect.StructType
    written: Any = scalar if isinstance(node, ScalarNode) else collection
    members = [each for each in union.types if not isinstance(each, inspect.NoneType)]
    return next((each for each in members if isinstance(each, written)), members[0])


def _is_blank(node: Node) -> bool:
    return node.tag == _NULL and not node.value


def _is_optional_section(shape: inspect.Type) -> bool:
    """Such a key turns something on by being there, even with nothing under it."""
    members = shape.types if isinstance(shape, inspect.UnionType) else ()
    return set(map(type, members)) == {inspect.StructType, inspect.NoneType}


def _key(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _describe(node: Node) -> str:
    if isinstance(node, ScalarNode):
        return "nothing" if node.tag == _NULL else repr(node.value[:80])
    if isinstance(node, MappingNode) and node.flow_style and [_is_blank(value) for _, value in node.value] == [True]:
        return "a placeholder with no quotes around it"
    return "a list" if isinstance(node, SequenceNode) else "keys and values"
