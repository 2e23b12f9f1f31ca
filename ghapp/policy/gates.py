"""Every reason not to apply. A gate returns a refusal, or None to let the apply pass. `GATES` lists them all."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from msgspec import Struct

from ghapp.model.changes import DESTRUCTIVE
from ghapp.model.guards import Guards
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Pull, Review
from ghapp.model.report import ComponentReport
from ghapp.policy.approval import Showing, approvals, latest, objectors, shown_at, was_shown
from ghapp.policy.commands import Command
from ghapp.policy.destroying import destroy_refusal
from ghapp.policy.protection import not_allowed

Authority = Literal["merge", "comment", "emergency", "heal", "terminal"]
Lapse = Literal["diff", "plan", "unseen"]


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One merge, `/apply`, heal or `planpost apply`."""

    authority: Authority
    by: str
    at: int
    command: Command = Command(verb="apply")
    comment_id: int | None = None
    continue_on_error: bool = False  # destroys go side by side, and one's failure stops only what lies beneath it


class Person(Struct, frozen=True):
    writer: bool = False
    teams: frozenset[str] = frozenset()  # those of `apply.teams` that they are in
    emergency: bool = False  # listed under `apply.emergency`
    unknown_teams: frozenset[str] = frozenset()  # that do not exist, or that Planpost may not read


class Conditions(Struct, frozen=True, kw_only=True):
    """What holds for the whole request."""

    request: Request
    requester: Person
    pull: Pull
    diff: str
    diffs: Mapping[str, str] = {}  # of each head
    verdicts: tuple[Review, ...] = ()
    unmet_rule: Notice | None = None  # a review or a workflow that the branch requires
    unmet_checks: tuple[str, ...] = ()


class Holder(Struct, frozen=True):
    """Another pull request, or drift healing, that holds a state."""

    number: int
    merged: bool = False
    interrupted: bool = False
    ended: bool = False  # its apply has, and how is known

    @property
    def refusal(self) -> Notice:
        return notice("gates.held", number=self.number, merged=self.merged, interrupted=self.interrupted)


class Candidate(Struct, frozen=True, kw_only=True):
    """What holds for one component."""

    plan: ComponentReport  # as it was shown
    fresh: ComponentReport | None = None  # as the apply has just made it again
    refined: bool = False  # the fresh plan does only the same, or less
    guards: Guards
    showings: tuple[Showing, ...] = ()
    under_review: str = ""  # the pull request's diff, and the component's code if that has changed since the merge
    signoffs: tuple[Review, ...] = ()  # /apply on the merged pull request, by writers other than its author
    proposers: tuple[str, ...] = ()  # whose commands brought it in, or added a destroy or a replacement
    coauthors: tuple[str, ...] = ()  # of other merges whose changes it includes, and which may be unapproved
    engine_named: bool = True
    destroy_asked: bool = False
    to_be_kept: tuple[str, ...] = ()  # what it deletes, though a merged pull request asked to forget it
    edits_state: bool = False  # a command added an import or a forget
    dependants: tuple[str, ...] = ()  # living components that need it
    interrupted: bool = False
    holder: Holder | None = None
    sharers: tuple[str, ...] = ()  # other components that Terragrunt gives the same state
    last_location: str = ""  # of the state that was last applied
    missing_merge: str | None = None  # a commit already applied there that this code lacks
    failed_in: int | None = None  # the pull request whose apply there was the last, if it failed
    failure_shown_at: int | None = None
    code_was_applied: bool = False  # this very code, after an approval and in full

    @property
    def latest_plan(self) -> ComponentReport:
        return self.fresh or self.plan


Gate = Callable[[Conditions, Candidate], Notice | None]


def refusal(conditions: Conditions, candidate: Candidate, gates: Iterable[Gate] | None = None) -> Notice | None:
    """The first one, from the gates of the request's authority unless others are given."""
    asked = GATES[conditions.request.authority] if gates is None else gates
    return next((found for gate in asked if (found := gate(conditions, candidate))), None)


def verdicts_on(conditions: Conditions, candidate: Candidate) -> tuple[Review, ...]:
    return latest((*conditions.verdicts, *candidate.signoffs))


def approvals_of_diff(conditions: Conditions, candidate: Candidate) -> list[Review]:
    return approvals(verdicts_on(conditions, candidate), conditions.diff, conditions.diffs, candidate.proposers)


def approvers(conditions: Conditions, candidate: Candidate) -> list[str]:
    given = approvals_of_diff(conditions, candidate)
    return [each.user for each in given if _was_shown(candidate, each.at)]


def lapsed(conditions: Conditions, candidate: Candidate) -> dict[str, Lapse]:
    """Whose approvals do not count, and why. Those who proposed it could not give one at all."""
    counted = {*approvers(conditions, candidate), *candidate.proposers}

    def why(review: Review) -> Lapse:
        seen = shown_at(candidate.showings, review.at)
        if conditions.diffs.get(review.commit or "", seen.diff) != conditions.diff and seen.diff:
            return "diff"
        return "unseen" if seen.digest is None else "plan"

    return {
        each.user: why(each) for each in conditions.verdicts if each.state == "APPROVED" and each.user not in counted
    }


def _was_shown(candidate: Candidate, at: int) -> bool:
    return was_shown(candidate.showings, at, candidate.plan.digest, candidate.under_review)


def team_refusal(user: str, person: Person, groups: Iterable[tuple[str, ...]]) -> Notice | None:
    outside = next((teams for teams in groups if person.teams.isdisjoint(teams)), None)
    if outside is None:
        return None
    return notice(
        "gates.not_in_team", user=user, teams=list(outside), unknown=sorted(person.unknown_teams & {*outside})
    )


def applies_on_merge(conditions: Conditions, candidate: Candidate) -> Notice | None:
    if candidate.destroy_asked:
        return notice("gates.destroy_needs_command", name=candidate.plan.name)
    return None if candidate.guards.on_merge else notice("gates.not_on_merge")


def applies_by_comment(conditions: Conditions, candidate: Candidate) -> Notice | None:
    # After the merge, /apply is the only way to resume what the merged code began.
    in_code = (candidate.plan.deleted or not candidate.destroy_asked) and not candidate.edits_state
    resumes = conditions.pull.phase == "merged" and candidate.guards.on_merge and in_code
    return None if candidate.guards.by_comment or resumes else notice("gates.not_by_comment")


def requester_may_apply(conditions: Conditions, candidate: Candidate) -> Notice | None:
    request = conditions.request
    # A merge needs no writer behind it when reviews carry the approval: a queue or a bot may have made it.
    if not conditions.requester.writer and not (request.authority == "merge" and candidate.guards.approvals):
        return notice("gates.not_a_writer", user=request.by)
    return team_refusal(request.by, conditions.requester, candidate.guards.teams)


def requester_is_on_call(conditions: Conditions, candidate: Candidate) -> Notice | None:
    listed = conditions.requester.writer and conditions.requester.emergency
    return None if listed else notice("gates.no_emergency", user=conditions.request.by)


def pull_is_ready(conditions: Conditions, candidate: Candidate) -> Notice | None:
    if conditions.pull.phase == "closed":
        return notice("commands.closed")
    return notice("gates.draft") if conditions.pull.draft and conditions.pull.phase == "open" else None


def engine_is_named(conditions: Conditions, candidate: Candidate) -> Notice | None:
    return None if candidate.engine_named else notice("gates.engine_unnamed")


def state_is_free(conditions: Conditions, candidate: Candidate) -> Notice | None:
    if candidate.interrupted:
        return notice("gates.interrupted", name=candidate.plan.name)
    passes = candidate.holder and candidate.holder.ended and conditions.request.authority == "emergency"
    return candidate.holder.refusal if candidate.holder and not passes else None


def state_is_its_own(conditions: Conditions, candidate: Candidate) -> Notice | None:
    plan, fresh = candidate.plan, candidate.latest_plan
    if candidate.sharers:
        return notice("repo.shared_state", others=list(candidate.sharers[:12]))
    if plan.location and plan.location != fresh.location:
        return notice("gates.other_state", since_plan=True)
    return state_left_behind(plan, candidate.last_location)


def state_left_behind(plan: ComponentReport, last_location: str) -> Notice | None:
    has_moved = plan.new and plan.location and last_location not in ("", plan.location)
    return notice("gates.other_state", since_plan=False) if has_moved else None


def code_is_current(conditions: Conditions, candidate: Candidate) -> Notice | None:
    commit = candidate.missing_merge
    return notice("gates.behind", commit=commit, name=candidate.plan.name) if commit else None


def destroy_was_asked(conditions: Conditions, candidate: Candidate) -> Notice | None:
    plan = candidate.plan
    if not (candidate.destroy_asked or plan.destroy or plan.deleted):
        return None
    unasked = None if candidate.destroy_asked else notice("gates.destroy_not_asked", name=plan.name)
    return destroy_refusal(plan.name, candidate.guards, candidate.dependants) or unasked


def there_is_a_plan(conditions: Conditions, candidate: Candidate) -> Notice | None:
    plan = candidate.plan
    return plan.obstacle if plan.digest else notice("gates.no_plan", waiting=plan.status == "waiting")


def failure_was_seen(conditions: Conditions, candidate: Candidate) -> Notice | None:
    seen = candidate.failure_shown_at is not None and candidate.failure_shown_at < conditions.request.at
    return None if seen or candidate.failed_in is None else notice("gates.failed_since", number=candidate.failed_in)


def nobody_objects(conditions: Conditions, candidate: Candidate) -> Notice | None:
    users = objectors(verdicts_on(conditions, candidate))
    return notice("gates.changes_requested", users=users, merged=conditions.pull.phase == "merged") if users else None


def plan_is_approved(conditions: Conditions, candidate: Candidate) -> Notice | None:
    users, requester = approvers(conditions, candidate), conditions.request.by
    if (missing := candidate.guards.approvals - len(users)) <= 0:
        # A coauthor's approval covers the others' changes. Whoever else asks for the apply covers theirs.
        alone = missing == 0 and requester in users and requester in candidate.coauthors
        return notice("gates.own_changes", user=requester) if alone else None
    return notice(
        "gates.unapproved",
        missing=missing,
        lapsed=list(lapsed(conditions, candidate)),
        merged=conditions.pull.phase == "merged",
        proposers=[user for user in candidate.proposers if user != conditions.pull.author],
    )


def requester_saw_plan(conditions: Conditions, candidate: Candidate) -> Notice | None:
    merge = conditions.request.authority == "merge"
    # A merge is not itself an approval unless none is required, so its timing matters only then.
    if merge and candidate.guards.approvals:
        return None
    return None if _was_shown(candidate, conditions.request.at) else notice("gates.not_seen", merge=merge)


def github_agrees(conditions: Conditions, candidate: Candidate) -> Notice | None:
    red = notice("gates.checks", names=list(conditions.unmet_checks)) if conditions.unmet_checks else None
    return conditions.unmet_rule or red


def only_restores(conditions: Conditions, candidate: Candidate) -> Notice | None:
    plan = candidate.latest_plan
    reasons = {
        "off": not candidate.guards.heal,
        "unapplied": not candidate.code_was_applied,
        "unplanned": plan.changes is None or plan.changes.omitted,
        "stateless": plan.new,
        "destructive": plan.changes and any(each.action in DESTRUCTIVE for each in plan.changes.resources),
        "limits": plan.excesses,
    }
    return next((notice("stack.not_healed", why=why) for why, applies in reasons.items() if applies), None)


def protection_is_lifted(conditions: Conditions, candidate: Candidate) -> Notice | None:
    if kept := [each for each in candidate.to_be_kept if each not in conditions.request.command.allow]:
        return notice("gates.to_be_kept", name=candidate.plan.name, addresses=kept)
    blocked = [each.address for each in not_allowed(candidate.latest_plan.protected, conditions.request.command.allow)]
    if blocked and conditions.request.authority == "terminal":
        return notice("stack.needs_allow", options=[f"--allow {shlex.quote(address)}" for address in blocked])
    return notice("gates.protected", addresses=blocked) if blocked else None


def limits_are_kept(conditions: Conditions, candidate: Candidate) -> Notice | None:
    if not candidate.latest_plan.excesses or conditions.request.command.allow_limits:
        return None
    return notice("stack.needs_allow_limits" if conditions.request.authority == "terminal" else "gates.limits")


def plan_is_unchanged(conditions: Conditions, candidate: Candidate) -> Notice | None:
    plan, fresh = candidate.plan, candidate.latest_plan
    if fresh.digest == plan.digest or candidate.refined:
        return None
    if conditions.request.authority == "heal":
        return notice("pulls.heal_changed")
    asked = conditions.request.authority == "terminal"
    return notice("stack.not_confirmed" if asked else "gates.plan_changed", why=fresh.divergence)


# What no approval and no option can lift. The comment names these before anyone asks.
OBSTACLES: tuple[Gate, ...] = (
    engine_is_named,
    state_is_free,
    state_is_its_own,
    code_is_current,
    destroy_was_asked,
    there_is_a_plan,
)
_REVIEWED = (nobody_objects, plan_is_approved, requester_saw_plan, github_agrees)
_CONSENTED = (protection_is_lifted, limits_are_kept)
_PULL_REQUEST = (pull_is_ready, *OBSTACLES, failure_was_seen, plan_is_unchanged)

GATES: dict[Authority, tuple[Gate, ...]] = {
    "merge": (applies_on_merge, requester_may_apply, *_PULL_REQUEST, *_REVIEWED, *_CONSENTED),
    "comment": (applies_by_comment, requester_may_apply, *_PULL_REQUEST, *_REVIEWED, *_CONSENTED),
    "emergency": (applies_by_comment, requester_is_on_call, *_PULL_REQUEST, requester_saw_plan, *_CONSENTED),
    "heal": (*OBSTACLES, plan_is_unchanged, only_restores),
    "terminal": (state_is_its_own, *_CONSENTED, plan_is_unchanged),
}
