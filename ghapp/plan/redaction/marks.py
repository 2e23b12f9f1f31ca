"""Finds every value that a plan marks as sensitive, or that should have been marked."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Raw

from ghapp.plan.addresses import block_of
from ghapp.plan.configuration import Configuration
from ghapp.plan.document import Plan, decode
from ghapp.plan.resources.kubernetes import CREDENTIAL_TYPES, credential_mask, field
from ghapp.plan.sides import mask

_TRUE = re.compile(b"true").search  # copies nothing


def marked_values(plan: Plan, configuration: Configuration) -> Iterator[tuple[str, Any]]:
    """Each with a reference, from the root, to what holds it."""
    for resource in (*plan.resource_changes, *plan.resource_drift):
        change = resource.change
        if resource.type in CREDENTIAL_TYPES or _TRUE(change.before_sensitive) or _TRUE(change.after_sensitive):
            masks = change.before_sensitive, change.after_sensitive
            yield from _held(resource.address, _marked(resource.type, (change.before, change.after), *masks))
    for name, change in plan.output_changes.items():
        masks = change.before_sensitive, change.after_sensitive
        yield from _held(f"output.{name}", _marked("", (change.before, change.after), *masks))
    for stored in plan.state_resources():
        if stored.type in CREDENTIAL_TYPES or _TRUE(stored.sensitive_values):
            yield from _held(stored.address, _marked(stored.type, (stored.values,), stored.sensitive_values))
    yield from _sensitive_variables(plan, configuration)


def _held(address: str, found: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    block = address.partition("[")[0] if address.count("[") == 1 and address[-1] == "]" else block_of(address)
    return [(f"{block}.{attribute}", value) for attribute, value in found]


def _sensitive_variables(plan: Plan, configuration: Configuration) -> Iterator[tuple[str, Any]]:
    for prefix, module in configuration.modules():
        for name, declaration in module.variables.items():
            if declaration.sensitive:
                yield f"{prefix}var.{name}", decode(declaration.default)
                if not prefix and plan.variables and name in plan.variables:
                    yield f"var.{name}", decode(plan.variables[name].value)
        for call_name, call in module.module_calls.items():
            for name, expression in call.expressions.items():
                declared = call.module.variables.get(name)
                if declared and declared.sensitive and isinstance(expression, dict):
                    yield f"{prefix}module.{call_name}.var.{name}", expression.get("constant_value")


def _marked(resource_type: str, sides: tuple[Raw, ...], *raw_masks: Raw) -> list[tuple[str, Any]]:
    """By attribute. A value that has just become sensitive is marked on one side only, so each mask covers both."""
    masks = [mask(raw) for raw in set(map(bytes, raw_masks))]
    found: list[tuple[str, Any]] = []
    for side in map(decode, sides):
        if resource_type in CREDENTIAL_TYPES:
            _select(side, credential_mask(resource_type, side), "", found)
        for each in masks:
            _select(side, each, "", found)
    if resource_type == "aws_ssm_parameter" and all(field(decode(side), "type") != "SecureString" for side in sides):
        # The provider marks plain settings too. As a list's member, one that is a common word is not hidden elsewhere.
        return [(attribute, [value]) for attribute, value in found]
    return found


def _select(value: Any, marks: Any, attribute: str, found: list[tuple[str, Any]]) -> None:
    if marks is True:
        if value is not None:
            found.append((attribute, value))
    elif isinstance(marks, dict) and isinstance(value, dict):
        for key, inner in marks.items():
            if inner:
                _select(value.get(key), inner, attribute or key, found)
    elif isinstance(marks, list) and isinstance(value, list):
        for item, inner in zip(value, marks, strict=False):
            _select(item, inner, attribute, found)


def scalars(value: Any) -> Iterator[str]:
    """Its strings and numbers, as text."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from scalars(child)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def map_keys(value: Any) -> Iterator[str]:
    """What stands in a list is a block, whose keys are the provider's."""
    if isinstance(value, dict):
        yield from value
        for child in value.values():
            yield from map_keys(child)
