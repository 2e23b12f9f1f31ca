"""Tells the runner how it went: outputs, the step summary and annotations."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ghapp.action.job import Job
from ghapp.model.report import Report
from ghapp.render import json as json_report
from ghapp.render import markdown, notices
from ghapp.render.checks import annotations

STEP_SUMMARY_BYTES = 1_000_000  # the runner drops one over 1 MiB
ERRORS_SHOWN = 10  # for each step

_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


@contextmanager
def plain_log() -> Iterator[None]:
    """Within this, nothing that an engine prints is taken for a command to the runner."""
    token = secrets.token_hex()
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"::{token}::", flush=True)


def error_line(message: str, **properties: object) -> str:
    listed = ",".join(f"{name}={str(value).translate(_PROPERTY)}" for name, value in properties.items())
    return f"::error {listed}::{message.translate(_MESSAGE)}"


def error_lines(report: Report) -> list[str]:
    lines = []
    for component in report.components:
        located = [
            error_line(each.message, file=each.path, line=each.start_line, endLine=each.end_line, title=each.title)
            for each in annotations(Report(components=(component,)))
        ]
        lines += located
        if component.status == "failed" and not located:
            errors = [f"{each.summary}\n{each.detail}" for each in component.diagnostics if each.severity == "error"]
            said = errors or [notices.text(each) for each in component.notices] or ["It failed."]
            lines.append(error_line(said[0].strip()[:10_000], title=component.name))
    return list(dict.fromkeys(lines))[:ERRORS_SHOWN]


def describe(job: Job, report: Report) -> dict[str, object]:
    """Writes the report out, and gives the outputs that tell of it."""
    path = job.directory / "report.json"
    path.write_text(json_report.render(report), "utf-8")
    _append(job, "GITHUB_STEP_SUMMARY", markdown.render(report, STEP_SUMMARY_BYTES))
    components = report.components
    changes = [each.changes for each in components if each.changes]
    return {
        "has-changes": any(not each.no_changes for each in changes) or any(c.status == "waiting" for c in components),
        "has-protected": any(each.protected for each in components),
        **{name: sum(getattr(each.counts, name) for each in changes) for name in ("add", "change", "destroy")},
        "matrix": [{"name": each.name, "path": each.path, "status": each.status} for each in components],
        "report": str(path),
    }


def set_outputs(job: Job, outputs: dict[str, object]) -> None:
    lines = (f"{name}={value if isinstance(value, str) else json.dumps(value)}\n" for name, value in outputs.items())
    _append(job, "GITHUB_OUTPUT", "".join(lines))


def _append(job: Job, variable: str, text: str) -> None:
    with Path(job.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)
