"""What Planpost asks of a Git repository. Nothing here needs a work tree, or heeds one's attributes."""

import fcntl
import hashlib
import os
import re
import subprocess
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

from ghapp.model.errors import PlanpostError
from ghapp.repo.git import command
from ghapp.repo.git.command import Blobs, GitError
from ghapp.repo.git.tree import EXECUTABLE, SUBMODULE, SYMLINK, CommittedTree, Tree

__all__ = ["Git", "GitError", "MergeConflict"]

_MERGER = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Planpost"), ("EMAIL", "planpost@localhost"), ("DATE", "2000-01-01T00:00:00Z"))
}
LOCK_FILE = "planpost.flock"
SHA = re.compile(r"[0-9a-f]{40}")
_DIFF = ("-r", "-U3", "--text", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
# Every line of a hunk starts with a sign or a space, so a file's content cannot pass for these headers.
_POSITIONS = re.compile(rb"^(?:index [0-9a-f]+\.\.[0-9a-f]+|@@ -[0-9,]+ \+[0-9,]+ @@)", re.MULTILINE)


class MergeConflict(PlanpostError):
    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = tuple(paths)
        super().__init__(f"The branch conflicts with its base in {', '.join(self.paths[:10])}. Merge or rebase it.")


class Git:
    def __init__(self, directory: Path, env: Mapping[str, str] = {}) -> None:
        """`env` carries credentials. Only `fetch` gets it."""
        self.directory = directory.absolute()
        self._credentials = dict(env)
        self._ancestry: set[tuple[str, str]] = set()

    @classmethod
    def bare(cls, directory: Path, env: Mapping[str, str] = {}) -> Self:
        if not is_initialised(directory):
            with locked(directory):
                _remove_stale_locks(directory)
                initialise(directory)
        return cls(directory, env)

    def fetch(self, url: str, refspecs: Sequence[str]) -> None:
        """Now and then Git also packs and prunes here, which bounds the clone's size."""
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        with locked(self._store) as lock:
            if self._store == self.directory:
                _remove_stale_locks(self._store)
            # Git inherits the lock, so that one which outlives a killed worker still holds it.
            env = self._location | self._credentials
            command.run(self._store, "fetch", *options, "--", url, *refspecs, env=env, pass_fds=[lock])

    def prune(self, before: float) -> None:
        """Drops the loose objects that no ref leads to, unless they or what holds them are newer than this time."""
        self._run("prune", f"--expire=@{int(before)} +0000")

    def resolve(self, rev: str) -> str | None:
        """The SHA of the commit that `rev` names, if there is one."""
        if rev.startswith(("-", "^")) or "\0" in rev:
            return None
        return self._line("rev-parse", "--verify", "--quiet", f"{rev}^{{commit}}", ok=(0, 1, 128)) or None

    def merge(self, base: str, head: str) -> str:
        """A merge commit, always the same one for these two parents."""
        base, head = self._commit(base), self._commit(head)
        merged = self._run("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head, ok=(0, 1))
        tree, *conflicts = merged.stdout.decode(errors="replace").rstrip("\0").split("\0")
        if merged.returncode:
            raise MergeConflict(conflicts)
        return self._line("commit-tree", "--no-gpg-sign", "-p", base, "-p", head, "-m", "Merge", tree)

    def merge_base(self, a: str, b: str) -> str | None:
        return self._line("merge-base", "--", a, b, ok=(0, 1)) or None

    def is_ancestor(self, a: str, b: str) -> bool:
        """A commit is its own ancestor. One that this clone lacks is nobody's."""
        if (a, b) in self._ancestry:
            return True
        found = self._run("merge-base", "--is-ancestor", "--", a, b, ok=(0, 1, 128)).returncode == 0
        if found and SHA.fullmatch(a) and SHA.fullmatch(b):
            self._ancestry.add((a, b))
        return found

    def ancestors(self, commits: Collection[str], of: str) -> set[str]:
        """Those that `is_ancestor` would pass, with two runs of Git however many there are."""
        wanted = sorted(each for each in commits if SHA.fullmatch(each))
        if not wanted:
            return set()
        known = set(self._line("rev-list", "--no-walk", "--ignore-missing", *wanted, "--").split())
        return known - set(self._line("rev-list", *known, f"^{of}", "--").split()) if known else known

    def parents(self, sha: str) -> tuple[str, ...]:
        return tuple(self._line("rev-list", "--parents", "-1", "--end-of-options", sha, "--").split()[1:])

    def history(self, tip: str, *limits: str, paths: Sequence[str]) -> list[str]:
        """The commits at which a branch has stood that changed one of these paths. `limits` are rev-list's."""
        return self._line("rev-list", "--first-parent", *limits, tip, "--", *paths).split()

    def diff_id(self, old: str, new: str) -> str:
        """A hash of the whole diff that survives a rebase and not an edit, even one of white space or mode."""
        patch = self._run("diff-tree", *_DIFF, "--end-of-options", old, new, "--").stdout
        return hashlib.sha256(_POSITIONS.sub(b"@", patch)).hexdigest()

    def changed_paths(self, old: str, new: str) -> list[str]:
        listed = self._run("diff-tree", "-r", "-z", "--name-only", "--no-renames", "--end-of-options", old, new, "--")
        return listed.stdout.decode(errors="replace").split("\0")[:-1]

    def before_merge(self, merge_commit: str, head: str) -> str:
        """The branch just before the pull request with this head landed on it, by merge, squash or rebase."""
        merge_commit, head = self._commit(merge_commit), self._commit(head)
        parents = self.parents(merge_commit)
        if not parents:
            raise GitError(f"{merge_commit[:7]} has no parent, so no pull request was merged there.")
        if len(parents) > 1:
            return parents[0]
        # A rebase keeps each commit's author, date and message, and drops those that change nothing.
        own = iter(self._authorship("--no-merges", "--topo-order", head, f"^{merge_commit}"))
        before = parents[0]
        for mark, parent in self._authorship("--first-parent", "--max-count=1000", merge_commit, f"^{head}"):
            if not any(mark == each for each, _ in own) or len(parent.split()) != 1:
                break
            before = parent
        return before

    def checkout(self, sha: str, destination: Path) -> None:
        """Writes the commit's files byte for byte into an empty directory. A submodule is an empty directory."""
        listing = _listing(self._records(sha))
        if unsafe := next((path for path in listing if {"", ".", "..", ".git"} & set(path.lower().split("/"))), None):
            raise GitError(f"The commit holds a path that cannot be checked out safely: {unsafe!r}.")
        blobs = self._blobs(sha)
        try:
            # Directories first and links last, so that nothing is ever written through a link.
            for directory in {"", *(path.rpartition("/")[0] for path in listing)}:
                (destination / directory).mkdir(parents=True, exist_ok=True)
            with blobs.batch():
                for path, (mode, blob) in sorted(listing.items(), key=lambda item: item[1][0] == SYMLINK):
                    _write(destination / path, mode, blob, blobs)
        except (OSError, ValueError) as error:
            raise GitError(f"Cannot check out {sha[:7]}: {error}.") from error

    def tree(self, sha: str) -> Tree:
        records = self._records(sha)
        return CommittedTree(_listing(records), hashlib.sha256(records).hexdigest(), self._blobs(sha))

    def _blobs(self, commit: str) -> Blobs:
        return Blobs(self._store, self._location)

    def _records(self, sha: str) -> bytes:
        return self._run("ls-tree", "-r", "-z", "--full-tree", "--end-of-options", sha).stdout

    def _authorship(self, *revisions: str) -> list[tuple[str, str]]:
        log = self._line("rev-list", "--no-commit-header", "--format=%P%x09%ae %at %s", *revisions, "--")
        return [(mark, parents) for parents, _, mark in (line.partition("\t") for line in log.split("\n") if line)]

    def _commit(self, rev: str) -> str:
        if sha := self.resolve(rev):
            return sha
        raise GitError(f"Git knows no commit {rev!r}.")

    @cached_property
    def _store(self) -> Path:
        if (self.directory / "objects" / "pack").is_dir() and not (self.directory / ".git").exists():
            return self.directory
        return Path(os.fsdecode(command.run(self.directory, "rev-parse", "--absolute-git-dir").stdout[:-1]))

    @property
    def _location(self) -> dict[str, str]:
        """Run inside the store, with no index, Git finds no .gitattributes to choose a merge or diff driver by."""
        return {"GIT_DIR": str(self._store), "GIT_INDEX_FILE": str(self._store / "no-index")}

    def _run(self, *args: str, ok: Container[int] = (0,)) -> subprocess.CompletedProcess[bytes]:
        return command.run(self._store, *args, env=self._location | _MERGER, ok=ok)

    def _line(self, *args: str, ok: Container[int] = (0,)) -> str:
        return self._run(*args, ok=ok).stdout.decode(errors="replace").rstrip("\n")


def _listing(records: bytes) -> dict[str, tuple[str, str]]:
    """Each path, with its mode and object id."""
    listing = {}
    for record in os.fsdecode(records).split("\0")[:-1]:
        details, _, path = record.partition("\t")
        mode, _, blob = details.split()
        listing[path] = mode, blob
    return listing


def is_initialised(directory: Path) -> bool:
    return (directory / "objects" / "info").exists()  # the last thing that `init` makes


def initialise(directory: Path) -> None:
    command.run(directory, "init", "--quiet", "--bare", "--template=")


@contextmanager
def locked(store: Path) -> Iterator[int]:
    store.mkdir(parents=True, exist_ok=True)
    with (store / LOCK_FILE).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()


def _remove_stale_locks(store: Path) -> None:
    """Whoever writes refs here holds our lock, so any of Git's own was left by a crash."""
    for stale in (*store.glob("*.lock"), *store.glob("refs/**/*.lock")):
        stale.unlink()


def _write(path: Path, mode: str, blob: str, blobs: Blobs) -> None:
    if mode == SUBMODULE:
        path.mkdir()
    elif mode == SYMLINK:
        path.symlink_to(os.fsdecode(blobs.read(blob, 4096) or b""))
    else:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755 if mode == EXECUTABLE else 0o644)
        with os.fdopen(descriptor, "wb") as file:
            blobs.copy(blob, file)
