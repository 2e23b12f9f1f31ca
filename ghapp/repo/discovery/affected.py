"""The components that differ between two trees, and why."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from ghapp.model.components import Affected, Component, Protection
from ghapp.model.globs import path_matches
from ghapp.model.notice import Notice, notice
from ghapp.repo.discovery.survey import Survey
from ghapp.repo.git.tree import Tree, join
from ghapp.repo.hcl.facts import configuration_files
from ghapp.repo.terragrunt.files import UNIT_FILES

USES_AN_OUTPUT = "it uses an output that changes, or that may have changed"
_FILES_NAMED = 5

# From the surest sign that two descriptions are of one component to the weakest.
_SAMENESS: tuple[Callable[[Component], Hashable], ...] = (
    lambda each: (each.state, each.path, each.name),
    lambda each: (each.state, each.path),
    lambda each: each.state,
    lambda each: (each.path, each.name),
    lambda each: (each.path, each.workspace, each.environment),
)


def affected(base: Survey, head: Survey) -> tuple[Affected, ...]:
    """In run order, with deleted components last."""
    return tuple(each for each in compare(base, head) if each.reasons)


def compare(base: Survey, head: Survey) -> tuple[Affected, ...]:
    """Every component of either tree. One that has not changed has no reasons."""
    earlier = [each for each in base.components if not _is_missing(each)]
    befores = _pair(earlier, [each for each in head.components if not _is_missing(each)])
    befores |= _moved_units(base, head, befores)
    paired = {each.name for each in befores.values()}
    states = {each.state for each in (*head.components, *head.disabled) if not _is_missing(each)}
    gone = [each for each in earlier if each.name not in paired and each.state not in states and _left(each, head)]
    # Until a new environment has all its files, it may be an old one that is half renamed.
    unsettled = {each.path for each in head.components if each.name not in befores and _lacks_a_file(each)}
    gone = [each for each in gone if each.path not in unsettled]
    gone_paths = {each.path for each in gone}
    living = [
        each
        for each in head.components
        if not (_is_missing(each) and each.path in gone_paths) and not _is_orphaned_module(each, base, head)
    ]
    befores |= {each.name: each for each in living if _is_missing(each) and each in base.components}
    names = {each.name for each in living}
    return (
        *(_living(each, befores.get(each.name), base, head) for each in living),
        *(_deleted(each, head, each.name in names) for each in gone),
    )


def newly_excluded(base: Survey, head: Survey) -> tuple[Notice, ...]:
    names = [each.name for each in base.components if each.name in head.excluded]
    return (notice("repo.now_excluded", names=names),) if names else ()


def protections(head: Component | None, *earlier: Component) -> tuple[Protection, ...]:
    """Protection outlives its block: whatever any of these protects is protected."""
    found = {each.address: each for each in (head.protections if head else ())}
    for component in earlier:
        for each in component.protections:
            found.setdefault(each.address, replace(each, in_force=False))
    return tuple(found.values())


def _is_missing(component: Component) -> bool:
    return component.problem is not None and component.problem.code == "repo.no_root"


def _lacks_a_file(component: Component) -> bool:
    return component.problem is not None and component.problem.code == "repo.missing_file"


def _pair(earlier: Sequence[Component], later: Sequence[Component]) -> dict[str, Component]:
    """Each later component's name, with what it was before."""
    pairs: dict[str, Component] = {}
    for key in _SAMENESS:
        taken = {each.name for each in pairs.values()}
        free = {key(each): each for each in reversed(earlier) if each.name not in taken}
        pairs |= {each.name: free.pop(key(each)) for each in later if each.name not in pairs and key(each) in free}
    return pairs


def _moved_units(base: Survey, head: Survey, pairs: dict[str, Component]) -> dict[str, Component]:
    """A unit's state key mostly follows its path, so only its unchanged code shows that it has moved."""
    moved: dict[str, Component] = {}
    for by_directory in (True, False):
        known = pairs | moved
        taken = {each.name for each in known.values()}
        old = _by_code((each for each in base.components if each.name not in taken), base, head, by_directory)
        new = _by_code((each for each in head.components if each.name not in known), head, base, by_directory)
        moved |= {new[key][0].name: old[key][0] for key in old if len(old[key]) == len(new.get(key, ())) == 1}
    return moved


def _by_code(
    components: Iterable[Component], own: Survey, other: Survey, by_directory: bool
) -> dict[Hashable, list[Component]]:
    """The units at paths that the other tree lacks."""
    found = defaultdict[Hashable, list[Component]](list)
    for each in components:
        if each.unit and each.path not in other.layout.configured:
            names = own.tree.directories.get(each.path, ())
            files = (*(name for name in UNIT_FILES if name in names), *configuration_files(names, None))
            paths = (path for name in files if (path := join(each.path, name)) in own.tree.modes)
            if code := tuple(map(own.tree.blob_id, paths)):
                found[code, each.label, by_directory and posixpath.basename(each.path)].append(each)
    return found


def _has_no_backend(component: Component) -> bool:
    return component.backend.local_path == "terraform.tfstate" and not component.unit


def _left(component: Component, head: Survey) -> bool:
    """Whether a component that the head lacks leaves a state behind."""
    if component.path not in head.layout.configured:
        return True
    if component.path in head.undivided or component.is_undivided:
        return False
    was_never_a_root = _has_no_backend(component) and component.path not in head.layout.roots
    return not (component.problem or was_never_a_root or component.path in head.ignored)


def _is_orphaned_module(component: Component, base: Survey, head: Survey) -> bool:
    """Removing a module's last call does not make it a root."""
    return (
        component.path in base.layout.called
        and _has_no_backend(component)
        and not any(path_matches(entry.path, component.path) for entry in head.config.components)
    )


def _living(component: Component, before: Component | None, base: Survey, head: Survey) -> Affected:
    if before is not None:
        reasons = tuple(_reasons(before, component, base, head))
    elif component.is_undivided and component.problem and component.path in base.paths:
        reasons = ("its environments can no longer be told",)
    else:
        reasons = ("it is new",)
    if before is None or before.state != component.state:
        component = replace(component, problem=_bar(component, before, base, head) or component.problem)
    return Affected(component=component, before=before, reasons=reasons)


def _bar(component: Component, before: Component | None, base: Survey, head: Survey) -> Notice | None:
    """Why a component may not take a state that it did not have."""
    entry = head.entries[component.name]
    is_described = component.environment or entry.workspaces or entry.var_files or entry.backend_config
    if not (before or is_described or _is_missing(component)) and component.path in base.divided:
        return notice("repo.last_environment", path=component.path)
    others = (each for each in base.disabled if (each.path, each.name) != (component.path, component.name))
    owners = [each.name for each in others if each.state == component.state]
    return notice("repo.shared_state", others=owners, disabled=True) if owners and not component.problem else None


def _deleted(component: Component, head: Survey, name_is_taken: bool) -> Affected:
    reason = "it is no longer a component" if component.path in head.layout.configured else "its root was deleted"
    # The change may be the very one that breaks the cycle, or drops the dependency.
    is_about_others = component.problem and component.problem.code in ("repo.cycle", "repo.unknown_dependency")
    described = replace(
        component,
        name=f"{component.name}:deleted" if name_is_taken else component.name,
        problem=None if is_about_others else component.problem,
    )
    return Affected(component=described, before=component, deleted=True, reasons=(reason,))


def _reasons(before: Component, after: Component, base: Survey, head: Survey) -> Iterator[str]:
    if before.fingerprint == after.fingerprint:
        if after.problem and after.problem != before.problem:
            yield "another component's change stops it from being planned"
        elif before.problem and not after.problem:
            yield "it can now be planned"
        return
    if before.path != after.path:
        yield f"it moved from {before.path}"
    is_renamed = before.name != after.name and before.path == after.path
    if is_renamed:
        yield f"it was renamed from {before.label if before.label != after.label else before.name}"
    if before.state != after.state:
        yield "its backend or workspace changed"
    files = list(_file_changes(before, after, base.tree, head.tree))
    yield from files[:_FILES_NAMED] if len(files) > _FILES_NAMED + 1 else files
    if len(files) > _FILES_NAMED + 1:
        yield f"{len(files) - _FILES_NAMED} more files changed"
    if before.engine != after.engine or ((before.versions, before.unit) != (after.versions, after.unit) and not files):
        yield "its engine or the engine's version changed"
    entries = base.entries[before.name], head.entries[after.name]
    is_same_entry = entries[0] == replace(entries[1], path=before.path, name=before.name)
    # An entry is filled in with the path and the environment, so it differs wherever they do.
    if base.config != head.config and (not is_same_entry or base.config.env != head.config.env or is_renamed):
        yield "its settings in planpost.yml changed"
    elif not (is_same_entry or files or is_renamed) and (before.path, before.state) == (after.path, after.state):
        yield "other entries of planpost.yml now apply to it"


def _file_changes(before: Component, after: Component, base: Tree, head: Tree) -> Iterator[str]:
    """Files that only came into or out of use follow from another change, so they come last."""

    def content(tree: Tree, path: str) -> tuple[str, str] | None:
        return (tree.modes[path], tree.blob_id(path)) if path in tree.modes and path not in tree.ignored else None

    old, new = (set(each.inputs).difference(each.unwatched) for each in (before, after))
    arrived = new - old if before.path != after.path else set()
    moved = {path: to for path in old if (to := join(after.path, path.removeprefix(f"{before.path}/"))) in arrived}
    for path, target in sorted(moved.items()):
        if content(base, path) != content(head, target):
            yield f"{target} changed"
    unchanged = []
    for path in sorted((old | new) - moved.keys() - set(moved.values())):
        was, now = content(base, path), content(head, path)
        if was != now:
            yield f"{path} {'was added' if was is None else 'was deleted' if now is None else 'changed'}"
        elif (path in old) != (path in new):
            unchanged.append(f"it {'now' if path in new else 'no longer'} reads {path}")
    yield from unchanged
