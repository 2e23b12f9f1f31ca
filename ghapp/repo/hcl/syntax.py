"""Just enough of HCL's expressions to follow paths and names."""

import re
from collections import Counter
from collections.abc import Iterator

import tree_sitter_hcl
from msgspec import Struct
from tree_sitter import Language, Node, Parser

_HCL = Language(tree_sitter_hcl.language())
_LITERAL = re.compile(rb'"([^"\\$%]*)"|(true|false|\d+)')
_CALL = re.compile(rb"\b(\w+)\s*\(")
# The grammar knows 1.0e9 but not 1e9. The first alternative steps over strings.
_BARE_EXPONENT = re.compile(rb'("(?:[^"\\\n]|\\.)*")|(?<![\w.])(\d+)(?=[eE][+-]?\d+\b)')
_ESCAPE = re.compile(r'\\(?:[nrt"\\]|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|\$\$\{|%%\{')
_PUNCTUATION = ("_start", "_end", "comment", "heredoc_identifier", "ellipsis", "strip_marker")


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


def parse_expression(source: bytes) -> Expression:
    """What the grammar cannot read is unknown, but keeps its calls, since they may read files."""
    if literal := _LITERAL.fullmatch(source):
        return (literal[2] or literal[1]).decode(errors="replace")
    root = _parse(source)
    if (value := _only_value(root)) is None:
        root = _parse(_BARE_EXPONENT.sub(lambda found: found[1] or found[2] + b".0", source))
        value = _only_value(root)
    if value is not None:
        return _expression(value)
    calls = tuple(_sound_calls(root))
    read = Counter(each.kind for call in calls for each in walk(call) if isinstance(each, Form))
    unread = Counter(name.decode() for name in _CALL.findall(source)) - read
    return Form(OTHER, (*calls, *(Form(name, (Form(OTHER),)) for name in unread)))


def parse_template(text: str) -> Expression:
    if "${" not in text and "%{" not in text:
        return text
    return parse_expression(f"<<PLANPOST_END\n{text}\nPLANPOST_END".encode(errors="replace"))


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Form):
        for part in expression.parts:
            yield from walk(part)


def _parse(source: bytes) -> Node:
    return Parser(_HCL).parse(b"x = %s\n" % source).root_node


def _only_value(root: Node) -> Node | None:
    members = [] if root.has_error else _parts(root.children[0])
    return _parts(members[0])[-1] if len(members) == 1 else None


def _sound_calls(node: Node) -> Iterator[Expression]:
    for child in node.named_children:
        if child.type == "function_call" and not child.has_error:
            yield _expression(child)
        else:
            yield from _sound_calls(child)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if not child.type.endswith(_PUNCTUATION)]


def _expression(node: Node) -> Expression:
    match node.type:
        case "string_lit":
            return unescape(_text(node)[1:-1])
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
    parts = [unescape(part) if quoted and isinstance(part, str) else part for part in parts if part != ""]
    return parts[0] if len(parts) == 1 else Form(TEMPLATE, tuple(parts))


def unescape(text: str) -> str:
    text = _ESCAPE.sub(
        lambda found: found[0].encode().decode("unicode_escape") if found[0][0] == "\\" else found[0][1:], text
    )
    return text if text.isascii() else text.encode(errors="replace").decode()
