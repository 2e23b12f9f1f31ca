"""Carries a sealed value at the end of a comment or an issue, where GitHub does not display it."""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import Any, TypeVar

from msgspec import Struct, convert

from ghapp.github.publisher import ENCLOSURE
from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.records import StateRecord
from ghapp.store import format1
from ghapp.store.sealing import BrokenSeal, Sealer

T = TypeVar("T")

_REST = re.compile(r"(\S+) ((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?) -->\s*")


class Versioned(Struct, frozen=True, array_like=True):
    version: int  # of two copies, the one with the greater is the later
    record: StateRecord


class Carried(Struct, frozen=True):
    state: PullState
    # Rises whenever the ledger changes on its account, so that an older copy can be told from the present one.
    epoch: int = 0
    # Copies of the records that it last changed, from which the ledger can be rebuilt.
    records: dict[str, Versioned] = {}


class Envelopes:
    """An envelope opens only in its own repository and `place`, under its own `label`, after its own `text`."""

    def __init__(self, secret: str, repository_id: str) -> None:
        self._sealer = Sealer(secret)
        self._repository = repository_id

    def close(self, value: object, place: str, label: str = "-", text: str = "") -> str:
        sealed = self._sealer.seal(value, self._binding(place, label, text))
        return f"\n\n{ENCLOSURE}{label} {b64encode(sealed).decode()} -->"

    def open(self, body: str, place: str, kind: type[T], *, with_text: bool = False) -> T:
        text, opening, rest = body.rpartition(ENCLOSURE)
        found = _REST.fullmatch(rest)
        if not opening or not found:
            raise BrokenSeal("Its sealed part is missing or cut short.")
        return self._sealer.open(b64decode(found[2]), self._binding(place, found[1], text if with_text else ""), kind)

    def carried(self, body: str, place: str, *, with_text: bool = False, edited_at: int = 0) -> Carried:
        found = self.open(body, place, dict[str, Any], with_text=with_text)
        if "record" not in found:
            return convert(found, Carried, str_keys=True)
        old = found["record"]
        records = {state: format1.with_last_apply(None, each) for state, each in old.get("applied", {}).items()}
        format1.with_pull(records, old)
        copies = {state: Versioned(record.generation, record) for state, record in records.items()}
        return Carried(format1.pull_state(old, edited_at), found.get("epoch", 0), copies)

    def _binding(self, place: str, label: str, text: str) -> str:
        # GitHub may change line ends and trim spaces.
        words = sha256(" ".join(text.split()).encode()).hexdigest()
        return f"{self._repository} {place} {label} {words}"
