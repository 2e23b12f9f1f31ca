"""The user's cache: entries that appear whole, are built once or when damaged, and are never removed while in use."""

import fcntl
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Literal, get_args

from platformdirs import user_cache_path

from ghapp.engine.processes.environment import whole_number
from ghapp.model.errors import PlanpostError

Kind = Literal["engines", "probes", "providers", "selections", "checksums", "schemas"]
_LARGE: tuple[Kind, ...] = ("engines", "providers", "schemas")
_DEFAULT_GIGABYTES = 20


def cache_directory() -> Path:
    return Path(os.environ.get("PLANPOST_CACHE_DIR") or user_cache_path("planpost")).resolve()


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class Entry:
    """One file or directory of the cache."""

    def __init__(self, kind: Kind, name: str) -> None:
        self._kind = kind
        self.path = cache_directory() / kind / name
        self.staging = self.path.with_name(f".{name}.partial")
        self._inventory = self.path.with_name(f".{name}.inventory")

    def _lock(self, purpose: str) -> IO[bytes]:
        # Lock files outlive their entry: removing one would let two processes each lock a file of that name.
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = self.path.with_name(f".{self.path.name}.{purpose}")
            # Read-only, because an apply inherits it.
            return os.fdopen(os.open(lock, os.O_RDONLY | os.O_CREAT, 0o666), "rb")
        except OSError as error:
            raise PlanpostError(
                f"The cache cannot be written ({error}). Set PLANPOST_CACHE_DIR to a writable directory."
            ) from error

    def hold(self) -> IO[bytes]:
        """Marks the entry as recently used, and keeps `prune` off it until the returned file is closed."""
        lock = self._lock("use")
        fcntl.flock(lock, fcntl.LOCK_SH)
        os.utime(lock.fileno())
        return lock

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Admits one thread or process at a time, with nothing at `staging`."""
        with self._lock("build") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            remove(self.staging)
            try:
                yield
            finally:
                remove(self.staging)

    def is_intact(self) -> bool:
        """Whether it has the files that it was built with. Hashing a large provider would take longer than a plan."""
        try:
            return self._inventory.read_bytes() == _inventory(self.path)
        except FileNotFoundError:
            return self.path.exists()

    def ensure(self, build: Callable[[Path], object]) -> None:
        """If the entry is missing or damaged, has one caller `build` it at another path, and moves it into place.

        Hold the entry first: the cache is pruned as it grows.
        """
        if self.is_intact():
            return
        with self.turn():
            if not self.is_intact():
                build(self.staging)
                remove(self.path)
                self._inventory.write_bytes(_inventory(self.staging))
                self.staging.rename(self.path)
        if self._kind in _LARGE:
            prune(_limit())

    def remember(self, compute: Callable[[], bytes]) -> bytes:
        with self.hold():
            self.ensure(lambda path: path.write_bytes(compute()))
            return self.path.read_bytes()

    def discard(self) -> bool:
        """Removes the entry unless it is in use."""
        with ExitStack() as locks:
            try:
                for purpose in ("use", "build"):
                    fcntl.flock(locks.enter_context(self._lock(purpose)), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            remove(self.staging)
            with suppress(FileNotFoundError):
                self.path.rename(self.staging)  # so that a crash leaves no half of an entry under its name
            remove(self.staging)
            return True


def _limit() -> int:
    return whole_number("PLANPOST_CACHE_GIGABYTES", _DEFAULT_GIGABYTES) << 30


def prune(limit_bytes: int) -> int:
    """Removes the least recently used entries until the rest fit, or are in use. Returns the bytes left."""
    found = []
    for kind in get_args(Kind):
        for lock in (cache_directory() / kind).glob(".*.use"):
            entry = Entry(kind, lock.name[1:].removesuffix(".use"))
            if size := _size(entry.path) + _size(entry.staging):
                found.append((lock.stat().st_mtime_ns, size, entry))
    total = sum(size for _, size, _ in found)
    for _, size, entry in sorted(found, key=lambda item: item[0]):
        if total > limit_bytes and entry.discard():
            total -= size
    return total


def _files(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for file in (path, *(Path(folder, name) for folder, _, names in os.walk(path) for name in names)):
        with suppress(FileNotFoundError):
            if stat.S_ISREG((status := file.lstat()).st_mode):
                yield file, status


def _size(path: Path) -> int:
    return sum(status.st_size for _, status in _files(path))


def _inventory(path: Path) -> bytes:
    """Times are in whole seconds, which an archive of the cache keeps."""
    files = sorted(
        (str(file.relative_to(path)), status.st_size, int(status.st_mtime), status.st_mode & stat.S_IXUSR)
        for file, status in _files(path)
    )
    return key(path.exists(), files).encode()


def remove(path: Path) -> None:
    """Removes a file or tree, read-only parts included. Never follows a link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for _, _, _, folder in os.fwalk(path):
            os.fchmod(folder, 0o700)
        shutil.rmtree(path, ignore_errors=True)
