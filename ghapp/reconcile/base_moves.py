"""Which pull requests a push to their base concerns. Looking at every one would spend the hour's requests."""

from collections.abc import Collection, Sequence

from ghapp.lifecycle.pull import BRANCH
from ghapp.model.errors import PlanpostError
from ghapp.reconcile import hooks
from ghapp.reconcile.context import JobContext
from ghapp.repo.discovery.survey import Survey, survey


def concerned(context: JobContext, before: str, after: str, numbers: Sequence[int], blocked: Sequence[int]) -> set[int]:
    """`blocked` are those that could not be planned, which any push may have mended."""
    try:
        git = context.workspace.fetch(before, after)
        old, new = survey(git.tree(before)), survey(git.tree(after))
    except PlanpostError:
        return set(numbers)
    # New rules bind everyone, and a component that reads other files now may read one that any of them edits.
    if _shape(old) != _shape(new):
        return set(numbers)
    differing = [was for was, now in zip(old.components, new.components, strict=True) if was != now]
    if any(each.is_undivided for each in differing):  # only its backend knows its states
        return set(numbers)
    changed = {each.state for each in differing}
    return {each.number for each in context.store.neighbours(BRANCH, changed) if each.number in numbers}.union(blocked)


def _shape(tree: Survey) -> object:
    """Leaves out the files in a root's own directory: whoever edits those already shares the component."""
    config = tree.config
    return (
        config,
        {hooks.fingerprint(tree.tree, each) for each in {config.hooks, *(entry.hooks for entry in config.components)}},
        [
            (each.name, each.state, [path for path in each.inputs if (path.rpartition("/")[0] or ".") != each.path])
            for each in tree.components
        ],
    )


def behind_a_merge(context: JobContext, merged: Collection[int]) -> set[int]:
    """The open ones that these will wake once they are applied. A plan made before then would be of no lasting use."""
    pending = (state for number in merged if (state := context.store.load(number)) and state.merge_pending)
    states = {state_id for state in pending for state_id in state.live_states}
    return {each.number for each in context.store.neighbours(BRANCH, states) if each.phase == "open"} - set(merged)
