"""Decides, executes and evolves until nothing is left to do. It is the one writer of its pull request's state."""

import logging
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from itertools import chain, repeat
from queue import Empty, SimpleQueue
from typing import Protocol

from msgspec.structs import replace

from ghapp.execute.steps import Send
from ghapp.lifecycle.decide import decide
from ghapp.lifecycle.evolve import evolve
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.states import Applying, Queued
from ghapp.lifecycle.steps import (
    EngineResult,
    EngineStep,
    Event,
    FreshPlan,
    Gather,
    Observed,
    OutsideStep,
    Progressed,
    Publish,
    Result,
    Step,
    Stopped,
)
from ghapp.model.errors import Overtaken
from ghapp.store.protocol import Conflict, RecordStore

log = logging.getLogger(__name__)

# Seconds between edits while a run is live. GitHub allows an installation 500 writes an hour, so they thin out.
PAUSES = (2, 3, 5, 10, 15, 30, 30, 30, 60)
MOST_STEPS = 10_000  # at once. Each has a thread, and waits there for the engine's slots


class Host(Protocol):
    """Everything outside the lifecycle."""

    def gather(self, state: PullState) -> Facts: ...

    def reload(self, facts: Facts) -> Facts:
        """With the records as they are now."""

    def allows(self, step: Step) -> bool:
        """Whether this job has the step's credentials, and has not been told to stop."""

    def run(self, step: EngineStep, send: Send) -> EngineResult:
        """Called on a thread of its own."""

    def perform(self, step: OutsideStep, state: PullState, facts: Facts) -> Iterable[Result]: ...

    def committed(self, state: PullState) -> None:
        """Hears of each new state."""


class Loop:
    def __init__(self, host: Host, store: RecordStore, state: PullState, facts: Facts) -> None:
        self.state, self.facts = state, facts
        self._host, self._store = host, store
        self._inbox: SimpleQueue[tuple[EngineResult, Future[bool] | None] | Future[EngineResult]] = SimpleQueue()
        self._running: dict[Future[EngineResult], EngineStep] = {}
        self._asking: dict[str, Future[bool]] = {}  # workers that wait to be allowed to apply
        self._fault: BaseException | None = None

    def run(self, *events: Event) -> Step | None:
        """Gives the step at which it had to stop, if there is one."""
        with ThreadPoolExecutor(MOST_STEPS, "step") as pool:
            try:
                self.commit(*events)
                while True:
                    if stopped_at := self._advance(pool):
                        return stopped_at
                    if not self._running:
                        return None
                    self._follow(pool)
            finally:
                self._let_go()

    def _advance(self, pool: ThreadPoolExecutor) -> Step | None:
        """Takes steps until only a running one's result can lead to more."""
        while steps := decide(self.state, self.facts):
            allowed = [
                step for step in steps if self._host.allows(step) and not (self._fault and isinstance(step, EngineStep))
            ]
            if self._fault and not self._running:
                break
            if not allowed:
                return None if self._running else steps[0]
            self.commit(*allowed)
            for step in allowed:
                if isinstance(step, EngineStep):
                    future = pool.submit(copy_context().run, self._host.run, step, self._send)
                    self._running[future] = step
                    future.add_done_callback(self._inbox.put)
                elif isinstance(step, OutsideStep):
                    self._perform(step)
            if self._running and not self._asking:
                break
        if self._fault and not self._running:
            raise self._fault
        return None

    def _follow(self, pool: ThreadPoolExecutor) -> None:
        """Takes results until no step is running, and shows the progress meanwhile."""
        pauses, shown = chain(PAUSES, repeat(PAUSES[-1])), self.state
        due = time.monotonic() + max(
            next(pauses), self._show(Publish(progress=True, only_checks=True, needs=("comment",)))
        )
        while self._running:
            self.commit(*self._results(max(0, due - time.monotonic())))
            if not self._running and self.state.asked is None:
                return
            self._advance(pool)
            if self._running and time.monotonic() >= due:
                wait = self._show(Publish(progress=True, needs=("comment",))) if self.state is not shown else 0
                due, shown = time.monotonic() + max(next(pauses), wait), self.state

    def _results(self, timeout: float) -> Iterator[EngineResult]:
        with suppress(Empty):
            while True:
                item, timeout = self._inbox.get(timeout=timeout), 0
                if isinstance(item, Future):
                    step, fault = self._running.pop(item), item.exception()
                    self._fault = self._fault or fault
                    yield Stopped(step.name) if fault else item.result()
                    continue
                if isinstance(item[0], FreshPlan) and item[1]:
                    self._asking[item[0].report.name] = item[1]
                yield item[0]

    def _send(self, message: FreshPlan | Progressed) -> bool:
        answer = Future[bool]() if isinstance(message, FreshPlan) else None
        self._inbox.put((message, answer))
        return answer is None or answer.result()

    def _show(self, step: Publish) -> float:
        """A failing GitHub must not stop the engine. Gives the seconds for which it wants to be left alone."""
        try:
            if self.state.kind == "pull" and self._host.allows(step):
                self.take(step)
        except Overtaken:
            raise
        except Exception as error:
            log.warning("A progress update failed: %s", error)
            return float(getattr(error, "retry_after", 0))
        return 0

    def take(self, step: OutsideStep) -> None:
        self.commit(step)
        self._perform(step)

    def _perform(self, step: OutsideStep) -> None:
        if isinstance(step, Gather):
            self.facts = self._host.gather(self.state)
            self.commit(Observed())
            return
        for result in self._host.perform(step, self.state, self.facts):
            self.commit(result)

    def commit(self, *events: Event) -> None:
        """If another job has changed a record first, the same events are simply evolved again."""
        while events:
            state, facts, audit = self.state, replace(self.facts, now=time.time()), []
            for event in events:
                change = evolve(state, facts, event)
                state, facts = change.state, change.facts
                audit += change.audit
            try:
                self._store.save(state, facts.records, audit)
            except Conflict:
                self.facts = self._host.reload(self.facts)
                continue
            self.state, self.facts = state, facts
            for name in [name for name in self._asking if not isinstance(state.rows[name].state, Queued)]:
                self._asking.pop(name).set_result(isinstance(state.rows[name].state, Applying))
            self._host.committed(state)
            return

    def _let_go(self) -> None:
        """After a fault of our own, nothing more may begin. Whatever has begun is waited for."""
        while self._running:
            while self._asking:
                self._asking.popitem()[1].set_result(False)
            list(self._results(0.1))
