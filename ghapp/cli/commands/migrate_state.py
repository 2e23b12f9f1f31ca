"""`planpost migrate-state`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from ghapp.cli.local import Local, working_on
from ghapp.cli.printing import format_option
from ghapp.cli.selection import select, selection_options
from ghapp.cli.statement import show_statement
from ghapp.execute.state.migration import Migration, migrate
from ghapp.execute.state.queries import for_each
from ghapp.execute.target import Before, Target
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import notice
from ghapp.render import notices
from ghapp.render.terminal import from_markdown
from ghapp.repo.discovery.affected import compare
from ghapp.repo.discovery.survey import Survey, survey

_COMMITS = 20  # how far back an old backend is looked for without --base


@click.command("migrate-state")
@selection_options
@click.option("--remove-local", is_flag=True, help="Delete a local state file once its contents have arrived.")
@format_option
def command(names: tuple[str, ...], base: str | None, everything: bool, remove_local: bool, format: str) -> None:
    """Move state to the backend that is now configured.

    It is backed up first and verified afterwards. Other state at the destination is never overwritten.
    """
    with working_on(select(names, base, everything)) as local:
        targets = [target for target in local.targets() if not target.deleted]
        previous = _previous_backends(local)
        results = for_each(
            targets,
            local.run,
            lambda attempt: migrate(attempt, previous.get(attempt.target.name), remove_local=remove_local),
        )
    migrations = [_failed(each) if isinstance(each, PlanpostError) else each for each in results]
    markdown = "\n\n".join(map(_paragraph, targets, migrations)) or "No component is affected."
    rows, text = list(map(_row, targets, migrations)), from_markdown(markdown, color=False)
    show_statement(format, title="State migration", components=rows, text=text, markdown=markdown)
    raise SystemExit(int(any(each.status == "failed" for each in migrations)))


def _previous_backends(local: Local) -> dict[str, Before]:
    """Each component as it last was with its state elsewhere, unless another component has that state now."""
    head = local.selection.head
    in_use = {each.state for each in (*head.components, *head.disabled)}
    found: dict[str, Before] = {}
    for earlier in _history(local):
        for each in compare(earlier, head):
            if each.before and not each.deleted and not each.before.problem and each.before.state not in in_use:
                found.setdefault(each.component.name, Before(each.before, earlier.tree))
    return found


def _history(local: Local) -> Iterator[Survey]:
    git = local.selection.git
    if local.selection.base:
        yield local.selection.base
    elif git:
        commit = git.resolve("HEAD")
        for _ in range(_COMMITS):
            if commit is None:
                return
            with suppress(PlanpostError):
                yield survey(git.tree(commit))
            commit = git.resolve(f"{commit}^")


def _failed(error: PlanpostError) -> Migration:
    return Migration("failed", (notice("stack.not_migrated", error=str(error)),))


def _paragraph(target: Target, migration: Migration) -> str:
    said = [notices.markdown(each) for each in migration.notices]
    return notices.markdown(notice("stack.migration", name=target.name, status=migration.status, said=said))


def _row(target: Target, migration: Migration) -> dict[str, Any]:
    said = [{"code": each.code, "text": notices.text(each)} for each in migration.notices]
    return {
        "name": target.name,
        "path": target.component.path,
        "status": migration.status,
        "backup": migration.backup and str(migration.backup),
        "notices": said,
        "error": said[0]["text"] if migration.status == "failed" else None,
    }
