"""What a component's plan takes from the plans of the upstreams that it reads."""

from collections.abc import Iterator
from hashlib import sha256

from msgspec import json
from msgspec.structs import replace

from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import PullState, Row
from ghapp.lifecycle.states import NotPlanned, Planned, Planning, Unchanged, Unready, plan_to_apply
from ghapp.model.outputs import Assumption
from ghapp.model.report import ComponentReport

MOST_AHEAD = 8


def is_destroying(state: PullState, facts: Facts, name: str) -> bool:
    row = state.rows.get(name)
    return facts.components[name].source.affected.deleted or bool(row and row.intent.destroy)


def _looks_ahead(state: PullState, facts: Facts, name: str) -> bool:
    """A destroy is planned against the stored outputs: those are what its resources were made with."""
    return facts.looks_ahead and not is_destroying(state, facts, name)


def read_by(state: PullState, facts: Facts, name: str) -> list[Row]:
    source = facts.components[name].source
    if not _looks_ahead(state, facts, name):
        return []
    names = dict.fromkeys(each.upstream for each in source.component.readings)
    return [state.rows[each] for each in names if each in state.rows and each in source.component.depends_on]


def being_planned(state: PullState, facts: Facts, name: str) -> list[Row]:
    rows = (row for row in read_by(state, facts, name) if not facts.components[row.name].unmanaged)
    return [row for row in rows if isinstance(row.state, NotPlanned | Planning)]


def ready_to_plan(state: PullState, facts: Facts, rows: list[Row]) -> list[Row]:
    """A plan made ahead of its upstream's may be wasted, so only a few are, which is enough to keep the cores busy."""
    ahead = [row for row in rows if being_planned(state, facts, row.name)]
    running = (row for row in state.rows.values() if ahead and isinstance(row.state, Planning))
    room = MOST_AHEAD - sum(bool(being_planned(state, facts, row.name)) for row in running)
    chosen = [row.name for row in ahead if not _must_wait(state, facts, row)][: max(room, 0)]
    waiting = {row.name for row in ahead}.difference(chosen)
    return [row for row in rows if row.name not in waiting]


def _must_wait(state: PullState, facts: Facts, row: Row) -> bool:
    """Outputs seldom change, so a dependant is planned at once unless there is a sign that these will."""
    previous = row.state.previous if isinstance(row.state, NotPlanned) else None
    expects = not facts.components[row.name].in_scope or (previous and previous.basis.assumed)
    awaited = being_planned(state, facts, row.name)
    return any(expects or facts.components[each.name].source.affected.before is None for each in awaited)


def assumptions(state: PullState, facts: Facts, name: str) -> tuple[Assumption, ...]:
    return (*_own_assumptions(state, facts, name), *_indirect_assumptions(state, facts, name))


def _indirect_assumptions(state: PullState, facts: Facts, name: str) -> Iterator[Assumption]:
    """To find an upstream's state, Terragrunt works out that unit's inputs, and so reads its upstreams in turn."""
    units = [name] if _looks_ahead(state, facts, name) else []
    for unit in units:
        readings = (each for each in facts.components[unit].source.component.readings if each.is_dependency)
        units += dict.fromkeys(
            each.upstream for each in readings if each.upstream in facts.components and each.upstream not in units
        )
    for unit in units[1:]:
        for each in _own_assumptions(state, facts, unit):
            known = {output: value for output, value in each.outputs.items() if value and value.is_known}
            yield from [replace(each, outputs=known, indirect=True)] if each.reading.is_dependency else ()


def _own_assumptions(state: PullState, facts: Facts, name: str) -> tuple[Assumption, ...]:
    pending = (row for row in read_by(state, facts, name) if not isinstance(row.state, Unready))
    plans = {row.name: plan for row in pending if (plan := plan_to_apply(row.state)) and not plan.destroy}
    found = (
        Assumption(
            reading=reading,
            outputs={output: planned for output, planned in plan.planned_outputs.items() if reading.uses(output)},
            new=plan.new,
            workspace=facts.components[reading.upstream].source.component.workspace,
        )
        for reading in (facts.components[name].source.component.readings if plans else ())
        if (plan := plans.get(reading.upstream))
    )
    # Terragrunt reads a dependency in the unit's own workspace, unless that dependency's code sets one.
    workspaces = ("default", facts.components[name].source.component.workspace)
    read = (each for each in found if not each.reading.is_dependency or each.workspace in workspaces)
    return tuple(each for each in read if each.outputs or each.new)


def assumed(state: PullState, facts: Facts, name: str) -> str:
    found = assumptions(state, facts, name)
    return sha256(json.encode(found, order="deterministic")).hexdigest()[:16] if found else ""


def is_reached(state: PullState, facts: Facts, name: str) -> bool:
    """Whether it uses an output that changes. Once it has a row, also one that has changed, or that may."""
    read = read_by(state, facts, name)
    settled = (not row.done and isinstance(row.state, Planned | Unchanged) for row in read)
    changing = any(each.outputs for each in _own_assumptions(state, facts, name))
    return (
        changing
        or any(_left_behind(state, facts, name, row) for row in read)
        or (name in state.rows and not all(settled))
    )


def _left_behind(state: PullState, facts: Facts, name: str, upstream: Row) -> bool:
    """Another pull request may have written the upstream's outputs, and stopped short of this reader."""
    record = facts.records.get(upstream.state_id)
    as_another_left_it = (
        isinstance(upstream.state, Unchanged) and record and record.hold and record.hold.pull != state.number
    )
    same_merge = set(facts.components[name].unapplied).intersection(facts.components[upstream.name].unapplied)
    return bool(same_merge or as_another_left_it)


def is_refinement(state: PullState, facts: Facts, shown: ComponentReport, later: ComponentReport) -> bool:
    """An upstream's output may differ from the one planned with only by this pull request's own apply."""

    def applied_here(name: str) -> bool:
        row = state.rows.get(name)
        record = facts.records.get(row.state_id) if row else None
        # One that was to change with an unknown value has nothing to apply if that came out as it was.
        further = read_by(state, facts, name) if row and isinstance(row.state, Unchanged) else ()
        own = record and record.last_apply and record.last_apply.pull == state.number
        return bool(own) or any(applied_here(each.name) for each in further)

    resolved = (name for name in shown.assumes if name not in later.assumes)
    return shown.digest is not None and later.refines == shown.digest and all(map(applied_here, resolved))
