"""The modules in one tree, and the calls between them."""

from collections.abc import Iterator
from typing import NamedTuple

from ghapp.model.settings import EngineName
from ghapp.repo.git.tree import Resolved, TooLarge, Tree, join
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.facts import Facts
from ghapp.repo.hcl.values import UNKNOWN, Scope


class Module(NamedTuple):
    facts: Facts
    files: dict[str, Resolved]  # its configuration files, by name
    unreadable: tuple[str, ...]  # those past a limit


class Call(NamedTuple):
    name: str
    source: str
    target: Resolved


class Modules:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._loaded: dict[tuple[str, tuple[str, ...], EngineName | None], Module] = {}
        self._by_engine: dict[tuple[str, EngineName | None], Module] = {}

    def at(self, directory: str, engine: EngineName | None = None) -> Module:
        if (directory, engine) not in self._by_engine:
            names = (
                name for name in self.tree.directories.get(directory, ()) if join(directory, name) in self.tree.modes
            )
            files = tuple(hcl.configuration_files(names, engine))
            key = directory, files, engine if any(".tofu" in name for name in files) else None
            if key not in self._loaded:
                self._loaded[key] = self._load(*key)
            self._by_engine[directory, engine] = self._loaded[key]
        return self._by_engine[directory, engine]

    def local_calls(self, scope: Scope) -> Iterator[Call]:
        for name, arguments in scope.facts.calls.items():
            for source in scope.strings(arguments.get("source", UNKNOWN)):
                path = source.replace("\\", "/")
                if path.startswith(("./", "../", "/")) or path in (".", ".."):
                    yield Call(name, source, self.tree.resolve(path if path[0] == "/" else join(scope.directory, path)))

    def _load(self, directory: str, names: tuple[str, ...], engine: EngineName | None) -> Module:
        files = {name: self.tree.resolve(join(directory, name)) for name in names}
        parsed: dict[str, Facts] = {}
        for name, file in files.items():
            if file.path and self.tree.is_file(file.path):
                try:
                    parsed[name] = self.tree.parsed(file.path, hcl.parser_for(name))
                except TooLarge:
                    parsed[name] = Facts(incomplete=True)
        unreadable = tuple(join(directory, name) for name, facts in parsed.items() if facts.incomplete)
        return Module(hcl.merge(parsed, engine), files, unreadable)
