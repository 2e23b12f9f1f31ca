"""A second way into a checkout, made of links, where the engine's own files can differ from the user's.

The engine keeps its lock file, and looks for override files and state to migrate, only in the root module's
directory. In a view that directory is private, and every relative path still leads where it did.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from ghapp.engine.files import beneath, directory

_Tree = dict[str, "_Tree"]
_ALL = "/"  # in a tree: link the entries that it does not name


class View:
    def __init__(self, prefix: Path, top: Path) -> None:
        """Shows what is under `top`, each path at `prefix` followed by that whole path."""
        self.prefix, self._top = prefix, top
        self.of(top).mkdir(parents=True)

    def of(self, path: Path) -> Path:
        return self.prefix / path.relative_to("/")

    def open(self, paths: Iterable[Path], without: Collection[Path] = (), beside: bool = True) -> None:
        """Makes these directories real and these files copies, with links to all in them and all `beside` them."""
        tree: _Tree = {_ALL: {}} if beside else {}
        for path in paths:
            if path.is_relative_to(self._top):
                branch = tree
                for name in path.relative_to(self._top).parts:
                    branch = branch.setdefault(name, {_ALL: {}} if beside else {})
                branch[_ALL] = {}
        with directory(str(self._top)) as source, beneath(self.prefix, self.of(self._top)) as target:
            _mirror(self._top, source, target, tree, without)


# Everything goes through descriptors and follows no link: sandboxed code may be rearranging either side, and this
# process can read what that code must not.
def _mirror(path: Path, source: int, target: int, tree: _Tree, without: Collection[Path]) -> None:
    with os.scandir(target) as entries:
        linked = {entry.name: entry.is_symlink() for entry in entries}
    with os.scandir(source) as entries:
        hidden = {each.name for each in without if each.parent == path}
        listed = [entry for entry in entries if (_ALL in tree or entry.name in tree) and entry.name not in hidden]
    for entry in listed:
        name = entry.name
        if name not in tree or entry.is_symlink():
            if name not in linked:
                with suppress(FileNotFoundError):
                    leads = os.readlink(name, dir_fd=source) if entry.is_symlink() else f"{path / name}"
                    os.symlink(leads, name, dir_fd=target)
            continue
        if linked.get(name):
            os.unlink(name, dir_fd=target)
        if entry.is_dir():
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=target)
            with directory(name, source) as inner_source, directory(name, target) as inner_target:
                _mirror(path / name, inner_source, inner_target, tree[name], without)
        elif linked.get(name, True):
            _copy(name, source, target)


def _copy(name: str, source: int, target: int) -> None:
    with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=source), "rb") as original:
        status = os.fstat(original.fileno())
        if not stat.S_ISREG(status.st_mode):
            return
        with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=target), "wb") as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fchmod(copy.fileno(), status.st_mode & 0o777)  # archives record modes and times
            os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def could_climb(texts: Iterable[bytes]) -> bool:
    """Whether these could name a path above the directory in which they are read."""
    return any(b".." in text or b"dirname" in text for text in texts)


def highest_listable(path: Path) -> Path:
    """The top for a view through which paths may climb out of the checkout."""
    for parent in path.parents:
        if not os.access(parent, os.R_OK):
            break
        path = parent
    return path
