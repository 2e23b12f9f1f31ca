"""Changed files that look like infrastructure, and that no component reads. No plan would show their effect."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from ghapp.model.entries import makes_environments, matcher
from ghapp.model.globs import path_matches
from ghapp.model.notice import Notice, notice
from ghapp.repo.discovery.environments import SAMPLE, deciding_file
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.discovery.survey import Survey
from ghapp.repo.git.tree import is_generated, parent
from ghapp.repo.terragrunt.files import Files

MOST_NAMED = 10

_KINDS = re.compile(
    r"(?P<var_files>.*\.tfvars(\.json)?)"
    r"|(?P<backend_config>.*\.(tf)?backend|(.*[-_.])?backend([-_.].*)?\.(hcl|conf))"
    r"|(?P<terragrunt>terragrunt(\.stack)?\.hcl)"
    r"|(?P<root>.*\.(tf|tofu)(\.json)?)"
)


def unread(base: Survey, head: Survey, ignore: Sequence[str] = ()) -> tuple[Notice, ...]:
    """`ignore` is the default branch's. The change's own counts too: here it can take no component out of a plan."""
    old, new = base.tree, head.tree
    changed = (
        path for path in filter(_kind, new.modes) if path not in old.modes or old.blob_id(path) != new.blob_id(path)
    )
    found = unread_files(head, changed, ignore)
    more = [notice("repo.more_unread", count=len(found) - MOST_NAMED)] if len(found) > MOST_NAMED else []
    return (*found[:MOST_NAMED], *more)


def unread_files(head: Survey, paths: Iterable[str], ignore: Sequence[str] = ()) -> list[Notice]:
    kinds = {path: kind for path in paths if (kind := _kind(path)) and path not in head.tree.ignored}
    read = {path for each in (*head.components, *head.disabled) for path in each.inputs} if kinds else set()
    globs, modules = (*ignore, *head.config.ignore), Modules(head.tree)
    left = (path for path in sorted(kinds.keys() - read) if not _is_ignored(path, globs))
    with head.tree.batch():
        return [said for path in left if (said := _remedy(path, kinds[path], head, modules))]


def _kind(path: str) -> str | None:
    found = _KINDS.fullmatch(path.rpartition("/")[2])
    return found.lastgroup if found and not is_generated(path) else None


def home_of(path: str, found: Survey, modules: Modules) -> str | None:
    """The nearest root or module that a file lies in. A directory that only lends declarations is neither."""
    while path != ".":
        facts = modules.at(path := parent(path)).facts
        if path in found.paths or facts.resource_types or facts.calls:
            return path
    return None


def _is_ignored(path: str, globs: Sequence[str]) -> bool:
    return any(path_matches(f"{glob}/**", path) for glob in globs)


def _remedy(path: str, kind: str, head: Survey, modules: Modules) -> Notice | None:
    """None for a module that nothing calls yet, for a module's examples and tests, and for a file to copy from."""
    home = parent(path) if kind == "root" else home_of(path, head, modules)
    roots = head.paths
    backend = modules.at(home or ".").facts.backend
    if kind == "terragrunt":
        # One that is written for a stack to fill in is like a module that nothing calls yet.
        return (
            None
            if Files(head.tree).awaits_values(path)
            else notice("repo.unread_terragrunt", path=path, root=parent(path))
        )
    if kind == "root":
        is_missed = home not in roots and backend and backend.arguments
        return notice("repo.unread_root", path=path, root=home) if is_missed else None
    name = posixpath.basename(path)
    if SAMPLE.fullmatch(name) or (home and home not in roots):
        return None
    likely = [home] if home else [each for each in roots if posixpath.basename(each) == name.partition(".")[0]]
    root = likely[0] if len(likely) == 1 else None
    if root and root in head.divided:
        return _beside_environments(path, root, head)
    file = posixpath.relpath(path, root) if root else path
    return notice("repo.unread_values", path=path, key=kind, root=root, file=file)


def _beside_environments(path: str, root: str, head: Survey) -> Notice:
    """An entry for this one file would take the place of the root's environments."""
    entries = [each for each in head.config.components if path_matches(each.path, root) and makes_environments(each)]
    patterns = [(each, pattern) for each in entries if (pattern := deciding_file(each, root))]
    for entry, pattern in patterns:
        if entry.environments and (found := matcher(pattern).fullmatch(path)):
            in_backend = entry.environments == "backend"
            return notice("repo.unread_environment", path=path, environment=found[1], in_backend=in_backend)
    return notice("repo.unread_beside", path=path, root=root, pattern=patterns[0][1] if patterns else None)
