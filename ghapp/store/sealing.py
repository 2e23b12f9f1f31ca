"""Seals what is stored or carried, so that it can be neither read, altered nor moved elsewhere."""

import zlib
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ghapp.model.errors import PlanpostError

T = TypeVar("T")

FORMAT = b"\x01"


class BrokenSeal(PlanpostError):
    pass


def derive_key(secret: str, purpose: str, length: int = 32) -> bytes:
    return HKDF(SHA256(), length, salt=b"planpost", info=purpose.encode()).derive(secret.encode())


class Sealer:
    """`place` names where a value belongs; it opens nowhere else. Equal values in one place seal to equal bytes."""

    def __init__(self, secret: str) -> None:
        self._cipher = AESSIV(derive_key(secret, "seal", 64))

    def seal(self, value: object, place: str) -> bytes:
        return FORMAT + self._cipher.encrypt(zlib.compress(msgspec.json.encode(value)), [FORMAT, place.encode()])

    def open(self, sealed: bytes, place: str, kind: type[T]) -> T:
        try:
            packed = self._cipher.decrypt(sealed[1:], [sealed[:1], place.encode()])
        except (InvalidTag, ValueError):
            raise BrokenSeal("This was sealed with another secret or for another place, or it was altered.") from None
        return msgspec.json.decode(zlib.decompress(packed), type=kind)
