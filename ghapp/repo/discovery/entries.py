"""Applies planpost.yml's entries to the roots that were discovered."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ghapp.model.components import Component
from ghapp.model.errors import PlanpostError
from ghapp.model.globs import is_glob, path_matches
from ghapp.model.settings import Config, Entry
from ghapp.policy.guards import guards_for
from ghapp.repo.discovery.roots import Layout


class Entries:
    """Finds the entries for a path without trying each one."""

    def __init__(self, config: Config) -> None:
        self.globs = [entry for entry in config.components if is_glob(entry.path)]
        self.exact: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in config.components:
            if not is_glob(entry.path):
                self.exact[entry.path].append(entry)

    def matching(self, path: str) -> list[Entry]:
        return [*self.exact.get(path, ()), *(entry for entry in self.globs if path_matches(entry.path, path))]

    def disables(self, entry: Entry) -> bool:
        """The closest entries decide, so that another workspace or variable file does not switch a root back on."""
        at_path = [each for found in self.matching(entry.path) for each in _per_workspace(found, entry.path)]
        in_workspace = [each for each in at_path if workspace_of(each) == workspace_of(entry)]
        same = [each for each in in_workspace if _variant(each) == _variant(entry)]
        return not all(each.enabled for each in same or in_workspace or at_path)


def workspace_of(entry: Entry) -> str:
    return entry.workspaces[0] if entry.workspaces else "default"


def expand(config: Config, layout: Layout) -> list[Entry]:
    """One entry for each component, with a plain path, a unique name, and at most one workspace."""
    entries = Entries(config)
    # A glob without ** points at its directories closely enough to overrule discovery, unless they are called.
    pointed = {
        path
        for path in layout.configured - layout.called - layout.roots
        if any("**" not in entry.path and path_matches(entry.path, path) for entry in entries.globs)
    }
    expanded = []
    for path in sorted(layout.roots | pointed | entries.exact.keys()):
        matching = entries.matching(path)
        singles = [each for entry in matching or [Entry(path=path)] for each in _per_workspace(entry, path)]
        own = [each for entry in entries.exact.get(path, ()) for each in _per_workspace(entry, path)]
        for entry in own or {_variant(each): each for each in singles}.values():
            alike = [each for each in singles if _variant(each) == _variant(entry)] if not own else [entry]
            globs = [each for each in matching if is_glob(each.path)] if own else []
            linked = _with_links_of(entry, [*alike, *globs])
            if any(each.env for each in matching) and len(matching) > 1:
                linked = replace(linked, env=guards_for(config, _as_component(entry)).env)
            expanded.append(linked)
    return _named(expanded)


def _per_workspace(entry: Entry, path: str) -> Iterator[Entry]:
    for workspace in entry.workspaces or ("default",):
        yield replace(
            entry,
            path=path,
            workspaces=(workspace,) if entry.workspaces else (),
            var_files=tuple(each.replace("{workspace}", workspace) for each in entry.var_files),
            backend_config=tuple(each.replace("{workspace}", workspace) for each in entry.backend_config),
        )


def _as_component(entry: Entry) -> Component:
    return Component(
        name=entry.path,
        path=entry.path,
        workspace=workspace_of(entry),
        var_files=entry.var_files,
        backend_config=entry.backend_config,
    )


def _variant(entry: Entry) -> tuple[object, ...]:
    return workspace_of(entry), entry.var_files, entry.backend_config


def _with_links_of(entry: Entry, others: list[Entry]) -> Entry:
    return replace(
        entry,
        inputs=_union(other.inputs for other in others),
        depends_on=_union(other.depends_on for other in others),
    )


def _union(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each for group in groups for each in group))


def _named(entries: list[Entry]) -> list[Entry]:
    stems = Counter(entry.name or entry.path for entry in entries)
    named: dict[str, Entry] = {}
    for entry in entries:
        stem = entry.name or entry.path
        name = f"{stem}:{workspace_of(entry)}" if stems[stem] > 1 and entry.workspaces else stem
        if name in named:
            places = " and ".join(dict.fromkeys([named[name].path, entry.path]))
            raise PlanpostError(f"planpost.yml: two components at {places} are both named {name}. Give each a name.")
        named[name] = replace(entry, name=name)
    return list(named.values())
