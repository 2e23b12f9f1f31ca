"""Takes a plan's outputs for its dependants, and enters them in a dependant's plan as if it had read them."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from ghapp.model.outputs import NOT_YET, WORKSPACE, Assumption, PlannedOutput, PlannedOutputs
from ghapp.plan.addresses import block_of
from ghapp.plan.document import Change, Plan, Resource, StateModule, decode, encode
from ghapp.plan.sides import Sensitive, Unknown, sides

LARGEST_BYTES = 20_000  # a larger output is stored, and so passed on, as unknown


class _Output(Struct):
    type: Raw = Raw(b"null")


class _Planned(Struct):
    outputs: dict[str, _Output] = {}


def planned_outputs(plan: Plan, is_secret: Callable[[str], bool]) -> PlannedOutputs:
    """These are stored, so secrets count as unknown. The upstream's own approval binds them."""
    types = (json.decode(plan.planned_values, type=_Planned | None) or _Planned()).outputs

    def planned(name: str, change: Change) -> PlannedOutput | None:
        if decode(change.after) is None and not decode(change.after_unknown):
            return None  # a state keeps no null output
        value = encode(_without_secrets(sides(change)[1], is_secret))
        kind = bytes(types.get(name, _Output()).type)
        return PlannedOutput(value.decode(), kind.decode()) if len(value + kind) <= LARGEST_BYTES else _UNKNOWN

    return {name: planned(name, change) for name, change in plan.output_changes.items() if change.actions != ("no-op",)}


_UNKNOWN = PlannedOutput(encode(NOT_YET).decode())


def _without_secrets(value: Any, is_secret: Callable[[str], bool]) -> Any:
    if isinstance(value, list):
        return [_without_secrets(each, is_secret) for each in value]
    if isinstance(value, dict) and not any(map(is_secret, value)):
        return {key: _without_secrets(each, is_secret) for key, each in value.items()}
    secret = isinstance(value, Sensitive | Unknown | dict) or (isinstance(value, str) and is_secret(value))
    return NOT_YET if secret else value


def assuming(plan: Plan, assumptions: Sequence[Assumption]) -> Plan:
    """Each data source stays as it was read too, since its old values may be secret."""
    if not assumptions:
        return plan
    redirected = {each.reading.address for each in assumptions if each.new}
    changes = [_undirected(each) if block_of(each.address) in redirected else each for each in plan.resource_changes]
    plan = replace(plan, resource_changes=changes)
    if not plan.prior_state:
        return plan
    added = []
    for stored in plan.state_resources():
        possible = [each for each in assumptions if each.reading.address == block_of(stored.address)]
        values = decode(stored.values) if possible else {}
        settings = (values.get("config") or {}) | {WORKSPACE: values.get("workspace") or "default"}
        if found := next(
            (each for each in sorted(possible, key=lambda each: not each.new) if each.covers(settings)), None
        ):
            kept = {name: value for name, value in values["outputs"].items() if name not in found.outputs}
            planned = {name: decode(each.value) for name, each in found.outputs.items() if each}
            outputs = (values.get("defaults") or {}) | kept | planned
            added.append(replace(stored, values=Raw(encode(values | {"outputs": outputs}))))
    # `state_resources` gives the last child first, so these come after all the others.
    whole = StateModule(child_modules=[StateModule(added), plan.prior_state.values.root_module])
    state = replace(plan.prior_state, values=replace(plan.prior_state.values, root_module=whole))
    return replace(plan, prior_state=state, awaits_outputs=any(each.has_unknowns for each in assumptions))


def _undirected(read: Resource) -> Resource:
    """A read that is put off until apply will not go where this plan pointed it."""
    unknown = dict.fromkeys(("backend", "config", "workspace", "defaults", "outputs"), True)
    return replace(read, change=replace(read.change, after=Raw(b"{}"), after_unknown=Raw(encode(unknown))))
