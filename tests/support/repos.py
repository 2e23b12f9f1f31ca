"""Real Git repositories, written from dicts of files."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

IDENTITY = {
    "GIT_AUTHOR_NAME": "author",
    "GIT_AUTHOR_EMAIL": "author@example.com",
    "GIT_COMMITTER_NAME": "author",
    "GIT_COMMITTER_EMAIL": "author@example.com",
}


@dataclass(frozen=True)
class Link:
    target: str


def write(root, files):
    """Text is dedented, bytes are written as they are, a Link is a symlink, and None deletes a file or directory."""
    for name, content in files.items():
        path = Path(root) / name
        if path.is_symlink():
            path.unlink()
        if content is None:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.unlink(missing_ok=True)
            path.symlink_to(content.target)
        else:
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
    return Path(root)


class Repo:
    """A work tree on branch `main`. `files`, when given, are its first commit."""

    def __init__(self, root, files=None):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--template=", "--initial-branch=main")
        if files is not None:
            self.commit(files)

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.root, env=os.environ | IDENTITY, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def write(self, files):
        write(self.root, files)

    def commit(self, files=None, message="Change"):
        """Writes `files`, commits everything, and returns the commit's SHA."""
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def switch(self, branch, start=None):
        """Creates the branch when `start` is given."""
        self.git("switch", "--quiet", *(["--create", branch, start] if start else [branch]))
