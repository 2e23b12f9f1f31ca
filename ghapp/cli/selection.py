"""Which components a command works on."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from ghapp.model.components import Affected
from ghapp.model.errors import PlanpostError
from ghapp.model.globs import path_matches, selects
from ghapp.model.notice import Notice
from ghapp.repo import config
from ghapp.repo.discovery.affected import compare, newly_excluded
from ghapp.repo.discovery.environments import Listed
from ghapp.repo.discovery.survey import Survey, survey
from ghapp.repo.discovery.unmatched import lost_guards
from ghapp.repo.discovery.unread import unread
from ghapp.repo.git.repository import Git
from ghapp.repo.git.tree import WorkingTree

Command = TypeVar("Command", bound=Callable[..., Any])


@dataclass(frozen=True, kw_only=True)
class Selection:
    root: Path
    git: Git | None  # None outside a Git repository
    head: Survey  # of the working tree
    base: Survey | None
    base_commit: str | None
    affected: tuple[Affected, ...]  # in run order
    by_change: bool = False  # they are what differs from the base
    listed: Listed
    again: Callable[[Listed], "Selection"]  # the same choice, with more known of workspaces

    def unread(self) -> tuple[Notice, ...]:
        return unread(self.base, self.head) if self.base and self.by_change else ()

    def lost_guards(self) -> tuple[Notice, ...]:
        return lost_guards(self.base, self.head, self.affected) if self.base and self.by_change else ()

    def excluded(self) -> tuple[Notice, ...]:
        return newly_excluded(self.base, self.head) if self.base and self.by_change else ()


def selection_options(command: Command) -> Command:
    """Gives the command `names`, `base` and `everything`, to pass to `select`."""
    for option in (
        click.option("--all", "everything", is_flag=True, help="Every component in the repository."),
        click.option("--base", metavar="REF", help="What this branch changes from REF, uncommitted edits included."),
        click.argument("names", nargs=-1, metavar="[COMPONENT]..."),
    ):
        command = option(command)
    return command


def select(names: Sequence[str], base: str | None, everything: bool, listed: Listed = {}) -> Selection:
    """With nothing given, the components in or below the current directory, or else those that read from it."""
    if names and everything:
        raise PlanpostError("Give component names or --all, not both.")
    root = repository_root()
    git = Git(root) if (root / ".git").exists() else None
    head = survey(WorkingTree(root), listed=listed)
    earlier = commit = None
    if base is None:
        known = tuple(Affected(component=each, reasons=()) for each in head.components)
    elif git is None:
        raise PlanpostError(f"--base needs a Git repository, and {root} is not in one. Use --all.")
    else:
        commit = _fork_point(git, base)
        earlier = _survey_base(git, commit, listed)
        known = compare(earlier, head)
    if names:
        chosen, reason = {each for name in names for each in _named(name, known, head, root)}, "it was named"
    elif everything or base is not None:
        chosen, reason = {each.component.name for each in known if everything or each.reasons}, "--all was given"
    else:
        chosen, reason = _nearby(known, root)
    affected = (replace(each, reasons=each.reasons or (reason,)) for each in known if each.component.name in chosen)
    return Selection(
        root=root,
        git=git,
        head=head,
        base=earlier,
        base_commit=commit,
        affected=tuple(affected),
        by_change=base is not None and not (names or everything),
        listed=listed,
        again=partial(select, names, base, everything),
    )


def repository_root() -> Path:
    """Git's top level; outside Git, the nearest directory with a planpost.yml, or else the current one."""
    here = Path.cwd()
    marked = (each for name in (".git", config.FILE) for each in (here, *here.parents) if (each / name).exists())
    return next(marked, here)


def _fork_point(git: Git, ref: str) -> str:
    """Comparing with REF itself would show, on a branch that is behind, other people's work as undone."""
    commit = git.resolve(ref)
    if commit is None:
        advice = f"Did you mean origin/{ref}?" if git.resolve(f"origin/{ref}") else "Check the name, or fetch it."
        raise PlanpostError(f"Git knows no commit {ref!r}. {advice}")
    fork = git.merge_base(commit, git.resolve("HEAD") or commit)
    if fork is None:
        raise PlanpostError(f"HEAD and {ref} share no history. In a shallow clone, run: git fetch --unshallow")
    return fork


def _survey_base(git: Git, commit: str, listed: Listed) -> Survey:
    try:
        return survey(git.tree(commit), listed=listed)
    except PlanpostError as error:
        raise PlanpostError(f"At the base ({commit[:7]}): {error} Name the components, or use --all.") from error


def _named(name: str, known: Sequence[Affected], head: Survey, root: Path) -> list[str]:
    """A name, or else a directory or a glob, from here or from the top, as a shell completes it."""
    if any(each.component.name == name for each in known) and name != ".":
        return [name]
    components = [each.component for each in known]
    paths = os.path.relpath(name or root.parent, root), os.path.normpath(name)
    for path in paths:
        if at_path := [each.name for each in components if each.path == path]:
            return at_path
    for path in paths if name else ():
        if below := [each.name for each in components if selects(path, each.name, each.path)]:
            return below
    undivided = [each.name for each in components if each.is_undivided and path_matches(each.name, name)]
    return undivided or [head.named(name).name]


def _nearby(known: Sequence[Affected], root: Path) -> tuple[set[str], str]:
    prefix = "".join(f"{name}/" for name in Path.cwd().relative_to(root).parts)
    if below := {each.component.name for each in known if f"{each.component.path}/".startswith(prefix)}:
        return below, "it is under the current directory"
    if readers := {each.component.name for each in known if any(p.startswith(prefix) for p in each.component.inputs)}:
        return readers, "it reads files in the current directory"
    advice = "Name a component, or use --base or --all." if known else f"If there is one, list it in {config.FILE}."
    raise PlanpostError(f"No root module was found in or below {Path.cwd()}. {advice}")
