"""Works out Terragrunt's expressions, and notes the files that they read. Nothing is run: a command gives UNKNOWN."""

import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ghapp.model.errors import PlanpostError
from ghapp.repo import document
from ghapp.repo.git.tree import TooLarge, join, parent
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.syntax import EITHER, LIST, OBJECT, Expression, Form, walk
from ghapp.repo.hcl.values import REPOSITORY, UNKNOWN, Scope, Value, text
from ghapp.repo.terragrunt.files import STACK_FILE, UNIT_FILES, File, Files, absolute, located

_MOST_NESTED = 20
_READERS = frozenset({"read_terragrunt_config", "read_tfvars_file", "sops_decrypt_file", "mark_as_read"})
_SCRIPTS = ("execute", "arguments", "required_var_files", "optional_var_files")
_NO_INPUT = ("config_path", "paths", "source", "mock_outputs", "working_dir", "download_dir")


@dataclass
class Reads:
    """What evaluating some files came across."""

    paths: set[str] = field(default_factory=set)  # may be partly UNKNOWN, and need not exist
    directories: set[str] = field(default_factory=set)  # named in strings
    configurations: dict[str, "Evaluation"] = field(default_factory=dict)
    uses_unit: bool = False  # so it must be evaluated again for the next unit

    def include(self, other: "Reads") -> None:
        self.paths |= other.paths
        self.directories |= other.directories
        self.configurations |= other.configurations
        self.uses_unit |= other.uses_unit


@dataclass
class Context:
    """What all files share while they are evaluated for one unit."""

    files: Files
    unit: str
    env: Mapping[str, str]
    shared: dict[str, tuple[Value, Reads]]  # what `read_terragrunt_config` gave other units with this `env`
    open: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Evaluation(Scope):
    """One file. `directory` is the unit's for the unit's own file and its includes, and otherwise the file's."""

    context: Context
    path: str
    file: File
    reads: Reads
    given: Value = UNKNOWN  # a stack's `values`
    includes: dict[str, "Evaluation"] = field(default_factory=dict)
    includes_unknown: bool = False  # a file whose path cannot be told, and which could say anything
    missing_includes: list[str] = field(default_factory=list)

    def scan(self) -> None:
        """Evaluates whatever reads a file, wherever it stands."""
        self.reads.paths.add(self.path)
        self.reads.configurations[self.path] = self
        written = (self.value(each) for name, each in self.file.expressions if name == "working_dir")
        hooks_run_in = [path for each in written if (path := located(self.directory, text(each)))]
        for name, expression in self.file.expressions:
            for part in walk(expression):
                if isinstance(part, Form) and part.parts and (part.kind in _READERS or hcl.is_file_call(part)):
                    self.values(part)
                elif isinstance(part, Form) and part.kind in ("run_cmd", "find_in_parent_folders"):
                    self._mention(part.parts if part.kind == "run_cmd" else [part], script=part.kind == "run_cmd")
                elif isinstance(part, Form) and part.kind == "mark_glob_as_read":
                    self.read(part.parts[-1:], wild=True)
            if name == "contents":  # code that is generated reads files in its turn
                self._mention([expression], script=False)
            elif name not in _NO_INPUT:
                others = [each for each in hooks_run_in if name == "execute" and UNKNOWN not in each]
                self._mention(hcl.path_like(expression), name in _SCRIPTS, others)

    def exposed(self, depth: int = 0) -> dict[str, Value]:
        shown: dict[str, Value] = {name: self._one(each, depth) for name, each in self.file.attributes.items()}
        for kind, _, arguments in self.file.blocks:
            if kind in ("terraform", "remote_state"):
                shown[kind] = {name: self._one(each, depth) for name, each in arguments.items()}
        return shown | {"locals": {name: _only(self._reference("local", name, depth)) for name in self.facts.locals}}

    def _one(self, expression: Expression, depth: int) -> Value:
        return _only(self.values(expression, depth))

    def _reference(self, owner: str, key: str, depth: int) -> list[Value]:
        if owner == "values":
            return [self.given.get(key, UNKNOWN) if isinstance(self.given, dict) else UNKNOWN]
        if owner == "include" and (include := self.includes.get(key) or self.includes.get("")):
            if (owner, key) not in self.known:
                whole = include.exposed(depth)
                self.known[owner, key] = [whole if key in self.includes else whole.get(key, UNKNOWN)]
            return self.known[owner, key]
        return super()._reference(owner, key, depth) if owner == "local" else []

    def _choices(self, form: Form, depth: int) -> Iterable[Value]:
        """Unlike a module's, these objects are large, so each member is narrowed to one value."""
        kind, parts = form.kind, form.parts
        if kind == OBJECT:
            members = [self._one(part, depth) for part in parts]
            return [dict(zip(map(text, members[::2]), members[1::2], strict=True))]
        if kind == LIST:
            return [[self._one(part, depth) for part in parts]]
        if kind == EITHER and (condition := self._one(parts[0], depth)) in ("true", "false"):
            return self.values(parts[1 if condition == "true" else -1], depth)
        if kind == "try" and parts and UNKNOWN not in (first := self.values(parts[0], depth)):
            return first
        if kind in ("merge", "deep_merge"):
            return [merged(self._one(part, depth) for part in parts)]
        if parts and (kind in _READERS or hcl.is_file_call(form)):
            return list(self._contents(form, depth))
        if function := getattr(self, f"_call_{kind}", None):
            try:
                return list(function(*(text(self._one(part, depth)) for part in parts)))
            except TypeError:
                return ()
        return super()._choices(form, depth)

    def _contents(self, form: Form, depth: int) -> Iterator[Value]:
        if form.kind == "fileset":
            self.read([Form("join", ("/", Form(LIST, form.parts)))], wild=True)
            return
        if form.kind == "mark_as_read":
            yield from self.values(form.parts[0], depth)
        for path in self.read(form.parts[:1]):
            if form.kind == "read_terragrunt_config":
                yield from self._configuration(path, form, depth)
            elif form.kind in ("file", "read_tfvars_file") and path and self.context.files.is_file(path):
                yield self._text(path, form.kind == "read_tfvars_file")
            elif form.kind != "mark_as_read":
                yield UNKNOWN

    def read(self, expressions: Iterable[Expression], wild: bool = False) -> list[str | None]:
        """Terragrunt takes some relative paths from the unit and others from the file, so both count."""
        found = []
        for written in (each for expression in expressions for each in self.strings(expression)):
            pattern = hcl.WILDCARD.sub(UNKNOWN, written) if wild else written
            paths = [path for each in (self.directory, parent(self.path)) if (path := located(each, pattern))]
            self.reads.paths.update(paths)
            found.append(next(filter(self.context.files.is_file, paths), paths[0] if paths else None))
        return found

    def _mention(self, expressions: Iterable[Expression], script: bool, elsewhere: Sequence[str] = ()) -> None:
        """Only what exists counts. A string that is merely a name may well equal that of a directory."""
        for value in (each for expression in expressions for each in self.strings(expression)):
            for word in hcl.WORD.findall(value):
                is_anchored = word.startswith((REPOSITORY, "./", "../"))
                if is_anchored or (script and UNKNOWN not in word):
                    paths = {path for start in (self.directory, *elsewhere) if (path := located(start, word))}
                    self.reads.paths |= paths
                    self.reads.directories |= paths

    def _text(self, path: str, is_variables: bool) -> Value:
        files = self.context.files
        real = files.resolve(path).path or path
        if not is_variables:
            return next(files.tree.texts([real]), UNKNOWN)
        try:
            assigned = files.tree.parsed(real, hcl.values_parser_for(path))
        except TooLarge:
            return UNKNOWN
        return json.dumps({name: self.value(each) for name, each in assigned.items()})

    def _configuration(self, path: str | None, form: Form, depth: int) -> list[Value]:
        context, files = self.context, self.context.files
        if path and UNKNOWN in path:
            for each in files.fitting(path)[:_MOST_NESTED]:  # for what those read in turn
                self._configuration(each if each.endswith(".hcl") else None, form, depth)
            return [UNKNOWN]
        path = path and (path if files.is_file(path) else files.unit_file(path))
        if not path or path in context.open or len(context.open) > _MOST_NESTED:
            return self.values(form.parts[1], depth) if len(form.parts) > 1 and not path else [UNKNOWN]
        if not (known := context.shared.get(path)):
            context.open.append(path)
            other = evaluate(context, path, reads := Reads())
            known = exposed_with_includes(other), reads
            context.open.pop()
            if not reads.uses_unit:
                context.shared[path] = known
        self.reads.include(known[1])
        return [known[0]]

    def _include_directory(self, name: str | None) -> str:
        if parent(self.path) != self.directory or not self.includes:
            return parent(self.path)
        return parent((self.includes.get(name or "") or next(iter(self.includes.values()))).path)

    def _call_find_in_parent_folders(self, name: str = UNIT_FILES[-1], *fallback: str) -> Iterator[Value]:
        files, directory = self.context.files, self.directory
        while directory != ".":
            path = located(directory := parent(directory), name)
            if path and UNKNOWN in path:
                yield absolute(path)
            elif path and (files.is_file(path) or files.resolve(path).path in files.tree.directories):
                yield absolute(path)
                return
        # Where there is none the call fails, which a path to nothing says better than UNKNOWN would.
        yield from fallback or ([] if UNKNOWN in name else [absolute(name)])

    def _call_get_env(self, name: str, *default: str) -> list[Value]:
        return [self.context.env[name]] if name in self.context.env else [*default, UNKNOWN]

    def _call_get_terragrunt_dir(self) -> list[Value]:
        return [absolute(self.directory)]

    def _call_get_original_terragrunt_dir(self) -> list[Value]:
        self.reads.uses_unit = True
        return [absolute(self.context.unit)]

    def _call_get_parent_terragrunt_dir(self, name: str | None = None) -> list[Value]:
        return [absolute(self._include_directory(name))]

    def _call_get_repo_root(self) -> list[Value]:
        return [REPOSITORY]

    def _call_get_path_from_repo_root(self) -> list[Value]:
        return [self.directory]

    def _call_get_path_to_repo_root(self) -> list[Value]:
        return [_relative(".", self.directory)]

    def _call_path_relative_to_include(self, name: str | None = None) -> list[Value]:
        return [_relative(self.directory, self._include_directory(name))]

    def _call_path_relative_from_include(self, name: str | None = None) -> list[Value]:
        return [_relative(self._include_directory(name), self.directory)]

    def _call_jsondecode(self, content: str) -> list[Value]:
        return [_decoded(json.loads, content)]

    def _call_yamldecode(self, content: str) -> list[Value]:
        return [_decoded(lambda each: document.read(each.encode(), ""), content)]

    def _call_split(self, separator: str, joined: str) -> list[Value]:
        return [list(joined.split(separator))] if separator and UNKNOWN not in separator + joined else []

    def _call_replace(self, whole: str, old: str, new: str) -> list[Value]:
        is_pattern = len(old) > 1 and old[0] == old[-1] == "/"
        # The checkout's own path is not known, so nothing can be replaced in it but the whole of it.
        is_sure = not (is_pattern or UNKNOWN in whole + old or (REPOSITORY in whole and REPOSITORY not in old))
        return [whole.replace(old, new)] if is_sure else []


def evaluate(context: Context, path: str, reads: Reads, given: Value = UNKNOWN) -> Evaluation:
    """A file and those that it includes."""
    opened = partial(_opened, context, parent(path), reads, given)
    own, possible = opened(path), list[Evaluation]()
    for name, arguments in own.file.of("include"):
        paths = opened(path).read([arguments.get("path", UNKNOWN)])
        if len(paths) == 1 and paths[0] and context.files.is_file(paths[0]):
            own.includes[name] = opened(paths[0])
            continue
        if len(paths) == 1 and paths[0] and UNKNOWN not in paths[0] and context.files.is_certain(paths[0]):
            own.missing_includes.append(paths[0])
            continue
        own.includes_unknown = True
        for each in (file for pattern in filter(None, paths) for file in context.files.fitting(pattern)):
            if each.endswith(".hcl") and len(possible) < _MOST_NESTED and posixpath.basename(each) not in UNIT_FILES:
                possible.append(opened(each))
    for evaluation in (*own.includes.values(), *possible, own):
        evaluation.scan()
    return own


def read_all_above(context: Context, reads: Reads) -> None:
    """A unit that is downloaded could include or read whatever stands in the directories above it."""
    directory = context.unit
    while directory != ".":
        for name in context.files.tree.directories.get(directory := parent(directory), ()):
            if name.endswith(".hcl") and name != STACK_FILE:
                _opened(context, context.unit, reads, UNKNOWN, join(directory, name)).scan()
            elif name.endswith((".yaml", ".yml", ".json", ".tfvars")) and name[0] != "." and name != "planpost.yml":
                reads.paths.add(join(directory, name))


def _opened(context: Context, directory: str, reads: Reads, given: Value, path: str) -> Evaluation:
    file = context.files.parsed(path)
    facts = hcl.Facts(locals=file.locals)
    return Evaluation(
        facts=facts,
        directory=directory,
        root=directory,
        workspace=UNKNOWN,
        context=context,
        path=path,
        file=file,
        reads=reads,
        given=given,
    )


def exposed_with_includes(own: Evaluation) -> Value:
    layers = [each.exposed() for each in (*own.includes.values(), own)]
    inputs = merged(layer.get("inputs", {}) for layer in layers)
    return {name: value for layer in layers for name, value in layer.items()} | {"inputs": inputs}


def merged(maps: Iterable[Value]) -> dict[str, Value]:
    """A map that is not known could override anything before it, and leaves the key UNKNOWN to say so."""
    found: dict[str, Value] = {}
    for each in maps:
        if not isinstance(each, dict) or UNKNOWN in each:
            found = dict.fromkeys([*found, UNKNOWN], UNKNOWN)
        found |= each if isinstance(each, dict) else {}
    return found


def _only(values: list[Value]) -> Value:
    return values[0] if all(each == values[0] for each in values) else UNKNOWN


def _relative(path: str, start: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{start}")


def _decoded(decode: Callable[[str], Any], content: str) -> Value:
    try:
        return UNKNOWN if UNKNOWN in content else as_value(decode(content))
    except (ValueError, PlanpostError, RecursionError):
        return UNKNOWN


def as_value(data: Any) -> Value:
    if isinstance(data, dict):
        return {key: as_value(each) for key, each in data.items()}
    if isinstance(data, list):
        return list(map(as_value, data))
    return data if isinstance(data, str) else UNKNOWN if data is None else json.dumps(data)
