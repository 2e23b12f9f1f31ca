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
_SCOPE_SOCKETS_AND_SIGNALS = 3

# Before this version of Landlock (Linux 6.2), a sandboxed process could truncate any file.
_OLDEST_ABI = 3

# Not /etc, /usr or /opt as a whole: servers keep their keys and databases there. Never /proc, which holds
# other processes' environments.
_SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/dev/random", "/dev/urandom", "/dev/zero"),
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
        return any(path.resolve().is_relative_to(root.resolve()) for root in (*_system(), *self.read, *self.write))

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
    for folder in filter(Path.is_absolute, map(Path, dict.fromkeys((*os.get_exec_path(environ), *pythons)))):
        yield folder
        if folder.name == "bin":
            yield from (folder.with_name(name) for name in ("lib", "lib64", "libexec", "pyvenv.cfg"))
    for name in TRUST_STORES:
        yield from filter(Path.is_absolute, map(Path, environ.get(name, "").split(os.pathsep)))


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
