"""The dependency lock file. The engine reports a malformed one; this only reads what it can."""

import re
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ghapp.engine.files import read_regular, replace_file, uncommented

NAME = ".terraform.lock.hcl"

_BLOCK = re.compile(r'\bprovider\s+"([\w.:/-]+)"\s*\{([^{}]*)\}')
_VERSION = re.compile(r'\bversion\s*=\s*"([\w.+-]+)"')
_HASH = re.compile(r'"(\w+:[\w+/=]+)"')


class Locked(NamedTuple):
    version: str
    hashes: frozenset[str] = frozenset()

    def scheme(self, prefix: str) -> frozenset[str]:
        """`h1:` hashes are of an unpacked package, `zh:` hashes of its archive."""
        return frozenset(value for value in self.hashes if value.startswith(prefix))


def read(directory: Path) -> dict[str, Locked]:
    return {
        address: Locked(version[1], frozenset(_HASH.findall(body)))
        for address, body in _BLOCK.findall(uncommented(directory / NAME))
        if (version := _VERSION.search(body))
    }


def write(directory: Path, locks: Mapping[str, Locked], within: int | None = None) -> None:
    blocks = []
    for address, locked in sorted(locks.items()):
        hashes = "".join(f'    "{value}",\n' for value in sorted(locked.hashes))
        listed = f"  hashes = [\n{hashes}  ]\n" if hashes else ""
        blocks.append(f'provider "{address}" {{\n  version = "{locked.version}"\n{listed}}}\n')
    replace_file(directory / NAME, "\n".join(blocks).encode(), within=within)


def pin(locks: Mapping[str, Locked], versions: Mapping[str, str]) -> dict[str, Locked]:
    """An entry keeps its checksums only if it already has the version."""
    return dict(locks) | {
        address: Locked(version)
        for address, version in versions.items()
        if address not in locks or locks[address].version != version
    }


def serves(directory: Path, installed: Mapping[str, Locked], ignoring: Collection[str] = ()) -> bool:
    """Whether the engine would plan with these packages under the directory's lock file as it is."""
    theirs = read(directory)
    return all(
        address in theirs
        and address in installed
        and theirs[address].version == installed[address].version
        and installed[address].scheme("h1:") <= theirs[address].hashes
        for address in (theirs.keys() | installed.keys()) - set(ignoring)
    )


def lend(directory: Path, locks: Mapping[str, Locked], undo: ExitStack) -> None:
    """Replaces the lock file until `undo` closes. A directory that had none keeps the new one, as after `init`."""
    path = directory / NAME
    if path.is_symlink():
        undo.callback(path.symlink_to, path.readlink())
        undo.callback(path.unlink)
    elif (original := read_regular(path)) is not None:
        undo.callback(replace_file, path, original, path.stat().st_mode & 0o777)
    write(directory, locks)
