"""Which components must finish before which."""

from collections.abc import Sequence

from ghapp.execute.target import Target


def in_run_order(targets: Sequence[Target]) -> list[Target]:
    by_name = {target.name: target for target in targets}
    return [by_name[name] for name in predecessors(targets, continue_on_error=True)]


def predecessors(targets: Sequence[Target], *, continue_on_error: bool) -> dict[str, tuple[str, ...]]:
    """For each name, in an order in which they can run, those that must have succeeded before it starts.

    Dependencies outrank stages: a component that reads from a later stage joins that stage.
    Destroys go last and backwards, and one at a time unless `continue_on_error`, so that a failure stops them all.
    """
    applies = _upstreams_first([target for target in targets if not target.destroying])
    destroys = _downstreams_first([target for target in targets if target.destroying])
    before: dict[str, tuple[str, ...]] = {}
    stages: dict[str, int] = {}
    for target in applies:
        stages[target.name] = max([target.guards.stage, *(stages[name] for name in _above(target) if name in stages)])
    for target in sorted(applies, key=lambda target: stages[target.name]):
        above = _above(target)
        before[target.name] = tuple(name for name in before if name in above or stages[name] < stages[target.name])
    for index, target in enumerate(destroys):
        users = [other for other in applies if target.name in _above(other)]
        users += [other for other in destroys[:index] if target.name in _above(other) or not continue_on_error]
        before[target.name] = tuple(other.name for other in users)
    return before


def _above(target: Target) -> set[str]:
    return {*target.component.depends_on, *target.upstreams}


def _upstreams_first(targets: Sequence[Target]) -> list[Target]:
    return _stable_order(targets, {target.name: _above(target) for target in targets})


def _downstreams_first(targets: Sequence[Target]) -> list[Target]:
    users: dict[str, set[str]] = {target.name: set() for target in targets}
    for target in targets:
        for name in _above(target) & users.keys():
            users[name].add(target.name)
    return _stable_order(sorted(targets, key=lambda target: target.name, reverse=True), users)


def _stable_order(targets: Sequence[Target], needs: dict[str, set[str]]) -> list[Target]:
    """Keeps the given order wherever `needs` allows. The members of a cycle, which cannot be planned, come as given."""
    left = {target.name: target for target in targets}
    ordered = []
    while left:
        ready = next((name for name in left if left.keys().isdisjoint(needs[name])), next(iter(left)))
        ordered.append(left.pop(ready))
    return ordered
