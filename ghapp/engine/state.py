"""What can be told of state and backends without the engine."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from ghapp.engine.files import read_regular

# One backend type with its settings: {"s3": {"bucket": …}}.
BackendSettings = dict[str, dict[str, Any]]

LOCAL_NAMES = ("terraform.tfstate", "terraform.tfstate.d")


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
