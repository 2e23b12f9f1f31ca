"""The GraphQL queries that Planpost makes, known by their outline."""

import json
import re

from flask import Blueprint

from ghapp.demo.standin import rules
from ghapp.demo.standin.payloads import conversation
from ghapp.demo.standin.records import Json, NotFound, Refusal
from ghapp.demo.standin.routes.calls import body, caller, find_repository, found, hub, permit
from ghapp.demo.standin.routes.merges import check_ready
from ghapp.demo.standin.routes.pulls import find_pull

routes = Blueprint("graphql", __name__)


@routes.post("/api/graphql")
def graphql() -> Json:
    """Failures other than a bad token are answered with status 200."""
    with hub().changing():
        caller()
        sent = body("query")
        selection = sent["query"].partition("{")[2]
        outline = " ".join(re.findall(r"\w+", re.sub(r"\(.*?\)", "", selection, flags=re.S)))
        if outline not in ANSWERS:
            raise NotImplementedError(f"The query `{outline}` is not served")
        arguments = {
            name: sent["variables"][value[1:]] if value.startswith("$") else json.loads(value)
            for name, value in re.findall(r'(\w+)\s*:\s*(\$\w+|"[^"]*"|\d+)', selection)
        }
        root = outline.split()[0]
        try:
            return {"data": {root: ANSWERS[outline](arguments)}}
        except Refusal as refusal:
            kind = {403: "FORBIDDEN", 404: "NOT_FOUND"}.get(refusal.status, "UNPROCESSABLE")
            return {"data": {root: None}, "errors": [{"type": kind, "message": refusal.message}]}


def _review_decision(arguments: Json) -> Json:
    repository = find_repository(arguments["owner"], arguments["name"])
    permit(repository, "read", "pull_requests")
    return {"pullRequest": {"reviewDecision": rules.review_decision(find_pull(repository, arguments["number"]))}}


def _has_queue(arguments: Json) -> Json:
    repository = find_repository(arguments["owner"], arguments["name"])
    permit(repository, "read", "pull_requests")
    pull = find_pull(repository, arguments["number"])
    return {"pullRequest": {"isMergeQueueEnabled": rules.has_queue(pull), "isInMergeQueue": pull.queued}}


def _enqueue(arguments: Json) -> Json:
    pulls = (pull for repository in hub().repositories.values() for pull in repository.pulls)
    pull = found(
        next((each for each in pulls if conversation.pull(each)["node_id"] == arguments["pullRequestId"]), None)
    )
    user = permit(pull.repository, "write", "contents")
    check_ready(pull, arguments["expectedHeadOid"])
    pull.enqueue(user)
    return {"clientMutationId": None}


def _editor(arguments: Json) -> Json:
    for repository in hub().repositories.values():
        for issue in repository.numbered.values():
            editors = {f"I_{issue.id}": issue.editor} | {f"IC_{each.id}": each.editor for each in issue.comments}
            if arguments["id"] in editors:
                permit(repository, "read", issue.permission)
                login = editors[arguments["id"]]
                # Unlike REST, GraphQL gives a bot's login without its suffix.
                return {"editor": {"login": login.removesuffix("[bot]")} if login else None}
    raise NotFound


ANSWERS = {
    "repository pullRequest reviewDecision": _review_decision,
    "repository pullRequest isMergeQueueEnabled isInMergeQueue": _has_queue,
    "enqueuePullRequest clientMutationId": _enqueue,
    "node on Comment editor login": _editor,
}
