"""One component's apply: a fresh plan, the gates' last word, the engine, and what follows it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from ghapp.engine.backends.state import BackendSettings
from ghapp.engine.processes.capacity import slot
from ghapp.engine.session import ApplyRun, PlanRun, Session
from ghapp.execute.activity import Activity
from ghapp.execute.assessment import Assessment, assess, assess_with_hooks, compared
from ghapp.execute.attempt import Attempt
from ghapp.execute.divergence import plan_afresh
from ghapp.execute.hooks import run_hooks
from ghapp.execute.readiness import await_readiness
from ghapp.execute.state.evacuation import with_state_moved_out
from ghapp.execute.target import Run, Target
from ghapp.lifecycle.steps import ApplyEnded
from ghapp.model.changes import Diagnostic
from ghapp.model.errors import Cancelled
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport, Status

Admit = Callable[[ComponentReport], bool]

logger = logging.getLogger(__name__)

_ERRORED = "errored.tfstate"


def apply(
    target: Target, run: Run, admit: Admit, approved: ComponentReport | None = None, holds_own_state: bool = False
) -> ApplyEnded:
    """`admit` gets the fresh plan, if it has changes, just before the engine would apply it.

    Raises Cancelled if it says no, or the run is stopped first. Nothing has then been changed.
    """
    attempt = Attempt(target, run, run.span)
    try:
        if target.component.problem:
            ended = ApplyEnded(attempt.report("failed", notices=(target.component.problem,)))
        else:
            with slot(run.scratch, applying=True, cancel=run.cancel):
                run.on_update(attempt.report("planning"))
                work = partial(_plan_and_apply, attempt, admit, approved)
                ended = with_state_moved_out(attempt, work) if holds_own_state else work(None)
    except Cancelled:
        attempt.conclude(attempt.report("skipped"))
        raise
    return replace(ended, report=attempt.conclude(ended.report))


def _plan_and_apply(
    attempt: Attempt, admit: Admit, approved: ComponentReport | None, backend: BackendSettings | None
) -> ApplyEnded:
    with _closing_quietly() as opened:
        try:
            session = opened.enter_context(attempt.session(preview=False, backend=backend))
            fresh = plan_afresh(attempt, session, approved)
        except Cancelled:
            raise
        except Exception as error:
            return ApplyEnded(attempt.report("failed", diagnostics=attempt.explain(error)))
        if fresh.report.status == "failed":
            return ApplyEnded(fresh.report, fresh.lacks)
        if fresh.report.status == "unchanged":
            return _await_ready(attempt, session, ApplyEnded(fresh.report), changed=False)
        unpushed = attempt.run.on_rescue is None and (session.root / _ERRORED).exists()
        if refusal := _left_in_place(attempt) if unpushed else fresh.report.obstacle:
            return ApplyEnded(fresh.report, refusal=refusal)
        if attempt.run.cancel.is_set() or not admit(fresh.report):
            raise Cancelled
        return _run_engine(attempt, session, fresh)


@contextmanager
def _closing_quietly() -> Iterator[ExitStack]:
    """A failure to tidy up must not cost an apply its outcome."""
    opened = ExitStack()
    try:
        yield opened
    finally:
        try:
            opened.close()
        except OSError:
            logger.exception("Could not tidy up after the engine")


def _run_engine(attempt: Attempt, session: Session, fresh: Assessment) -> ApplyEnded:
    """Never raises: from here on, how it ended must be reported."""
    assert fresh.run
    report = replace(fresh.report, divergence=None)
    try:
        with attempt.phase("apply") as span, attempt.watching(span, report.changes) as activity:
            live = replace(report, status="applying")
            with activity.reporting(lambda progress: attempt.run.on_update(replace(live, progress=progress))):
                result = session.apply(fresh.run)
                if result.was_stale and (again := _still_covered(attempt, session, fresh)):
                    result = session.apply(again)
            if not result.ok:
                span.fail("The apply failed")
    except Exception as error:
        return ApplyEnded(replace(report, status="failed", diagnostics=attempt.explain(error)), end_known=False)
    done: Status = "destroyed" if attempt.target.destroying else "applied"
    ended = _aftermath(
        attempt, replace(report, status=done if result.ok else "failed", progress=activity.progress()), result
    )
    if result.hook_failed and not attempt.target.destroying:
        ended = replace(ended, unready=True)
    elif not result.ok and result.end_known and result.errored_state is None:
        ended = _with_remainder(attempt, session, fresh, ended)
    diagnostics = tuple(dict.fromkeys((*report.diagnostics, *_redacted(attempt, session, result, activity))))
    ended = replace(ended, report=replace(ended.report, diagnostics=diagnostics))
    return _await_ready(attempt, session, ended, changed=True) if result.ok else ended


def _still_covered(attempt: Attempt, session: Session, admitted: Assessment) -> PlanRun | None:
    """Whoever had the state's lock has written the state, so the plan must be made again."""
    with suppress(Exception):
        again = compared(assess_with_hooks(attempt, session), admitted.report)
        return again.run if again.report.refines else None
    return None


def _aftermath(attempt: Attempt, report: ComponentReport, result: ApplyRun) -> ApplyEnded:
    rescue = None if result.errored_state is None else _rescue(attempt, result.errored_state)
    # The checkout of an apply with an unknown end is kept, and it holds the only copy of state that was not rescued.
    temporary = attempt.run.disposable_checkout or attempt.target.checkout.is_relative_to(attempt.run.scratch)
    stranded = temporary and rescue == _left_in_place(attempt)
    said = (
        rescue,
        notice("stack.state_locked", lock_id=result.lock_id) if result.lock_id else None,
        None if result.end_known else notice("stack.end_unknown"),
    )
    return _noting(ApplyEnded(report, end_known=result.end_known and not stranded, rescue=rescue), *filter(None, said))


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


def _with_remainder(attempt: Attempt, session: Session, approved: Assessment, outcome: ApplyEnded) -> ApplyEnded:
    """Without a remainder a new approval is asked for, so any failure here is safe to pass over."""
    with suppress(Exception):
        rest = assess(attempt, session)
        if rest.comparable and approved.comparable:
            covered = rest.comparable.refines(approved.comparable.terms(), own_failure=True)
            return replace(outcome, left=rest.report, left_approved=covered)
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


def _await_ready(attempt: Attempt, session: Session, outcome: ApplyEnded, changed: bool) -> ApplyEnded:
    """Waits, then runs the after_apply hooks.

    An unchanged component comes through here too: nothing records that these passed, so each apply checks again.
    """
    target, report = attempt.target, outcome.report
    if target.destroying:
        return outcome
    failed = replace(outcome, unready=True, report=replace(report, status="failed"))
    try:
        if not (changed or any(each.code == "stack.excluded" for each in report.notices)):
            session.repeat_hooks()
        if late := await_readiness(attempt, session):
            return _noting(failed, late)
        if not target.guards.hooks.after_apply:
            return outcome
        outputs = session.outputs()
        attempt.redactor.learn_outputs(outputs)
        hooked = run_hooks(attempt, session, "after_apply", msgspec.json.encode(outputs), changed=changed)
    except Cancelled:
        return _noting(failed, notice("stack.unsettled"))
    except Exception as error:
        diagnostics = (*report.diagnostics, *attempt.explain(error))
        return _noting(
            replace(failed, report=replace(failed.report, diagnostics=diagnostics)), notice("stack.unsettled")
        )
    if hooked.ending == "halted":
        return _noting(replace(outcome, halt=hooked.notices[0].facts["output"], unready=True), *hooked.notices)
    return _noting(failed if hooked.ending == "failed" else outcome, *hooked.notices)


def _noting(outcome: ApplyEnded, *notices: Notice) -> ApplyEnded:
    return replace(outcome, report=replace(outcome.report, notices=(*outcome.report.notices, *notices)))
