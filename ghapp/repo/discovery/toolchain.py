"""The engine and the versions of it that a repository names for a root."""

import re
from collections.abc import Iterator

from ghapp.model.settings import EngineName
from ghapp.repo.git.tree import Tree, join, parent

LOCK_FILE = ".terraform.lock.hcl"

_VERSION_FILES: dict[str, EngineName] = {".opentofu-version": "opentofu", ".terraform-version": "terraform"}
_TOOL = re.compile(r"^[ \t]*(opentofu|tofu|terraform)[ \t]+([^\s#]+)", re.MULTILINE)


def named_engine(tree: Tree, root: str) -> EngineName | None:
    """The evidence closest to the root wins. Version files that name both engines name neither."""
    if (lock := _file(tree, root, LOCK_FILE)) and (locked := tree.parsed(lock, _writer)):
        return locked
    if has_tofu_files(tree, root):
        return "opentofu"
    nearest = next((pins for pins in _pins(tree, root) if pins), {})
    return next(iter(nearest)) if len(nearest) == 1 else None


def has_tofu_files(tree: Tree, root: str) -> bool:
    return any(name.endswith((".tofu", ".tofu.json")) and name[0] != "." for name in tree.directories.get(root, ()))


def pinned_version(tree: Tree, root: str, engine: EngineName | None) -> str | None:
    """From the nearest version file. Words such as `latest` leave the choice to `required_version`."""
    pin = next((pins[engine] for pins in _pins(tree, root) if engine in pins), "")
    return constraint(pin) if re.fullmatch(r"v?\d+\.\d+(\.\d+(-[\w.]+)?)?", pin) else None


def constraint(version: str) -> str:
    """People write `v1.9.8` for 1.9.8, and `1.9` for any 1.9.x."""
    version = re.sub(r"\bv(?=\d)", "", version.strip())
    return f"~> {version}.0" if re.fullmatch(r"\d+(\.\d+)?", version) else version


def _pins(tree: Tree, directory: str) -> Iterator[dict[EngineName, str]]:
    """What each directory pins, from this one up to the repository root."""
    while True:
        pins: dict[EngineName, str] = {}
        if tools := _file(tree, directory, ".tool-versions"):
            pins |= tree.parsed(tools, _tools)
        for name, engine in _VERSION_FILES.items():
            if file := _file(tree, directory, name):
                pins[engine] = tree.parsed(file, _word)
        yield pins
        if directory == ".":
            return
        directory = parent(directory)


def _file(tree: Tree, directory: str, name: str) -> str | None:
    path = join(directory, name)
    return path if path in tree.modes and tree.is_file(tree.resolve(path).path) else None


def _writer(lock: bytes) -> EngineName | None:
    """OpenTofu may install from Terraform's registry, so its own marks come first."""
    if b'"tofu init"' in lock or b'provider "registry.opentofu.org/' in lock:
        return "opentofu"
    return "terraform" if b'"terraform init"' in lock or b'provider "registry.terraform.io/' in lock else None


def _word(data: bytes) -> str:
    found = re.search(r"^[ \t]*([^\s#]+)", data.decode("utf-8-sig", "replace"), re.MULTILINE)
    return found[1] if found else ""


def _tools(data: bytes) -> dict[EngineName, str]:
    pins = _TOOL.findall(data.decode("utf-8-sig", "replace"))
    return {"terraform" if tool == "terraform" else "opentofu": version for tool, version in pins}
