"""A root's backend as the engine will configure it, read from the files that it will read."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ghapp.engine.drivers.driver import Invocation
from ghapp.engine.files import read_regular
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.blocks import Block, parse_hcl, parse_json
from ghapp.repo.hcl.syntax import parse_expression
from ghapp.repo.hcl.values import UNKNOWN, Scope, Value

_ABOUT_STATE = ("backend", "cloud", "encryption")


class Configured(NamedTuple):
    type: str
    settings: dict[str, Value]  # UNKNOWN where they are not literal


def configured(facts: hcl.Facts, given: Invocation) -> Configured:
    if facts.backend is None:
        return Configured("local", {})
    arguments = dict(facts.backend.arguments)
    for each in given.backend_config:
        name, is_pair, value = each.partition("=")
        if is_pair:
            arguments[name.strip()] = parse_expression(value.encode()) if value.startswith("{") else value
        else:
            arguments |= hcl.values_parser_for(each)(read_regular(given.root / each, follow=True) or b"")
    scope = Scope(facts=facts, directory=".", root=".", workspace=UNKNOWN, open_variables=True)
    return Configured(facts.backend.type, {name: scope.value(value) for name, value in arguments.items()})


def state_only(name: str, code: bytes, with_variables: bool) -> bytes:
    """The part of a configuration file that says where its state is and how to read it."""
    blocks = []
    for block in (parse_json if name.endswith(".json") else parse_hcl)(code).blocks:
        if block.type == "terraform":
            blocks.append(Block(block.type, (), {}, [each for each in block.blocks if each.type in _ABOUT_STATE]))
        elif with_variables and block.type in ("variable", "locals"):
            kept = ("default",) if name.endswith(".json") else ("default", "type")
            attributes = {key: each for key, each in block.attributes.items() if block.type == "locals" or key in kept}
            blocks.append(Block(block.type, block.labels, attributes, []))
    return b"".join(line for block in blocks for line in _written(block))


def _written(block: Block) -> Iterator[bytes]:
    yield " ".join((block.type, *(f'"{label}"' for label in block.labels), "{\n")).encode()
    yield from (b"%s = %s\n" % (name.encode(), each.source) for name, each in block.attributes.items())
    for inner in block.blocks:
        yield from _written(inner)
    yield b"}\n"


def literals(settings: Mapping[str, Value]) -> dict[str, str]:
    return {name: value for name, value in settings.items() if isinstance(value, str) and UNKNOWN not in value}
