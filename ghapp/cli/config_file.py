"""What the commands that write a planpost.yml share."""

from pathlib import Path

import click

from ghapp.cli.selection import Command
from ghapp.model.errors import PlanpostError
from ghapp.repo import config, document
from ghapp.repo.git.tree import Tree
from ghapp.repo.importers import atlantis


def output_options(command: Command) -> Command:
    """Gives the command `output` and `force`."""
    output = click.option(
        "--output",
        "-o",
        type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
        help="Where to write; - for standard output.  [default: planpost.yml at the repository root]",
    )
    return output(click.option("--force", is_flag=True, help="Replace the output file if it exists.")(command))


def atlantis_file(root: Path) -> Path | None:
    return next((path for name in ("atlantis.yaml", "atlantis.yml") if (path := root / name).exists()), None)


def convert_atlantis(file: Path, tree: Tree) -> atlantis.Conversion:
    try:
        with file.open("rb") as stream:
            return atlantis.convert(stream.read(document.MAX_BYTES + 1), file.name, tree)
    except OSError as error:
        raise PlanpostError(f"{error.filename}: {error.strerror}.") from error


def save(text: str, output: Path | None, root: Path, force: bool) -> Path | None:
    """Gives the file, unless it went to standard output."""
    output = output or root / config.FILE
    if str(output) == "-":
        click.echo(text, nl=False)
        return None
    try:
        with output.open("w" if force else "x", encoding="utf-8") as written:
            written.write(text)
    except FileExistsError:
        raise PlanpostError(f"{output} exists. Use --force to replace it, or --output - to see the result.") from None
    except OSError as error:
        raise PlanpostError(f"{error.filename}: {error.strerror}.") from error
    return output
