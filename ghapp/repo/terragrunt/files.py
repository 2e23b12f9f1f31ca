"""Terragrunt's files, and where they would stand once its stacks were generated."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from ghapp.repo.git.tree import SUBMODULE, Resolved, TooLarge, Tree, join, parent
from ghapp.repo.hcl.blocks import Block, parse_hcl, parse_json
from ghapp.repo.hcl.facts import Arguments, arguments_of
from ghapp.repo.hcl.syntax import Expression, Form, Name, walk
from ghapp.repo.hcl.values import REPOSITORY, UNKNOWN, matcher

UNIT_FILES = ("terragrunt.hcl.json", "terragrunt.hcl")  # in Terragrunt's order of preference
STACK_FILE = "terragrunt.stack.hcl"
VALUES_FILE = "terragrunt.values.hcl"
STACK_DIRECTORY = ".terragrunt-stack"

_LABELLED = ("include", "dependency", "generate", "feature")


class File(NamedTuple):
    attributes: Arguments
    blocks: list[tuple[str, str, Arguments]]  # type, label and arguments
    expressions: list[tuple[str, Expression]]  # every argument at any depth, by name
    code: str  # those arguments as they are written
    lines: dict[str, int]  # of the top-level arguments
    damaged: bool = False

    def of(self, kind: str) -> list[tuple[str, Arguments]]:
        return [(label, arguments) for each, label, arguments in self.blocks if each == kind]

    @property
    def locals(self) -> Arguments:
        return {name: value for _, arguments in self.of("locals") for name, value in arguments.items()}


_UNREADABLE = File({}, [], [], "", {}, damaged=True)


class Files:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.copies: dict[str, str | None] = {}  # each generated directory's source; None if that is downloaded
        self._matches: dict[str, list[str]] = {}

    def resolve(self, path: str) -> Resolved:
        """`path` is normal, and from the top of the repository."""
        directory = path
        while directory != "." and self.copies:
            if directory in self.copies:
                source = self.copies[directory]
                return self.tree.resolve(source + path[len(directory) :]) if source else Resolved(path)
            directory = parent(directory)
        return self.tree.resolve(path)

    def is_file(self, path: str) -> bool:
        return self.tree.is_file(self.resolve(path).path)

    def is_certain(self, path: str) -> bool:
        """Whether a file that is not seen here is really absent, and not in a submodule or a download."""
        directory = self.resolve(path).path
        while directory and directory != ".":
            if self.tree.modes.get(directory) == SUBMODULE or self.copies.get(directory, "") is None:
                return False
            directory = parent(directory)
        return directory is not None

    def unit_file(self, directory: str) -> str | None:
        candidates = (posixpath.normpath(f"{directory}/{name}") for name in UNIT_FILES)
        return next(filter(self.is_file, candidates), None)

    def parsed(self, path: str) -> File:
        real = self.resolve(path).path
        try:
            return self.tree.parsed(real, _json if path.endswith(".json") else _native) if real else _UNREADABLE
        except (TooLarge, RecursionError):
            return _UNREADABLE

    def awaits_values(self, path: str, *, or_takes: bool = False) -> bool:
        """Whether it cannot run unless a stack gives it `values`. With `or_takes`, also where it has defaults."""
        parts = [part for _, expression in self.parsed(path).expressions for part in walk(expression)]
        tries = (part for part in parts if isinstance(part, Form) and part.kind in ("try", "can") and not or_takes)
        tried = {id(part) for each in tries for part in walk(each)}
        is_needed = any(part == Name("values") and id(part) not in tried for part in parts)
        return is_needed and not self.is_file(join(parent(path), VALUES_FILE))

    def fitting(self, pattern: str) -> list[str]:
        """The files that a partly unknown path could name."""
        if pattern not in self._matches:
            self._matches[pattern] = list(filter(matcher(pattern).match, self.tree.modes))
        return self._matches[pattern]


def located(directory: str, written: str) -> str | None:
    """From the top of the repository. None for a path that is the machine's, or that climbs out."""
    if UNKNOWN in written and (written.startswith(UNKNOWN) or ".." in written.partition(UNKNOWN)[2]):
        tail = written[1:].rpartition("..")[2] if ".." in written else written[1:]
        return UNKNOWN + tail.lstrip("/")
    path = posixpath.normpath(posixpath.join(REPOSITORY, directory, written))
    inside = f"{path}/".startswith(f"{REPOSITORY}/") and not written.startswith("~")
    return path[len(REPOSITORY) + 1 :] or "." if inside else None


def absolute(path: str) -> str:
    return posixpath.normpath(f"{REPOSITORY}/{path}")


def _native(data: bytes) -> File:
    file = parse_hcl(data)
    blocks = [(each.type, "".join(each.labels[:1]), arguments_of(each)) for each in file.blocks]
    return _file(file, blocks, damaged=file.damaged or b"\0" in data)


def _json(data: bytes) -> File:
    blocks = []
    for block in parse_json(data).blocks:
        if block.type in _LABELLED and "path" not in block.attributes:
            inner = ((name, parse_json(each.source, blocks=False)) for name, each in block.attributes.items())
            blocks += [(block.type, name, arguments_of(body)) for name, body in inner]
        elif block.type not in ("inputs", "remote_state"):
            blocks.append((block.type, "", arguments_of(block)))
    return _file(parse_json(data, blocks=False), blocks, damaged=False)


def _file(file: Block, blocks: list[tuple[str, str, Arguments]], damaged: bool) -> File:
    def everything(block: Block) -> Iterator[Block]:
        yield block
        for inner in block.blocks:
            yield from everything(inner)

    attributes = [each for block in everything(file) for each in block.attributes.items()]
    return File(
        {name: each.expression() for name, each in file.attributes.items()},
        blocks,
        [(name, each.expression()) for name, each in attributes],
        b"\n".join(each.source for _, each in attributes).decode(errors="replace"),
        {name: each.line() for name, each in file.attributes.items()},
        damaged,
    )
