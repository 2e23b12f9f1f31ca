"""Carries out steps against GitHub and the workspace. Each kind of subject adds how it gathers and publishes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from ghapp.execute.steps import Send
from ghapp.github.api import Unavailable
from ghapp.github.checks import put_check
from ghapp.lifecycle import queries
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.steps import (
    Admit,
    Done,
    EngineResult,
    EngineStep,
    Event,
    Observed,
    OutsideStep,
    Plan,
    Publish,
    Result,
    Reviewed,
    Step,
    Wake,
)
from ghapp.lifecycle.view.checks import checks
from ghapp.lifecycle.view.report import report
from ghapp.model.notice import Notice
from ghapp.policy.commands import Command
from ghapp.reconcile.code import Code
from ghapp.reconcile.context import JobContext
from ghapp.reconcile.loop import Loop
from ghapp.reconcile.scope import Scope
from ghapp.render import checks as check_runs
from ghapp.store.protocol import RecordStore


class GitHubHost(ABC):
    def __init__(self, context: JobContext) -> None:
        self.context = context
        self.code: Code | None = None  # as last gathered
        self.listed: dict[str, tuple[str, ...] | Notice] = {}

    def gather(self, state: PullState) -> Facts:
        """Reads again once the backends of the roots that it concerns have listed their workspaces."""
        may_ask = "plan" in self.context.credentials and self.may_run_code(state)
        self.listed = dict(self.listed if may_ask else state.workspaces)
        while True:
            facts = self.read(state)
            words = [
                name for each in facts.commands if isinstance(each.command, Command) for name in each.command.names
            ]
            sources = Scope(self.context, self.code, state, facts).unlisted(words) if may_ask and self.code else []
            if not sources:
                return facts
            self.listed = self.listed | self.context.workspace.workspaces(sources)
            self.context.workspace.tidy()

    def may_run_code(self, state: PullState) -> bool:
        return True

    @abstractmethod
    def read(self, state: PullState) -> Facts: ...

    @abstractmethod
    def publish(self, step: Publish, state: PullState, facts: Facts) -> Iterator[Result]: ...

    def reconcile(self, state: PullState, store: RecordStore | None = None) -> tuple[Loop, Step | None]:
        """The loop as it ended, and the step at which it had to stop."""
        loop = Loop(self, store or self.context.store, state, self.gather(state))
        return loop, self.resume(loop, Observed())

    def resume(self, loop: Loop, event: Event) -> Step | None:
        try:
            return loop.run(event)
        finally:
            self.context.workspace.tidy()

    def reload(self, facts: Facts) -> Facts:
        records, code = self.context.store.records(), self.code
        if code is None:
            return replace(facts, records=records)
        named = {
            commit for each in records.values() for commit in (each.merge, each.hold and each.hold.merge) if commit
        }
        contains = code.git.ancestors(named, code.commit)
        lost = named - contains - code.git.ancestors(named - contains, code.tip)
        return replace(
            facts, records=records, contains=frozenset({*contains, code.branch_commit}), lost=frozenset(lost)
        )

    def allows(self, step: Step) -> bool:
        workspace = self.context.workspace
        stop = workspace.stop_planning if isinstance(step, Plan) else workspace.stop_applying
        if isinstance(step, EngineStep) and stop.is_set():
            return False
        if isinstance(step, Publish) and step.progress and not self.shows_progress():
            return False
        return not step.needs or not self.context.credentials.isdisjoint(step.needs)

    def shows_progress(self) -> bool:
        return self.context.github.api.budget.allows("progress")

    def run(self, step: EngineStep, send: Send) -> EngineResult:
        return self.context.workspace.run(step, send)

    def committed(self, state: PullState) -> None:
        if state.asked is None and not queries.is_running(state):
            self.context.workspace.tidy()

    def perform(self, step: OutsideStep, state: PullState, facts: Facts) -> Iterator[Result]:
        store = self.context.store
        if isinstance(step, Admit):
            seen = Reviewed(state.pull, state.verdicts)
            # A request that has begun goes on through an outage, on the reviews that were last read.
            with suppress(*(() if step.first else (Unavailable,))):
                seen = self.review(step, state)
            yield seen
        elif isinstance(step, Publish):
            yield from self.publish(step, state, facts)
            yield Done(step)
        elif isinstance(step, Wake):
            sharing = store.neighbours(state.number, step.states) if step.states else ()
            for number in sorted(step.numbers.union(each.number for each in sharing)):
                store.wake(number)
            yield Done(step)

    def review(self, step: Admit, state: PullState) -> Reviewed:
        return Reviewed(state.pull, ())

    def put_checks(self, state: PullState, facts: Facts) -> Iterator[Result]:
        """No check concludes while steps are running, so that whoever sees one finish finds the comment true."""
        live, whole = state.asked is not None or queries.is_running(state), report(state)
        for verdict in checks(state, facts):
            if not (live and verdict.conclusion):
                yield from put_check(self.context.checks, state, verdict, check_runs.render(verdict, whole))
