"""Describes one component, from its entry and the modules that it reaches."""

import hashlib
import posixpath
import re
from collections.abc import Container
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import msgspec

from ghapp.model.components import STATE_STORES, Backend, Component, Unit
from ghapp.model.entries import ANY_ENVIRONMENT, environment_of, workspace_of
from ghapp.model.globs import path_matches
from ghapp.model.notice import Notice, notice
from ghapp.model.settings import Config, EngineName, Entry
from ghapp.repo.discovery import instances as reached
from ghapp.repo.discovery import problems as stops
from ghapp.repo.discovery import states, toolchain
from ghapp.repo.discovery import unit as terragrunt
from ghapp.repo.discovery.inputs import Inputs
from ghapp.repo.discovery.instances import Instance, Reader
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.discovery.states import Location
from ghapp.repo.git.tree import Tree, join
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.values import UNKNOWN, Scope, Value, text
from ghapp.repo.terragrunt.configuration import Configuration, Dependency
from ghapp.repo.terragrunt.units import Units

_WRITTEN = re.compile(r"\.terraform|.*\.tfstate.*")


class Draft(NamedTuple):
    """A component, before it is set among the others."""

    component: Component
    entry: Entry
    location: Location
    readers: tuple[Reader, ...] = ()
    dependencies: tuple[Dependency, ...] = ()
    excluded: bool = False  # by its unit's own file
    opaque: bool = False  # its unit is downloaded, so whatever it depends on it may also read


class _Root(NamedTuple):
    """What a plain root and a unit each contribute to a component."""

    engine: EngineName | None
    inputs: Inputs
    instances: list[Instance]
    backend: str
    settings: dict[str, Value]
    version_files: str  # the directory from which they are looked for
    constraints: list[str]
    problems: list[Notice]


def describe(modules: Modules, units: Units, config: Config, entry: Entry, foreign: Container[str] = ()) -> Draft:
    """`foreign` are the variable and backend files of the root's other components."""
    tree, workspace = modules.tree, workspace_of(entry)
    unit = units.at(entry.path, config.env | entry.env)
    root = _unit(modules, unit, units, config, entry) if unit else _plain(modules, config, entry, foreign)
    engine, inputs, instances, backend, settings, *_ = root
    directory = entry.path if unit else instances[0].scope.root
    _add_inputs(tree, directory, entry, inputs)
    location, read = states.locate(backend, settings, workspace, directory), inputs.finish()
    unwatched = [each[1:] for each in entry.inputs if each.startswith("!")]
    own = {file.path for instance in instances if not instance.address for file in instance.module.files.values()}
    for file in _named_files(entry):
        found = tree.resolve(join(directory, file))
        own.update((found.path, *found.links))
    component = Component(
        name=entry.name or entry.path,
        path=entry.path,
        environment=environment_of(entry),
        workspace=workspace,
        var_files=entry.var_files,
        backend_config=entry.backend_config,
        engine=engine,
        versions=_versions(tree, root, config, entry),
        unit=_described(unit, units, root, config, entry) if unit else None,
        backend=Backend(backend, _local_path(backend, settings, workspace), _stores(backend, settings)),
        state=_state(location, directory, entry),
        located=location.is_complete and environment_of(entry) != ANY_ENVIRONMENT,
        modules=(*_unit_downloads(unit, units), *(each for at in instances for each in reached.downloads(tree, at))),
        inputs=read,
        unwatched=tuple(
            path for glob in unwatched for path in read if path_matches(f"{glob}/**", path) and path not in own
        ),
        outputs=tuple(sorted({name for at in instances if not at.address for name in at.module.facts.outputs})),
        protections=(
            *filter(None, [unit.protection if unit else None]),
            *(each for at in instances for each in reached.protections(at)),
        ),
        moves=tuple((at.qualify(old), at.qualify(new)) for at in instances for old, new in at.module.facts.moves),
    )
    problems = chain(
        stops.unsafe(entry, inputs),
        () if unit or instances[0].module.files else [notice("repo.no_root", path=entry.path)],
        stops.unreadable(tree, component, instances, inputs),
        root.problems,
        stops.misleading(tree, config, entry, component, settings, instances),
    )
    component = msgspec.structs.replace(
        component, fingerprint=_fingerprint(tree, config, entry, component), problem=next(problems, None)
    )
    readers = tuple(each for instance in instances for each in reached.readers(tree, instance))
    dependencies = terragrunt.dependencies(unit, units.origin(entry.path), units) if unit else []
    excluded, opaque = bool(unit and unit.is_excluded), bool(unit and not unit.own)
    return Draft(component, entry, location, readers, tuple(dependencies), excluded, opaque)


def _named_files(entry: Entry) -> tuple[str, ...]:
    return (*entry.var_files, *(each for each in entry.backend_config if "=" not in each))


def _plain(modules: Modules, config: Config, entry: Entry, foreign: Container[str]) -> _Root:
    tree = modules.tree
    directory = tree.resolve(entry.path)
    root = directory.path or entry.path
    engine = entry.engine or config.engine or toolchain.named_engine(tree, root)
    engine = engine or ("opentofu" if modules.at(root).facts.has_language_block else None)
    inputs = Inputs(tree, root, foreign)
    inputs.add(directory, entry.path)
    facts = modules.at(root, engine).facts
    arguments = _variables(tree, root, entry, inputs)
    scope = Scope(facts=facts, directory=root, root=root, workspace=_workspace(entry), arguments=arguments)
    backend, settings, is_whole = _backend(scope, entry, inputs)
    given = {name[7:]: value for name, value in (config.env | entry.env).items() if name.startswith("TF_VAR_")}
    instances = reached.reach(modules, replace(scope, arguments=given | arguments, known={}), engine, inputs)
    reached.add_reads(instances, inputs)
    problems = []
    if is_whole and (missing := states.missing(backend, settings)):
        files = (inputs.add_file(each) for each in entry.backend_config if "=" not in each)
        problems += [notice("repo.syntax", path=file) for file in files if file and _is_damaged(tree, file, inputs)]
        problems.append(notice("repo.incomplete_backend", path=entry.path, backend=backend, settings=missing))
    # A hook may make the files, or they may be kept out of Git on the user's own machine.
    if environment_of(entry) and not (config.hooks.before_plan or entry.hooks.before_plan):
        absent = (file for file in _named_files(entry) if not inputs.add_file(file))
        problems += [notice("repo.missing_file", path=posixpath.normpath(join(root, file))) for file in absent]
    return _Root(engine, inputs, instances, backend, settings, root, [], problems)


def _is_damaged(tree: Tree, file: str, inputs: Inputs) -> bool:
    return not file.endswith(".json") and file not in inputs.oversized and tree.parsed(file, hcl.is_damaged)


def _unit(modules: Modules, unit: Configuration, units: Units, config: Config, entry: Entry) -> _Root:
    """The unit's own configuration files are laid over those of its source, so each is read as a root."""
    tree, origin = modules.tree, units.origin(unit.directory)
    home = unit.files.resolve(unit.directory).path or unit.directory
    version_files = origin.stack if origin else home
    engine = entry.engine or config.engine or terragrunt.named_engine(unit) or toolchain.named_engine(tree, home)
    engine = engine or toolchain.named_engine(tree, version_files)
    inputs = Inputs(tree, home)
    terragrunt.add_inputs(unit, inputs)
    for file in _named_files(entry):
        inputs.add_file(file)
    instances, scopes = [], []
    for directory in dict.fromkeys((*unit.modules, home)):
        facts, theirs = modules.at(directory, engine).facts, Inputs(tree, directory)
        arguments = terragrunt.arguments(unit, facts)
        scopes.append(
            Scope(facts=facts, directory=directory, root=directory, workspace=_workspace(entry), arguments=arguments)
        )
        instances += (found := reached.reach(modules, scopes[-1], engine, theirs))
        reached.add_reads(found, theirs)
        inputs.files.update(theirs.finish())
    backend, settings = terragrunt.backend(unit, scopes)
    for key, is_pair, value in (each.partition("=") for each in entry.backend_config):
        settings |= {key: value} if is_pair else dict.fromkeys([*settings, "path", "prefix"], UNKNOWN)
    constraints = terragrunt.constraints(unit, "terraform_version_constraint")
    constraints += (each for facts in unit.generated.values() for each in facts.required_versions)
    problems = [*terragrunt.problems(unit, origin), *stops.broken_unit(unit, units)]
    return _Root(engine, inputs, instances, backend, settings, version_files, constraints, problems)


def _described(unit: Configuration, units: Units, root: _Root, config: Config, entry: Entry) -> Unit:
    origin, configured = units.origin(unit.directory), entry.terragrunt_version or config.terragrunt_version
    pinned = (
        toolchain.constraint(configured)
        if configured
        else toolchain.pinned_version(unit.files.tree, root.version_files, "terragrunt")
    )
    return Unit(
        versions=(*filter(None, [pinned]), *terragrunt.constraints(unit, "terragrunt_version_constraint")),
        module=next(
            iter(unit.modules), None if unit.sources or not unit.own else unit.files.resolve(unit.directory).path
        ),
        source="".join(_unit_downloads(unit, units)[:1]),
        has_apply_hooks=unit.has_apply_hooks,
        uses=unit.uses,
        stacks=(origin.stack,) if origin else (),
    )


def _unit_downloads(unit: Configuration | None, units: Units) -> list[str]:
    if unit and not unit.own and (origin := units.origin(unit.directory)):
        return [f"{origin.source} {origin.values}"]
    return unit.sources if unit and len(unit.sources) > len(unit.local_sources) else []


def _workspace(entry: Entry) -> str:
    return UNKNOWN if environment_of(entry) == ANY_ENVIRONMENT else workspace_of(entry)


def _state(location: Location, directory: str, entry: Entry) -> str:
    """Where the code does not show the location, whatever may decide it tells states apart."""
    environment = environment_of(entry)
    location = location._replace(server=UNKNOWN) if environment == ANY_ENVIRONMENT else location
    varies = environment and any(environment in text for name, text in entry.env.items() if "TF_VAR_" not in name)
    files = (each for each in entry.backend_config if "=" not in each)
    return location.identity(directory, workspace_of(entry), *files, *([environment] if varies else []))


def _variables(tree: Tree, root: str, entry: Entry, inputs: Inputs) -> hcl.Arguments:
    automatic = filter(hcl.AUTOMATIC_VARIABLES.fullmatch, tree.directories.get(root, ()))
    values: hcl.Arguments = {}
    for name in (*sorted(automatic, key=lambda name: ".auto." in name), *entry.var_files):
        if file := inputs.add_file(name):
            values |= inputs.values_in(file, name)
    return values


def _backend(scope: Scope, entry: Entry, inputs: Inputs) -> tuple[str, dict[str, Value], bool]:
    """With whether every file of settings could be read."""
    block, is_whole = scope.facts.backend, True
    arguments = dict(block.arguments) if block else {}
    for each in entry.backend_config:
        key, is_pair, value = each.partition("=")
        if is_pair:
            arguments[key.strip()] = value
        elif file := inputs.add_file(each):
            arguments |= inputs.values_in(file, each)
        else:  # made by a hook, perhaps; it could override anything
            arguments, is_whole = dict.fromkeys([*arguments, "path", "prefix"], UNKNOWN), False
    if block is None:
        return "local", {}, True
    return block.type, {key: scope.value(value) for key, value in arguments.items()}, is_whole


def _local_path(backend: str, settings: states.Settings, workspace: str) -> str | None:
    path = states.local_path(settings, workspace)
    return path if backend == "local" and path.isprintable() else None


def _stores(backend: str, settings: states.Settings) -> tuple[str, ...]:
    named = ((kind, text(settings.get(setting))) for setting, (kind, _) in STATE_STORES.get(backend, {}).items())
    return tuple(f"{kind} {name}" for kind, name in named if UNKNOWN not in name)


def _add_inputs(tree: Tree, root: str, entry: Entry, inputs: Inputs) -> None:
    inputs.add_file(toolchain.LOCK_FILE)
    inputs.files.update(tree.under(join(root, "terraform.d")))
    for pattern in entry.inputs:
        if not pattern.startswith("!"):
            inputs.add_pattern(pattern)
    # The engine writes to these, and would do so through a link.
    written = (join(root, name) for name in tree.directories.get(root, ()) if _WRITTEN.fullmatch(name))
    inputs.escapes += (path for path in written if path not in tree.ignored and tree.resolve(path).path is None)


def _versions(tree: Tree, root: _Root, config: Config, entry: Entry) -> tuple[str, ...]:
    engine, facts = root.engine, [instance.module.facts for instance in root.instances]
    # The repository's version is for the repository's engine, not for an entry that chose the other.
    configured = entry.version or (config.version if config.engine in (None, engine) else None)
    pinned = (
        toolchain.constraint(configured) if configured else toolchain.pinned_version(tree, root.version_files, engine)
    )
    chosen = [*filter(None, [pinned]), *root.constraints]
    required = [version for each in facts for version in each.required_versions]
    if engine == "opentofu" and any(each.has_language_block for each in facts):
        chosen.append(f">= {toolchain.LANGUAGE_BLOCK_SINCE}")
    if engine == "opentofu" and toolchain.leaves_required_version_to_terraform(chosen):
        required = [version for each in facts for version in each.opentofu_versions]
    return tuple(dict.fromkeys((*chosen, *required)))


def _fingerprint(tree: Tree, config: Config, entry: Entry, component: Component) -> str:
    unwatched = set(component.unwatched)
    files = [(path, tree.modes[path], tree.blob_id(path)) for path in component.inputs if path not in unwatched]
    described = (files, entry, component.engine, component.versions, component.unit, config.env)
    return hashlib.sha256(msgspec.json.encode(described, order="deterministic")).hexdigest()
