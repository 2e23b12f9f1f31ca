"""`planpost summary`."""

import gc
import os
from pathlib import Path

import click

from ghapp.cli.printing import (
    check_layout,
    detailed_exitcode_option,
    exit_code,
    format_option,
    layout_option,
    show,
    values_option,
)
from ghapp.execute.plan_files.report import report_for
from ghapp.model.errors import PlanpostError
from ghapp.model.settings import Values
from ghapp.plan.changes import DETAILED

_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command("summary")
@click.argument("files", nargs=-1, required=True)
@click.option("--config", type=_DIRECTORY, help="The code that was planned, read for prevent_destroy and known words.")
@click.option("--base-config", type=_DIRECTORY, help="The same code before the change.")
@click.option("--protect", multiple=True, metavar="GLOB", help="Treat matching addresses as protected. Repeatable.")
@values_option
@layout_option
@format_option
@detailed_exitcode_option
def command(
    files: tuple[str, ...],
    config: Path | None,
    base_config: Path | None,
    protect: tuple[str, ...],
    values: Values | None,
    layout: bool,
    format: str,
    detailed_exitcode: bool,
) -> None:
    """Summarise the output of `show -json PLANFILE`.

    FILES are plan files, globs, directories such as Terragrunt's --json-out-dir, or - for standard input.
    """
    check_layout(layout, format)
    for option, directory in (("--config", config), ("--base-config", base_config)):
        if directory and (start := _run_all_directory(files, directory)):
            raise PlanpostError(
                f"Give {option} the directory where `terragrunt run --all` was run, which seems to be {start}."
            )
    # A large plan becomes millions of objects with no cycles, which the collector would walk again and again.
    gc.disable()
    try:
        report = report_for(
            files,
            values=values or "private",
            protect=protect,
            config=config,
            base_config=base_config,
            detailed=None if format == "html" else DETAILED,
            layout=layout,
        )
        show(report, format)
    finally:
        gc.freeze()  # or it would walk them once now, and again at exit
        gc.enable()
    raise click.exceptions.Exit(exit_code(report, detailed_exitcode))


def _run_all_directory(files: tuple[str, ...], code: Path) -> Path | None:
    """Terragrunt files a plan under its unit's path from where it ran. Gives that place, if it is below `code`."""
    given = filter(Path.is_dir, map(Path, files))
    units = [plan.parent.relative_to(each) for each in given for plan in each.rglob("tfplan.json")]
    if not units or any((code / each).is_dir() for each in units):
        return None
    for directory, below, _ in os.walk(code):
        below[:] = sorted(name for name in below if not name.startswith("."))
        if all(Path(directory, each, "terragrunt.hcl").is_file() for each in units):
            return Path(directory)
    return None
