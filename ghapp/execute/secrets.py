"""Finds the strings in an environment, or in a state, that redaction must know of."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

_CREDENTIAL = re.compile(
    r"SECRET|TOKEN|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|CONNECTION_STRING|CONN_STR|GIT_CONFIG_VALUE|TF_ENCRYPTION"
    r"|(^|_)(API_?KEY|KEY|PASS|PAT|AUTH|AUTHORIZATION|SAS|JWT|DSN|CERTIFICATE)(_|$)",
    re.IGNORECASE,
)
# These say where a credential is, or which one to use, and errors need to be able to name it.
_POINTER = re.compile(r"_(FILE|PATH|DIR|NAME|SOCK|URL|URI|TYPE|MODE)$|^GIT_CONFIG_KEY_", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_SHORTEST = 6  # a shorter credential is a switch or a placeholder, such as `true` or `test`


def credentials(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        found = _URL_PASSWORD.findall(value)
        if _CREDENTIAL.search(name) and not _POINTER.search(name):
            found += [value, *_after_scheme(value)]
        yield from (secret for secret in found if len(secret) >= _SHORTEST)


def variable_values(environment: Mapping[str, str]) -> Iterator[str]:
    """Lists and maps are written in HCL, and errors quote their strings one by one."""
    for name, value in environment.items():
        if name.startswith("TF_VAR_"):
            yield value
            yield from _QUOTED.findall(value)


def _after_scheme(header: str) -> list[str]:
    return re.findall(r"(?:basic|bearer) (\S+)", header, re.IGNORECASE)


class _Instance(msgspec.Struct):
    attributes: Any = None
    sensitive_attributes: list[list[dict[str, Any]]] | None = None


class _Resource(msgspec.Struct):
    instances: list[_Instance] = []


class _State(msgspec.Struct):
    outputs: dict[str, dict[str, Any]] = {}
    resources: list[_Resource] = []


def marked_in_state(content: bytes) -> list[Any]:
    """The values that a state file marks as sensitive."""
    state = msgspec.json.decode(content, type=_State)
    outputs = [output.get("value") for output in state.outputs.values() if output.get("sensitive")]
    instances = (instance for resource in state.resources for instance in resource.instances)
    return outputs + [_at(each.attributes, path) for each in instances for path in each.sensitive_attributes or ()]


def _at(value: Any, path: list[dict[str, Any]]) -> Any:
    """Where the path cannot be followed, as into a set, all that lies there counts."""
    for step in path:
        key = step["value"]["value"] if step["type"] == "index" else step["value"]
        if isinstance(value, dict) and value.keys() == {"value", "type"}:  # an attribute of dynamic type
            value = value["value"]
        try:
            value = value[key]
        except (LookupError, TypeError):
            break
    return value["value"] if isinstance(value, dict) and value.keys() == {"value", "type"} else value
