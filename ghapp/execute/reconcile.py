"""What a component on the default branch needs next, derived from what is remembered of it."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ghapp.model.report import Status

State = Literal["idle", "plan needed", "apply needed", "failed"]

FIRST_RETRY = 60  # seconds; doubles with each failure
RETRIES = 5


class History(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Code is named by `Component.fingerprint`. Times are seconds since the epoch."""

    planned: str | None = None  # the code of the last attempt to plan, failed or not
    planned_at: float = 0
    pending: bool = False  # the last good plan had changes, and no apply has followed
    failed_plans: int = 0  # in a row, of that code
    applied: str | None = None  # the code that was last applied in full
    failed_apply: bool = False

    @property
    def retry_pause(self) -> int | None:
        """The seconds from a failed plan to its retry. None when nothing failed, or the retries are used up."""
        return FIRST_RETRY << (self.failed_plans - 1) if 0 < self.failed_plans <= RETRIES else None


class Condition(Struct, frozen=True):
    name: Literal["commit_planned", "plan_recent", "apply_current", "last_run_failed", "retry_due"]
    holds: bool
    reason: str


class Verdict(Struct, frozen=True):
    state: State
    reason: str  # of the condition that decided
    conditions: tuple[Condition, ...]


def reconcile(history: History, code: str, *, every: int, now: float) -> Verdict:
    """`code` is the fingerprint at the branch's tip, and `every` the seconds for which a plan stays recent.

    A component that has used up its retries is still planned once in each `every`, so `failed` is no dead end.
    """
    planned = _commit_planned(history, code)
    recent = _plan_recent(history, every, now)
    current = _apply_current(history)
    failed = _last_run_failed(history)
    retry = _retry_due(history, now)
    rules: list[tuple[bool, State, Condition]] = [
        (not planned.holds, "plan needed", planned),
        (not recent.holds, "plan needed", recent),
        (retry.holds, "plan needed", retry),
        (failed.holds, "failed", failed),
        (not current.holds, "apply needed", current),
        (True, "idle", current),
    ]
    state, decisive = next((state, condition) for applies, state, condition in rules if applies)
    return Verdict(state, decisive.reason, (planned, recent, current, failed, retry))


def after_plan(history: History, code: str, status: Status, now: float) -> History:
    if status == "failed":
        failures = history.failed_plans + 1 if history.planned == code else 1
        return replace(history, planned=code, planned_at=now, failed_plans=failures)
    pending = status != "unchanged"
    return replace(
        history,
        planned=code,
        planned_at=now,
        pending=pending,
        failed_plans=0,
        failed_apply=history.failed_apply and pending,
    )


def after_apply(history: History, code: str, succeeded: bool, now: float) -> History:
    """An apply begins with a fresh plan, so it counts as one."""
    applied = code if succeeded else history.applied
    return History(planned=code, planned_at=now, pending=not succeeded, applied=applied, failed_apply=not succeeded)


def _commit_planned(history: History, code: str) -> Condition:
    if history.planned is None:
        return Condition("commit_planned", False, "It has never been planned.")
    if history.planned != code:
        return Condition("commit_planned", False, "Its code has changed since the last plan.")
    return Condition("commit_planned", True, "Its newest code has been planned.")


def _plan_recent(history: History, every: int, now: float) -> Condition:
    if history.planned is None or now - history.planned_at >= every:
        return Condition("plan_recent", False, "Its next scheduled plan is due.")
    return Condition("plan_recent", True, "Its last plan is recent enough.")


def _apply_current(history: History) -> Condition:
    if history.pending:
        return Condition("apply_current", False, "Its last plan has changes that have not been applied.")
    return Condition("apply_current", True, "It has no changes waiting to be applied.")


def _last_run_failed(history: History) -> Condition:
    if history.failed_plans > 1:
        return Condition("last_run_failed", True, f"Its last {history.failed_plans} plans failed.")
    if history.failed_plans:
        return Condition("last_run_failed", True, "Its last plan failed.")
    if history.failed_apply:
        return Condition("last_run_failed", True, "Its last apply failed, and an apply is never retried.")
    return Condition("last_run_failed", False, "Its last run did not fail.")


def _retry_due(history: History, now: float) -> Condition:
    if not history.failed_plans:
        return Condition("retry_due", False, "It has no failed plan to retry.")
    if history.retry_pause is None:
        return Condition("retry_due", False, f"All {RETRIES} retries failed, so it waits for its next scheduled plan.")
    if now - history.planned_at < history.retry_pause:
        return Condition("retry_due", False, "Its failed plan will be retried after a pause.")
    return Condition("retry_due", True, f"Retry {history.failed_plans} of {RETRIES} of its failed plan is due.")
