"""Carries a sealed value at the end of a comment or an issue, where GitHub does not display it."""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import Any, TypeVar

from msgspec import Struct

from ghapp.github.repository import Repository
from ghapp.pulls.record import Record
from ghapp.store.sealing import BrokenSeal, Sealer

T = TypeVar("T")

BODY_BYTES = 65_500
_OPENING = "<!-- planpost:sealed "
_REST = re.compile(r"(\S+) ((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?) -->\s*")
_EDITOR = "query($id: ID!) { node(id: $id) { ... on Comment { editor { login } } } }"


class Carried(Struct):
    record: Record
    # Rises whenever the ledger's entry for it changes, so that an older copy can be told from the present one.
    epoch: int = 0


class Envelopes:
    """An envelope opens only in its own repository and `place`, under its own `label`, after its own `text`."""

    def __init__(self, secret: str, repository_id: str) -> None:
        self._sealer = Sealer(secret)
        self._repository = repository_id

    def close(self, value: object, place: str, label: str = "-", text: str = "") -> str:
        sealed = self._sealer.seal(value, self._binding(place, label, text))
        return f"\n\n{_OPENING}{label} {b64encode(sealed).decode()} -->"

    def open(self, body: str, place: str, kind: type[T], *, with_text: bool = False) -> T:
        text, opening, rest = body.rpartition(_OPENING)
        found = _REST.fullmatch(rest)
        if not opening or not found:
            raise BrokenSeal("Its sealed part is missing or cut short.")
        return self._sealer.open(b64decode(found[2]), self._binding(place, found[1], text if with_text else ""), kind)

    def _binding(self, place: str, label: str, text: str) -> str:
        # GitHub may change line ends and trim spaces.
        words = sha256(" ".join(text.split()).encode()).hexdigest()
        return f"{self._repository} {place} {label} {words}"


def has_envelope(body: str) -> bool:
    return _OPENING in body


def without_envelope(body: str) -> str:
    return body.rpartition(_OPENING)[0].rstrip() if has_envelope(body) else body


def other_editor(hub: Repository, raw: dict[str, Any]) -> str | None:
    """Who last edited this comment or issue, unless its author did. A seal cannot tell an older body put back."""
    if raw["updated_at"] == raw["created_at"]:
        return None
    editor = hub.api.graphql(_EDITOR, id=raw["node_id"])["node"]["editor"]
    login: str | None = editor and editor["login"]
    return None if login in (raw["user"]["login"], raw["user"]["login"].removesuffix("[bot]")) else login
