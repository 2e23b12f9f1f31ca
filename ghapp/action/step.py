"""The Action's one step: from the event to an exit status."""

import logging
from threading import Event

from ghapp.action import outputs
from ghapp.action.job import Job
from ghapp.action.runner import Result, Runner, stopped_waiting
from ghapp.action.summaries import summarise
from ghapp.github.api import Unavailable
from ghapp.github.publisher import is_tampering
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.policy.commands import parse

log = logging.getLogger(__name__)


def run(job: Job, stop: Event) -> int:
    with outputs.plain_log():
        try:
            result = _dispatch(job, stop)
        except Cancelled:
            result = Result(error="The run was cancelled.")
        except Unavailable as error:
            result = Result(error=stopped_waiting(error))
        except PlanpostError as error:
            result = Result(error=str(error))
    apply_needed = result.wants_apply and job.may_start_apply_job
    described = outputs.describe(job, result.report) if result.report else {}
    outputs.set_outputs(job, {"apply-needed": apply_needed, **described})
    errors = [outputs.error_line(_with_remedy(result.error), title="Planpost")] if result.error else []
    errors += outputs.error_lines(result.report) if result.report else []
    for line in errors:
        print(line, flush=True)
    # A failed job would skip the apply job, which has the other components to apply and the command to answer.
    return int(bool(errors) and not apply_needed)


def _with_remedy(error: str) -> str:
    unpermitted = "not accessible by integration" in error
    return f"{error}. Compare the workflow's `permissions` with the example's." if unpermitted else error


def _dispatch(job: Job, stop: Event) -> Result:
    if job.input("plans"):
        return Result(summarise(job, stop))
    runner = Runner(job, stop)
    match job.event, job.number:
        case "issue_comment", number if number is None or not _needs_a_look(job):
            log.info("This comment is not a command on a pull request.")
            return Result()
        case _, int(number):
            return runner.pull(number)
        case "merge_group", _:
            return runner.merge_group()
        case "schedule" | "workflow_dispatch", _:
            return runner.drift()
    raise PlanpostError(
        f"Planpost has nothing to do on {job.event}. "
        "Run it on pull_request, pull_request_target, pull_request_review, issue_comment, merge_group or schedule."
    )


def _needs_a_look(job: Job) -> bool:
    comment = job.payload["comment"]
    if job.payload["action"] != "created":
        return is_tampering(job.payload)
    return comment["user"]["type"] != "Bot" and parse(comment["body"]) is not None
