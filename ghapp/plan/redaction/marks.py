"""Finds every value that a plan marks as sensitive, or that should have been marked."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Raw

from ghapp.model.errors import PlanpostError
from ghapp.plan.configuration import Configuration
from ghapp.plan.document import Plan, decode, encode
from ghapp.plan.kubernetes import CREDENTIAL_TYPES, credential_mask

_PART = 8  # a line or field of a secret this long is a secret by itself


def marked_values(plan: Plan, configuration: Configuration) -> Iterator[Any]:
    for resource in (*plan.resource_changes, *plan.resource_drift):
        change = resource.change
        if resource.type in CREDENTIAL_TYPES or b"true" in b"".join((change.before_sensitive, change.after_sensitive)):
            yield from _marked(
                resource.type, (change.before, change.after), change.before_sensitive, change.after_sensitive
            )
    for change in plan.output_changes.values():
        yield from _marked("", (change.before, change.after), change.before_sensitive, change.after_sensitive)
    for stored in plan.state_resources():
        if stored.type in CREDENTIAL_TYPES or b"true" in bytes(stored.sensitive_values):
            yield from _marked(stored.type, (stored.values,), stored.sensitive_values)
    yield from _sensitive_variables(plan, configuration)


def _sensitive_variables(plan: Plan, configuration: Configuration) -> Iterator[Any]:
    for prefix, module in configuration.modules():
        for name, declaration in module.variables.items():
            if declaration.sensitive:
                yield decode(declaration.default)
                if not prefix and plan.variables and name in plan.variables:
                    yield decode(plan.variables[name].value)
        for call in module.module_calls.values():
            for name, expression in call.expressions.items():
                if (
                    name in call.module.variables
                    and call.module.variables[name].sensitive
                    and isinstance(expression, dict)
                ):
                    yield expression.get("constant_value")


def _marked(resource_type: str, sides: tuple[Raw, ...], *raw_masks: Raw) -> list[Any]:
    """A value that has just become sensitive is marked on one side only, so each mask covers both."""
    masks = [decode(mask) for mask in raw_masks]
    found: list[Any] = []
    for side in map(decode, sides):
        if resource_type in CREDENTIAL_TYPES:
            _select(side, credential_mask(resource_type, side), found)
        for mask in masks:
            _select(side, mask, found)
    return found


def _select(value: Any, mask: Any, found: list[Any]) -> None:
    if mask is True:
        if value is not None:
            found.append(value)
    elif isinstance(mask, dict) and isinstance(value, dict):
        for key, inner in mask.items():
            if inner:
                _select(value.get(key), inner, found)
    elif isinstance(mask, list) and isinstance(value, list):
        for item, inner in zip(value, mask, strict=False):
            _select(item, inner, found)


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
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from map_keys(child)


def spellings(secret: str) -> set[str]:
    """The forms in which a copy turns up: trimmed, escaped, in or out of base64, or a line or field at a time."""
    forms = {secret, secret.strip()}
    if len(secret) < _PART // 2:
        return forms
    data = secret.encode(errors="replace")
    forms.add(binascii.b2a_base64(data, newline=False).decode().rstrip("="))
    if not secret.isalnum():
        escaped = encode(data.decode()).decode()[1:-1]
        forms |= {escaped, re.sub("[<>&]", lambda char: f"\\u{ord(char[0]):04x}", escaped)}
        forms.add(re.sub(rb"[^\w.~-]", lambda char: b"%%%02X" % char[0][0], data).decode().replace("%20", "+"))
    parts = secret.splitlines()
    if len(secret) % 4 == 0:
        with suppress(ValueError):
            parts.append(binascii.a2b_base64(data, strict_mode=True).decode())
    if secret.startswith(("{", "[")):
        with suppress(PlanpostError):
            parts += scalars(decode(data.decode()))
    return forms | {part.strip() for part in parts if len(part.strip()) >= _PART}
