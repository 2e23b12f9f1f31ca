"""The versions that a change edits: of the engine, of providers, and of downloaded modules."""

import re
from typing import Literal

from ghapp.model.components import Component
from ghapp.model.report import Upgrade
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.discovery.toolchain import LOCK_FILE
from ghapp.repo.git.tree import Tree, join, parent
from ghapp.repo.hcl.facts import Arguments

_LOCKED = re.compile(r'^\s*provider\s+"(?:[^"/]+/)?([^"/]+/[^"/]+)"\s*\{[^{}]*?\bversion\s*=\s*"([^"]+)"', re.MULTILINE)
_REF = re.compile(r"[?&](?:ref|version|tag)=([\w./+-]+)")
_ENGINES = {"opentofu": "OpenTofu", "terraform": "Terraform", None: ""}

Versions = dict[tuple[Literal["engine", "provider", "module"], str], str | None]


def upgrades(before: Component, base: Tree, after: Component, head: Tree) -> tuple[Upgrade, ...]:
    """What is only added or removed shows in the plan itself."""
    old, new = _versions(before, base), _versions(after, head)
    return tuple(Upgrade(*key, old[key], version) for key, version in new.items() if old.get(key, version) != version)


def _versions(component: Component, tree: Tree) -> Versions:
    engine = f"{_ENGINES[component.engine]} {', '.join(dict.fromkeys(component.versions))}".strip()
    versions: Versions = {("engine", ""): engine or None}
    modules = Modules(tree)
    locked = _LOCKED.findall("".join(tree.texts([join(component.path, LOCK_FILE)])))
    for directory in sorted({parent(file) for file in component.inputs if file.endswith((".tf", ".tofu", ".json"))}):
        where = "" if directory == component.path else f" in {directory}"
        facts = modules.at(directory, component.engine).facts
        versions |= {("module", f"{name}{where}"): _module_version(call) for name, call in facts.calls.items()}
        if not locked:
            versions |= {
                ("provider", f"{name}{where}"): each.version for name, each in facts.required_providers.items()
            }
    return versions | {("provider", name): version for name, version in locked}


def _module_version(call: Arguments) -> str | None:
    """Of a source, only the ref: the rest may hold credentials."""
    version, source = call.get("version"), call.get("source")
    ref = _REF.search(source) if isinstance(source, str) else None
    return version if isinstance(version, str) else ref[1] if ref else None
