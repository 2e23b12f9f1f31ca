"""Every reason not to apply. `GATES` lists them all; each returns a refusal, or None to let the apply pass."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from ghapp.model.guards import Guards
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Pull, Review
from ghapp.model.report import ComponentReport
from ghapp.policy.approval import Showing, approvers, latest, objectors, was_shown
from ghapp.policy.commands import Command
from ghapp.policy.protection import not_allowed


class Request(Struct, frozen=True, kw_only=True):
    """One merge or one `/apply`."""

    by: str
    at: int
    command: Command = Command(verb="apply")
    comment_id: int | None = None  # None for a merge

    @property
    def is_merge(self) -> bool:
        return self.comment_id is None


class Facts(Struct, frozen=True, kw_only=True):
    """What holds for the whole pull request."""

    request: Request
    pull: Pull
    diff: str
    verdicts: tuple[Review, ...]
    by_writer: bool
    teams: frozenset[str] = frozenset()  # those of `apply.teams` that the requester is in
    emergency_allowed: bool = False
    wants_review: bool = False
    unmet_checks: tuple[str, ...] = ()


class Candidate(Struct, frozen=True, kw_only=True):
    """What holds for one component."""

    plan: ComponentReport
    guards: Guards
    showings: tuple[Showing, ...]
    signoffs: tuple[Review, ...] = ()  # /apply on the merged pull request, by writers other than its author
    engine_named: bool = True
    destroy_asked: bool = False
    undestroyable: Notice | None = None  # it has `destroy: false`, or a living component needs it
    interrupted: bool = False
    holder: int | None = None  # another pull request
    missing_merge: str | None = None  # a commit already applied there that this code lacks


def refusal(facts: Facts, candidate: Candidate) -> Notice | None:
    emergency = facts.request.command.emergency is not None
    gates = (gate for gate in GATES if not (emergency and gate in SKIPPED_IN_EMERGENCY))
    return next((found for gate in gates if (found := gate(facts, candidate))), None)


def approved_by(facts: Facts, candidate: Candidate) -> list[str]:
    return approvers(_verdicts(facts, candidate), candidate.showings, candidate.plan.digest, facts.diff)


def _verdicts(facts: Facts, candidate: Candidate) -> tuple[Review, ...]:
    return latest((*facts.verdicts, *candidate.signoffs))


def route_is_open(facts: Facts, candidate: Candidate) -> Notice | None:
    guards = candidate.guards
    if facts.request.is_merge:
        return None if guards.on_merge else notice("gates.not_on_merge")
    # After the merge, /apply is the only way to resume what the merge began.
    resumes = facts.pull.phase == "merged" and guards.on_merge
    return None if guards.by_comment or resumes else notice("gates.not_by_comment")


def requester_may_apply(facts: Facts, candidate: Candidate) -> Notice | None:
    request = facts.request
    if request.command.emergency is not None:
        return None if facts.by_writer and facts.emergency_allowed else notice("gates.no_emergency", user=request.by)
    # A merge needs no writer behind it when reviews carry the approval: a queue or a bot may have made it.
    if not facts.by_writer and not (request.is_merge and candidate.guards.approvals):
        return notice("gates.not_a_writer", user=request.by)
    outside = next((teams for teams in candidate.guards.teams if facts.teams.isdisjoint(teams)), None)
    return notice("gates.not_in_team", user=request.by, teams=list(outside)) if outside else None


def pull_is_ready(facts: Facts, candidate: Candidate) -> Notice | None:
    return notice("gates.draft") if facts.pull.draft and facts.pull.phase == "open" else None


def engine_is_named(facts: Facts, candidate: Candidate) -> Notice | None:
    return None if candidate.engine_named else notice("gates.engine_unnamed")


def state_is_free(facts: Facts, candidate: Candidate) -> Notice | None:
    if candidate.interrupted:
        return notice("gates.interrupted", name=candidate.plan.name)
    if candidate.holder is not None:
        return notice("gates.held", number=candidate.holder)
    return notice("gates.behind", commit=candidate.missing_merge) if candidate.missing_merge else None


def destroy_was_asked(facts: Facts, candidate: Candidate) -> Notice | None:
    plan = candidate.plan
    if not (plan.destroy or plan.deleted):
        return None
    if candidate.undestroyable:
        return candidate.undestroyable
    if not candidate.destroy_asked:
        return notice("gates.destroy_not_asked", name=plan.name)
    return notice("gates.destroy_needs_command", name=plan.name) if facts.request.is_merge else None


def there_is_a_plan(facts: Facts, candidate: Candidate) -> Notice | None:
    return None if candidate.plan.digest else notice("gates.no_plan", waiting=candidate.plan.status == "waiting")


def nobody_objects(facts: Facts, candidate: Candidate) -> Notice | None:
    users = objectors(_verdicts(facts, candidate))
    return notice("gates.changes_requested", users=users, merged=facts.pull.phase == "merged") if users else None


def plan_is_approved(facts: Facts, candidate: Candidate) -> Notice | None:
    users = approved_by(facts, candidate)
    if len(users) >= candidate.guards.approvals:
        return None
    lapsed = [review.user for review in facts.verdicts if review.state == "APPROVED" and review.user not in users]
    missing = candidate.guards.approvals - len(users)
    return notice("gates.unapproved", missing=missing, lapsed=lapsed, merged=facts.pull.phase == "merged")


def requester_saw_plan(facts: Facts, candidate: Candidate) -> Notice | None:
    # A merge is not itself an approval unless none is required, so its timing matters only then.
    if facts.request.is_merge and candidate.guards.approvals:
        return None
    seen = was_shown(candidate.showings, facts.request.at, candidate.plan.digest, facts.diff)
    return None if seen else notice("gates.not_seen", merge=facts.request.is_merge)


def github_agrees(facts: Facts, candidate: Candidate) -> Notice | None:
    if facts.wants_review:
        return notice("gates.review_required")
    return notice("gates.checks", names=list(facts.unmet_checks)) if facts.unmet_checks else None


def protection_is_lifted(facts: Facts, candidate: Candidate) -> Notice | None:
    blocked = not_allowed(candidate.plan.protected, facts.request.command.allow)
    return notice("gates.protected", addresses=[each.address for each in blocked]) if blocked else None


def limits_are_kept(facts: Facts, candidate: Candidate) -> Notice | None:
    return notice("gates.limits") if candidate.plan.excesses and not facts.request.command.allow_limits else None


Gate = Callable[[Facts, Candidate], Notice | None]

GATES: tuple[Gate, ...] = (
    route_is_open,
    requester_may_apply,
    pull_is_ready,
    engine_is_named,
    state_is_free,
    destroy_was_asked,
    there_is_a_plan,
    nobody_objects,
    plan_is_approved,
    requester_saw_plan,
    github_agrees,
    protection_is_lifted,
    limits_are_kept,
)
SKIPPED_IN_EMERGENCY: tuple[Gate, ...] = (nobody_objects, plan_is_approved, github_agrees)


def held_back(chosen: Iterable[str], pending: Iterable[str], after: Mapping[str, frozenset[str]]) -> dict[str, Notice]:
    """The chosen components that must wait, because something that goes before them stays unapplied.

    `after` gives everything that each one follows, directly or not.
    """
    going = set(chosen)
    staying = set(pending) - going
    waiting: dict[str, Notice] = {}
    while blocked := {name: first for name in going if (first := after[name] & staying)}:
        waiting |= {name: notice("gates.out_of_order", names=sorted(first)) for name, first in blocked.items()}
        going -= blocked.keys()
        staying |= blocked.keys()
    return waiting
