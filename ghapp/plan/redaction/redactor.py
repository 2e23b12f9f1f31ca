"""Decides what may be shown, by where it came from. A decision holds wherever the string turns up.

*Secrets*, and their copies, are never shown. *Suspects* come from outside the code, and are hidden unless they are
committed or identifiers. Any other string is judged with the resource that holds it.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import structs

from ghapp.model.changes import HIDDEN, Diagnostic
from ghapp.model.settings import Values
from ghapp.plan.addresses import STRING_KEY, block_of, unescape
from ghapp.plan.configuration import Configuration, configuration_of
from ghapp.plan.document import Change, Plan, StateResource, configuration_text, decode
from ghapp.plan.redaction.credentials import credential_keys, credential_texts
from ghapp.plan.redaction.flow import Flow
from ghapp.plan.redaction.identifiers import identifiers
from ghapp.plan.redaction.keys import Keys, Labels, hidden_keys, keys_by_block
from ghapp.plan.redaction.ledger import Ledger
from ghapp.plan.redaction.marks import map_keys, marked_values, scalars
from ghapp.plan.redaction.origins import Origins
from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.redaction.places import is_document_key, places, with_scripts
from ghapp.plan.redaction.prose import Prose
from ghapp.plan.redaction.sources import Sensitivity, Sources
from ghapp.plan.resources.kubernetes import is_credential_document
from ghapp.plan.sides import Sensitive

_KEY_IN_TEXT = pattern(rf"(?<=\w){STRING_KEY.pattern}")
_STRUCTURE = pattern(r'[\n"]|: |, ')
_LINE_END = pattern(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # as `splitlines` has them
_SETTING = pattern(r"""\s*(?:- |export )?["']?[A-Za-z][\w.-]{1,80}["']?(?:: +| ?= ?)(?=[^\s=])""")
_READS_OUTSIDE = pattern(r'\bdata\s+"(?!aws_|azurerm_|google_)|\bresource\s+"random_')
_EMPTY: tuple[Any, ...] = (None, "", [], {}, "[]", "{}")


class Redactor:
    """`committed` is the texts of the component's inputs; None lets the plan's own configuration stand in.

    `secrets` are never shown. `variables` are those that are known before there is a plan. `key` is for `Labels`.
    """

    def __init__(
        self,
        plan: Plan | None,
        committed: Iterable[str] | None,
        values: Values = "private",
        *,
        secrets: Iterable[str] = (),
        variables: Mapping[str, Any] = {},
        sensitivity: Sensitivity | None = None,
        modules: Iterable[str] = (),
        key: bytes = b"",
    ) -> None:
        self._ledger = ledger = Ledger(values, bare=committed is None)
        self._sources, self._prose, self._labels = Sources(ledger, sensitivity or {}), Prose(ledger), Labels(key)
        code = list(committed or ())
        ledger.add_code(code)
        self._had_sources = any(map(_READS_OUTSIDE.search, code))
        for text in modules if values != "committed" else ():
            ledger.add_words(text)
        if plan:
            ledger.add_words(configured := configuration_text(plan))
            if ledger.bare:
                ledger.common.add_code(configured)
        self.learn_environment(secrets, variables)
        self.configuration = Configuration()
        self._origins = Origins(ledger, self.configuration, self._sources)
        self._marked: set[str] = set()  # references to what holds marked values
        self._plans: list[Plan] = []
        self._keys: list[tuple[Keys, Keys]] = []
        self._plan_keys: set[str] | None = None
        self._undecided: list[Plan] = []
        self._focus: tuple[str, Change] | None = None
        if plan:
            self.learn(plan)

    @property
    def revision(self) -> int:
        """Changes whenever something more must be hidden."""
        return self._ledger.size

    def learn(self, plan: Plan) -> None:
        ledger, sources = self._ledger, self._sources
        self.configuration = configuration_of(plan)
        marked = list(marked_values(plan, self.configuration))
        self._marked.update(reference for reference, _ in marked)
        objects = ({name.rpartition(".")[2]: value} for name, value in marked if isinstance(value, dict | list))
        ledger.common.add_members(objects, written_here=True)
        self._learn_marked([value for reference, value in marked if not reference.startswith("output.")])
        self._learn_marked_outputs(value for reference, value in marked if reference.startswith("output."))
        for _, module in self.configuration.modules():
            for call in module.module_calls.values():
                ledger.add_address(call.source)
        for name, variable in (plan.variables or {}).items():
            sources.add_variable(name, value := decode(variable.value))
            self._had_sources = self._had_sources or (value in _EMPTY and not ledger.bare)
        stored = list(plan.state_resources())
        relevant = {block_of(each.resource) for each in plan.relevant_attributes}
        self._learn_stored(stored, [each for each in stored if block_of(each.address) in relevant] if relevant else [])
        self._prose.blind = self._prose.blind and plan.errored
        self._plans.append(plan)
        self._undecided.append(plan)
        self._plan_keys = None
        self.label_keys()

    def learn_state(self, resources: Sequence[StateResource], marked: list[Any], outputs: Mapping[str, Any]) -> None:
        """For what no plan has shown, such as the values that an apply has just made or read."""
        self._learn_marked(marked)
        self.learn_outputs(outputs)
        self._learn_stored(resources, resources)

    def learn_outputs(self, outputs: Mapping[str, Any]) -> None:
        """From `output -json`."""
        self._learn_marked_outputs(output.get("value") for output in outputs.values() if output.get("sensitive"))

    def learn_environment(self, secrets: Iterable[str], variables: Mapping[str, Any]) -> None:
        self._ledger.add_secrets(secrets)
        for name, value in variables.items():
            self._sources.add_variable(name, value)

    def label_keys(self) -> None:
        """Must follow any change of `revision` before addresses are shown."""
        ledger, sources = self._ledger, self._sources
        had_sources = sources.reads_state or self._had_sources or bool(sources.doubtful and not ledger.bare)
        if not (ledger.size or had_sources or ledger.values == "public" or not ledger.bare):
            return
        secret = Flow(self.configuration, self._marked | sources.unmarked)
        for keys in self._all_keys():
            for key in sorted(hidden_keys(keys, ledger, secret, self._origins.doubtful, had_sources)):
                self._labels.label(key)
                ledger.add_hidden(unescape(key))

    def focus(self, address: str, change: Change) -> None:
        """Says whose values come next. They are decided only if need be, since that costs as much as comparing."""
        self._focus = address, change
        if self._origins.doubtful:
            self._decide_focus()

    def decide(self, address: str, change: Change) -> None:
        self._origins.decide(block_of(address), decode(change.before), decode(change.after))

    def veil(self, text: str) -> str | None:
        """The placeholder for an attribute's string value, or None if it may be shown."""
        ledger = self._ledger
        if placeholder := ledger.placeholder(text):
            self._decide_focus()  # what stands beside it may be its old value
            return placeholder
        if ledger.values == "all" or ledger.is_harmless(text) or self._is_beyond_doubt(text):
            return None
        self._decide_focus()
        return ledger.placeholder(text) or (None if ledger.is_harmless(text) else HIDDEN)

    def veil_number(self, digits: str) -> str | None:
        return self._ledger.placeholder(digits) if len(digits) > 2 and self._ledger.size else None

    def is_marked(self, text: str) -> bool:
        return self._ledger.is_secret(text)

    def veil_line(self, line: str) -> str:
        """A line of a document. What a hidden one sets is shown, if the code has that name."""
        if not (veil := self.veil(line)):
            return line
        setting = _SETTING.match(line)
        if setting and self._ledger.is_known(setting[0]) and not self._ledger.placeholder(setting[0]):
            return setting[0] + veil
        return line.removesuffix(line.lstrip()) + veil

    def can_split(self, document: str, *, by_line: bool = False) -> bool:
        """Whether each secret in it lies within one field, or one line, so that the others can be shown."""
        self._ledger.add_credentials_in(document)
        spans = self._ledger.secret_copies(document)
        border = _LINE_END if by_line else _STRUCTURE
        return not is_credential_document(document) and not any(border.search(document, *span) for span in spans)

    def readable(self, before: Any, after: Any) -> tuple[Any, Any]:
        """The sides of a resource with its scripts decoded, unless one holds a secret, which may be the whole of it."""
        old, new = with_scripts(before), with_scripts(after)
        if old is before and new is after:
            return before, after
        decoded = [(side, plain) for side, plain in ((before, old), (after, new)) if side is not plain]
        encoded = (side[name] for side, plain in decoded for name in side if side[name] is not plain[name])
        return (before, after) if any(map(self.is_marked, encoded)) else (old, new)

    def guarded(self, mapping: dict[str, Any]) -> dict[str, Any]:
        """With what is named as a credential wrapped, like a marked value."""
        for key in credential_keys(mapping):
            value = mapping[key]
            for text in credential_texts(key, value):
                mapping = mapping | {key: Sensitive(value)}
                self._ledger.add_credential(text)
        return mapping

    def shows_name(self, name: str, *, departing: bool = False) -> bool:
        """For a step of an attribute path. A plan does not tell a map's keys from the provider's own names."""
        ledger = self._ledger
        if ledger.placeholder(name):
            return False
        if ledger.is_harmless(name) or (ledger.values != "committed" and is_document_key(name)):
            return True
        if ledger.values == "all":
            return not ((self._marked or self._sources.unmarked) and ledger.is_generated(name))
        if departing and (
            self._sources.reads_state or self._had_sources or (self._origins.doubtful and not ledger.bare)
        ):
            return False
        return not ledger.is_generated(name) and (ledger.shows_identifiers or not any(identifiers(name)))

    def planned_address(self, address: str) -> str:
        """For an address of a plan that was learnt."""
        labels = self._labels.by_key
        if not labels or '"' not in address:
            return address
        return STRING_KEY.sub(lambda key: labels.get(key[1], key[0]), address)

    def address(self, address: str) -> str:
        """For any address. A key that no plan accounts for is shown only if it is committed."""
        return STRING_KEY.sub(self._instance_key, address)

    def whole(self, shown: str) -> str:
        """The address with its real keys. Never to be shown."""
        return self._labels.restore(shown) if "[hidden-" in shown else shown

    def text(self, text: str) -> str:
        """For logs and errors."""
        self._decide_all()
        self._prose.learn_log(text)
        secrets = list(self._ledger.secrets.spans(text)) if '["' in text else []
        pieces, position = [], 0
        for key in _KEY_IN_TEXT.finditer(text):
            # A secret that is no more than a key gets that key's label. One that reaches further goes whole.
            overlapping = (span for span in secrets if span[0] < key.end() and key.start() < span[1])
            if all(key.start(1) <= start and end <= key.end(1) for start, end in overlapping):
                pieces += [self._prose.redact(text[position : key.start()]), self._instance_key(key)]
                position = key.end()
        return "".join(pieces) + self._prose.redact(text[position:])

    def diagnostics(self, found: Sequence[Diagnostic]) -> list[Diagnostic]:
        """What one of them gives away as suspect is hidden in them all."""
        self._decide_all()
        for each in found:
            self._ledger.add_address(each.detail)
            self._prose.learn_error(each.summary, each.detail)
        return [
            structs.replace(
                each,
                summary=self.text(each.summary),
                detail=self.text(each.detail),
                address=each.address and self.address(each.address),
            )
            for each in found
        ]

    def condition(self, message: str) -> str:
        """For the `error_message` of a condition."""
        self._decide_all()
        self._prose.learn_template(message)
        return self.text(message)

    def _learn_marked(self, marked: list[Any]) -> None:
        self._ledger.add_secrets(scalars(marked))
        for key in {key for value in marked for key in map_keys(value)} if self._ledger.values != "all" else ():
            self._ledger.add_suspect(key, words=False)

    def _learn_marked_outputs(self, values: Iterable[Any]) -> None:
        """One marked attribute makes an output of a whole resource sensitive. Its region does not become a secret."""
        ledger = self._ledger
        for value in values:
            members = places(value) if isinstance(value, dict) else ()
            described = {each.text for each in members if not each.credential and ledger.is_harmless(each.text)}
            ledger.add_secrets(text for text in scalars(value) if text not in described)

    def _learn_stored(self, stored: Sequence[StateResource], feeding: Sequence[StateResource]) -> None:
        """`feeding` are resources whose values may turn up in others."""
        describing = self._sources.add_stored(stored)
        self._origins = Origins(self._ledger, self.configuration, self._sources)
        self._prose.doubts = bool(self._origins.doubtful)
        for each in (*describing, *(each for each in feeding if each.mode == "managed")):
            self._origins.decide(block_of(each.address), None, decode(each.values))

    def _is_beyond_doubt(self, text: str) -> bool:
        """Saves deciding the whole resource. With nothing suspect in a plan, only a generated word can be hidden."""
        ledger = self._ledger
        quiet = ledger.bare and ledger.values == "private" and self.configuration.is_known
        return quiet and not self._origins.doubtful and not ledger.is_generated(text)

    def _decide_focus(self) -> None:
        if self._focus:
            (address, change), self._focus = self._focus, None
            self.decide(address, change)

    def _decide_all(self) -> None:
        """A hook or an error can quote any value of the plan, and not only those that are listed."""
        while self._undecided:
            plan = self._undecided.pop()
            for resource in (*plan.resource_changes, *plan.resource_drift):
                self.decide(resource.address, resource.change)
            for name, change in plan.output_changes.items():
                self.decide(f"output.{name}", change)

    def _all_keys(self) -> list[tuple[Keys, Keys]]:
        self._keys += map(keys_by_block, self._plans[len(self._keys) :])
        return self._keys

    def _instance_key(self, found: re.Match[str]) -> str:
        key, ledger = found[1], self._ledger
        if self._plan_keys is None:
            self._plan_keys = {
                key for keys in self._all_keys() for side in keys for each in side.values() for key in each
            }
        if key in self._labels.by_key:
            return self._labels.by_key[key]
        text = unescape(key)
        fit = key in self._plan_keys or (not ledger.placeholder(text) and ledger.is_known(text))
        return found[0] if fit else self._labels.label(key)
