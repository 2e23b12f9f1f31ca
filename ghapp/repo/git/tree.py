"""A repository's files, at a commit or on disk. Paths are from the repository root, which is "."."""

import hashlib
import os
import posixpath
import stat
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

from cachetools import LRUCache, cached

from ghapp.model.errors import PlanpostError
from ghapp.repo.git import command
from ghapp.repo.git.command import Blobs

REGULAR, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"
TERRAGRUNT_CACHE = ".terragrunt-cache-planpost"
GENERATED = frozenset(
    {".git", ".terraform", ".external_modules", ".venv", "node_modules"}
    | {".terragrunt-cache", ".terragrunt-stack", TERRAGRUNT_CACHE}
)
MAX_FILE_BYTES = 32 << 20
_MAX_LINKS = 40
_MAX_FILES_OUTSIDE_GIT = 200_000
_CACHED_SOURCE_BYTES = 64 << 20

T = TypeVar("T")


class TooLarge(PlanpostError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the most that Planpost reads. Split it.")


class Resolved(NamedTuple):
    path: str | None  # with no link left in it; None when it leaves the repository or loops. It need not exist.
    links: tuple[str, ...] = ()  # those followed on the way


def join(directory: str, name: str) -> str:
    return name if directory == "." else f"{directory}/{name}"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "."


def is_generated(path: str) -> bool:
    return not GENERATED.isdisjoint(path.split("/"))


class Tree(ABC):
    identity: str | None = None  # equal for trees with the same files; None when they can change

    def __init__(self, modes: dict[str, str], blobs: Blobs, ignored: Iterable[str] = ()) -> None:
        self.modes = modes  # every file, link and submodule, with Git's mode for it
        self.ignored = frozenset(ignored)  # files that the engine reads though Git would never commit them
        self._blobs = blobs

    @abstractmethod
    def blob_id(self, path: str) -> str: ...

    @abstractmethod
    def _content(self, path: str) -> bytes | None:
        """A file's bytes or a link's target; None past the size limit."""

    def batch(self) -> AbstractContextManager[None]:
        """Makes many reads cheap."""
        return self._blobs.batch()

    def read(self, path: str) -> bytes:
        """Follows links, but never out of the repository."""
        return self._bytes(self._existing(path))

    def parsed(self, path: str, parser: Callable[[bytes], T]) -> T:
        """`parser(self.read(path))`, remembered by content for all trees. Do not alter the result."""
        return self._parsed(self._existing(path), parser)

    def texts(self, paths: Iterable[str]) -> Iterator[str]:
        """The contents of those paths that are text files here."""
        with self.batch():
            for path in paths:
                if self.is_file(path) and (data := self._content(path)) is not None and b"\0" not in data:
                    yield data.decode("utf-8-sig", "replace")

    def lfs_pointers(self, paths: Iterable[str]) -> Iterator[str]:
        """The files of which Git holds only a pointer, so that the engine would read the pointer for the content."""
        for path in paths if self._uses_lfs else ():
            with suppress(TooLarge):
                if self.is_file(path) and self._parsed(path, _is_lfs_pointer):
                    yield path

    def unfetched(self, paths: Collection[str]) -> Iterator[str]:
        """The submodules and LFS files that the user has yet to fetch. Planpost fetches those of a commit itself."""
        return iter(())

    @cached_property
    def _uses_lfs(self) -> bool:
        return any("filter=lfs" in text for text in self.texts(p for p in self.modes if p.endswith(".gitattributes")))

    def is_file(self, path: str | None) -> bool:
        return path is not None and self.modes.get(path) in (REGULAR, EXECUTABLE)

    @cached_property
    def directories(self) -> dict[str, list[str]]:
        """The sorted names in each directory, those of subdirectories included."""
        names: dict[str, list[str]] = {".": []}
        for path in self.modes:
            while path != ".":
                directory = parent(path)
                known = directory in names
                names.setdefault(directory, []).append(path.rpartition("/")[2])
                path = "." if known else directory
        return {directory: sorted(each) for directory, each in names.items()}

    def under(self, directory: str) -> Iterator[str]:
        """Everything below a directory, without following links."""
        pending = [directory]
        while pending:
            directory = pending.pop()
            for path in (join(directory, name) for name in self.directories.get(directory, ())):
                if path in self.modes:
                    yield path
                else:
                    pending.append(path)

    def resolve(self, path: str) -> Resolved:
        """Where the operating system would arrive. A path into a submodule stops at the submodule."""
        if self.is_file(path):
            return Resolved(path)
        here, links, pending = ".", list[str](), path.split("/")[::-1]
        while pending and not path.startswith("/"):
            name = pending.pop()
            if name == ".." and here == ".":
                return Resolved(None, tuple(links))
            if name not in ("", "."):
                here = parent(here) if name == ".." else join(here, name)
            if self.modes.get(here) == SUBMODULE:
                break
            if self.modes.get(here) == SYMLINK:
                links.append(here)
                path = self._parsed(here, os.fsdecode) if len(links) <= _MAX_LINKS else "/"
                here = parent(here)
                pending += path.split("/")[::-1]
        return Resolved(None if path.startswith("/") else here, tuple(links))

    def _existing(self, path: str) -> str:
        real = self.resolve(path).path
        if real is None:
            raise PlanpostError(f"{path} leads outside the repository.")
        if not self.is_file(real):
            raise PlanpostError(f"{path} is not a file in the repository.")
        return real

    def _bytes(self, path: str) -> bytes:
        data = self._content(path)
        if data is None:
            raise TooLarge(path)
        return data

    def _parsed(self, path: str, parser: Callable[[bytes], T]) -> T:
        result: T = self._parsed_with_weight(path, parser)[0]
        return result

    @cached(
        LRUCache(_CACHED_SOURCE_BYTES, getsizeof=itemgetter(1)),
        key=lambda tree, path, parser: (tree.blob_id(path), parser),
        lock=threading.Lock(),
    )
    def _parsed_with_weight(self, path: str, parser: Callable[[bytes], T]) -> tuple[T, int]:
        data = self._bytes(path)
        return parser(data), len(data) + 1024


class CommittedTree(Tree):
    def __init__(self, listing: dict[str, tuple[str, str]], identity: str, blobs: Blobs) -> None:
        super().__init__({path: mode for path, (mode, _) in listing.items() if _is_plain(path)}, blobs)
        self._listing = listing
        self.identity = identity

    def blob_id(self, path: str) -> str:
        return self._listing[path][1]

    def _content(self, path: str) -> bytes | None:
        return self._blobs.read(self.blob_id(path), MAX_FILE_BYTES)


class WorkingTree(Tree):
    """The files on disk, uncommitted and untracked ones included. `root` need not be a Git repository."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._ids: dict[str, str] = {}
        modes: dict[str, str] = {}
        ignored: list[str] = []
        if (root / ".git").exists():
            for record in self._git_files("--stage"):
                details, _, path = record.partition("\t")
                modes[path], self._ids[path], _ = details.split()
            edited = [path for path in set(self._git_files("--modified")) if modes[path] != SUBMODULE]
            for path in edited:
                del modes[path], self._ids[path]
            ignored = self._git_files("--others", "--exclude-standard", "--ignored", "--directory")
            untracked = self._git_files("--others", "--exclude-standard", *(f"--exclude={name}" for name in GENERATED))
            on_disk = [*edited, *untracked, *ignored]
        else:
            on_disk = _walk(root)
        modes |= {path: mode for path in on_disk if (mode := _mode(root / path))}
        super().__init__({path: mode for path, mode in modes.items() if _is_plain(path)}, Blobs(root), ignored)

    def unfetched(self, paths: Collection[str]) -> Iterator[str]:
        yield from (path for path in paths if self.modes[path] == SUBMODULE and not any((self.root / path).glob("*")))
        for path in paths if self._uses_lfs else ():
            # Not through the cache of parsed files: a pointer and its content have one id here.
            if self.is_file(path) and _is_lfs_pointer(self._content(path) or b""):
                yield path

    def blob_id(self, path: str) -> str:
        if path not in self._ids:
            if self.modes[path] == SYMLINK:
                target = self._bytes(path)
                self._ids[path] = hashlib.sha1(b"blob %d\0%s" % (len(target), target)).hexdigest()
            else:
                self._ids[path] = _file_id(self.root / path)
        return self._ids[path]

    def _content(self, path: str) -> bytes | None:
        file = self.root / path
        try:
            if file.is_symlink():
                return os.fsencode(file.readlink())
            return file.read_bytes() if file.stat().st_size <= MAX_FILE_BYTES else None
        except FileNotFoundError:  # outside a sparse checkout
            return self._blobs.read(self.blob_id(path), MAX_FILE_BYTES)
        except OSError as error:
            raise PlanpostError(f"Cannot read {file}: {error.strerror}.") from error

    def _git_files(self, *options: str) -> list[str]:
        return os.fsdecode(command.run(self.root, "ls-files", "-z", *options).stdout).split("\0")[:-1]


def _is_lfs_pointer(data: bytes) -> bool:
    return data.startswith(b"version https://git-lfs.")


def _is_plain(path: str) -> bool:
    """A name that is not UTF-8 cannot be written in HCL or shown in a report."""
    return (path.isascii() or path == path.encode(errors="replace").decode()) and path == posixpath.normpath(path)


def _file_id(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: hashlib.sha1(b"blob %d\0" % file.stat().st_size)).hexdigest()
    except OSError as error:
        raise PlanpostError(f"Cannot read {file}: {error.strerror}.") from error


def _mode(file: Path) -> str | None:
    try:
        mode = file.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISREG(mode):
        return EXECUTABLE if mode & stat.S_IXUSR else REGULAR
    return SYMLINK if stat.S_ISLNK(mode) else None


def _walk(root: Path) -> list[str]:
    paths: list[str] = []
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = [name for name in subdirectories if name not in GENERATED]
        relative = os.path.relpath(directory, root)
        paths += (join(relative, name) for name in (*names, *subdirectories))
        if len(paths) > _MAX_FILES_OUTSIDE_GIT:
            raise PlanpostError(
                f"{root} is not a Git repository and holds more than {_MAX_FILES_OUTSIDE_GIT:,} files. "
                "Run Planpost in the directory that holds your configuration."
            )
    return paths
