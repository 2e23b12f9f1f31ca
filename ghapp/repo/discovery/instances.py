"""The local modules that a root reaches, each under every address that it has, and what they declare."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ghapp.model.components import Protection
from ghapp.model.outputs import WORKSPACE
from ghapp.model.settings import EngineName
from ghapp.plan.upstream import outputs_used
from ghapp.repo.discovery import states
from ghapp.repo.discovery.inputs import Inputs
from ghapp.repo.discovery.modules import Module, Modules
from ghapp.repo.discovery.states import Location
from ghapp.repo.git.tree import SUBMODULE, Tree, join
from ghapp.repo.hcl.values import UNKNOWN, Scope, text

MAX_MODULE_CALLS = 5000
MAX_MODULE_DEPTH = 30


class Reader(NamedTuple):
    """An instance of a block that reads another state."""

    address: str
    directory: str
    outputs: tuple[str, ...] | None  # those that its module uses
    locations: dict[Location, dict[str, str]]  # everywhere that state could be, with the settings that lead there


class Instance(NamedTuple):
    address: tuple[str, ...]  # the names of the calls that lead here
    module: Module
    scope: Scope
    unsure: Scope

    def qualify(self, address: str) -> str:
        return "".join(f"module.{name}." for name in self.address) + address


def reach(modules: Modules, root: Scope, engine: EngineName | None, inputs: Inputs) -> list[Instance]:
    """The root, then every local module under each address that it has. Stops just past the limits."""
    found = [Instance((), modules.at(root.root, engine), root, replace(root, open_variables=True, known={}))]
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
                found.append(Instance((*caller.address, call.name), module, scope, unsure))
    return found


def add_reads(instances: list[Instance], inputs: Inputs) -> None:
    for instance in instances:
        for name, file in instance.module.files.items():
            inputs.add(file, name)
        inputs.add_reads(instance.scope, instance.unsure)


def protections(instance: Instance) -> Iterator[Protection]:
    """A setting that cannot be worked out counts as on."""
    for address, setting in instance.module.facts.prevent_destroy.items():
        if instance.scope.strings(setting.value) != ["false"]:
            file = instance.module.files[setting.file].path or setting.file
            yield Protection(instance.qualify(address), file, setting.line)


def downloads(tree: Tree, instance: Instance) -> Iterator[str]:
    """A module in a submodule is as far out of sight as one that is downloaded."""
    for name, arguments in instance.scope.facts.calls.items():
        source, version = (instance.scope.strings(arguments.get(key, "")) for key in ("source", "version"))
        if not all(each.startswith(".") for each in source):
            yield " ".join((instance.qualify(f"module.{name}"), *source, *version))
        elif tree.modes.get(path := tree.resolve(join(instance.scope.directory, source[0])).path or "") == SUBMODULE:
            yield " ".join((instance.qualify(f"module.{name}"), *source, tree.blob_id(path)))


def readers(tree: Tree, instance: Instance) -> Iterator[Reader]:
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
