"""What stops a component from being planned."""

import re
from collections.abc import Iterator

from ghapp.model.components import Component
from ghapp.model.entries import workspace_of
from ghapp.model.notice import Notice, notice
from ghapp.model.settings import Config, Entry
from ghapp.repo.discovery import states, toolchain
from ghapp.repo.discovery.inputs import Inputs
from ghapp.repo.discovery.instances import MAX_MODULE_CALLS, MAX_MODULE_DEPTH, Instance
from ghapp.repo.git.tree import MAX_FILE_BYTES, SUBMODULE, Tree, join
from ghapp.repo.hcl.values import REPOSITORY, UNKNOWN
from ghapp.repo.terragrunt.configuration import Configuration
from ghapp.repo.terragrunt.files import STACK_FILE
from ghapp.repo.terragrunt.units import Units

_WORKSPACE = re.compile(r"\w[\w.+=@:~$&-]*", re.ASCII)


def unsafe(entry: Entry, inputs: Inputs) -> Iterator[Notice]:
    """These reach the engine's arguments, or its file names."""
    if not _WORKSPACE.fullmatch(workspace_of(entry)):
        yield notice("repo.bad_workspace", workspace=workspace_of(entry))
    for value in (entry.path, *entry.var_files, *entry.backend_config):
        if not value or value.startswith(("-", "~")) or not value.partition("=")[0].isprintable() or "\0" in value:
            yield notice("repo.bad_argument", value=value.partition("=")[0])
    for path in inputs.escapes:
        yield notice("repo.outside", path=path)


def unreadable(tree: Tree, component: Component, instances: list[Instance], inputs: Inputs) -> Iterator[Notice]:
    if len(instances) > MAX_MODULE_CALLS or len(instances[-1].address) > MAX_MODULE_DEPTH:
        yield notice("repo.too_many_modules", calls=MAX_MODULE_CALLS, depth=MAX_MODULE_DEPTH)
    for path in (*inputs.oversized, *(path for instance in instances for path in instance.module.unreadable)):
        yield notice("repo.unreadable", path=path, mebibytes=MAX_FILE_BYTES >> 20)
    for path in tree.unfetched(component.inputs):
        yield notice("repo.submodule" if tree.modes[path] == SUBMODULE else "repo.lfs", path=path)


def broken_unit(unit: Configuration, units: Units) -> Iterator[Notice]:
    """Terragrunt would refuse it."""
    yield from (notice("repo.syntax", path=layer.path) for layer in unit.layers if layer.file.damaged)
    for path in unit.missing_includes:
        yield notice("repo.missing_include", path=path.replace(f"{REPOSITORY}/", "") if path.isprintable() else None)
    absent = (each.path for each in unit.dependencies if each.is_certain and not _could_be_unit(each.path, units))
    yield from (notice("repo.missing_dependency", path=path) for path in absent)


def _could_be_unit(path: str, units: Units) -> bool:
    """What is generated, or lies in a submodule, may be out of sight."""
    tree = units.files.tree
    if UNKNOWN in path or path in units.paths or ".terragrunt-stack" in path.split("/"):
        return True
    real = tree.resolve(path).path
    if real is None or tree.modes.get(real) == SUBMODULE or join(real, STACK_FILE) in tree.modes:
        return True
    in_download = any(each.is_stack and path.startswith(f"{at}/") for at, each in units.generated.items())
    return in_download or any(
        name.endswith((".hcl", ".hcl.json")) and name[0] != "." for name in tree.directories.get(real, ())
    )


def misleading(
    tree: Tree,
    config: Config,
    entry: Entry,
    component: Component,
    settings: states.Settings,
    instances: list[Instance],
) -> Iterator[Notice]:
    """The engine would give a plan, but not the one that this root's owners get."""
    root, backend = instances[0].scope.root, component.backend.type
    is_hosted = backend in ("remote", "cloud")
    if is_hosted and (entry.execution or config.execution) != "local":
        yield notice("repo.remote_execution")
    uses_workspace = any(instance.module.facts.uses_workspace for instance in instances) and not is_hosted
    is_chosen = entry.workspaces or component.is_undivided or component.unit
    if not is_chosen and (uses_workspace or states.selects_workspaces(backend, settings)):
        yield notice("repo.workspace_needed", path=entry.path)
    if component.engine == "terraform" and not (entry.engine or config.engine) and toolchain.has_tofu_files(tree, root):
        yield notice("repo.engine_conflict")
