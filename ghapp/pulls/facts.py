"""Gathers what the gates need to know."""

from collections.abc import Sequence

from ghapp.model.pulls import Pull, Review
from ghapp.model.report import ComponentReport
from ghapp.policy.approval import standing
from ghapp.policy.gates import Candidate, Facts, Request
from ghapp.pulls.code import Code
from ghapp.pulls.desk import Desk
from ghapp.pulls.record import Record
from ghapp.pulls.scope import Item
from ghapp.pulls.view import APPLY_CHECK


def verdicts(desk: Desk, pull: Pull) -> tuple[Review, ...]:
    reviews = desk.hub.reviews(pull.number)
    people = {review.user for review in reviews if review.state != "COMMENTED"} - {pull.author}
    return standing(reviews, pull.author, {user for user in people if desk.hub.can_write(user)})


def gather(desk: Desk, pull: Pull, code: Code, request: Request, items: Sequence[Item]) -> Facts:
    hub = desk.hub
    teams = {team for item in items for group in item.guards.teams for team in group}
    # Once it is merged, GitHub's own conditions for merging have had their say.
    unmerged = pull.phase == "open"
    unmet = hub.unmet_checks(pull.base, pull.head) if unmerged else ()
    return Facts(
        request=request,
        pull=pull,
        diff=code.diff,
        verdicts=verdicts(desk, pull),
        by_writer=hub.can_write(request.by),
        teams=frozenset(team for team in teams if hub.in_team(request.by, team)),
        emergency_allowed=code.rules.allows_emergency(request.by),
        wants_review=unmerged and hub.wants_review(pull.number),
        # Waiting for our own apply check would be waiting for ourselves.
        unmet_checks=tuple(name for name in unmet if name != APPLY_CHECK),
    )


def candidate(desk: Desk, code: Code, record: Record, item: Item, plan: ComponentReport) -> Candidate:
    state, slot = item.component.state, record.slots[item.name]
    last = desk.keeper.last_applied([state]).get(state)
    doomed = {name for name, each in record.slots.items() if each.destroy}
    return Candidate(
        plan=plan,
        guards=item.guards,
        showings=tuple(slot.showings),
        signoffs=tuple(slot.signoffs),
        engine_named=item.component.engine is not None,
        destroy_asked=slot.destroy,
        undestroyable=code.why_not_destroyed(item.component, doomed) if slot.destroy else None,
        interrupted=record.is_interrupted(state),
        holder=item.holder,
        missing_merge=last.merge if last and not code.git.is_ancestor(last.merge, code.commit) else None,
    )
