"""HCL and its JSON form, read into blocks and just enough of expressions to follow paths and names."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import tree_sitter_hcl
from msgspec import Struct
from tree_sitter import Language, Node, Parser

_HCL = Language(tree_sitter_hcl.language())
_TOP_LEVEL = re.compile(rb'^(?=[a-z]+[ \t]+[\w" \t-]*\{)', re.MULTILINE)
_HEADER = re.compile(rb'[ \t]*(\w[\w" \t-]*)\{')
# The grammar knows 1.0e9 but not 1e9. The first alternative steps over strings.
_BARE_EXPONENT = re.compile(rb'("(?:[^"\\\n]|\\.)*")|(?<![\w.])(\d+)(?=[eE][+-]?\d+\b)')
_ESCAPE = re.compile(r'\\(?:[nrt"\\]|u[0-9a-fA-F]{4})|\$\$\{|%%\{')
_PUNCTUATION = ("_start", "_end", "comment", "heredoc_identifier", "ellipsis", "strip_marker")
_LABELS = {"resource": 2, "data": 2, "ephemeral": 2} | dict.fromkeys(
    ("module", "variable", "output", "provider", "check", "backend"), 1
)
_NESTED = {"lifecycle", "backend", "cloud", "workspaces", "required_providers"}


class Name(Struct, frozen=True):
    name: str


class Form(Struct, frozen=True):
    """`kind` is a function's name, or one of the constants below."""

    kind: str
    parts: tuple["Expression", ...] = ()


Expression = str | Name | Form  # numbers and booleans are strings too

TEMPLATE = "<template>"
INDEX = "<index>"  # the collection, then the key
EITHER = "<either>"  # the condition, then both results
LIST = "<list>"
OBJECT = "<object>"  # keys and values in turn
OTHER = "<other>"


class Attribute(NamedTuple):
    """Most attributes are of no interest, so the line and the expression are worked out on demand."""

    source: bytes
    line: Callable[[], int]
    expression: Callable[[], Expression]


class Block(NamedTuple):
    type: str
    labels: tuple[str, ...]
    attributes: dict[str, Attribute]
    blocks: list["Block"]


def parse_hcl(data: bytes) -> Block:
    """A syntax error, or valid HCL that the grammar lacks, costs only the argument that holds it."""
    file = Block("", (), {}, [])
    if not _fill_if_sound(file, data, 1):
        mended = _BARE_EXPONENT.sub(lambda found: found[1] or found[2] + b".0", data.removeprefix(BOM_UTF8))
        if not _fill_if_sound(file, mended, 1):
            _salvage(file, _TOP_LEVEL.split(mended), 1)
    return file


def _fill_if_sound(block: Block, data: bytes, first_line: int) -> bool:
    root = Parser(_HCL).parse(data).root_node
    if not root.has_error:
        _fill(block, root, first_line)
    return not root.has_error


def _salvage(block: Block, members: list[bytes], line: int) -> None:
    """Goes by indentation, since braces and quotes can no longer be trusted."""
    for member in members:
        if not _fill_if_sound(block, member, line) and (header := _HEADER.match(member)):
            kind, *labels = header[1].decode().replace('"', " ").split()
            block.blocks.append(Block(kind, tuple(labels), {}, []))
            body = re.sub(rb"(?ms)^%s\}.*" % re.escape(member[: header.start(1)]), b"", member[header.end() :])
            indent = re.search(rb"(?m)^([ \t]*)\w", body)
            _salvage(block.blocks[-1], re.split(rb"(?m)^(?=%s\w)" % (indent[1] if indent else b""), body), line)
        line += member.count(b"\n")


def parse_template(text: str) -> Expression:
    if "${" not in text and "%{" not in text:
        return text
    attribute = parse_hcl(f"x = <<PLANPOST_END\n{text}\nPLANPOST_END\n".encode(errors="replace")).attributes.get("x")
    return attribute.expression() if attribute else Form(OTHER)


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Form):
        for part in expression.parts:
            yield from walk(part)


def _fill(block: Block, node: Node, first_line: int) -> None:
    for child in node.named_children:
        if child.type == "attribute":
            name, *_, value = child.named_children
            line = partial(_line, child, first_line)
            block.attributes[_text(name)] = Attribute(value.text or b"", line, partial(_expression, value))
        elif child.type == "block":
            kind, *labels = (
                _text(each).strip('"') for each in child.named_children if each.type in ("identifier", "string_lit")
            )
            block.blocks.append(Block(kind, tuple(labels), {}, []))
            _fill(block.blocks[-1], child, first_line)
        elif child.type == "body":
            _fill(block, child, first_line)


def _line(node: Node, first_line: int) -> int:
    return first_line + node.start_point[0]


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if not child.type.endswith(_PUNCTUATION)]


def _expression(node: Node) -> Expression:
    match node.type:
        case "string_lit":
            return _unescape(_text(node)[1:-1])
        case "numeric_lit" | "bool_lit":
            return _text(node)
        case "variable_expr":
            return Name(_text(node))
        case "quoted_template" | "heredoc_template":
            return _template(node)
        case "function_call":
            name, *arguments = _parts(node)
            return Form(_text(name).removeprefix("core::"), _sequence(_parts(arguments[0])) if arguments else ())
        case "object":
            return Form(OBJECT, tuple(part for element in _parts(node) for part in _element(element)))
    parts = _sequence(_parts(node))
    kind = {"conditional": EITHER, "tuple": LIST}.get(node.type, OTHER)
    transparent = node.type in ("expression", "literal_value", "template_expr", "collection_value", "new_index")
    return parts[0] if len(parts) == 1 and (transparent or node.type == "template_interpolation") else Form(kind, parts)


def _sequence(nodes: list[Node]) -> tuple[Expression, ...]:
    """The grammar lists `.name` and `[key]` after the term that they apply to, not around it."""
    parts: list[Expression] = []
    for node in nodes:
        if parts and node.type == "get_attr":
            parts[-1] = Form(INDEX, (parts[-1], _text(node)[1:].strip()))
        elif parts and node.type == "index":
            parts[-1] = Form(INDEX, (parts[-1], _expression(node.children[0])))
        else:
            parts.append(_expression(node))
    return tuple(parts)


def _element(node: Node) -> tuple[Expression, ...]:
    parts = _parts(node)
    if node.type != "object_elem" or len(parts) != 2:
        return ()
    key = _expression(parts[0])
    return key.name if isinstance(key, Name) and _text(parts[0]) == key.name else key, _expression(parts[1])


def _template(node: Node) -> Expression:
    """Text is cut from the source, since the grammar leaves white space out of its literals."""
    children = _parts(node)
    if not children:
        return ""
    quoted, source, start = node.type == "quoted_template", node.text or b"", node.start_byte
    position, end = (1, len(source) - 1) if quoted else (children[0].start_byte - start, children[-1].end_byte - start)
    parts: list[Expression] = []
    for child in children:
        if child.type != "template_literal":
            parts += source[position : child.start_byte - start].decode(errors="replace"), _expression(child)
            position = child.end_byte - start
    parts.append(source[position:end].decode(errors="replace"))
    parts = [_unescape(part) if quoted and isinstance(part, str) else part for part in parts if part != ""]
    return parts[0] if len(parts) == 1 else Form(TEMPLATE, tuple(parts))


def _unescape(text: str) -> str:
    text = _ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"') if found[0][0] == "\\" else found[0][1:], text)
    return text if text.isascii() else text.encode(errors="replace").decode()


class _Pairs(tuple[tuple[str, Any], ...]):
    """A JSON object. HCL lets it repeat a key."""


def parse_json(data: bytes, *, blocks: bool = True) -> Block:
    """`blocks` is false for a variable file. What is not JSON reads as empty: the engine says what is wrong."""
    try:
        document = json.loads(data, object_pairs_hook=_Pairs, parse_int=str, parse_float=str)
    except ValueError:
        document = None
    file = Block("", (), {}, [])
    for key, value in _members(document):
        if blocks:
            file.blocks.extend(_json_blocks(data, (key,), key, (), value))
        else:
            file.attributes[key] = _json_attribute(data, (key,), value)
    return file


def _members(value: Any) -> list[tuple[str, Any]]:
    objects = value if isinstance(value, list) else [value]
    return [(key, member) for each in objects if isinstance(each, _Pairs) for key, member in each if key != "//"]


def _json_blocks(data: bytes, keys: tuple[str, ...], kind: str, labels: tuple[str, ...], body: Any) -> Iterator[Block]:
    if len(labels) < _LABELS.get(kind, 0):
        for label, value in _members(body):
            yield from _json_blocks(data, (*keys, label), kind, (*labels, label), value)
        return
    block = Block(kind, labels, {}, [])
    for key, value in _members(body):
        if (key in _NESTED and kind not in ("locals", "module")) or (kind, key) == ("check", "data"):
            block.blocks.extend(_json_blocks(data, (*keys, key), key, (), value))
        else:
            block.attributes[key] = _json_attribute(data, (*keys, key), value)
    yield block


def _json_attribute(data: bytes, keys: tuple[str, ...], value: Any) -> Attribute:
    return Attribute(json.dumps(value).encode(), partial(_json_line, data, keys), partial(_json_expression, value))


def _json_line(data: bytes, keys: tuple[str, ...]) -> int:
    position = 0
    for key in keys:
        if found := re.compile(re.escape(json.dumps(key).encode()) + rb"\s*:").search(data, position):
            position = found.end()
    return data.count(b"\n", 0, position) + 1


def _json_expression(value: Any) -> Expression:
    if isinstance(value, _Pairs):
        return Form(OBJECT, tuple(_json_expression(part) for pair in value for part in pair))
    if isinstance(value, list):
        return Form(LIST, tuple(map(_json_expression, value)))
    if isinstance(value, str):
        return parse_template(value.encode(errors="replace").decode())
    return Form(OTHER) if value is None else json.dumps(value)
