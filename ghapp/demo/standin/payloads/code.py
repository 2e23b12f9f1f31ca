"""Commits, and the checks on them."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote

from ghapp.demo.standin.clock import iso
from ghapp.demo.standin.gitstore import Commit, Entry, email
from ghapp.demo.standin.payloads import accounts
from ghapp.demo.standin.payloads.accounts import app, node, user
from ghapp.demo.standin.records import CheckRun, Json, Status, WorkflowRun

if TYPE_CHECKING:
    from ghapp.demo.standin.repository import Repository


def simple_commit(commit: Commit) -> Json:
    return {
        "id": commit.sha,
        "tree_id": commit.tree,
        "message": commit.message,
        "timestamp": iso(commit.time),
        **{role: {"name": commit.author, "email": email(commit.author)} for role in ("author", "committer")},
    }


def commit(repository: Repository, commit: Commit) -> Json:
    api, roles = repository.api_url, ("author", "committer")
    return {
        "sha": commit.sha,
        "node_id": f"C_{commit.sha}",
        "url": f"{api}/commits/{commit.sha}",
        "html_url": f"{repository.url}/commit/{commit.sha}",
        "comments_url": f"{api}/commits/{commit.sha}/comments",
        "parents": [{"sha": sha, "url": f"{api}/commits/{sha}"} for sha in commit.parents],
        "commit": {
            "url": f"{api}/git/commits/{commit.sha}",
            "message": commit.message,
            "comment_count": 0,
            "tree": {"sha": commit.tree, "url": f"{api}/git/trees/{commit.tree}"},
            **{
                role: {"name": commit.author, "email": email(commit.author), "date": iso(commit.time)} for role in roles
            },
        },
        **{role: user(repository.hub, commit.author) for role in roles},
    }


def _pulls(repository: Repository, sha: str) -> list[Json]:
    """GitHub lists only open pull requests, and none from a fork."""
    repo = {"id": repository.id, "url": repository.api_url, "name": repository.name}
    return [
        {
            "id": repository.hub.id_of(f"pull {pull.id}"),
            "number": pull.number,
            "url": f"{repository.api_url}/pulls/{pull.number}",
            "head": {"ref": pull.branch, "sha": pull.head, "repo": repo},
            "base": {"ref": pull.base, "sha": pull.base_sha, "repo": repo},
        }
        for pull in repository.pulls
        if (pull.head, pull.state, pull.head_repository) == (sha, "open", repository)
    ]


def check_run(repository: Repository, run: CheckRun) -> Json:
    url = f"{repository.api_url}/check-runs/{run.id}"
    return {
        **node("CR", run.id),
        "name": run.name,
        "head_sha": run.head_sha,
        "external_id": run.external_id,
        "url": url,
        "html_url": f"{repository.url}/runs/{run.id}",
        "details_url": run.details_url or repository.hub.url,
        "status": run.status,
        "conclusion": run.conclusion,
        "started_at": iso(run.started_at),
        "completed_at": iso(run.completed_at),
        "output": {
            "title": run.title,
            "summary": run.summary,
            "text": run.text,
            "annotations_count": len(run.annotations),
            "annotations_url": f"{url}/annotations",
        },
        "check_suite": {"id": run.suite_id},
        "app": app(repository.hub, run.user),
        "pull_requests": _pulls(repository, run.head_sha),
    }


def check_suite(repository: Repository, run: CheckRun) -> Json:
    url, pulls = f"{repository.api_url}/check-suites/{run.suite_id}", _pulls(repository, run.head_sha)
    return {
        **node("CS", run.suite_id),
        "head_branch": pulls[0]["head"]["ref"] if pulls else None,
        "head_sha": run.head_sha,
        "head_commit": simple_commit(repository.git.show(run.head_sha)),
        "status": "queued",
        "conclusion": None,
        "before": None,
        "after": run.head_sha,
        "url": url,
        "check_runs_url": f"{url}/check-runs",
        "latest_check_runs_count": sum(each.user == run.user for each in repository.checks(run.head_sha)),
        "pull_requests": pulls,
        "app": app(repository.hub, run.user),
        **dict.fromkeys(("created_at", "updated_at"), iso(run.started_at)),
    }


def status(repository: Repository, sha: str, status: Status) -> Json:
    return {
        **node("SC", status.id),
        "context": status.context,
        "state": status.state,
        "url": f"{repository.api_url}/statuses/{sha}",
        "description": status.description,
        "target_url": status.target_url,
        "avatar_url": None,
        **dict.fromkeys(("created_at", "updated_at"), iso(status.created_at)),
    }


def workflow_run(repository: Repository, run: WorkflowRun) -> Json:
    url, links = f"{repository.api_url}/actions/runs/{run.id}", "jobs logs check_suite artifacts cancel rerun workflow"
    return {
        **node("WFR", run.id),
        "path": run.path,
        "workflow_id": repository.hub.id_of(f"workflow {repository.id} {run.path}"),
        "head_sha": run.head_sha,
        "status": "completed" if run.conclusion else "in_progress",
        "conclusion": run.conclusion,
        "event": "pull_request",
        "display_title": run.path,
        "run_number": 1,
        "pull_requests": _pulls(repository, run.head_sha),
        "url": url,
        "html_url": f"{repository.url}/actions/runs/{run.id}",
        **{f"{name}_url": f"{url}/{name}" for name in links.split()},
        **dict.fromkeys(("head_branch", "head_commit")),
        **dict.fromkeys(("repository", "head_repository"), accounts.repository(repository)),
        **dict.fromkeys(("created_at", "updated_at"), iso(run.created_at)),
    }


def changed_file(repository: Repository, head: str, entry: Entry, additions: int, deletions: int) -> Json:
    path = quote(entry.path)
    return {
        "sha": entry.blob,
        "filename": entry.path,
        "status": entry.status,
        "additions": additions,
        "deletions": deletions,
        "changes": additions + deletions,
        "blob_url": f"{repository.url}/blob/{head}/{path}",
        "raw_url": f"{repository.url}/raw/{head}/{path}",
        "contents_url": f"{repository.api_url}/contents/{path}?ref={head}",
    }
