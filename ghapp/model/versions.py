"""Versions and constraints, in the engines' syntax."""

import operator
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ghapp.model.errors import PlanpostError

_VERSION = r"v?([0-9]{1,18}(?:\.[0-9]{1,18}){0,2})(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?"
_TERM = re.compile(rf"\s*(=|!=|>=|<=|>|<|~>|)\s*{_VERSION}\s*")
_ORDER = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class Term(NamedTuple):
    operator: str
    numbers: tuple[int, ...]  # as many as were written
    prerelease: str

    @property
    def release(self) -> tuple[int, ...]:
        return (*self.numbers, 0, 0)[:3]


def terms(constraint: str) -> list[Term]:
    found = []
    for text in constraint.split(","):
        if not (match := _TERM.fullmatch(text)):
            raise PlanpostError(
                f'"{constraint}" is not a version constraint. Write one like "~> 1.9" or ">= 1.6, < 2".'
            )
        found.append(Term(match[1] or "=", tuple(map(int, match[2].split("."))), match[3] or ""))
    return found


def release(version: str) -> tuple[int, ...]:
    """The three numbers of a version, for comparing and sorting."""
    return terms(version)[0].release


def satisfies(version: str, constraints: Iterable[str]) -> bool:
    """Whether every constraint holds. A prerelease is matched only by naming it."""
    (candidate,) = terms(version)
    wanted = [term for constraint in constraints for term in terms(constraint)]
    if candidate.prerelease and wanted and not any(term.operator == "=" for term in wanted):
        return False
    return all(_holds(candidate, term) for term in wanted)


def is_at_least(constraint: str, version: str) -> bool:
    """Whether it admits nothing older. One that cannot be read is left for `terms` to report."""
    try:
        return any(
            each.operator in ("=", ">=", ">", "~>") and each.release >= release(version) for each in terms(constraint)
        )
    except PlanpostError:
        return False


def is_older(wanted: Iterable[Term], version: str) -> bool:
    """Whether the terms admit only what is older than this."""
    oldest = Term("=", release(version), "")
    return any(
        each.operator in ("=", "~>", "<", "<=") and each.release <= oldest.release and not _holds(oldest, each)
        for each in wanted
    )


def nearest(versions: Iterable[str], constraints: Sequence[str]) -> str:
    """In the same minor series if there is any: the oldest that is no older than was asked, or else the newest.

    An engine cannot be trusted with a state that a newer one has written.
    """
    wanted = [term for constraint in constraints for term in terms(constraint)]
    floor = max((each.release for each in wanted if each.operator not in ("<", "<=", "!=")), default=(0, 0, 0))
    ordered = sorted(versions, key=release)
    same_series = [each for each in ordered if release(each)[:2] == floor[:2]]
    candidates = same_series or ordered
    return next((each for each in candidates if release(each) >= floor), candidates[-1])


def _holds(candidate: Term, term: Term) -> bool:
    mine, theirs = ((side.release, not side.prerelease, side.prerelease) for side in (candidate, term))
    if term.operator in ("=", "!="):
        return (mine == theirs) == (term.operator == "=")
    if term.operator == "~>":
        fixed = max(1, len(term.numbers) - 1)  # only the last number written may grow
        return mine >= theirs and candidate.release[:fixed] == term.numbers[:fixed]
    return bool(_ORDER[term.operator](mine, theirs))
