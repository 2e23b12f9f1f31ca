"""Managed Kubernetes clusters and their node pools, read through one table of attribute paths."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ghapp.model.changes import NodePool
from ghapp.plan.addresses import Path
from ghapp.plan.resources.kubernetes import field


class Source(Struct, frozen=True):
    """An attribute, or the group that `pattern` captures in it."""

    attribute: str
    pattern: str = "(.*)"


class Layout(Struct, frozen=True, kw_only=True):
    location: Source
    cluster: Source
    pools: str | None = None  # the list of blocks that describe pools; None when the resource is itself one
    name: str = "name"
    sizes: tuple[tuple[Path, Path], ...] = ()  # (minimum, maximum); the first pair whose maximum is set counts


_AKS_SIZES = ((("min_count",), ("max_count",)), (("node_count",), ("node_count",)))
_GKE_SIZES = (
    (("autoscaling", 0, "total_min_node_count"), ("autoscaling", 0, "total_max_node_count")),
    (("autoscaling", 0, "min_node_count"), ("autoscaling", 0, "max_node_count")),
    (("node_count",), ("node_count",)),
    (("initial_node_count",), ("initial_node_count",)),
)

LAYOUTS = {
    "azurerm_kubernetes_cluster": Layout(
        location=Source("resource_group_name"), cluster=Source("name"), pools="default_node_pool", sizes=_AKS_SIZES
    ),
    "azurerm_kubernetes_cluster_node_pool": Layout(
        location=Source("kubernetes_cluster_id", "/resourceGroups/([^/]+)"),
        cluster=Source("kubernetes_cluster_id", "/managedClusters/([^/]+)"),
        sizes=_AKS_SIZES,
    ),
    "aws_eks_cluster": Layout(location=Source("region"), cluster=Source("name"), pools=""),
    "aws_eks_node_group": Layout(
        location=Source("region"),
        cluster=Source("cluster_name"),
        name="node_group_name",
        sizes=((("scaling_config", 0, "min_size"), ("scaling_config", 0, "max_size")),),
    ),
    "google_container_cluster": Layout(
        location=Source("location"), cluster=Source("name"), pools="node_pool", sizes=_GKE_SIZES
    ),
    "google_container_node_pool": Layout(
        location=Source("location"), cluster=Source("cluster", "([^/]+)$"), sizes=_GKE_SIZES
    ),
}

Show = Callable[[Any], str | None]


def node_pools(resource_type: str, before: Any, after: Any, show: Show) -> tuple[NodePool, ...]:
    """Names are taken from the new side, unless only the old one knows them."""
    layout = LAYOUTS[resource_type]
    location, cluster = (show(_read(source, before, after)) for source in (layout.location, layout.cluster))
    pools = tuple(
        NodePool(
            location=location,
            cluster=cluster,
            name=show(_read(Source(layout.name), old, new)),
            before=_size(layout, old, show),
            after=_size(layout, new, show),
        )
        for old, new in _pairs(layout, before, after)
    )
    return pools or (NodePool(location=location, cluster=cluster),)


def _pairs(layout: Layout, before: Any, after: Any) -> list[tuple[Any, Any]]:
    if layout.pools is None:
        return [(before, after)]
    olds, news = (blocks if isinstance(blocks := field(side, layout.pools), list) else [] for side in (before, after))
    if len(olds) == len(news) == 1:
        return [(olds[0], news[0])]
    unmatched = {repr(field(pool, layout.name)): pool for pool in olds}
    pairs = [(unmatched.pop(repr(field(pool, layout.name)), None), pool) for pool in news]
    return pairs + [(pool, None) for pool in unmatched.values()]


def _read(source: Source, before: Any, after: Any) -> Any:
    values = [field(side, source.attribute) for side in (after, before)]
    for value in values:
        if isinstance(value, str) and (found := re.search(source.pattern, value, re.IGNORECASE)):
            return found[1]
    return next((value for value in values if isinstance(value, Struct)), None)


def _size(layout: Layout, pool: Any, show: Show) -> tuple[str, str] | None:
    pairs = [(field(pool, *least), field(pool, *most)) for least, most in layout.sizes]
    # A maximum that is not in use is null or 0. A fixed size can be 0, so that is the last resort.
    chosen = [pair for pair in pairs if isinstance(pair[1], int) and pair[1]] or [pair for pair in pairs if pair[1]]
    chosen = chosen or [pair for pair in pairs if pair[1] == 0]
    return (show(chosen[0][0]) or "0", show(chosen[0][1]) or "0") if chosen else None
