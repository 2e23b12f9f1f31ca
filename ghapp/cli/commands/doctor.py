"""`planpost doctor`: check an installation, and say how to fix what is wrong."""

from collections.abc import Callable, Iterator

import click

from ghapp.model.errors import PlanpostError
from ghapp.server.settings import load_settings, settings_file
from ghapp.server.setup import doctor
from ghapp.server.setup.app_checks import AppChecks
from ghapp.server.setup.findings import Finding, problem
from ghapp.server.setup.tools import tools

COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@click.pass_context
def command(context: click.Context) -> None:
    """Check the App's settings, GitHub, the database, the engines and the sandbox."""
    problems = 0
    for topic, findings in _examine():
        for finding in [each for each in findings if each.level != "ok"] or findings:
            level = click.style(f"{finding.level:<8}", fg=COLOURS[finding.level])
            click.echo(f"{level} {topic:<14} {finding.text}")
            if finding.remedy:
                click.echo(f"{'Fix:':>23} {finding.remedy}")
            problems += finding.level == "problem"
    click.echo(f"\n{problems or 'No'} problem{'' if problems == 1 else 's'}.")
    context.exit(1 if problems else 0)


def _examine() -> Iterator[tuple[str, list[Finding]]]:
    """One topic at a time, so that a slow answer shows which is slow."""
    try:
        settings = load_settings()
    except PlanpostError as error:
        *earlier, last = str(error).splitlines()
        remedy = f"Correct the environment or {settings_file()}. GitHub, the database and the sandbox are checked then."
        yield "Settings", [*(problem(line, "") for line in earlier), problem(last, remedy)]
    else:
        yield "Settings", list(doctor.files(settings))
        github = AppChecks(settings)
        yield "Key", list(github.key())
        if github.registered:
            for check in (github.permissions, github.events, github.installations, github.webhook, github.deliveries):
                yield check.__name__.capitalize(), _ask(check)
        yield "Database", list(doctor.database(settings))
        yield "Sandbox", list(doctor.sandbox(settings))
        yield "Tools", list(tools(settings))
    yield "Git", list(doctor.git())
    yield "Engines", list(doctor.engines())


def _ask(check: Callable[[], Iterator[Finding]]) -> list[Finding]:
    try:
        return list(check())
    except PlanpostError as error:
        return [problem(f"Not checked: {error}.", "Run this again when GitHub answers.")]
