"""The repository files that one root reads."""

import posixpath
import re
from collections.abc import Container, Iterator

from ghapp.model.globs import fixed_prefix, path_matches
from ghapp.repo.git.tree import SYMLINK, Resolved, TooLarge, Tree, join, parent
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.syntax import Form
from ghapp.repo.hcl.values import REPOSITORY, UNKNOWN, Scope

_PROSE = re.compile(r"(?i)(readme|changelog|licen[cs]e|contributing|codeowners)(\.\w+)?|planpost\.yml")
_PLACEHOLDER = re.compile(r"\{\{[^{}]*\}\}")  # of a template that some other program fills in
_FILE_NAME = re.compile(r"/([\w.-]+\.\w+)$")
_STATE = re.compile(r".*\.tfstate(\.backup|\.lock\.info)?")


def is_prose(path: str) -> bool:
    return bool(_PROSE.fullmatch(posixpath.basename(path)))


class Inputs:
    """Collects them. The engine resolves every relative path from the root, whichever module holds it."""

    def __init__(self, tree: Tree, root: str, foreign: Container[str] = ()) -> None:
        """`foreign` are the files of the root's other environments, which count only where they are named."""
        self._foreign = foreign
        self.files: set[str] = set()
        self.escapes: list[str] = []  # paths that certainly leave the repository
        self.oversized: list[str] = []
        self._tree = tree
        self._root = root
        self._taken: set[str] = set()
        # A directory in a local or a variable counts only if some path could not be traced back to its start.
        self._named_directories: list[tuple[Resolved, str]] = []
        self._lost_a_path = False

    def add(self, found: Resolved, written: str | None = None) -> str | None:
        """Adds a file and the links that lead to it. With `written`, leaving the repository is an error."""
        self.files.update(found.links)
        if found.path is None and written is not None:
            self.escapes.append(found.links[-1] if found.links else written)
        elif found.path in self._tree.modes:
            self.files.add(found.path)
        return found.path if self._tree.is_file(found.path) else None

    def add_file(self, path: str) -> str | None:
        """`path` is from the root. Gives the real path, if it is a file."""
        return self.add(self._tree.resolve(path if path.startswith("/") else join(self._root, path)), path)

    def values_in(self, file: str, name: str) -> hcl.Arguments:
        """What a variable or backend file assigns. Its syntax goes by `name`, which may be a link's."""
        try:
            return self._tree.parsed(file, hcl.values_parser_for(name))
        except TooLarge:
            self.oversized.append(file)
            return {}

    def add_pattern(self, pattern: str) -> None:
        """A glob from the repository root. A directory stands for everything in it."""
        prefix = fixed_prefix(pattern)
        start = self._tree.resolve(prefix)
        self.add(start, pattern)
        if start.path is not None:
            offset = 0 if start.path == "." else len(start.path)
            for path in self._tree.under(start.path):
                if path_matches(f"{pattern}/**", f"{prefix}/{path[offset:]}"):
                    self.add_whole(self._tree.resolve(path))

    def add_modules(self, caller: str, source: str) -> None:
        """Any module that a source could name, when only the engine can work it out."""
        self._add_computed(f"{REPOSITORY}/{caller}/{source}")

    def add_reads(self, scope: Scope, unsure: Scope) -> None:
        """`unsure` is the same module with the root's variables unknown, since the environment may set them."""
        for call in scope.facts.file_calls:
            self._add_call(call, unsure, certain=True)
            self._add_call(call, scope, certain=False)
        assigned = () if scope.caller else scope.arguments.values()
        in_variable_files = (hcl.Mention(each, False, False) for value in assigned for each in hcl.path_like(value))
        for mention in (*scope.facts.mentions, *in_variable_files):
            for value in scope.strings(mention.expression):
                for word in [value] if mention.is_path else hcl.WORD.findall(_PLACEHOLDER.sub("*", value)):
                    self._add_mention(word, mention)

    def finish(self) -> tuple[str, ...]:
        """State and ignored files are left out: they differ between checkouts, and may hold secrets."""
        if self._lost_a_path:
            for found, name in self._named_directories:
                if found.path != "." and not f"{self._root}/".startswith(f"{found.path}/"):
                    self._add_named(found, name)
        files = self.files - self._tree.ignored
        return tuple(sorted(path for path in files if not _STATE.fullmatch(path) and "/.terraform/" not in f"/{path}"))

    def _add_call(self, call: Form, scope: Scope, certain: bool) -> None:
        paths = scope.strings(call.parts[0])
        if call.kind == "fileset":
            patterns = scope.strings(call.parts[-1])
            paths = [f"{path}/{hcl.WILDCARD.sub(UNKNOWN, pattern)}" for path in paths for pattern in patterns]
        for path in paths:
            if UNKNOWN in path:
                self._add_computed(path)
            elif found := self._locate(path):
                required = bool(found.links) or (certain and len(paths) == 1 and call.kind != "fileexists")
                is_new = found.path not in self.files
                file = self.add(found, path.replace(REPOSITORY, "") if required else None)
                if file and is_new and call.kind == "templatefile":
                    self._add_template(file, scope)

    def _add_template(self, file: str, scope: Scope) -> None:
        try:
            calls = self._tree.parsed(file, hcl.template_file_calls)
        except TooLarge:
            self._add_computed(UNKNOWN)
            return
        for call in calls:
            self._add_call(call, scope, certain=False)

    def _add_mention(self, word: str, mention: hcl.Mention) -> None:
        """Only what exists counts, and a bare word is taken for a directory only in an argument that holds paths."""
        ending, word = _FILE_NAME.search(word), hcl.WILDCARD.sub(UNKNOWN, word)
        start, computed, _ = word.partition(UNKNOWN)
        name = ending[1] if computed and ending else ""
        self._lost_a_path |= mention.is_path and word.startswith(UNKNOWN)
        start = start[: start.rfind("/") + 1] if computed else start
        found = self._locate(start) if start else None
        if found and found.path in self._tree.modes:
            self.add(found)
        elif found and found.path in self._tree.directories and (mention.is_path or "/" in start):
            if mention.consumed:
                self._add_named(found, name)
            else:
                self._named_directories.append((found, name))

    def _add_named(self, directory: Resolved, name: str) -> None:
        """Whatever has this name below it. With no name, everything."""
        if not (name and directory.path):
            self.add_whole(directory)
            return
        self.add(directory)
        for path in self._content(directory.path):
            if f"/{name}/" in f"/{path}/":
                self.add_whole(self._tree.resolve(path))
            elif (
                self._tree.modes[path] == SYMLINK
                and (target := self._tree.resolve(path)).path in self._tree.directories
            ):
                self.add_whole(target)

    def _add_computed(self, path: str) -> None:
        start = path.partition(UNKNOWN)[0]
        self._lost_a_path |= not start
        if found := self._locate(start[: start.rfind("/") + 1]):
            self.add_whole(found)

    def add_whole(self, found: Resolved) -> None:
        pending = [found]
        while pending:
            found = pending.pop()
            self.add(found)
            if found.path in self._tree.directories and found.path and found.path not in self._taken:
                self._taken.add(found.path)
                for path in self._content(found.path):
                    if self._tree.modes[path] == SYMLINK:
                        pending.append(self._tree.resolve(path))
                    else:
                        self.files.add(path)

    def _content(self, directory: str) -> Iterator[str]:
        """A computed path that starts in a module's directory is not after the README beside the code."""
        for path in self._tree.under(directory):
            is_about_code = is_prose(path) and hcl.configuration_files(self._tree.directories[parent(path)], None)
            if not (is_about_code or path in self._foreign):
                yield path

    def _locate(self, path: str) -> Resolved | None:
        """None for an absolute path, which is the machine's and not the repository's."""
        if path.startswith(REPOSITORY):
            return self._tree.resolve(f".{path.removeprefix(REPOSITORY)}")
        return None if path.startswith(("/", "~")) else self._tree.resolve(join(self._root, path))
