"""Which components depend on which, and the order in which they run."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from operator import itemgetter

from msgspec.structs import replace

from ghapp.model.components import Component, Unit
from ghapp.model.globs import is_glob, path_matches
from ghapp.model.graph import Node, RunGraph, break_cycles, stage_of
from ghapp.model.notice import Notice, notice
from ghapp.model.outputs import Reading, dependency_address
from ghapp.repo.discovery.component import Draft
from ghapp.repo.discovery.instances import Reader
from ghapp.repo.discovery.states import Location
from ghapp.repo.hcl.values import UNKNOWN, matcher
from ghapp.repo.terragrunt.configuration import Dependency

Graph = dict[str, set[str]]  # each name, with those that it depends on


def in_run_order(drafts: Sequence[Draft], absent: Collection[str], stages: Sequence[str]) -> tuple[Component, ...]:
    """`absent` are the names and paths of ignored and disabled components, which `depends_on` may still give."""
    components = {draft.component.name: draft.component for draft in drafts}
    names = _Names(components.values(), absent)
    graph: Graph = {name: set() for name in components}
    removed: Graph = {name: set() for name in components}
    problems = {}
    for component, entry, *_ in drafts:
        for wanted in entry.depends_on:
            found = names.meant(posixpath.normpath(wanted.removeprefix("!")), component)
            if isinstance(found, Notice):
                problems[component.name] = found
            else:
                (removed if wanted.startswith("!") else graph)[component.name].update(found)
    for name, unwanted in removed.items():
        graph[name] -= unwanted
    readings = _dependencies(drafts, names, graph, removed)
    for cycle in break_cycles(graph):
        problems |= dict.fromkeys(cycle, notice("repo.cycle", names=cycle))
    _add_inferred(drafts, graph, removed, readings)
    nodes = (Node(name, frozenset(graph[name]), stage_of(each, stages)) for name, each in components.items())
    dependencies = {draft.component.name: draft.dependencies for draft in drafts}
    for name in (order := RunGraph(nodes).order):
        upstreams = [components[each] for each in sorted(graph[name])]
        components[name] = replace(
            components[name],
            depends_on=tuple(each.name for each in upstreams),
            readings=tuple(readings[name]),
            unit=_among(components[name].unit, upstreams, dependencies[name], names),
            problem=components[name].problem or problems.get(name),
        )
    return tuple(components[name] for name in order)


class _Names:
    def __init__(self, components: Iterable[Component], absent: Collection[str]) -> None:
        self._by_name = {each.name: each for each in components}
        self._undivided = [each for each in self._by_name.values() if each.is_undivided]
        self._absent = absent
        self.groups: defaultdict[str, list[Component]] = defaultdict(list)
        for each in self._by_name.values():
            for key in {each.path, each.name.removesuffix(f":{each.workspace}").removesuffix(f":{each.label}")}:
                self.groups[key].append(each)

    def meant(self, wanted: str, component: Component) -> list[str] | Notice:
        if wanted in self._by_name:
            return _beside(component, [self._by_name[wanted]])
        found = self.groups.get(wanted, [])
        if is_glob(wanted):
            found = [
                each
                for each in self._by_name.values()
                if path_matches(wanted, each.path) or path_matches(wanted, each.name)
            ]
        elif not found:
            found = [each for each in self._undivided if path_matches(each.name, wanted)]
            if not found and wanted not in self._absent:
                nearest = get_close_matches(wanted, self._by_name, n=1, cutoff=0)[0]
                return notice("repo.unknown_dependency", name=wanted, nearest=nearest)
        # A glob entry may name one of its own matches as what the others depend on.
        return _beside(component, (each for each in found if each.path != component.path or ":" in wanted))

    def paths(self, pattern: str) -> list[str]:
        return list(filter(matcher(pattern).match, self.groups)) if UNKNOWN in pattern else [pattern]


def _beside(component: Component, found: Iterable[Component]) -> list[str]:
    """Of each root, the component in the same environment or workspace, or else all of them."""
    others = [each for each in found if each is not component]
    is_alike = [
        each.label == component.label or (each.workspace == component.workspace != "default") for each in others
    ]
    alike = {each.path for each, same in zip(others, is_alike, strict=True) if same}
    return [each.name for each, same in zip(others, is_alike, strict=True) if same or each.path not in alike]


def _dependencies(drafts: Sequence[Draft], names: _Names, graph: Graph, removed: Graph) -> dict[str, list[Reading]]:
    """Adds those of Terragrunt units. One whose path is partly unknown counts unless it would close a cycle."""
    paths = {draft.component.name: draft.component.path for draft in drafts}
    found = [
        (UNKNOWN in dependency.path, draft.component.name, upstream, dependency)
        for draft in drafts
        for dependency in draft.dependencies
        for path in names.paths(dependency.path)
        for upstream in _beside(draft.component, names.groups.get(path, ()))
    ]
    declared = (
        (draft.component.name, each) for draft in drafts if draft.opaque for each in sorted(graph[draft.component.name])
    )
    found += [(False, name, upstream, Dependency(paths[upstream], None, True)) for name, upstream in declared]
    readings: dict[str, list[Reading]] = {name: [] for name in graph}
    for is_guess, name, upstream, dependency in sorted(found, key=itemgetter(0)):
        if not (upstream in removed[name] or (is_guess and _reaches(graph, upstream, name))):
            graph[name].add(upstream)
        if dependency.is_read and (upstream in graph[name] or not is_guess):
            address, directory = dependency_address(paths[upstream]), paths[upstream]
            readings[name].append(
                Reading(
                    address=address, directory=directory, upstream=upstream, outputs=dependency.outputs, selector={}
                )
            )
    return readings


def _among(
    unit: Unit | None, upstreams: Sequence[Component], known: Iterable[Dependency], names: _Names
) -> Unit | None:
    if unit is None:
        return None
    stacks = {*unit.stacks, *(stack for each in upstreams if each.unit for stack in each.unit.stacks)}
    needs = {*(each.path for each in upstreams), *(path for each in known for path in names.paths(each.path))}
    return replace(unit, stacks=tuple(sorted(stacks)), needs=tuple(sorted(needs)))


def _add_inferred(drafts: Sequence[Draft], graph: Graph, removed: Graph, readings: dict[str, list[Reading]]) -> None:
    """A reading that would close a cycle gives no order. Certain ones come first, and a guess is then dropped whole."""
    owners = _Owners(drafts)
    found = []
    for draft in drafts:
        for reader in draft.readers:
            for location in reader.locations:
                fitting = owners.of(location, draft)
                # A unit's code is planned in a copy, where a data source cannot be given planned outputs.
                is_clear = len(fitting) == 1 and not draft.component.unit
                selector = _selector(draft, reader, location) if is_clear else None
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
    for certain, name, reading in sorted(found, key=lambda each: not each[0]):
        gives_order = reading.upstream not in removed[name] and not _reaches(graph, reading.upstream, name)
        if gives_order:
            graph[name].add(reading.upstream)
        if reading not in readings[name] and (certain or gives_order):
            readings[name].append(reading)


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
    return bool(matcher(pattern).match(value)) if UNKNOWN in pattern else pattern == value


def _nearness(owner: Draft, reader: Draft) -> tuple[int, bool, bool]:
    a, b = owner.component, reader.component
    shared = len(posixpath.commonpath([f"/{a.path}", f"/{b.path}"]).rstrip("/").split("/"))
    return shared, a.label == b.label, a.var_files == b.var_files


def _reaches(graph: Graph, start: str, goal: str) -> bool:
    seen, pending = {start}, [start]
    while pending and goal not in seen:
        new = graph[pending.pop()] - seen
        seen |= new
        pending += new
    return goal in seen
