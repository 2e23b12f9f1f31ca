"""The environments that an entry finds for one root: in file names, in a list, or in the root's backend."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from functools import partial
from typing import Any

from ghapp.model.components import listing_key
from ghapp.model.entries import (
    ANY_ENVIRONMENT,
    ENVIRONMENT,
    WORKSPACE,
    fill,
    from_root,
    matcher,
    values_for,
    workspace_patterns,
)
from ghapp.model.errors import PlanpostError
from ghapp.model.globs import is_glob
from ghapp.model.notice import Notice, notice
from ghapp.model.settings import Entry, Listing
from ghapp.repo import document
from ghapp.repo.git.tree import Tree, join
from ghapp.repo.hcl.facts import AUTOMATIC_VARIABLES

# What backends have said of their workspaces, or why they could not, by `listing_key`.
Listed = Mapping[str, tuple[str, ...] | Notice]

MOST = 500  # for one root
SAMPLE = re.compile(r"(?i)(.*\.)?(terraform[-_])?(example|sample|template)(\..*)?")
_NAME = re.compile(r"\w[\w.+@-]*")


def environments(entry: Entry, path: str, tree: Tree, listed: Listed) -> tuple[str, ...] | Notice:
    """A notice says why they cannot be told. With none at all, the entry is not for this root."""
    source, deciding = entry.environments, deciding_file(entry, path)
    found: tuple[str, ...] | Notice
    if isinstance(source, Listing):
        found = _in_listing(source, path, tree)
    elif source == "backend":
        return _in_backend(entry, path, listed)
    elif source:
        # A glob also matches roots that have only some of them.
        has = partial(_exists, tree, deciding or "")
        found = tuple(filter(has, source) if deciding and is_glob(entry.path) else source)
    else:
        found = tuple(_in_file_names(entry, deciding or "", path, tree))
        if doubtful := next((each for each in found if _could_be_supplement(each, found, entry, path, tree)), None):
            return notice("repo.doubtful_environment", name=doubtful, of=doubtful.rpartition(".")[0])
    if isinstance(found, Notice):
        return found
    if unfit := next((name for name in found if not _NAME.fullmatch(name)), None):
        return notice("repo.bad_environment", name=unfit[:100])
    if not found and (isinstance(source, Listing) or not is_glob(entry.path)):
        wanted = _repository_path(source.file, path) if isinstance(source, Listing) else deciding
        return notice("repo.no_environments", path=wanted)
    return notice("repo.too_many_environments", most=MOST) if len(found) > MOST else found


def deciding_file(entry: Entry, path: str) -> str | None:
    """The last variable file that has the environment in its path, or else the last such backend file."""
    files = (*(each for each in entry.backend_config if "=" not in each), *entry.var_files)
    workspace = {"workspace": entry.workspaces[0]} if len(entry.workspaces) == 1 else {}
    patterns = [each for file in files if ENVIRONMENT in (each := fill(file, workspace)) and WORKSPACE not in each]
    return _repository_path(patterns[-1], path) if patterns else None


def _repository_path(file: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(path, from_root(fill(file, values_for(path)), path)))


def _exists(tree: Tree, pattern: str, environment: str) -> bool:
    return tree.is_file(tree.resolve(pattern.replace(ENVIRONMENT, environment)).path)


def _in_file_names(entry: Entry, pattern: str, path: str, tree: Tree) -> Iterator[str]:
    """Not a file that the entry also gives to every environment, that the engine loads itself, or to copy from."""
    above = pattern.partition(ENVIRONMENT)[0].rpartition("/")[0]
    varying = matcher(pattern[len(above) :].lstrip("/").partition("/")[0])
    others = [_repository_path(each, path) for each in (*entry.var_files, *entry.backend_config)]
    taken = [matcher(each) if ENVIRONMENT in each else re.compile(re.escape(each)) for each in others]
    # `{environment}.tfvars` also matches what `{environment}.backend.tfvars` does.
    taken = [
        each for each, text in zip(taken, others, strict=True) if ENVIRONMENT not in text or len(text) > len(pattern)
    ]
    automatic = re.compile(re.escape(join(path, "")) + AUTOMATIC_VARIABLES.pattern)
    # Elsewhere the engine does not load them, but such a name is still no environment's.
    is_named_plainly = not AUTOMATIC_VARIABLES.fullmatch(posixpath.basename(pattern))
    for name in tree.directories.get(tree.resolve(above or ".").path or "", ()):
        if (found := varying.fullmatch(name)) and _exists(tree, pattern, environment := found[1]):
            file = pattern.replace(ENVIRONMENT, environment)
            is_other = any(each.fullmatch(file) for each in (*taken, automatic))
            is_other |= is_named_plainly and bool(AUTOMATIC_VARIABLES.fullmatch(posixpath.basename(file)))
            if not (is_other or environment.startswith(".") or SAMPLE.fullmatch(environment)):
                yield environment


def _could_be_supplement(name: str, names: Container[str], entry: Entry, path: str, tree: Tree) -> bool:
    """`prod.secrets` beside `prod` may be more of prod, unless it has a backend file of its own."""
    files = (_repository_path(each, path) for each in entry.backend_config if ENVIRONMENT in each and "=" not in each)
    return "." in name and name.rpartition(".")[0] in names and not any(_exists(tree, each, name) for each in files)


def _in_listing(listing: Listing, path: str, tree: Tree) -> tuple[str, ...] | Notice:
    file = _repository_path(listing.file, path)
    if not tree.is_file(tree.resolve(file).path):
        return notice("repo.no_environments", path=file, missing=True)
    try:
        found = [tree.parsed(file, _read_json if file.endswith(".json") else _read_yaml)]
    except (PlanpostError, ValueError, RecursionError) as error:
        return notice("repo.bad_listing", path=file, error=f"{str(error).rstrip('.')}.")
    for key in filter(None, listing.key.split(".")):
        wanted, members = fill(key, values_for(path)), list(_flattened(found))
        if key != wanted and not any(isinstance(each, dict) and wanted in each for each in members):
            return ()  # one file for many roots, of which this is none
        for number, each in enumerate(members, 1):
            if not (isinstance(each, dict) and wanted in each):
                subject = f"Item {number}" if len(members) > 1 else "It"
                return notice("repo.bad_listing", path=file, error=f"{subject} lacks {wanted}.")
        found = [each[wanted] for each in members]
    names = list(found[0]) if len(found) == 1 and isinstance(found[0], dict) else list(_flattened(found))
    if not all(isinstance(name, str) for name in names):
        return notice("repo.bad_listing", path=file, error="The key must lead to names, or to a map of them.")
    return tuple(dict.fromkeys(names))


def _read_json(data: bytes) -> Any:
    """As with YAML, a number stays text, and no key may be repeated."""
    return json.loads(data, parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"The key {key[:100]} is repeated")
    return dict(pairs)


def _read_yaml(data: bytes) -> Any:
    return document.read(data, "The file")


def _flattened(values: list[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if isinstance(value, list) else [value]


def _in_backend(entry: Entry, path: str, listed: Listed) -> tuple[str, ...] | Notice:
    values = values_for(path)
    settings = (from_root(fill(each, values), path) for each in entry.backend_config)
    answer = listed.get(listing_key(path, tuple(settings)))
    if answer is None or isinstance(answer, Notice):
        return answer or (ANY_ENVIRONMENT,)
    pattern = fill(workspace_patterns(entry)[0], values)
    found = tuple(each[1] for name in answer if (each := matcher(pattern).fullmatch(name)))
    if len(found) > MOST:
        return notice("repo.too_many_environments", most=MOST)
    return found or notice("repo.no_workspaces", pattern=None if pattern == ENVIRONMENT else pattern)
