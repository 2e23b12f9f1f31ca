"""What Terragrunt needs in a checkout, and what it must not leave there."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ghapp.engine.backends.rescue import ERRORED
from ghapp.engine.files import beneath, read_regular, remove_within, replace_file
from ghapp.engine.providers import lockfile
from ghapp.repo.git.tree import TERRAGRUNT_CACHE

UNCONSTRAINED = ".terragrunt-planpost.hcl"
_CONSTRAINT = b"terragrunt_version_constraint"


def mark_as_repository(checkout: Path) -> None:
    """`get_repo_root` asks Git, and an empty repository is enough for that."""
    with suppress(FileExistsError), beneath(checkout, checkout) as top:
        os.mkdir(".git", dir_fd=top)
    with beneath(checkout, checkout / ".git") as store:
        for name in ("objects", "refs"):
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=store)
        replace_file(Path("HEAD"), b"ref: refs/heads/planpost-checkout\n", within=store)


@contextmanager
def cache(checkout: Path, unit: Path, keep: Callable[[], bool]) -> Iterator[Path]:
    """An empty download directory, as deep as Terragrunt's own so that relative paths lead where they do from there."""
    directory, lock = unit / TERRAGRUNT_CACHE, read_regular(unit / lockfile.NAME, follow=True)
    with beneath(checkout, unit) as home:
        _clear(home)
        os.mkdir(TERRAGRUNT_CACHE, dir_fd=home)
        with beneath(checkout, directory) as made:
            replace_file(Path(".gitignore"), b"*\n", within=made)
        try:
            yield directory
        finally:
            if lock is None:  # Terragrunt copies its source's into a unit that has none
                with suppress(FileNotFoundError):
                    os.unlink(lockfile.NAME, dir_fd=home)
            if not keep():
                _clear(home)


@contextmanager
def unconstrained(checkout: Path, unit: Path) -> Iterator[tuple[str, ...]]:
    """The options for a copy of the unit's file that accepts any Terragrunt. Its lines keep their numbers."""
    with beneath(checkout, unit) as home:
        original = (unit / "terragrunt.hcl").resolve()
        code = read_regular(original) if original.is_relative_to(checkout) else None
        if code is None:
            yield ()
            return
        code, found = re.subn(rb"(?m)^[ \t]*%s[ \t]*=" % _CONSTRAINT, rb'\g<0> true ? ">= 0" :', code)
        replace_file(Path(UNCONSTRAINED), code if found else b'%s\n%s = ">= 0"\n' % (code, _CONSTRAINT), within=home)
        try:
            yield (f"--config={unit / UNCONSTRAINED}",)
        finally:
            remove_within(home, UNCONSTRAINED)


def _clear(home: int) -> None:
    """State that a backend refused moves to the unit's own directory first."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for _, _, names, folder in os.fwalk(TERRAGRUNT_CACHE, dir_fd=home):
            state = read_regular(Path(ERRORED), within=folder) if ERRORED in names else None
            if state and state != (earlier := read_regular(Path(ERRORED), within=home)):
                if earlier:
                    os.rename(ERRORED, f"errored.{time.time_ns()}.tfstate", src_dir_fd=home, dst_dir_fd=home)
                replace_file(Path(ERRORED), state, 0o600, within=home)
    remove_within(home, TERRAGRUNT_CACHE)
