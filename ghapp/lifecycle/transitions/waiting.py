"""Tells a plan that failed only because an upstream has yet to be applied from one that is wrong."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ghapp.lifecycle.facts import Source
from ghapp.lifecycle.states import Lack
from ghapp.model.changes import Action
from ghapp.model.notice import notice
from ghapp.model.report import ComponentReport


def as_waiting(
    source: Source, report: ComponentReport, lacks: Iterable[Lack], others: Mapping[str, ComponentReport]
) -> ComponentReport | None:
    """The report as `waiting`, if upstreams will supply all that it lacks. `others` are this run's, by name.

    Where they in turn wait for it, it stays failed, and names the cycle.
    """
    suppliers = [_suppliers(source, lack, others) for lack in lacks]
    if not suppliers or not all(suppliers):
        return None
    waiting = notice("stack.waiting", upstream=list(dict.fromkeys(name for names in suppliers for name in names)))
    report = replace(report, changes=None, protected=(), excesses=(), diagnostics=())
    name = source.component.name
    if stuck := [each for each in source.readers_in_cycle if each in others and _waits_for(others[each], name)]:
        return replace(report, status="failed", notices=(notice("repo.waiting_cycle", name=name, readers=stuck),))
    return replace(report, status="waiting", notices=(waiting,))


def _waits_for(report: ComponentReport, name: str) -> bool:
    return any(each.code == "stack.waiting" and name in each.facts["upstream"] for each in report.notices)


def _suppliers(source: Source, lack: Lack, others: Mapping[str, ComponentReport]) -> list[str]:
    readings = source.component.readings
    # An expression names a data source without the module that it stands in.
    matched = [each.upstream for each in readings if lack.reader and f".{each.address}".endswith(f".{lack.reader}")]
    if matched:
        return [name for name in matched if _will_supply(source, name, lack, others.get(name))]
    # With no data source to go by, as behind a local or a computed key, only an upstream of this run is evidence.
    possible = [
        name
        for name in source.component.depends_on
        if not lack.reader or all(each.upstream != name for each in readings)
    ]
    return [name for name in possible if name in others and _will_supply(source, name, lack, others[name])]


def _will_supply(source: Source, name: str, lack: Lack, report: ComponentReport | None) -> bool:
    if report and (report.destroy or report.status in ("unchanged", "applied")):
        return False
    if report and report.changes and not report.changes.partial:
        action: Action = "update" if lack.within else "create"
        planned = {output.name: output.action for output in report.changes.outputs}
        return report.new if lack.output is None else planned.get(lack.output) == action
    if lack.output is None:
        return True
    return not lack.within and any(each.name == name and lack.output in each.outputs for each in source.upstreams)
