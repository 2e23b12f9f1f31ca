"""What may be destroyed."""

from collections.abc import Sequence

from ghapp.model.guards import Guards
from ghapp.model.notice import Notice, notice


def destroy_refusal(name: str, guards: Guards, dependants: Sequence[str]) -> Notice | None:
    """`dependants` are the components that need it, may hold resources, and are not destroyed along with it."""
    if not guards.destroy:
        return notice("stack.indestructible", name=name)
    return notice("stack.still_needed", name=name, dependants=list(dependants)) if dependants else None
