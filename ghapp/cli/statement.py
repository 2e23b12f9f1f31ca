"""Prints the result of a command that makes no plan, in any of the formats."""

from collections.abc import Sequence

import click
from msgspec import json

from ghapp.render import html, templates
from ghapp.render.escaping import clip_markdown

_COMMENT_CHARACTERS = 16_000  # which fit in a comment however many bytes each takes


def show_statement(format: str, *, title: str, components: Sequence[object], text: str, markdown: str) -> None:
    if format == "json":
        text = json.encode({"components": components}).decode()
    elif format == "markdown":
        text = clip_markdown(markdown, _COMMENT_CHARACTERS)
    elif format == "html":
        page = templates.environment().get_template("report/page.html.j2")
        text = page.render(title=title, stylesheet=html.stylesheet(), body=html.fragment(markdown))
    click.echo(text.encode(errors="replace"))
