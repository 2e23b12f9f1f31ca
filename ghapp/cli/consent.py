"""The user's word on an apply or a destroy, and how the command then ends."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NoReturn

import click

from ghapp.cli.printing import show
from ghapp.cli.selection import Command
from ghapp.cli.terminal import Terminal, skipped
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport, Report
from ghapp.policy import commands
from ghapp.policy.gates import Request

Reports = Mapping[str, ComponentReport]

# Skipped for these reasons, a component leaves the exit status at 0.
_HARMLESS = frozenset({"stack.deferred", "stack.only_by_destroy", "stack.nothing_to_destroy"})


def consent_options(command: Command) -> Command:
    options: Iterable[Callable[[Command], Command]] = (
        click.option("--allow-limits", is_flag=True, help="Go ahead although `limits` are exceeded."),
        click.option("--allow", metavar="ADDRESS", multiple=True, help="Let this protected resource go. Repeatable."),
        click.option("--auto-approve", is_flag=True, help="Do not ask. Protection and limits still hold."),
    )
    for option in options:
        command = option(command)
    return command


def request_for(
    names: Iterable[str], allow: Sequence[str], allow_limits: bool, continue_on_error: bool = False
) -> Request:
    command = commands.Command(verb="apply", names=tuple(names), allow=tuple(allow), allow_limits=allow_limits)
    return Request(
        authority="terminal", by="", at=int(time.time()), command=command, continue_on_error=continue_on_error
    )


def call_off(previews: Reports, refusals: Mapping[str, Notice], stoppers: Iterable[str]) -> list[ComponentReport]:
    """What can be seen to stop a run stops it before anything has changed."""
    others = notice("stack.called_off", by=list(stoppers))
    return [
        skipped(report, refusals.get(name, others)) if report.status in ("changes", "waiting") else report
        for name, report in previews.items()
    ]


def carry_out(
    terminal: Terminal, previews: Reports, request: Request, operation: str, question: str
) -> list[ComponentReport]:
    """Gives a result for every preview. One that the request does not name stands as it is."""
    names = set(request.command.names)
    if any(previews[name].status == "changes" for name in names):
        answer = terminal.agrees(list(previews.values()), question)
        terminal.check_not_stopped()
        if answer is None:
            raise PlanpostError("There was no answer, so nothing was changed. In a script, give --auto-approve.")
        if not answer:
            raise PlanpostError("The answer was not yes, so nothing was changed.")
    terminal.apply(request, operation)
    return [report if name in names else previews[name] for name, report in terminal.reports.items()]


def finish(results: Sequence[ComponentReport], format: str) -> NoReturn:
    show(Report(components=tuple(results)), format)
    refused = any(each.status == "skipped" and _HARMLESS.isdisjoint(n.code for n in each.notices) for each in results)
    raise SystemExit(int(refused or any(each.status in ("failed", "waiting") for each in results)))
