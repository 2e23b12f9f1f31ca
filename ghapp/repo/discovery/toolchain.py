"""The engine and the versions of it that a repository names for a root."""

import re
from collections.abc import Iterable, Iterator

from ghapp.model.settings import EngineName, Tool
from ghapp.model.versions import is_at_least
from ghapp.repo.git.tree import Tree, join, parent

LOCK_FILE = ".terraform.lock.hcl"
LANGUAGE_BLOCK_SINCE = "1.12"

_TOOLS: dict[str, Tool] = {
    "opentofu": "opentofu",
    "tofu": "opentofu",
    "terraform": "terraform",
    "terragrunt": "terragrunt",
}
_ENGINES: tuple[EngineName, ...] = ("opentofu", "terraform")
# A line of .tool-versions, or of mise.toml.
_PIN = re.compile(rf"""^[ \t]*"?({"|".join(_TOOLS)})"?[ \t=]+["']?([^\s#"']+)""", re.MULTILINE)


def named_engine(tree: Tree, root: str) -> EngineName | None:
    """The evidence closest to the root wins. Version files that name both engines name neither."""
    if (lock := _file(tree, root, LOCK_FILE)) and (locked := tree.parsed(lock, _writer)):
        return locked
    if has_tofu_files(tree, root):
        return "opentofu"
    named = ([engine for engine in _ENGINES if engine in pins] for pins in _pins(tree, root))
    nearest = next(filter(None, named), [])
    return nearest[0] if len(nearest) == 1 else None


def has_tofu_files(tree: Tree, root: str) -> bool:
    return any(name.endswith((".tofu", ".tofu.json")) and name[0] != "." for name in tree.directories.get(root, ()))


def pinned_version(tree: Tree, root: str, tool: Tool | None) -> str | None:
    """From the nearest version file. Words such as `latest` leave the choice to `required_version`."""
    pin = next((pins[tool] for pins in _pins(tree, root) if tool in pins), "")
    return constraint(pin) if re.fullmatch(r"v?\d+\.\d+(\.\d+(-[\w.]+)?)?", pin) else None


def constraint(version: str) -> str:
    """People write `v1.9.8` for 1.9.8, and `1.9` for any 1.9.x."""
    version = re.sub(r"\bv(?=\d)", "", version.strip())
    return f"~> {version}.0" if re.fullmatch(r"\d+(\.\d+)?", version) else version


def leaves_required_version_to_terraform(constraints: Iterable[str]) -> bool:
    """Whether they rule out every OpenTofu that heeds `required_version` in a .tf file."""
    return any(is_at_least(each, LANGUAGE_BLOCK_SINCE) for each in constraints)


def _pins(tree: Tree, directory: str) -> Iterator[dict[Tool, str]]:
    """What each directory pins, from this one up to the repository root."""
    while True:
        pins: dict[Tool, str] = {}
        for name in (".mise.toml", "mise.toml", ".tool-versions"):
            if file := _file(tree, directory, name):
                pins |= tree.parsed(file, _tools)
        for tool in dict.fromkeys(_TOOLS.values()):
            if file := _file(tree, directory, f".{tool}-version"):
                pins[tool] = tree.parsed(file, _word)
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


def _tools(data: bytes) -> dict[Tool, str]:
    return {_TOOLS[tool]: version for tool, version in _PIN.findall(data.decode("utf-8-sig", "replace"))}
