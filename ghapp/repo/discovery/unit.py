"""What a Terragrunt unit reads, runs and depends on."""

import posixpath
from collections.abc import Iterator

from ghapp.model.notice import Notice, notice
from ghapp.model.settings import EngineName
from ghapp.repo.discovery.inputs import Inputs, is_prose
from ghapp.repo.discovery.toolchain import LOCK_FILE
from ghapp.repo.git.tree import Resolved, Tree, is_generated, join
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.syntax import LIST, OBJECT, Expression, Form
from ghapp.repo.hcl.values import REPOSITORY, UNKNOWN, Scope, Value, text
from ghapp.repo.terragrunt.configuration import Configuration, Dependency
from ghapp.repo.terragrunt.files import STACK_FILE, UNIT_FILES, located
from ghapp.repo.terragrunt.units import Generated, Units

_ENGINES: dict[str, EngineName] = {"tofu": "opentofu", "terraform": "terraform"}


def named_engine(unit: Configuration) -> EngineName | None:
    return _ENGINES.get(posixpath.basename(text(unit.setting("terraform_binary"))))


def constraints(unit: Configuration, setting: str) -> list[str]:
    value = text(unit.setting(setting))
    return [value] if value and UNKNOWN not in value else []


def arguments(unit: Configuration, facts: hcl.Facts) -> hcl.Arguments:
    """A variable that `inputs` does not set may still come from a file that `extra_arguments` names."""
    return {name: _expression(unit.inputs.get(name, UNKNOWN)) for name in facts.variables}


def _expression(value: Value) -> Expression:
    if isinstance(value, dict):
        return Form(OBJECT, tuple(part for key, each in value.items() for part in (key, _expression(each))))
    return Form(LIST, tuple(map(_expression, value))) if isinstance(value, list) else value


def backend(unit: Configuration, scopes: list[Scope]) -> tuple[str, dict[str, Value]]:
    """Terragrunt's own settings are laid over the block that the code has, or that is generated for it."""
    blocks = [(scope, each.backend) for scope in scopes for each in (scope.facts, *unit.generated.values())]
    written = [
        (block.type, {key: at.value(each) for key, each in block.arguments.items()}) for at, block in blocks if block
    ]
    kind, settings = written[-1] if written else (UNKNOWN, {})
    if unit.remote_state:
        kind, settings = unit.remote_state[0], (settings if kind == unit.remote_state[0] else {}) | unit.remote_state[1]
    adds_settings = any("-backend-config" in layer.file.code for layer in unit.layers)
    if adds_settings or UNKNOWN in settings:
        unknown: dict[str, Value] = dict.fromkeys([*settings, "path", "prefix"], UNKNOWN)
        settings = unknown if adds_settings else unknown | settings
    if kind == "local":
        # A relative path would be in Terragrunt's cache, which the run refuses.
        places = {key: _from(unit.directory, text(settings.get(key))) for key in ("path", "workspace_dir")}
        return kind, settings | places
    return kind, settings


def _from(directory: str, path: str) -> str:
    if path.startswith(REPOSITORY) and UNKNOWN not in path:
        return posixpath.relpath(path, f"{REPOSITORY}/{directory}")
    return path if path.startswith("/") else UNKNOWN


def add_inputs(unit: Configuration, inputs: Inputs) -> None:
    files, tree = unit.files, unit.files.tree
    home = files.resolve(unit.directory)
    inputs.add(home)
    for path in _copied(tree, home.path) if home.path else ():
        inputs.add_whole(tree.resolve(path))
    _add_reads(unit, inputs)
    _add_sources(unit, inputs)


def _add_reads(unit: Configuration, inputs: Inputs) -> None:
    files, tree = unit.files, unit.files.tree
    for path in unit.reads.paths:
        if UNKNOWN not in path:
            inputs.add(files.resolve(path))
        elif path.strip(f"{UNKNOWN}/") or path not in unit.reads.directories:
            fitting = (each for each in files.fitting(path) if not is_prose(each))
            inputs.files.update(each for each in fitting if path not in unit.reads.directories or not _is_unit(each))
    for path in unit.reads.directories:
        found = files.resolve(path)
        holds_units = found.path is not None and any(map(_is_unit, tree.under(found.path)))
        is_on_the_way = any(f"{each}/".startswith(join(path, "")) for each in (unit.directory, *unit.modules))
        if not (holds_units or is_on_the_way):
            # Terragrunt's own files are read only in ways that are followed.
            for each in (each for each in tree.under(found.path or "") if not each.endswith(".hcl")):
                inputs.add_whole(tree.resolve(each))


def _add_sources(unit: Configuration, inputs: Inputs) -> None:
    files, tree = unit.files, unit.files.tree
    for source in unit.local_sources:
        if source == UNKNOWN:
            inputs.files.update(
                path for path in tree.modes if hcl.configuration_files([posixpath.basename(path)], None)
            )
        else:
            inputs.add(files.resolve(source) if source else Resolved(None), unit.sources[0].replace(REPOSITORY, ""))
    for module in unit.modules:
        for name in tree.directories.get(module, ()):
            if name == LOCK_FILE or hcl.AUTOMATIC_VARIABLES.fullmatch(name):
                inputs.add(tree.resolve(join(module, name)))


def _is_unit(path: str) -> bool:
    return path.endswith((*UNIT_FILES, STACK_FILE))


def _copied(tree: Tree, directory: str) -> Iterator[str]:
    """Terragrunt copies a unit's directory beside its module. Other units that lie below it are not its concern."""
    for name in tree.directories.get(directory, ()):
        path = join(directory, name)
        if path in tree.modes:
            yield from [path] if not is_prose(path) and (name[0] != "." or name.startswith(".terra")) else ()
        elif name[0] != "." and not is_generated(path) and not any(map(_is_unit, tree.under(path))):
            yield from _copied(tree, path)


def dependencies(unit: Configuration, origin: Generated | None, units: Units) -> list[Dependency]:
    """A downloaded unit is given the paths of its dependencies as values, by convention."""
    if unit.own or origin is None:
        return unit.dependencies
    paths = (located(unit.directory, each) for each in _strings(origin.values) if each.startswith((".", REPOSITORY)))
    return [Dependency(path, None, True) for path in paths if path in units.paths]


def _strings(value: Value) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    else:
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def problems(unit: Configuration, origin: Generated | None) -> Iterator[Notice]:
    if origin and (origin.unplaced or origin.is_stack):
        file = join(origin.stack, STACK_FILE)
        yield notice("repo.unplaced_unit" if origin.unplaced else "repo.remote_stack", file=file, path=unit.directory)
