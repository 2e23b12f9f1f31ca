"""What may be destroyed."""

from collections.abc import Collection, Iterable, Sequence

from ghapp.execute.target import Target
from ghapp.model.components import Component
from ghapp.model.guards import Guards
from ghapp.model.notice import Notice, notice


def destroy_refusal(
    component: Component, guards: Guards, living: Iterable[Component], doomed: Collection[str]
) -> Notice | None:
    """`living` are the components that may hold resources, and `doomed` names those destroyed along with this one."""
    if not guards.destroy:
        return notice("stack.indestructible", name=component.name)
    users = [each.name for each in living if component.name in each.depends_on and each.name not in doomed]
    return notice("stack.still_needed", name=component.name, dependants=users) if users else None


def must_stay(targets: Sequence[Target], others: Iterable[Component]) -> dict[str, Notice]:
    """`targets` come dependants first, so that one which stays keeps what lies beneath it. `others` are living."""
    living = list(others)
    refusals = {}
    for target in targets:
        if refusal := destroy_refusal(target.component, target.guards, living, ()):
            refusals[target.name] = refusal
            living.append(target.component)
    return refusals
