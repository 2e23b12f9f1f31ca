"""`planpost destroy`."""

import click

from ghapp.cli.consent import call_off, carry_out, consent_options, finish, request_for
from ghapp.cli.local import planning_options, working_on
from ghapp.cli.selection import select, selection_options
from ghapp.cli.teardown import exclude_option, preview_destroy
from ghapp.cli.terminal import skipped
from ghapp.model.notice import notice
from ghapp.model.report import ComponentReport
from ghapp.model.settings import Values


@click.command("destroy")
@selection_options
@exclude_option
@click.option("--continue-on-error", is_flag=True, help="After a failure, go on with what does not lie beneath it.")
@consent_options
@planning_options
def command(
    names: tuple[str, ...],
    base: str | None,
    everything: bool,
    exclude: tuple[str, ...],
    continue_on_error: bool,
    auto_approve: bool,
    allow: tuple[str, ...],
    allow_limits: bool,
    plain: bool,
    values: Values | None,
    format: str,
    verbose: bool,
) -> None:
    """Preview, ask, then destroy in reverse dependency order."""
    with working_on(select(names, base, everything), plain=plain, verbose=verbose, values=values) as local:
        terminal, previews, needed = preview_destroy(local, bool(names), exclude, auto_approve)
        previews |= {name: skipped(previews[name], refusal) for name, refusal in needed.items()}
        doomed = [name for name, report in previews.items() if report.status not in ("unchanged", "skipped")]
        request = request_for(doomed, allow, allow_limits, continue_on_error)
        refusals = terminal.refusals(request)
        stoppers = [*refusals, *(needed if names else ()), *(name for name in doomed if not previews[name].digest)]
        if stoppers and not continue_on_error:
            results = call_off(previews, refusals, stoppers)
        else:
            results = carry_out(terminal, previews, request, "destroy", "Destroy all of this?")
    finish([_skipped_if_empty(report) for report in results], format)


def _skipped_if_empty(report: ComponentReport) -> ComponentReport:
    return skipped(report, notice("stack.nothing_to_destroy")) if report.status == "unchanged" else report
