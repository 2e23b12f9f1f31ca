"""Reads the code behind a plan file, for what plan JSON leaves out: `prevent_destroy`, locals and variable files."""

import os
from pathlib import Path
from typing import NamedTuple

from ghapp.model.components import Component, Protection
from ghapp.model.errors import PlanpostError
from ghapp.model.report import Upgrade
from ghapp.model.settings import Config, Entry
from ghapp.repo.discovery import affected
from ghapp.repo.discovery.component import describe
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.discovery.upgrades import upgrades
from ghapp.repo.git import command
from ghapp.repo.git.tree import Tree, WorkingTree
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.terragrunt.files import UNIT_FILES
from ghapp.repo.terragrunt.units import Units

_MOST_LEVELS_UP = 4


class Code(NamedTuple):
    texts: list[str]  # those that are committed
    protections: tuple[Protection, ...]
    upgrades: tuple[Upgrade, ...]


class _Side(NamedTuple):
    component: Component
    tree: Tree
    texts: list[str]


def read_code(name: str, config: Path | None, base_config: Path | None, *, alone: bool) -> Code:
    """Of the component `name`."""
    head_root, base_root = (_root_module(directory, name, alone) for directory in (config, base_config))
    if not head_root and not base_root:
        directory = config or base_config
        raise PlanpostError(
            f"Neither {directory} nor {Path(directory or '', name)} holds a .tf file or a terragrunt.hcl; "
            "give the root module's directory."
        )
    head, base = (_describe(root) if root else None for root in (head_root, base_root))
    return Code(
        [text for side in (head, base) if side for text in side.texts],
        affected.protections(head.component if head else None, *([base.component] if base else [])),
        upgrades(base.component, base.tree, head.component, head.tree) if head and base else (),
    )


def _root_module(directory: Path | None, name: str, alone: bool) -> Path | None:
    """The directory given is the root module of a plan that stands alone, and holds those of several."""
    candidates = (directory, directory / name)[:: 1 if alone else -1] if directory else ()
    modules = (each for each in candidates if each.is_dir() and _holds_code(each))
    return next((each.resolve() for each in modules), None)


def _holds_code(directory: Path) -> bool:
    names = [each.name for each in directory.iterdir()]
    return bool(hcl.configuration_files(names, None)) or any(name in UNIT_FILES for name in names)


def _describe(directory: Path) -> _Side:
    """Outside a repository, looks only as far up as the module's own paths reach."""
    repository = next((each for each in (directory, *directory.parents) if (each / ".git").exists()), None)
    roots = [*([repository] if repository else []), directory, *directory.parents[:_MOST_LEVELS_UP]]
    for root in roots:
        modules, path = Modules(WorkingTree(root)), directory.relative_to(root).as_posix()
        component = describe(modules, Units(modules.tree), Config(), Entry(path=path)).component
        problem = component.problem.code if component.problem else None
        if problem != "repo.no_root" and (problem != "repo.outside" or root == repository):
            break
    # A pipeline may have written secrets to a variable file, so only what Git tracks counts as committed.
    tracked = _tracked(root) if root == repository else frozenset()
    beside = (file for file in modules.tree.under(path) if file.endswith((".tfvars", ".tfvars.json")))
    files = [
        file for file in (*component.inputs, *beside) if file in tracked or file.endswith((".tf", ".tofu", ".hcl"))
    ]
    return _Side(component, modules.tree, [*modules.tree.texts(files), " ".join(component.inputs)])


def _tracked(root: Path) -> frozenset[str]:
    return frozenset(os.fsdecode(command.run(root, "ls-files", "-z").stdout).split("\0"))
