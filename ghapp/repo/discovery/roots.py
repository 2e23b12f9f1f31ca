"""Tells root modules from shared modules, their examples and test fixtures."""

import re
from typing import NamedTuple

from ghapp.repo.discovery.modules import Modules
from ghapp.repo.git.tree import is_generated, join, parent
from ghapp.repo.hcl.values import Scope
from ghapp.repo.terragrunt.units import Units

_LIBRARY = re.compile(r"(?i)(?!root)(.*[-_.])?modules|_?module")
_EXAMPLES = re.compile(r"(?i)_?examples?|samples?|wrappers")
_FIXTURES = re.compile(r"(?i)(test[-_]?)?fixtures|testdata")
_TESTS = re.compile(r"(?i)tests?")


class Layout(NamedTuple):
    configured: frozenset[str]  # every directory with configuration files
    called: frozenset[str]
    roots: frozenset[str]


def discover(modules: Modules, units: Units) -> Layout:
    directories = [
        directory
        for directory in modules.tree.directories
        if not is_generated(directory) and modules.at(directory).files
    ]
    called = set(units.modules)
    borrowed: set[str] = set()
    for directory in directories:
        module = modules.at(directory)
        scope = Scope(facts=module.facts, directory=directory, root=directory, workspace="default")
        called |= {call.target.path for call in modules.local_calls(scope) if call.target.path} - {directory}
        borrowed.update(file.path for file in module.files.values() if file.path and parent(file.path) != directory)
    plain = (each for each in directories if not (units.paths and _is_left_to_terragrunt(modules, each, units)))
    placed = [directory for directory in plain if _could_be_root(modules, directory, directory in called)]
    with_backend = {directory for directory in placed if modules.at(directory).facts.backend}
    among_roots = set(map(parent, with_backend))
    live = {path for path in units.paths if not _is_sample(path)}
    roots = (
        directory
        for directory in placed
        if not _only_lends_files(modules, directory, borrowed, bool(with_backend))
        and not (
            (with_backend or live) and parent(directory) not in among_roots and _awaits_a_caller(modules, directory)
        )
    )
    return Layout(units.paths.union(directories), frozenset(called), frozenset({*roots, *live}))


def _is_left_to_terragrunt(modules: Modules, directory: str, units: Units) -> bool:
    """A unit's own code, or a module whose backend a unit would fill in."""
    backend = modules.at(directory).facts.backend
    has_file = units.files.unit_file(directory) is not None
    return (
        has_file
        or directory in units.modules
        or (backend is not None and not backend.arguments and _is_bare(modules, directory))
    )


def _is_bare(modules: Modules, directory: str) -> bool:
    return not any(path.endswith((".tfvars", ".tfvars.json", "backend")) for path in modules.tree.under(directory))


def _is_sample(unit: str) -> bool:
    names = unit.split("/")
    return any(name.startswith("{{") or _FIXTURES.fullmatch(name) or name.lstrip("_") == "examples" for name in names)


def _could_be_root(modules: Modules, directory: str, called: bool) -> bool:
    """A backend says "root" loudest, but modules carry empty ones for wrappers to fill, and examples carry any."""
    backend = modules.at(directory).facts.backend
    names = directory.split("/")
    in_library = False
    for index, name in enumerate(names):
        beside_module = in_library or bool(modules.at("/".join(names[:index]) or ".").files)
        in_tests = any(map(_TESTS.fullmatch, names[:index]))
        if name.startswith("{{") or (_FIXTURES.fullmatch(name) and (beside_module or in_tests or not backend)):
            return False
        is_deployed = backend and backend.arguments and not name.endswith("s")
        if _EXAMPLES.fullmatch(name) and not is_deployed and (beside_module or (not backend and name.endswith("s"))):
            return False
        if _TESTS.fullmatch(name) and not backend and (name == "tests" or beside_module):
            return name == "test" and not in_library and not called and _stands_alone(modules, directory)
        in_library = in_library or bool(_LIBRARY.fullmatch(name))
    return bool(backend and backend.arguments) if in_library or called else True


def _stands_alone(modules: Modules, directory: str) -> bool:
    """Whether `test` is an environment, like its siblings, rather than a module's test set-up."""
    siblings = modules.tree.directories[parent(directory)]
    return directory.endswith("test") and any(re.match(r"(?i)dev|stag|prod|qa|uat", name) for name in siblings)


def _only_lends_files(modules: Modules, directory: str, borrowed: set[str], others_have_backends: bool) -> bool:
    """Roots often share provider.tf and the like through links into a directory that is not itself run."""
    module = modules.at(directory)
    lent = [file.path in borrowed and not file.links for file in module.files.values()]
    if not module.facts.resource_types and not module.facts.calls:
        return any(lent)
    return all(lent) and others_have_backends and not (module.facts.backend and module.facts.backend.arguments)


def _awaits_a_caller(modules: Modules, directory: str) -> bool:
    """Away from the roots, which have backends, this is a shared module that nobody calls from here."""
    facts = modules.at(directory).facts
    names = modules.tree.directories[directory]
    return (
        not facts.backend
        and not facts.configured_providers
        and any("default" not in variable for variable in facts.variables.values())
        and not any(name.endswith((".tfvars", ".tfvars.json", ".tfstate")) for name in names)
        and join(directory, ".terraform.lock.hcl") not in modules.tree.modes
    )
