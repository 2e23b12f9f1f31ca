"""Previews many components at once."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from ghapp.engine.processes.capacity import slot
from ghapp.execute.assessment import Assessment, assess_with_hooks
from ghapp.execute.attempt import Attempt
from ghapp.execute.target import Run, Target
from ghapp.execute.tracing.spans import Span, traced
from ghapp.execute.waiting import settled
from ghapp.model.errors import Cancelled
from ghapp.model.report import ComponentReport


def plan_all(targets: Iterable[Target], run: Run) -> list[ComponentReport]:
    """One report for each target, in their order. A component's failure is its report; only `Cancelled` is raised."""
    targets = list(targets)
    run.scratch.mkdir(parents=True, exist_ok=True)
    planned: dict[str, Future[ComponentReport]] = {target.name: Future() for target in targets}
    with traced("plan", {"planpost.components": len(targets)}) as span, ThreadPoolExecutor(len(targets) or 1) as pool:
        reports = [pool.submit(_plan, target, run, span, planned) for target in targets]
        return [report.result() for report in reports]


def _plan(target: Target, run: Run, parent: Span, planned: Mapping[str, Future[ComponentReport]]) -> ComponentReport:
    attempt = Attempt(target, run, parent)
    try:
        found = _preview(attempt)
    except BaseException as error:
        planned[target.name].set_exception(error)
        attempt.span.end()
        raise
    planned[target.name].set_result(found.report)
    # Only the upstreams' own plans can show whether they will supply what is missing.
    upstreams = {
        name: planned[name].result() for name in target.component.depends_on if found.lacks and name in planned
    }
    report = attempt.conclude(settled(target, found.report, found.lacks, upstreams))
    run.on_update(report)
    return report


def _preview(attempt: Attempt) -> Assessment:
    target, run = attempt.target, attempt.run
    if target.component.problem:
        return Assessment(attempt.report("failed", notices=(target.component.problem,)))
    with slot(id(run), cancel=run.cancel):
        run.on_update(attempt.report("planning"))
        try:
            with attempt.session(preview=True) as session:
                found = assess_with_hooks(attempt, session)
        except Cancelled:
            raise
        except Exception as error:
            return Assessment(attempt.report("failed", diagnostics=attempt.explain(error)))
    return Assessment(found.report, lacks=found.lacks)  # without the plan, which may be large
