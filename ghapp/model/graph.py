"""The order in which components run. The comment, the gates and the executor all take it from here."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ghapp.model.components import Component
from ghapp.model.globs import path_matches


class Node(NamedTuple):
    name: str
    upstreams: frozenset[str]  # with the indirect ones, unless every component is in the graph
    stage: int = 0
    destroy: bool = False


def stage_of(component: Component, stages: Sequence[str]) -> int:
    """A stage is a glob, with or without `:ENVIRONMENT`. What matches none goes last."""

    def matches(stage: str) -> bool:
        glob, _, label = stage.rpartition(":")
        in_environment = glob and path_matches(label, component.label) and path_matches(glob, component.path)
        return bool(in_environment) or path_matches(stage, component.path)

    return next((index for index, stage in enumerate(stages) if matches(stage)), len(stages))


def break_cycles(graph: dict[str, set[str]]) -> Iterator[list[str]]:
    """Removes an edge from each cycle, and yields the cycle: each name depends on the next."""
    while True:
        try:
            TopologicalSorter({name: sorted(upstreams) for name, upstreams in graph.items()}).prepare()
        except CycleError as error:
            cycle = list(reversed(error.args[1]))
            graph[cycle[0]].remove(cycle[1])
            yield cycle
        else:
            return


class RunGraph:
    """A dependency outranks a stage: a component that reads from a later stage joins that stage.

    Those that join a stage keep their order among themselves. Destroys go last, dependants first.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = {node.name: node for node in nodes}
        self._stages: dict[str, int] = {}
        self._applies = self._sorted({name: node.stage for name, node in self._nodes.items() if not node.destroy})
        self.destroys = self._sorted({name: 0 for name, node in self._nodes.items() if node.destroy})[::-1]
        self.order = (*self._applies, *self.destroys)

    def _sorted(self, stages: Mapping[str, int]) -> list[str]:
        graph = {name: {each for each in self._nodes[name].upstreams if each in stages} for name in stages}
        list(break_cycles(graph))  # the base and the head may each have half of one
        sorter, ready, order = TopologicalSorter(graph), list[tuple[int, bool, int, str]](), []
        sorter.prepare()
        while sorter.is_active():
            for name in sorter.get_ready():
                self._stages[name] = max([stages[name], *(self._stages[each] for each in graph[name])])
                heapq.heappush(ready, (self._stages[name], self._stages[name] > stages[name], stages[name], name))
            order.append(heapq.heappop(ready)[-1])
            sorter.done(order[-1])
        return order

    @cached_property
    def before(self) -> dict[str, frozenset[str]]:
        """For each component, in order, those that must have succeeded before it starts."""
        found: dict[str, frozenset[str]] = {}
        stage, earlier_stages = -1, frozenset[str]()
        for name in self._applies:
            if self._stages[name] != stage:
                stage, earlier_stages = self._stages[name], frozenset(found)
            upstreams = {each for each in self._nodes[name].upstreams if each in found} - earlier_stages
            if (own := self._nodes[name].stage) < stage:
                upstreams |= {each for each in found if self._nodes[each].stage < own} - earlier_stages
            found[name] = earlier_stages | upstreams if upstreams else earlier_stages
        for name in self.destroys:
            found[name] = frozenset(other for other in found if name in self._nodes[other].upstreams)
        return found

    def later_upstreams(self, name: str) -> list[str]:
        """Those that contradict `apply.stages`, by being read from an earlier stage."""
        node = self._nodes[name]
        upstreams = (self._nodes[each] for each in node.upstreams if each in self._nodes)
        return sorted(each.name for each in upstreams if each.stage > node.stage and not (each.destroy or node.destroy))

    def held_back(self, chosen: Collection[str], pending: Iterable[str]) -> dict[str, list[str]]:
        """The chosen components that follow one which stays pending, each with those that it waits for."""
        staying = set(pending).difference(chosen)
        waiting = {}
        for name in self.order if staying else ():
            if name in chosen and (first := self.before[name] & staying):
                waiting[name] = sorted(first)
                staying.add(name)
        return waiting
