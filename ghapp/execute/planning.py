"""One component's preview."""

from msgspec.structs import replace

from ghapp.engine.processes.capacity import slot
from ghapp.execute.assessment import Assessment, assess_with_hooks, compared
from ghapp.execute.attempt import Attempt
from ghapp.execute.target import Run, Target
from ghapp.lifecycle.steps import PlanEnded
from ghapp.model.errors import Cancelled
from ghapp.model.notice import notice
from ghapp.model.report import ComponentReport


def plan(target: Target, run: Run, earlier: ComponentReport | None = None) -> PlanEnded:
    """A failure is its report; only `Cancelled` is raised."""
    attempt = Attempt(target, run, run.span)
    try:
        found = compared(_preview(attempt), earlier)
    except Cancelled:
        attempt.span.end()
        raise
    if not found.lacks:
        return PlanEnded(attempt.conclude(found.report))
    # Whether that is a failure depends on its upstreams' plans, so the trace and the log do not call it one.
    timed = attempt.conclude(attempt.report("waiting"))
    return PlanEnded(replace(found.report, timings=timed.timings), found.lacks)


def _preview(attempt: Attempt) -> Assessment:
    target, run = attempt.target, attempt.run
    if target.component.problem:
        return Assessment(attempt.report("failed", notices=(target.component.problem,)))
    if unclear := sorted({each.reading.upstream for each in target.assumptions if not each.is_usable}):
        return Assessment(attempt.report("waiting", notices=(notice("stack.waiting", upstream=unclear),)))
    with slot(run.scratch, cancel=run.cancel):
        run.on_update(attempt.report("planning"))
        try:
            with attempt.session(preview=True) as session:
                return assess_with_hooks(attempt, session)
        except Cancelled:
            raise
        except Exception as error:
            return Assessment(attempt.report("failed", diagnostics=attempt.explain(error)))
