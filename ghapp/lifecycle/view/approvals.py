"""How near some plans are to being approved. The comment and the check both say it."""

from collections.abc import Iterator, Sequence

from ghapp.model.notice import Notice, notice
from ghapp.policy import gates
from ghapp.policy.approval import objectors
from ghapp.policy.gates import Candidate, Conditions


def lacking(conditions: Conditions, candidates: Sequence[Candidate]) -> Iterator[Notice]:
    merged = conditions.pull.phase == "merged"
    if users := sorted({user for each in candidates for user in objectors(gates.verdicts_on(conditions, each))}):
        yield notice("gates.changes_requested", users=users, merged=merged)
    counted = ((each, each.guards.approvals - len(gates.approvers(conditions, each))) for each in candidates)
    if short := [(each, missing) for each, missing in counted if missing > 0]:
        others = sorted({user for each, _ in short for user in each.proposers} - {conditions.pull.author})
        yield notice("pulls.needs_approval", missing=max(n for _, n in short), merged=merged, proposers=others)
        lapsed = {user: why for each, _ in short for user, why in gates.lapsed(conditions, each).items()}
        yield from (notice("pulls.approval_lapsed", user=user, why=why) for user, why in sorted(lapsed.items()))
