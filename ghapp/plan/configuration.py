"""What a plan's `configuration` tells about where values come from."""

from collections.abc import Iterator
from typing import Any

from msgspec import DecodeError, Raw, Struct, field, json

from ghapp.model.errors import PlanpostError
from ghapp.plan.document import Plan


class Expression(Struct):
    references: list[str] = []


class Block(Struct, gc=False):
    address: str = ""
    for_each_expression: Expression | None = None
    provisioners: list[Raw] | None = None


class Declaration(Struct):
    sensitive: bool = False
    default: Raw = Raw(b"null")


class Module(Struct):
    resources: list[Block] = []
    variables: dict[str, Declaration] = {}
    module_calls: dict[str, "Call"] = {}


class Call(Struct):
    module: Module = field(default_factory=Module)
    expressions: dict[str, Any] = {}
    for_each_expression: Expression | None = None


class Provider(Struct):
    module_address: str = ""
    expressions: dict[str, Any] = {}


class Configuration(Struct):
    root_module: Module = field(default_factory=Module)
    provider_config: dict[str, Provider] = {}

    def modules(self) -> Iterator[tuple[str, Module]]:
        """Each module with the prefix of its addresses."""
        pending = [("", self.root_module)]
        while pending:
            prefix, module = pending.pop()
            yield prefix, module
            pending += ((f"{prefix}module.{name}.", call.module) for name, call in module.module_calls.items())

    def for_each_references(self) -> dict[str, list[str]]:
        """By the address of each resource block and module call. Empty when its keys are literal."""
        found = {}
        for prefix, module in self.modules():
            for block in module.resources:
                found[prefix + block.address] = (block.for_each_expression or Expression()).references
            for name, call in module.module_calls.items():
                found[f"{prefix}module.{name}"] = (call.for_each_expression or Expression()).references
        return found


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
