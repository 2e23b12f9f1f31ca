"""What `destroy` and `plan --destroy` would take down, and what must stay."""

from collections.abc import Sequence
from typing import NamedTuple

import click
from msgspec.structs import replace

from ghapp.cli.local import Local
from ghapp.cli.selection import select
from ghapp.cli.terminal import Terminal
from ghapp.execute.state.queries import living
from ghapp.lifecycle.facts import Source
from ghapp.lifecycle.pull import Intent
from ghapp.model.components import Affected, Component
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport
from ghapp.policy.destroying import cycle_refusal, destroy_refusal
from ghapp.render import notices

exclude_option = click.option("--exclude", metavar="COMPONENT", multiple=True, help="Do not destroy it. Repeatable.")


class Teardown(NamedTuple):
    terminal: Terminal
    previews: dict[str, ComponentReport]
    refusals: dict[str, Notice]


def preview_destroy(local: Local, named: bool, exclude: Sequence[str], auto_approve: bool = False) -> Teardown:
    selection = local.selection
    excluded = (
        {each.component.name for each in select(exclude, selection.base_commit, False, selection.listed).affected}
        if exclude
        else ()
    )
    chosen = [each for each in selection.affected if each.component.name not in excluded]
    sources = {each.component.name: _source(local, each) for each in chosen}
    if named and (kept := [name for name, source in sources.items() if not source.guards.destroy]):
        raise PlanpostError(notices.text(notice("stack.indestructible", name=kept[0])))
    terminal = Terminal(
        local, [each for each in sources.values() if each.guards.destroy], Intent(destroy=True), auto_approve
    )
    previews = terminal.reports
    occupied = [name for name, report in previews.items() if report.status != "unchanged"]
    others = (_as_it_runs(local, each) for each in (*selection.head.components, *selection.head.disabled))

    def needs(component: Component, name: str) -> bool:
        return name in component.depends_on or component.name in previews[name].holds_states

    users = [each for each in others if each.name not in previews and any(needs(each, name) for name in occupied)]
    alive = living([local.target(local.source(Affected(component=each, reasons=()))) for each in users], local.run)
    refusals = {}
    for name in occupied:  # dependants first, so that one which stays keeps what lies beneath it
        needing = [each.name for each in alive if needs(each, name)]
        if refusal := destroy_refusal(name, sources[name].guards, needing):
            refusals[name] = refusal
            previews[name] = replace(previews[name], notices=(*previews[name].notices, refusal), digest=None)
            alive.append(sources[name].component)
        elif refusal := cycle_refusal(name, sources[name].readers_in_cycle, occupied):
            previews[name] = replace(previews[name], status="failed", changes=None, notices=(refusal,), digest=None)
    return Teardown(terminal, previews, refusals)


def _source(local: Local, affected: Affected) -> Source:
    component = _as_it_runs(local, affected.component)
    source = local.source(replace(affected, component=component))
    at_base = local.selection.base.upstreams(component) if local.selection.base else ()
    return replace(source, upstreams=tuple({each.name: each for each in (*at_base, *source.upstreams)}.values()))


def _as_it_runs(local: Local, component: Component) -> Component:
    """Code that has not changed still depends on a root that was deleted, though only the base can show that."""
    earlier = local.selection.base.components if local.selection.base else ()
    same = (each for each in earlier if (each.name, each.fingerprint) == (component.name, component.fingerprint))
    return replace(component, depends_on=next(same, component).depends_on)
