"""Whole schemas, read once from each package and kept in the cache."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import msgspec

from ghapp.engine.cache import Entry, key
from ghapp.engine.processes.environment import matches
from ghapp.engine.processes.runner import Runner
from ghapp.engine.processes.sockets import socket_directory
from ghapp.engine.providers.store import Package
from ghapp.engine.relay.plugin import Plugin
from ghapp.engine.relay.schema import Schema
from ghapp.model.errors import Cancelled

# These vary between components, terminals and workflow runs, and no provider's schema follows them.
_IRRELEVANT = (
    *("TF_VAR_*", "SHLVL", "OLDPWD", "_", "TERM*", "TMUX*", "LC_*", "XDG_*", "TRACEPARENT"),
    *("RUNNER_*", "GITHUB_RUN_*", "GITHUB_*_REF", "GITHUB_REF_*"),
)
_SWITCHES = ("", "0", "1", "true", "false")
_READ_LIMIT = 300  # seconds


def schema_of(package: Package, runner: Runner) -> Schema:
    """`runner` must not be open to the checkout, or a repository's code could alter what every run is then told."""
    entry = Entry("schemas", key(sorted(package.locked.scheme("h1:")), _circumstances(runner.environment)))
    with entry.hold():
        entry.ensure(lambda path: path.write_bytes(msgspec.msgpack.encode(asyncio.run(_read(package, runner)))))
        try:
            return _load(entry.path, entry.path.stat().st_mtime_ns)
        except ValueError:
            entry.path.unlink(missing_ok=True)  # damaged, so the next run reads it again
            raise


def _circumstances(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    """A required argument becomes optional when its variable is set, and switches turn on whole types."""
    return sorted(
        (name, value.lower() if value.lower() in _SWITCHES else "set")
        for name, value in environment.items()
        if not matches(name, _IRRELEVANT)
    )


@lru_cache(maxsize=8)
def _load(path: Path, _modified: int) -> Schema:
    return msgspec.msgpack.decode(path.read_bytes(), type=Schema)


async def _read(package: Package, runner: Runner) -> Schema:
    with socket_directory() as folder:
        private = dict.fromkeys(("PLUGIN_UNIX_SOCKET_DIR", "TMPDIR", "HOME"), str(folder))
        plugin = Plugin(runner.plus(private, read=[package.directory], write=[folder]), package.executable, folder)
        try:
            await plugin.connect()
            reading = asyncio.create_task(asyncio.wait_for(plugin.read_schema(), min(runner.timeout, _READ_LIMIT)))
            while not reading.done():
                if runner.cancel and runner.cancel.is_set():
                    reading.cancel()
                    raise Cancelled
                await asyncio.wait([reading], timeout=0.1)
            return reading.result()
        finally:
            plugin.close()
