"""What can be told of state and backends without the engine."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from ghapp.engine.events import EngineError, RawDiagnostic, error, errors
from ghapp.engine.files import read_regular
from ghapp.repo.git.tree import TERRAGRUNT_CACHE

# One backend type with its settings: {"s3": {"bucket": …}}.
BackendSettings = dict[str, dict[str, Any]]

LOCAL_NAMES = ("terraform.tfstate", "terraform.tfstate.d")
LOCAL_FILES = (*LOCAL_NAMES, "terraform.tfstate.backup")
# Where a workspace has no state, these store a blank one as soon as they are read.
WRITE_WHEN_READ = ("azurerm", "gcs", "kubernetes")

_FAILED_TO_LOCK = re.compile(
    r'writing "gs://[^"]*\.tflock" failed|failed to lock azure state|lock-tfstate-|NOT_A_VALID_NAME|resource "leases"'
)


class _Outline(msgspec.Struct):
    serial: int = 0
    resources: list[msgspec.Raw] | None = None
    outputs: dict[str, msgspec.Raw] | None = None


class _Recorded(msgspec.Struct):
    type: str
    config: dict[str, Any]


class _DataDirectory(msgspec.Struct):
    backend: _Recorded


def _outline(state: bytes | None) -> _Outline:
    try:
        return msgspec.json.decode(state or b"{}", type=_Outline)
    except ValueError:
        return _Outline()


def was_written(state: bytes) -> bool:
    """Backends answer for missing state with nothing, or with a blank one, which some write with serial 1."""
    outline = _outline(state)
    return bool(outline.serial > 1 or outline.resources or outline.outputs)


def is_missing(diagnostics: Iterable[RawDiagnostic]) -> bool:
    """Whether a command that takes no lock of its own failed in the attempt to store a blank state."""
    texts = (" ".join(f"{each['summary']} {each['detail']}".split()) for each in errors(diagnostics))
    return any(map(_FAILED_TO_LOCK.search, texts))


def workspaces_in(listed: bytes) -> list[str]:
    """From `workspace list`."""
    return [
        found[1]
        for line in listed.decode(errors="replace").splitlines()
        if (found := re.fullmatch(r"[* ] (\S+)", line))
    ]


def has_resources(state: bytes | None) -> bool:
    return bool(_outline(state).resources)


def local_file(root: Path, workspace: str, settings: Mapping[str, Any] = {}) -> Path:
    """Where a local backend with these settings keeps a workspace's state."""
    paths = local_backend(root, settings)["local"]
    return Path(paths["path"]) if workspace == "default" else Path(paths["workspace_dir"], workspace, LOCAL_NAMES[0])


def local_backend(root: Path, settings: Mapping[str, Any]) -> BackendSettings:
    """A local backend that means the same from any working directory."""
    defaults = zip(("path", "workspace_dir"), LOCAL_NAMES, strict=True)
    return {"local": {name: str(root / (settings.get(name) or default)) for name, default in defaults}}


def recorded_backend(root: Path) -> BackendSettings | None:
    """The backend for which the user last ran `init` in this root module."""
    try:
        recorded = read_regular(root / ".terraform/terraform.tfstate", follow=True) or b""
        backend = msgspec.json.decode(recorded, type=_DataDirectory).backend
    except ValueError:
        return None
    return {backend.type: {name: value for name, value in backend.config.items() if value is not None}}


def refuse_cached(file: Path | None, unit: str) -> None:
    if file and TERRAGRUNT_CACHE in file.resolve().parts:
        detail = (
            f"{unit} has no backend, or a local one with a relative path, so its state is in a directory that "
            "Terragrunt may delete, and that Planpost does not read. Give it a remote_state block."
        )
        raise EngineError([error("The state would be in Terragrunt's cache", detail)])
