"""The outputs of other states that a plan reads."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import json

from ghapp.plan.addresses import ANY_KEY, block_of, step, unescape
from ghapp.plan.configuration import configuration_of, references
from ghapp.plan.document import Plan, decode

# Data source to the attributes that hold the outputs.
STATE_READERS = {"terraform_remote_state": ("outputs",), "tfe_outputs": ("values", "nonsensitive_values")}

READS_STATE = re.compile(
    rf"data\.(?P<reader>(?:{'|'.join(STATE_READERS)})\.[\w-]+)(?:{ANY_KEY.pattern})?"
    r'(?:\.(?:outputs|values|nonsensitive_values)(?:\.(?P<name>[\w-]+)|\["(?P<key>(?:[^"\\]|\\.)*)"\])?)?'
)


def all_outputs(plan: Plan) -> dict[tuple[str, str], Any]:
    """By the address of the data source and the name of the output."""
    found = {}
    for resource in plan.state_resources():
        if resource.type in STATE_READERS and isinstance(values := decode(resource.values), dict):
            for attribute in STATE_READERS[resource.type]:
                outputs = values.get(attribute)
                if isinstance(outputs, dict):
                    found |= {(resource.address, name): value for name, value in outputs.items()}
    return found


def used_outputs(plan: Plan) -> dict[str, Any]:
    """By reference. Where the plan cannot show that an output is unused, it counts as used."""
    outputs = all_outputs(plan)
    if outputs and not _has_untraced_uses(plan):
        used = set(_uses(plan))
        outputs = {
            (address, name): value
            for (address, name), value in outputs.items()
            if not used.isdisjoint({(_reader(address), name), (_reader(address), None)})
        }
    return {f"{address}.outputs{step(name)}": value for (address, name), value in outputs.items()}


def _reader(address: str) -> str:
    return ".".join(block_of(address).split(".")[-2:])


def _uses(plan: Plan) -> Iterator[tuple[str, str | None]]:
    """`relevant_attributes` follows locals, which `configuration` omits. None stands for every output."""
    traced = (
        block_of(each.resource) + "".join(step(key) for key in (each.attribute or [])[:2] if isinstance(key, str))
        for each in plan.relevant_attributes
    )
    for reference in (*traced, *references(json.decode(plan.configuration))):
        if use := READS_STATE.search(reference):
            yield use["reader"], use["name"] or (use["key"] and unescape(use["key"]))


def _has_untraced_uses(plan: Plan) -> bool:
    """The engine traces no locals into provisioners, their connections or providers."""
    configuration = configuration_of(plan)
    if any(block.provisioners for _, module in configuration.modules() for block in module.resources):
        return True
    return any(
        reference.startswith(("local.", "module.", "each.", "ephemeral."))
        or (reference.startswith("var.") and provider.module_address)
        for provider in configuration.provider_config.values()
        for reference in references(provider.expressions)
    )
