"""Runs a step that needs the engine. It speaks to the one writer of the state only through `send`."""

import dataclasses
from collections.abc import Callable

from ghapp.execute.applying import apply
from ghapp.execute.attempt import Attempt
from ghapp.execute.planning import plan
from ghapp.execute.target import Run, Target
from ghapp.lifecycle.steps import Apply, EngineResult, EngineStep, ForceUnlock, FreshPlan, Progressed, Stopped, Unlocked
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.report import ComponentReport

# For a fresh plan it waits for the gates, and says whether the engine may start.
Send = Callable[[FreshPlan | Progressed], bool]


def execute(step: EngineStep, target: Target, run: Run, send: Send) -> EngineResult:
    def on_update(report: ComponentReport) -> None:
        run.on_update(report)
        if report.progress:
            send(Progressed(report.name, report.progress))

    run.scratch.mkdir(parents=True, exist_ok=True)
    if isinstance(step, ForceUnlock):
        return _force_unlock(step, target, run)
    target = dataclasses.replace(target, intent=step.intent, remembered=step.remembered)
    try:
        if isinstance(step, Apply):
            pinned, followed = (
                dataclasses.replace(target, pinned=step.pinned),
                dataclasses.replace(run, on_update=on_update),
            )
            return apply(pinned, followed, lambda fresh: send(FreshPlan(fresh)), step.earlier, step.holds_own_state)
        return plan(dataclasses.replace(target, assumptions=step.assumptions), run, step.earlier)
    except Cancelled:
        return Stopped(step.name)


def _force_unlock(step: ForceUnlock, target: Target, run: Run) -> Unlocked:
    attempt = Attempt(target, run, run.span)
    try:
        with attempt.span, attempt.redacting_errors(), attempt.session(preview=False) as session:
            session.force_unlock(step.lock_id)
    except (PlanpostError, Cancelled) as error:
        return Unlocked(step, str(error) or "The run was stopped.")
    return Unlocked(step)
