"""How every command prints a report, and what it then exits with."""

import os
import sys
from typing import get_args

import click

from ghapp.model.errors import PlanpostError
from ghapp.model.report import Report
from ghapp.model.settings import Values

format_option = click.option(
    "--format",
    "format",
    type=click.Choice(["text", "markdown", "json", "html"], case_sensitive=False),
    default="text",
    show_default=True,
    help="markdown is the comment itself, within GitHub's limit.",
)

detailed_exitcode_option = click.option("--detailed-exitcode", is_flag=True, help="Exit with 2 when there are changes.")

layout_option = click.option("--layout", is_flag=True, help="Show each change as the engine prints it, redacted.")

values_option = click.option(
    "--values",
    type=click.Choice(get_args(Values), case_sensitive=False),
    help="private (the default) hides what may be secret; public, identifiers too; committed, all that is not in the "
    "code; all, only what is known to be secret.",
)


def show(report: Report, format: str) -> None:
    """Always in UTF-8, so that a redirect on Windows or in a bare locale loses nothing."""
    click.echo(_render(report, format).encode(errors="replace"), nl=False)


def check_layout(layout: bool, format: str) -> None:
    if layout and format == "markdown":
        raise PlanpostError("--layout does not fit in a comment. Give it with --format text, html or json.")


def exit_code(report: Report, detailed: bool) -> int:
    statuses = {component.status for component in report.components}
    if "failed" in statuses:
        return 1
    return 2 if detailed and not statuses.isdisjoint(("changes", "waiting")) else 0


def _render(report: Report, format: str) -> str:
    """Imports only the format that is asked for."""
    if format == "json":
        from ghapp.render import json

        return json.render(report)
    if format == "markdown":
        from ghapp.render import markdown

        return markdown.render(report)
    if format == "html":
        from ghapp.render import html

        return html.render(report)
    from ghapp.render import text

    return text.render(report, color=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
