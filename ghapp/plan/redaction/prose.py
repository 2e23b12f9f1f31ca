"""Redacts errors and logs, whose own words are not committed and must stay."""

import re
from collections.abc import Iterator

from ghapp.model.changes import HIDDEN, SENSITIVE, TERRAGRUNT_FAILED
from ghapp.plan.addresses import unescape
from ghapp.plan.redaction.credentials import query_spans
from ghapp.plan.redaction.identifiers import identifiers, without_times
from ghapp.plan.redaction.ledger import Ledger
from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.redaction.words import WORD, Span, blank, is_generated

_PLACEHOLDER = pattern(f"{re.escape(SENSITIVE)}|{re.escape(HIDDEN)}")
_QUOTATION = pattern(
    # What the engine or a provider offers instead comes from a schema, and not from a value.
    r"""(?:Did you mean|[Aa]rgument|(?<!has no )attribute|of type|supported:?) "[\w.]+"|"\w+" parameter"""
    r"""|one of \[[^\]\n]*\]|got "(?:string|number|bool|tuple|object)"|format of "[dhm24i:-]+\""""
    r"""|"((?:[^"\\\n]|\\.)*)"|(?<!\w)'([^\n]{0,500}?)'(?!\w)|\[id=(.{0,2000})\]|\bgot:? ([^\s"'].*)"""
    # Where the engines' functions and the providers' validators repeat a value without quotes.
    r"""|(?<!\S)\((.{1,500}?)\) (?:is|must|cannot|does|doesn't|isn't)\b"""
    r"""|(?:invalid (?:CIDR|IP) address:|invalid regexp pattern: .{0,80}? in) ([^\s"'].*)"""
)
_COMMAND = pattern(r"Error running command '(.*?)': (?:exit status|signal|exec|context)", re.DOTALL)
# Terragrunt repeats commands and paths, into which its configuration may have put anything that it has read.
_EVALUATED = pattern(r'(?:(?<=Failed to execute ").*(?=" in )|(?<!\S)(?!\./\.terragrunt-cache)[^\s"]*/\S+)')
_EXECUTING = pattern(r'\): Executing: \["(?:/bin/sh" "-c" ")?(.*)"\]')
_PLACE = pattern(r"(?:\w+://|/[a-z]+/)\S*(?: +&\S*)*")
_ID = pattern(r"\[id=(.{0,2000})\]")
_AUTHORED = pattern(r"(?:precondition|postcondition|assertion) failed|Invalid value for variable")
_AFTER_AUTHORED = "\n\nThis was checked by"
_TOKEN = pattern(r"[\w+/~!#$%^&*@?.-]+=*")
_TOKEN_LENGTH = 16
_DOUBTED_TOKEN_LENGTH = 7


class Prose:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.blind = True  # until a whole plan has shown what the values are
        self.doubts = True  # something in the plan is suspect, so a value may have been made from it

    @property
    def _strict(self) -> bool:
        return self._ledger.values != "all" or self.doubts

    def learn_error(self, summary: str, detail: str) -> None:
        quoted = (_EVALUATED if summary == TERRAGRUNT_FAILED else _COMMAND).findall(detail)
        for text in [detail.partition(_AFTER_AUTHORED)[0]] if _AUTHORED.search(summary) else quoted:
            self.learn_template(text)

    def learn_log(self, text: str) -> None:
        """A provisioner announces its command before its output."""
        for command in _EXECUTING.findall(text):
            self.learn_template(unescape(command.replace('" "', " ")))

    def learn_template(self, text: str) -> None:
        """A command or a condition's message is code with values in it, which may be in no attribute of the plan."""
        if self._strict and not self._ledger.bare:
            self._ledger.add_strangers(text)

    def redact(self, text: str) -> str:
        text = self._without_copies(text)
        if not self._strict:
            return text
        text = blank(text, self._quoted(text), HIDDEN)
        text = blank(text, self._tokens(text), HIDDEN)
        if self._ledger.values == "public":
            named = (span for span in identifiers(text) if not self._ledger.is_harmless(text[span[0] : span[1]]))
            text = blank(text, named, HIDDEN)
        return text

    def _without_copies(self, text: str) -> str:
        ledger = self._ledger
        secrets, suspects = [*ledger.secret_spans(text), *query_spans(text)], list(ledger.suspects.spans(text))
        pieces: list[str] = []
        position = 0
        for start, end, secret in _merged(secrets, suspects):
            pieces += text[position:start], SENSITIVE if secret else HIDDEN
            position = end
        return "".join(pieces) + text[position:]

    def _quoted(self, text: str) -> Iterator[Span]:
        """From the first word that would not be shown as a value to the last."""
        named = set(identifiers(text)) if self.blind and self._ledger.shows_identifiers else ()
        for found in (_QUOTATION if self.blind else _ID).finditer(text):
            if not (group := found.lastindex) or found.span(group) in named:
                continue
            quoted = _PLACEHOLDER.sub(lambda each: " " * len(each[0]), found[group])
            if not quoted.strip() or self._ledger.is_harmless(unescape(quoted)):
                continue
            chunks = [each for each in re.finditer(r"\S+", quoted) if not self._ledger.is_harmless(each[0])]
            start, end = (chunks[0].start(), chunks[-1].end()) if chunks else (0, len(quoted))
            if _PLACE.fullmatch(quoted.strip()):
                continue  # what could not be reached or read. Its credentials have gone, and its tokens go next
            yield found.start(group) + start, found.start(group) + end

    def _tokens(self, text: str) -> Iterator[Span]:
        """Generated words, with whatever joins them to other unknown ones, as `/` and `-` do in a key."""
        shortest = _DOUBTED_TOKEN_LENGTH if self.blind or self.doubts else _TOKEN_LENGTH
        tokens = [
            token
            for token in _TOKEN.finditer(text)
            if len(token[0]) >= shortest and any(map(is_generated, WORD.findall(token[0])))
        ]
        named = {position for span in identifiers(text) for position in range(*span)} if tokens else set()
        for token in tokens:
            found = WORD.finditer(text, *token.span())
            words = [word for word in found if word.start() not in named and not self._ledger.knows(word[0])]
            if any(is_generated(word[0]) and not _is_number(text, word) for word in words):
                is_path = token[0].startswith(("/", "./", "../")) and token[0].count("/") > 2
                doubted = [word for word in words if is_generated(word[0])] if is_path else words
                yield doubted[0].start(), doubted[-1].end()


def _is_number(text: str, word: re.Match[str]) -> bool:
    """A size, a duration or a time."""
    around = text[max(word.start() - 20, 0) : word.end() + 20]
    return bool(re.fullmatch(r"\d+|(?:\d+[hms])+", word[0])) or word[0] not in without_times(around)


def _merged(secrets: list[Span], suspects: list[Span]) -> list[tuple[int, int, bool]]:
    """Overlapping spans become one, so that no end of either is left. Each says whether it holds a secret."""
    merged: list[tuple[int, int, bool]] = []
    for start, end, secret in sorted([*((*span, True) for span in secrets), *((*span, False) for span in suspects)]):
        if merged and start <= merged[-1][1]:
            first, last, was_secret = merged.pop()
            start, end, secret = first, max(last, end), secret or was_secret
        merged.append((start, end, secret))
    return merged
