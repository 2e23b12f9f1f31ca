"""Works out each root's environments from the variable and backend files that lie in it, or are named after it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ghapp.model.components import Component
from ghapp.model.settings import Entry
from ghapp.repo.discovery import states
from ghapp.repo.discovery.environments import SAMPLE
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.discovery.survey import Survey
from ghapp.repo.discovery.unread import home_of
from ghapp.repo.git.tree import TooLarge, is_generated, parent
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.values import Scope, Value
from ghapp.repo.importers.compaction import Written

_FILE = re.compile(r"(?P<stem>.*?)\.(?P<kind>tfvars(\.json)?|(tf)?backend|hcl|conf|config|cfg)")
# Words that say what a file or a directory is, and not which environment it is for.
_KIND = (
    r"backends?|conf(ig(uration)?s?)?|envs?|environments?|inputs?|params?|parameters|settings|stages|terraform|tf"
    r"|tfvars|values|vars?|variables|workspaces?|remote|state|s3|gcs|azurerm|auto"
)
_GENERIC = re.compile(rf"(?i)[._]?({_KIND})([-_.]({_KIND}))*")
_TRIMMED = re.compile(rf"(?i)^(({_KIND})([-_.]|$))+|([-_.]({_KIND}))+$")
_COMMON = re.compile(r"(?i)_?(all|base|common|defaults?|globals?|shared)")
_USUAL = re.compile(r"(?i)dev|int|live|prd|prod|qa|sandbox|stag|stg|test|uat")
_NOT_DEPLOYED = re.compile(r"(?i)tests|fixtures|testdata|examples?|samples?")
_LONE = (
    "Nothing shows which of its root's environments this file is for, if any. Add it to `var_files`, or to `ignore`."
)
_VARIABLES_HINT = "var_files: [FILE], in place of `enabled: false`"
_UNPAIRED = (
    "Written with `enabled: false`: it has a backend file, but no variable file by that name, unlike others of "
    "its root. Give it its `var_files`, if it has any, and remove that line."
)


class _File(NamedTuple):
    path: str
    environment: str  # empty for one that all share
    is_backend: bool
    keys: frozenset[str]


def environment_in(file: str, root_name: str = "") -> str:
    """The part of a path that names an environment: a directory, or else what is particular in the file's name."""
    *directories, name = file.split("/")
    stem = found["stem"] if (found := _FILE.fullmatch(name)) else name
    stem = _TRIMMED.sub(
        "", re.sub(rf"^{re.escape(root_name)}([-_.]|$)|[-_.]{re.escape(root_name)}$", "", stem) if root_name else stem
    )
    particular = [each for each in directories if not (_GENERIC.fullmatch(each) or each in ("..", root_name))]
    name = next(reversed(particular), stem) if not stem or _COMMON.fullmatch(stem) or not root_name else stem
    return "" if _COMMON.fullmatch(name) else name


def entries(found: Survey, doubts: list[tuple[str, str]], described: Container[str] = ()) -> list[Written]:
    """One for each component that needs any, unless its root is `described`. A state's location is never guessed."""
    roots = {each.path: each for each in found.components if not each.unit}
    units = [each for each in (*found.components, *found.disabled) if each.unit]
    of_units, is_alone = {path for each in units for path in each.inputs}, not (units or found.ignored)
    modules, own, elsewhere = Modules(found.tree), defaultdict[str, list[str]](list), []
    for path in _spare_files(found):
        home = home_of(path, found, modules)
        is_for_another = home == "." and _owner(path, roots.keys() - {"."}, is_alone)
        if home and home in roots and not is_for_another:
            own[home].append(path)
        elif home in (None, ".") and path not in of_units:
            elsewhere.append(path)
    theirs = defaultdict(list)
    for path in elsewhere:
        theirs[_owner(path, roots, is_alone)].append(path)
    written: list[Written] = []
    for path, component in (each for each in roots.items() if each[0] not in described):
        name = posixpath.basename(path)
        places = {directory for file in theirs[path] for directory in (parent(file), parent(parent(file)))}
        common = (file for file in theirs[None] if parent(file) in places and _COMMON.fullmatch(_stem(file)))
        labels = {
            file: _label_elsewhere(file, name, theirs[path]) for file in (*sorted(common, key=len), *theirs[path])
        }
        labels |= {file: environment_in(posixpath.relpath(file, path)) for file in own[path]}
        files = [each for file, label in labels.items() if (each := _classified(file, label, component, modules))]
        # A component is named after its path, and `.:dev` is no name.
        label = "root" if path == "." and "root" not in found.paths else None
        written += _for_root(component, label, _without_stray(files, component, modules, doubts), modules, doubts)
    return written


def _spare_files(found: Survey) -> Iterator[str]:
    for path in sorted(found.tree.modes.keys() - found.tree.ignored):
        *directories, name = path.split("/")
        is_sample = SAMPLE.fullmatch(name) or any(map(_NOT_DEPLOYED.fullmatch, directories[-1:]))
        is_automatic = hcl.AUTOMATIC_VARIABLES.fullmatch(name) and parent(path) in found.layout.configured
        if _FILE.fullmatch(name) and not (is_sample or is_automatic or name[0] == "." or is_generated(path)):
            yield from [path] if found.tree.is_file(found.tree.resolve(path).path) else ()


def _stem(path: str) -> str:
    return _TRIMMED.sub("", _FILE.sub(r"\g<stem>", posixpath.basename(path)))


def _owner(path: str, roots: Iterable[str], is_alone: bool) -> str | None:
    """The one root that a file or one of its directories is named after, or else the only thing that could read it."""
    stem, directories = _stem(path), path.split("/")[:-1]
    names = {root: posixpath.basename(root) for root in roots}
    for fitting in (
        [root for root, name in names.items() if name in (stem, _FILE.sub(r"\g<stem>", posixpath.basename(path)))],
        [root for root, name in names.items() if name in directories[-2:] and not _GENERIC.fullmatch(name)],
        [root for root, name in names.items() if stem.rpartition("-")[0] == name or stem.rpartition(".")[0] == name],
    ):
        if fitting:
            return fitting[0] if len(fitting) == 1 else None
    return next(iter(names)) if is_alone and len(names) == 1 and _GENERIC.fullmatch("".join(directories[:1])) else None


def _label_elsewhere(file: str, root_name: str, named: Sequence[str]) -> str:
    """What every such path starts with says nothing of an environment."""
    shared = posixpath.commonpath([parent(parent(each)) for each in named])
    return environment_in(posixpath.relpath(file, shared or "."), root_name)


def _classified(path: str, environment: str, component: Component, modules: Modules) -> _File | None:
    """By what it sets, since backend settings are often kept in a .tfvars file."""
    facts, name = modules.at(component.path, component.engine).facts, posixpath.basename(path)
    try:
        keys = frozenset(modules.tree.parsed(path, hcl.values_parser_for(name)))
    except TooLarge:
        return None
    locating = keys & {*states.missing(component.backend.type, {}), "prefix", "address", "conn_str", "path"}
    is_named_so = "backend" in "/".join(path.split("/")[-2:]).lower() and not (
        keys and keys <= facts.variables.keys() and not locating
    )
    is_backend = facts.backend is not None and (
        name.endswith("backend")
        or bool(keys and is_named_so and locating)
        or bool(locating and keys.isdisjoint(facts.variables))
    )
    return _File(path, environment, is_backend, keys) if is_backend or ".tfvars" in name else None


def _without_stray(
    files: list[_File], component: Component, modules: Modules, doubts: list[tuple[str, str]]
) -> list[_File]:
    """A lone file with an unusual name is no environment. It is taken only if a root with one state needs it."""
    if len(files) != 1 or parent((file := files[0]).path) != component.path or _USUAL.search(file.environment):
        return files
    variables = modules.at(component.path, component.engine).facts.variables
    is_needed = any("default" not in variables[key] for key in file.keys & variables.keys())
    if file.is_backend or not file.environment or (is_needed and not _uses_workspace(component, modules)):
        return [file._replace(environment="")]
    doubts.append((file.path, _LONE))
    return []


def _for_root(
    component: Component, name: str | None, files: Sequence[_File], modules: Modules, doubts: list[tuple[str, str]]
) -> Iterator[Written]:
    path = component.path
    have_variables = any(each.environment and not each.is_backend for each in files)
    names = sorted({each.environment for each in files} - {""})
    for environment in names or [""]:
        chosen = sorted(
            (each for each in files if each.environment in ("", environment)), key=lambda each: bool(each.environment)
        )
        chosen = [each for each in chosen if not _has_rival(each, chosen)]
        variables, backends = ([each for each in chosen if each.is_backend == wanted] for wanted in (False, True))
        if environment and not any(each.environment for each in chosen):
            continue
        entry = Entry(
            path=path,
            name=f"{name}:{environment}" if name and environment else None,
            environments=(environment,) if environment else (),
            var_files=tuple(posixpath.relpath(each.path, path) for each in variables),
            backend_config=tuple(posixpath.relpath(each.path, path) for each in backends),
        )
        hint = _hint(component, backends, bool(environment), len(names) > 1, modules)
        if hint.startswith("workspaces") and not environment and component.backend.type not in ("cloud", "remote"):
            yield Written(
                Entry(
                    path=path,
                    name=name,
                    environments="backend",
                    var_files=entry.var_files,
                    backend_config=entry.backend_config,
                )
            )
        elif environment and have_variables and not any(each.environment for each in variables):
            doubts.append((f"{name or path}:{environment}", _UNPAIRED))
            yield Written(replace(entry, enabled=False), hint or _VARIABLES_HINT)
        elif chosen:
            yield Written(entry, hint)


def _has_rival(file: _File, files: Sequence[_File]) -> bool:
    """Two files of one environment that set the same thing are alternatives, and nothing says which is meant."""
    same_kind = (each for each in files if each is not file and each[1:3] == file[1:3])
    is_common = _COMMON.fullmatch(_stem(file.path))
    return not is_common and any(
        each.keys & file.keys and not _COMMON.fullmatch(_stem(each.path)) for each in same_kind
    )


def _hint(
    component: Component, backends: Sequence[_File], in_environment: bool, several: bool, modules: Modules
) -> str:
    """What only the user can say. Until they do, the component is not planned."""
    block = modules.at(component.path, component.engine).facts.backend
    given = dict.fromkeys(
        (*(block.arguments if block else ()), *(key for each in backends for key in each.keys)), "set"
    )
    if missing := states.missing(component.backend.type, given):
        key = "{path}/{environment}.tfstate" if in_environment else "{path}.tfstate"
        pairs = (f'"{name}={key if name == "key" else "NAME"}"' for name in missing)
        return f"backend_config: [{', '.join(pairs)}]"
    if component.backend.type in ("cloud", "remote"):
        by_tag = states.selects_workspaces(component.backend.type, _literal(block))
        return (
            ('workspaces: ["{directory}-{environment}"]' if in_environment else "workspaces: [NAME]") if by_tag else ""
        )
    has_own_state = any(each.environment for each in backends)
    needs_one = component.problem and component.problem.code == "repo.workspace_needed"
    if has_own_state:
        return "workspaces: [default]" if _uses_workspace(component, modules) else ""
    return 'workspaces: ["{environment}"]' if several or needs_one or _uses_workspace(component, modules) else ""


def _uses_workspace(component: Component, modules: Modules) -> bool:
    directories = {parent(path) for path in component.inputs if path.endswith((".tf", ".tofu", ".tf.json"))}
    return any(modules.at(each, component.engine).facts.uses_workspace for each in directories)


def _literal(block: hcl.BackendBlock | None) -> dict[str, Value]:
    scope = Scope(facts=hcl.Facts(), directory=".", root=".", workspace="")
    return {name: scope.value(each) for name, each in block.arguments.items()} if block else {}
