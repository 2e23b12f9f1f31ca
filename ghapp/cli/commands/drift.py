"""`planpost drift`."""

import click
from msgspec.structs import replace

from ghapp.cli.local import planning_options, working_on
from ghapp.cli.printing import detailed_exitcode_option, exit_code, show
from ghapp.cli.selection import select, selection_options
from ghapp.execute.drift import explain
from ghapp.execute.planning import plan_all
from ghapp.execute.target import Target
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
        targets = local.targets()
        report = Report(components=tuple(map(_explained, targets, plan_all(targets, local.run))))
    show(report, format)
    raise SystemExit(exit_code(report, detailed_exitcode))


def _explained(target: Target, report: ComponentReport) -> ComponentReport:
    finding = explain(report, target.component.fingerprint, applied=None)
    return replace(report, notices=(*report.notices, finding.notice)) if finding else report
