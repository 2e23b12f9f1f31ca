"""`planpost affected`."""

import json
from typing import Any

import click

from ghapp.cli.printing import format_option
from ghapp.cli.selection import Selection, select, selection_options
from ghapp.model.components import Affected
from ghapp.model.entries import ANY_ENVIRONMENT
from ghapp.model.notice import Notice, notice
from ghapp.model.report import COMMENT_BYTES
from ghapp.render.escaping import printable


@click.command("affected")
@selection_options
@format_option
def command(names: tuple[str, ...], base: str | None, everything: bool, format: str) -> None:
    """List the components that a change affects, and why. Runs no engine.

    Exits 1 if one of them cannot be planned as it stands, or if no component reads a changed file.
    """
    selection = select(names, base, everything)
    rows = [_row(each, selection) for each in selection.affected]
    unread = list(map(_worded, selection.unread()))
    if format == "json":
        click.echo(json.dumps({"base": selection.base_commit, "components": rows, "unread": unread}, indent=2))
    elif format == "text":
        click.echo(_text(rows))
    else:
        click.echo(_document(rows, format))
    errors = [*(f"{row['name']}: {row['error']}" for row in rows if row["error"]), *unread]
    for error in errors:
        click.echo(printable(f"Error: {error}"), err=True)
    if errors:
        raise SystemExit(1)


def _worded(said: Notice) -> str:
    from ghapp.render import notices  # slow to load, and seldom needed

    return notices.text(said)


def _row(affected: Affected, selection: Selection) -> dict[str, Any]:
    component = affected.component
    return {
        "name": component.name,
        "path": component.path,
        "deleted": affected.deleted,
        "reasons": affected.reasons,
        "environment": component.environment or None,
        "workspace": component.workspace,
        "engine": component.engine,
        "depends_on": component.depends_on,
        "downstream": selection.head.dependants(component.name),
        "error": _worded(component.problem) if component.problem else None,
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
