"""Describes one component, from its entry and the modules that it reaches."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec

from ghapp.model.components import STATE_STORES, Backend, Component, Protection
from ghapp.model.notice import Notice, notice
from ghapp.model.outputs import WORKSPACE
from ghapp.model.settings import Config, EngineName, Entry
from ghapp.plan.upstream import outputs_used
from ghapp.repo.discovery import states, toolchain
from ghapp.repo.discovery.entries import workspace_of
from ghapp.repo.discovery.inputs import Inputs
from ghapp.repo.discovery.modules import Module, Modules
from ghapp.repo.discovery.states import Location
from ghapp.repo.git.tree import MAX_FILE_BYTES, Tree, join
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.values import UNKNOWN, Scope, Value, text

MAX_MODULE_CALLS = 5000
MAX_MODULE_DEPTH = 30

_WRITTEN = re.compile(r"\.terraform|.*\.tfstate.*")
_WORKSPACE = re.compile(r"\w[\w.+=@:~$&-]*", re.ASCII)


class Reader(NamedTuple):
    """An instance of a block that reads another state."""

    address: str
    directory: str
    outputs: tuple[str, ...] | None  # those that its module uses
    locations: dict[Location, dict[str, str]]  # everywhere that state could be, with the settings that lead there


class Draft(NamedTuple):
    """A component, before it is set among the others."""

    component: Component
    entry: Entry
    location: Location
    readers: tuple[Reader, ...] = ()


class _Instance(NamedTuple):
    address: tuple[str, ...]  # the names of the calls that lead here
    module: Module
    scope: Scope
    unsure: Scope

    def qualify(self, address: str) -> str:
        return "".join(f"module.{name}." for name in self.address) + address


def describe(modules: Modules, config: Config, entry: Entry) -> Draft:
    tree, workspace = modules.tree, workspace_of(entry)
    directory = tree.resolve(entry.path)
    root = directory.path or entry.path
    engine = entry.engine or config.engine or toolchain.named_engine(tree, root)
    inputs = Inputs(tree, root)
    inputs.add(directory, entry.path)
    facts = modules.at(root, engine).facts
    arguments = _variables(tree, root, entry, inputs)
    scope = Scope(facts=facts, directory=root, root=root, workspace=workspace, arguments=arguments)
    backend, settings = _backend(scope, entry, inputs)
    given = {name[7:]: value for name, value in (config.env | entry.env).items() if name.startswith("TF_VAR_")}
    instances = _instances(modules, replace(scope, arguments=given | arguments, known={}), engine, inputs)
    _add_inputs(tree, root, entry, instances, inputs)
    location = states.locate(backend, settings, workspace, root)
    component = Component(
        name=entry.name or entry.path,
        path=entry.path,
        workspace=workspace,
        var_files=entry.var_files,
        backend_config=entry.backend_config,
        engine=engine,
        versions=_versions(tree, root, engine, config, entry, instances),
        backend=Backend(backend, _local_path(backend, settings, workspace), _stores(backend, settings)),
        state=location.identity(root, workspace, *(each for each in entry.backend_config if "=" not in each)),
        located=location.is_complete,
        modules=tuple(each for instance in instances for each in _downloads(instance)),
        inputs=inputs.finish(),
        outputs=tuple(sorted(facts.outputs)),
        protections=tuple(each for instance in instances for each in _protections(instance)),
        moves=tuple((at.qualify(old), at.qualify(new)) for at in instances for old, new in at.module.facts.moves),
    )
    problems = (
        *_unsafe(entry, inputs),
        *_unreadable(tree, component, instances, inputs),
        *_misleading(tree, config, entry, component, settings, instances),
    )
    component = msgspec.structs.replace(
        component, fingerprint=_fingerprint(tree, config, entry, component), problem=next(iter(problems), None)
    )
    return Draft(component, entry, location, tuple(each for instance in instances for each in _readers(tree, instance)))


def _variables(tree: Tree, root: str, entry: Entry, inputs: Inputs) -> hcl.Arguments:
    names = tree.directories.get(root, ())
    automatic = [name for name in ("terraform.tfvars", "terraform.tfvars.json") if name in names]
    automatic += (name for name in names if name.endswith((".auto.tfvars", ".auto.tfvars.json")))
    values: hcl.Arguments = {}
    for name in (*automatic, *entry.var_files):
        if file := inputs.add_file(name):
            values |= inputs.values_in(file, name)
    return values


def _backend(scope: Scope, entry: Entry, inputs: Inputs) -> tuple[str, dict[str, Value]]:
    block = scope.facts.backend
    arguments = dict(block.arguments) if block else {}
    for each in entry.backend_config:
        key, is_pair, value = each.partition("=")
        if is_pair:
            arguments[key.strip()] = value
        elif file := inputs.add_file(each):
            arguments |= inputs.values_in(file, each)
        else:  # made by a hook, perhaps; it could override anything
            arguments = dict.fromkeys([*arguments, "path", "prefix"], UNKNOWN)
    if block is None:
        return "local", {}
    return block.type, {key: scope.value(value) for key, value in arguments.items()}


def _local_path(backend: str, settings: states.Settings, workspace: str) -> str | None:
    path = states.local_path(settings, workspace)
    return path if backend == "local" and path.isprintable() else None


def _stores(backend: str, settings: states.Settings) -> tuple[str, ...]:
    named = ((kind, text(settings.get(setting))) for setting, (kind, _) in STATE_STORES.get(backend, {}).items())
    return tuple(f"{kind} {name}" for kind, name in named if UNKNOWN not in name)


def _instances(modules: Modules, root: Scope, engine: EngineName | None, inputs: Inputs) -> list[_Instance]:
    """The root, then every local module under each address that it has. Stops just past the limits."""
    found = [_Instance((), modules.at(root.root, engine), root, replace(root, open_variables=True, known={}))]
    for caller in found:
        if len(found) > MAX_MODULE_CALLS or len(caller.address) > MAX_MODULE_DEPTH:
            break
        for call in modules.local_calls(caller.scope):
            inputs.add(call.target, call.source)
            if UNKNOWN in call.source:
                inputs.add_modules(caller.scope.directory, call.source)
            elif directory := call.target.path:
                module = modules.at(directory, engine)
                arguments = caller.scope.facts.calls[call.name]
                scope, unsure = (
                    replace(each, facts=module.facts, directory=directory, arguments=arguments, caller=each, known={})
                    for each in (caller.scope, caller.unsure)
                )
                found.append(_Instance((*caller.address, call.name), module, scope, unsure))
    return found


def _add_inputs(tree: Tree, root: str, entry: Entry, instances: list[_Instance], inputs: Inputs) -> None:
    for instance in instances:
        for name, file in instance.module.files.items():
            inputs.add(file, name)
        inputs.add_reads(instance.scope, instance.unsure)
    inputs.add_file(toolchain.LOCK_FILE)
    inputs.files.update(tree.under(join(root, "terraform.d")))
    for pattern in entry.inputs:
        inputs.add_pattern(pattern)
    # The engine writes to these, and would do so through a link.
    written = (join(root, name) for name in tree.directories.get(root, ()) if _WRITTEN.fullmatch(name))
    inputs.escapes += (path for path in written if path not in tree.ignored and tree.resolve(path).path is None)


def _versions(
    tree: Tree, root: str, engine: EngineName | None, config: Config, entry: Entry, instances: list[_Instance]
) -> tuple[str, ...]:
    # The repository's version is for the repository's engine, not for an entry that chose the other.
    configured = entry.version or (config.version if config.engine in (None, engine) else None)
    pinned = toolchain.constraint(configured) if configured else toolchain.pinned_version(tree, root, engine)
    required = (version for instance in instances for version in instance.module.facts.required_versions)
    return tuple(dict.fromkeys(filter(None, (pinned, *required))))


def _protections(instance: _Instance) -> Iterator[Protection]:
    """A setting that cannot be worked out counts as on."""
    for address, setting in instance.module.facts.prevent_destroy.items():
        if instance.scope.strings(setting.value) != ["false"]:
            file = instance.module.files[setting.file].path or setting.file
            yield Protection(instance.qualify(address), file, setting.line)


def _downloads(instance: _Instance) -> Iterator[str]:
    for name, arguments in instance.scope.facts.calls.items():
        source, version = (instance.scope.strings(arguments.get(key, "")) for key in ("source", "version"))
        if not all(each.startswith(".") for each in source):
            yield " ".join((instance.qualify(f"module.{name}"), *source, *version))


def _readers(tree: Tree, instance: _Instance) -> Iterator[Reader]:
    blocks = instance.module.facts.state_readers
    files = (file.path for file in instance.module.files.values() if file.path)
    used = outputs_used("\n".join(tree.texts(files))) if blocks and not instance.module.unreadable else None
    for (kind, name), arguments in blocks.items():
        outputs = None if used is None else used.get(f"{kind}.{name}", ())
        for scope in instance.scope.instances(arguments.get("for_each")):
            workspaces = scope.strings(arguments.get("workspace", "default"))
            if kind == "tfe_outputs":
                organizations = scope.strings(arguments.get("organization", UNKNOWN))
                places = (Location("remote", a.lower(), b.lower()) for a in organizations for b in workspaces)
                locations: dict[Location, dict[str, str]] = {place: {} for place in places}
            else:
                locations = {
                    states.locate(backend, settings, workspace, scope.root): {WORKSPACE: workspace}
                    | {key: text(value) for key, value in settings.items()}
                    for backend in scope.strings(arguments.get("backend", UNKNOWN))
                    for settings in scope.values(arguments.get("config", UNKNOWN))
                    if isinstance(settings, dict)
                    for workspace in workspaces
                }
            yield Reader(instance.qualify(f"data.{kind}.{name}"), instance.scope.directory, outputs, locations)


def _fingerprint(tree: Tree, config: Config, entry: Entry, component: Component) -> str:
    files = [(path, tree.modes[path], tree.blob_id(path)) for path in component.inputs]
    described = (files, entry, component.engine, component.versions, config.env)
    return hashlib.sha256(msgspec.json.encode(described, order="deterministic")).hexdigest()


def _unsafe(entry: Entry, inputs: Inputs) -> Iterator[Notice]:
    """These reach the engine's arguments, or its file names."""
    if not _WORKSPACE.fullmatch(workspace_of(entry)):
        yield notice("repo.bad_workspace", workspace=workspace_of(entry))
    for value in (entry.path, *entry.var_files, *entry.backend_config):
        if not value or value.startswith(("-", "~")) or not value.partition("=")[0].isprintable() or "\0" in value:
            yield notice("repo.bad_argument", value=value.partition("=")[0])
    for path in inputs.escapes:
        yield notice("repo.outside", path=path)


def _unreadable(tree: Tree, component: Component, instances: list[_Instance], inputs: Inputs) -> Iterator[Notice]:
    if not instances[0].module.files:
        yield notice("repo.no_root", path=component.path)
    if len(instances) > MAX_MODULE_CALLS or len(instances[-1].address) > MAX_MODULE_DEPTH:
        yield notice("repo.too_many_modules", calls=MAX_MODULE_CALLS, depth=MAX_MODULE_DEPTH)
    for path in (*inputs.oversized, *(path for instance in instances for path in instance.module.unreadable)):
        yield notice("repo.unreadable", path=path, mebibytes=MAX_FILE_BYTES >> 20)
    if pointer := tree.first_lfs_pointer(component.inputs):
        yield notice("repo.lfs", path=pointer)
    for path in filter(tree.is_empty_submodule, component.inputs):
        yield notice("repo.submodule", path=path)


def _misleading(
    tree: Tree,
    config: Config,
    entry: Entry,
    component: Component,
    settings: states.Settings,
    instances: list[_Instance],
) -> Iterator[Notice]:
    """The engine would give a plan, but not the one that this root's owners get."""
    root, backend = instances[0].scope.root, component.backend.type
    is_hosted = backend in ("remote", "cloud")
    if is_hosted and (entry.execution or config.execution) != "local":
        yield notice("repo.remote_execution")
    uses_workspace = any(instance.module.facts.uses_workspace for instance in instances) and not is_hosted
    if not entry.workspaces and (uses_workspace or states.selects_workspaces(backend, settings)):
        yield notice("repo.workspace_needed", path=entry.path)
    if component.engine == "terraform" and not (entry.engine or config.engine) and toolchain.has_tofu_files(tree, root):
        yield notice("repo.engine_conflict")
    if join(root, "terragrunt.hcl") in tree.modes and not entry.backend_config and not settings:
        yield notice("repo.terragrunt", path=entry.path)
