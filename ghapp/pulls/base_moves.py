"""Which pull requests a push to their base concerns. Looking at every one would spend the hour's requests."""

from collections.abc import Sequence

from ghapp.model.errors import PlanpostError
from ghapp.pulls.code import fetch
from ghapp.pulls.desk import Desk
from ghapp.repo.discovery.survey import Survey, survey


def concerned(desk: Desk, before: str, after: str, numbers: Sequence[int]) -> list[int]:
    try:
        git = fetch(desk, before, after)
        old, new = survey(git.tree(before)), survey(git.tree(after))
    except PlanpostError:
        return list(numbers)
    # New rules bind everyone, and a component that reads other files now may read one that any of them edits.
    if _shape(old) != _shape(new):
        return list(numbers)
    changed = {was.state for was, now in zip(old.components, new.components, strict=True) if was != now}
    records = map(desk.keeper.load, numbers)
    return [record.number for record in records if record.alerts or not changed.isdisjoint(record.live_states)]


def _shape(tree: Survey) -> object:
    """Leaves out the files in a root's own directory: whoever edits those already shares the component."""
    return tree.config, [
        (each.name, each.state, [path for path in each.inputs if (path.rpartition("/")[0] or ".") != each.path])
        for each in tree.components
    ]
