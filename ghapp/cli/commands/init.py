"""`planpost init`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from ghapp.cli.config_file import atlantis_file, convert_atlantis, output_options, save
from ghapp.cli.selection import repository_root
from ghapp.model.components import Component
from ghapp.model.errors import PlanpostError
from ghapp.render import notices
from ghapp.render.escaping import printable
from ghapp.repo.git.tree import WorkingTree
from ghapp.repo.importers.first_config import Question, from_layout, outcome

_NAMED = 8


@click.command("init")
@output_options
def command(output: Path | None, force: bool) -> None:
    """Write the shortest planpost.yml that covers this repository, and list what is left for you to say.

    Reads atlantis.yaml if there is one. Runs no engine, and none of the repository's code.
    """
    root = repository_root()
    tree, atlantis = WorkingTree(root), atlantis_file(root)
    conversion = convert_atlantis(atlantis, tree) if atlantis else None
    text = conversion.text if conversion else from_layout(tree)
    found, questions = outcome(text, tree)
    if not found.components:
        raise PlanpostError(f"No root module or Terragrunt unit was found in {root}, so nothing was written.")
    written = save(text, output, root, force)
    lines = [
        f"{len(found.components)} component(s){f', from {atlantis.name}' if atlantis else ''}:",
        *_listed(found.components),
    ]
    if conversion and conversion.left_out:
        lines += ["", "Not carried over from Atlantis:", *(f"  - {note}" for note in conversion.left_out)]
    if questions:
        lines += ["", "Not worked out:", *(line for each in questions for line in _asked(each))]
    lines += ["", f"{f'Wrote {written}. ' if written else ''}After editing it, check it with: planpost affected --all"]
    click.echo("\n".join(map(printable, lines)), err=not written)


def _listed(components: Sequence[Component]) -> Iterator[str]:
    """Those of one root on one line."""
    roots = defaultdict[str, list[str]](list)
    for each in sorted(components, key=lambda each: each.name):
        label = f":{each.environment}"
        stem = each.name.removesuffix(label)
        roots[stem] += (
            [] if stem == each.name else ["each workspace in its backend" if each.is_undivided else each.environment]
        )
    return (f"  {stem}{': ' if labels else ''}{', '.join(labels)}" for stem, labels in roots.items())


def _asked(question: Question) -> Iterator[str]:
    more = len(question.about) - _NAMED
    yield f"  - {', '.join(question.about[:_NAMED])}{f' and {more} more' if more > 0 else ''}"
    yield f"    {' '.join(notices.text(question.example).split())}"
