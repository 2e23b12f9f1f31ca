"""The two sides of a change, with what is sensitive or unknown wrapped so that it cannot be shown by accident."""

from functools import lru_cache
from typing import Any

from msgspec import Struct

from ghapp.plan.document import Change, decode
from ghapp.plan.resources.kubernetes import CREDENTIAL_TYPES, credential_mask


class Sensitive(Struct, frozen=True, tag=True):
    value: Any


class Unknown(Struct, frozen=True, tag=True):
    pass


_UNKNOWN = Unknown()


def sides(change: Change, resource_type: str = "") -> tuple[Any, Any]:
    """A value that has just become sensitive is marked on one side only, so each mask covers both."""
    before, after = decode(change.before), decode(change.after)
    if unknown := mask(bytes(change.after_unknown)):
        after = _with_unknowns(after, unknown)
    marks = bytes(change.before_sensitive), bytes(change.after_sensitive)
    if resource_type not in CREDENTIAL_TYPES and b"true" not in marks[0] and b"true" not in marks[1]:
        return before, after
    masks = [mask(each) for each in set(marks)]
    if resource_type in CREDENTIAL_TYPES:
        masks += (credential_mask(resource_type, before), credential_mask(resource_type, after))
    for each in masks:
        if each:
            before, after = _with_sensitive(before, each), _with_sensitive(after, each)
    return before, after


@lru_cache(maxsize=1024)
def mask(raw: bytes) -> Any:
    """None when it marks nothing. Like instances have the same masks, which are never modified."""
    return decode(raw) if b"true" in raw else None


def _with_unknowns(value: Any, unknown: Any) -> Any:
    if unknown is True:
        return _UNKNOWN
    if isinstance(unknown, dict) and isinstance(value, dict):
        for key, inner in unknown.items():
            if inner:
                value[key] = _UNKNOWN if inner is True else _with_unknowns(value.get(key), inner)
    elif isinstance(unknown, list) and isinstance(value, list):
        value[: len(unknown)] = map(_with_unknowns, value, unknown)
    return value


def _with_sensitive(value: Any, marks: Any) -> Any:
    if value is None or isinstance(value, Sensitive | Unknown):
        return value
    if marks is True:
        return Sensitive(value)
    if isinstance(marks, dict) and isinstance(value, dict):
        for key, inner in marks.items():
            if inner and key in value:
                value[key] = _with_sensitive(value[key], inner)
    elif isinstance(marks, list) and isinstance(value, list):
        value[: len(marks)] = map(_with_sensitive, value, marks)
    return value
