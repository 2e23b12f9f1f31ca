"""`planpost affected`."""

import json
from typing import Any

import click

from ghapp.cli.printing import format_option
from ghapp.cli.selection import Selection, select, selection_options
from ghapp.engine.install import old_pins
from ghapp.model.components import Affected
from ghapp.model.entries import ANY_ENVIRONMENT
from ghapp.model.notice import Notice, notice
from ghapp.model.report import COMMENT_BYTES
from ghapp.render.escaping import printable
from ghapp.repo.discovery.unmatched import unmatched


@click.command("affected")
@selection_options
@format_option
def command(names: tuple[str, ...], base: str | None, everything: bool, format: str) -> None:
    """List the components that a change affects, and why. Runs no engine.

    Exits 1 if one of them cannot be planned as it stands, if no component reads a changed file, or if a guard
    would be lost. With --all, it also checks that every entry and stage in planpost.yml matches a component.
    """
    selection = select(names, base, everything)
    rows = [_row(each, selection) for each in selection.affected]
    unread = list(map(_worded, selection.unread()))
    idle = list(map(_worded, unmatched(selection.head) if everything else selection.lost_guards()))
    if format == "json":
        document = {"base": selection.base_commit, "components": rows, "unread": unread, "unmatched": idle}
        click.echo(json.dumps(document, indent=2))
    elif format == "text":
        click.echo(_text(rows))
    else:
        click.echo(_document(rows, format))
    for said in selection.excluded():
        click.echo(printable(_worded(said)), err=True)
    errors = [*(f"{row['name']}: {row['error']}" for row in rows if row["error"]), *unread, *idle]
    for error in errors:
        click.echo(printable(f"Error: {error}"), err=True)
    if errors:
        raise SystemExit(1)


def _worded(said: Notice) -> str:
    from ghapp.render import notices  # slow to load, and seldom needed

    return notices.text(said)


def _row(affected: Affected, selection: Selection) -> dict[str, Any]:
    component = affected.component
    # Only the base knows who reads the state of one that is deleted.
    knowing = selection.base if affected.deleted and selection.base else selection.head
    name = (affected.before if affected.deleted and affected.before else component).name
    return {
        "name": component.name,
        "path": component.path,
        "deleted": affected.deleted,
        "reasons": affected.reasons,
        "environment": component.environment or None,
        "workspace": component.workspace,
        "engine": component.engine,
        "depends_on": component.depends_on,
        "downstream": (*knowing.dependants(name), *(each.name for each in knowing.earlier_readers(name))),
        "error": _worded(component.problem) if component.problem else next(old_pins(component), None),
    }


def _text(rows: list[dict[str, Any]]) -> str:
    lines = []
    for row in rows:
        lines.append(row["name"] + " (deleted)" * row["deleted"])
        lines += (f"  {reason}" for reason in row["reasons"])
        if row["environment"] == ANY_ENVIRONMENT and not row["error"]:
            lines.append("  one component for each workspace that its backend has")
        if row["downstream"]:
            lines.append(f"  downstream: {', '.join(row['downstream'])}")
    return "\n".join(map(printable, lines)) or "No component is affected."


def _document(rows: list[dict[str, Any]], format: str) -> str:
    from ghapp.render import html, notices, templates

    def markdown(shown: int) -> str:
        return notices.markdown(notice("repo.affected", components=rows[:shown], total=len(rows)))

    shown = len(rows)
    if format == "html":
        page = templates.environment().get_template("report/page.html.j2")
        return page.render(
            title="Affected components", stylesheet=html.stylesheet(), body=html.fragment(markdown(shown))
        )
    while (size := len(markdown(shown).encode())) > COMMENT_BYTES:
        shown = shown * COMMENT_BYTES // size
    return markdown(shown)
