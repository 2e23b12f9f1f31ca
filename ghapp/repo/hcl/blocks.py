"""The blocks and arguments of a file, in HCL's native syntax or in JSON.

The tree-sitter grammar ignores line ends, so one token that it misreads can swallow the next block with no error.
Where an argument ends is therefore decided here, by HCL's lexical rules, and the grammar sees one value at a time.
"""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from ghapp.repo.hcl.syntax import LIST, OBJECT, OTHER, Expression, Form, parse_expression, parse_template, unescape

_NAME = rb"[A-Za-z_\x80-\xff][\w\x80-\xff-]*(?![\w\x80-\xff-])"
_INLINE_COMMENT = rb"/\*[^*]*\*+(?:[^/*][^*]*\*+)*/"
_LINE_COMMENT = rb"(?:#|//)[^\n]*(?![^\n])"
_GAP = rb"[ \t]*(?:%s[ \t]*)*" % _INLINE_COMMENT
_LABEL = re.compile(rb'%s(?:"((?:[^"\\\n]|\\.)*)"|(%s))' % (_GAP, _NAME))
_MEMBER = re.compile(
    rb"\s*(?:(?:%s|%s)\s*)*(?:(?P<close>\})|\Z|(?P<name>%s)(?:%s=%s|(?P<labels>(?:%s)*)%s\{))"
    % (_LINE_COMMENT, _INLINE_COMMENT, _NAME, _GAP, _GAP, _LABEL.pattern, _GAP)
)
# Each of these three steps over what cannot end a value, and captures the token after it.
_IN_CODE = re.compile(
    rb'(?:[^"\n#()\[\]{}/<]+|"[^"\\\n$%%]*"|%s|/(?![/*])|<(?!<))*(%s|<<-?(%s)\r?\n|.|\n|\Z)'
    % (_INLINE_COMMENT, _LINE_COMMENT, _NAME)
)
_IN_STRING = re.compile(rb'(?:[^"\\\n$%]+|\\.|\$\$\{|%%\{|[$%](?!\{))*("|[$%]\{|)')
_IN_HEREDOC = re.compile(rb"(?:[^\n$%]+|\$\$\{|%%\{|[$%](?!\{))*(\n|[$%]\{|)")
_CLOSERS = {b"(": b")", b"[": b"]", b"{": b"}"}
# What the engines allow around the word that ends a heredoc: Unicode's white space, which is less than Python's.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))

_TOP_LEVEL = re.compile(rb'^(?=[a-z]+[ \t][\w" \t-]*\{)', re.MULTILINE)
_HEADER = re.compile(rb'[ \t]*(\w[\w" \t-]*)\{')

# JSON does not tell a block from an object, nor a label from an argument.
_LABELS = dict.fromkeys(("resource", "data", "ephemeral", "action"), 2) | dict.fromkeys(
    ("module", "variable", "output", "provider", "check", "backend"), 1
)
_NESTED = {
    "resource": ("lifecycle",),
    "terraform": ("backend", "cloud", "required_providers"),
    "backend": ("workspaces",),
    "cloud": ("workspaces",),
    "check": ("data",),
    "language": ("compatible_with",),
}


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
    damaged: bool = False  # a file with a syntax error, of which parts may be missing


class _Invalid(Exception):
    pass


def parse_hcl(data: bytes) -> Block:
    """A syntax error costs only the argument that holds it, if the file is indented as usual."""
    data = data.removeprefix(BOM_UTF8)
    try:
        return _body(data, 1)
    except _Invalid:
        file = Block("", (), {}, [], damaged=True)
        _salvage(file, _TOP_LEVEL.split(data), 1)
        return file


def _body(data: bytes, line: int) -> Block:
    opened = [Block("", (), {}, [])]
    position = counted = 0
    while member := _MEMBER.match(data, position):
        position = member.end()
        if member["labels"] is not None:
            labels = (unescape(_text(quoted or bare)) for quoted, bare in _LABEL.findall(member["labels"]))
            opened.append(Block(_text(member["name"]), tuple(labels), {}, []))
            opened[-2].blocks.append(opened[-1])
        elif member["name"]:
            line += data.count(b"\n", counted, member.start("name"))
            counted, position = member.start("name"), _end_of_code(data, position, [])
            opened[-1].attributes[_text(member["name"])] = _attribute(data[member.end() : position].rstrip(), line)
        elif member["close"] and len(opened) > 1:
            opened.pop()
        elif not member["close"] and len(opened) == 1:
            return opened[0]
        else:
            break
    raise _Invalid


def _attribute(source: bytes, line: int) -> Attribute:
    return Attribute(source, lambda: line, partial(parse_expression, source))


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _end_of_code(data: bytes, position: int, closers: list[bytes]) -> int:
    """Where an argument's value ends or, given a bracket to wait for, just past that bracket."""
    in_template = bool(closers)
    while found := _IN_CODE.match(data, position):
        token, position = found[1], found.end()
        ends_line = token[:1] in (b"\n", b"#", b"/") and token != b"/"
        if not closers and (ends_line or token in (b"}", b"")):
            return found.start(1)
        if token == b'"':
            position = _end_of_string(data, position)
        elif found[2]:
            position = _end_of_heredoc(data, position, _text(found[2]))
        elif token in _CLOSERS:
            closers.append(_CLOSERS[token])
        elif not ends_line:
            if not closers or closers.pop() != token:
                break
            if in_template and not closers:
                return position
    raise _Invalid


def _end_of_string(data: bytes, position: int) -> int:
    while (found := _IN_STRING.match(data, position)) and found[1]:
        if found[1] == b'"':
            return found.end()
        position = _end_of_code(data, found.end(), [b"}"])
    raise _Invalid


def _end_of_heredoc(data: bytes, position: int, marker: str) -> int:
    starts_line = True
    while (found := _IN_HEREDOC.match(data, position)) and found[0]:
        if starts_line and _text(found[0]).strip(_SPACE) == marker:
            return found.start(1)
        starts_line = found[1] == b"\n"
        position = _end_of_code(data, found.end(), [b"}"]) if found[1].endswith(b"{") else found.end()
    raise _Invalid


def _salvage(block: Block, members: list[bytes], line: int) -> None:
    """Goes by indentation, since braces and quotes can no longer be trusted."""
    for member in members:
        try:
            sound = _body(member, line)
            block.attributes.update(sound.attributes)
            block.blocks.extend(sound.blocks)
        except _Invalid:
            if header := _HEADER.match(member):
                kind, *labels = header[1].decode().replace('"', " ").split()
                block.blocks.append(Block(kind, tuple(labels), {}, []))
                body = re.sub(rb"(?ms)^%s\}.*" % re.escape(member[: header.start(1)]), b"", member[header.end() :])
                indent = re.search(rb"(?m)^([ \t]*)\w", body)
                _salvage(block.blocks[-1], re.split(rb"(?m)^(?=%s\w)" % (indent[1] if indent else b""), body), line)
        line += member.count(b"\n")


class _Pairs(tuple[tuple[str, Any], ...]):
    """A JSON object. HCL lets it repeat a key."""


def parse_json(data: bytes, *, blocks: bool = True) -> Block:
    """`blocks` is false for a variable file. What is not JSON reads as empty: the engine says what is wrong."""
    try:
        document = json.loads(
            data.decode("utf-8-sig", "replace"), object_pairs_hook=_Pairs, parse_int=str, parse_float=str
        )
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
        if key in _NESTED.get(kind, ()):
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
