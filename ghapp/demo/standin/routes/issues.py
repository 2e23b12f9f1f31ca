"""Issues, and the comments, reactions and labels that they share with pull requests."""

import time
from collections.abc import Iterable
from datetime import datetime
from typing import TypeVar

from flask import Response, request

from ghapp.demo.standin.issue import Issue, checked_body
from ghapp.demo.standin.payloads import conversation
from ghapp.demo.standin.records import Comment, Json, NotFound, Reaction, Refusal
from ghapp.demo.standin.repository import Repository
from ghapp.demo.standin.routes.calls import body, found, hub, paged, permit, route

AnyIssue = TypeVar("AnyIssue", bound=Issue)
Dated = TypeVar("Dated", bound=Issue | Comment)
EITHER = ("issues", "pull_requests")


def in_state(issues: Iterable[AnyIssue]) -> list[AnyIssue]:
    return [issue for issue in issues if request.args.get("state", "open") in ("all", issue.state)]


def in_order(items: Iterable[Dated], direction: str) -> list[Dated]:
    by_update = request.args.get("sort") == "updated"
    return sorted(
        items,
        key=lambda item: (item.updated_at if by_update else item.created_at, item.id),
        reverse=request.args.get("direction", direction) == "desc",
    )


def _recent(items: Iterable[Dated]) -> list[Dated]:
    since = request.args.get("since", type=datetime.fromisoformat)
    return [item for item in items if since is None or item.updated_at >= since.timestamp()]


def _issue(repository: Repository, number: int, level: str) -> tuple[Issue, str]:
    permit(repository, "read", *EITHER)
    issue = found(repository.numbered.get(number))
    return issue, permit(repository, level, *(EITHER if level == "read" else [issue.permission]))


def _comment(repository: Repository, id: int, level: str) -> tuple[Issue, Comment, str]:
    permit(repository, "read", *EITHER)
    for issue in repository.numbered.values():
        for comment in issue.comments:
            if comment.id == id:
                return issue, comment, _issue(repository, issue.number, level)[1]
    raise NotFound


@route("GET", "/repos/~/issues")
def list_issues(repository: Repository) -> Response:
    permit(repository, "read", "issues")
    labels = set(filter(None, request.args.get("labels", "").split(",")))
    issues = [
        issue
        for issue in _recent(in_state(repository.numbered.values()))
        if labels <= set(issue.labels) and request.args.get("creator") in (None, issue.author)
    ]
    as_of = time.time() - hub().issue_list_lag

    def as_listed(issue: Issue) -> Json:
        return conversation.issue(issue) | {"body": [body for at, body in issue.bodies if at <= as_of][-1]}

    return paged(in_order((each for each in issues if each.bodies[0][0] <= as_of), "desc"), as_listed)


@route("POST", "/repos/~/issues")
def create_issue(repository: Repository) -> tuple[Json, int]:
    user = permit(repository, "write", "issues")
    sent = _checked(body("title"))
    issue = repository.open_issue(user, sent["title"], sent.get("body"))
    issue.labels = sent.get("labels", [])
    return conversation.issue(issue), 201


@route("GET", "/repos/~/issues/<int:number>")
def get_issue(repository: Repository, number: int) -> Json:
    return conversation.issue(_issue(repository, number, "read")[0])


@route("PATCH", "/repos/~/issues/<int:number>")
def edit_issue(repository: Repository, number: int) -> Json:
    issue, user = _issue(repository, number, "write")
    sent = _checked(body())
    if sent.get("state", issue.state) != issue.state:
        (issue.close if sent["state"] == "closed" else issue.reopen)(user)
    issue.edit(sent.get("body", issue.body), user=user)
    for name in sent.keys() & {"title", "labels", "state_reason"}:
        setattr(issue, name, sent[name])
    issue.touch(user)
    return conversation.issue(issue)


def _checked(sent: Json) -> Json:
    if sent.get("body"):
        checked_body(sent["body"])
    if len(sent.get("title", "")) > 256:
        raise Refusal(422, "Validation Failed: title is too long (maximum is 256 characters)")
    if any(len(label) > 50 for label in sent.get("labels", ())):
        raise Refusal(422, "Validation Failed: a label's name is too long (maximum is 50 characters)")
    return sent


@route("POST", "/repos/~/issues/<int:number>/labels")
def add_labels(repository: Repository, number: int) -> list[Json]:
    issue, user = _issue(repository, number, "write")
    issue.labels = list(dict.fromkeys(issue.labels + _checked(body("labels"))["labels"]))
    issue.touch(user)
    return conversation.labels(issue)


@route("DELETE", "/repos/~/issues/<int:number>/labels/<path:label>")
def remove_label(repository: Repository, number: int, label: str) -> list[Json]:
    issue, user = _issue(repository, number, "write")
    if label not in issue.labels:
        raise Refusal(404, "Label does not exist")
    issue.labels.remove(label)
    issue.touch(user)
    return conversation.labels(issue)


@route("GET", "/repos/~/issues/comments")
def list_repository_comments(repository: Repository) -> Response:
    permit(repository, "read", *EITHER)
    issues = repository.numbered.values()
    home = {comment.id: issue for issue in issues for comment in issue.comments}
    comments = _recent(comment for issue in issues for comment in issue.comments)
    ordered = in_order(comments, "desc") if "sort" in request.args else sorted(comments, key=lambda each: each.id)
    return paged(ordered, lambda comment: conversation.comment(home[comment.id], comment))


@route("GET", "/repos/~/issues/<int:number>/comments")
def list_comments(repository: Repository, number: int) -> Response:
    issue, _ = _issue(repository, number, "read")
    return paged(_recent(issue.comments), lambda comment: conversation.comment(issue, comment))


@route("POST", "/repos/~/issues/<int:number>/comments")
def create_comment(repository: Repository, number: int) -> tuple[Json, int]:
    issue, user = _issue(repository, number, "write")
    return conversation.comment(issue, issue.comment(user, body("body")["body"])), 201


@route("GET", "/repos/~/issues/comments/<int:id>")
def get_comment(repository: Repository, id: int) -> Json:
    issue, comment, _ = _comment(repository, id, "read")
    return conversation.comment(issue, comment)


@route("PATCH", "/repos/~/issues/comments/<int:id>")
def edit_comment(repository: Repository, id: int) -> Json:
    issue, comment, user = _comment(repository, id, "write")
    issue.edit_comment(comment, body("body")["body"], user=user)
    return conversation.comment(issue, comment)


@route("DELETE", "/repos/~/issues/comments/<int:id>")
def delete_comment(repository: Repository, id: int) -> tuple[str, int]:
    issue, comment, user = _comment(repository, id, "write")
    issue.delete_comment(comment, user=user)
    return "", 204


@route("GET", "/repos/~/issues/comments/<int:id>/reactions")
def list_reactions(repository: Repository, id: int) -> Response:
    issue, comment, _ = _comment(repository, id, "read")
    reactions = [each for each in comment.reactions if request.args.get("content") in (None, each.content)]
    return paged(reactions, lambda reaction: conversation.reaction(issue, reaction))


@route("POST", "/repos/~/issues/comments/<int:id>/reactions")
def create_reaction(repository: Repository, id: int) -> tuple[Json, int]:
    """Answers 200, not 201, when the caller has already reacted so."""
    issue, comment, user = _comment(repository, id, "write")
    content = body("content")["content"]
    if content not in conversation.REACTIONS:
        raise Refusal(422, f"Invalid request.\n\n{content} is not a reaction.")
    for reaction in comment.reactions:
        if (reaction.user, reaction.content) == (user, content):
            return conversation.reaction(issue, reaction), 200
    reaction = Reaction(id=hub().next_id(), user=user, content=content, created_at=hub().clock.stamp(user))
    comment.reactions.append(reaction)
    return conversation.reaction(issue, reaction), 201
