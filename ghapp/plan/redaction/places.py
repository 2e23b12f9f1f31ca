"""Where each string stands in a value, which tells what kind of thing it can be."""

import binascii
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ghapp.plan.addresses import Path
from ghapp.plan.redaction.credentials import credential_keys, is_credential_map
from ghapp.plan.redaction.identifiers import is_field_name, snake_case
from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.structure import from_json

_FREE_FORM = pattern(
    r"(?:^|_)(?:input|outputs?|triggers|keepers|tags?|labels|annotations|variables|vars|env|settings|data|value|content"
    r"|body|result|parameters|command|args|arguments|script|plaintext|rendered|query|headers|notes|text|string)(?:_|$)"
)
_KEY = -1  # the last step of a map key's own path
_NEVER_FREE_FORM = pattern(r"_(?:type|format|mode|class|tier|days|size|encoding|mutability|behavior|version)$")
# The grammar of IAM policies, and what ECS adds to a container's definition.
_DOCUMENT_KEY = pattern(
    r"Version|Id|Statement|Sid|Effect|(?:Not)?(?:Action|Resource|Principal)|AWS|Service|Federated|Condition|Bool|Null"
    r"|(?:For\w+Values?:)?(?:String|Arn|Numeric|Date)(?:Not)?(?:Equals|Like|LessThan|GreaterThan)\w*|(?:Not)?IpAddress"
    r"|(?:aws|sts|iam|kms|ec2):(?:[A-Z][a-z]+)+(?:ID)?"
    r"|cpu|essential|environment|mountPoints|portMappings|volumesFrom|systemControls|hostPort|protocol"
)
_START_SCRIPTS = frozenset({"user_data", "user_data_base64", "custom_data"})


class Place(NamedTuple):
    text: str
    path: Path
    name: str  # the nearest key
    free_form: bool  # it holds whatever its user likes, as a tag does; otherwise it is one of the provider's settings
    credential: bool  # it is named as one

    @property
    def is_key(self) -> bool:
        return self.path[-1:] == (_KEY,)


def is_document_key(key: str) -> bool:
    return _DOCUMENT_KEY.fullmatch(key) is not None


def with_scripts(values: Any) -> Any:
    """A resource's values, with a machine's start-up script out of base64."""
    if type(values) is not dict or _START_SCRIPTS.isdisjoint(values):
        return values
    return values | {name: _script(values[name]) for name in _START_SCRIPTS if type(values.get(name)) is str}


def _script(encoded: str) -> str:
    try:
        text = binascii.a2b_base64(encoded, strict_mode=True).decode()
    except ValueError:
        return encoded
    return text if "\n" in text else encoded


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
        named = value if credential and is_credential_map(name, value) else credential_keys(value)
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
