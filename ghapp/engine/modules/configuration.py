"""What a root module and the modules that it calls need before the engine can plan them.

A provider that this misses is installed by `init`, and a type that it misses sends the plan to the plain engine.
"""

import os
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path

from ghapp.engine.files import read_regular
from ghapp.engine.relay import schema
from ghapp.model.settings import EngineName
from ghapp.repo.hcl.facts import configuration_files
from ghapp.repo.hcl.syntax import OBJECT, Block, Expression, Form, parse_hcl, parse_json

_REGISTRIES: dict[EngineName, str] = {"opentofu": "registry.opentofu.org", "terraform": "registry.terraform.io"}
_BUILT_IN = ("terraform", "terraform.io/builtin/terraform")
_MOST_CALLS = 5000  # calls can multiply at each level; past this, the engine follows them, under its time limit
_one_parse = threading.Lock()  # so that components which start together parse their shared module once


@dataclass
class _Module:
    """Of one file, or of several merged."""

    sources: dict[str, str] = field(default_factory=dict)  # a provider's local name to its source, as written
    constraints: dict[str, list[str]] = field(default_factory=dict)  # for every local name in use
    calls: dict[str, str | None] = field(default_factory=dict)  # a call's name to its source, if that is a literal
    types: set[str] = field(default_factory=set)
    protected: set[str] = field(default_factory=set)
    backend: str | None = None
    words: set[str] = field(default_factory=set)
    names_its_path: bool = False


class Configuration:
    def __init__(self, modules: Mapping[str, Path], engine: EngineName) -> None:
        """`modules` has each directory under its key in the engine's manifest: "" for the root, `a.b` below it."""
        self.modules, self._engine = dict(modules), engine
        self._read = {directory: _read_module(directory, engine) for directory in set(modules.values())}
        self.backend = self._read[modules[""]].backend

    @classmethod
    def of_local_modules(cls, root: Path, checkout: Path, engine: EngineName) -> "Configuration":
        return cls(dict(islice(_local_modules("", root, checkout, engine, ()), _MOST_CALLS)), engine)

    @property
    def incomplete(self) -> bool:
        """Whether it calls modules that only the engine can find."""
        return any(
            f"{key}.{name}".lstrip(".") not in self.modules
            for key, directory in self.modules.items()
            for name in self._read[directory].calls
        )

    def providers(self) -> dict[str, list[str]]:
        """Each provider's whole address, and the constraints on its version."""
        found: dict[str, list[str]] = {}
        for module in self._read.values():
            for name, constraints in module.constraints.items():
                if (source := module.sources.get(name, name).lower()) not in _BUILT_IN:
                    parts = source.split("/")
                    address = "/".join([_REGISTRIES[self._engine], "hashicorp"][: max(0, 3 - len(parts))] + parts)
                    found[address] = sorted({*found.get(address, ()), *constraints})
        return found

    def protected(self) -> dict[Path, set[str]]:
        """The resource blocks that set `prevent_destroy`, as TYPE.NAME, by directory."""
        return {directory: module.protected for directory, module in self._read.items() if module.protected}

    def types(self) -> set[str]:
        return set().union(*(module.types for module in self._read.values()))

    def words(self) -> set[str]:
        return set().union(*(module.words for module in self._read.values()))

    def names_its_path(self, directory: Path) -> bool:
        return self._read[directory].names_its_path


def _local_modules(
    key: str, directory: Path, checkout: Path, engine: EngineName, callers: tuple[Path, ...]
) -> Iterator[tuple[str, Path]]:
    yield key, directory
    callers = (*callers, directory.resolve())
    for name, source in _read_module(directory, engine).calls.items():
        if source and source.startswith(("./", "../")):
            called = Path(os.path.normpath(callers[-1] / source))
            if called.is_dir() and called.resolve().is_relative_to(checkout) and called.resolve() not in callers:
                yield from _local_modules(f"{key}.{name}".lstrip("."), called, checkout, engine, callers)


def _read_module(directory: Path, engine: EngineName) -> _Module:
    module = _Module()
    for name in configuration_files((path.name for path in directory.glob("*")), engine):
        content = read_regular(directory / name, follow=True) or b""
        with _one_parse:
            file = _read_file(content, name.endswith(".json"))
        module.sources |= file.sources
        for provider, constraints in file.constraints.items():
            module.constraints.setdefault(provider, []).extend(constraints)
        module.calls |= file.calls
        module.types |= file.types
        module.protected |= file.protected
        module.backend = file.backend or module.backend
        module.words |= file.words
        module.names_its_path |= file.names_its_path
    return module


@lru_cache(maxsize=1024)
def _read_file(content: bytes, is_json: bool) -> _Module:
    file = _Module(words=schema.words(content), names_its_path=b"path.module" in content)
    try:
        for block in (parse_json(content) if is_json else parse_hcl(content)).blocks:
            _declare(file, block)
    except RecursionError:
        pass  # the engine says what it makes of such a file
    return file


def _declare(file: _Module, block: Block) -> None:
    match block.type, block.labels:
        case "terraform", _:
            for inner in block.blocks:
                _declare_setting(file, inner)
        case "resource" | "data" | "ephemeral" | "action", (kind, name):
            file.types.add(kind)
            if "provider" not in block.attributes:
                file.constraints.setdefault(kind.partition("_")[0], [])
            lifecycles = [inner for inner in block.blocks if inner.type == "lifecycle"]
            if block.type == "resource" and any("prevent_destroy" in inner.attributes for inner in lifecycles):
                file.protected.add(f"{kind}.{name}")
        case "provider", (name,):
            file.constraints.setdefault(name, []).extend(filter(None, [_literal(block, "version")]))
        case "module", (name,) if "source" in block.attributes:
            file.calls[name] = _literal(block, "source")
        case "check", _:
            for inner in block.blocks:
                _declare(file, inner)


def _declare_setting(file: _Module, block: Block) -> None:
    if block.type in ("backend", "cloud"):
        file.backend = block.labels[0] if block.labels else block.type
    elif block.type == "required_providers":
        for name, attribute in block.attributes.items():
            requirement = _requirement(attribute.expression())
            constraints = file.constraints.setdefault(name, [])
            if isinstance(source := requirement.get("source"), str):
                file.sources[name] = source
            if isinstance(version := requirement.get("version"), str) and version:
                constraints.append(version)


def _requirement(expression: Expression) -> dict[Expression, Expression]:
    if isinstance(expression, Form) and expression.kind == OBJECT:
        return dict(zip(expression.parts[::2], expression.parts[1::2], strict=True))
    return {"version": expression}


def _literal(block: Block, name: str) -> str | None:
    value = block.attributes[name].expression() if name in block.attributes else None
    return value if isinstance(value, str) else None
