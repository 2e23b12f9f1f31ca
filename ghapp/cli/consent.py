"""The user's word on an apply or a destroy: given once for the preview, and again for any plan that differs."""

import os
import shlex
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

import click
from msgspec.structs import replace

from ghapp.cli.local import Local
from ghapp.cli.printing import show
from ghapp.cli.selection import Command
from ghapp.execute.applying import apply_all
from ghapp.execute.outcome import skipped
from ghapp.execute.target import Target
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport, Report
from ghapp.plan.comparison.difference import between, volatile_candidates
from ghapp.policy.protection import not_allowed
from ghapp.render import text

# Skipped for these reasons, a component leaves the exit status at 0.
_HARMLESS = ("stack.deferred", "stack.only_by_destroy", "stack.nothing_to_destroy")


def consent_options(command: Command) -> Command:
    options: Iterable[Callable[[Command], Command]] = (
        click.option("--allow-limits", is_flag=True, help="Go ahead although `limits` are exceeded."),
        click.option("--allow", metavar="ADDRESS", multiple=True, help="Let this protected resource go. Repeatable."),
        click.option("--auto-approve", is_flag=True, help="Do not ask. Protection and limits still hold."),
    )
    for option in options:
        command = option(command)
    return command


@dataclass
class Consent:
    local: Local
    previews: Mapping[str, ComponentReport]
    auto_approve: bool
    allow: Sequence[str]
    allow_limits: bool
    _one_question: threading.Lock = field(default_factory=threading.Lock)

    def refusals(self, targets: Iterable[Target]) -> dict[str, Notice]:
        return {each.name: refusal for each in targets if (refusal := self._refusal(self.previews[each.name]))}

    def call_off(self, refusals: Mapping[str, Notice], stoppers: Iterable[str]) -> list[ComponentReport]:
        """What can be seen to stop a run stops it before anything has changed."""
        others = notice("stack.called_off", by=list(stoppers))
        return [
            skipped(report, refusals.get(name, others)).report if report.status in ("changes", "waiting") else report
            for name, report in self.previews.items()
        ]

    def carry_out(
        self, targets: Sequence[Target], question: str, *, continue_on_error: bool = False
    ) -> list[ComponentReport]:
        """Returns a result for every preview. One that is not among the targets stands as it is."""
        previews = list(self.previews.values())
        if any(self.previews[target.name].status == "changes" for target in targets):
            self._confirm(previews, question)
        outcomes = apply_all(targets, self.local.run, self._admit, continue_on_error=continue_on_error)
        self.local.keep = not all(outcome.end_known for outcome in outcomes)
        results = {outcome.report.name: outcome.report for outcome in outcomes}
        return [results.get(report.name, report) for report in previews]

    def _confirm(self, previews: Sequence[ComponentReport], question: str) -> None:
        if self.auto_approve:
            return
        answer = self._ask(previews, question)
        if answer is None:
            raise PlanpostError("There was no answer, so nothing was changed. In a script, give --auto-approve.")
        if not answer:
            raise PlanpostError("The answer was not yes, so nothing was changed.")

    def _ask(self, reports: Sequence[ComponentReport], question: str) -> bool | None:
        color = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
        subject = "\n" + text.render(Report(components=tuple(reports)), color=color)
        with self._one_question:
            answer = self.local.display.ask(subject, f"{question} Type yes to go on:", self.local.run.cancel)
        if self.local.run.cancel.is_set():
            raise Cancelled
        return None if answer is None else answer.lower() in ("yes", "y")

    def _refusal(self, plan: ComponentReport) -> Notice | None:
        if plan.status != "changes":
            return None
        if missing := not_allowed(plan.protected, self.allow):
            return notice("stack.needs_allow", options=[f"--allow {shlex.quote(each.address)}" for each in missing])
        return notice("stack.needs_allow_limits") if plan.excesses and not self.allow_limits else None

    def _admit(self, target: Target, fresh: ComponentReport) -> Notice | None:
        shown = self.previews[target.name]
        if refusal := self._refusal(fresh):
            return refusal
        if self.auto_approve or fresh.digest == shown.digest:
            return None
        volatile: Sequence[str] = ()
        question = f"{target.name} can now be planned. Apply this?"
        if shown.digest and shown.changes and fresh.changes:
            volatile = volatile_candidates(shown.changes, fresh.changes)
            fresh = replace(fresh, difference=between(shown.changes, fresh.changes, "approved"))
            question = f"The plan for {target.name} is no longer the one shown. Go ahead with this one?"
        return None if self._ask([fresh], question) else notice("stack.not_confirmed", volatile=list(volatile))


def finish(results: Sequence[ComponentReport], format: str) -> NoReturn:
    show(Report(components=tuple(results)), format)
    refused = any(each.status == "skipped" and each.notices[-1].code not in _HARMLESS for each in results)
    raise SystemExit(int(refused or any(each.status in ("failed", "waiting") for each in results)))
