"""What may be destroyed."""

from collections.abc import Container, Sequence

from ghapp.model.guards import Guards
from ghapp.model.notice import Notice, notice


def destroy_refusal(name: str, guards: Guards, dependants: Sequence[str]) -> Notice | None:
    """`dependants` are the components that need it, may hold resources, and are not destroyed along with it."""
    if not guards.destroy:
        return notice("stack.indestructible", name=name)
    return notice("stack.still_needed", name=name, dependants=list(dependants)) if dependants else None


def cycle_refusal(name: str, readers_in_cycle: Sequence[str], destroyed: Container[str]) -> Notice | None:
    """Those readers go after it, and could not even be planned once its outputs are gone."""
    stranded = [each for each in readers_in_cycle if each in destroyed]
    return notice("repo.would_strand", name=name, readers=stranded) if stranded else None
