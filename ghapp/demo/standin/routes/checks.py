"""Check runs, commit statuses and workflow runs."""

import time

from flask import Response, request

from ghapp.demo.standin.payloads import accounts, code
from ghapp.demo.standin.records import CheckRun, Json, Refusal
from ghapp.demo.standin.repository import Repository
from ghapp.demo.standin.routes.calls import body, found, hub, paged, permit, require, route

OUTPUT_BYTES = 65_535
ANNOTATIONS = 50
DESCRIPTION_LENGTH = 140
BUTTON_LENGTHS = {"label": 20, "identifier": 20, "description": 40}
CONCLUSIONS = ("action_required", "cancelled", "failure", "neutral", "success", "skipped", "timed_out")
STATES = ("error", "failure", "pending", "success")


@route("POST", "/repos/~/check-runs")
def create_check(repository: Repository) -> tuple[Json, int]:
    user = _as_bot(repository)
    sent = body("name", "head_sha")
    run = repository.start_check(_commit(repository, sent["head_sha"]), sent["name"], user)
    _update(repository, run, sent)
    repository.check_runs.append(run)
    return code.check_run(repository, run), 201


@route("PATCH", "/repos/~/check-runs/<int:id>")
def update_check(repository: Repository, id: int) -> Json:
    user = _as_bot(repository)
    run = _run(repository, id)
    if run.user != user:
        raise Refusal(403, "Invalid app_id - check run can only be modified by the GitHub App that created it.")
    _update(repository, run, body())
    return code.check_run(repository, run)


@route("GET", "/repos/~/check-runs/<int:id>")
def get_check(repository: Repository, id: int) -> Json:
    permit(repository, "read", "checks")
    return code.check_run(repository, _run(repository, id))


@route("GET", "/repos/~/commits/<path:ref>/check-runs")
def list_checks(repository: Repository, ref: str) -> Response:
    permit(repository, "read", "checks")
    sha, asked = _commit(repository, ref), request.args
    runs = [
        run
        for run in (repository.check_runs if asked.get("filter") == "all" else repository.checks(sha))
        if run.head_sha == sha
        and asked.get("check_name") in (None, run.name)
        and asked.get("status") in (None, run.status)
        and asked.get("app_id", type=int) in (None, accounts.app_id(hub(), run.user))
    ]
    runs.sort(key=lambda run: -run.id)
    return paged(runs, lambda run: code.check_run(repository, run), "check_runs")


@route("GET", "/repos/~/commits/<path:ref>/status")
def get_combined_status(repository: Repository, ref: str) -> Response:
    permit(repository, "read", "statuses")
    sha = found(repository.resolve(ref))
    statuses = list(repository.statuses.get(sha, {}).values())
    states = {status.state for status in statuses}
    url = f"{repository.api_url}/commits/{sha}"
    return paged(
        statuses,
        lambda status: code.status(repository, sha, status),
        "statuses",
        # With no statuses at all it is pending.
        state="failure" if states & {"failure", "error"} else "success" if states == {"success"} else "pending",
        sha=sha,
        repository=accounts.repository(repository),
        commit_url=url,
        url=f"{url}/status",
    )


@route("POST", "/repos/~/statuses/<sha>")
def create_status(repository: Repository, sha: str) -> tuple[Json, int]:
    user = permit(repository, "write", "statuses")
    sent = body("state")
    _insist(sent["state"] in STATES, f"{sent['state']} is not a state.")
    said = sent.get("description") or ""
    _insist(len(said) <= DESCRIPTION_LENGTH, f"description is too long (maximum is {DESCRIPTION_LENGTH} characters)")
    _insist(all(ord(each) <= 0xFFFF for each in said), "description doesn't accept 4-byte Unicode")
    status = repository.set_status(_commit(repository, sha), sent.get("context", "default"), sent["state"])
    status.description, status.target_url = sent.get("description"), sent.get("target_url")
    return code.status(repository, sha, status) | {"creator": accounts.user(hub(), user)}, 201


@route("GET", "/repos/~/actions/runs")
def list_workflow_runs(repository: Repository) -> Response:
    permit(repository, "read", "actions")
    runs = [run for run in reversed(repository.workflow_runs) if request.args.get("head_sha") in (None, run.head_sha)]
    return paged(runs, lambda run: code.workflow_run(repository, run), "workflow_runs")


def _as_bot(repository: Repository) -> str:
    user = permit(repository, "write", "checks")
    if not user.endswith("[bot]"):
        raise Refusal(403, "You must authenticate via a GitHub App.")
    return user


def _run(repository: Repository, id: int) -> CheckRun:
    return found(next((run for run in reversed(repository.check_runs) if run.id == id), None))


def _commit(repository: Repository, ref: str) -> str:
    sha = repository.resolve(ref)
    _insist(sha is not None, f"No commit found for SHA: {ref}")
    return found(sha)


def _update(repository: Repository, run: CheckRun, sent: Json) -> None:
    _check_limits(sent)
    repository.last_check_at = time.time()
    conclusion = sent.get("conclusion", run.conclusion)
    _insist(conclusion in (None, *CONCLUSIONS), f"{conclusion} is not a conclusion.")
    _insist(bool(conclusion) or sent.get("status") != "completed", '"conclusion" wasn\'t supplied.')
    for name in sent.keys() & {"name", "external_id", "details_url", "actions"}:
        setattr(run, name, sent[name])
    if output := sent.get("output"):
        run.title, run.summary, run.text = output["title"], output["summary"], output.get("text", run.text)
        run.annotations += output.get("annotations", [])
    # Asking a completed run to start again is accepted, and does nothing.
    run.status = "completed" if conclusion else sent.get("status", run.status)
    run.conclusion = conclusion
    if "conclusion" in sent:
        run.completed_at = hub().clock.now()


def _check_limits(sent: Json) -> None:
    _insist(len(sent.get("actions", ())) <= 3, "No more than 3 actions are allowed.")
    for button in sent.get("actions", ()):
        require(button, *BUTTON_LENGTHS)
        _insist(all(len(button[key]) <= most for key, most in BUTTON_LENGTHS.items()), "An action is too long.")
    if "output" not in sent:
        return
    output = sent["output"]
    require(output, "title", "summary")
    for key in ("summary", "text"):
        size = len((output.get(key) or "").encode())
        _insist(size <= OUTPUT_BYTES, f"{key} exceeds a maximum bytesize of {OUTPUT_BYTES}")
    annotations = output.get("annotations", [])
    _insist(len(annotations) <= ANNOTATIONS, f"No more than {ANNOTATIONS} annotations are allowed.")
    for each in annotations:
        require(each, "path", "start_line", "end_line", "annotation_level", "message")
        _insist(len(each["message"].encode()) <= 64 * 1024, "An annotation's message is too long.")
        _insist(len(each.get("title", "")) <= 255, "An annotation's title is too long.")
        one_line = each["start_line"] == each["end_line"]
        _insist(one_line or not each.keys() & {"start_column", "end_column"}, "Columns need a single line.")


def _insist(holds: bool, complaint: str) -> None:
    if not holds:
        raise Refusal(422, f"Invalid request.\n\n{complaint}")
