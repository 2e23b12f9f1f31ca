"""Summarises plans that somebody else's pipeline has made."""

import glob
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ghapp.model.components import Protection
from ghapp.model.errors import PlanpostError
from ghapp.model.report import ComponentReport, Report, Upgrade
from ghapp.model.settings import Values
from ghapp.plan import document
from ghapp.plan.changes import DETAILED, summarise
from ghapp.plan.document import Plan
from ghapp.plan.names import component_names
from ghapp.plan.redaction.redactor import Redactor
from ghapp.policy.protection import protected, unprotected

STDIN = "-"
_IN_DIRECTORY = ("tfplan.json", "plan.json", "*.tfplan.json", "*.plan.json")


def report_for(
    patterns: Sequence[str],
    *,
    values: Values = "private",
    protect: Sequence[str] = (),
    config: Path | None = None,
    base_config: Path | None = None,
    detailed: int | None = DETAILED,
    layout: bool = False,
) -> Report:
    """`patterns` are files, globs, directories or `-`. `config` and `base_config` hold the code after and before."""
    components = []
    files = _named_files(patterns)
    for name, plan in _plans(files):
        committed: list[str] | None = None
        protections: tuple[Protection, ...] = ()
        upgrades: tuple[Upgrade, ...] = ()
        if config or base_config:
            from ghapp.execute.plan_files.code import read_code  # HCL costs more to import than most plans do to read

            committed, protections, upgrades = read_code(name, config, base_config, alone=len(files) == 1)
        redactor = Redactor(plan, committed, values)
        changes = summarise(plan, redactor, detailed=detailed, laid_out=detailed if layout else 0)
        components.append(
            ComponentReport(
                name=name,
                path=name,
                status="failed" if plan.errored else "unchanged" if changes.no_changes else "changes",
                new=not (plan.has_state or plan.errored or changes.no_changes),
                changes=changes,
                upgrades=upgrades,
                protected=protected(changes, protections, protect, redactor.whole),
                unprotected=unprotected(protections, changes) if config else (),
            )
        )
    return Report(components=tuple(components))


def _named_files(patterns: Sequence[str]) -> list[tuple[str, Path]]:
    found = {file.absolute(): (file, label) for pattern in patterns for file, label in _files(pattern)}
    files, labels = [file for file, _ in found.values()], [label for _, label in found.values()]
    names = component_names(labels if len(set(labels)) == len(labels) else files, Path.cwd())
    return list(zip(names, files, strict=True))


def _plans(files: Sequence[tuple[str, Path]]) -> Iterator[tuple[str, Plan]]:
    for name, file in files:
        source = "Standard input" if str(file) == STDIN else str(file)
        parts = document.split(_read(file, source))
        for number, part in enumerate(parts, 1):
            yield (f"{name}:{number}" if len(parts) > 1 else name), document.load(part, source)


def _files(pattern: str) -> list[tuple[Path, Path]]:
    """Each file, with the path that its component is named after."""
    path = Path(pattern)
    if pattern == STDIN or (path.exists() and not path.is_dir()):
        return [(path, Path("plan.json") if pattern == STDIN or not path.is_file() else path)]
    if path.is_dir():
        files = sorted({file for name in _IN_DIRECTORY for file in path.rglob(name) if ".terraform" not in file.parts})
        if not files:
            raise PlanpostError(f"{pattern} holds no tfplan.json or plan.json; name the plan files, or give a glob.")
        return [
            (file, file if file.parent == path and file.name in _IN_DIRECTORY else file.relative_to(path))
            for file in files
        ]
    matches = sorted(map(Path, glob.glob(pattern, recursive=True, include_hidden=True)))  # noqa: PTH207
    if not (files := [match for match in matches if match.is_file()]):
        raise PlanpostError(
            f"No file matches {pattern}." if glob.escape(pattern) != pattern else f"{pattern} does not exist."
        )
    return [(file, file) for file in files]


def _read(file: Path, source: str) -> bytes:
    try:
        if str(file) == STDIN:
            return sys.stdin.buffer.read(document.MAX_BYTES + 1)
        if file.stat().st_size > document.MAX_BYTES:
            raise document.too_large(source)
        with file.open("rb") as stream:
            return stream.read(None if file.is_file() else document.MAX_BYTES + 1)
    except OSError as error:
        raise PlanpostError(f"Cannot read {source}: {error.strerror}.") from error
