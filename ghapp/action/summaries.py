"""Posts a summary of plans that the workflow made itself."""

import logging
from hashlib import sha256
from pathlib import Path
from threading import Event
from typing import cast, get_args

from msgspec.structs import replace

from ghapp.action.job import Job
from ghapp.execute.plan_files.report import report_for
from ghapp.github.api import outlasting_outages
from ghapp.github.publisher import wrong_login
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import notice
from ghapp.model.report import COMMENT_BYTES, Report
from ghapp.model.settings import Values
from ghapp.render import markdown

log = logging.getLogger(__name__)


def summarise(job: Job, stop: Event) -> Report:
    values, config = job.input("values").lower() or ("public" if job.public else "private"), job.input("config")
    if values not in get_args(Values):
        raise PlanpostError(f"The input `values` is {values!r}. It must be committed, public, private or all.")
    if config and not Path(config).is_dir():
        raise PlanpostError(f"The input `config` is {config!r}, which is not a directory.")
    report = report_for(
        job.lines("plans"),
        values=cast(Values, values),
        protect=job.lines("protect"),
        config=Path(config) if config else None,
    )
    head = job.payload.get("pull_request", {}).get("head", {}).get("sha")
    report = replace(report, commit=head, url=job.url)
    if job.read_only:
        return replace(report, alerts=(notice("action.not_posted"),))
    if number := job.number:
        outlasting_outages(lambda: _post(job, number, report), cancel=stop)
    return report


def _post(job: Job, number: int, report: Report) -> None:
    github = job.github()
    if report.commit not in (None, github.pull(number).head):
        log.info("The pull request has moved on, so its comment is left to the later run.")
        return
    marker = f"<!-- planpost:plans {_identity(job)} -->\n"
    body = (marker + markdown.render(report, COMMENT_BYTES - len(marker))).strip()
    ours = (each for each in github.comments(number) if each.author == job.login and each.body.startswith(marker))
    if (earlier := next(ours, None)) is None:
        if (author := github.comment(number, body).author) != job.login:
            raise wrong_login(author)
    elif earlier.body != body:
        github.edit_comment(earlier.id, body)


def _identity(job: Job) -> str:
    """The same in every run of this step, and in no other step, job or leg of a matrix."""
    place = (job.environ.get("GITHUB_WORKFLOW"), job.environ.get("GITHUB_JOB"), job.input("name"), job.lines("plans"))
    return sha256(repr(place).encode()).hexdigest()[:16]
