"""Applies planpost.yml's entries to the roots that were discovered."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ghapp.model.components import Component
from ghapp.model.entries import (
    ANY_ENVIRONMENT,
    ENVIRONMENT,
    admits,
    environment_of,
    filled,
    is_for_some_environments,
    makes_environments,
    only_adds,
    workspace_of,
)
from ghapp.model.errors import PlanpostError
from ghapp.model.globs import is_glob, path_matches
from ghapp.model.notice import Notice
from ghapp.model.settings import Config, Entry
from ghapp.policy.guards import entries_for, guards_for
from ghapp.repo.discovery.environments import Listed, environments
from ghapp.repo.discovery.roots import Layout
from ghapp.repo.git.tree import Tree
from ghapp.repo.terragrunt.units import short_name

_OVERRIDDEN = ("engine", "version", "terragrunt_version", "execution")


class Expansion(NamedTuple):
    entries: list[Entry]  # one for each component, with a plain path, a unique name, and at most one workspace
    problems: dict[str, Notice]  # by the path of each root whose environments cannot be told


class Entries:
    """Finds the entries for a path without trying each one."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.globs = [entry for entry in config.components if is_glob(entry.path)]
        self.exact: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in config.components:
            if not is_glob(entry.path):
                self.exact[entry.path].append(entry)

    def matching(self, path: str) -> list[Entry]:
        return [*self.exact.get(path, ()), *(entry for entry in self.globs if path_matches(entry.path, path))]

    def only(self, path: str) -> Config:
        return replace(self._config, components=tuple(self.matching(path)))

    def disables(self, entry: Entry) -> bool:
        """The closest entries decide, so that another workspace or variable file does not switch a root back on."""
        config = self.only(entry.path)
        if all(each.enabled for each in config.components):
            return False
        return not all(each.enabled for each in entries_for(config, _as_component(entry)))


def expand(config: Config, layout: Layout, tree: Tree, listed: Listed = {}) -> Expansion:
    entries = Entries(config)
    # A glob without ** points at its directories closely enough to overrule discovery, unless they are called.
    pointing = [entry.path for entry in entries.globs if "**" not in entry.path and not is_for_some_environments(entry)]
    unsure = layout.configured - layout.called - layout.roots
    pointed = {path for path in unsure if any(path_matches(glob, path) for glob in pointing)}
    expanded, problems = list[Entry](), {}
    for path in sorted(layout.roots | pointed | entries.exact.keys()):
        matching = entries.matching(path)
        found = _at(path, matching, tree, listed)
        if isinstance(found, Notice):
            problems[path], found = found, [Entry(path=path, environments=(ANY_ENVIRONMENT,))]
        has_variables = len(matching) > 1 and any(each.env for each in matching)
        expanded += (
            replace(each, env=guards_for(entries.only(path), _as_component(each)).env) if has_variables else each
            for each in found
        )
    return Expansion(_named(expanded), problems)


def _at(path: str, matching: Sequence[Entry], tree: Tree, listed: Listed) -> list[Entry] | Notice:
    """Entries with the root's own path describe it, if there are any, and take on the links of the globs."""
    making = [each for each in matching if not only_adds(each)]
    own = [each for each in making if not is_glob(each.path)]
    made, unlisted = list[Entry](), None
    for entry in own or making:
        found = environments(entry, path, tree, listed) if makes_environments(entry) else ()
        if not isinstance(found, Notice):
            made += [each for environment in found for each in _in_environment(entry, path, environment)]
        elif found.code == "repo.no_environments" and not own:
            unlisted = found  # another glob may be the one that is meant for this root
        else:
            return found
    if unlisted and not made and all(map(makes_environments, making)):
        return unlisted
    if made:
        made += [each for entry in own or making if not makes_environments(entry) for each in filled(entry, path)]
        adding = list(filter(only_adds, matching))
        return [_with(each, adding, overriding=True) for each in (made if own else _distinct(made))]
    plain = [each for each in matching if not (makes_environments(each) or is_for_some_environments(each))]
    exact, globs = ([each for each in plain if is_glob(each.path) == wanted] for wanted in (False, True))
    singles = [each for entry in exact or globs or [Entry(path=path)] for each in filled(entry, path)]
    singles = [_with(each, globs) for each in singles] if exact else _distinct(singles)
    return [_with(each, list(filter(is_for_some_environments, matching)), overriding=True) for each in singles]


def _in_environment(entry: Entry, path: str, environment: str) -> Iterator[Entry]:
    for each in filled(entry, path, environment):
        is_shared = each.name and ENVIRONMENT not in (entry.name or "") and "{workspace}" not in (entry.name or "")
        each = replace(each, name=f"{each.name}:{environment}") if is_shared else each
        yield _unlisted(each) if environment == ANY_ENVIRONMENT else each


def _unlisted(entry: Entry) -> Entry:
    """It stands for every workspace, so the variable file of any is an input."""
    each_own = [file for file in entry.var_files if ANY_ENVIRONMENT in file]
    return replace(
        entry,
        workspaces=(),
        var_files=tuple(file for file in entry.var_files if file not in each_own),
        inputs=(*entry.inputs, *(posixpath.normpath(f"{entry.path}/{file}") for file in each_own)),
        env={name: value for name, value in entry.env.items() if ANY_ENVIRONMENT not in value},
    )


def _distinct(entries: list[Entry]) -> list[Entry]:
    alike = defaultdict(list)
    for each in entries:
        alike[environment_of(each), workspace_of(each), each.var_files, each.backend_config].append(each)
    return [_with(group[-1], group) for group in alike.values()]


def _with(entry: Entry, others: Sequence[Entry], overriding: bool = False) -> Entry:
    """With the links of those that are for its environment, and if they are `overriding`, their engine."""
    environment, workspace = environment_of(entry), workspace_of(entry)
    fitting = (each for each in others if admits(each, environment or workspace))
    added = [next(filled(each, entry.path, environment, workspace)) for each in fitting]
    chosen = {key: value for each in added for key in _OVERRIDDEN if overriding and (value := getattr(each, key))}
    for name in (each.name for each in added if overriding and environment and each.name):
        chosen["name"] = name if environment in name else f"{name}:{environment}"
    return replace(
        entry,
        inputs=_union(each.inputs for each in (entry, *added)),
        depends_on=_union(each.depends_on for each in (entry, *added)),
        **chosen,
    )


def _as_component(entry: Entry) -> Component:
    return Component(
        name=entry.path,
        path=entry.path,
        environment=environment_of(entry),
        workspace=workspace_of(entry),
        var_files=entry.var_files,
        backend_config=entry.backend_config,
    )


def _union(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each for group in groups for each in group))


def _named(entries: list[Entry]) -> list[Entry]:
    def stem(entry: Entry) -> str:
        return entry.name or ":".join(filter(None, (short_name(entry.path), environment_of(entry))))

    stems = Counter(map(stem, entries))
    named: dict[str, Entry] = {}
    for entry in entries:
        name = f"{stem(entry)}:{workspace_of(entry)}" if stems[stem(entry)] > 1 and entry.workspaces else stem(entry)
        if name in named:
            places = " and ".join(dict.fromkeys([named[name].path, entry.path]))
            raise PlanpostError(f"planpost.yml: two components at {places} are both named {name}. Give each a name.")
        named[name] = replace(entry, name=name)
    return list(named.values())
