"""Applies and destroys many components, each as soon as those before it are done."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from dataclasses import replace as amend

from ghapp.engine.processes.capacity import slot
from ghapp.execute.assessment import assess_with_hooks
from ghapp.execute.attempt import Attempt
from ghapp.execute.order import predecessors
from ghapp.execute.outcome import Admit, Outcome, carry_out, obstacle, settle, skipped
from ghapp.execute.target import Run, Target
from ghapp.execute.tracing.spans import Span, traced
from ghapp.execute.waiting import settled
from ghapp.model.errors import Cancelled
from ghapp.model.notice import Notice, notice

logger = logging.getLogger(__name__)

__all__ = ["Outcome", "apply_all", "unlock_state"]


def apply_all(
    targets: Iterable[Target],
    run: Run,
    admit: Admit,
    *,
    continue_on_error: bool = False,
    on_outcome: Callable[[Target, Outcome], None] = lambda target, outcome: None,
) -> list[Outcome]:
    """One outcome for each target, in the order in which they run.

    `admit` gets each fresh plan that has changes, just before the engine applies it, and refuses with a notice.
    A failure, refusal or halt skips dependants and later stages. Among destroys it skips all the rest or, with
    `continue_on_error`, only what lies beneath it. An exception from a callback is raised once all have ended.
    """
    by_name = {target.name: target for target in targets}
    order = predecessors(list(by_name.values()), continue_on_error=continue_on_error)
    run.scratch.mkdir(parents=True, exist_ok=True)
    operation = "destroy" if by_name and all(target.destroying for target in by_name.values()) else "apply"
    outcomes: dict[str, Future[Outcome]] = {}
    with traced(operation, {"planpost.components": len(order)}) as span, ThreadPoolExecutor(len(order) or 1) as pool:
        turns = _Turns(run, admit, on_outcome, span)
        for name, earlier in order.items():
            outcomes[name] = pool.submit(turns.take, by_name[name], {each: outcomes[each] for each in earlier})
        return [outcome.result() for outcome in outcomes.values()]


@dataclass(frozen=True)
class _Turns:
    run: Run
    admit: Admit
    on_outcome: Callable[[Target, Outcome], None]
    span: Span

    def take(self, target: Target, pending: Mapping[str, Future[Outcome]]) -> Outcome:
        earlier = {name: outcome.result() for name, outcome in pending.items()}
        attempt = Attempt(target, self.run, self.span)
        if reason := _held_back(earlier):
            outcome = skipped(attempt.report("skipped"), reason)
        elif target.component.problem:
            outcome = Outcome(attempt.report("failed", notices=(target.component.problem,)))
        elif target.destroying and not target.guards.destroy:
            outcome = skipped(attempt.report("skipped"), notice("stack.indestructible", name=target.name))
        else:
            outcome = self._in_a_slot(attempt, earlier)
        outcome = amend(outcome, report=attempt.conclude(outcome.report))
        self.on_outcome(target, outcome)
        self.run.on_update(outcome.report)
        return outcome

    def _in_a_slot(self, attempt: Attempt, earlier: Mapping[str, Outcome]) -> Outcome:
        try:
            with slot(id(self.run), applying=True, cancel=self.run.cancel):
                self.run.on_update(attempt.report("planning"))
                return self._apply(attempt, earlier)
        except Cancelled:
            return skipped(attempt.report("skipped"), notice("stack.stopped"))

    def _apply(self, attempt: Attempt, earlier: Mapping[str, Outcome]) -> Outcome:
        target = attempt.target
        with _closing_quietly() as opened:
            try:
                session = opened.enter_context(attempt.session(preview=False))
                fresh = assess_with_hooks(attempt, session)
            except Cancelled:
                raise
            except Exception as error:
                return Outcome(attempt.report("failed", diagnostics=attempt.explain(error)))
            report = settled(target, fresh.report, fresh.lacks, {name: each.report for name, each in earlier.items()})
            if report.status == "waiting":
                return skipped(report, report.notices[-1])
            if report.status == "failed":
                return Outcome(report)
            if report.status == "unchanged":
                return settle(attempt, session, Outcome(report))
            if self.run.cancel.is_set():
                raise Cancelled
            if refusal := obstacle(attempt, session) or self.admit(target, report):
                return skipped(report, refusal)
            return carry_out(attempt, session, fresh)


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


def _held_back(earlier: Mapping[str, Outcome]) -> Notice | None:
    """Names the cause, rather than the neighbour that was itself held back by it."""
    blocking = {name: outcome for name, outcome in earlier.items() if not outcome.clears_the_way}
    causes: list[Notice] = []
    for name, outcome in blocking.items():
        last = outcome.report.notices[-1] if outcome.report.notices else None
        if last and outcome.halted:
            causes.append(notice("stack.deferred", by=name, **last.facts))
        elif last and last.code in ("stack.deferred", "stack.held_back", "stack.stopped"):
            causes.append(last)
        else:
            causes.append(notice("stack.held_back", by=name, failed=outcome.report.status == "failed"))
    return min(causes, key=lambda cause: cause.code == "stack.deferred", default=None)


def unlock_state(target: Target, run: Run, lock_id: str) -> None:
    run.scratch.mkdir(parents=True, exist_ok=True)
    attempt = Attempt(target, run, Span())
    with attempt.redacting_errors(), attempt.session(preview=False) as session:
        session.force_unlock(lock_id)
