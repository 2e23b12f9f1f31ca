"""The outputs of other states that a plan reads."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from ghapp.model.outputs import Reading
from ghapp.plan.addresses import ANY_KEY, block_of, step
from ghapp.plan.configuration import configuration_of, references
from ghapp.plan.document import Plan, decode, whole_configuration

# Data source to the attributes that hold the outputs.
STATE_READERS = {"terraform_remote_state": ("outputs",), "tfe_outputs": ("values", "nonsensitive_values")}

READS_STATE = re.compile(
    rf"\b(?P<type>{'|'.join(STATE_READERS)})\s*\.\s*(?P<reader>[\w-]+)(?:{ANY_KEY.pattern}|\[[\w.]+\])?"
    r'(?:\.(?:outputs|values|nonsensitive_values)(?:\.(?P<name>[\w-]+)|\["(?P<key>[\w-]+)"\])?)?'
)

_OUTPUTS = rf"data\.(?:{'|'.join(STATE_READERS)})\.[\w-]+(?:\[\d+\])?\.(?:outputs|values|nonsensitive_values)"
_ALIAS = re.compile(rf"(?<![\w-])(?P<name>[\w-]+)[ \t]*=[ \t]*(?P<outputs>{_OUTPUTS})(?=[ \t]*(?:[#}}\r\n]|//))")
_LOOKUP = re.compile(rf'\blookup\(\s*({_OUTPUTS})\s*,\s*"([\w-]+)"(?=\s*[,)])')
# In a heredoc, a line that begins like a comment may still interpolate.
_NO_USE = re.compile(r"^[ \t]*(?:(?:#|//)(?!.*[$%]\{).*|depends_on[ \t]*=[ \t]*\[[\w\s.,-]*\])", re.MULTILINE)
_LOCALS = re.compile(r"^locals[ \t]*\{", re.MULTILINE)

Use = tuple[str, str | None]  # a data source, and an output's name; None stands for every output


def all_outputs(plan: Plan) -> dict[tuple[str, str], Any]:
    """By the address of the data source and the name of the output."""
    found: dict[tuple[str, str], Any] = {}
    for resource in {each.address: each for each in plan.state_resources() if each.type in STATE_READERS}.values():
        if isinstance(values := decode(resource.values), dict):
            for attribute in STATE_READERS[resource.type]:
                outputs = values.get(attribute)
                if isinstance(outputs, dict):
                    found |= {(resource.address, name): value for name, value in outputs.items()}
    return found


def outputs_used(code: str) -> dict[str, tuple[str, ...] | None]:
    """By the `TYPE.NAME` of each data source that a module's code refers to. None where it may use any."""
    found: dict[str, set[str | None]] = {}
    for reader, name in _uses([_spelled_out(code)]):
        found.setdefault(reader, set()).add(name)
    return {reader: None if None in names else tuple(sorted(filter(None, names))) for reader, names in found.items()}


def used_outputs(plan: Plan, root_code: str | None = None, readings: Iterable[Reading] = ()) -> dict[str, Any]:
    """By reference. An output counts as used unless the code, or the plan, shows that it is not."""
    known = {each.address: each for each in readings}
    outputs = {
        (address, name): value
        for (address, name), value in all_outputs(plan).items()
        if (reading := known.get(block_of(address))) is None or reading.uses(name)
    }
    if not outputs:
        return {}
    traced = None if _has_untraced_uses(plan) else _uses(_traced_references(plan))
    written = None if root_code is None else _uses([_spelled_out(root_code)])
    used = {}
    for (address, name), value in outputs.items():
        reader = ".".join(block_of(address).split(".")[-2:])
        evidence = (traced, written) if address.startswith("data.") else (traced,)
        if not any(uses is not None and uses.isdisjoint({(reader, name), (reader, None)}) for uses in evidence):
            used[f"{address}.outputs{step(name)}"] = value
    return used


def _spelled_out(code: str) -> str:
    """With each output named in full where it is used, and not through `lookup` or a local for all of them."""
    code = _NO_USE.sub("", code)
    aliases = [each for each in _ALIAS.finditer(code) if _is_local(code[: each.start()])]
    for alias in reversed(aliases):
        code = code[: alias.start()] + code[alias.end() :]
    targets = {alias["name"]: alias["outputs"] for alias in aliases}
    if len(targets) < len(aliases):  # an override file has another value for one
        return "\n".join((code, *(alias["outputs"] for alias in aliases)))
    for name, outputs in targets.items():
        code = re.sub(rf"""\blocal\s*(?:\.\s*{name}(?![\w-])|\["{name}"\])""", outputs, code)
    return _LOOKUP.sub(r"\1.\2", code)


def _is_local(before: str) -> bool:
    """Whether what follows this code stands directly in a `locals` block."""
    starts = [each.end() for each in _LOCALS.finditer(before)]
    depths = [0, *accumulate((sign in "{[(") - (sign in "}])") for sign in before[starts[-1] :])] if starts else [-1]
    return min(depths) == depths[-1] == 0


def _uses(texts: Iterable[str]) -> set[Use]:
    found = (use for text in texts for use in READS_STATE.finditer(text))
    return {(f"{use['type']}.{use['reader']}", use["name"] or use["key"]) for use in found}


def _traced_references(plan: Plan) -> Iterator[str]:
    """`relevant_attributes` follows locals, which `configuration` omits. Only OpenTofu's names the output."""
    for each in plan.relevant_attributes:
        yield block_of(each.resource) + "".join(step(key) for key in (each.attribute or [])[:2] if isinstance(key, str))
    yield from references(whole_configuration(plan))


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
