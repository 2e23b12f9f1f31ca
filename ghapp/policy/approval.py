"""Whose approval covers which plan."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from ghapp.model.pulls import Review

_VERDICTS = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")


class Showing(Struct, frozen=True):
    """What the comment showed for one component, from `since` until the next showing."""

    digest: str | None  # None when it showed nothing that could be applied
    diff: str  # the pull request's whole diff
    since: int | None = None  # None until GitHub has taken the edit


def was_shown(showings: Sequence[Showing], at: int, digest: str | None, diff: str) -> bool:
    """Whether someone who acted at `at` had this very plan and diff in front of them.

    GitHub counts whole seconds, so an act in the same second as an edit is taken to have come first.
    """
    seen = [showing for showing in showings if showing.since is not None and showing.since < at]
    return digest is not None and bool(seen) and (seen[-1].digest, seen[-1].diff) == (digest, diff)


def standing(reviews: Iterable[Review], author: str, writers: Collection[str]) -> tuple[Review, ...]:
    """The last verdict of each person whose word counts. A dismissal never revives an earlier approval."""
    return latest(each for each in reviews if each.state in _VERDICTS and each.user != author and each.user in writers)


def latest(verdicts: Iterable[Review]) -> tuple[Review, ...]:
    return tuple({each.user: each for each in sorted(verdicts, key=lambda each: each.at)}.values())


def objectors(verdicts: Iterable[Review]) -> list[str]:
    return [review.user for review in verdicts if review.state == "CHANGES_REQUESTED"]


def approvers(verdicts: Iterable[Review], showings: Sequence[Showing], digest: str | None, diff: str) -> list[str]:
    return [
        review.user
        for review in verdicts
        if review.state == "APPROVED" and was_shown(showings, review.at, digest, diff)
    ]
