"""Planpost's own bare clone, which all jobs of a repository share, and which rebuilds itself when it is damaged.

A rebuild empties it. Every job that was using it notices, fetches again what it had fetched, and asks again.
"""

import logging
import re
import secrets
import shutil
import subprocess
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

from ghapp.repo.git.command import Blobs, GitError
from ghapp.repo.git.repository import LOCK_FILE, SHA, Git, initialise, is_initialised, locked

log = logging.getLogger(__name__)

T = TypeVar("T")

_GENERATION = "planpost.generation"
_ATTEMPTS = 4
# Git words damage in too many ways to list. These complaints are known not to be about it, and so save a check.
_HARMLESS = re.compile(
    r"\Afatal: Not a valid commit name \w+\Z|unable to access 'http|Authentication failed|could not read Username"
    r"|not our ref|couldn't find remote ref|repository 'http\S+ not found"
)


class Clone(Git):
    def __init__(self, directory: Path, refetch: Callable[[], object], env: Mapping[str, str] = {}) -> None:
        """`refetch` brings back what this job needs."""
        super().__init__(directory, env)
        self._store = self.directory  # never that of a repository around it, whatever is left here
        self._refetch = refetch
        self._merges: dict[str, tuple[str, str]] = {}
        if not is_initialised(self.directory):
            with locked(self.directory):
                if not is_initialised(self.directory):
                    self._rebuild()
        self._generation = self._present_generation()

    def fetch(self, url: str, refspecs: Sequence[str]) -> None:
        try:
            super().fetch(url, refspecs)
        except GitError as error:
            self._check(str(error), refspecs)
            if (present := self._present_generation()) == self._generation:
                raise
            self._generation = present
            super().fetch(url, refspecs)

    def merge(self, base: str, head: str) -> str:
        merged = super().merge(base, head)
        self._merges[merged] = base, head
        return merged

    def _run(self, *args: str, ok: Container[int] = (0,)) -> subprocess.CompletedProcess[bytes]:
        run = partial(super()._run, *args, ok=ok)

        def attempt() -> subprocess.CompletedProcess[bytes]:
            done = run()
            # A damaged commit passes for a missing one, which to some questions is an answer.
            self._check(done.stderr.decode(errors="replace").strip(), args)
            return done

        return self._mending(attempt, args)

    def _blobs(self, commit: str) -> Blobs:
        return _MendingBlobs(self, commit)

    def _mending(self, action: Callable[[], T], about: Sequence[str]) -> T:
        """No answer counts, not even a failure, if the clone has been emptied since this job filled it."""
        for _ in range(_ATTEMPTS):
            try:
                answer = action()
                if self._generation == self._present_generation():
                    return answer
            except GitError as error:
                self._check(str(error), about)
                if self._generation == self._present_generation():
                    raise
            self._refill()
        raise GitError("The clone is damaged again each time that it is rebuilt. Check the disk.")

    def _refill(self) -> None:
        present = self._present_generation()
        self._refetch()
        for parents in list(self._merges.values()):
            Git(self.directory).merge(*parents)
        self._generation = present

    def _check(self, complaint: str, about: Sequence[str]) -> None:
        if complaint and not _HARMLESS.search(complaint):
            with locked(self.directory):
                if self._generation == self._present_generation() and not self._is_sound(about):
                    log.warning("The clone is damaged, and is being rebuilt: %s", complaint)
                    self._rebuild()

    def _is_sound(self, about: Sequence[str]) -> bool:
        # No ref leads to a pull request's commits, so fsck would not miss their files.
        commits = SHA.findall(" ".join(about))
        try:
            super()._run("fsck", "--no-dangling", "--no-progress")
            if commits:
                super()._run("rev-list", "--quiet", "--objects", "--ignore-missing", *commits, "--")
        except GitError:
            return False
        return True

    def _rebuild(self) -> None:
        """Under the lock. Readers take none, so those who began before it or during it each see a change."""
        generation, doomed = self.directory / _GENERATION, self.directory / f"damaged-{secrets.token_hex(4)}"
        generation.write_text(secrets.token_hex(8))
        doomed.mkdir()
        for path in set(self.directory.iterdir()) - {generation, doomed, self.directory / LOCK_FILE}:
            path.rename(doomed / path.name)
        shutil.rmtree(doomed, ignore_errors=True)
        initialise(self.directory)
        generation.write_text(secrets.token_hex(8))

    def _present_generation(self) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self.directory / _GENERATION).read_bytes()
        return None


class _MendingBlobs(Blobs):
    def __init__(self, clone: Clone, commit: str) -> None:
        super().__init__(clone.directory, clone._location)
        self._clone, self._commit = clone, commit

    def read(self, blob: str, limit: int) -> bytes | None:
        return self._clone._mending(partial(super().read, blob, limit), [self._commit])

    def copy(self, blob: str, destination: IO[bytes]) -> None:
        self._clone._mending(partial(super().copy, blob, destination), [self._commit])
