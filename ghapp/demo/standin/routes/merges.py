"""Merging, as the branch's rules allow it."""

from uuid import uuid4

from ghapp.demo.standin import rules
from ghapp.demo.standin.gitstore import Conflict
from ghapp.demo.standin.pull import Pull
from ghapp.demo.standin.records import Json, Refusal
from ghapp.demo.standin.repository import Repository
from ghapp.demo.standin.routes.calls import body, found, permit, route
from ghapp.demo.standin.routes.pulls import find_pull


@route("PUT", "/repos/~/pulls/<int:number>/merge")
def merge_pull(repository: Repository, number: int) -> Json:
    user, pull = permit(repository, "write", "contents"), find_pull(repository, number)
    if pull.stack:
        raise Refusal(405, "A stacked pull request must be merged asynchronously")
    return {"sha": _merge(pull, user, body()), "merged": True, "message": "Pull Request successfully merged"}


@route("PUT", "/repos/~/pulls/<int:number>/merge-async")
def merge_pull_later(repository: Repository, number: int) -> tuple[Json, int]:
    """The rules are asked only afterwards."""
    user, pull, sent = permit(repository, "write", "contents"), find_pull(repository, number), body()
    try:
        pull.merge_result = {"status": "merged", "details": {"message": "Merged", "sha": _merge(pull, user, sent)}}
    except Refusal as refusal:
        pull.merge_result = {"status": "failed", "details": {"message": refusal.message}}
    asked = {
        "merge_method": sent.get("merge_method", "merge"),
        "merge_action": "default",
        "expected_head_sha": pull.head,
    }
    return {"status": "pending", "details": {"message": "Merge request enqueued.", "uuid": str(uuid4()), **asked}}, 202


@route("GET", "/repos/~/pulls/<int:number>/merge-async/<uuid>")
def get_merge_result(repository: Repository, number: int, uuid: str) -> Json:
    permit(repository, "read", "contents")
    return found(find_pull(repository, number).merge_result)


def check_ready(pull: Pull, head: str | None) -> None:
    if head not in (None, pull.head):
        raise Refusal(409, "Head branch was modified. Review and try the merge again.")
    if pull.state != "open" or any(rules.mergeable_state(each) not in ("clean", "unstable") for each in pull.landing):
        raise Refusal(405, "Pull Request is not mergeable")


def _merge(pull: Pull, user: str, sent: Json) -> str:
    check_ready(pull, sent.get("sha"))
    method = sent.get("merge_method", "merge")
    if rules.has_queue(pull):
        raise Refusal(405, "Repository rule violations found\n\nChanges must be made through the merge queue")
    if method not in rules.merge_methods(pull):
        raise Refusal(405, f"Repository rule violations found\n\nThe method {method} is not allowed")
    try:
        return pull.merge(user, method)
    except Conflict as error:
        raise Refusal(405, "This branch can't be rebased") from error
