"""`planpost output`."""

import json

import click

from ghapp.cli.local import working_on
from ghapp.cli.printing import format_option
from ghapp.cli.selection import select, selection_options
from ghapp.cli.statement import show_statement
from ghapp.execute.state.queries import Outputs, outputs
from ghapp.model.changes import SENSITIVE
from ghapp.model.notice import notice
from ghapp.render import notices
from ghapp.render.escaping import printable_lines


@click.command("output")
@selection_options
@format_option
def command(names: tuple[str, ...], base: str | None, everything: bool, format: str) -> None:
    """Print the components' outputs, with sensitive ones masked."""
    with working_on(select(names, base, everything)) as local:
        found = outputs(local.targets(), local.run)
    listings = {each.name: _listing(each) for each in found}
    lines = (line for name, listing in listings.items() for line in (name, *(f"  {line}" for line in listing)))
    said = (notice("stack.outputs", name=name, listing="\n".join(listing)) for name, listing in listings.items())
    markdown = "\n\n".join(map(notices.markdown, said))
    show_statement(format, title="Outputs", components=found, text="\n".join(lines), markdown=markdown)
    raise SystemExit(int(any(each.error for each in found)))


def _listing(found: Outputs) -> list[str]:
    if found.error:
        return printable_lines(f"Error: {found.error}")
    entries = (
        f"{name} = {value if value == SENSITIVE else json.dumps(value, indent=2, ensure_ascii=False)}"
        for name, value in found.outputs.items()
    )
    return printable_lines("\n".join(entries) or "No outputs.")
