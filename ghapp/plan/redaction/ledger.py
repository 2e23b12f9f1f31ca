"""The one decision for each string: secret, suspect, or fit to show."""

from collections.abc import Iterable, Iterator, Sequence

from ghapp.model.changes import HIDDEN, SENSITIVE
from ghapp.model.settings import Values
from ghapp.plan.redaction.common import CommonWords
from ghapp.plan.redaction.copies import PART, Copies, parts_of
from ghapp.plan.redaction.credentials import (
    address_secrets,
    credential_spans,
    is_credential_value,
    issued_tokens,
    may_assign,
    written_credentials,
)
from ghapp.plan.redaction.identifiers import (
    has_public_address,
    identifiers,
    is_named_identifier,
    without_identifiers,
    without_times,
)
from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.redaction.words import WORD, Span, Vocabulary, blank, is_generated
from ghapp.plan.resources.kubernetes import is_credential_document

_COPIED = 6  # a shorter credential is hidden where it is named, but elsewhere it is more likely an ordinary word
_FRAGMENT = 4
_BASE64 = pattern(r"[A-Za-z0-9+/=]{8,}")
_CHUNK = pattern(r"""[^\s"']+""")


class Ledger:
    """`bare` says that there is no code, only a plan, whose `configuration` omits locals, templates and files."""

    def __init__(self, values: Values, *, bare: bool) -> None:
        self.values, self.bare = values, bare
        self.shows_identifiers = values in ("private", "all")
        self.secrets, self.suspects = Copies(), Copies()
        self.common = CommonWords()
        self._known = Vocabulary()
        self._code: list[str] = []
        self._suspect_text = ""
        self._public: set[str] = set()

    @property
    def size(self) -> int:
        """Grows whenever something more must be hidden."""
        return len(self.secrets) + len(self.suspects)

    def add_code(self, texts: Sequence[str]) -> None:
        """Committed text is shown, but for the credentials in it."""
        for text in texts:
            self.add_words(text)
            self.common.add_code(text)
        for literal, in_address in (each for text in texts for each in written_credentials(text)):
            if in_address:
                self.add_secrets([literal])
            else:
                self.add_credential(literal)

    def add_words(self, text: str) -> None:
        self._known.add(text)
        self._code.append(text)
        self.add_secrets(issued_tokens(text))

    def explain(self, name: str, text: str) -> None:
        """The string has an innocent origin, such as a provider's default."""
        if self.shows_identifiers or (self.values == "public" and not _identifies(name, text)):
            self._known.explain(text)

    def add_public(self, text: str) -> None:
        """A public key or a certificate. Its private key holds the same bytes, which does not make it a copy."""
        self._public.update(_BASE64.findall(text))
        if self.shows_identifiers:
            self._known.explain(text)

    def add_secrets(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if secret in self.secrets or secret in self.common:
                continue
            self.secrets.add(secret)
            for part in parts_of(secret):
                if part == secret.strip() or not self._known.covers(part):
                    self.secrets.add(part)
            for word in WORD.findall(secret if secret.isalnum() else without_identifiers(secret)):
                if len(word) >= PART and is_generated(word) and (word == secret or not self._known.knows(word)):
                    self.secrets.add_token(word)

    def add_credential(self, text: str) -> None:
        if len(text) >= _COPIED and is_credential_value(text):
            self.add_secrets([text])

    def add_credentials_in(self, text: str) -> None:
        for start, end in credential_spans(text):
            self.add_credential(text[start:end])

    def add_address(self, address: str) -> None:
        self.add_secrets(address_secrets(address))

    def add_suspect(self, text: str, *, words: bool = True) -> None:
        """With `words`, its unusual words are suspect by themselves."""
        if text in self.suspects:
            return
        for part in (text, *parts_of(text)):
            if not self.is_harmless(part):
                self.suspects.add(part)
        for word in self.strangers(text):
            if len(word) >= PART and is_generated(word):
                self.suspects.add_token(word)
            elif words and len(word) >= (PART if word.isalpha() else _FRAGMENT):
                self.suspects.add(word)
        if words and len(text) < 256:
            self._suspect_text += f"\n{text.lower()}"

    def add_hidden(self, text: str) -> None:
        """For a string that is hidden somewhere on other evidence, even though it may look like an identifier."""
        if not self.is_known(text):
            self.add_suspect(text, words=False)
            self.suspects.add(text)

    def add_strangers(self, text: str) -> None:
        """In a text that should be all code and known values, whatever else there is."""
        copies = (*self.secret_spans(text), *self.suspects.spans(text))
        for chunk in _CHUNK.findall(blank(text, copies, " ")):
            if not self.is_harmless(chunk):
                words = [word for word in WORD.finditer(chunk) if not self.knows(word[0])]
                self.add_suspect(chunk[words[0].start() : words[-1].end()] if words else chunk)

    def resembles_suspect(self, text: str) -> bool:
        """Whether one of its words could have been cut from one."""
        return any(len(word) >= _FRAGMENT and word.lower() in self._suspect_text for word in self.strangers(text))

    def secret_copies(self, text: str) -> Iterator[Span]:
        if self._public:
            text = _BASE64.sub(lambda run: " " * len(run[0]) if run[0] in self._public else run[0], text)
        return (span for span in self.secrets.spans(text) if not self.common.is_incidental(text[slice(*span)], text))

    def secret_spans(self, text: str) -> Iterator[Span]:
        yield from self.secret_copies(text)
        yield from credential_spans(text)

    def is_secret(self, text: str) -> bool:
        if self.secrets.could_be_in(text) and any(self.secret_copies(text)):
            return True
        return may_assign(text) and (any(credential_spans(text)) or is_credential_document(text))

    def placeholder(self, text: str) -> str | None:
        """For a string that holds a secret or a suspect."""
        if not (self.secrets.originals or self.suspects.originals or may_assign(text)):
            return None
        if self.is_secret(text):
            return SENSITIVE
        return HIDDEN if self.suspects.found_in(text) and not self._is_coincidence(text) else None

    def is_known(self, text: str) -> bool:
        return self._known.covers(text)

    def is_harmless(self, text: str) -> bool:
        """Whether it is made of known words and, where those are shown, of identifiers."""
        if self._known.covers(text):
            return self.shows_identifiers or not has_public_address(text) or self._is_written(text)
        rest = self._without_shapes(text)
        return rest != text and (not WORD.search(rest) or self._known.covers(rest))

    def is_harmless_as(self, name: str, text: str) -> bool:
        return self.is_harmless(text) or (self.shows_identifiers and is_named_identifier(name, text))

    def strangers(self, text: str) -> list[str]:
        """The words that keep it from being harmless."""
        return [word for word in WORD.findall(self._without_shapes(text)) if not self._known.knows(word)]

    def is_generated(self, text: str) -> bool:
        return any(map(is_generated, WORD.findall(text))) and any(map(is_generated, self.strangers(text)))

    def knows(self, word: str) -> bool:
        return self._known.knows(word)

    def _is_coincidence(self, text: str) -> bool:
        """A suspect inside a longer word of the code."""
        return self._known.is_committed(text) and self.is_harmless(text)

    def _without_shapes(self, text: str) -> str:
        if self.shows_identifiers:
            return without_identifiers(text)
        return without_times(text) if self.values == "public" else text

    def _is_written(self, text: str) -> bool:
        return all(any(text[start:end] in code for code in self._code) for start, end in identifiers(text))


def _identifies(name: str, text: str) -> bool:
    setting = name.endswith(("type", "class", "tier", "version", "sku", "size", "family"))
    return any(identifiers(text)) or name == "name" or (is_named_identifier(name, text) and not setting)
