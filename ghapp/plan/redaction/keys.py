"""Which instance keys are hidden, and the labels that stand for them."""

import hmac
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from ghapp.plan.addresses import STRING_KEY, block_of, unescape
from ghapp.plan.document import Plan
from ghapp.plan.redaction.flow import Flow, Reach
from ghapp.plan.redaction.identifiers import identifiers
from ghapp.plan.redaction.ledger import Ledger
from ghapp.plan.redaction.patterns import pattern

_ANY_LABEL = pattern(rf"{STRING_KEY.pattern}|\[hidden-\w+\]")

Keys = dict[str, set[str]]  # escaped, by block


class Labels:
    """With a `key`, an instance key has the same label in every plan; without, they are numbered."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self.by_key: dict[str, str] = {}  # escaped
        self._keys: dict[str, str] = {}  # the reverse

    def label(self, key: str) -> str:
        """Unquoted, so that it can equal no real key, and free of spaces, so that it can be typed."""
        if key not in self.by_key:
            tag = hmac.digest(self._key, b"key\0" + key.encode(errors="replace"), "sha256").hex() if self._key else ""
            label = f"[hidden-{tag[:8] or len(self.by_key) + 1}]"
            self.by_key[key] = label = f"[hidden-{tag}]" if label in self._keys else label
            self._keys[label] = key
        return self.by_key[key]

    def restore(self, shown: str) -> str:
        return _ANY_LABEL.sub(lambda key: f'["{self._keys[key[0]]}"]' if key[0] in self._keys else key[0], shown)


def keys_by_block(plan: Plan) -> tuple[Keys, Keys]:
    """The string keys that the code produces now, and those that only the state still has."""
    current: Keys = {}
    departing: Keys = {}
    for address, stays in _addresses(plan):
        found = current if stays else departing
        head, bracket, tail = address.partition('["')
        if "[" not in head and "[" not in tail and tail.endswith('"]'):
            found.setdefault(head, set()).add(tail[:-2])
        elif bracket:
            for key in STRING_KEY.finditer(address):
                found.setdefault(block_of(address[: key.start()]), set()).add(key[1])
    return current, {block: keys - current.get(block, set()) for block, keys in departing.items()}


def _addresses(plan: Plan) -> Iterator[tuple[str, bool]]:
    for resource in plan.resource_changes:
        if '"' in resource.address:
            yield resource.address, resource.change.actions not in (("delete",), ("forget",))
        if resource.previous_address:
            yield resource.previous_address, False
    for resource in plan.resource_drift:
        yield resource.address, False
    for stored in plan.state_resources():
        if stored.mode != "managed":
            yield stored.address, True


def hidden_keys(keys: tuple[Keys, Keys], ledger: Ledger, secret: Flow, doubtful: Flow, had_sources: bool) -> set[str]:
    """A reviewer needs the keys, so one is hidden only on evidence.

    A departing key was made from values that the plan no longer holds, so there less evidence is enough.
    `had_sources` says that the earlier code may have had suspect ones.
    """
    current, departing = keys
    hidden = _holding_copies({key for side in keys for each in side.values() for key in each}, ledger)
    strict = ledger.values != "all"
    for block in current | departing:
        new, old = current.get(block, set()), departing.get(block, set())
        reach = max(secret.into_keys(block), doubtful.into_keys(block))
        if reach == Reach.DIRECT or (strict and not ledger.bare and doubtful.into_keys(block)):
            hidden.update(_unexplained(new | old, ledger))
        elif reach or (strict and not ledger.bare):
            doubted = _unexplained(new | old, ledger)
            hidden.update(key for key in doubted if ledger.is_generated(key) or ledger.resembles_suspect(key))
        if not hidden.isdisjoint(new):
            hidden.update(key for key in old if not ledger.is_known(unescape(key)))
        elif strict and had_sources:
            hidden.update(_unexplained(old, ledger))
        if ledger.values == "public":
            hidden.update(key for key in _unexplained(new | old, ledger) if any(identifiers(key)))
    return hidden


def _unexplained(keys: Iterable[str], ledger: Ledger) -> list[str]:
    return [key for key in keys if not ledger.is_harmless(unescape(key))]


def _holding_copies(keys: set[str], ledger: Ledger) -> set[str]:
    """One search through them all is much quicker than one for each."""
    if not ledger.size:
        return set()
    listed = [
        key for key in keys if ledger.secrets.could_be_in(key) or (ledger.suspects and ledger.suspects.could_be_in(key))
    ]
    texts = list(map(unescape, listed))
    joined, ends = "\0".join(texts), list(accumulate(len(text) + 1 for text in texts))
    spans = (*ledger.secrets.spans(joined), *ledger.suspects.spans(joined))
    short = (key for key in listed if len(key) < 3 and (key in ledger.secrets or key in ledger.suspects))
    return {*(listed[bisect_right(ends, start)] for start, _ in spans), *short}
