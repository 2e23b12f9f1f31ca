"""modules.json: where the engine looks for each module that a configuration calls."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from ghapp.engine.files import read_regular, replace_file

DOWNLOADS = ".terraform/modules"  # where downloaded modules stand, from the root module; `path.module` shows it


def _records(root: Path) -> list[dict[str, str]]:
    try:
        document = read_regular(root / DOWNLOADS / "modules.json") or b"{}"
        return msgspec.json.decode(document, type=dict[str, list[dict[str, str]]]).get("Modules", [])
    except ValueError:
        return []


def directories(root: Path) -> dict[str, str]:
    """Each module's key ("" for the root, `a.b` for `module.a.module.b`) and its directory from the root."""
    return {"": "."} | {record.get("Key", ""): record.get("Dir", ".") for record in _records(root)}


def is_download(directory: str) -> bool:
    return directory.startswith(f"{DOWNLOADS}/")


def relocate(root: Path, moved: Callable[[str], str]) -> None:
    records = [record | {"Dir": moved(record.get("Dir", "."))} for record in _records(root)]
    replace_file(root / DOWNLOADS / "modules.json", msgspec.json.encode({"Modules": records}))
