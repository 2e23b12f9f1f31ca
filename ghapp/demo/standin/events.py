"""The webhook that each happening fires."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ghapp.demo.standin.deliveries import Delivery
from ghapp.demo.standin.gitstore import Commit, email
from ghapp.demo.standin.payloads import accounts, code, conversation
from ghapp.demo.standin.records import ACTIONS_BOT, CheckRun, Comment, Json, Review

if TYPE_CHECKING:
    from ghapp.demo.standin.access import Installation
    from ghapp.demo.standin.hub import StandIn
    from ghapp.demo.standin.issue import Issue
    from ghapp.demo.standin.pull import Pull
    from ghapp.demo.standin.repository import Repository

NO_COMMIT = "0" * 40


def _fire(repository: Repository, event: str, sender: str, payload: Json, *, for_app: bool = True) -> None:
    if sender == ACTIONS_BOT:
        return
    hub, installed = repository.hub, repository.installation
    payload |= {"repository": accounts.repository(repository), "sender": accounts.user(hub, sender)}
    if installed:
        payload["installation"] = accounts.node("Installation", installed.id)
    # An App that may write checks gets their events without subscribing.
    subscribed = installed is not None and (
        event in installed.events or (event.startswith("check_") and installed.permissions.get("checks") == "write")
    )
    active = installed is not None and not installed.suspended
    hub.deliveries.add(Delivery(event=event, payload=payload), subscribed=subscribed and active and for_app)


def pull_request(pull: Pull, action: str, sender: str, **details: object) -> None:
    pull.repository.supersede_workflow_checks(pull.head)
    payload = {"action": action, "number": pull.number, "pull_request": conversation.full_pull(pull), **details}
    _fire(pull.repository, "pull_request", sender, payload)


def review(pull: Pull, review: Review, action: str, sender: str) -> None:
    shown = conversation.review(pull, review) | {"state": review.state.lower()}
    payload = {"action": action, "review": shown, "pull_request": conversation.pull(pull)}
    _fire(pull.repository, "pull_request_review", sender, payload)


def issue_comment(issue: Issue, comment: Comment, action: str, sender: str) -> None:
    payload: Json = {
        "action": action,
        "issue": conversation.issue(issue),
        "comment": conversation.comment(issue, comment),
    }
    if action == "edited":
        payload["changes"] = {"body": {"from": comment.earlier[-1]}}
    _fire(issue.repository, "issue_comment", sender, payload)


def push(
    repository: Repository, branch: str, before: str | None, after: str | None, commits: list[Commit], sender: str
) -> None:
    def shown(commit: Commit) -> Json:
        return code.simple_commit(commit) | {"distinct": True, "url": f"{repository.url}/commit/{commit.sha}"}

    payload = {
        "ref": f"refs/heads/{branch}",
        "before": before or NO_COMMIT,
        "after": after or NO_COMMIT,
        "created": before is None,
        "deleted": after is None,
        "forced": bool(before and after) and not any(before in commit.parents for commit in commits),
        "base_ref": None,
        "compare": f"{repository.url}/compare/{before or NO_COMMIT}...{after or NO_COMMIT}",
        "commits": [shown(commit) for commit in commits],
        "head_commit": shown(commits[-1] if commits else repository.git.show(after)) if after else None,
        "pusher": {"name": sender, "email": email(sender)},
    }
    _fire(repository, "push", sender, payload)


def check_run(repository: Repository, run: CheckRun, sender: str) -> None:
    shown = code.check_run(repository, run) | {"check_suite": code.check_suite(repository, run)}
    payload = {"action": "rerequested", "check_run": shown}
    _fire(repository, "check_run", sender, payload, for_app=run.user == repository.hub.bot)


def check_suite(repository: Repository, run: CheckRun, sender: str) -> None:
    suite = code.check_suite(repository, run)
    del suite["app"]["events"]  # optional here, and its schema predates `merge_group`
    payload = {"action": "rerequested", "check_suite": suite}
    _fire(repository, "check_suite", sender, payload, for_app=run.user == repository.hub.bot)


def merge_group(pull: Pull, branch: str, base: str, head: str, sender: str) -> None:
    group = {
        "head_sha": head,
        "head_ref": f"refs/heads/{branch}",
        "base_sha": base,
        "base_ref": f"refs/heads/{pull.target}",
        "head_commit": code.simple_commit(pull.repository.git.show(head)),
    }
    _fire(pull.repository, "merge_group", sender, {"action": "checks_requested", "merge_group": group})


def installation(hub: StandIn, installation: Installation, action: str) -> None:
    keys = ("id", "node_id", "name", "full_name", "private")
    repositories = map(accounts.repository, installation.repositories)
    payload = {
        "action": action,
        "installation": accounts.installation(hub, installation),
        "repositories": [{key: repository[key] for key in keys} for repository in repositories],
        "sender": accounts.user(hub, "admin"),
    }
    hub.deliveries.add(Delivery(event="installation", payload=payload), subscribed=True)


def ping(hub: StandIn) -> None:
    payload = {"zen": "Practicality beats purity.", "hook_id": hub.id_of("hook")}
    hub.deliveries.add(Delivery(event="ping", payload=payload), subscribed=True)
