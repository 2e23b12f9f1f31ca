"""What Planpost assumes of merges and of a branch's rules."""

import pytest

from ghapp.demo.standin.rules import DEFAULTS
from tests.contract.site import eventually

ENQUEUE = """mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}"""


def rule(kind, **parameters):
    return {"type": kind, "parameters": DEFAULTS.get(kind, {}) | parameters}


@pytest.mark.parametrize(("method", "parents", "added"), [("merge", 2, 1), ("squash", 1, 1), ("rebase", 1, 2)])
def test_merge_commit_is_the_branchs_new_tip(site, method, parents, added):
    pull = site.open_pull(commits=2)
    assert site.merge(pull, sha=pull["base"]["sha"]).status_code == 409
    eventually(lambda: site.merge(pull, sha=pull["head"]["sha"], merge_method=method).ok)
    merged = site.json("GET", f"pulls/{pull['number']}")
    assert (merged["merged"], merged["state"], merged["merged_by"]["type"]) == (True, "closed", "Bot")
    site.fetch(site.branch)
    tip, *before = site.git("rev-list", "--parents", "-1", "FETCH_HEAD").split()
    assert (tip, len(before)) == (merged["merge_commit_sha"], parents)
    assert site.git("rev-parse", f"FETCH_HEAD~{added}") == pull["base"]["sha"]
    if method == "rebase":
        marks = (site.git("log", "-2", "--format=%an %at %s", each) for each in (tip, pull["head"]["sha"]))
        assert len(set(marks)) == 1
    closed = site.json("GET", "pulls", state="closed", sort="updated", direction="desc")
    assert pull["number"] in [each["number"] for each in closed if each["merged_at"]]


@pytest.mark.parametrize(
    "rules", [[{"type": "required_linear_history"}], [rule("pull_request", allowed_merge_methods=["squash"])]]
)
def test_ruleset_refuses_a_method_that_the_settings_allow(site, rules):
    pull = site.open_pull()
    with site.ruleset(*rules) as listed:
        assert (site.json("GET", "")["allow_merge_commit"], listed[0]["type"]) == (True, rules[0]["type"])
        assert site.merge(pull, merge_method="merge").status_code == 405
        eventually(lambda: site.merge(pull, merge_method="squash").ok)


def test_unmet_ruleset_is_never_called_approved(site):
    pull = site.open_pull()
    with site.ruleset(rule("pull_request", required_approving_review_count=2)) as [listed]:
        site.json("POST", f"pulls/{pull['number']}/reviews", {"event": "APPROVE"}, site.user_token)
        assert listed["parameters"]["required_approving_review_count"] == 2
        assert site.of_pull(pull, "reviewDecision")["reviewDecision"] in (None, "REVIEW_REQUIRED")
        assert site.merge(pull).status_code == 405


def test_status_meets_a_required_check_after_a_while(site):
    pull, wanted = site.open_pull(), [{"context": "plan"}]
    with site.ruleset(
        rule("required_status_checks", required_status_checks=wanted, strict_required_status_checks_policy=False)
    ):
        assert site.merge(pull).status_code == 405
        site.json("POST", f"statuses/{pull['head']['sha']}", {"context": "plan", "state": "success"})
        eventually(lambda: site.merge(pull).ok)


def test_queue_is_joined_and_not_merged_into(site):
    pull = site.open_pull()
    with site.ruleset(rule("merge_queue")):
        assert site.of_pull(pull, "isMergeQueueEnabled isInMergeQueue") == {
            "isMergeQueueEnabled": True,
            "isInMergeQueue": False,
        }
        assert site.merge(pull).status_code == 405
        eventually(lambda: "errors" not in site.graphql(ENQUEUE, id=pull["node_id"], head=pull["head"]["sha"]))
        assert site.of_pull(pull, "isMergeQueueEnabled isInMergeQueue")["isInMergeQueue"]
