"""Sorts the facts of a report into the parts of the comment. Every format but JSON is written from this."""

import textwrap
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

from msgspec import json

from ghapp.model.changes import DESTRUCTIVE, HIDDEN, UNKNOWN, Action, Diagnostic, NodePool
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport, Report
from ghapp.render import notices
from ghapp.render.allowance import Allowance
from ghapp.render.escaping import clip, clip_markdown, code, codes, fence, prose, table_row
from ghapp.render.listing import diff, entries
from ghapp.render.risks import risks
from ghapp.render.sections import Section, sections
from ghapp.render.templates import environment
from ghapp.render.totals import FINISHED, headline, known_progress, phrase, tally
from ghapp.render.wording import DONE, duration

Item = TypeVar("Item")
Named = list[tuple[list[str], Item]]  # each with the names of the components that have it

_COLUMNS: tuple[Action, ...] = ("create", "update", "replace", "delete")
_ENGINES = {"opentofu": "OpenTofu", "terraform": "Terraform"}
_RELAY = {None: "", "used": "; providers through the relay", "fell_back": "; planned again without the relay"}


class Outline:
    def __init__(self, report: Report, *, exact: bool) -> None:
        components = report.components
        pending = [each for each in components if each.status not in FINISHED]
        self.report = report
        self.headline = headline(report)
        self.several = len(components) > 1
        self.sections = sections(components, exact=exact)
        self.protected = _gather(pending, lambda each: each.protected)
        self.excesses = _gather(pending, lambda each: each.excesses)
        self.alerts = [notices.markdown(each) for each in report.alerts]
        self.risks = _worded(components, risks)
        self.errors = _gather(components, lambda each: _diagnostics(each, "error"))
        self.warnings = _gather(components, lambda each: _diagnostics(each, "warning"))
        said = partial(_notices, shown={each.name for each in components})
        self.failures = _worded([each for each in components if each.status == "failed"], said)
        self.notes = _worded([each for each in components if each.status != "failed"], said)
        self.next_steps = list(dict.fromkeys(notices.markdown(each) for each in report.next_steps))
        unchanged = [each for each in components if each.status == "unchanged"]
        self.stateless = [each.name for each in unchanged if _has_no_state(each)]
        self.unchanged = [each.name for each in unchanged if not _has_no_state(each)]
        self.listed = [each for each in components if each.status != "unchanged"]
        self.runs = _gather(components, _why) + _gather(components, _how)
        self.hides = any(_hides_values(section) for section in self.sections)
        self._rows = [_component_row(each) for each in self.listed]

    def write(
        self, allowance: Allowance, listing: Callable[[Section], Iterable[str]], *, cut: bool = False
    ) -> Iterator[str]:
        """Markdown, piece by piece. `listing` gives the blocks that stand for a section's resources."""
        return (
            environment()
            .get_template("report/report.md.j2")
            .generate(
                outline=self,
                report=self.report,
                allowance=allowance,
                cut=cut,
                listing=listing,
                chain=chain,
                state=state,
                done=DONE,
                phrase=phrase,
                who=lambda names: (
                    f"{codes(names, allowance.items and min(allowance.items, 10))}: " if self.several else ""
                ),
                message=lambda markdown: clip_markdown(markdown, allowance.message),
                diagnostic=lambda each: _diagnostic(each, allowance.message),
                drift=lambda section: diff(entries(section.changes.drift, ""), allowance),
                pools=lambda section: pool_table(section, allowance),
            )
        )

    def shown_sections(self, allowance: Allowance) -> list[Section]:
        """One with no row left to show would only repeat the table of components."""
        kept = [each for each in self.sections if each.destructive or allowance.harmless != 0 or not self.several]
        return kept[: allowance.sections]

    def table(self, most: int | None) -> str:
        """Short of room, it keeps the components that failed or destroy something."""
        rows = self._rows
        if most is not None and len(rows) > most:
            urgent = sorted(range(len(rows)), key=lambda index: not _is_urgent(self.listed[index]))
            rows = [rows[index] for index in sorted(urgent[:most])]
        counted = any(cell for row in rows for cell in row[2:])
        width = 7 if any(row[6] for row in rows) else 6 if counted else 2
        titles = ("Component", "State", "Create", "Update", "Replace", "Delete", "Other")
        alignments = (":--", ":--", "--:", "--:", "--:", "--:", ":--")
        return "\n".join(table_row(row[:width]) for row in (titles, alignments, *rows)) if rows else ""


def state(component: ComponentReport, *, aged: bool = True) -> str:
    """A few words of Markdown."""
    status, progress = component.status, known_progress(component)
    words: list[str] = ["**failed**" if status == "failed" else status]
    if status == "changes":
        words = ["to destroy" if component.destroy or component.deleted else "new" if component.new else "changes"]
    if component.deleted:
        words.append("removed")
    if progress:
        words.append(f"{len(progress.done):,} of {progress.total:,} applied")
    if component.changes and component.changes.partial:
        words.append("partial plan")
    if aged and component.age is not None:
        words.append(f"from {duration(component.age)} ago")
    return ", ".join(words)


def _hides_values(section: Section) -> bool:
    """Whether a placeholder for a suspect value is among the first things shown."""
    changes = section.changes
    attributes = [each for resource in changes.resources[:200] for each in resource.attributes]
    attributes += (each for output in changes.outputs for each in output.attributes)
    return any("[hidden-" in resource.address for resource in changes.resources) or any(
        each.after == HIDDEN or (each.before == HIDDEN and each.after != UNKNOWN) for each in attributes
    )


def _has_no_state(component: ComponentReport) -> bool:
    return component.new and (component.destroy or component.deleted)


def _is_urgent(component: ComponentReport) -> bool:
    return component.status == "failed" or not DESTRUCTIVE.isdisjoint(tally(component.changes))


def _component_row(component: ComponentReport) -> tuple[str, ...]:
    counts = tally(component.changes)
    cells = [f"{counts[action]:,}" if counts[action] else "" for action in _COLUMNS]
    bold = [
        f"**{cell}**" if cell and action in DESTRUCTIVE else cell for action, cell in zip(_COLUMNS, cells, strict=True)
    ]
    others = {action: count for action, count in counts.items() if action not in _COLUMNS}
    other = phrase(others, DONE) if component.status in FINISHED else phrase(others)
    if not counts and component.changes and component.changes.outputs:
        other = "outputs only"
    return code(component.name), state(component), *bold, other


def _gather(components: Sequence[ComponentReport], items: Callable[[ComponentReport], Iterable[Item]]) -> Named[Item]:
    """What several components have in common is said once."""
    gathered: dict[Hashable, tuple[list[str], Item]] = {}
    for component in components:
        for item in items(component):
            names = gathered.setdefault(json.encode(item), ([], item))[0]
            if component.name not in names[-1:]:
                names.append(component.name)
    return list(gathered.values())


def _worded(components: Sequence[ComponentReport], items: Callable[[ComponentReport], Iterable[Notice]]) -> Named[str]:
    return [(names, notices.markdown(each)) for names, each in _gather(components, items)]


_OF_TARGETS = ("Resource targeting is in effect", "Applied changes may be incomplete")


def _diagnostics(component: ComponentReport, severity: str) -> list[Diagnostic]:
    """A failed check and a target each have a warning of their own."""
    said = ("Check block assertion failed",) if component.changes and component.changes.failed_checks else ()
    return [
        each
        for each in component.diagnostics
        if each.severity == severity and each.summary not in (*said, *_OF_TARGETS)
    ]


def _diagnostic(diagnostic: Diagnostic, most: int | None) -> str:
    """A fenced block does not wrap by itself."""
    lines = clip(f"{diagnostic.summary}\n\n{diagnostic.detail}", most).splitlines()
    wrapped = (textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False) for line in lines)
    return fence("\n".join(wrapped))


def _notices(component: ComponentReport, shown: set[str]) -> Iterator[Notice]:
    """Its own, and those that its other fields call for."""
    yield from component.notices
    changes, progress = component.changes, known_progress(component)
    if changes and changes.partial:
        yield notice("plan.partial", explained=bool(component.diagnostics))
    yield from _scope_notices(component)
    if component.deleted and component.status == "changes":
        yield notice("plan.deleted_root")
    if component.replace:
        yield notice("plan.replace_requested", addresses=component.replace)
    if component.difference:
        yield notice("plan.difference", **json.decode(json.encode(component.difference)))
    if component.upgrades:
        yield notice("plan.upgrades", upgrades=json.decode(json.encode(component.upgrades)))
    if changes and component.status == "changes" and any(each.checkout_paths for each in changes.resources):
        yield notice("plan.checkout_path")
    if left_out := [name for name in component.downstream if name not in shown]:
        yield notice("plan.downstream", names=left_out)
    if progress and progress.in_flight and component.status == "applying":
        yield notice("plan.in_flight", running=sorted(progress.in_flight.items(), key=lambda each: -each[1]))
    if progress and component.status == "failed":
        yield notice("plan.partly_applied", done=progress.done, failed=progress.failed, total=progress.total)


def _scope_notices(component: ComponentReport) -> Iterator[Notice]:
    """What the plan leaves out, and what it takes for granted."""
    if component.targets:
        yield notice("plan.targeted", addresses=component.targets)
    elif component.changes and component.changes.incomplete:
        yield notice("plan.incomplete")
    if not component.refreshed:
        yield notice("plan.not_refreshed")
    if component.assumes and component.status in ("changes", "failed") and not component.progress:
        yield notice("plan.assumes", names=component.assumes)
    if component.holds_states and component.status == "changes":
        yield notice("plan.holds_states", names=component.holds_states)


def pool_table(section: Section, allowance: Allowance) -> str:
    pools = [(each.action, pool) for each in section.resources if each.pools for pool in each.pools]
    rows = [_pool_row(action, pool) for action, pool in pools[: allowance.items]]
    head = [
        ("Resource group or region", "Cluster", "Pool", "Min", "Max", "Action"),
        (":--",) * 3 + ("--:", "--:", ":--"),
    ]
    more = f"\n\nAnd {len(pools) - len(rows):,} more." if len(rows) < len(pools) else ""
    return "\n".join(map(table_row, head + rows)) + more if rows else ""


def _pool_row(action: Action, pool: NodePool) -> tuple[str, ...]:
    names = (code(name) if name else "" for name in (pool.location, pool.cluster, pool.name))
    bounds = (dict.fromkeys(size[index] for size in (pool.before, pool.after) if size) for index in (0, 1))
    sizes = [" → ".join(map(prose, bound)) for bound in bounds]
    if pool.before and not pool.after and action in ("delete", "update"):
        sizes = [f"{size} → 0" for size in sizes]
    return *names, *sizes, f"**{action}**" if action in DESTRUCTIVE else action


def _why(component: ComponentReport) -> Iterator[str]:
    if component.reasons:
        more = len(component.reasons) - 5
        yield "; ".join(map(prose, component.reasons[:5])) + (f"; and {more:,} more" if more > 0 else "")


def _how(component: ComponentReport) -> Iterator[str]:
    if toolchain := component.toolchain:
        providers = [f"{source.rpartition('/')[2]} {version}" for source, version in toolchain.providers.items()]
        using = f" with {codes(providers)}" if providers else ""
        yield f"{_ENGINES[toolchain.engine]} {code(toolchain.version)}{using}{_RELAY[component.relay]}"
    if component.age is not None and component.status == "unchanged":
        yield f"result kept from {duration(component.age)} ago"
