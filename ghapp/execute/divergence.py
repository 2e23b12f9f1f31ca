"""Finds out why a fresh plan is not the approved one, since each cause has its own remedy."""

import time
from dataclasses import replace as amend

from msgspec.structs import replace

from ghapp.engine.session import Session
from ghapp.execute.assessment import Assessment, assess_with_hooks, compared
from ghapp.execute.attempt import Attempt
from ghapp.model.changes import Changes
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport
from ghapp.plan.comparison.difference import by_credentials, decides_access, volatile_candidates


def plan_afresh(attempt: Attempt, session: Session, approved: ComponentReport | None) -> Assessment:
    """The plan to apply. If it is not the approved one, its report says why, which may take a second plan."""
    first = compared(assess_with_hooks(attempt, session), approved)
    if not (approved and approved.changes and first.report.changes and _differs(approved, first.report)):
        return first
    if paths := by_credentials(approved.changes, first.report.changes):
        return _because(first, notice("plan.differs_by_credentials", paths=list(paths)))
    time.sleep(1)  # the engine's clock has whole seconds
    second = compared(assess_with_hooks(attempt, session), approved)
    if not (second.report.changes and _differs(approved, second.report)):
        return second
    if second.report.digest == first.report.digest:
        # Both were made in one checkout, so they cannot show whether its path is the cause.
        uses_path = any("abspath(" in text or "path.cwd" in text for text in attempt.target.committed())
        return _because(second, notice("plan.differs_by_change", uses_path=uses_path))
    return _because(second, _every_plan(first.report.changes, second.report.changes))


def _differs(approved: ComponentReport, fresh: ComponentReport) -> bool:
    return fresh.status == "changes" and approved.digest not in (None, fresh.refines)


def _every_plan(first: Changes, second: Changes) -> Notice:
    entries = volatile_candidates(first, second)
    access = list(filter(decides_access, entries))
    return notice("plan.differs_every_plan", volatile=[each for each in entries if each not in access], access=access)


def _because(fresh: Assessment, cause: Notice) -> Assessment:
    return amend(fresh, report=replace(fresh.report, divergence=cause))
