"""Fetches what a commit only points to: the submodules and the LFS files that a component reads."""

import os
import posixpath
import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ghapp.engine.cache import remove
from ghapp.engine.downloads import GitAccess
from ghapp.engine.files import beneath
from ghapp.engine.processes.process import Launch
from ghapp.execute import lfs
from ghapp.model.errors import PlanpostError
from ghapp.repo.git import command
from ghapp.repo.git.command import GitError
from ghapp.repo.git.repository import Git, initialise
from ghapp.repo.git.tree import SUBMODULE, Tree

_MOST_NESTED = 5
_MOST_SUBMODULES = 100
_LARGEST_POINTER = 1024


@dataclass(frozen=True)
class Origin:
    """The repository itself."""

    url: str = ""
    access: GitAccess = field(default_factory=GitAccess)


class Contents:
    """For one run, whose components share their checkouts."""

    def __init__(self, origin: Callable[[], Origin] = Origin) -> None:
        self._origin = origin
        self._turns: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
        self._fetched: set[Hashable] = set()
        self._placed: set[Path] = set()

    def complete(self, checkout: Path, tree: Tree, inputs: Iterable[str], access: GitAccess, launch: Launch) -> None:
        """`access` is the component's own, so one that has no grant stops even if another has fetched the same."""
        inputs = [path for path in inputs if path in tree.modes] if tree.identity else []
        submodules, pointers = (
            [path for path in inputs if tree.modes[path] == SUBMODULE],
            list(tree.lfs_pointers(inputs)),
        )
        if tree.identity:
            self._remove_pointers(checkout, tree)
        for path in submodules:
            self._submodule(checkout, tree, path, access, launch)
        if pointers:
            self._large_files(checkout, tree, pointers, launch)

    def _remove_pointers(self, checkout: Path, tree: Tree) -> None:
        """A script that reads a file which nobody knew of then fails, and does not take its pointer for it."""
        with self._turns[checkout]:
            if checkout not in self._fetched:
                present = (path for path in tree.modes if tree.is_file(path) and (checkout / path).exists())
                small = (path for path in present if (checkout / path).stat().st_size <= _LARGEST_POINTER)
                for path in list(tree.lfs_pointers(small)):
                    (checkout / path).unlink()
                self._fetched.add(checkout)

    def _submodule(self, checkout: Path, tree: Tree, path: str, access: GitAccess, launch: Launch) -> None:
        def fetch(into: Path) -> None:
            _Fetch(access, launch).submodule(tree, path, self._origin().url, into / path, 0)

        with self._turns[checkout / path]:
            if (mark := (checkout / path, repr(access), access.ssh_keys)) not in self._fetched:
                self._through_scratch(checkout, [path], launch, fetch)
                self._fetched.add(mark)

    def _large_files(self, checkout: Path, tree: Tree, paths: list[str], launch: Launch) -> None:
        with self._turns[checkout]:
            if missing := [path for path in paths if checkout / path not in self._placed]:
                origin = self._origin()
                fetch = partial(lfs.download, origin.url, origin.access, launch, tree, missing)
                self._through_scratch(checkout, missing, launch, fetch)

    def _through_scratch(self, checkout: Path, paths: list[str], launch: Launch, fetch: Callable[[Path], None]) -> None:
        """Other components' code may be at work in the checkout, so only whole things are moved there."""
        scratch = Path(tempfile.mkdtemp(dir=launch.spool))
        try:
            fetch(scratch)
            for path in paths:
                if (place := checkout / path) not in self._placed:
                    with beneath(checkout, place.parent) as directory:
                        os.rename(scratch / path, place.name, dst_dir_fd=directory)
                    self._placed.add(place)
        finally:
            remove(scratch)


@dataclass
class _Fetch:
    access: GitAccess
    launch: Launch
    count: int = 0

    def submodule(self, tree: Tree, path: str, parent_url: str, into: Path, depth: int) -> None:
        self.count += 1
        if depth > _MOST_NESTED or self.count > _MOST_SUBMODULES:
            raise PlanpostError(
                f"A submodule may hold {_MOST_SUBMODULES} others, {_MOST_NESTED} levels deep. {path} is past that."
            )
        store, commit = Path(tempfile.mkdtemp(dir=self.launch.spool)), tree.blob_id(path)
        try:
            initialise(store)
            url = _url(tree, path, parent_url, store)
            self.access.run(
                self.launch, store, "--git-dir=.", "fetch", "--quiet", "--no-tags", "--depth=1", "--", url, commit
            )
            git = Git(store)
            git.checkout(commit, into)
            inner = git.tree(commit)
            with inner.batch():
                lfs.download(url, self.access, self.launch, inner, list(inner.lfs_pointers(inner.modes)), into)
                for each in (each for each, mode in inner.modes.items() if mode == SUBMODULE):
                    self.submodule(inner, each, url, into / each, depth + 1)
        except GitError as error:
            raise PlanpostError(
                f"The submodule {path} could not be fetched, and a plan without it could delete what it defines. "
                f"If it is private, it needs the same grant as a private module. Git said: {error}"
            ) from None
        finally:
            remove(store)


def _url(tree: Tree, path: str, parent_url: str, store: Path) -> str:
    (file := store / "gitmodules").write_bytes(tree.read(".gitmodules") if tree.is_file(".gitmodules") else b"")
    listed = command.run(store, "config", "--no-includes", "--file", str(file), "--list", "-z").stdout
    settings = dict(each.partition("\n")[::2] for each in listed.decode(errors="replace").split("\0"))
    names = (
        key.removesuffix(".path")
        for key, value in settings.items()
        if key.endswith(".path") and posixpath.normpath(value) == path
    )
    url = settings.get(f"{next(names, '')}.url")
    if not url:
        raise GitError(".gitmodules gives no address for it.")
    if url.startswith(("./", "../")) and (parts := re.fullmatch(r"(\w+://[^/]*|[^/]*:|)(.*)", parent_url)):
        return parts[1] + posixpath.normpath(f"{parts[2]}/{url}")
    return url
