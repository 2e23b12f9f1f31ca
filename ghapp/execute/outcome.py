"""One component's apply: a fresh plan, the door's last word, the engine, and what follows it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as amend

import msgspec
from msgspec.structs import replace

from ghapp.engine.session import ApplyRun, Session
from ghapp.execute.activity import Activity
from ghapp.execute.assessment import Assessment, assess, disposable_state
from ghapp.execute.attempt import Attempt
from ghapp.execute.hooks import run_hooks
from ghapp.execute.readiness import await_readiness
from ghapp.execute.target import Target
from ghapp.model.changes import Diagnostic
from ghapp.model.errors import Cancelled
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport, Status
from ghapp.plan.comparison.remainder import is_remainder

Admit = Callable[[Target, ComponentReport], Notice | None]

logger = logging.getLogger(__name__)

_ERRORED = "errored.tfstate"


@dataclass(frozen=True)
class Outcome:
    report: ComponentReport  # applied, destroyed, unchanged, failed, or skipped with the reason as its last notice
    started: bool = False  # the engine's apply was started
    end_known: bool = True
    halted: bool = False  # an after_apply hook halted here
    unsettled: bool = False  # nothing is left to change, but its waits and after_apply hooks have yet to pass
    remainder: ComponentReport | None = None  # after a failed apply: a fresh plan, made at once
    remainder_approved: bool = False  # it is only what was left of the plan that was admitted

    @property
    def clears_the_way(self) -> bool:
        return self.report.status in ("applied", "destroyed", "unchanged") and not self.halted


def skipped(report: ComponentReport, reason: Notice) -> Outcome:
    notices = (*(each for each in report.notices if each != reason), reason)
    return Outcome(replace(report, status="skipped", notices=notices))


def obstacle(attempt: Attempt, session: Session) -> Notice | None:
    """Why even an approved plan must not be applied."""
    if attempt.run.on_rescue is None and (session.root / _ERRORED).exists():
        return _left_in_place(attempt)
    return disposable_state(attempt.target, attempt.run)


def carry_out(attempt: Attempt, session: Session, fresh: Assessment) -> Outcome:
    """Never raises: from here on, the door must learn that an apply was started."""
    assert fresh.run
    report = fresh.report
    try:
        with attempt.phase("apply") as span, attempt.watching(span, report.changes) as activity:
            live = replace(report, status="applying")
            with activity.reporting(lambda progress: attempt.run.on_update(replace(live, progress=progress))):
                result = session.apply(fresh.run)
            if not result.ok:
                span.fail("The apply failed")
    except Exception as error:
        failed = replace(report, status="failed", diagnostics=attempt.explain(error))
        return Outcome(failed, started=True, end_known=False)
    done: Status = "destroyed" if attempt.target.destroying else "applied"
    report = replace(report, status=done if result.ok else "failed", progress=activity.progress())
    aftermath = _aftermath(attempt, result)
    # The checkout of an apply with an unknown end is kept, and it holds the only copy of state that was not rescued.
    temporary = attempt.run.disposable_checkout or attempt.target.checkout.is_relative_to(attempt.run.scratch)
    stranded = temporary and _left_in_place(attempt) in aftermath
    outcome = _noting(Outcome(report, started=True, end_known=result.end_known and not stranded), *aftermath)
    if not result.ok and result.end_known and result.errored_state is None:
        outcome = _with_remainder(attempt, session, fresh, outcome)
    diagnostics = tuple(dict.fromkeys((*report.diagnostics, *_redacted(attempt, session, result, activity))))
    outcome = amend(outcome, report=replace(outcome.report, diagnostics=diagnostics))
    return settle(attempt, session, outcome) if result.ok else outcome


def _aftermath(attempt: Attempt, result: ApplyRun) -> list[Notice]:
    notices = [] if result.errored_state is None else [_rescue(attempt, result.errored_state)]
    if result.lock_id:
        notices.append(notice("stack.state_locked", lock_id=result.lock_id))
    if not result.end_known:
        notices.append(notice("stack.end_unknown"))
    return notices


def _rescue(attempt: Attempt, state: bytes) -> Notice:
    if attempt.run.on_rescue is None:
        return _left_in_place(attempt)
    try:
        return attempt.run.on_rescue(attempt.target, state)
    except Exception:
        logger.exception("Could not keep the errored state of %s", attempt.target.name)
        return _left_in_place(attempt)


def _left_in_place(attempt: Attempt) -> Notice:
    target = attempt.target
    return notice("stack.errored_state", file=str(target.checkout / target.component.path / _ERRORED))


def _with_remainder(attempt: Attempt, session: Session, approved: Assessment, outcome: Outcome) -> Outcome:
    """Without a remainder the door asks for a new approval, so any failure here is safe to pass over."""
    with suppress(Exception):
        rest = assess(attempt, session)
        if rest.plan and approved.plan:
            covered = is_remainder(approved.plan, rest.plan, attempt.target.guards.volatile)
            return amend(outcome, remainder=rest.report, remainder_approved=covered)
    return outcome


def _redacted(attempt: Attempt, session: Session, result: ApplyRun, activity: Activity) -> tuple[Diagnostic, ...]:
    """The apply may have made secrets that only the new state can point out. Logs what had to wait for that."""
    if not (activity.withheld or result.diagnostics or attempt.target.guards.hooks.after_apply):
        return ()
    attempt.learn_state(result.errored_state)
    if result.errored_state is not None or attempt.learn_stored_state(session):
        attempt.log(attempt.redactor.text("\n".join(activity.withheld)))
        return attempt.diagnostics(result.diagnostics)
    # A provisioner's error quotes its command and output.
    return attempt.diagnostics(
        each | {"detail": ""} if "provisioner" in each["summary"] else each for each in result.diagnostics
    )


def settle(attempt: Attempt, session: Session, outcome: Outcome) -> Outcome:
    """Waits, then runs the after_apply hooks.

    An unchanged component comes through here too: nothing records that these passed, so each apply checks again.
    """
    target, report = attempt.target, outcome.report
    if target.destroying:
        return outcome
    failed = amend(outcome, unsettled=True, report=replace(report, status="failed"))
    try:
        if late := await_readiness(attempt, session):
            return _noting(failed, late)
        if not target.guards.hooks.after_apply:
            return outcome
        outputs = session.outputs()
        attempt.redactor.learn_outputs(outputs)
        hooked = run_hooks(attempt, session, "after_apply", msgspec.json.encode(outputs), changed=outcome.started)
    except Cancelled:
        return _noting(failed, notice("stack.unsettled"))
    except Exception as error:
        diagnostics = (*report.diagnostics, *attempt.explain(error))
        return _noting(amend(failed, report=replace(failed.report, diagnostics=diagnostics)), notice("stack.unsettled"))
    if hooked.ending == "halted":
        return _noting(amend(outcome, halted=True, unsettled=True), *hooked.notices)
    return _noting(failed if hooked.ending == "failed" else outcome, *hooked.notices)


def _noting(outcome: Outcome, *notices: Notice) -> Outcome:
    return amend(outcome, report=replace(outcome.report, notices=(*outcome.report.notices, *notices)))
