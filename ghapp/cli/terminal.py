"""Runs the lifecycle in the terminal: the same steps as for a pull request, with the user in place of the reviews."""

import dataclasses
import os
import sys
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ghapp.cli.local import Local
from ghapp.execute.steps import Send, execute
from ghapp.execute.tracing.spans import traced
from ghapp.lifecycle import queries
from ghapp.lifecycle.facts import ComponentFacts, Facts, Source
from ghapp.lifecycle.pull import BRANCH, Intent, PullState, Row
from ghapp.lifecycle.states import AtRest, Interrupted
from ghapp.lifecycle.steps import (
    Accept,
    Admit,
    Apply,
    Confirm,
    Confirmed,
    Done,
    EngineResult,
    EngineStep,
    Event,
    Finish,
    Observed,
    OutsideStep,
    Result,
    Reviewed,
    Step,
    Wake,
)
from ghapp.lifecycle.view.report import component
from ghapp.model.errors import Cancelled
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Pull
from ghapp.model.report import ComponentReport, Report
from ghapp.plan.comparison.difference import between
from ghapp.policy import gates
from ghapp.policy.gates import Request
from ghapp.reconcile.loop import Loop
from ghapp.render import text
from ghapp.store.memory import MemoryStore


class Terminal:
    """Plans these components at once. `apply` then carries out a request for some of them."""

    def __init__(
        self,
        local: Local,
        sources: Sequence[Source],
        intent: Intent,
        auto_approve: bool = False,
        readers: Sequence[Source] = (),
        looks_ahead: bool = True,
    ) -> None:
        """The `readers` are planned too if they use an output that changes."""
        self._local, self._auto_approve, self._run = local, auto_approve, local.run
        self._shown: dict[str, Row] = {}
        pull = Pull(number=BRANCH, author="", head="", base="", default_branch="")
        components = {each.component.name: ComponentFacts(source=each) for each in sources}
        rows = {
            name: Row(name=name, path=each.source.component.path, state_id=each.source.component.state, intent=intent)
            for name, each in components.items()
        }
        components |= {each.component.name: ComponentFacts(source=each, in_scope=False) for each in readers}
        facts = Facts(now=time.time(), lease="terminal", pull=pull, components=components, looks_ahead=looks_ahead)
        self._loop = Loop(self, MemoryStore(), PullState(pull=pull, kind="terminal", rows=rows), facts)
        self._advance("plan", len(sources), Observed())
        self.check_not_stopped()

    def check_not_stopped(self) -> None:
        if self._run.cancel.is_set():
            raise Cancelled

    @property
    def reports(self) -> dict[str, ComponentReport]:
        """In the order in which they run."""
        state = self._loop.state
        shown = ((row, component(state, row)) for row in state.rows.values())
        return {row.name: skipped(report, row.refusal) if row.refusal else report for row, report in shown}

    @property
    def sources(self) -> list[Source]:
        return [self._loop.facts.components[name].source for name in self._loop.state.rows]

    def refusals(self, request: Request) -> dict[str, Notice]:
        state, facts = self._loop.state, self._loop.facts
        conditions = queries.conditions(state, facts, request)
        found = ((name, queries.candidate(state, facts, state.rows[name])) for name in request.command.names)
        return {name: why for name, each in found if each.plan.digest and (why := gates.refusal(conditions, each))}

    def apply(self, request: Request, operation: str) -> None:
        if self._advance(operation, len(request.command.names), Accept(request=request)):
            self._loop.run(Finish(why=notice("stack.stopped")))

    def agrees(self, reports: Sequence[ComponentReport], question: str) -> bool | None:
        """None when there was no answer."""
        if self._auto_approve:
            return True
        color = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
        subject = "\n" + text.render(Report(components=tuple(reports)), color=color)
        answer = self._local.display.ask(subject, f"{question} Type yes to go on:", self._run.cancel)
        return None if answer is None else answer.lower() in ("yes", "y")

    def _advance(self, operation: str, count: int, event: Event) -> Step | None:
        with traced(operation, {"planpost.components": count}) as span:
            self._run = dataclasses.replace(self._run, span=span)
            return self._loop.run(event)

    # What the loop asks of its host.

    def gather(self, state: PullState) -> Facts:
        return self._loop.facts

    def reload(self, facts: Facts) -> Facts:
        return facts

    def allows(self, step: Step) -> bool:
        return not (isinstance(step, EngineStep) and self._run.cancel.is_set())

    def run(self, step: EngineStep, send: Send) -> EngineResult:
        if isinstance(step, Apply) and self._auto_approve:
            step = replace(step, earlier=None)  # any plan will do, so why it differs is not worth a second one
        result = execute(step, self._local.target(step.source), self._run, send)
        self._local.keep |= not getattr(result, "end_known", True)
        return result

    def perform(self, step: OutsideStep, state: PullState, facts: Facts) -> Iterator[Result]:
        if isinstance(step, Admit):
            yield Reviewed(state.pull, ())
        elif isinstance(step, Confirm):
            shown, fresh = step.shown, step.fresh
            question = f"{fresh.name} can now be planned. Apply this?"
            if shown.digest and shown.changes and fresh.changes:
                difference, why = between(shown.changes, fresh.changes, "approved"), fresh.divergence
                fresh = replace(fresh, difference=difference, notices=(*fresh.notices, *([why] if why else ())))
                question = f"The plan for {fresh.name} is no longer the one shown. Go ahead with this one?"
            yield Confirmed(fresh.name, bool(self.agrees([fresh], question)))
        elif isinstance(step, Wake):
            yield Done(step)

    def committed(self, state: PullState) -> None:
        for name, row in state.rows.items():
            if isinstance(row.state, AtRest | Interrupted) and self._shown.get(name) is not row:
                self._shown[name] = row
                report = component(state, row)
                self._local.display.update(skipped(report, row.refusal) if row.refusal else report)


def skipped(report: ComponentReport, reason: Notice) -> ComponentReport:
    return replace(report, status="skipped", notices=(*(each for each in report.notices if each != reason), reason))
