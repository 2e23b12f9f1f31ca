"""Landlock: what a process that runs a pull request's code may read and write."""

import ctypes
import os
import stat
import struct
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ghapp.engine.processes.environment import TRUST_STORES
from ghapp.model.errors import PlanpostError

_CREATE_RULESET, _ADD_RULE = 444, 445
_ASK_VERSION = _PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 6, 1 << 11, 1 << 14, 1 << 15, 1 << 16
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_WRITE = ~(_MAKE_CHAR | _MAKE_BLOCK)
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
# Semaphores are made there. Nothing can be listed, so what others keep there would have to be guessed.
_SHARED_MEMORY, _REMOVE_FILE, _MAKE_FILE = Path("/dev/shm"), 1 << 5, 1 << 8
_UNLISTED = _WRITE_FILE | _READ_FILE | _TRUNCATE | _REMOVE_FILE | _MAKE_FILE
_PROGRAM_DIRECTORIES = ("bin", "sbin", "libexec", "dist")
_SCOPE_SOCKETS_AND_SIGNALS = 3

# Before this version of Landlock (Linux 6.2), a sandboxed process could truncate any file.
_OLDEST_ABI = 3

# Not /etc, /usr or /opt as a whole: servers keep their keys and databases there. Never /proc, which holds
# other processes' environments.
_SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/opt/az", "/dev/random", "/dev/urandom", "/dev/zero"),
    *(
        f"{usr}/{name}"
        for usr in ("/usr", "/usr/local")
        for name in ("bin", "sbin", "lib", "lib64", "libexec", "share")
    ),
    *(
        f"/etc/{name}"
        for name in (
            *("alternatives", "ca-certificates", "crypto-policies", "gai.conf", "gitconfig", "group", "host.conf"),
            *("hosts", "ld.so.cache", "localtime", "mime.types", "nsswitch.conf", "os-release", "passwd"),
            *("pki/ca-trust", "pki/tls/certs", "pki/tls/openssl.cnf", "protocols", "resolv.conf", "services"),
            *("ssh/ssh_config", "ssh/ssh_config.d", "ssh/ssh_known_hosts", "ssl/cert.pem", "ssl/certs"),
            *("ssl/openssl.cnf", "timezone"),
        )
    ),
)


@dataclass(frozen=True)
class Sandbox:
    """Paths that are open beyond the system's own files and the tools on PATH."""

    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()

    def plus(self, read: Iterable[Path] = (), write: Iterable[Path] = ()) -> "Sandbox":
        return Sandbox((*self.read, *read), (*self.write, *write))

    def exposes(self, path: Path) -> bool:
        """Whether every run could read this path. A server checks its key and its database with it."""
        return any(
            path.resolve().is_relative_to(root.resolve())
            for root in (*_system(), _SHARED_MEMORY, *self.read, *self.write)
        )

    def lets_write(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(root.resolve()) for root in self.write)

    def ruleset(self) -> int:
        """A descriptor for the child to restrict itself with. The caller closes it."""
        if not available():
            raise PlanpostError("This kernel cannot sandbox the engine: that needs Landlock, on Linux 6.2 or newer.")
        abi = _abi()
        handled = (1 << 15) - 1 | (_IOCTL_DEV if abi >= 5 else 0) | (_RESOLVE_UNIX if abi >= 9 else 0)
        attributes = struct.pack("QQQ", handled, 0, _SCOPE_SOCKETS_AND_SIGNALS if abi >= 6 else 0)
        ruleset = _call(_CREATE_RULESET, attributes, len(attributes), 0)
        try:
            for path in (*_system(), *self.read):
                _allow(ruleset, path, _READ)
            for path in (Path(os.devnull), *self.write):
                _allow(ruleset, path, _WRITE & handled)
            _allow(ruleset, _SHARED_MEMORY, _UNLISTED)
        except BaseException:
            os.close(ruleset)
            raise
        return ruleset


def available() -> bool:
    return _abi() >= _OLDEST_ABI


@cache
def _abi() -> int:
    try:
        return _call(_CREATE_RULESET, 0, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def _system() -> Iterator[Path]:
    # From Planpost's own environment, never a run's: a repository's `env` must not widen its sandbox.
    yield from map(Path, _SYSTEM)
    yield from _installed(os.environ)


def _installed(environ: Mapping[str, str]) -> Iterator[Path]:
    pythons = (f"{sys.prefix}/bin", f"{sys.base_prefix}/bin")
    yield from _programs((*os.get_exec_path(environ), *pythons))
    for name in TRUST_STORES:
        yield from filter(Path.is_absolute, map(Path, environ.get(name, "").split(os.pathsep)))


@cache
def _programs(search: tuple[str, ...]) -> list[Path]:
    """The directories on PATH, and where their links lead: a program is often linked there from a tree of its own."""
    folders = [*filter(Path.is_absolute, map(Path, dict.fromkeys(search)))]
    system = tuple(f"{os.path.realpath(each)}/" for each in _SYSTEM)
    linked = {target for folder in {each.resolve() for each in folders} for target in _linked_programs(folder)}
    outside = [Path(target) for target in sorted(linked) if not target.startswith(system)]
    # Any other directory could be somebody's home, so of that only the program is open.
    folders += dict.fromkeys(each.parent if each.parent.name in _PROGRAM_DIRECTORIES else each for each in outside)
    beside = ("lib", "lib64", "libexec", "pyvenv.cfg")
    found = [*folders, *(folder.with_name(name) for folder in folders if folder.name == "bin" for name in beside)]
    # Google's command line keeps a Python and its settings beside these.
    return [*found, *(folder.parent for folder in folders if folder.parent.name == "google-cloud-sdk")]


def _linked_programs(folder: Path) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            links = [entry.path for entry in entries if entry.is_symlink() and entry.is_file()]
    except OSError:
        return []
    return [os.path.realpath(link) for link in links if os.access(link, os.X_OK)]


def _allow(ruleset: int, path: Path, access: int) -> None:
    try:
        target = os.open(path, os.O_PATH)
    except OSError:
        return  # what is not there cannot be opened by the child either
    try:
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            access &= _ON_FILES
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, target), 0)
    finally:
        os.close(target)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(*arguments: int | bytes) -> int:
    result: int = _libc().syscall(*(ctypes.c_long(value) if isinstance(value, int) else value for value in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
