"""Where a backend keeps a workspace's state."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ghapp.repo.hcl.values import REPOSITORY, UNKNOWN, Value, text

Settings = Mapping[str, Value]

_NAMING = re.compile(r"(?i)(state|name|id|path|project|workspace|env)\w*=")
_NO_CREDENTIAL = re.compile(
    rf"{_NAMING.pattern}|(?![^=]*(token|secret|pass|sig|auth|credential|expire|(api|access).?key)|x-|s\w\w?=|code=)."
)
# The settings that a backend takes from nowhere but the configuration.
_REQUIRED = {
    **dict.fromkeys(("cos", "gcs", "oss"), ("bucket",)),
    "azurerm": ("storage_account_name", "container_name", "key"),
    "consul": ("path",),
    "kubernetes": ("secret_suffix",),
    "oci": ("bucket", "namespace"),
    "remote": ("organization", "workspaces"),
    "s3": ("bucket", "key"),
}


class Location(NamedTuple):
    """Holds only what identifies a state, and never a credential. Any part may contain UNKNOWN."""

    type: str
    store: str  # the bucket, account or organisation
    key: str
    server: str = ""  # tells two stores of one name apart; those who read a state often spell it differently

    @property
    def is_known(self) -> bool:
        return UNKNOWN not in self.store + self.key

    @property
    def is_complete(self) -> bool:
        return self.is_known and UNKNOWN not in self.server

    def identity(self, *otherwise: str) -> str:
        """`otherwise` tells states apart when the location alone cannot."""
        parts = self if self.is_complete else (*self, *otherwise)
        return hashlib.sha256(repr(tuple(parts)).encode()).hexdigest()[:32]


def locate(backend: str, settings: Settings, workspace: str, root: str) -> Location:
    """`root` is the directory in which the engine runs."""

    def get(name: str, default: str = UNKNOWN) -> str:
        return text(settings.get(name, default))

    named = workspace != "default"
    if backend == "local":
        path = posixpath.normpath(posixpath.join(REPOSITORY, root, local_path(settings, workspace)))
        outside = posixpath.normpath(posixpath.join(root, local_path(settings, workspace)))
        return Location(backend, "", path if path.startswith(f"{REPOSITORY}/") else outside)
    if backend in ("remote", "cloud"):
        name = hosted_workspace(settings, workspace)
        return Location("remote", get("organization").lower(), name.lower(), get("hostname", "app.terraform.io"))
    if backend == "s3":
        prefix = get("workspace_key_prefix", "env:")
        key = posixpath.normpath(f"{prefix}/{workspace}/{get('key')}" if named else get("key")).strip("/")
        endpoint = _url(text(_nested(settings, "endpoints").get("s3", get("endpoint", ""))))
        return Location(backend, get("bucket"), key, "" if endpoint.endswith(".amazonaws.com") else endpoint)
    if backend in _OTHERS:
        return Location(backend, *_OTHERS[backend](get, workspace if named else ""))
    return Location(backend, UNKNOWN, UNKNOWN)


def missing(backend: str, settings: Settings) -> list[str]:
    return [name for name in _REQUIRED.get(backend, ()) if not settings.get(name)]


def local_path(settings: Settings, workspace: str) -> str:
    if workspace == "default":
        return text(settings.get("path") or "terraform.tfstate")
    return f"{text(settings.get('workspace_dir') or 'terraform.tfstate.d')}/{workspace}/terraform.tfstate"


def hosted_workspace(settings: Settings, workspace: str) -> str:
    workspaces = _nested(settings, "workspaces")
    if "name" in workspaces:
        return text(workspaces["name"])
    return UNKNOWN if workspace == "default" else text(workspaces.get("prefix", "")) + workspace


def selects_workspaces(backend: str, settings: Settings) -> bool:
    """A backend that names a set of hosted workspaces has no default one."""
    return backend in ("remote", "cloud") and not {"prefix", "tags"}.isdisjoint(_nested(settings, "workspaces"))


def _nested(settings: Settings, name: str) -> Settings:
    value = settings.get(name)
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}


def _url(address: str, parameters: re.Pattern[str] = _NAMING) -> str:
    """Without its scheme, user and password, and with only these parameters."""
    place, _, query = re.sub(r"^(\w+://)?([^/]*@)?", "", address).partition("?")
    kept = filter(parameters.match, query.split("&"))
    return "&".join([place.rstrip("/"), *sorted(kept)])


def _database(connection: str) -> str:
    if "://" in connection or UNKNOWN in connection:
        return _url(connection)
    return " ".join(sorted(re.findall(r"\b(?:host|port|dbname)=\S+", connection))) or UNKNOWN


def _table(name: str) -> str:
    return "" if name == "states" else f".{name}"


def _object(*parts: str) -> str:
    return "/".join(part.strip("/") for part in parts if part.strip("/"))


# Each takes a getter of settings and the workspace (empty for the default one), and gives store, key and server.
_OTHERS: dict[str, Callable[[Callable[..., str], str], tuple[str, ...]]] = {
    "azurerm": lambda get, ws: (
        f"{get('storage_account_name')}/{get('container_name')}",
        get("key") + (ws and f"env:{ws}"),
    ),
    "consul": lambda get, ws: ("", get("path") + (ws and f"-env:{ws}"), _url(get("address", ""))),
    "cos": lambda get, ws: (get("bucket"), _object(get("prefix", ""), ws, get("key", "terraform.tfstate"))),
    "gcs": lambda get, ws: (get("bucket"), _object(get("prefix", ""), f"{ws or 'default'}.tfstate")),
    "http": lambda get, ws: ("", _object(_url(get("address"), _NO_CREDENTIAL), ws)),
    "kubernetes": lambda get, ws: (
        get("namespace", "default"),
        f"tfstate-{ws or 'default'}-{get('secret_suffix')}",
        _url(get("host", get("config_context", UNKNOWN))),
    ),
    "oci": lambda get, ws: (
        f"{get('namespace')}/{get('bucket')}",
        _object(ws and get("workspace_key_prefix", "tf-state-env"), ws, get("key", "terraform.tfstate")),
    ),
    "oss": lambda get, ws: (get("bucket"), _object(get("prefix", "env:"), ws, get("key", "terraform.tfstate"))),
    "pg": lambda get, ws: (
        _database(get("conn_str")),
        _object(get("schema_name", "terraform_remote_state") + _table(get("table_name", "states")), ws),
    ),
}
