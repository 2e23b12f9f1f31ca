"""`planpost apply`."""

from collections.abc import Mapping, Sequence

import click

from ghapp.cli.consent import Consent, consent_options, finish
from ghapp.cli.local import planning_options, replace_option, working_on
from ghapp.cli.selection import select, selection_options
from ghapp.execute.outcome import skipped
from ghapp.execute.planning import plan_all
from ghapp.execute.target import Target
from ghapp.model.notice import notice
from ghapp.model.report import ComponentReport
from ghapp.model.settings import Values


@click.command("apply")
@selection_options
@consent_options
@replace_option
@planning_options
def command(
    names: tuple[str, ...],
    base: str | None,
    everything: bool,
    auto_approve: bool,
    allow: tuple[str, ...],
    allow_limits: bool,
    replace: tuple[str, ...],
    plain: bool,
    values: Values | None,
    format: str,
    verbose: bool,
) -> None:
    """Plan, ask, then apply in dependency order."""
    with working_on(select(names, base, everything), plain=plain, verbose=verbose, values=values) as local:
        targets = local.targets(replace)
        previews = {report.name: _unless_deleted(report) for report in plan_all(targets, local.run)}
        consent = Consent(local, previews, auto_approve, allow, allow_limits)
        if refusals := consent.refusals(targets):
            results = consent.call_off(refusals, stoppers=refusals)
        else:
            results = consent.carry_out(_with_work(targets, previews), "Apply these changes?")
    finish(results, format)


def _unless_deleted(report: ComponentReport) -> ComponentReport:
    if report.deleted and report.status == "changes":
        return skipped(report, notice("stack.only_by_destroy", name=report.name)).report
    return report


def _with_work(targets: Sequence[Target], previews: Mapping[str, ComponentReport]) -> list[Target]:
    """An unchanged component needs no second plan, unless an upstream's apply may change it or it has checks."""
    moving = {name for name, report in previews.items() if report.status != "unchanged"}
    return [
        target
        for target in targets
        if not target.deleted
        and (
            not moving.isdisjoint({target.name, *target.upstreams})
            or target.guards.wait
            or target.guards.hooks.after_apply
        )
    ]
