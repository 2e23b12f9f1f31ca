"""A bare Git repository, written to without a work tree."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

# Like GitHub: any reachable commit can be fetched, and nobody can push to a pull request's refs.
CONFIG = """\
[uploadpack]
allowReachableSHA1InWant = true
allowFilter = true
[receive]
hideRefs = refs/pull
autogc = false
[http]
receivepack = true
[gc]
auto = 0
[maintenance]
auto = false
"""


@dataclass(frozen=True)
class Symlink:
    target: str


@dataclass(frozen=True)
class Submodule:
    commit: str


# None deletes a file or directory. A file that starts with `#!` is executable.
Files = Mapping[str, str | bytes | Symlink | Submodule | None]


class Conflict(Exception):
    """The branches cannot be merged."""


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: tuple[str, ...]
    author: str
    time: int
    message: str


@dataclass(frozen=True)
class Entry:
    path: str
    status: str  # added, removed or modified
    blob: str


def environment() -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def email(login: str) -> str:
    return f"{login.removesuffix('[bot]')}@example.com"


class GitStore:
    def __init__(self, directory: Path, default_branch: str) -> None:
        self.directory = directory
        directory.mkdir(parents=True)
        self._run("init", "--bare", "--template=", f"--initial-branch={default_branch}")
        with (directory / "config").open("a") as config:
            config.write(CONFIG)

    def _run(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        command = ["git", f"--git-dir={self.directory}", *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, env={**environment(), **(env or {})})
        if arguments[0] == "merge-tree" and done.returncode == 1:
            raise Conflict(done.stdout.decode(errors="replace"))
        if done.returncode:
            raise RuntimeError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace')}")
        return done.stdout

    def _text(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return self._run(*arguments, stdin=stdin, env=env).decode(errors="replace").strip()

    def commit(self, branch: str, parent: str | None, files: Files, message: str, author: str, time: int) -> str:
        stream = [
            f"commit refs/heads/{branch}\nmark :1\ncommitter {author} <{email(author)}> {time} +0000\n".encode(),
            _data(message.encode()),
            f"from {parent}\n".encode() if parent else b"",
            *(_file_change(path, content) for path, content in files.items()),
            b"\nget-mark :1\n",
        ]
        return self._text("fast-import", "--quiet", "--force", stdin=b"".join(stream))

    def commit_tree(self, tree: str, parents: list[str], message: str, author: str, time: int, written: int = 0) -> str:
        """`written` is the author's date, when that is not the committer's."""
        person = {"NAME": author, "EMAIL": email(author), "DATE": f"{time} +0000"}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()}
        env["GIT_AUTHOR_DATE"] = f"{written or time} +0000"
        links = [word for parent in parents for word in ("-p", parent)]
        return self._text("commit-tree", tree, *links, stdin=message.encode(), env=env)

    def merged_tree(self, base: str, head: str) -> str:
        return self._text("merge-tree", "--write-tree", "--name-only", base, head)

    def rebase(self, head: str, onto: str, time: int) -> str:
        for commit in self.log(head, f"^{onto}", "--no-merges"):
            # Giving `onto`'s files the commit's own parent makes the merge a cherry-pick.
            sibling = self.commit_tree(f"{onto}^{{tree}}", list(commit.parents), "sibling", commit.author, time)
            tree = self.merged_tree(sibling, commit.sha)
            onto = self.commit_tree(tree, [onto], commit.message, commit.author, time, written=commit.time)
        return onto

    def log(self, *revisions: str) -> list[Commit]:
        """Oldest first."""
        text = self._text("log", "--reverse", "--topo-order", "-z", "--format=%H%n%T%n%P%n%an%n%at%n%B", *revisions)
        entries = (entry.split("\n", 5) for entry in text.split("\0") if entry)
        return [
            Commit(sha, tree, tuple(parents.split()), author, int(time), message.strip())
            for sha, tree, parents, author, time, message in entries
        ]

    def show(self, sha: str) -> Commit:
        return self.log("-1", sha)[0]

    def changes(self, base: str, head: str) -> dict[str, tuple[int, int]]:
        """Lines added and removed in each file since the merge base."""
        rows = self._text("diff", "--numstat", "--no-renames", "-z", f"{base}...{head}").split("\0")
        cells = (row.split("\t", 2) for row in rows if row)
        return {path: (0, 0) if added == "-" else (int(added), int(removed)) for added, removed, path in cells}

    def entries(self, base: str, head: str) -> list[Entry]:
        """The files that differ since the merge base."""
        fields = self._text("diff", "--raw", "--no-abbrev", "--no-renames", "-z", f"{base}...{head}").split("\0")
        rows = ((path, *line.split()[2:]) for line, path in zip(fields[::2], fields[1::2], strict=False))
        return [
            Entry(path, {"A": "added", "D": "removed"}.get(letter, "modified"), old if letter == "D" else new)
            for path, old, new, letter in rows
        ]

    def read(self, name: str) -> bytes | None:
        """An object by any name that Git knows, such as `SHA:path`; None when there is none."""
        header, _, content = self._run("cat-file", "--batch", stdin=f"{name}\n".encode()).partition(b"\n")
        return None if header.endswith(b" missing") else content[:-1]

    def set_ref(self, ref: str, sha: str | None) -> None:
        self._run("update-ref", *((ref, sha) if sha else ("-d", ref)))

    def copy_from(self, other: "GitStore", sha: str, ref: str) -> None:
        self._run("fetch", "--quiet", str(other.directory), f"+{sha}:{ref}")

    def branches(self) -> dict[str, str]:
        lines = self._text("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads").splitlines()
        return dict(line.split(" ") for line in lines)


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def _file_change(path: str, content: str | bytes | Symlink | Submodule | None) -> bytes:
    quoted = b'"%s"' % b"".join(b"\\%03o" % byte for byte in path.encode())
    if content is None:
        return b"D %s\n" % quoted
    if isinstance(content, Submodule):
        return b"M 160000 %s %s\n" % (content.commit.encode(), quoted)
    if isinstance(content, Symlink):
        return b"M 120000 inline %s\n%s" % (quoted, _data(content.target.encode()))
    data = content.encode() if isinstance(content, str) else content
    return b"M %s inline %s\n%s" % (b"100755" if data.startswith(b"#!") else b"100644", quoted, _data(data))
