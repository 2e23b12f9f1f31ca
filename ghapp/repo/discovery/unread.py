"""Changed files that look like infrastructure, and that no component reads. No plan would show their effect."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from ghapp.model.globs import path_matches
from ghapp.model.notice import Notice, notice
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.discovery.survey import Survey
from ghapp.repo.git.tree import GENERATED, parent

MOST_NAMED = 10

_KINDS = re.compile(
    r"(?P<var_files>.*\.tfvars(\.json)?)"
    r"|(?P<backend_config>.*\.(tf)?backend|(.*[-_.])?backend([-_.].*)?\.(hcl|conf))"
    r"|(?P<terragrunt>terragrunt(\.stack)?\.hcl)"
    r"|(?P<root>.*\.(tf|tofu)(\.json)?)"
)
_SAMPLE = re.compile(r"(?i)(.*[-_.])?(example|sample|template)[-_.].*")


def unread(base: Survey, head: Survey, ignore: Sequence[str] = ()) -> tuple[Notice, ...]:
    """`ignore` is the default branch's. The change's own counts too: here it can take no component out of a plan."""
    changed = dict(_changed(base, head))
    if not changed:
        return ()
    read = {path for each in (*head.components, *head.disabled) for path in each.inputs}
    globs, modules = (*ignore, *head.config.ignore), Modules(head.tree)
    left = (path for path in sorted(changed.keys() - read) if not _is_ignored(path, globs))
    with head.tree.batch():
        found = [said for path in left if (said := _remedy(path, changed[path], head, modules))]
    more = [notice("repo.more_unread", count=len(found) - MOST_NAMED)] if len(found) > MOST_NAMED else []
    return (*found[:MOST_NAMED], *more)


def _changed(base: Survey, head: Survey) -> Iterator[tuple[str, str]]:
    """A file that is deleted needs no entry."""
    old, new = base.tree, head.tree
    for path in new.modes:
        kind = _KINDS.fullmatch(path.rpartition("/")[2])
        is_code = kind and path not in new.ignored and GENERATED.isdisjoint(path.split("/"))
        if kind and is_code and (path not in old.modes or old.blob_id(path) != new.blob_id(path)):
            yield path, str(kind.lastgroup)


def _is_ignored(path: str, globs: Sequence[str]) -> bool:
    return any(path_matches(f"{glob}/**", path) for glob in globs)


def _remedy(path: str, kind: str, head: Survey, modules: Modules) -> Notice | None:
    """None for a module that nothing calls yet, for a module's examples and tests, and for a file to copy from."""
    home = parent(path)
    while home != "." and home not in head.layout.configured:
        home = parent(home)
    roots = {each.path for each in (*head.components, *head.disabled)}
    backend = modules.at(home).facts.backend
    if kind == "terragrunt":
        return None if parent(path) in roots else notice("repo.unread_terragrunt", path=path)
    if kind == "root":
        is_missed = home not in roots and backend and backend.arguments
        return notice("repo.unread_root", path=path, root=home) if is_missed else None
    name = posixpath.basename(path)
    if _SAMPLE.fullmatch(name) or (home in head.layout.configured and home not in roots):
        return None
    likely = [home] if home in roots else [each for each in roots if posixpath.basename(each) == name.partition(".")[0]]
    root = likely[0] if len(likely) == 1 else None
    file = posixpath.relpath(path, root) if root else path
    return notice("repo.unread_values", path=path, key=kind, root=root, file=file)
