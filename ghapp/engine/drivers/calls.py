"""Receives the shim's calls. The repository's code can make them too, so nothing in one is trusted."""

import marshal
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ghapp.engine.files import replace_file

CREDENTIALS, GIT_TRANSPORT = "planpost-credentials", "planpost"

_SHIM = Path(__file__).with_name("shim.py")
_LARGEST = 16 << 20
_AT_ONCE = 8


@dataclass(frozen=True)
class Call:
    kind: str
    cwd: Path
    arguments: list[str]
    environment: dict[str, str]
    _connection: socket.socket

    def answer(self, **fields: str) -> None:
        with suppress(OSError), self._connection:
            self._connection.sendall(marshal.dumps(fields))


def install_shim(engine: Path, programs: Path, settings: Mapping[str, str]) -> None:
    """`programs` goes on Terragrunt's PATH."""
    code = _SHIM.read_text().replace("SETTINGS: dict[str, str] = {}", f"SETTINGS = {dict(settings)!a}")
    replace_file(engine, f"#!{Path(sys.executable).resolve()} -IS\n{code}".encode(), 0o755)
    for name in (CREDENTIALS, f"git-remote-{GIT_TRANSPORT}"):
        (programs / name).symlink_to(engine)


@contextmanager
def listening(path: Path, take: Callable[[Call], None]) -> Iterator[None]:
    """`take` is called in other threads, and must see that the call is answered."""

    def receive(connection: socket.socket) -> None:
        try:
            connection.settimeout(60)
            with connection.makefile("rb") as stream:
                kind, cwd, count, *rest = map(os.fsdecode, stream.read(_LARGEST).split(b"\0"))
            variables = dict(each.partition("=")[::2] for each in rest[int(count) :])
        except (OSError, ValueError):
            connection.close()
        else:
            take(Call(kind, Path(cwd), rest[: int(count)], variables, connection))

    def accept() -> None:
        with suppress(OSError):
            while (connection := server.accept()[0]) and not over.is_set():
                pool.submit(receive, connection)
            connection.close()

    over = threading.Event()
    with socket.socket(socket.AF_UNIX) as server, ThreadPoolExecutor(_AT_ONCE) as pool:
        server.bind(str(path))
        server.listen()
        accepting = threading.Thread(target=accept, daemon=True)
        accepting.start()
        try:
            yield
        finally:
            over.set()
            with suppress(OSError), socket.socket(socket.AF_UNIX) as last:
                last.connect(str(path))
            with suppress(OSError):  # in case the repository's code has removed the socket
                server.shutdown(socket.SHUT_RDWR)
            accepting.join(1)
