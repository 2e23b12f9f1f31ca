"""A benchmark's own directory, environment and network."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

from ghapp.engine.cache import remove
from tests.support import loopback, tools

_OUTER_NETWORK = "BENCHMARK_OUTER_NETWORK"
_KEPT = ("HOME", "LANG", "TMPDIR", "PYTHONPATH", _OUTER_NETWORK)


@contextmanager
def scratch(*providers: str, minutes: int) -> Iterator[Path]:
    """The pinned engines, these providers from disk, an empty cache, and none of the caller's settings or proxies."""
    path = tools.engines_path()
    directory = Path(mkdtemp(prefix="benchmark-")).resolve()

    def give_up(number: int, _: object) -> None:
        sys.exit(f"Not finished after {minutes} minutes." if number == signal.SIGALRM else "Stopped.")

    try:
        environment = {name: os.environ[name] for name in _KEPT if name in os.environ} | {
            **tools.OFFLINE,
            "PATH": path,
            "GIT_CONFIG_GLOBAL": os.devnull,
            "PLANPOST_CACHE_DIR": str(directory / "cache"),
            "TF_CLI_CONFIG_FILE": str(tools.cli_config(directory, *providers)),
        }
        for number in (signal.SIGALRM, signal.SIGTERM):
            signal.signal(number, give_up)
        signal.alarm(60 * minutes)
        with patch.dict(os.environ, environment, clear=True):
            yield directory
    finally:
        signal.alarm(0)
        remove(directory)


def has_own_network() -> bool:
    return os.environ.get(_OUTER_NETWORK) not in (None, _network())


def enter_own_network(*packages: str) -> None:
    """Starts this command again where there is nothing but loopback. `packages` are fetched first."""
    if has_own_network():
        loopback.bring_up()
        return
    for package in ("opentofu", "terraform", *packages):
        tools.prefix(package)
    command = ["unshare", "--map-root-user", "--net", sys.executable, *sys.orig_argv[1:]]
    os.execvpe(command[0], command, os.environ | {_OUTER_NETWORK: _network()})


def _network() -> str:
    return str(Path("/proc/self/ns/net").readlink())
