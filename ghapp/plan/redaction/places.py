"""Where each string stands in a value, which tells what kind of thing it can be."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ghapp.plan.addresses import Path
from ghapp.plan.redaction.credentials import credential_keys
from ghapp.plan.redaction.identifiers import is_field_name, snake_case
from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.structure import from_json

_FREE_FORM = pattern(
    r"(?:^|_)(?:input|outputs?|triggers|keepers|tags?|labels|annotations|variables|vars|env|settings|data|value|content"
    r"|body|result|parameters|command|args|arguments|script|plaintext|rendered|query|headers|notes|text|string)(?:_|$)"
)
_KEY = -1  # the last step of a map key's own path
_NEVER_FREE_FORM = pattern(r"_(?:type|format|mode|class|tier|days|size|encoding|mutability|behavior|version)$")


class Place(NamedTuple):
    text: str
    path: Path
    name: str  # the nearest key
    free_form: bool  # it holds whatever its user likes, as a tag does; otherwise it is one of the provider's settings
    credential: bool  # it is named as one

    @property
    def is_key(self) -> bool:
        return self.path[-1:] == (_KEY,)


def places(value: Any, path: Path = (), *, free_form: bool = False) -> Iterator[Place]:
    """Every string, line and long number, inside JSON documents too, and the keys of free-form maps."""
    name = next((key for key in reversed(path) if isinstance(key, str)), "")
    return _places(value, path, name, free_form, False, False)


def _places(value: Any, path: Path, name: str, free: bool, credential: bool, in_json: bool) -> Iterator[Place]:
    if isinstance(value, str):
        if not credential and value.startswith(("{", "[")) and (document := from_json(value)):
            yield from _places(document, path, name, free, False, True)
        elif "\n" in value and not credential:
            yield from (Place(line, path, "", True, False) for line in map(str.strip, value.splitlines()) if line)
        elif value:
            yield Place(value, path, name, free, credential)
    elif isinstance(value, dict):
        named = credential_keys(value)
        for key, child in value.items():
            if free and not in_json and not is_field_name(key):
                yield Place(key, (*path, key, _KEY), "", True, False)
            if child:
                yield from _places(child, (*path, key), key, free or _is_free_form(key), key in named, in_json)
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _places(child, (*path, index), name, free, credential, in_json)
    elif free and type(value) is int and abs(value) > 99_999:
        yield Place(str(value), path, name, free, False)


@lru_cache(maxsize=4096)
def _is_free_form(name: str) -> bool:
    name = snake_case(name)
    return bool(_FREE_FORM.search(name)) and not _NEVER_FREE_FORM.search(name)
