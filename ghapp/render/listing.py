"""A section's resources as a Markdown table, with their attribute changes folded beneath."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from ghapp.model.changes import DESTRUCTIVE, UNKNOWN, Action, AttributeChange, Changes, ResourceChange
from ghapp.plan.addresses import ANY_KEY
from ghapp.render import details
from ghapp.render.allowance import Allowance
from ghapp.render.escaping import clip, code, codes, fence, printable, table_row
from ghapp.render.sections import Section, by_severity, cause, kubernetes_name, values
from ghapp.render.totals import phrase
from ghapp.render.wording import plural

_RUN = 12  # more like instances than this share a row
_OPEN_ROWS = 20  # those beyond fold away
_LONGEST_ADDRESS = 600
_TOP_LEVEL = re.compile(r"[.\[]")
_INDEX = re.compile(r"(.*)\[(\d+)\]")
_LABELS: dict[Action, str] = {
    "unknown": "❓\xa0**unknown**",
    "delete": "🔴\xa0**delete**",
    "replace": "🟠\xa0**replace**",
    "forget": "🟣\xa0**forget**",
    "update": "🟡\xa0update",
    "create": "🟢\xa0create",
    "import": "🔵\xa0import",
    "move": "⚪\xa0move",
}

Run = Sequence[ResourceChange]


class Listing:
    """Written several times over while a report is fitted, so it keeps what it has worked out."""

    def __init__(self, section: Section) -> None:
        self._section = section
        resources = section.resources
        split = sum(1 for resource in resources if resource.action in DESTRUCTIVE)
        self._halves = {True: resources[:split], False: resources[split:]}
        self._runs: dict[tuple[bool, bool], list[Run]] = {}
        self._ranges: dict[int, bool] = {}
        self._cells: dict[tuple[int, int], tuple[str, str, str, str]] = {}

    def write(self, allowance: Allowance) -> Iterator[str]:
        """Blocks of Markdown."""
        destructive = self._rows(destructive=True, fold=allowance.fold_destructive)
        harmless = self._rows(destructive=False, fold=allowance.fold)
        runs = destructive[: allowance.destructive] + harmless[: allowance.harmless]
        opened = len(runs) if len(runs) <= _OPEN_ROWS + 5 else _OPEN_ROWS
        yield self._table(runs[:opened])
        if rest := runs[opened:]:
            yield _folded(f"More rows: {phrase(_count(rest))}", self._table(rest))
        if len(runs) < len(destructive) + len(harmless) or self._section.changes.omitted:
            listed = _count(runs)
            listed["import"] = sum(1 for run in runs for resource in run if resource.imported)
            left_out = phrase(self._section.tally - listed) or plural(self._section.changes.omitted, "resource")
            yield f"Not listed: {left_out}."
        yield self._instances(runs, allowance)
        yield from self._details(allowance)

    def _instances(self, runs: list[Run], allowance: Allowance) -> str:
        """The addresses behind folded rows, where the row itself does not tell them."""
        lines = []
        for run in [run for run in runs if len(run) > 1 and not self._is_range(run)][: allowance.details]:
            addresses = (each.address.removeprefix(self._section.prefix) for each in run[: allowance.lines])
            shown = [f"{run[0].action} {clip(address, allowance.width)}" for address in addresses]
            lines += shown + [f"… and {len(run) - len(shown):,} more"] * (len(shown) < len(run))
        return _folded("Instances in folded rows", fence("\n".join(map(printable, lines)))) if lines else ""

    def _is_range(self, run: Run) -> bool:
        if id(run) not in self._ranges:
            self._ranges[id(run)] = _is_range(run)
        return self._ranges[id(run)]

    def _rows(self, *, destructive: bool, fold: bool) -> list[Run]:
        if (destructive, fold) not in self._runs:
            resources = self._halves[destructive]
            folds = fold and len(resources) > _RUN
            self._runs[destructive, fold] = self._fold(resources) if folds else [(each,) for each in resources]
        return self._runs[destructive, fold]

    def _fold(self, resources: Run) -> list[Run]:
        section = self._section
        special = section.results is not None or section.protected
        alike: dict[Hashable, list[ResourceChange]] = {}
        for resource in resources:
            head, _, tail = resource.address.partition("[")
            simple = not tail or (tail[-1] == "]" and "[" not in tail)
            key: Hashable = (head if simple else ANY_KEY.sub("[]", resource.address), cause(resource))
            if special:
                key = key, section.result(resource), resource.address in section.protected
            alike.setdefault(key, []).append(resource)
        runs: list[Run] = []
        for run in alike.values():
            runs += [run] if len(run) > _RUN else [(each,) for each in run]
        return runs

    def _table(self, runs: list[Run]) -> str:
        if not runs:
            return ""
        rows = [self._row(run) for run in runs]
        columns = [
            (index, title)
            for index, title in enumerate(("Action", "Resource", "Why", "Result"))
            if any(row[index] for row in rows)
        ]
        head = [table_row(title for _, title in columns), "|" + ":--|" * len(columns)]
        return "\n".join(head + [table_row([row[index] for index, _ in columns]) for row in rows])

    def _row(self, run: Run) -> tuple[str, str, str, str]:
        section, resource = self._section, run[0]
        key = id(resource), len(run)
        if key not in self._cells:
            notes = section.notes(resource)
            if len(run) > 1:
                name = _run_name(run, section.prefix, ranged=self._is_range(run))
            else:
                name = code(clip(resource.address.removeprefix(section.prefix), _LONGEST_ADDRESS))
                name += f"<br>{code(kubernetes_name(resource.kubernetes))}" if resource.kubernetes else ""
            if resource.action == "update" and (paths := _changed_paths(run)):
                notes.append(f"{codes(paths, 3)} {'changes' if len(paths) == 1 else 'change'}")
            result = section.result(resource)
            self._cells[key] = (
                _LABELS[resource.action],
                name,
                "; ".join(notes),
                "**failed**" if result == "failed" else result,
            )
        return self._cells[key]

    @cached_property
    def _variants(self) -> list[tuple[list[str], list[tuple[str, Sequence[AttributeChange]]]]]:
        """The components that have the same values too, with their entries."""
        components = self._section.components
        same: dict[Hashable, tuple[list[str], Changes]] = {}
        for component in components:
            changes = component.changes or Changes()
            same.setdefault(len(components) > 1 and values(changes), ([], changes))[0].append(component.name)
        return [
            (names, entries(changes.resources, self._section.prefix) + output_entries(changes))
            for names, changes in same.values()
        ]

    def _details(self, allowance: Allowance) -> Iterator[str]:
        blocks = []
        for names, listed in self._variants:
            if block := diff(listed, allowance):
                blocks += [f"In {codes(names)}:", block] if len(self._variants) > 1 else [block]
        if blocks:
            if undetailed := self._section.changes.undetailed:
                blocks.append(f"Attributes are left out for {plural(undetailed, 'more resource')}.")
            title = "Attribute changes" + (", which differ by component" if len(self._variants) > 1 else "")
            yield _folded(title, "\n\n".join(blocks))


def entries(resources: Run, prefix: str) -> list[tuple[str, Sequence[AttributeChange]]]:
    """Instances of one block whose attributes change alike share an entry."""
    alike: dict[tuple[str, tuple[AttributeChange, ...]], list[str]] = {}
    for resource in by_severity([each for each in resources if each.attributes]):
        key = ANY_KEY.sub("", resource.address), resource.attributes
        alike.setdefault(key, []).append(resource.address.removeprefix(prefix))
    return [
        (addresses[0] + (f" and {len(addresses) - 1:,} more like it" if len(addresses) > 1 else ""), key[1])
        for key, addresses in alike.items()
    ]


def output_entries(changes: Changes) -> list[tuple[str, Sequence[AttributeChange]]]:
    attributes = [attribute for output in changes.outputs for attribute in output.attributes]
    return [("outputs", attributes)] if attributes else []


def diff(listed: Sequence[tuple[str, Sequence[AttributeChange]]], allowance: Allowance) -> str:
    shown = listed[: allowance.details]
    lines = []
    for title, attributes in shown:
        changed = details.lines(attributes)
        kept = [clip(line, allowance.width) for line in changed[: allowance.lines]]
        cut = [f"  … and {plural(len(changed) - len(kept), 'more line')}"] if len(kept) < len(changed) else []
        lines += [f"@@ {clip(title, allowance.width)} @@", *kept, *cut, ""]
    if shown and len(shown) < len(listed):
        lines.append(f"  … and {len(listed) - len(shown):,} more, left out to fit")
    return fence("\n".join(printable(line.expandtabs(4)) for line in lines), "diff") if lines else ""


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _changed_paths(run: Run) -> list[str]:
    """Values that are merely recomputed are named only when nothing else changes. Many paths become their roots."""
    attributes = [attribute for resource in islice(run, 50) for attribute in resource.attributes]
    chosen = [each for each in attributes if each.after != UNKNOWN] or attributes
    paths = list(dict.fromkeys(each.path for each in chosen if each.path))
    if len(paths) > 3:
        paths = list(dict.fromkeys(_TOP_LEVEL.split(path, 1)[0] for path in paths))
    return [clip(path, 80) for path in paths]


def _count(runs: list[Run]) -> Counter[Action]:
    counts: Counter[Action] = Counter()
    for run in runs:
        counts[run[0].action] += len(run)
    return counts


def _is_range(run: Run) -> bool:
    """Whether its instances differ only in an index that goes up by one."""
    first = _INDEX.fullmatch(run[0].address)
    return first is not None and all(
        resource.address == f"{first[1]}[{index}]" for index, resource in enumerate(run, int(first[2]))
    )


def _run_name(run: Run, prefix: str, *, ranged: bool) -> str:
    first, count = run[0].address.removeprefix(prefix), f"**×\xa0{len(run):,}**"
    if ranged:
        last = run[-1].address.rpartition("[")[2]
        return f"{code(f'{first[:-1]}…{last}')} {count}"
    return f"{code(ANY_KEY.sub('[*]', first))} {count}"
