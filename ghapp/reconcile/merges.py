"""The code of a merge, what it waits for, and what has happened on its branch since."""

import dataclasses
import time

from msgspec.structs import replace

from ghapp.github.api import Unavailable
from ghapp.lifecycle.facts import Facts, Revision
from ghapp.lifecycle.pull import PullState
from ghapp.model.components import Affected
from ghapp.model.pulls import Pull
from ghapp.reconcile import protections
from ghapp.reconcile.code import CONFIGURATION, Code, Rules, branch_tip, compare, first_readable, read_rules, stacked_on
from ghapp.reconcile.context import JobContext
from ghapp.repo import config
from ghapp.repo.discovery.survey import survey_as_found
from ghapp.repo.git.repository import Git

REPLICATION_SECONDS = 120  # Git can lag the API; a merge that is missing for longer was pushed away


def merged_code(git: Git, pull: Pull, today: Rules, after_merge: bool) -> Code:
    """The branch just after the merge. `after_merge`, the merge itself has been dealt with."""
    merge = pull.merge_commit
    if merge is None:
        raise Unavailable("GitHub has not yet said which commit merged the pull request.")
    trunk, tip = git.before_merge(merge, pull.head), branch_tip(git, pull.base)
    before, after = own_share = _share_of_stack(git, pull, trunk, merge)
    rules, as_merged = today, None
    own: Rules | None = None
    if pull.base == pull.default_branch:
        # A stack is bound by the rules from before any of it landed.
        bottom = next(iter(stacked_on(git, pull, trunk)), None)
        rules = read_rules(
            git, git.before_merge(bottom.merge_commit, bottom.head) if bottom else trunk, True, today.listed
        )
        own = today if after.commit == today.commit else read_rules(git, after.commit, listed=today.listed)
        # Once the branch is mended, the nearest commits that can be read stand in for those that cannot.
        later = git.history(tip, f"^{merge}", paths=CONFIGURATION) if own.problem else []
        if mended := first_readable(git, reversed(later), today.listed):
            own, after, as_merged = mended, Revision(mended.commit), survey_as_found(git.tree(after.commit))
        if today.survey and after_merge:
            rules = rules.last_read or rules
            if last_read := read_rules(git, before.commit, with_last_read=True).last_read:
                before = Revision(last_read.commit)
        rules = dataclasses.replace(rules, also=today)
    on_branch = pull.head if after.sources else after.commit
    code = compare(git, before.commit, after.commit, rules, pull, branch_commit=on_branch, tip=tip)
    code = dataclasses.replace(code, before=before, revision=after, own_rules=own, as_merged=as_merged)
    return code if (before, after) == own_share else _only_its_own(code, *(each.commit for each in own_share))


def _only_its_own(code: Code, before: str, after: str) -> Code:
    """Without what other commits changed while the branch could not be read."""
    own = set(code.git.changed_paths(before, after))
    others = set(code.git.changed_paths(code.before.commit, code.commit)) - own

    def is_own(affected: Affected) -> bool:
        inputs = {*affected.component.inputs, *(affected.before.inputs if affected.before else ())}
        return not inputs.isdisjoint(own) or (config.FILE in own and inputs.isdisjoint(others))

    return dataclasses.replace(code, affected=tuple(filter(is_own, code.affected)))


def _share_of_stack(git: Git, pull: Pull, trunk: str, merge: str) -> tuple[Revision, Revision]:
    """A stack lands in one merge commit. This gives the branch before and after, had each landed by itself."""

    def with_head(head: str) -> Revision:
        return Revision(git.merge(trunk, head), (trunk, head))

    parents = git.parents(merge)
    if not (pull.stack and len(parents) > 1 and git.is_ancestor(pull.head, merge)):
        return Revision(trunk), Revision(merge)
    before = with_head(beneath[-1].head) if (beneath := stacked_on(git, pull, trunk)) else Revision(trunk)
    return before, Revision(merge) if parents[1] == pull.head else with_head(pull.head)


def earlier(context: JobContext, code: Code, facts: Facts) -> tuple[int, ...]:
    """The merges before this one that may yet apply its components or their upstreams.

    Their events may still be on the way, so GitHub is asked about each pull request that we think is open.
    """
    pull, sources = facts.pull, [each.source for each in facts.components.values() if each.in_scope]
    states = {component.state for source in sources for component in (source.component, *source.upstreams)}
    found = []
    for other in context.store.neighbours(pull.number, states) if states else ():
        merge = other.merge_pending and (other.merge_commit or context.github.pull(other.number).merge_commit)
        # Several can be merged by the same commit. Their place in a stack then decides, or else their number.
        first = other.number in pull.stack.beneath if pull.stack else other.number < pull.number
        if merge and (first if merge == pull.merge_commit else code.git.is_ancestor(merge, pull.merge_commit or "")):
            found.append(other.number)
    return tuple(sorted(found))


def is_overtaken(pull: Pull, code: Code, facts: Facts) -> bool:
    """Whether applying this commit would undo a later one, or bring back what the branch has since dropped."""
    if not code.git.is_ancestor(code.branch_commit, code.tip):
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
        name: replace(
            each,
            protected_since=frozenset(
                since.get(each.source.component.state) or since.get(each.source.component.path) or ()
            ),
        )
        for name, each in facts.components.items()
    }
    return replace(facts, components=components)
