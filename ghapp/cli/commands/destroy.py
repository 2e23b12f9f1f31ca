"""`planpost destroy`."""

import click

from ghapp.cli.consent import Consent, consent_options, finish
from ghapp.cli.local import planning_options, working_on
from ghapp.cli.selection import select, selection_options
from ghapp.cli.teardown import exclude_option, preview_destroy
from ghapp.execute.outcome import skipped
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
        targets, previews, needed = preview_destroy(local, bool(names), exclude)
        previews |= {name: skipped(previews[name], refusal).report for name, refusal in needed.items()}
        targets = [target for target in targets if previews[target.name].status not in ("unchanged", "skipped")]
        consent = Consent(local, previews, auto_approve, allow, allow_limits)
        refusals = consent.refusals(targets)
        stoppers = [*refusals, *(needed if names else ()), *(t.name for t in targets if not previews[t.name].digest)]
        if stoppers and not continue_on_error:
            results = consent.call_off(refusals, stoppers)
        else:
            results = consent.carry_out(targets, "Destroy all of this?", continue_on_error=continue_on_error)
    finish([_skipped_if_empty(report) for report in results], format)


def _skipped_if_empty(report: ComponentReport) -> ComponentReport:
    return skipped(report, notice("stack.nothing_to_destroy")).report if report.status == "unchanged" else report
