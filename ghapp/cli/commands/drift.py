"""`planpost drift`."""

import click
from msgspec.structs import replace

from ghapp.cli.local import planning_options, working_on
from ghapp.cli.printing import detailed_exitcode_option, exit_code, show
from ghapp.cli.selection import select, selection_options
from ghapp.cli.terminal import Terminal
from ghapp.lifecycle.pull import Intent
from ghapp.lifecycle.view.drift import explain
from ghapp.model.report import ComponentReport, Report
from ghapp.model.settings import Values


@click.command("drift")
@selection_options
@planning_options
@detailed_exitcode_option
def command(
    names: tuple[str, ...],
    base: str | None,
    everything: bool,
    plain: bool,
    values: Values | None,
    format: str,
    detailed_exitcode: bool,
    verbose: bool,
) -> None:
    """Find changes made outside the engine, and code that was never applied."""
    with working_on(select(names, base, everything), plain=plain, verbose=verbose, values=values) as local:
        terminal = Terminal(local, local.sources(), Intent(), looks_ahead=False)
        report = Report(components=tuple(map(_explained, terminal.reports.values())))
    show(report, format)
    raise SystemExit(exit_code(report, detailed_exitcode))


def _explained(report: ComponentReport) -> ComponentReport:
    cause = explain(report, code_was_applied=False)
    return replace(report, notices=(*report.notices, cause)) if cause else report
