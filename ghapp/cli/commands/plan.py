"""`planpost plan`."""

import click

from ghapp.cli.local import intent_options, planning_options, working_on
from ghapp.cli.printing import check_layout, detailed_exitcode_option, exit_code, layout_option, show
from ghapp.cli.selection import select, selection_options
from ghapp.cli.teardown import exclude_option, preview_destroy
from ghapp.cli.terminal import Terminal
from ghapp.lifecycle.pull import Intent
from ghapp.model.errors import PlanpostError
from ghapp.model.report import Report
from ghapp.model.settings import Values
from ghapp.render import notices
from ghapp.render.escaping import printable


@click.command("plan")
@selection_options
@click.option("--destroy", is_flag=True, help="Preview what `planpost destroy` would do.")
@exclude_option
@intent_options
@planning_options
@layout_option
@detailed_exitcode_option
def command(
    names: tuple[str, ...],
    base: str | None,
    everything: bool,
    destroy: bool,
    exclude: tuple[str, ...],
    replace: tuple[str, ...],
    target: tuple[str, ...],
    no_refresh: bool,
    plain: bool,
    values: Values | None,
    layout: bool,
    format: str,
    detailed_exitcode: bool,
    verbose: bool,
) -> None:
    """Show what applying would change. No file and no state is touched."""
    intent = Intent(replace=replace, targets=target, refresh=not no_refresh)
    if destroy and intent != Intent():
        raise PlanpostError(
            f"Give --destroy or {'--replace' if replace else '--target' if target else '--no-refresh'}, not both."
        )
    if exclude and not destroy:
        raise PlanpostError("--exclude goes with --destroy.")
    check_layout(layout, format)
    selection = select(names, base, everything)
    with working_on(selection, plain=plain, verbose=verbose, values=values, layout=layout) as local:
        if destroy:
            previews = preview_destroy(local, bool(names), exclude).previews
        else:
            previews = Terminal(local, local.sources(intent), intent, readers=local.readers()).reports
    report = Report(components=tuple(previews.values()))
    show(report, format)
    for said in (*local.selection.unread(), *local.selection.lost_guards(), *local.selection.excluded()):
        click.echo(printable(f"Warning: {notices.text(said)}"), err=True)
    raise SystemExit(exit_code(report, detailed_exitcode))
