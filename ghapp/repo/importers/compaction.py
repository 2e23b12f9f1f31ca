"""Turns one entry for each component into the fewest entries that give the same components."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from ghapp.model.entries import (
    ENVIRONMENT,
    environment_of,
    fill,
    makes_environments,
    only_adds,
    values_for,
    workspace_of,
)
from ghapp.model.errors import PlanpostError
from ghapp.model.globs import path_matches
from ghapp.model.settings import Config, Entry
from ghapp.repo.discovery.entries import expand
from ghapp.repo.discovery.environments import deciding_file, environments
from ghapp.repo.discovery.roots import Layout
from ghapp.repo.git.tree import Tree

_FEW = 5  # a longer `depends_on` is a whole group, the same for every environment


class Written(NamedTuple):
    entry: Entry
    hint: str = ""  # a line for the user to complete


def compact(wanted: Sequence[Written], layout: Layout, tree: Tree) -> list[Written]:
    """Each wanted entry has a plain path, and at most one environment. The result is checked by expanding it again."""
    by_root = defaultdict(list)
    for each in wanted:
        by_root[each.entry.path].append(each)
    own = {path: _for_root(group, tree) for path, group in by_root.items()}
    exact = [Written(_template(each.entry, each.entry.path), each.hint) for each in wanted]
    expected = _components(exact, layout, tree)
    attempts = (list(_with_globs(own, layout, tree)), [_at(each, path) for path in own for each in own[path]])
    return next((each for each in attempts if _components(each, layout, tree) == expected), exact)


def _components(written: Iterable[Written], layout: Layout, tree: Tree) -> list[bytes] | None:
    try:
        found = expand(Config(components=tuple(each.entry for each in written)), layout, tree)
    except PlanpostError:
        return None
    return (
        None
        if found.problems
        else sorted(json.encode(replace(each, workspaces=(workspace_of(each),))) for each in found.entries)
    )


def _for_root(group: Sequence[Written], tree: Tree) -> list[Written]:
    """With no path. Environments that differ only in their name share an entry, and are listed only if need be."""
    path, alike = group[0].entry.path, defaultdict[bytes, list[Written]](list)
    for each in group:
        alike[json.encode((replace(_template(each.entry, path), environments=()), each.hint))].append(each)
    found = []
    for members in alike.values():
        entry, names = _template(members[0].entry, path), tuple(environment_of(each.entry) for each in members)
        if all(names):
            entry = replace(entry, environments=())
            in_tree = environments(entry, path, tree, {}) if deciding_file(entry, path) else ()
            entry = (
                entry
                if isinstance(in_tree, tuple) and sorted(in_tree) == sorted(names)
                else replace(entry, environments=names)
            )
        found.append(Written(replace(entry, path=""), members[0].hint))
    return found


def _template(entry: Entry, path: str) -> Entry:
    environment = environment_of(entry)
    words = {"path": path if "/" in path else "", "directory": posixpath.basename(path), "environment": environment}
    named = {word: f"{{{name}}}" for name, word in words.items() if word not in ("", ".")}
    alternatives = "|".join(map(re.escape, sorted(named, key=len, reverse=True))) or "(?!)"
    token = re.compile(rf"(?<![^\W_])(?:{alternatives})(?![^\W_]|\.tfvars$(?<=terraform\.tfvars))")

    def general(text: str) -> str:
        return token.sub(lambda found: named[found[0]], text)

    def file(text: str) -> str:
        return general(f"/{posixpath.normpath(f'{path}/{text}')}" if text.startswith("../../") else text)

    def dependency(text: str) -> str:
        return fill(general(text), values_for(path)) if len(entry.depends_on) <= _FEW else text

    return _mapped(entry, general, file, dependency)


def _mapped(entry: Entry, text: Callable[[str], str], file: Callable[[str], str], name: Callable[[str], str]) -> Entry:
    return replace(
        entry,
        name=entry.name and text(entry.name),
        workspaces=tuple(map(text, entry.workspaces)),
        var_files=tuple(map(file, entry.var_files)),
        backend_config=tuple(map(file, entry.backend_config)),
        inputs=tuple(map(text, entry.inputs)),
        depends_on=tuple(map(name, entry.depends_on)),
        env={key: text(value) for key, value in entry.env.items()},
    )


def _at(written: Written, path: str) -> Written:
    def filled(text: str) -> str:
        return fill(text, values_for(path))

    return Written(replace(_mapped(written.entry, filled, filled, filled), path=path), written.hint)


def _with_globs(own: Mapping[str, list[Written]], layout: Layout, tree: Tree) -> Iterator[Written]:
    groups = defaultdict(list)
    for path, entries in own.items():
        groups[json.encode(entries)].append(path)
    # A root's own entry overrides any glob, so those that are alone of their kind need not be kept out of one.
    apart = {
        paths[0]
        for paths in groups.values()
        if len(paths) == 1 and not all(only_adds(each.entry) for each in own[paths[0]])
    }

    def exceptions(glob: str, paths: list[str]) -> set[str] | None:
        """The roots with no entry that would need one to stay as they are. None if the glob will not do."""
        candidates = layout.roots.union(own) | (set() if "**" in glob else layout.configured - layout.called)
        matched = {path for path in candidates if path_matches(glob, path)}
        entries = [replace(each.entry, path=glob) for each in own[paths[0]]]
        others = matched.difference(paths)
        caught = {path for path in others - apart for entry in entries if not _passes_over(entry, path, tree)}
        fits = (
            all(not each.name or re.search(r"\{(directory|path)\}", each.name) for each in entries)
            and matched.issuperset(paths)
            and layout.roots.issuperset(matched if "**" in glob else others)
            and caught.isdisjoint(own)
            and len(caught) * 3 <= len(paths)
            and not (caught and any(only_adds(each) for each in entries))
        )
        return caught if fits else None

    def cover(paths: list[str]) -> Iterator[Written]:
        fitting = ((glob, exceptions(glob, paths)) for glob in (_globs(paths) if len(paths) > 1 else ()))
        glob, caught = next(((glob, caught) for glob, caught in fitting if caught is not None), ("", set()))
        if glob:
            yield from (each._replace(entry=replace(each.entry, path=glob)) for each in own[paths[0]])
            yield from (Written(Entry(path=path, workspaces=("default",))) for path in sorted(caught))
        elif len(paths) == 1:
            yield from (_at(each, paths[0]) for each in own[paths[0]])
        else:
            for part in _split(paths):
                yield from cover(part)

    for paths in sorted(groups.values(), key=len, reverse=True):
        yield from cover(paths)


def _passes_over(entry: Entry, path: str, tree: Tree) -> bool:
    return makes_environments(entry) and environments(entry, path, tree, {}) == ()


def _globs(paths: Sequence[str]) -> Iterator[str]:
    names = [path.split("/") for path in paths]
    if len(set(map(len, names))) == 1:
        yield "/".join(each[0] if len(set(each)) == 1 else "*" for each in zip(*names, strict=True))
    yield posixpath.join(posixpath.commonpath(paths), "**")


def _split(paths: Sequence[str]) -> Iterable[list[str]]:
    depth, parts = len(posixpath.commonpath([f"/{path}" for path in paths]).rstrip("/").split("/")), defaultdict(list)
    for path in paths:
        parts["/".join(path.split("/")[:depth])].append(path)
    return parts.values()


def uses_environment(entry: Entry) -> bool:
    """Whether its label is in anything that a placeholder could make vary."""
    template = _template(entry, entry.path)
    return ENVIRONMENT in str((template.workspaces, template.var_files, template.backend_config, template.env))
