"""Merges a pull request in whichever way its branch allows."""

import time
from typing import Any

from ghapp.github.api import Refused, Unavailable
from ghapp.github.branch_rules import BranchRules
from ghapp.github.repository import Repository
from ghapp.retry import retry

CHECK_LAG_SECONDS = 15  # GitHub may refuse a merge that comes straight after the last check
STACK_POLLS = 120  # a second apart

_ENQUEUE = """mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}"""


class _NotMergeable(Refused):
    pass


def merge(github: Repository, number: int, head: str) -> None:
    """Only if `head` is still the head. Where the branch has a queue, it joins that. It may be repeated."""

    def attempt() -> None:
        try:
            _merge(github, number, head)
        except Refused as refusal:
            raise _NotMergeable(str(refusal), refusal.status) if refusal.status in (405, 422) else refusal from None

    retry(attempt, (_NotMergeable,), "Not merged yet", seconds=CHECK_LAG_SECONDS, longest_pause=8)


def _merge(github: Repository, number: int, head: str) -> None:
    path = f"{github.path}/pulls/{number}"
    pull, queue = github.api.get(path), github.query_pull(number, "isMergeQueueEnabled isInMergeQueue")
    if pull["merged"] or queue["isInMergeQueue"]:
        return
    if queue["isMergeQueueEnabled"] and not pull.get("stack"):
        github.api.graphql(_ENQUEUE, id=pull["node_id"], head=head)
        return
    refusals = []
    for method in BranchRules(github, pull["base"]["ref"]).merge_methods() or ["merge"]:
        asked = {"sha": head, "merge_method": method}
        try:
            _merge_stack(github, path, asked) if pull.get("stack") else github.api.send("PUT", f"{path}/merge", asked)
        except Refused as refusal:
            if refusal.status != 405:
                raise
            refusals.append(refusal)
        else:
            return
    raise refusals[-1]


def _merge_stack(github: Repository, path: str, asked: dict[str, Any]) -> None:
    result = github.api.send("PUT", f"{path}/merge-async", asked)
    for _ in range(STACK_POLLS):
        if result["status"] == "failed":
            raise Refused(result["details"]["message"], 405)
        if result["status"] != "pending":
            return
        time.sleep(1)
        result = github.api.get(f"{path}/merge-async/{result['details']['uuid']}")
    raise Unavailable("GitHub has not finished merging the stack.")
