"""`planpost init`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from ghapp.cli.config_file import atlantis_file, convert_atlantis, output_options, save
from ghapp.cli.selection import repository_root
from ghapp.engine.install import old_pins
from ghapp.model.components import Component
from ghapp.model.errors import PlanpostError
from ghapp.render.escaping import printable
from ghapp.repo.git.tree import WorkingTree
from ghapp.repo.importers.first_config import from_layout, outcome
from ghapp.repo.importers.questions import Question, grouped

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
    draft = conversion.draft if conversion else from_layout(tree)
    found, problems = outcome(draft, tree)
    if not (found.components or found.disabled):
        raise PlanpostError(f"No root module or Terragrunt unit was found in {root}, so nothing was written.")
    problems += grouped((each.name, refusal) for each in found.components for refusal in old_pins(each))
    written = save(draft.text, output, root, force)
    lines = [
        f"{len(found.components)} component(s){f', from {atlantis.name}' if atlantis else ''}:",
        *_listed(found.components),
    ]
    if conversion and conversion.notes:
        lines += ["", "Not carried over from Atlantis:", *(f"  - {note}" for note in conversion.notes)]
    # `affected --all` names the components with a problem again, but nothing repeats the draft's own questions.
    asked = [*(_asked(each, len(each.about)) for each in draft.questions), *(_asked(each, _NAMED) for each in problems)]
    if asked:
        lines += ["", "Not worked out:", *(line for each in asked for line in each)]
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


def _asked(question: Question, most: int) -> Iterator[str]:
    more = len(question.about) - most
    yield f"  - {', '.join(question.about[:most])}{f' and {more} more' if more > 0 else ''}"
    yield f"    {question.text}"
