"""What planpost.yml says of components that do not exist. A guard that matches nothing guards nothing."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from ghapp.model.components import Affected, Component
from ghapp.model.entries import admits, is_for_some_environments
from ghapp.model.globs import is_glob, path_matches
from ghapp.model.graph import stage_of
from ghapp.model.notice import Notice, notice
from ghapp.model.settings import Config, Entry
from ghapp.repo.discovery.survey import Survey

_GUARDS = ("enabled", "destroy", "apply", "protect", "limits", "values", "hooks", "wait", "env")
_PLAIN = Entry(path="")


class _Selector(NamedTuple):
    path: str
    label: str  # empty for any
    keys: tuple[str, ...]  # the guards that it sets

    def matches(self, component: Component) -> bool:
        in_environment = not self.label or component.is_undivided or path_matches(self.label, component.label)
        return in_environment and path_matches(self.path, component.path)


def unmatched(found: Survey) -> tuple[Notice, ...]:
    return tuple(_worded(each, found) for each in _idle(found))


def lost_guards(base: Survey, head: Survey, changes: Sequence[Affected]) -> tuple[Notice, ...]:
    """Guards that this change parts from their components. One that only deletes leaves nothing unguarded."""
    renamed = [said for each in changes for said in _shed(each, head.config)]
    arrives = any(not each.deleted and (not each.before or each.before.path != each.component.path) for each in changes)
    known = set(_idle(base)) | (set() if arrives else set(_selectors(base.config)))
    idle = (_worded(each, head) for each in _idle(head) if each.keys and each not in known)
    return (*renamed, *idle)


def _guards(entry: Entry) -> dict[str, object]:
    return {key: value for key in _GUARDS if (value := getattr(entry, key)) != getattr(_PLAIN, key)}


def _stages(config: Config) -> tuple[str, ...]:
    return config.apply.stages if config.apply else ()


def _selectors(config: Config) -> Iterator[_Selector]:
    for entry in config.components:
        # A plain path that holds no root is a component with a problem of its own.
        whole = [""] if is_glob(entry.path) else []
        labels = entry.environments if isinstance(entry.environments, tuple) else ()
        yield from (_Selector(entry.path, label, tuple(_guards(entry))) for label in labels or whole)
    for stage in _stages(config):
        path, _, label = stage.rpartition(":")
        yield _Selector(path or stage, label if path else "", ("apply.stages",))


def _idle(found: Survey) -> Iterator[_Selector]:
    components = (*found.components, *found.disabled)
    for selector in dict.fromkeys(_selectors(found.config)):
        if not any(map(selector.matches, components)):
            only_ignored = not _at(selector.path, components) and any(
                path_matches(selector.path, path) for path in found.ignored
            )
            yield from () if only_ignored else [selector]


def _at(glob: str, components: Iterable[Component]) -> list[Component]:
    return [each for each in components if path_matches(glob, each.path)]


def _worded(selector: _Selector, found: Survey) -> Notice:
    labels = {each.label for each in _at(selector.path, (*found.components, *found.disabled))}
    wanted, known = (selector.label, labels) if labels else (selector.path, found.paths)
    return notice(
        "repo.unmatched",
        path=selector.path,
        environment=selector.label if labels else None,
        keys=list(selector.keys),
        nearest=next(iter(get_close_matches(wanted, known, n=1, cutoff=0.5)), None),
    )


def _shed(change: Affected, config: Config) -> Iterator[Notice]:
    """The old name may live on in other roots, so that its guards still match something."""
    before, after = change.before, change.component
    if before is None or before.label == after.label or before.is_undivided or after.is_undivided:
        return
    entries = [each for each in config.components if path_matches(each.path, after.path)]
    kept = [guard for each in entries if admits(each, after.label) for guard in _guards(each).items()]
    had = (each for each in entries if is_for_some_environments(each) and admits(each, before.label))
    keys = [key for each in had for key, value in _guards(each).items() if (key, value) not in kept]
    stages = _stages(config)
    if len(stages) > stage_of(before, stages) != stage_of(after, stages):
        keys.append("apply.stages")
    if keys:
        yield notice("repo.lost_guard", name=after.name, old=before.label, new=after.label, keys=sorted(set(keys)))
