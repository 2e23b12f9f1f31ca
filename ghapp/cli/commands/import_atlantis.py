"""`planpost import-atlantis`."""

from pathlib import Path

import click

from ghapp.cli.config_file import atlantis_file, convert_atlantis, output_options, save
from ghapp.cli.selection import repository_root
from ghapp.model.errors import PlanpostError
from ghapp.repo.git.tree import WorkingTree


@click.command("import-atlantis")
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@output_options
def command(file: Path | None, output: Path | None, force: bool) -> None:
    """Convert atlantis.yaml to planpost.yml, and list what cannot be carried over."""
    root = repository_root()
    file = file or atlantis_file(root)
    if file is None:
        raise PlanpostError(f"There is no atlantis.yaml in {root}. Give the file's path.")
    conversion = convert_atlantis(file, WorkingTree(root))
    written = save(conversion.text, output, root, force)
    lines = [f"Converted {conversion.projects} project(s){f' into {written}' if written else ''}."]
    lines += ["Not carried over:", *(f"  - {note}" for note in conversion.left_out)] if conversion.left_out else []
    lines.append("Planpost only plans until planpost.yml has an `apply:` key. Add one once Atlantis is switched off.")
    click.echo("\n".join(lines), err=not written)
