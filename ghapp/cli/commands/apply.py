"""`planpost apply`."""

from collections.abc import Mapping, Sequence

import click

from ghapp.cli.consent import call_off, carry_out, consent_options, finish, request_for
from ghapp.cli.local import intent_options, planning_options, working_on
from ghapp.cli.selection import select, selection_options
from ghapp.cli.terminal import Terminal, skipped
from ghapp.lifecycle.facts import Source
from ghapp.lifecycle.pull import Intent
from ghapp.model.notice import notice
from ghapp.model.report import ComponentReport
from ghapp.model.settings import Values


@click.command("apply")
@selection_options
@consent_options
@intent_options
@planning_options
def command(
    names: tuple[str, ...],
    base: str | None,
    everything: bool,
    auto_approve: bool,
    allow: tuple[str, ...],
    allow_limits: bool,
    replace: tuple[str, ...],
    target: tuple[str, ...],
    no_refresh: bool,
    plain: bool,
    values: Values | None,
    format: str,
    verbose: bool,
) -> None:
    """Plan, ask, then apply in dependency order."""
    with working_on(select(names, base, everything), plain=plain, verbose=verbose, values=values) as local:
        intent = Intent(replace=replace, targets=target, refresh=not no_refresh)
        terminal = Terminal(local, local.sources(intent), intent, auto_approve, local.readers())
        previews = {name: _unless_deleted(report) for name, report in terminal.reports.items()}
        request = request_for(_with_work(terminal.sources, previews), allow, allow_limits)
        if refusals := terminal.refusals(request):
            results = call_off(previews, refusals, stoppers=refusals)
        else:
            results = carry_out(terminal, previews, request, "apply", "Apply these changes?")
    finish(results, format)


def _unless_deleted(report: ComponentReport) -> ComponentReport:
    if report.deleted and report.status == "changes":
        return skipped(report, notice("stack.only_by_destroy", name=report.name))
    return report


def _with_work(sources: Sequence[Source], previews: Mapping[str, ComponentReport]) -> list[str]:
    """An unchanged component needs no second plan, unless an upstream's apply may change it or it has checks."""
    moving = {name for name, report in previews.items() if report.status != "unchanged"}
    return [
        source.component.name
        for source in sources
        if not source.affected.deleted
        and (
            any(each.name in moving for each in (source.component, *source.upstreams))
            or source.guards.wait
            or source.guards.hooks.after_apply
            or (source.component.unit and source.component.unit.has_apply_hooks)
        )
    ]
