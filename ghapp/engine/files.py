"""Reads and writes in directories that untrusted code can write, where any name may be a link or a pipe."""

import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|(?:#|//).*|/\*[\s\S]*?(?:\*/|\Z)')


def read_regular(path: Path, *, follow: bool = False, within: int | None = None) -> bytes | None:
    """A regular file's contents. Follow links only if the contents are never passed on."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW), dir_fd=within)
    except OSError:
        return None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return None
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read()
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes, mode: int = 0o644, within: int | None = None) -> None:
    """Puts a new file at `path` in one step. A link there is replaced, not written through."""
    partial = path.with_name(f".planpost-{secrets.token_hex(8)}")
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=within), "wb") as file:
        file.write(content)
    os.replace(partial, path, src_dir_fd=within, dst_dir_fd=within)


def remove_within(parent: int, name: str) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
            shutil.rmtree(name, dir_fd=parent)
        else:
            os.unlink(name, dir_fd=parent)


@contextmanager
def directory(name: str, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def beneath(top: Path, path: Path) -> Iterator[int]:
    """A descriptor for a directory, reached from `top` through no link."""
    with ExitStack() as opened:
        descriptor = opened.enter_context(directory(str(top)))
        for name in path.relative_to(top).parts:
            descriptor = opened.enter_context(directory(name, descriptor))
        yield descriptor


def uncommented(path: Path) -> str:
    """The text of an HCL file without its comments; empty if there is no such file."""
    return _STRING_OR_COMMENT.sub(r"\1", (read_regular(path, follow=True) or b"").decode("utf-8-sig", errors="replace"))
