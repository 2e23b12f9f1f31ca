"""What `destroy` and `plan --destroy` would take down, and what must stay."""

from collections.abc import Sequence
from typing import NamedTuple

import click
from msgspec.structs import replace

from ghapp.cli.local import Local
from ghapp.cli.selection import select
from ghapp.execute.destroying import must_stay
from ghapp.execute.order import in_run_order
from ghapp.execute.planning import plan_all
from ghapp.execute.state.queries import living
from ghapp.execute.target import Target
from ghapp.model.components import Affected, Component
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport
from ghapp.render import notices

exclude_option = click.option("--exclude", metavar="COMPONENT", multiple=True, help="Do not destroy it. Repeatable.")


class Teardown(NamedTuple):
    targets: list[Target]
    previews: dict[str, ComponentReport]
    refusals: dict[str, Notice]


def preview_destroy(local: Local, named: bool, exclude: Sequence[str]) -> Teardown:
    selection = local.selection
    excluded = (
        {each.component.name for each in select(exclude, selection.base_commit, False).affected} if exclude else ()
    )
    chosen = [each for each in selection.affected if each.component.name not in excluded]
    targets = [
        local.target(replace(each, component=_as_it_runs(local, each.component)), destroy=True) for each in chosen
    ]
    if named and (kept := [target.name for target in targets if not target.guards.destroy]):
        raise PlanpostError(notices.text(notice("stack.indestructible", name=kept[0])))
    targets = in_run_order([target for target in targets if target.guards.destroy])
    previews = {report.name: report for report in plan_all(targets, local.run)}
    occupied = [target for target in targets if previews[target.name].status != "unchanged"]
    names = {target.name for target in occupied}
    others = (_as_it_runs(local, each) for each in (*selection.head.components, *selection.head.disabled))
    users = [each for each in others if each.name not in previews and not names.isdisjoint(each.depends_on)]
    alive = living([local.target(Affected(component=each, reasons=())) for each in users], local.run)
    refusals = must_stay(occupied, alive)
    for name, refusal in refusals.items():
        previews[name] = replace(previews[name], notices=(*previews[name].notices, refusal), digest=None)
    return Teardown(targets, previews, refusals)


def _as_it_runs(local: Local, component: Component) -> Component:
    """Code that has not changed still depends on a root that was deleted, though only the base can show that."""
    earlier = local.selection.base.components if local.selection.base else ()
    same = (each for each in earlier if (each.name, each.fingerprint) == (component.name, component.fingerprint))
    return replace(component, depends_on=next(same, component).depends_on)
