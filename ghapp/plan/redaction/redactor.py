"""Decides what may be shown.

Three kinds of string are kept back. *Marked* ones, and their copies, always. *Foreign* ones, which came from
another state or a variable and are not committed, wherever they turn up. And any other attribute value whose
words are not all committed, because marks get lost.
"""

import hmac
import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import structs

from ghapp.model.changes import HIDDEN, SENSITIVE, Diagnostic
from ghapp.model.settings import Values
from ghapp.plan.addresses import STRING_KEY, unescape
from ghapp.plan.configuration import Configuration, configuration_of
from ghapp.plan.document import Plan, configuration_text, decode
from ghapp.plan.kubernetes import is_credential_document
from ghapp.plan.redaction.keys import keys_by_block, names_source
from ghapp.plan.redaction.marks import map_keys, marked_values, scalars, spellings
from ghapp.plan.redaction.words import WORD, Needles, Vocabulary, blank
from ghapp.plan.upstream import STATE_READERS, all_outputs

_HIDDEN_KEY = re.compile(rf"{STRING_KEY.pattern}|\[hidden-\w+\]")
_KEY_IN_TEXT = re.compile(rf"(?<=\w){STRING_KEY.pattern}")
_ID = re.compile(r"(?<=\[id=).*(?=\])")
_QUOTATION = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/@]+(?=@)")
_TOKEN_LENGTH = 20  # longer than any part of a request or resource id
_CAMEL_CASE = re.compile(r"(?:[A-Z]{1,4}\d?[A-Z]?[a-z]{2,}+)++")
_NAME_WORD = re.compile(r"[^\W\d_]{1,32}\d{0,3}|\d{1,5}|[a-z]\d[a-z]")


class Redactor:
    """`committed` is the texts of the component's inputs; None lets the plan's own configuration stand in.

    `secrets` are never shown. `outside` strings, such as the values of TF_VAR_ variables, are shown only if
    committed. With a `key`, a hidden instance key has the same label in every plan; without, they are numbered.
    """

    def __init__(
        self,
        plan: Plan | None,
        committed: Iterable[str] | None,
        values: Values = "committed",
        secrets: Iterable[str] = (),
        outside: Iterable[str] = (),
        key: bytes = b"",
    ) -> None:
        texts = list(committed or ())
        self._vocabulary = Vocabulary(texts)
        self._bare = committed is None
        self._strict = values == "committed"
        self._key = key
        self._reads_state = any(reader in text for text in texts for reader in STATE_READERS)
        self._blind = True  # until a plan shows what the other states hold
        self._marked, self._foreign, self._foreign_words = Needles(), Needles(), Needles()
        self._labels: dict[str, str] = {}  # by escaped key
        self._keys: dict[str, str] = {}  # the reverse
        self._plans: list[Plan] = []
        self._plan_keys: set[str] | None = None
        if plan and self._bare:
            self._vocabulary.add(configuration_text(plan))
        self._mark(secrets)
        self._distrust(outside)
        if plan:
            self.learn(plan)

    def learn(self, plan: Plan) -> None:
        configuration = configuration_of(plan)
        marked = list(marked_values(plan, configuration))
        self._mark(scalars(marked))
        self._distrust(map_keys(marked))
        upstream = list(all_outputs(plan).values())
        self._distrust([*scalars(upstream), *map_keys(upstream)])
        self._reads_state = self._reads_state or bool(upstream)
        self._blind = self._blind and plan.errored and not upstream
        variables = {name: decode(variable.value) for name, variable in (plan.variables or {}).items()}
        foreign = {name for name, value in variables.items() if self._distrust([*scalars(value), *map_keys(value)])}
        emptied = {name for name, value in variables.items() if value in (None, "", [], {}, "[]", "{}")}
        if self._marked or (self._strict and (self._foreign or self._reads_state or emptied)):
            self._hide_keys(plan, configuration, foreign, emptied)
        self._plans.append(plan)
        self._plan_keys = None

    def learn_outputs(self, outputs: Mapping[str, Any]) -> None:
        """From `output -json`."""
        self._mark(scalars([output.get("value") for output in outputs.values() if output.get("sensitive")]))

    def is_marked(self, text: str) -> bool:
        return self._marked.found_in(text) or is_credential_document(text)

    def veil(self, text: str) -> str | None:
        """The placeholder for an attribute's string value, or None if it may be shown."""
        if self._strict and not self._vocabulary.covers(text):
            return HIDDEN
        return SENSITIVE if self.is_marked(text) else None

    def veil_number(self, digits: str) -> str | None:
        if self._marked and len(digits) > 2 and self._marked.found_in(digits):
            return SENSITIVE
        return HIDDEN if self._foreign and self._foreign.found_in(digits) else None

    def shows_name(self, name: str, *, departing: bool = False) -> bool:
        """For a step of an attribute path. A plan does not tell a map's keys from the provider's own names."""
        if self._marked.found_in(name):
            return False
        if not self._strict or self._vocabulary.covers(name):
            return True
        if self._is_foreign(name) or (departing and (self._reads_state or (self._foreign and not self._bare))):
            return False
        return all(_NAME_WORD.fullmatch(word) for word in self._vocabulary.strangers(name))

    def planned_address(self, address: str) -> str:
        """For an address of a plan that was learnt."""
        if not self._labels or '"' not in address:
            return address
        return STRING_KEY.sub(lambda key: self._labels.get(key[1], key[0]), address)

    def address(self, address: str) -> str:
        """For any address. A key that no plan accounts for is shown only if it is committed."""
        return STRING_KEY.sub(self._instance_key, address)

    def whole(self, shown: str) -> str:
        """The address with its real keys. Never to be shown."""
        if "[hidden-" not in shown:
            return shown
        return _HIDDEN_KEY.sub(lambda key: f'["{self._keys[key[0]]}"]' if key[0] in self._keys else key[0], shown)

    def text(self, text: str) -> str:
        """For logs and errors, whose own words are not committed and must stay."""
        secrets = list(self._marked.spans(text))
        pieces, position = [], 0
        for key in _KEY_IN_TEXT.finditer(text):
            # A secret that is no more than a key gets that key's label. One that reaches further goes whole.
            overlapping = (span for span in secrets if span[0] < key.end() and key.start() < span[1])
            if all(key.start(1) <= start and end <= key.end(1) for start, end in overlapping):
                pieces += [self._prose(text[position : key.start()]), self._instance_key(key)]
                position = key.end()
        return "".join(pieces) + self._prose(text[position:])

    def diagnostic(self, diagnostic: Diagnostic) -> Diagnostic:
        return structs.replace(
            diagnostic,
            summary=self.text(diagnostic.summary),
            detail=self.text(diagnostic.detail),
            address=diagnostic.address and self.address(diagnostic.address),
        )

    def _prose(self, text: str) -> str:
        text = blank(text, self._marked.spans(text), SENSITIVE)
        text = _URL_PASSWORD.sub(rf"\1{SENSITIVE}", text)
        if not self._strict:
            return text
        text = _ID.sub(lambda found: self._if_committed(found[0]), text)
        if self._blind and self._reads_state:
            text = _QUOTATION.sub(lambda found: f'"{self._if_committed(found[1])}"', text)
        text = blank(text, self._foreign.spans(text), HIDDEN)
        return WORD.sub(lambda word: HIDDEN if self._is_token(word[0]) else word[0], text)

    def _mark(self, secrets: Iterable[str]) -> None:
        for secret in set(secrets):
            for spelling in spellings(secret):
                self._marked.add(spelling)

    def _distrust(self, strings: Iterable[str]) -> bool:
        """Remembers those that are not committed, and says whether there were any."""
        strangers = [text for text in set(strings) if self._strict and not self._vocabulary.covers(text)]
        for text in strangers:
            for spelling in spellings(text):
                if not self._vocabulary.covers(spelling):
                    self._foreign.add(spelling)
            for word in self._vocabulary.strangers(text):
                self._foreign_words.add(word.lower())
        return bool(strangers)

    def _is_foreign(self, text: str) -> bool:
        if not self._foreign:
            return False
        words = self._vocabulary.strangers(text)
        return any(self._foreign_words.found_in(word.lower()) for word in words) or self._foreign.found_in(text)

    def _is_token(self, word: str) -> bool:
        """A word of an error message that is more likely a secret than English."""
        if len(word) < 4 or (len(word) < 8 and word.isalpha()) or self._vocabulary.covers(word):
            return False
        if self._foreign_words.found_in(word.lower()):
            return True
        shortest = 8 if self._blind and self._reads_state else _TOKEN_LENGTH
        return len(word) >= shortest and not (_NAME_WORD.fullmatch(word) or _CAMEL_CASE.fullmatch(word))

    def _if_committed(self, text: str) -> str:
        return text if text == SENSITIVE or self._vocabulary.covers(unescape(text)) else HIDDEN

    def _hide_keys(self, plan: Plan, configuration: Configuration, foreign: set[str], emptied: set[str]) -> None:
        """Most uncommitted keys are harmless and a reviewer needs them, so one is hidden only on evidence.

        A departing key was made from values that the plan no longer holds, so there less evidence is enough.
        """
        current, departing = keys_by_block(plan)
        for_each = configuration.for_each_references() if current or departing else {}
        has_sources = bool(self._reads_state or self._foreign or emptied)
        hidden: set[str] = set()
        for block in current | departing:
            references, keys, old_keys = for_each.get(block), current.get(block, set()), departing.get(block, set())
            if self._marked:
                hidden.update(key for key in keys | old_keys if self._marked.found_in(unescape(key)))
            if not self._strict:
                continue
            if names_source(block, references or (), foreign):
                hidden.update(self._uncommitted(keys))
            elif references != [] and self._foreign:
                hidden.update(self._uncommitted(key for key in keys if self._is_foreign(unescape(key))))
            # Without the code, its literal keys are uncommitted too, so only another state casts doubt on them all.
            fed = (self._reads_state and references != []) if self._bare else has_sources
            doubtful = fed or not hidden.isdisjoint(keys) or names_source(block, references or (), foreign | emptied)
            hidden.update(self._uncommitted(key for key in old_keys if doubtful or self._is_foreign(unescape(key))))
        for key in sorted(hidden):
            self._label(key)
        self._distrust(unescape(key) for key in hidden)

    def _uncommitted(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if not self._vocabulary.covers(unescape(key))]

    def _instance_key(self, found: re.Match[str]) -> str:
        key = found[1]
        if self._plan_keys is None:
            self._plan_keys = {
                key for plan in self._plans for side in keys_by_block(plan) for keys in side.values() for key in keys
            }
        if key in self._labels or (key not in self._plan_keys and self.veil(unescape(key))):
            return self._label(key)
        return found[0]

    def _label(self, key: str) -> str:
        """Unquoted, so that it can equal no real key, and free of spaces, so that it can be typed."""
        if key not in self._labels:
            tag = hmac.digest(self._key, b"key\0" + key.encode(errors="replace"), "sha256").hex() if self._key else ""
            label = f"[hidden-{tag[:8] or len(self._labels) + 1}]"
            self._labels[key] = label = f"[hidden-{tag}]" if label in self._keys else label
            self._keys[label] = key
        return self._labels[key]
