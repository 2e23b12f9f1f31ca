"""Why the default branch's plan has changes, and whether they may be applied unasked."""

from typing import Literal

from msgspec import Struct

from ghapp.model.changes import DESTRUCTIVE
from ghapp.model.guards import Guards
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport

# `outside`: the code was applied, and the world has moved since. `unapplied`: the code is ahead of the state.
Cause = Literal["outside", "unapplied", "both"]


class Finding(Struct, frozen=True):
    cause: Cause
    drifted: tuple[str, ...]  # planned changes to resources that the engine found altered or gone

    @property
    def notice(self) -> Notice:
        return notice("stack.drift", cause=self.cause, drifted=list(self.drifted))


def explain(report: ComponentReport, code: str, applied: str | None) -> Finding | None:
    """`code` is the fingerprint that was planned and `applied` the one last applied in full, if that is known."""
    if report.status != "changes" or report.changes is None:
        return None
    altered = {each.address for each in report.changes.drift}
    drifted = tuple(dict.fromkeys(each.address for each in report.changes.resources if each.address in altered))
    if code == applied:
        return Finding("outside", drifted)
    if not drifted:
        return Finding("unapplied", drifted)
    only_drift = all(each.address in altered for each in report.changes.resources)
    return Finding("outside" if only_drift else "both", drifted)


def heal_refusal(report: ComponentReport, guards: Guards, code: str, applied: str | None) -> Notice | None:
    """Ask again of the fresh plan, in `admit`: that is the one that gets applied."""
    changes = report.changes
    if not guards.heal:
        why = "off"
    elif code != applied:
        why = "unapplied"
    elif changes is None or report.digest is None or changes.omitted:
        why = "unplanned"
    elif report.new:
        why = "stateless"
    elif report.destroy or any(each.action in DESTRUCTIVE for each in changes.resources):
        why = "destructive"
    elif report.excesses:
        why = "limits"
    else:
        return None
    return notice("stack.not_healed", why=why)
