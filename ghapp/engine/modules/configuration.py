"""What a root module and the modules that it calls need before the engine can plan them.

A provider that this misses is installed by `init`, and a type that it misses sends the plan to the plain engine.
"""

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path

from ghapp.engine.files import read_regular
from ghapp.engine.modules.view import could_climb
from ghapp.engine.relay import schema
from ghapp.model.settings import EngineName
from ghapp.repo.hcl.facts import configuration_files, declarations, literal

_REGISTRIES: dict[EngineName, str] = {"opentofu": "registry.opentofu.org", "terraform": "registry.terraform.io"}
_BUILT_IN = ("terraform", "terraform.io/builtin/terraform")
_MOST_CALLS = 5000  # calls can multiply at each level; past this, the engine follows them, under its time limit
# Not `../a/../b`, which leads through a directory that is no module.
_PLAIN_LOCAL_SOURCE = re.compile(rb'(?m)^\s*source\s*=\s*"(?:\.\./)+(?:\w[\w.-]*/)*(?:\w[\w.-]*)?"')
_words = lru_cache(maxsize=1024)(schema.words)


class Configuration:
    def __init__(self, modules: Mapping[str, Path], engine: EngineName) -> None:
        """`modules` has each directory under its key in the engine's manifest: "" for the root, `a.b` below it."""
        self.modules, self._engine = dict(modules), engine
        self._files = {directory: _files(directory, engine) for directory in set(modules.values())}
        self._facts = {directory: declarations(files, engine) for directory, files in self._files.items()}
        self.root_facts = self._facts[modules[""]]
        backend = self.root_facts.backend
        self.backend = backend.type if backend else None

    @classmethod
    def of_local_modules(cls, root: Path, checkout: Path, engine: EngineName) -> "Configuration":
        return cls(dict(islice(_local_modules("", root, checkout, engine, ()), _MOST_CALLS)), engine)

    @property
    def incomplete(self) -> bool:
        """Whether it calls modules that only the engine can find."""
        return any(
            f"{key}.{name}".lstrip(".") not in self.modules
            for key, directory in self.modules.items()
            for name in self._facts[directory].calls
        )

    def providers(self) -> dict[str, list[str]]:
        """Each provider's whole address, and the constraints on its version."""
        found: dict[str, list[str]] = {}
        for facts in self._facts.values():
            sources = {name: each.source for name, each in facts.required_providers.items()}
            for name, version in (
                *((name, each.version) for name, each in facts.required_providers.items()),
                *facts.configured_providers,
                *((name, None) for name in facts.implied_providers),
            ):
                if (source := (sources.get(name) or name).lower()) not in _BUILT_IN:
                    parts = source.split("/")
                    address = "/".join([_REGISTRIES[self._engine], "hashicorp"][: max(0, 3 - len(parts))] + parts)
                    found[address] = sorted(filter(None, {*found.get(address, ()), version}))
        return found

    def protected(self) -> dict[Path, set[str]]:
        """The resource blocks that set `prevent_destroy`, as TYPE.NAME, by directory."""
        return {path: set(facts.prevent_destroy) for path, facts in self._facts.items() if facts.prevent_destroy}

    def types(self) -> set[str]:
        return set().union(*(facts.types for facts in self._facts.values()))

    def words(self) -> set[str]:
        return set().union(*(_words(data) for files in self._files.values() for data in files.values()))

    def reaches_beyond_modules(self) -> bool:
        """Whether reading it could lead, by a path or a link, anywhere but into its own modules."""
        if any(each != each.resolve() or any(map(Path.is_symlink, each.glob("*"))) for each in self._files):
            return True
        texts = (_PLAIN_LOCAL_SOURCE.sub(b"", data) for files in self._files.values() for data in files.values())
        calls = ((key, *call) for key, at in self.modules.items() for call in self._facts[at].calls.items())
        unfollowed = (call for key, name, call in calls if f"{key}.{name}".lstrip(".") not in self.modules)
        return could_climb(texts) or any(".." in (literal(call.get("source")) or "") for call in unfollowed)

    def names_its_path(self, directory: Path) -> bool:
        return any(b"path.module" in data for data in self._files[directory].values())


def _local_modules(
    key: str, directory: Path, checkout: Path, engine: EngineName, callers: tuple[Path, ...]
) -> Iterator[tuple[str, Path]]:
    yield key, directory
    callers = (*callers, directory.resolve())
    for name, arguments in declarations(_files(directory, engine), engine).calls.items():
        if (source := literal(arguments.get("source"))) and source.startswith(("./", "../")):
            called = Path(os.path.normpath(callers[-1] / source))
            if called.is_dir() and called.resolve().is_relative_to(checkout) and called.resolve() not in callers:
                yield from _local_modules(f"{key}.{name}".lstrip("."), called, checkout, engine, callers)


def _files(directory: Path, engine: EngineName) -> dict[str, bytes]:
    names = configuration_files((path.name for path in directory.glob("*")), engine)
    return {name: read_regular(directory / name, follow=True) or b"" for name in names}
