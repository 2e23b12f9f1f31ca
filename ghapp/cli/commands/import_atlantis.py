"""`planpost import-atlantis`."""

from pathlib import Path

import click

from ghapp.cli.selection import repository_root
from ghapp.model.errors import PlanpostError
from ghapp.repo import config, document
from ghapp.repo.git.tree import WorkingTree
from ghapp.repo.importers import atlantis


@click.command("import-atlantis")
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Where to write; - for standard output.  [default: planpost.yml at the repository root]",
)
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
def command(file: Path | None, output: Path | None, force: bool) -> None:
    """Convert atlantis.yaml to planpost.yml, and list what cannot be carried over."""
    root = repository_root()
    file = file or next((path for name in ("atlantis.yaml", "atlantis.yml") if (path := root / name).exists()), None)
    if file is None:
        raise PlanpostError(f"There is no atlantis.yaml in {root}. Give the file's path.")
    output = output or root / config.FILE
    to_terminal = str(output) == "-"
    try:
        with file.open("rb") as stream:
            conversion = atlantis.convert(stream.read(document.MAX_BYTES + 1), file.name, WorkingTree(root))
        if to_terminal:
            click.echo(conversion.text, nl=False)
        else:
            with output.open("w" if force else "x", encoding="utf-8") as written:
                written.write(conversion.text)
    except FileExistsError:
        raise PlanpostError(f"{output} exists. Use --force to replace it, or --output - to see the result.") from None
    except OSError as error:
        raise PlanpostError(f"{error.filename}: {error.strerror}.") from error
    lines = [f"Converted {conversion.projects} project(s){'' if to_terminal else f' into {output}'}."]
    lines += ["Not carried over:", *(f"  - {note}" for note in conversion.left_out)] if conversion.left_out else []
    lines.append("Planpost only plans until planpost.yml has an `apply:` key. Add one once Atlantis is switched off.")
    click.echo("\n".join(lines), err=to_terminal)
