"""The dependency lock file. The engine reports a malformed one; this only reads what it can."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ghapp.engine.files import replace_file, uncommented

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


def write(directory: Path, locks: Mapping[str, Locked]) -> None:
    blocks = []
    for address, locked in sorted(locks.items()):
        hashes = "".join(f'    "{value}",\n' for value in sorted(locked.hashes))
        listed = f"  hashes = [\n{hashes}  ]\n" if hashes else ""
        blocks.append(f'provider "{address}" {{\n  version = "{locked.version}"\n{listed}}}\n')
    replace_file(directory / NAME, "\n".join(blocks).encode())
