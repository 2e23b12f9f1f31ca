"""The units of one tree: directories with a terragrunt.hcl, and those that a terragrunt.stack.hcl generates."""

import dataclasses
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ghapp.repo.git.tree import Tree, is_generated, join, parent
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.values import UNKNOWN, Value, text
from ghapp.repo.terragrunt.configuration import Configuration
from ghapp.repo.terragrunt.evaluation import Context, Reads, evaluate, read_all_above
from ghapp.repo.terragrunt.files import STACK_DIRECTORY, STACK_FILE, UNIT_FILES, VALUES_FILE, Files, located

_MOST_NESTED = 10
_MOST_GENERATED = 10_000


@dataclass(frozen=True)
class Generated:
    """A directory that a stack generates."""

    stack: str  # the directory of the outermost stack, which is in the repository
    source: str
    values: Value
    reads: Reads  # of the stack files that lead to it
    is_stack: bool
    unplaced: bool = False  # only Terragrunt can tell its path


def short_name(path: str) -> str:
    return path.replace(f"{STACK_DIRECTORY}/", "")


class Units:
    def __init__(self, tree: Tree, env: Mapping[str, str] = {}) -> None:
        """`env` is what planpost.yml sets for every component."""
        self.files, self._env = Files(tree), env
        self.generated: dict[str, Generated] = {}
        self._shared: dict[object, dict[str, tuple[Value, Reads]]] = {}
        self._configurations: dict[object, Configuration] = {}
        named = (path for path in tree.modes if path.endswith((*UNIT_FILES, STACK_FILE)) and not is_generated(path))
        self._written = [path for path in named if posixpath.basename(path) in (*UNIT_FILES, STACK_FILE)]
        for directory in (parent(path) for path in self._written if path.endswith(STACK_FILE)):
            if not self.files.awaits_values(join(directory, STACK_FILE)):
                self._generate(directory, directory, self._own_values(directory), Reads(), 0)
        # A stack that another takes as its source is a template, whatever it could generate by itself.
        sources = set(self.files.copies.values())
        self.generated = {path: each for path, each in self.generated.items() if each.stack not in sources}

    @cached_property
    def paths(self) -> frozenset[str]:
        """Not a file that those below it include, a stack's source, or one with nothing to run."""
        sources = set(self.files.copies.values())
        files = (path for path in self._written if not path.endswith(STACK_FILE) and not self.files.awaits_values(path))
        written = {parent(path) for path in files} - sources
        generated = {path for path, each in self.generated.items() if not (each.is_stack and self.files.copies[path])}
        found = {path: each for path in written | generated if (each := self.at(path))}
        includes = ((path, each.path) for path, unit in found.items() for each in unit.layers[:-1])
        parents = {file for path, file in includes if path.startswith(join(parent(file), ""))}
        left = (path for path in found if self.files.unit_file(path) not in parents)
        return frozenset(path for path in left if path in generated or self._runs(found[path]))

    @cached_property
    def modules(self) -> frozenset[str]:
        """The directories whose configuration is run by some other unit."""
        units = (unit for path in self.paths if (unit := self.at(path)))
        sources = {each for unit in units for each in unit.modules if each != unit.directory}
        return frozenset(sources | {each for each in self.files.copies.values() if each})

    def at(self, path: str, env: Mapping[str, str] | None = None) -> Configuration | None:
        if not self._written:
            return None
        env = self._env if env is None else env
        variables = tuple(sorted(env.items()))
        file, origin = self.files.unit_file(path), self.origin(path)
        if (path, variables) not in self._configurations and (file or origin):
            context = Context(self.files, path, env, self._shared.setdefault(variables, {}))
            reads, values = Reads(), origin.values if origin else self._own_values(path)
            reads.include(origin.reads if origin else Reads())
            own = evaluate(context, file, reads, values) if file else None
            if origin and not file:
                read_all_above(context, reads)
            self._configurations[path, variables] = Configuration(self.files, path, own, reads)
        return self._configurations.get((path, variables))

    def origin(self, path: str) -> Generated | None:
        """The units of a downloaded stack exist once an entry names them."""
        if path in self.generated or STACK_DIRECTORY not in path:
            return self.generated.get(path)
        around = (
            each for at, each in self.generated.items() if path.startswith(f"{at}/") and not self.files.copies[at]
        )
        return next((dataclasses.replace(each, is_stack=False) for each in around), None)

    def _runs(self, unit: Configuration) -> bool:
        if unit.own and unit.missing_includes and self.files.awaits_values(unit.own.path, or_takes=True):
            return False  # a template, which finds its include only where a stack puts it
        own = hcl.configuration_files(self.files.tree.directories.get(unit.directory, ()), None)
        has_below = any(
            path.startswith(join(unit.directory, "")) and parent(path) != unit.directory for path in self._written
        )
        is_given_code = unit.blocks("generate") or unit.layers[1:] or unit.missing_includes
        return bool(own or unit.sources or unit.damaged or (not has_below and is_given_code))

    def _own_values(self, directory: str) -> Value:
        if not self.files.is_file(path := join(directory, VALUES_FILE)):
            return UNKNOWN
        return evaluate(Context(self.files, directory, self._env, {}), path, Reads()).exposed()

    def _generate(self, stack: str, directory: str, values: Value, outer: Reads, depth: int) -> None:
        reads = Reads()
        reads.include(outer)
        own = evaluate(Context(self.files, directory, self._env, {}), join(directory, STACK_FILE), reads, values)
        reads.paths.add(join(directory, VALUES_FILE))
        blocks = [(layer, *each) for layer in (*own.includes.values(), own) for each in layer.file.blocks]
        if own.file.damaged:
            self.files.copies[join(directory, STACK_DIRECTORY)] = None
            self.generated[join(directory, STACK_DIRECTORY)] = Generated(stack, "", UNKNOWN, reads, False, True)
        for layer, kind, name, arguments in blocks:
            if kind in ("unit", "stack") and len(self.generated) < _MOST_GENERATED:
                source, path, beside, given = (
                    layer.value(arguments.get(key, UNKNOWN))
                    for key in ("source", "path", "no_dot_terragrunt_stack", "values")
                )
                home = directory if beside == "true" else join(directory, STACK_DIRECTORY)
                place = None if UNKNOWN in text(path) else located(home, text(path))
                unplaced, place = place is None, place or join(home, name)
                local = self._directory(directory, text(source))
                self.files.copies[place] = local
                self.generated[place] = Generated(stack, text(source), given, reads, kind == "stack", unplaced)
                if kind == "stack" and local and depth < _MOST_NESTED:
                    self._generate(stack, place, given, reads, depth + 1)

    def _directory(self, start: str, source: str) -> str | None:
        path = located(start, source)
        real = self.files.resolve(path).path if path and UNKNOWN not in path else None
        return real if real in self.files.tree.directories else None
