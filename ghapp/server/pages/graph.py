"""Lays a dependency graph out in columns, upstreams to the left. Pure.

Each connected group is a picture of its own. Components with the same upstreams and dependants share a box, and so
share their edges. An edge that skips columns runs in a lane between their boxes, never behind one, and all the edges
of one box share that lane.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

ROW_HEIGHT = 22
PADDING = 3
BOX_GAP = 10
FEWEST_SHARING = 3
LANE_PITCH = 10
CHARACTER_WIDTH = 7.25  # the labels are monospace, at 12px
LABEL_MARGINS = 36
LONGEST_LABEL = 36
MARGIN = 4
SWEEPS = 4

Graph = dict[str, list[str]]  # each name's upstreams, which all come before it


class Label(NamedTuple):
    name: str
    text: str
    y: int  # of its middle


class Box(NamedTuple):
    """Lines know a box by the name of its first component."""

    x: int
    y: int
    width: int
    height: int
    labels: list[Label]


class Line(NamedTuple):
    upstream: str
    dependant: str
    path: str


class Picture(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    lines: list[Line]


class Spot(NamedTuple):
    """A box or, to the right of its own column, that box's lane."""

    name: str
    column: int


def ordered(depends_on: Mapping[str, Iterable[str]]) -> Graph:
    """Leaves out unknown names, and one edge of each cycle."""
    graph = {name: [each for each in dict.fromkeys(above) if each in depends_on] for name, above in depends_on.items()}
    while True:
        try:
            return {name: graph[name] for name in TopologicalSorter(graph).static_order()}
        except CycleError as error:
            upstream, dependant = error.args[1][:2]
            graph[dependant].remove(upstream)


def around(graph: Graph, name: str) -> Graph:
    """One component, with all that it rests on and all that rests on it."""
    ancestors = _ancestors(graph)
    kept = {name} | ancestors[name] | {each for each in graph if name in ancestors[each]}
    return {each: [above for above in graph[each] if above in kept] for each in graph if each in kept}


def direct(graph: Graph) -> Graph:
    """Without the edges that a longer path implies."""
    ancestors = _ancestors(graph)
    implied = {name: set().union(*(ancestors[each] for each in above)) for name, above in graph.items()}
    return {name: [each for each in above if each not in implied[name]] for name, above in graph.items()}


def _ancestors(graph: Graph) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for name, above in graph.items():
        found[name] = set(above).union(*(found[each] for each in above))
    return found


def groups(graph: Graph) -> list[Graph]:
    """The connected parts, largest first."""
    group_of = {name: {name} for name in graph}
    for name, above in graph.items():
        for upstream in above:
            if (joined := group_of[upstream]) is not (own := group_of[name]):
                joined |= own
                group_of.update(dict.fromkeys(own, joined))
    parts: dict[int, Graph] = defaultdict(dict)
    for name, above in graph.items():
        parts[id(group_of[name])][name] = above
    return sorted(parts.values(), key=lambda part: (-len(part), min(part)))


def draw(whole: Graph) -> Picture:
    members = _sharing(whole)
    graph = {name: [each for each in above if each in members] for name, above in whole.items() if name in members}
    home = _columns(graph)
    routes = {
        (upstream, name): [*(Spot(upstream, at) for at in range(home[upstream], home[name])), Spot(name, home[name])]
        for name, above in graph.items()
        for upstream in above
    }
    steps = sorted({step for route in routes.values() for step in pairwise(route)})
    pitch = {right: LANE_PITCH for _, right in steps}
    pitch |= {Spot(name, at): _height(members[name]) + BOX_GAP for name, at in home.items()}
    y = _heights(steps, pitch)
    widths = [0] * (max(home.values()) + 1)
    for name, at in home.items():
        widths[at] = max(widths[at], *map(_width, members[name]))
    # Steep edges need a wider gap to stay apart.
    gaps = [0] * len(widths)
    for left, right in steps:
        gaps[left.column] = max(gaps[left.column], min(44 + abs(y[left] - y[right]) // 8, 96))
    x = list(accumulate(map(sum, zip(widths, gaps, strict=True)), initial=MARGIN))
    return Picture(
        width=x[-1] + MARGIN,
        height=max(y[spot] + pitch[spot] // 2 for spot in y),
        boxes=[_box(members[name], x[at], y[Spot(name, at)], widths[at]) for name, at in home.items()],
        lines=[Line(*edge, "".join(_path(route, x, y, widths))) for edge, route in routes.items()],
    )


def _sharing(graph: Graph) -> dict[str, list[str]]:
    """The names in each box, by the first of them."""
    below: dict[str, set[str]] = defaultdict(set)
    for name, above in graph.items():
        for upstream in above:
            below[upstream].add(name)
    alike: dict[tuple[frozenset[str], frozenset[str]], list[str]] = defaultdict(list)
    for name in sorted(graph):
        alike[frozenset(graph[name]), frozenset(below[name])].append(name)
    shared = {names[0]: names for names in alike.values() if len(names) >= FEWEST_SHARING}
    return shared | {name: [name] for names in alike.values() if len(names) < FEWEST_SHARING for name in names}


def _height(names: Sequence[str]) -> int:
    return len(names) * ROW_HEIGHT + 2 * PADDING


def _box(names: Sequence[str], x: int, middle: int, width: int) -> Box:
    top = middle - _height(names) // 2
    first = top + PADDING + ROW_HEIGHT // 2
    labels = [Label(name, _label(name), first + row * ROW_HEIGHT) for row, name in enumerate(names)]
    return Box(x, top, width, _height(names), labels)


def _columns(graph: Graph) -> dict[str, int]:
    column: dict[str, int] = {}
    for name, above in graph.items():
        column[name] = max((column[each] + 1 for each in above), default=0)
    # A component with no upstream sits beside its first dependant, which shortens its edges.
    nearest: dict[str, int] = {}
    for name, above in graph.items():
        for upstream in (each for each in above if not graph[each]):
            nearest[upstream] = min(nearest.get(upstream, column[name]), column[name] - 1)
    return column | nearest


def _heights(steps: Sequence[tuple[Spot, Spot]], pitch: Mapping[Spot, int]) -> dict[Spot, int]:
    """Sweeps right to put each spot level with its upstreams, then back to centre each on its dependants."""
    before: dict[Spot, list[Spot]] = defaultdict(list)
    after: dict[Spot, list[Spot]] = defaultdict(list)
    for left, right in steps:
        before[right].append(left)
        after[left].append(right)
    # A box follows the boxes beside it, rather than a lane that comes from afar.
    before.update({spot: [each for each in left if pitch[each] != LANE_PITCH] or left for spot, left in before.items()})
    columns: list[list[Spot]] = [[] for _ in range(max(spot.column for spot in pitch) + 1)]
    for spot in sorted(pitch):
        columns[spot.column].append(spot)
    y = dict.fromkeys(pitch, 0.0)
    for _ in range(SWEEPS):
        for neighbours, sweep in ((before, columns), (after, columns[-2::-1])):
            for column in sweep:
                wanted = {spot: fmean([y[each] for each in neighbours[spot] or [spot]]) for spot in column}
                # Only upstreams decide the order, which keeps each branch of the graph together.
                if neighbours is before or column is columns[0]:
                    column.sort(key=wanted.__getitem__)
                y |= _spread(column, wanted, pitch)
    top = min(y[spot] - pitch[spot] / 2 for spot in y)
    return {spot: round(at - top) for spot, at in y.items()}


def _spread(spots: Sequence[Spot], wanted: Mapping[Spot, float], pitch: Mapping[Spot, int]) -> dict[Spot, float]:
    """The nearest heights at which nothing overlaps: spots that would collide are pooled, and move as one."""
    ends = accumulate(pitch[spot] for spot in spots)
    packed = [end - pitch[spot] / 2 for spot, end in zip(spots, ends, strict=True)]
    pools: list[tuple[float, int]] = []  # how far each pool moves from its packed place, and its size
    for spot, at in zip(spots, packed, strict=True):
        shift, size = wanted[spot] - at, 1
        while pools and pools[-1][0] > shift:
            other, more = pools.pop()
            shift, size = (shift * size + other * more) / (size + more), size + more
        pools.append((shift, size))
    shifts = (shift for shift, size in pools for _ in range(size))
    return {spot: at + shift for spot, at, shift in zip(spots, packed, shifts, strict=True)}


def _path(route: Sequence[Spot], x: Sequence[int], y: Mapping[Spot, int], widths: Sequence[int]) -> Iterator[str]:
    for left, right in pairwise(route):
        start, end = x[left.column] + widths[left.column], x[right.column]
        bend = (start + end) // 2
        yield f"M{start} {y[left]}" if left == route[0] else f"H{start}"
        yield f"C{bend} {y[left]} {bend} {y[right]} {end} {y[right]}"
    yield "m-5 -3l5 3l-5 3"


def _label(name: str) -> str:
    """Paths differ most at their ends."""
    return name if len(name) <= LONGEST_LABEL else f"{name[:10]}…{name[11 - LONGEST_LABEL :]}"


def _width(name: str) -> int:
    return round(len(_label(name)) * CHARACTER_WIDTH) + LABEL_MARGINS
