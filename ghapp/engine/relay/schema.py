"""A provider's schema replies, split by type so that a reply can hold only the types in use."""

import re
from collections.abc import Collection, Iterator

from msgspec import Struct

# The fields of each reply that are maps keyed by type name. They are the same in plugin protocols 5 and 6.
SCHEMA_MAPS = (2, 3, 8, 9, 11)  # resources, data sources, ephemeral resources, list resources, actions
IDENTITY_MAPS = (1,)
SCHEMA_DIAGNOSTICS, IDENTITY_DIAGNOSTICS = 4, 2
_CAPABILITIES, _SCHEMA_OPTIONAL = 6, 2

_FIXED_WIDTHS = {1: 8, 5: 4}
_WORD = re.compile(rb"[A-Za-z][\w-]*")


class Reply(Struct, frozen=True):
    common: bytes
    by_type: dict[str, bytes]

    def only(self, types: Collection[str]) -> bytes:
        """Protocol buffers concatenate, so no message needs to be understood or encoded again."""
        return self.common + b"".join(self.by_type[name] for name in sorted(types) if name in self.by_type)


class Schema(Struct, frozen=True):
    protocol: int
    types: Reply
    identities: Reply | None  # None when the provider predates them

    @property
    def optional(self) -> bool:
        """Whether a provider's process works without first being asked for its schema."""
        return any(
            number == _SCHEMA_OPTIONAL and value != b"\0"
            for outer, capabilities, _ in fields(self.types.common)
            if outer == _CAPABILITIES
            for number, value, _ in fields(capabilities)
        )


def words(text: bytes) -> set[str]:
    """Every type that a configuration, state or message names is among its words, whatever its syntax."""
    return {word.decode() for word in set(_WORD.findall(text))}


def split(message: bytes, maps: Collection[int], diagnostics: int) -> Reply:
    common = b""
    by_type: dict[str, bytes] = {}
    for number, value, whole in fields(message):
        if number == diagnostics:
            raise ValueError("the provider reported a problem with its schema")
        if number in maps:
            name = next((key for inner, key, _ in fields(value) if inner == 1), b"").decode()
            by_type[name] = by_type.get(name, b"") + whole
        else:
            common += whole
    return Reply(common, by_type)


def fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, its value, and the whole of its encoding."""
    start = 0
    while start < len(message):
        tag, value_start = _varint(message, start)
        number, kind = divmod(tag, 8)
        if kind == 0:
            _, end = _varint(message, value_start)
        elif kind == 2:
            length, value_start = _varint(message, value_start)
            end = value_start + length
        elif kind in _FIXED_WIDTHS:
            end = value_start + _FIXED_WIDTHS[kind]
        else:
            raise ValueError("not a protocol buffer")
        if end > len(message):
            raise ValueError("truncated protocol buffer")
        yield number, message[value_start:end], message[start:end]
        start = end


def _varint(message: bytes, start: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ValueError("truncated protocol buffer")
