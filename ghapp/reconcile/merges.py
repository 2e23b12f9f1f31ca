"""What a merge waits for, and what has happened on its branch since."""

import time

from msgspec.structs import replace

from ghapp.github.api import Unavailable
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import PullState
from ghapp.model.pulls import Pull
from ghapp.reconcile import protections
from ghapp.reconcile.code import Code, Rules
from ghapp.reconcile.context import JobContext

REPLICATION_SECONDS = 120  # Git can lag the API; a merge that is missing for longer was pushed away


def earlier(context: JobContext, code: Code, facts: Facts) -> tuple[int, ...]:
    """The merges before this one that may yet apply its components or their upstreams.

    Their events may still be on the way, so GitHub is asked about each pull request that we think is open.
    """
    pull, sources = facts.pull, [each.source for each in facts.components.values() if each.in_scope]
    states = {component.state for source in sources for component in (source.component, *source.upstreams)}
    found = []
    for other in context.store.neighbours(pull.number, states) if states else ():
        if other.merge_pending and other.base == pull.base:
            merge = other.merge_commit or context.github.pull(other.number).merge_commit
            # One push can merge several pull requests at the same commit; the number then decides.
            same = merge == code.commit
            if merge and (other.number < pull.number if same else code.git.is_ancestor(merge, code.commit)):
                found.append(other.number)
    return tuple(sorted(found))


def is_overtaken(pull: Pull, code: Code, facts: Facts) -> bool:
    """Whether applying this commit would undo a later one, or bring back what the branch has since dropped."""
    if not code.git.is_ancestor(code.commit, code.tip):
        if time.time() < (pull.merged_at or 0) + REPLICATION_SECONDS:
            raise Unavailable("The branch does not show the merge yet.")
        return True
    records = (facts.records.get(each.source.component.state) for each in facts.components.values() if each.in_scope)
    return any(record and record.merge and record.merge not in facts.contains for record in records)


def with_protections_since(facts: Facts, state: PullState, merged: Code, rules: Rules) -> Facts:
    """A removal of `prevent_destroy` that was reviewed does not lift one that has been put back since."""
    rows = (*state.rows.values(), *state.absorbed.values())
    if not any(each.unprotected for row in rows for each in row.showings):
        return facts
    since = protections.since_merge(merged.git, merged.commit, rules)
    components = {
        name: replace(each, protected_since=frozenset(since.get(each.source.component.state, ())))
        for name, each in facts.components.items()
    }
    return replace(facts, components=components)
