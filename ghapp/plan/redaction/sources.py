"""Enters into the ledger what comes from outside the code: variables, data sources, other states, random values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from ghapp.plan.addresses import block_of
from ghapp.plan.document import StateResource, decode
from ghapp.plan.redaction.credentials import is_credential_name
from ghapp.plan.redaction.identifiers import is_plain, is_uuid
from ghapp.plan.redaction.ledger import Ledger
from ghapp.plan.redaction.marks import map_keys, scalars
from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.redaction.places import Place, places
from ghapp.plan.resources.kubernetes import field
from ghapp.plan.upstream import STATE_READERS

# By the address of each data source that reads a state: whether each output of that state is declared `sensitive`.
Sensitivity = Mapping[str, Mapping[str, bool]]

# Their data sources describe infrastructure. Those of other providers fetch whatever they are told to.
_CLOUDS = ("aws_", "awscc_", "azurerm_", "azuread_", "google_", "kubernetes_")
_GENERATORS = ("random_", "tls_private_key")
_PUBLIC = ("public_key_pem", "public_key_openssh", "cert_pem", "cert_request_pem")
_GENERATED = frozenset({"result", "id", "hex", "dec", "b64_std", "b64_url", "base64", "private_key_pem"})
_RESOURCE_NAME = pattern(r'"(?:name|bucket|identifier|(?:function|cluster|repository)_name)":\s*"([^"]*)')
# Without the code, nothing tells a committed variable file from another, so more names count as innocent.
_DESCRIPTIVE = pattern(
    r"(?:^|_)(?:name|tags|labels|prefix|suffix|description|owner|team|app|application|service|engine|protocol|runtime"
    r"|path|publisher|offer|mode|policy|subnets?|rules?|config|pools?|username|user)s?(?:_|$)"
)


class Sources:
    """`doubtful` and `unmarked` gather references: to all that is suspect, and to secrets that carry no mark."""

    def __init__(self, ledger: Ledger, sensitivity: Sensitivity) -> None:
        self._ledger, self._sensitivity = ledger, sensitivity
        self._strict = ledger.values != "all"
        self.doubtful: set[str] = set()
        self.unmarked: set[str] = set()
        self.reads_state = False

    def add_variable(self, name: str, value: Any) -> None:
        ledger = self._ledger
        for place in places({name: value}):
            self._add_credentials(place)
            if ledger.secrets and ledger.secrets.found_in(place.text):
                self.unmarked.add(f"var.{name}")
        doubted = places(value, (name,), free_form=True) if self._strict else ()
        if ledger.bare and _DESCRIPTIVE.search(name.lower()):
            doubted = (place for place in doubted if not self._is_explained(place))
        self._doubt(f"var.{name}", doubted)

    def add_stored(self, resources: Sequence[StateResource]) -> list[StateResource]:
        """Returns the data sources that describe infrastructure, whose other values are judged like a resource's."""
        describing, names = [], cache(partial(_resource_names, resources))
        for stored in [each for each in resources if each.type.startswith("tls_")]:
            values = decode(stored.values)
            for text in scalars([field(values, name) for name in _PUBLIC]):
                self._ledger.add_public(text)
        for stored in [each for each in resources if each.mode != "managed" or each.type.startswith(_GENERATORS)]:
            block, values = block_of(stored.address), decode(stored.values)
            if not isinstance(values, dict):
                continue
            if stored.type in STATE_READERS:
                self._add_state(block, stored.type, values)
            elif stored.mode == "managed":
                self._add_generated(block, values, names)
            elif stored.type.startswith(_CLOUDS):
                self._add_data(block, (each for each in places(values) if each.free_form or each.credential))
                describing.append(stored)
            else:
                self._add_data(block, places(_without_echoed_id(values)))
        return describing

    def _add_data(self, block: str, found: Iterable[Place]) -> None:
        for place in sorted(found, key=lambda place: not is_uuid(place.text)):  # links repeat it under any name
            self._add_credentials(place)
            if self._strict:
                self._doubt(f"{block}.{place.path[0]}", [place])

    def _add_state(self, block: str, kind: str, values: dict[str, Any]) -> None:
        """The engine drops the marks. An output that no code in sight declares may be sensitive, so `all` hides it."""
        self.reads_state = True
        declared = self._sensitivity.get(block, {})
        for place in places(values.get("config")):
            self._add_credentials(place)
            self._ledger.add_address(place.text)
        open_outputs = values.get("nonsensitive_values") or {}
        for attribute, name, value in _outputs(kind, values):
            reference = f"{block}.{attribute}.{name}"
            if declared.get(name) or (is_credential_name(name) and isinstance(value, str)):
                if isinstance(value, dict | list):
                    self._ledger.common.add_members([{name: value}], written_here=False)
                self._ledger.add_secrets(scalars(value))
                self.unmarked.add(reference)
                self._doubt(reference, places(dict.fromkeys(map_keys(value)), free_form=True))
                continue
            for place in places(value):
                self._add_credentials(place)
            if self._strict or (name not in declared and name not in open_outputs):
                self._doubt(reference, places(value, (name,), free_form=True))

    def _add_generated(self, block: str, values: dict[str, Any], names: Callable[[], str]) -> None:
        """A random suffix in the name of a cloud resource is no secret."""
        made = {name: value for name, value in values.items() if name in _GENERATED}
        for text in set(scalars(made)) if self._strict else ():
            if self._ledger.shows_identifiers and text in names():
                self._ledger.explain("name", text)
            else:
                self._doubt(block, [Place(text, (), "", True, False)])

    def _add_credentials(self, place: Place) -> None:
        if place.credential:
            self._ledger.add_credential(place.text)
        self._ledger.add_credentials_in(place.text)

    def _is_explained(self, place: Place) -> bool:
        if plain := is_plain(place.text) and not place.credential:
            self._ledger.explain(place.name, place.text)
        return plain

    def _doubt(self, reference: str, found: Iterable[Place]) -> None:
        ledger = self._ledger
        for place in found:
            if ledger.is_harmless(place.text):
                continue
            if ledger.is_harmless_as(place.name, place.text) and not ledger.placeholder(place.text):
                ledger.explain(place.name, place.text)
            elif place.text not in ledger.secrets:
                ledger.add_suspect(place.text)
                self.doubtful.add(reference)


def _without_echoed_id(values: dict[str, Any]) -> dict[str, Any]:
    """`http` has its whole `url` for an id, which does not make that an identifier."""
    others = {name: value for name, value in values.items() if name != "id"}
    return others if values.get("id") in others.values() else values


def _resource_names(resources: Sequence[StateResource]) -> str:
    managed = (each for each in resources if each.mode == "managed" and each.type.startswith(_CLOUDS))
    return "\n".join(name for each in managed for name in _RESOURCE_NAME.findall(bytes(each.values).decode()))


def _outputs(kind: str, values: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    for attribute in STATE_READERS[kind]:
        if isinstance(outputs := values.get(attribute), dict):
            yield from ((attribute, name, value) for name, value in outputs.items())
