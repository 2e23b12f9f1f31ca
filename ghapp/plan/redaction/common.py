"""Tells the secrets that are also ordinary words of the code, such as `postgres`.

Hiding such a word everywhere would blind the reviewer, and would point at the secret. It is hidden where it is marked
or named as a credential.
"""

import re
from collections.abc import Iterable
from typing import Any

from ghapp.plan.redaction.credentials import is_credential_name
from ghapp.plan.redaction.identifiers import is_identifier, is_plain
from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.redaction.places import places

_ORDINARY = pattern(r"[A-Za-z][a-z]{1,19}(?:[-_][a-z]{1,20}){0,2}(?:-\d[a-z]?)?|\d{1,5}")
_NAME = pattern(r"[\w-]+")
_BEFORE = pattern(r"""(?:["':]|[=:] )\Z""")
_AFTER = pattern(r"""["',:@\]}]| *(?:[\r\n}]|\Z)""")
_NEAR = 80
_IN_ADDRESS = "password"


class CommonWords:
    def __init__(self) -> None:
        self._code: list[str] = []
        self._ordinary: set[str] = set()  # members that are not named as credentials
        self._members: set[str] = set()  # those that the code uses too
        self._names: dict[str, set[str]] = {}

    def __contains__(self, text: str) -> bool:
        """One of the members, or a committed credential that is also the value of something else."""
        return text in self._members or set(map(is_credential_name, self._names_of(text))) == {True, False}

    def add_code(self, text: str) -> None:
        self._code.append(text)
        self._names.clear()

    def add_members(self, objects: Iterable[dict[str, Any]], *, written_here: bool) -> None:
        """Of sensitive objects, each under its name. Where they are `written_here`, one use is the object itself."""
        members = (member for each in objects for member in places(_with_text_numbers(each)))
        found = [each for each in members if _ORDINARY.fullmatch(each.text)]
        for text in {each.text for each in found} - {each.text for each in found if each.credential}:
            self._ordinary.add(text)
            uses = sum(not is_credential_name(name) for name in self._names_of(text))
            if uses > written_here or is_identifier(text):  # a region
                self._members.add(text)

    def is_incidental(self, word: str, text: str) -> bool:
        """A member inside a longer string of the code, as `admin` is in `cluster-admin`, was not copied there."""
        return word in self._ordinary and word != text and any(f'"{text}"' in code for code in self._code)

    def _names_of(self, text: str) -> set[str]:
        """Those under which it is a whole value. Counting names, the base's copy of a line is no second use."""
        if not (_ORDINARY.fullmatch(text) and is_plain(text)):
            return set()
        if text not in self._names:
            word = re.compile(re.escape(text))
            names = (_name_before(code, *each.span()) for code in self._code for each in word.finditer(code))
            self._names[text] = set(filter(None, names))
        return self._names[text]


def _with_text_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_text_numbers(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_with_text_numbers, value))
    return str(value) if type(value) is int else value


def _name_before(code: str, start: int, end: int) -> str | None:
    before = code[max(start - _NEAR, 0) : start]
    if not (_BEFORE.search(before[-2:]) and _AFTER.match(code, end)):
        return None
    if before.endswith(":") and code.startswith("@", end):
        return _IN_ADDRESS
    return next((name for name in reversed(_NAME.findall(before)) if name != "constant_value"), None)
