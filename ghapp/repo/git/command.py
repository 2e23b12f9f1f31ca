"""Git as a process."""

import os
import re
import subprocess
import threading
from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from ghapp.model.errors import PlanpostError

MAX_OUTPUT_BYTES = 256 << 20  # a listing of about two million files, or a diff of that many bytes

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    f"core.attributesFile={os.devnull}",
    "core.fsmonitor=false",
    "core.quotePath=true",
    "credential.helper=",
    "diff.suppressBlankEmpty=false",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
    "i18n.commitEncoding=UTF-8",
    "merge.default=text",
    "merge.directoryRenames=false",  # as GitHub merges
    "merge.renormalize=false",
    "protocol.ext.allow=never",
)
_FIXED = {
    "GIT_ASKPASS": "",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
# Git's other variables redirect it to another repository, or trace its headers.
_INHERITED = ("GIT_CEILING_DIRECTORIES", "GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_PROXY_SSL_", "GIT_SSH", "GIT_SSL_")


class GitError(PlanpostError):
    pass


def start(
    directory: Path, *args: str, env: Mapping[str, str] = {}, stdin: int = subprocess.DEVNULL, **options: Any
) -> subprocess.Popen[bytes]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_INHERITED) or not name.startswith(("GIT_", "PLANPOST_"))
    }
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        return subprocess.Popen(
            ["git", "-C", directory, *settings, *args],
            env={**inherited, **_FIXED, **env},
            stdin=stdin,
            stdout=subprocess.PIPE,
            **options,
        )
    except FileNotFoundError:
        raise GitError("Git is not on PATH. Install Git 2.38 or newer.") from None


def run(
    directory: Path, *args: str, env: Mapping[str, str] = {}, ok: Container[int] = (0,), **options: Any
) -> subprocess.CompletedProcess[bytes]:
    with TemporaryFile() as errors:
        with start(directory, *args, env=env, stderr=errors, **options) as process:
            assert process.stdout
            output = process.stdout.read(MAX_OUTPUT_BYTES + 1)
            if len(output) > MAX_OUTPUT_BYTES:
                process.kill()
                raise GitError(
                    f"git {args[0]} gave more than {MAX_OUTPUT_BYTES >> 20} MiB, the most that Planpost reads."
                )
        errors.seek(0)
        said = without_credentials(errors.read().decode(errors="replace"), env)
    if process.returncode not in ok:
        raise GitError(f"git {args[0]} failed: {said}")
    return subprocess.CompletedProcess(args, process.returncode, output, said.encode())


def without_credentials(message: str, env: Mapping[str, str]) -> str:
    for value in env.values():
        if header := re.search(r"(?i)authorization:.*?(\S+)\s*$", value):
            message = message.replace(header[1], "***")
    return re.sub(r"(?<=://)[^/\s]*@", "", message).strip()[-2000:]


class Blobs:
    """Reads objects by id. All reads inside `batch` share one process, which starts on the first."""

    def __init__(self, directory: Path, env: Mapping[str, str] = {}) -> None:
        self._directory = directory
        self._env = env
        self._lock = threading.RLock()
        self._users = 0
        self._pipes: tuple[IO[bytes], IO[bytes]] | None = None
        self._cleanup = ExitStack()

    @contextmanager
    def batch(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._stop()

    def read(self, blob: str, limit: int) -> bytes | None:
        """None when the object is larger than `limit` bytes."""
        with self.batch(), self._lock:
            size, answers = self._request(blob)
            if size > limit:
                self._stop()
                return None
            return b"".join(self._chunks(size, answers))

    def copy(self, blob: str, destination: IO[bytes]) -> None:
        with self.batch(), self._lock:
            destination.seek(0)
            destination.truncate()
            destination.writelines(self._chunks(*self._request(blob)))

    def _request(self, blob: str) -> tuple[int, IO[bytes]]:
        if self._pipes is None:
            process = start(
                self._directory, "cat-file", "--batch", env=self._env, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            self._cleanup.enter_context(process)
            assert process.stdin and process.stdout
            self._pipes = process.stdin, process.stdout
        requests, answers = self._pipes
        with suppress(BrokenPipeError):  # then there is no answer either
            os.write(requests.fileno(), f"{blob}\n".encode())
        header = answers.readline().split()
        if len(header) != 3:
            self._stop()
            raise GitError(f"Git cannot read the object {blob}. Fetch the repository again.")
        return int(header[2]), answers

    def _chunks(self, size: int, answers: IO[bytes]) -> Iterator[bytes]:
        while size and (chunk := answers.read(min(size, 1 << 20))):
            size -= len(chunk)
            yield chunk
        if not answers.read(1):  # Git ends each with a line break, once it has found it sound
            self._stop()
            raise GitError("Git stopped in the middle of a file.")

    def _stop(self) -> None:
        self._pipes = None
        self._cleanup.close()
