"""Reads every commit of the default branch for `prevent_destroy`, so that no push or unseen merge can erase it."""

from contextlib import suppress

from ghapp.lifecycle.records import protecting, record_of
from ghapp.model.components import Component
from ghapp.policy.protection import after_moves
from ghapp.reconcile.code import CONFIGURATION, Rules, read_rules
from ghapp.repo.discovery.survey import survey_as_found
from ghapp.repo.git.repository import Git
from ghapp.store.protocol import Conflict, RecordStore

# With no earlier scan to go on from, recent history counts as seen: the first events may have been lost.
FIRST_SCAN = ("--since=30.days", "--max-count=50")


def scan(git: Git, store: RecordStore, rules: Rules, with_history: bool) -> None:
    while (last := store.scanned()) != rules.commit:
        known = git.resolve(last) if last else None
        if known and git.is_ancestor(rules.commit, known):
            return  # another job has fetched a newer tip, or the branch was reset
        commits = [rules.commit]
        if with_history:
            commits += _since(git, known, rules.commit)
        records = dict(store.records())
        for component in protected_at(git, commits[::-1]):
            record = protecting(record_of(records, component), component.protections)
            # Somebody may have applied the move by hand, so that no plan of ours will show it.
            moved = after_moves(record.protections, component.moves)
            record = protecting(record, (each for each in moved if each.address not in record.lifted))
            if record.protections and record != records.get(component.state):
                records[component.state] = record
        with suppress(Conflict):
            store.save_scan(rules.commit, records)
            return


def _since(git: Git, last: str | None, tip: str) -> list[str]:
    changed = git.history(tip, *([f"^{last}"] if last else FIRST_SCAN), paths=CONFIGURATION)
    # What the oldest of them removed was there before it.
    return changed + ([last] if last else [*git.parents(changed[-1])[:1]] if changed else [])


def protected_at(git: Git, commits: list[str]) -> list[Component]:
    surveys = (read_rules(git, commit).survey or survey_as_found(git.tree(commit)) for commit in dict.fromkeys(commits))
    components = (each for found in surveys for each in (*found.components, *found.disabled))
    return [each for each in components if each.protections or each.moves]


def since_merge(git: Git, merge: str, rules: Rules) -> dict[str, set[str]]:
    """The blocks that the branch has protected at or after this commit, by state, or else by path."""
    found: dict[str, set[str]] = {}
    for component in protected_at(git, [merge, *git.history(rules.commit, f"^{merge}", paths=CONFIGURATION)]):
        found.setdefault(component.path if component.is_undivided else component.state, set()).update(
            each.address for each in component.protections
        )
    return found
