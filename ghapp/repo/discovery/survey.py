"""Every component in one tree."""

import dataclasses
import posixpath
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property

import msgspec
from cachetools import LRUCache, cached
from msgspec.structs import replace

from ghapp.model.components import Component
from ghapp.model.errors import PlanpostError
from ghapp.model.globs import path_matches
from ghapp.model.notice import Notice, notice
from ghapp.model.settings import Config, Entry
from ghapp.repo import config as configuration
from ghapp.repo.discovery.component import Draft, describe
from ghapp.repo.discovery.entries import Entries, expand
from ghapp.repo.discovery.environments import Listed
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.discovery.order import in_run_order
from ghapp.repo.discovery.roots import Layout, discover
from ghapp.repo.git.tree import Tree
from ghapp.repo.terragrunt.units import Units

_CACHED_PATHS = 300_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Survey:
    tree: Tree
    config: Config
    components: tuple[Component, ...]  # in run order
    disabled: tuple[Component, ...]
    excluded: frozenset[str]  # the names of the disabled ones that their unit's `exclude` block leaves out
    ignored: frozenset[str]  # the paths of roots that `ignore` leaves out
    entries: Mapping[str, Entry]  # by component name, as they apply to that one component
    layout: Layout

    def named(self, name: str) -> Component:
        if name in self._by_name:
            return self._by_name[name]
        if name in self.excluded:
            raise PlanpostError(f"{name} is left out by the exclude block of its Terragrunt configuration.")
        if name in self.ignored or any(each.name == name for each in self.disabled):
            raise PlanpostError(f"{name} is ignored or disabled in planpost.yml.")
        if at_path := [each.name for each in self.components if each.path == name]:
            raise PlanpostError(f"No component is named {name}. That directory holds {', '.join(at_path)}.")
        nearest = get_close_matches(name, self._by_name, n=1, cutoff=0)
        advice = f"The nearest name is {nearest[0]}." if nearest else "No root module was found."
        raise PlanpostError(f"No component is named {name}. {advice}")

    def dependants(self, name: str) -> tuple[str, ...]:
        """The names of those that depend on it directly, in run order."""
        return tuple(self._dependants.get(name, ()))

    def upstreams(self, component: Component) -> tuple[Component, ...]:
        """All that it depends on, however indirectly."""
        return self._reached(component.depends_on, lambda each: each.depends_on)

    def downstreams(self, name: str) -> tuple[Component, ...]:
        return self._reached(self.dependants(name), lambda each: self.dependants(each.name))

    def readers(self, name: str) -> tuple[Component, ...]:
        """Those that read its outputs, and run after it."""
        dependants = (self._by_name[each] for each in self.dependants(name))
        return tuple(each for each in dependants if any(reading.upstream == name for reading in each.readings))

    def earlier_readers(self, name: str) -> tuple[Component, ...]:
        """Those that read its outputs too, but that a cycle or an entry keeps from following it."""
        return tuple(self._earlier_readers.get(name, ()))

    def readers_beyond(self, names: Iterable[str]) -> tuple[Component, ...]:
        """All others that a change in these components' outputs could reach."""
        given = dict.fromkeys(names)
        reached = self._reached(given, lambda each: (reader.name for reader in self.readers(each.name)))
        return tuple(each for each in reached if each.name not in given)

    @cached_property
    def stores(self) -> dict[str, tuple[str, ...]]:
        """By each resource that keeps states, the components whose states those are."""
        kept = defaultdict(list)
        for each in (*self.components, *self.disabled):
            for store in each.backend.stores:
                kept[store].append(each.name)
        return {store: tuple(names) for store, names in kept.items()}

    def on_state(self, state: str) -> tuple[Component, ...]:
        """Disabled ones too."""
        return tuple(self._by_state.get(state, ()))

    def leaves_out(self, path: str, state: str) -> bool:
        """Whether the code is there, but ignored, disabled, or in environments that are not known."""
        return path in self.ignored or path in self.undivided or any(each.state == state for each in self.disabled)

    @cached_property
    def paths(self) -> set[str]:
        """Of disabled components too."""
        return {each.path for each in (*self.components, *self.disabled)}

    @cached_property
    def divided(self) -> set[str]:
        """The paths of the roots that are known to have environments."""
        return {each.path for each in (*self.components, *self.disabled) if each.environment} - self.undivided.keys()

    @cached_property
    def undivided(self) -> dict[str, Component]:
        return {each.path: each for each in self.components if each.is_undivided}

    def _reached(self, names: Iterable[str], onward: Callable[[Component], Iterable[str]]) -> tuple[Component, ...]:
        found: dict[str, Component] = {}
        for name in (pending := list(names)):
            if name not in found and name in self._by_name:
                found[name] = self._by_name[name]
                pending += onward(found[name])
        return tuple(found.values())

    @cached_property
    def _by_state(self) -> dict[str, list[Component]]:
        sharers = defaultdict(list)
        for each in (*self.components, *self.disabled):
            sharers[each.state].append(each)
        return sharers

    @cached_property
    def _earlier_readers(self) -> dict[str, list[Component]]:
        readers = defaultdict(list)
        for each in self.components:
            for upstream in {reading.upstream for reading in each.readings}.difference(each.depends_on):
                readers[upstream].append(each)
        return readers

    @cached_property
    def _by_name(self) -> dict[str, Component]:
        return {each.name: each for each in self.components}

    @cached_property
    def _dependants(self) -> dict[str, list[str]]:
        dependants = defaultdict(list)
        for each in self.components:
            for upstream in each.depends_on:
                dependants[upstream].append(each.name)
        return dependants


def survey_as_found(tree: Tree) -> Survey:
    """What discovery alone finds, where planpost.yml cannot be read."""
    with tree.batch():
        return survey_with(tree, Config(), Config())


def survey(tree: Tree, trusted: Config | None = None, listed: Listed = {}) -> Survey:
    """`ignore`, `enabled` and `apply.stages` come from `trusted` when it is given."""
    with tree.batch():
        config = configuration.load(tree)
        guards = trusted or config
        if tree.identity is None:
            return survey_with(tree, config, guards, listed)
        # The earlier tree may belong to a clone that is gone by now.
        return dataclasses.replace(_cached_survey(tree, config, guards, listed), tree=tree)


def _weight(found: Survey) -> int:
    """Roughly, the paths that it holds."""
    return 1000 + len(found.tree.modes) + sum(20 + len(each.inputs) for each in found.components)


@cached(
    LRUCache(_CACHED_PATHS, getsizeof=_weight),
    key=lambda tree, config, guards, listed: (tree.identity, msgspec.json.encode((guards, listed))),
    lock=threading.Lock(),
)
def _cached_survey(tree: Tree, config: Config, guards: Config, listed: Listed) -> Survey:
    return survey_with(tree, config, guards, listed)


def survey_with(tree: Tree, config: Config, guards: Config, listed: Listed = {}) -> Survey:
    modules, units = Modules(tree), Units(tree, config.env)
    layout = discover(modules, units)
    entries, problems = expand(config, layout, tree, listed)
    ignored = {entry.path for entry in entries if any(path_matches(glob, entry.path) for glob in guards.ignore)}
    wanted = [each for each in entries if each.path not in ignored and not _is_named_apart(each.path, units, entries)]
    files = _files_by_root(wanted)
    drafts = [_stopped(describe(modules, units, config, each, files[each.path]), problems) for each in wanted]
    drafts = _with_shared_states(drafts)
    switches = Entries(guards)
    disabled = {
        draft.component.name: draft.component for draft in drafts if draft.excluded or switches.disables(draft.entry)
    }
    enabled = [draft for draft in drafts if draft.component.name not in disabled]
    absent = _names(each for each in entries if each.path in ignored or each.name in disabled)
    return Survey(
        tree=tree,
        config=config,
        components=in_run_order(enabled, absent, guards.apply.stages if guards.apply else ()),
        disabled=tuple(disabled.values()),
        excluded=frozenset(draft.component.name for draft in drafts if draft.excluded),
        ignored=frozenset(ignored),
        entries={draft.component.name: draft.entry for draft in drafts},
        layout=layout,
    )


def _is_named_apart(path: str, units: Units, entries: Iterable[Entry]) -> bool:
    """Whether it is a downloaded stack, whose units the entries name."""
    is_stack = path in units.generated and units.generated[path].is_stack
    return is_stack and any(each.path.startswith(f"{path}/") for each in entries)


def _files_by_root(entries: Iterable[Entry]) -> dict[str, set[str]]:
    files = defaultdict[str, set[str]](set)
    for each in entries:
        files[each.path].update(
            posixpath.normpath(f"{each.path}/{file}") for file in (*each.var_files, *each.backend_config)
        )
    return files


def _stopped(draft: Draft, problems: Mapping[str, Notice]) -> Draft:
    problem = problems.get(draft.component.path)
    return draft._replace(component=replace(draft.component, problem=problem)) if problem else draft


def _names(entries: Iterable[Entry]) -> set[str]:
    return {name for entry in entries if entry.name for name in (entry.path, entry.name, entry.name.rpartition(":")[0])}


def _with_shared_states(drafts: Sequence[Draft]) -> list[Draft]:
    """Each of two components on one state would plan to delete the other's resources."""
    sharers = defaultdict[str, list[str]](list)
    for draft in drafts:
        sharers[draft.component.state] += [] if draft.excluded else [draft.component.name]
    marked = []
    for draft in drafts:
        component = draft.component
        if not component.problem and len(names := sharers[component.state]) > 1:
            others = [name for name in names[:12] if name != component.name]
            component = replace(component, problem=notice("repo.shared_state", others=others))
        marked.append(draft._replace(component=component))
    return marked
