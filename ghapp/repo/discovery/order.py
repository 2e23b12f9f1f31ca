"""Which components depend on which, and the order in which they run."""

import glob
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from msgspec.structs import replace

from ghapp.model.components import Component
from ghapp.model.globs import is_glob, path_matches
from ghapp.model.graph import Node, RunGraph, break_cycles, stage_of
from ghapp.model.notice import Notice, notice
from ghapp.model.outputs import Reading
from ghapp.repo.discovery.component import Draft, Reader
from ghapp.repo.discovery.states import Location
from ghapp.repo.hcl.values import UNKNOWN

Graph = dict[str, set[str]]  # each name, with those that it depends on


def in_run_order(drafts: Sequence[Draft], absent: Collection[str], stages: Sequence[str]) -> tuple[Component, ...]:
    """`absent` are the names and paths of ignored and disabled components, which `depends_on` may still give."""
    components = {draft.component.name: draft.component for draft in drafts}
    graph, problems = _declared(drafts, absent)
    readings = _add_inferred(drafts, graph)
    for cycle in break_cycles(graph):
        problems |= dict.fromkeys(cycle, notice("repo.cycle", names=cycle))
    nodes = (Node(name, frozenset(graph[name]), stage_of(each.path, stages)) for name, each in components.items())
    return tuple(
        replace(
            components[name],
            depends_on=tuple(sorted(graph[name])),
            readings=tuple(readings[name]),
            problem=components[name].problem or problems.get(name),
        )
        for name in RunGraph(nodes).order
    )


def _declared(drafts: Sequence[Draft], absent: Collection[str]) -> tuple[Graph, dict[str, Notice]]:
    by_name = {draft.component.name: draft.component for draft in drafts}
    groups: defaultdict[str, list[Component]] = defaultdict(list)
    for each in by_name.values():
        for key in {each.path, each.name.removesuffix(f":{each.workspace}")}:
            groups[key].append(each)
    graph: Graph = {name: set() for name in by_name}
    problems = {}
    for component, entry, *_ in drafts:
        for wanted in map(posixpath.normpath, entry.depends_on):
            found = [by_name[wanted]] if wanted in by_name else groups.get(wanted, [])
            if is_glob(wanted):
                found = [each for each in by_name.values() if path_matches(wanted, each.path)]
            elif not found and wanted not in absent:
                nearest = get_close_matches(wanted, by_name, n=1, cutoff=0)[0]
                problems[component.name] = notice("repo.unknown_dependency", name=wanted, nearest=nearest)
            # A glob entry may name one of its own matches as what the others depend on.
            found = [each for each in found if each is not component]
            alike = {each.path for each in found if each.workspace == component.workspace}
            graph[component.name].update(
                each.name for each in found if each.workspace == component.workspace or each.path not in alike
            )
    return graph, problems


def _add_inferred(drafts: Sequence[Draft], graph: Graph) -> dict[str, list[Reading]]:
    """Certain matches always count. A guess counts unless it would close a cycle."""
    owners = _Owners(drafts)
    found = []
    for draft in drafts:
        for reader in draft.readers:
            for location in reader.locations:
                fitting = owners.of(location, draft)
                selector = _selector(draft, reader, location) if len(fitting) == 1 else None
                for owner in fitting:
                    certain = len(reader.locations) == 1 and location.is_known and owner.location.is_known
                    reading = Reading(
                        address=reader.address,
                        directory=reader.directory,
                        upstream=owner.component.name,
                        outputs=reader.outputs,
                        selector=selector,
                    )
                    found.append((certain, draft.component.name, reading))
    readings: dict[str, list[Reading]] = {name: [] for name in graph}
    for certain, name, reading in sorted(found, key=lambda each: not each[0]):
        if reading not in readings[name] and (certain or not _reaches(graph, reading.upstream, name)):
            graph[name].add(reading.upstream)
            readings[name].append(reading)
    return readings


def _selector(draft: Draft, reader: Reader, location: Location) -> dict[str, str] | None:
    """One block serves every call of its module, and each of its own instances."""
    if ".tfe_outputs." in reader.address:
        return None
    block = reader.directory, reader.address.rpartition(".")[2]
    same = (each for each in draft.readers if (each.directory, each.address.rpartition(".")[2]) == block)
    own = reader.locations[location]
    others = [settings for each in same for place, settings in each.locations.items() if place != location]
    selector = {
        name: value
        for name, value in own.items()
        if value.isprintable() and any(settings.get(name) != value for settings in others)
    }
    return None if any(selector.items() <= settings.items() for settings in others) else selector


class _Owners:
    def __init__(self, drafts: Iterable[Draft]) -> None:
        self._by_key: defaultdict[str, defaultdict[str, list[Draft]]] = defaultdict(lambda: defaultdict(list))
        self._matches: dict[Location, list[Draft]] = {}
        for draft in drafts:
            if UNKNOWN not in draft.location.key:
                self._by_key[draft.location.type][draft.location.key].append(draft)

    def of(self, location: Location, reader: Draft) -> list[Draft]:
        """Where several fit a partly known location, those nearest to the reader in the repository."""
        if location not in self._matches:
            self._matches[location] = self._fitting(location)
        fitting = self._matches[location]
        if location.is_known:
            fitting = [each for each in fitting if each.location.is_known] or fitting
        nearness = [(_nearness(each, reader), each) for each in fitting]
        best = max((near for near, _ in nearness), default=None)
        return [each for near, each in nearness if near == best and each is not reader]

    def _fitting(self, location: Location) -> list[Draft]:
        by_key = self._by_key[location.type]
        keys = [location.key]
        if UNKNOWN in location.key:
            telling = location.key.replace("terraform.tfstate", "").replace(".tfstate", "").replace("default", "")
            longest = max(location.key.split(UNKNOWN), key=len)
            keys = [key for key in by_key if longest in key] if any(map(str.isalnum, telling)) else []
            keys = [key for key in keys if _fits(location.key, key)]
        return [
            each
            for key in keys
            for each in by_key.get(key, ())
            if _fits(location.store, each.location.store) or _fits(each.location.store, location.store)
        ]


def _fits(pattern: str, value: str) -> bool:
    if UNKNOWN not in pattern:
        return pattern == value
    return fnmatchcase(value, "*".join(map(glob.escape, pattern.split(UNKNOWN))))


def _nearness(owner: Draft, reader: Draft) -> tuple[int, bool, bool]:
    a, b = owner.component, reader.component
    shared = len(posixpath.commonpath([f"/{a.path}", f"/{b.path}"]).rstrip("/").split("/"))
    return shared, a.workspace == b.workspace, a.var_files == b.var_files


def _reaches(graph: Graph, start: str, goal: str) -> bool:
    seen, pending = {start}, [start]
    while pending and goal not in seen:
        new = graph[pending.pop()] - seen
        seen |= new
        pending += new
    return goal in seen
