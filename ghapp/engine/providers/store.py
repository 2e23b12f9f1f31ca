"""One copy of each provider version, shared by every run.

The engine installs a package in a directory of ours that holds nothing but its address and version, so a
repository can choose which package it asks for, but not what is stored under that name.
"""

import os
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ghapp.engine.cache import Entry, key, remove
from ghapp.engine.events import EngineError, error
from ghapp.engine.processes.runner import Runner
from ghapp.engine.providers import lockfile
from ghapp.engine.providers.cliconfig import CliConfig
from ghapp.engine.providers.lockfile import Locked
from ghapp.model.errors import PlanpostError
from ghapp.model.versions import satisfies

_ADDRESS = re.compile(r"[a-z0-9][a-z0-9.-]*(?::[0-9]+)?(?:/[a-z0-9][a-z0-9_-]*){2}")
_SELECTION_LASTS = 3600  # seconds for which "the newest version" is not asked again


@dataclass(frozen=True)
class Package:
    address: str
    locked: Locked  # the version, and the checksums that the engine recorded
    platform: str
    directory: Path
    executable: Path

    def link(self, providers: Path) -> None:
        """Makes the package appear in a directory laid out as the engine's."""
        link = providers / self.address / self.locked.version / self.platform
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(self.directory)


class Store:
    """Packages that it returns stay in the cache until it is closed."""

    def __init__(self, runner: Runner, config: CliConfig) -> None:
        self._runner, self._config = runner, config
        self._held = ExitStack()
        self.holds: list[int] = []

    def close(self) -> None:
        self._held.close()

    def provide(self, address: str, constraints: Sequence[str], locked: Locked | None) -> Package | None:
        """The package that `init` would install, or None if `init` must decide, and say what is wrong."""
        if not _ADDRESS.fullmatch(address):
            return None
        try:
            version = locked.version if locked else self._newest(address, constraints)
            if not satisfies(version, constraints):
                return None
            entry = self._entry(address, version)
            entry.ensure(lambda staging: self._install(staging, address, [version]))
            package = _open(entry.path, address)
            if locked and locked.hashes:
                self._verify(package, locked)
        except (PlanpostError, OSError):
            return None
        return package

    def _entry(self, address: str, version: str) -> Entry:
        # A package from a mirror on disk is a link into it, so its checksum holds only while those files do.
        origin = key(self._config.identity, address, version, self._config.offered(address, version))
        entry = Entry("providers", f"{address.rpartition('/')[2]}-{origin}")
        self.holds.append(self._held.enter_context(entry.hold()).fileno())
        return entry

    def _newest(self, address: str, constraints: Sequence[str]) -> str:
        question = key(self._config.identity, address, sorted(set(constraints)), self._config.offered(address))
        answer = Entry("selections", question)
        with answer.hold(), answer.turn():
            known = None
            with suppress(FileNotFoundError):
                version = answer.path.read_text(errors="replace")
                if (entry := self._entry(address, version)).is_intact():  # a damaged answer names no entry
                    if time.time() - answer.path.stat().st_mtime < _SELECTION_LASTS:
                        return version
                    known = _open(entry.path, address)
            version = self._install(answer.staging, address, constraints, known=known).version
            self._entry(address, version).ensure(answer.staging.rename)
            chosen = answer.staging / "version"
            answer.staging.mkdir(exist_ok=True)
            chosen.write_text(version)
            chosen.replace(answer.path)
            return version

    def _verify(self, package: Package, locked: Locked) -> None:
        """Raises unless the engine would accept this package under these checksums."""
        # One of each kind that the engine recorded is this platform's, so a lock file with all of them has that one.
        if any((ours := package.locked.scheme(kind)) and ours <= locked.hashes for kind in ("h1:", "zh:")):
            return
        verdict = Entry("checksums", key(package.address, sorted(package.locked.hashes), sorted(locked.hashes)))

        def ask_the_engine(staging: Path) -> None:
            accepted = self._install(staging, package.address, [locked.version], locked=locked)
            if not package.locked.scheme("h1:") <= accepted.hashes:
                raise EngineError([error("The provider's source now has another package under this version")])
            _keep_only(staging, ())

        with verdict.hold():
            verdict.ensure(ask_the_engine)

    def _install(
        self,
        staging: Path,
        address: str,
        constraints: Sequence[str],
        *,
        locked: Locked | None = None,
        known: Package | None = None,
    ) -> Locked:
        root, packages = staging / "root", staging / "packages"
        root.mkdir(parents=True)
        packages.mkdir()
        wanted = {"source": address} | ({"version": ", ".join(constraints)} if constraints else {})
        (root / "main.tf.json").write_bytes(msgspec.json.encode({"terraform": {"required_providers": {"it": wanted}}}))
        environment = {"TF_PLUGIN_CACHE_DIR": str(packages), "TMPDIR": str(root)}
        if locked:
            lockfile.write(root, {address: locked})
        if known:  # saves the download when it is still the newest
            known.link(packages)
            environment["TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE"] = "1"
        if self._runner.sandbox:
            environment |= self._config.furnish(staging / "home")
        self._runner.plus(environment, read=[known.directory] if known else [], write=[staging]).init(
            root, "-backend=false"
        ).checked()
        if not (installed := lockfile.read(root).get(address)):
            raise EngineError([error("The engine knows this provider by another address")])
        lockfile.write(staging, {address: installed})
        _keep_only(staging, ("packages", lockfile.NAME))
        _make_read_only(packages)
        return installed


def _open(entry: Path, address: str) -> Package:
    locked = lockfile.read(entry).get(address)
    pattern = f"{address}/*/*/terraform-provider-{address.rpartition('/')[2]}*"
    programs = sorted(filter(Path.is_file, (entry / "packages").glob(pattern)))
    if not locked or not (programs := [path for path in programs if path.parent.parent.name == locked.version]):
        raise FileNotFoundError(entry)
    folder = programs[0].parent
    return Package(address, locked, folder.name, folder.resolve(), folder.resolve() / programs[0].name)


def _keep_only(directory: Path, names: Sequence[str]) -> None:
    for path in directory.iterdir():
        if path.name not in names:
            remove(path)


def _make_read_only(packages: Path) -> None:
    for folder, _, names in os.walk(packages):
        for file in (Path(folder, name) for name in names):
            if not file.is_symlink():
                file.chmod(file.stat().st_mode & 0o555)
