"""Which roots must have their backends asked for workspaces, since asking all of them would take too long."""

from collections.abc import Collection, Iterable

from ghapp.model.components import Affected, Component
from ghapp.model.globs import path_matches, selects
from ghapp.repo.discovery.survey import Survey


def unlisted(
    head: Survey, affected: Iterable[Affected], paths: Collection[str] = (), words: Collection[str] = ()
) -> list[Component]:
    """Those that are affected, that depend on one which is, that stand at these paths, or that somebody has named."""
    names = {each.component.name for each in affected}
    names |= {each.name for name in list(names) for each in head.downstreams(name)} if head.undivided else set()
    wanted = (
        each for each in head.undivided.values() if each.name in names or each.path in paths or is_named(each, words)
    )
    return [each for each in wanted if each.awaits_listing]


def unlisted_earlier(base: Survey, head: Survey) -> list[Component]:
    """Those of the base that the head has moved, deleted, or listed in another way."""
    later = {(each.path, each.backend_config) for each in head.undivided.values()}
    changed = (each for each in base.undivided.values() if (each.path, each.backend_config) not in later)
    return [each for each in changed if each.awaits_listing]


def is_named(component: Component, words: Iterable[str]) -> bool:
    return any(path_matches(component.name, word) or selects(word, component.name, component.path) for word in words)
