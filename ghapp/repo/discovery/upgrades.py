"""The versions that a change edits: of the engine, of providers, and of downloaded modules."""

import re
from typing import Literal, NamedTuple
from urllib.parse import unquote

from ghapp.model.components import Component
from ghapp.model.report import Upgrade
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.discovery.toolchain import LOCK_FILE
from ghapp.repo.git.tree import Tree, join, parent
from ghapp.repo.hcl.facts import Arguments

_LOCKED = re.compile(r'^\s*provider\s+"(?:[^"/]+/)?([^"/]+/[^"/]+)"\s*\{[^{}]*?\bversion\s*=\s*"([^"]+)"', re.MULTILINE)
_REF = re.compile(r"[?&](?:ref|version|tag)=([\w./+%-]+)")
_ENGINES = {"opentofu": "OpenTofu", "terraform": "Terraform", None: ""}


class _Pin(NamedTuple):
    version: str | None
    source: str = ""


# By kind, name, and the directory of a module other than the root.
Pins = dict[tuple[Literal["engine", "provider", "module"], str, str | None], _Pin]


def upgrades(before: Component, base: Tree, after: Component, head: Tree) -> tuple[Upgrade, ...]:
    """What is only added or removed shows in the plan itself."""
    was_locked, locked = _locked(before, base), _locked(after, head)
    old, new = _pins(before, base, was_locked), _pins(after, head, locked or dict.fromkeys(was_locked))
    found = []
    for (kind, name, directory), pin in new.items():
        was = old.get((kind, name, directory), pin)
        moved = was.source != pin.source
        if moved or _unspaced(was.version) != _unspaced(pin.version):
            shown = (f"{each.source} {each.version or ''}".strip() if moved else each.version for each in (was, pin))
            found.append(Upgrade(kind, name, next(shown), next(shown), directory))
    return tuple(found)


def _unspaced(version: str | None) -> str:
    return "".join((version or "").split())


def _locked(component: Component, tree: Tree) -> dict[str, str | None]:
    return dict(_LOCKED.findall("".join(tree.texts([join(component.path, LOCK_FILE)]))))


def _pins(component: Component, tree: Tree, locked: dict[str, str | None]) -> Pins:
    engine = f"{_ENGINES[component.engine]} {', '.join(dict.fromkeys(component.versions))}".strip()
    pins: Pins = {("engine", "", None): _Pin(engine or None)}
    if component.unit and component.unit.source.isprintable():
        pins["module", "terraform.source", None] = _module_pin({"source": component.unit.source.partition(" ")[0]})
    modules = Modules(tree)
    for directory in sorted({parent(file) for file in component.inputs if file.endswith((".tf", ".tofu", ".json"))}):
        where = None if directory == component.path else directory
        facts = modules.at(directory, component.engine).facts
        pins |= {("module", name, where): _module_pin(call) for name, call in facts.calls.items()}
        if not locked:
            pins |= {("provider", name, where): _Pin(each.version) for name, each in facts.required_providers.items()}
    return pins | {("provider", name, None): _Pin(version) for name, version in locked.items()}


def _module_pin(call: Arguments) -> _Pin:
    version, source = call.get("version"), call.get("source")
    source = source if isinstance(source, str) else ""
    ref = _REF.search(source)
    # Credentials can stand before an `@`, and in the query. A local module's changes are in the diff.
    address = "" if source.startswith(".") else source.rpartition("@")[2].partition("?")[0]
    address = "" if "@" in source.partition("?")[2] else address.rpartition("://")[2]
    return _Pin(version if isinstance(version, str) else unquote(ref[1]) if ref else None, address)
