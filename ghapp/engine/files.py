"""Reads and writes in directories that untrusted code can write, where any name may be a link or a pipe."""

import os
import re
import secrets
import stat
from pathlib import Path

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|(?:#|//).*|/\*[\s\S]*?(?:\*/|\Z)')


def read_regular(path: Path, *, follow: bool = False) -> bytes | None:
    """A regular file's contents. Follow links only if the contents are never passed on."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW))
    except OSError:
        return None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return None
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read()
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Puts a new file at `path` in one step. A link there is replaced, not written through."""
    partial = path.with_name(f".planpost-{secrets.token_hex(8)}")
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
    partial.replace(path)


def uncommented(path: Path) -> str:
    """The text of an HCL file without its comments; empty if there is no such file."""
    return _STRING_OR_COMMENT.sub(r"\1", (read_regular(path, follow=True) or b"").decode("utf-8-sig", errors="replace"))
