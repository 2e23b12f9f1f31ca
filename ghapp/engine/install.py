"""Finds an engine or a Terragrunt that satisfies a component, installing one from conda-forge if none does."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from ghapp.engine.cache import Entry, cache_directory, key, remove
from ghapp.model.components import Component
from ghapp.model.errors import PlanpostError
from ghapp.model.settings import EngineName, Tool
from ghapp.model.versions import is_older, nearest, release, satisfies, terms

if TYPE_CHECKING:
    from rattler import RepoDataRecord

ENGINES: tuple[EngineName, ...] = ("opentofu", "terraform")
PROGRAMS: dict[Tool, str] = {"opentofu": "tofu", "terraform": "terraform", "terragrunt": "terragrunt"}
TITLES: dict[Tool, str] = {"opentofu": "OpenTofu", "terraform": "Terraform", "terragrunt": "Terragrunt"}
OLDEST: dict[Tool, str] = {"opentofu": "1.6.0", "terraform": "1.0.0", "terragrunt": "1.0.0"}

# tenv's proxies are native programs, known by the manager that stands beside them. Other shims are scripts.
_MANAGERS = ("tenv",)
_EXECUTABLE_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_MULTIPLEXERS = ("mise", "aqua-proxy", "proto-shim", "snap")
# Where version managers keep the real programs: the variable that moves the place, its default, and a glob.
_MANAGED = (
    ("TENV_ROOT", ".tenv", "*/*/{program}"),
    ("TFENV_CONFIG_DIR", ".tfenv", "versions/*/{program}"),
    ("TOFUENV_CONFIG_DIR", ".tofuenv", "versions/*/{program}"),
    ("TGENV_CONFIG_DIR", ".tgenv", "versions/*/{program}"),
    ("ASDF_DATA_DIR", ".asdf", "installs/{name}/*/bin/{program}"),
    ("MISE_DATA_DIR", ".local/share/mise", "installs/{name}/*/{program}"),
    ("MISE_DATA_DIR", ".local/share/mise", "installs/{name}/*/bin/{program}"),
)


@dataclass(frozen=True)
class Engine:
    name: EngineName
    version: str
    path: Path

    def since(self, *, opentofu: str, terraform: str) -> bool:
        return release(self.version) >= release(opentofu if self.name == "opentofu" else terraform)


class Program(NamedTuple):
    version: str
    path: Path


def find_engine(name: EngineName | None, versions: Sequence[str], announce: Callable[[str], None]) -> Engine:
    """With no name, it is whichever engine PATH has, and OpenTofu if it has both or neither."""
    name = name or next((known for known in ENGINES if _offered(known)), "opentofu")
    return Engine(name, *find(name, versions, announce))


def find(name: Tool, versions: Sequence[str], announce: Callable[[str], None]) -> Program:
    """The first on PATH that satisfies every constraint, else the newest installed one, else a new install."""
    if refusal := _too_old(name, versions):
        raise PlanpostError(refusal)

    def suits(program: Program) -> bool:
        return _suits(program.version, versions) and release(program.version) >= release(OLDEST[name])

    if first := next(filter(suits, _probed(name, _on_path(name))), None):
        return first
    newest = sorted(filter(suits, installed(name)), key=lambda program: release(program.version), reverse=True)
    return next(filter(_keep, newest), None) or _install(name, versions, announce)


def old_pins(component: Component) -> Iterator[str]:
    """Why it cannot be run. Where no engine is named, either may run it, and Terraform goes further back."""
    with suppress(PlanpostError):  # a constraint that cannot be read is for the plan to report
        engine = _too_old(component.engine or "terraform", component.versions)
        yield from filter(None, (engine, _too_old("terragrunt", component.unit.versions if component.unit else ())))


def _too_old(name: Tool, versions: Sequence[str]) -> str | None:
    """Why no version that Planpost can run will do, if so."""
    if not any(is_older(terms(constraint), OLDEST[name]) for constraint in versions):
        return None
    return (
        f"The repository asks for {TITLES[name]} {', '.join(versions)}, and the oldest that Planpost can run is "
        f"{OLDEST[name]}. {_advice(name)}"
    )


def installed(name: Tool) -> list[Program]:
    """Those on PATH, then those of version managers, then Planpost's own."""
    return [*_probed(name, _on_path(name)), *_probed(name, _managed(name)), *_cached(name)]


def _advice(name: Tool) -> str:
    key = "terragrunt_version" if name == "terragrunt" else "version"
    return f"Change the constraint. In planpost.yml, `{key}` takes the place of a version file."


def _suits(version: str, constraints: Sequence[str]) -> bool:
    # The engines compare `required_version` with their release number, whatever follows it.
    return satisfies(version, constraints) or satisfies(version.partition("-")[0], constraints)


def _offered(name: Tool) -> bool:
    return any(os.access(Path(folder, PROGRAMS[name]), os.X_OK) for folder in os.get_exec_path())


def _on_path(name: Tool) -> Iterator[Path]:
    for folder in filter(Path.is_absolute, map(Path, os.get_exec_path())):
        # The setup-terraform and setup-opentofu actions move the real program to NAME-bin.
        yield from (folder / PROGRAMS[name], folder / f"{PROGRAMS[name]}-bin")


def _managed(name: Tool) -> Iterator[Path]:
    for variable, default, pattern in _MANAGED:
        root = Path(os.environ.get(variable) or Path("~", default).expanduser())
        yield from root.glob(pattern.format(name=name, program=PROGRAMS[name]))


def _cached(name: Tool) -> Iterator[Program]:
    for prefix in (cache_directory() / "engines").glob(f"{name}-*"):
        if Entry("engines", prefix.name).is_intact():
            yield Program(prefix.name.removeprefix(f"{name}-"), prefix / "bin" / PROGRAMS[name])


def _probed(name: Tool, paths: Iterator[Path]) -> Iterator[Program]:
    for path in paths:
        try:
            real = path.resolve()
            banner = _banner(name, real) if _is_real(real) else ""
        except (OSError, subprocess.SubprocessError):
            continue
        if match := re.search(
            rf"^(?i:{TITLES[name]}) (?:version )?v?([0-9]+\.[0-9]+\.[0-9]+(?:-[0-9A-Za-z.]+)?)", banner, re.MULTILINE
        ):
            yield Program(match[1], real)


def _is_real(path: Path) -> bool:
    """A shim picks its version by directory, swallows signals and needs the user's home, so it will not do."""
    if path.name in _MULTIPLEXERS or not os.access(path, os.X_OK):
        return False
    if path.stat().st_size < 30_000_000 and any(path.with_name(manager).exists() for manager in _MANAGERS):
        return False
    with path.open("rb") as program:
        return program.read(4) in _EXECUTABLE_MAGIC


def _banner(name: Tool, path: Path) -> str:
    def ask() -> bytes:
        # conda-forge's Terragrunt says that its version is `latest`.
        for record in (
            path.parent.with_name("conda-meta").glob("terragrunt-[0-9]*.json") if name == "terragrunt" else ()
        ):
            return f"terragrunt {record.name.split('-')[1]}".encode()
        question = "--version" if name == "terragrunt" else "version"
        quiet = {"CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": os.devnull, "HOME": os.devnull}
        return subprocess.run([path, question], env=quiet, cwd="/", capture_output=True, timeout=60, check=True).stdout

    status = path.stat()
    return Entry("probes", key(str(path), status.st_ino, status.st_size, status.st_mtime_ns)).remember(ask).decode()


@cache
def _hold(prefix: Path) -> IO[bytes]:
    """A program may be used at any later time, so its entry is held for as long as this process lives."""
    return Entry("engines", prefix.name).hold()


def _keep(program: Program) -> bool:
    if program.path.is_relative_to(cache_directory() / "engines"):
        _hold(program.path.parent.parent)
    return program.path.exists()


def _install(name: Tool, constraints: Sequence[str], announce: Callable[[str], None]) -> Program:
    wanted = f"{TITLES[name]} {', '.join(constraints)}".strip()
    turn = Entry("engines", f"download-{name}")
    with turn.turn():
        # Whoever had the turn before may have installed one that suits.
        for program in _cached(name):
            if _suits(program.version, constraints) and _keep(program):
                return program
        try:
            record = _newest(name, constraints, wanted)
            announce(f"{wanted} is not installed. Installing it from conda-forge into {turn.path.parent}.")
            entry = Entry("engines", f"{name}-{record.version}")
            _hold(entry.path)
            entry.ensure(lambda prefix: _unpack(record, prefix, turn.staging))
        except PlanpostError:
            raise
        except Exception as error:  # rattler's errors share no base class
            raise PlanpostError(
                f"{wanted} could not be installed from conda-forge: {error}. Put it on PATH."
            ) from error
    return Program(str(record.version), entry.path / "bin" / PROGRAMS[name])


def _newest(name: Tool, constraints: Sequence[str], wanted: str) -> "RepoDataRecord":
    import asyncio

    from rattler import Gateway, Subdir

    query = Gateway().query(["conda-forge"], [Subdir.current()], [name], recursive=False)
    records = [
        record
        for source in asyncio.run(query)
        for record in source
        if re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", str(record.version))
    ]
    records.sort(key=lambda record: (release(str(record.version)), record.build_number))
    records = [record for record in records if release(str(record.version)) >= release(OLDEST[name])]
    if suitable := [record for record in records if satisfies(str(record.version), constraints)]:
        return suitable[-1]
    offered = {*(str(record.version) for record in records), *(program.version for program in installed(name))}
    usable = [version for version in offered if release(version) >= release(OLDEST[name])]
    offer = f"The nearest version that can be had is {nearest(usable, constraints)}." if usable else ""
    raise PlanpostError(
        f"{wanted} is neither installed nor on conda-forge. {offer} Put a suitable one on PATH, or c{_advice(name)[1:]}"
    )


def _unpack(record: "RepoDataRecord", prefix: Path, downloads: Path) -> None:
    import asyncio

    from rattler import install

    asyncio.run(install([record], prefix, cache_dir=downloads, show_progress=False))
    remove(downloads)
