"""Finds the strings in an environment, a state or the code that redaction must know of."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from ghapp.engine.files import read_regular
from ghapp.engine.processes.environment import allow_listed, matches
from ghapp.plan.document import StateResource
from ghapp.plan.redaction.credentials import address_secrets, credential_spans, is_credential_name
from ghapp.plan.redaction.identifiers import is_identifier, is_named_identifier, is_plain

_CREDENTIAL = re.compile(
    r"SECRET|TOKEN|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|CONNECTION_STRING|CONN_STR|GIT_CONFIG_VALUE|TF_ENCRYPTION"
    r"|(^|_)(API_?KEY|KEY|PASS|PAT|AUTH|AUTHORIZATION|SAS|JWT|DSN|CERTIFICATE)(_|$)",
    re.IGNORECASE,
)
# These say where a credential is, or which one to use, and errors need to be able to name it.
_POINTER = re.compile(r"_(FILE|PATH|DIR|NAME|SOCK|URL|URI|TYPE|MODE)$|^GIT_CONFIG_KEY_", re.IGNORECASE)
_SWITCH = re.compile(r"true|false|yes|no|on|off|\d{0,3}", re.IGNORECASE)
_QUANTITY = re.compile(r"PORT|TIMEOUT|SECONDS|DURATION|MAX|LIMIT|COUNT|SIZE", re.IGNORECASE)
_HOOK = re.compile(r"\b(?:web)?hooks?\b.*/.", re.IGNORECASE)  # whoever has its path can post to it
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_SHORTEST = 6  # in somebody's own shell, a shorter value is a switch or a placeholder, such as `test`
# What shells, desktops and runners set by themselves.
_AMBIENT = (
    *("_", "PWD", "OLDPWD", "SHELL", "TERM*", "COLORTERM", "EDITOR", "VISUAL", "PAGER", "LESS*", "LS_COLORS", "PS?"),
    *("HOSTNAME", "DISPLAY", "XDG_*", "DBUS_*", "SSH_*", "CONDA_*", "PYTHON*", "VIRTUAL_ENV*", "DEBIAN_FRONTEND"),
    *("CI", "GITHUB_*", "RUNNER_*", "Image*"),
)
_MODULE_FILES = (".tf", ".tofu", ".json", ".tftpl", ".tpl", ".tmpl", ".yaml", ".yml", ".sh")


def granted(environment: Mapping[str, str]) -> Iterator[str]:
    """Every value that an operator grants is a secret, whatever its name, unless it is a switch or an identifier."""
    for name, value in environment.items():
        yield from _embedded(value)
        if _is_credential(name, value) or not (_SWITCH.fullmatch(value) or _identifies(name, value)):
            yield from (value, *_QUOTED.findall(value)) if name.startswith("TF_VAR_") else (value,)


def inherited(environment: Mapping[str, str], is_committed: Callable[[str], bool]) -> Iterator[str]:
    """The same for a shell's or a workflow's environment, in which much is there for other purposes.

    `TF_VAR_` variables are inputs, and are judged as those are.
    """
    usual = allow_listed(environment)
    for name, value in environment.items():
        ambient = name in usual or name.startswith("TF_VAR_") or matches(name, _AMBIENT)
        if len(value) >= _SHORTEST and (_is_credential(name, value) or not (ambient or is_committed(value))):
            yield from granted({name: value})
        else:
            yield from _embedded(value)


def variables(environment: Mapping[str, str]) -> dict[str, list[str]]:
    """Lists and maps are written in HCL, and errors quote their strings one by one."""
    return {
        name.removeprefix("TF_VAR_"): [value, *_QUOTED.findall(value)]
        for name, value in environment.items()
        if name.startswith("TF_VAR_")
    }


def _is_credential(name: str, value: str) -> bool:
    named = is_credential_name(name) or (_CREDENTIAL.search(name) and not _POINTER.search(name))
    return bool(named) and not _SWITCH.fullmatch(value) and not _is_path(value)


def _identifies(name: str, value: str) -> bool:
    if value.isdigit() and _QUANTITY.search(name):
        return True
    if "://" in value:
        address = value.partition("?")[0].rpartition("@")[2]
        return is_plain(address) and not _HOOK.search(address)
    return is_identifier(value) or is_named_identifier(name, value) or _is_path(value)


def _is_path(value: str) -> bool:
    """A key in base64 may begin with a slash too."""
    return value.startswith(("/", "~/", "./")) and is_plain("/".join(value.split("/")[:3]))


def _embedded(value: str) -> Iterator[str]:
    yield from address_secrets(value)
    yield from (value[start:end] for start, end in credential_spans(value) if end - start >= _SHORTEST)


def module_texts(directories: Iterable[Path], generated: Container[str] = ()) -> Iterator[str]:
    """The code and templates of downloaded modules. No link is followed: the repository's code has run there.

    `generated` names the files that Terragrunt writes, which can hold anything that it has read.
    """
    for directory in set(directories):
        for file in (*directory.glob("*"), *directory.glob("templates/*"), *directory.glob("policies/*")):
            if file.name.endswith(_MODULE_FILES) and file.name not in generated and not file.parent.is_symlink():
                yield (read_regular(file) or b"").decode(errors="replace")


class _Instance(msgspec.Struct):
    attributes: dict[str, Any] | None = None
    sensitive_attributes: list[list[dict[str, Any]]] | None = None


class _Resource(msgspec.Struct):
    mode: str = "managed"
    module: str = ""
    type: str = ""
    name: str = ""
    instances: list[_Instance] = []

    @property
    def block(self) -> str:
        return ".".join(filter(None, (self.module, "data" * (self.mode == "data"), self.type, self.name)))


class _State(msgspec.Struct):
    outputs: dict[str, dict[str, Any]] = {}
    resources: list[_Resource] = []


def read_state(content: bytes) -> tuple[list[StateResource], list[Any], dict[str, Any]]:
    """A state file's resources as a plan would give them, the attributes that it marks, and its outputs."""
    state = msgspec.json.decode(content, type=_State)
    marked: list[Any] = []
    resources = []
    for resource in state.resources:
        for instance in resource.instances:
            values = {name: _untyped(value) for name, value in (instance.attributes or {}).items()}
            marked += (_at(values, path) for path in instance.sensitive_attributes or ())
            raw = msgspec.Raw(msgspec.json.encode(values))
            resources.append(StateResource(resource.block, resource.mode, resource.type, raw))
    return resources, marked, state.outputs


def _untyped(value: Any) -> Any:
    """An attribute of dynamic type is stored beside that type."""
    return value["value"] if isinstance(value, dict) and value.keys() == {"value", "type"} else value


def _at(value: Any, path: list[dict[str, Any]]) -> Any:
    """Where the path cannot be followed, as into a set, all that lies there counts."""
    for step in path:
        key = step["value"]["value"] if step["type"] == "index" else step["value"]
        try:
            value = _untyped(value[key])
        except (LookupError, TypeError):
            break
    return value
