"""Whose approval covers which plan."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ghapp.model.pulls import Review

REFINEMENTS_KEPT = 3
_VERDICTS = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")


class Showing(Struct, frozen=True, omit_defaults=True):
    """What the comment showed for one component, from `since` until the next showing."""

    digest: str | None  # None when it showed nothing that could be applied
    diff: str | None  # the code under review; None while the comment was not as Planpost wrote it
    since: int = 0
    unprotected: tuple[str, ...] = ()  # the blocks that it said lose `prevent_destroy`
    refinements: tuple[str, ...] = ()  # the digests of later plans that only do the same, or less

    def covers(self, digest: str | None) -> bool:
        return digest is not None and digest in (self.digest, *self.refinements)


def shown_at(showings: Sequence[Showing], at: int) -> Showing:
    """GitHub counts whole seconds, so an act in the same second as an edit is taken to have come first."""
    return next((each for each in reversed(showings) if each.since < at), Showing(None, None))


def was_shown(showings: Sequence[Showing], at: int, digest: str | None, diff: str) -> bool:
    """Whether someone who acted at `at` had this very plan and diff in front of them."""
    seen = shown_at(showings, at)
    return seen.covers(digest) and seen.diff == diff


def used_up(showings: Sequence[Showing], applied: str | None, left: str | None) -> tuple[Showing, ...]:
    """An apply uses up every approval so far, except that those of its own plan pass to what it has `left`."""
    return tuple(replace(each, digest=left if each.covers(applied) else None, refinements=()) for each in showings)


def refined(showings: Sequence[Showing], shown: str | None, later: str | None) -> tuple[Showing, ...]:
    return tuple(
        replace(each, refinements=(*each.refinements[-REFINEMENTS_KEPT:], later))
        if later and each.covers(shown) and not each.covers(later)
        else each
        for each in showings
    )


def standing(reviews: Iterable[Review], author: str, writers: Collection[str]) -> tuple[Review, ...]:
    """The last verdict of each person whose word counts. A dismissal never revives an earlier approval."""
    return latest(each for each in reviews if each.state in _VERDICTS and each.user != author and each.user in writers)


def latest(verdicts: Iterable[Review]) -> tuple[Review, ...]:
    return tuple({each.user: each for each in sorted(verdicts, key=lambda each: each.at)}.values())


def objectors(verdicts: Iterable[Review]) -> list[str]:
    return [review.user for review in verdicts if review.state == "CHANGES_REQUESTED"]


def approvals(
    verdicts: Iterable[Review], diff: str, diffs: Mapping[str, str], proposers: Collection[str]
) -> list[Review]:
    """The approvals of this diff, by people who did not propose it. `diffs` has the diff of each head."""
    return [
        review
        for review in verdicts
        if review.state == "APPROVED" and review.user not in proposers
        if review.commit is None or diffs.get(review.commit) == diff
    ]
