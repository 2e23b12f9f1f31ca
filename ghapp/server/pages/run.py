"""One pull request's run, arranged for its page. Pure."""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.view.report import is_outdated, report
from ghapp.model.changes import SEVERITY, AttributeChange, Changes, ResourceChange
from ghapp.model.report import ComponentReport
from ghapp.render import html
from ghapp.render.commonmark import converted
from ghapp.render.outline import Outline
from ghapp.render.sections import Section, kubernetes_name
from ghapp.render.wording import DONE

PAGE_ROWS = 200
KINDS = (*SEVERITY, "output", "read", "invoke", "drift")

_OUTPUT_NOTES = {"create": "added", "delete": "removed"}
_UNLISTED_NOTES = {"read": "read during apply", "invoke": "invoked during apply"}


class Row(Struct, gc=False):
    """`kind` is a resource's action, or says what else the row is."""

    section: int
    kind: str
    address: str
    attributes: tuple[AttributeChange, ...] = ()
    resource: ResourceChange | None = None
    note: str = ""


@dataclass(frozen=True)
class Filter:
    action: str = ""
    address: str = ""
    component: str = ""

    def __bool__(self) -> bool:
        return bool(self.action or self.address or self.component)


class Found(NamedTuple):
    kinds: dict[str, int]  # how many rows each choice of action would give
    total: int
    page: int
    pages: int
    groups: list[tuple[Section, list[Row]]]


class Run:
    """`unabridged` has the last plan of each component in full detail, which may not be the state's plan."""

    def __init__(self, state: PullState, unabridged: Mapping[str, ComponentReport]) -> None:
        self.abridged: list[str] = []  # components that have only the comment's detail
        # Those whose plan is of an earlier commit, as when the newest one has a conflict.
        self.outdated = [name for name, row in state.rows.items() if is_outdated(state, row)]
        shown = report(state)
        components = tuple(self._whole(each, unabridged.get(each.name)) for each in shown.components)
        self.outline = Outline(replace(shown, components=components), exact=True)
        self.rows = [row for index, section in enumerate(self.outline.sections) for row in _rows(index, section)]

    def _whole(self, component: ComponentReport, unabridged: ComponentReport | None) -> ComponentReport:
        if component.changes is None:
            return component
        whole = unabridged.changes if unabridged and _is_same_plan(component, unabridged) else None
        # One without a layout was stored when the page still showed values that the comment hid.
        if whole and whole.resources and whole.resources[0].layout:
            return replace(component, changes=whole)
        if component.changes.resources:
            self.abridged.append(component.name)
        return component

    @cached_property
    def overview(self) -> str:
        """The comment's own words for everything but the resources, as HTML."""
        outline = copy(self.outline)
        if outline.sections and not outline.several:
            outline.listed = []  # the heading of its one section says how it stands
        outline.sections = []
        return converted(outline, html.fragment, lambda section: "")

    def find(self, wanted: Filter, page: int) -> Found:
        rows, sections = self.rows, self.outline.sections
        if wanted.component:
            chosen = {index for index, section in enumerate(sections) if wanted.component in section.names}
            rows = [row for row in rows if row.section in chosen]
        for word in wanted.address.casefold().split():
            rows = [row for row in rows if word in _searched(row).casefold()]
        counts = Counter([row.kind for row in rows])
        if wanted.action:
            rows = [row for row in rows if row.kind == wanted.action]
        pages = max(1, -(-len(rows) // PAGE_ROWS))
        page = min(max(page, 1), pages)
        shown = groupby(rows[(page - 1) * PAGE_ROWS : page * PAGE_ROWS], lambda row: row.section)
        kinds = {kind: counts[kind] for kind in KINDS if counts[kind] or kind == wanted.action}
        return Found(kinds, len(rows), page, pages, [(sections[index], list(group)) for index, group in shown])


def _is_same_plan(plan: ComponentReport, other: ComponentReport) -> bool:
    """An applied plan has given up its digest, but its marks cover the same values."""
    if plan.digest and other.digest and plan.digest != other.digest:
        return False
    return plan.changes is not None and other.changes is not None and _marks(plan.changes) == _marks(other.changes)


def _marks(changes: Changes) -> list[str]:
    """Drift has no marks, and no part in the digest."""
    parts = (changes.resources, changes.outputs, changes.unlisted)
    return [each.mark for part in parts for each in part] + [each.action for each in changes.drift]


def _rows(index: int, section: Section) -> Iterator[Row]:
    changes = section.changes
    for resource in section.resources:
        yield Row(index, resource.action, resource.address, resource.attributes, resource)
    for output in changes.outputs:
        note = _OUTPUT_NOTES.get(output.action, "changed")
        yield Row(index, "output", f"output.{output.name}", output.attributes, note=note)
    for each in changes.unlisted:
        if each.kind in _UNLISTED_NOTES:
            yield Row(index, each.kind, each.address, note=_UNLISTED_NOTES[each.kind])
    for resource in changes.drift:
        note = f"was {DONE[resource.action]} outside of this code"
        yield Row(index, "drift", resource.address, resource.attributes, note=note)


def _searched(row: Row) -> str:
    resource = row.resource
    if resource is None or not (resource.kubernetes or resource.previous_address):
        return row.address
    named = kubernetes_name(resource.kubernetes) if resource.kubernetes else ""
    return f"{row.address} {resource.previous_address or ''} {named}"
