"""Gathers components with the same changes into one section."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from ghapp.model.changes import DESTRUCTIVE, SEVERITY, Changes, KubernetesObject, ResourceChange
from ghapp.model.report import ComponentReport
from ghapp.render.totals import known_progress, tally
from ghapp.render.wording import duration, why

_MAIN = "module.main."
_RANK = {action: rank for rank, action in enumerate(SEVERITY)}
_row = attrgetter(
    "address", "action", "reason", "previous_address", "deposed", "steps", "forces", "kubernetes", "pools"
)
cause = attrgetter("action", "reason", "previous_address", "deposed", "steps", "forces", "imported", "checkout_paths")


class Section:
    """Its components have the same rows. Unless they were grouped exactly, the values may differ."""

    def __init__(self, components: list[ComponentReport]) -> None:
        self.components = components
        self.first = components[0]
        self.changes = self.first.changes or Changes()
        self.names = [component.name for component in components]
        self.protected = {each.address for each in self.first.protected}
        self.tally = tally(self.changes)
        self.destructive = not DESTRUCTIVE.isdisjoint(self.tally)

    @cached_property
    def resources(self) -> list[ResourceChange]:
        return by_severity(self.changes.resources)

    @cached_property
    def prefix(self) -> str:
        """Many layouts wrap a whole root in one module, whose name then tells nothing."""
        resources = self.changes.resources
        return _MAIN if resources and all(resource.address.startswith(_MAIN) for resource in resources) else ""

    @cached_property
    def results(self) -> dict[str, str] | None:
        """By address, while an apply runs or after it has failed. Other rows have not been applied."""
        progress = known_progress(self.first)
        if progress is None:
            return None
        running = {
            address: f"running for {duration(seconds)}" if self.first.status == "applying" else "interrupted"
            for address, seconds in progress.in_flight.items()
        }
        return dict.fromkeys(progress.done, "applied") | running | dict.fromkeys(progress.failed, "failed")

    def result(self, resource: ResourceChange) -> str:
        if self.results is None:
            return ""
        return self.results.get(resource.address, "to do" if self.first.status == "applying" else "not applied")

    def notes(self, resource: ResourceChange) -> list[str]:
        """Markdown phrases."""
        return ["**protected**"] * (resource.address in self.protected) + why(resource, self.prefix)


def sections(components: Sequence[ComponentReport], *, exact: bool) -> list[Section]:
    """Those that destroy something come first, and otherwise they keep the order in which they run."""
    similar: dict[Hashable, list[ComponentReport]] = {}
    for component in components:
        if component.changes and _has_content(component.changes):
            similar.setdefault(_outline(component, component.changes), []).append(component)
    groups: list[list[ComponentReport]] = []
    for candidates in similar.values():
        same: dict[Hashable, list[ComponentReport]] = {}
        for component in candidates:
            same.setdefault(len(candidates) > 1 and _content(component, exact), []).append(component)
        groups += same.values()
    position = {id(component): index for index, component in enumerate(components)}
    return sorted(map(Section, groups), key=lambda section: (not section.destructive, position[id(section.first)]))


def by_severity(resources: Sequence[ResourceChange]) -> list[ResourceChange]:
    actions = [action for action, _ in groupby(map(attrgetter("action"), resources))]
    in_order = actions == sorted(actions, key=SEVERITY.index)
    return list(resources) if in_order else sorted(resources, key=lambda resource: _RANK[resource.action])


def kubernetes_name(manifest: KubernetesObject) -> str:
    return f"{manifest.kind} {manifest.namespace + '/' if manifest.namespace else ''}{manifest.name}"


def _has_content(changes: Changes) -> bool:
    pending = any(each.kind != "upstream" for each in changes.unlisted)
    return bool(changes.resources or changes.outputs or changes.drift or changes.omitted or pending)


def _outline(component: ComponentReport, changes: Changes) -> Hashable:
    """What is quick to compare."""
    alone = changes.omitted or changes.drift or known_progress(component)
    return (
        component.name if alone else None,
        component.status,
        component.new,
        component.deleted,
        component.destroy,
        changes.counts,
        changes.partial,
        tuple(each.address for each in component.protected),
        tuple((output.name, output.action) for output in changes.outputs),
        tuple(each.address for each in changes.unlisted if each.kind != "upstream"),
    )


def _content(component: ComponentReport, exact: bool) -> Hashable:
    changes = component.changes or Changes()
    rows = tuple(map(_row, changes.resources)), tuple(resource.imported for resource in changes.resources)
    return (rows, values(changes)) if exact else rows


def values(changes: Changes) -> Hashable:
    resources = tuple((each.attributes, each.layout) for each in changes.resources)
    return resources, tuple(each.attributes for each in changes.outputs)
