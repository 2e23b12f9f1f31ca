"""What a plan's `configuration` tells about where values come from."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec import DecodeError, Raw, Struct, field, json

from ghapp.model.errors import PlanpostError
from ghapp.plan.document import Plan, decode

_MODULES = re.compile(r"(?:module\.[^.]+\.)+")


class Block(Struct, gc=False):
    address: str = ""
    expressions: Raw = Raw(b"null")
    for_each_expression: Any = None
    provisioners: list[Raw] | None = None


class Declaration(Struct):
    sensitive: bool = False
    default: Raw = Raw(b"null")


class Output(Struct):
    expression: Any = None


class Module(Struct):
    outputs: dict[str, Output] = {}
    resources: list[Block] = []
    variables: dict[str, Declaration] = {}
    module_calls: dict[str, "Call"] = {}


class Call(Struct):
    module: Module = field(default_factory=Module)
    source: str = ""
    expressions: dict[str, Any] = {}
    for_each_expression: Any = None


class Provider(Struct):
    module_address: str = ""
    expressions: dict[str, Any] = {}


class Configuration(Struct, dict=True):
    root_module: Module = field(default_factory=Module)
    provider_config: dict[str, Provider] = {}

    def modules(self) -> Iterator[tuple[str, Module]]:
        """Each module with the prefix of its addresses."""
        pending = [("", self.root_module)]
        while pending:
            prefix, module = pending.pop()
            yield prefix, module
            pending += ((f"{prefix}module.{name}.", call.module) for name, call in module.module_calls.items())

    @property
    def is_known(self) -> bool:
        """HCP Terraform's redacted plans come without it."""
        return bool(self.root_module.resources or self.root_module.module_calls or self.root_module.outputs)

    def expressions(self, block: str) -> dict[str, Any] | None:
        """By attribute, for a resource block, a module call or a root output. None if the code has no such block."""
        if block not in self._decoded:
            found, name = self._blocks.get(block), block.removeprefix("output.")
            if isinstance(found, Block):
                self._decoded[block] = decode(found.expressions) or {}
            elif name != block and name in self.root_module.outputs:
                self._decoded[block] = {name: self.root_module.outputs[name].expression}
            else:
                self._decoded[block] = found.expressions if found else None
        return self._decoded[block]

    def expressions_at(self, block: str, names: Sequence[str]) -> list[Any]:
        """Those that can set the attribute at this path, in any of the nested blocks that have these names."""
        nodes: list[Any] = [(self.expressions(block) or {}).get(names[0])] if names else []
        for depth, name in enumerate(names[1:], 2):
            if not all(isinstance(node, list) for node in nodes):
                break  # an expression, which gives all that is beneath it
            inner = [each[name] for node in nodes for each in node if isinstance(each, dict) and name in each]
            if not inner and depth < len(names):
                break  # a `dynamic` block is left out, and may be fed like its neighbours
            nodes = inner
        return nodes

    def for_each(self, block: str) -> list[str] | None:
        """The references of its `for_each`. None if the code has no such block."""
        found = self._blocks.get(block)
        return None if found is None else list(references(found.for_each_expression))

    @cached_property
    def _decoded(self) -> dict[str, dict[str, Any] | None]:
        return {}

    @cached_property
    def _blocks(self) -> dict[str, Block | Call]:
        found: dict[str, Block | Call] = {}
        for prefix, module in self.modules():
            found |= {prefix + block.address: block for block in module.resources}
            found |= {f"{prefix}module.{name}": call for name, call in module.module_calls.items()}
        return found


def module_prefix(block: str) -> str:
    """Of the module that holds a resource block or a module call: `module.a.` for `module.a.module.b`."""
    found = _MODULES.match(block)
    return found[0] if found else ""


def configuration_of(plan: Plan) -> Configuration:
    try:
        return json.decode(plan.configuration, type=Configuration | None) or Configuration()
    except DecodeError as error:
        raise PlanpostError(f"The plan's configuration is not valid ({error}); write it again.") from None


def references(expressions: Any) -> Iterator[str]:
    """Every reference at any depth. The engine follows each with its own prefixes, which are left out."""
    pending = [expressions]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            listed = node.get("references")
            if isinstance(listed, list) and all(isinstance(each, str) for each in listed):
                for previous, reference in zip(["", *listed], listed, strict=False):
                    if not previous.startswith((f"{reference}.", f"{reference}[")):
                        yield reference
            else:
                pending += node.values()
