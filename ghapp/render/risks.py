"""What is worth a second look, without standing in the way."""

from collections.abc import Iterator, Sequence

from msgspec import to_builtins

from ghapp.model.changes import Action, ResourceChange, Widening
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport
from ghapp.render.totals import FINISHED
from ghapp.render.wording import DONE


def risks(component: ComponentReport) -> Iterator[Notice]:
    changes = component.changes
    if changes and changes.failed_checks and not changes.partial and component.status not in ("applied", "destroyed"):
        yield notice("plan.failed_checks", checks=[(each.address, each.messages) for each in changes.failed_checks])
    if component.status in FINISHED:
        return
    resources = [each for each in changes.resources if each.holds or each.pools or each.widens] if changes else []
    yield from _losses(resources)
    widened: dict[tuple[Widening, ...], list[str]] = {}
    for resource in resources:
        if resource.widens:
            widened.setdefault(resource.widens, []).append(resource.address)
    if widened:
        yield notice(
            "plan.wider_access", groups=[(addresses, to_builtins(each)) for each, addresses in widened.items()]
        )
    if component.unprotected:
        yield notice("plan.unprotected", addresses=component.unprotected)


def _losses(resources: Sequence[ResourceChange]) -> Iterator[Notice]:
    stores: dict[tuple[str, Action], list[str]] = {}
    for resource in resources:
        goes = resource.action in ("replace", "delete") and "forget" not in resource.steps and not resource.deposed
        if resource.holds:
            stores.setdefault((resource.holds, resource.action), []).append(resource.address)
        elif resource.pools and goes:
            yield _lost_nodes(resource)
    for (kind, action), addresses in stores.items():
        yield notice("plan.data_loss", addresses=addresses, kind=kind, done=DONE[action])


def _lost_nodes(resource: ResourceChange) -> Notice:
    sizes = [pool.before for pool in resource.pools if pool.before]
    return notice(
        "plan.lost_nodes",
        address=resource.address,
        done=DONE[resource.action],
        nodes=_size(sizes[0]) if len(sizes) == 1 else None,
        gap=resource.action == "replace" and not resource.steps,
    )


def _size(size: tuple[str, str]) -> str:
    return size[0] if size[0] == size[1] else f"{size[0]} to {size[1]}"
