from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from ghapp.github.api import Refused, Unavailable
from ghapp.github.branch_rules import BranchRules
from ghapp.github.merging import merge


def check_body(pull, summary="Fine", annotations=0, **fields):
    note = {"path": "main.tf", "start_line": 1, "end_line": 1, "annotation_level": "failure", "message": "No"}
    output = {"title": "Plan", "summary": summary, "annotations": [note] * annotations}
    return {"name": "plan", "head_sha": pull.head, "output": output, **fields}


def test_comments_are_paged_and_safe_to_write_from_many_threads(hub, pull, client):
    for number in range(90):
        pull.comment("author", f"note {number}")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: client.comment(1, f"note {number}"), range(90, 105)))
    assert sorted(int(each.body.split()[1]) for each in client.comments(1)) == list(range(105))
    assert len(client.api.get(f"{client.path}/issues/1/comments")) == 30
    assert len(client.api.get(f"{client.path}/issues/comments", per_page=500)) == 100
    assert len(hub.content_requests) == 15


def test_comment_limit_counts_characters(pull, client):
    comment = client.comment(1, "é" * 65_536)
    with pytest.raises(Refused, match="too long"):
        client.edit_comment(comment.id, "e" * 65_537)
    assert pull.comments[0].body == "é" * 65_536


def test_people_act_in_a_later_second_than_anything_before(pull, client):
    shown = client.edit_comment(client.comment(1, "Planning").id, "Planned")
    pull.approve()
    pull.comment("author", "/apply")
    pull.merge()
    approval, command, merge = client.reviews(1)[0], client.comments(1)[1], client.pull(1)
    assert shown.updated_at < approval.at < command.created_at < merge.merged_at
    assert client.edit_comment(shown.id, "Applied").updated_at >= merge.merged_at


def test_reacting_twice_leaves_one_reaction(pull, client):
    comment = pull.comment("author", "/plan")
    client.react(comment.id)
    client.react(comment.id)
    assert client.api.get(f"{client.path}/issues/comments/{comment.id}")["reactions"]["eyes"] == 1
    [reaction] = client.api.get(f"{client.path}/issues/comments/{comment.id}/reactions")
    assert (reaction["content"], reaction["user"]["login"]) == ("eyes", "planpost[bot]")


def test_check_output_is_limited_in_bytes(repo, pull, client):
    path = f"{client.path}/check-runs"
    with pytest.raises(Refused, match="bytesize"):
        client.api.send("POST", path, check_body(pull, "é" * 32_768))
    assert repo.check_runs == []
    run = client.api.send("POST", path, check_body(pull, "e" * 65_535, annotations=50))
    client.api.send("PATCH", f"{path}/{run['id']}", {"output": check_body(pull, annotations=2)["output"]})
    assert client.api.get(f"{path}/{run['id']}")["output"]["annotations_count"] == 52


def test_fifty_one_annotations_are_refused(hub, pull, client):
    with pytest.raises(Refused, match="50 annotations"):
        client.api.send("POST", f"{client.path}/check-runs", check_body(pull, annotations=51))
    hub.requests.clear()  # the schema refuses it too


def test_completed_check_stays_completed_and_belongs_to_its_app(pull, client):
    path = f"{client.path}/check-runs"
    run = client.api.send("POST", path, check_body(pull, status="completed", conclusion="failure"))
    assert client.api.send("PATCH", f"{path}/{run['id']}", {"status": "in_progress"})["status"] == "completed"
    with pytest.raises(Refused, match="403"):
        client.api.send("PATCH", f"{path}/{pull.set_check('lint', None).id}", {"conclusion": "success"})


def test_required_checks_hold_back_a_merge(hub, repo, pull, client):
    hub.grant(contents="write")
    repo.required_checks, repo.ruleset_checks = ["lint"], ["scan"]
    pull.set_check("lint", None)
    assert BranchRules(client, "main").unmet_checks(pull.head) == ["lint", "scan"]
    with pytest.raises(Refused, match="405"):
        client.api.send("PUT", f"{client.path}/pulls/1/merge")
    pull.set_check("lint", "success")
    pull.set_status("scan", "success")
    assert BranchRules(client, "main").unmet_checks(pull.head) == []
    with pytest.raises(Refused, match="409"):
        merge(client, 1, repo.branches["main"])
    merge(client, 1, pull.head)
    assert pull.merged_by == "planpost[bot]"


def test_review_decision_follows_code_owners(hub, repo, pull, client):
    assert client.review_decision(1) is None
    hub.create_team("acme/data", ["admin", "reader"])
    repo.commit(
        "main", {".github/CODEOWNERS": "* @reviewer\n/live/db/ @acme/data  # last match wins\n/live/* @author\n"}
    )
    repo.required_approvals, repo.require_code_owners = 1, True
    pull.approve("reviewer")
    pull.approve("reader")
    assert client.review_decision(1) == "REVIEW_REQUIRED"
    pull.approve("admin")
    assert client.review_decision(1) == "APPROVED"
    pull.request_changes("reviewer")
    assert client.review_decision(1) == "CHANGES_REQUESTED"
    pull.dismiss("reviewer")
    assert client.review_decision(1) == "APPROVED"


def test_last_editor_of_a_comment_or_an_issue(repo, pull, client):
    def editor(path):
        query = "query($id: ID!) { node(id: $id) { ... on Comment { editor { login } } } }"
        return client.api.graphql(query, id=client.api.get(f"{client.path}/issues/{path}")["node_id"])["node"]["editor"]

    comment, issue = client.comment(1, "first"), repo.open_issue("author", "Drift", "first")
    assert [editor(f"comments/{comment.id}"), editor(issue.number)] == [None, None]
    client.edit_comment(comment.id, "second")
    client.api.send("PATCH", f"{client.path}/issues/{issue.number}", {"body": "second"})
    assert [editor(f"comments/{comment.id}"), editor(issue.number)] == [{"login": "planpost"}] * 2
    pull.edit_comment(pull.comments[0], "first", user="admin")
    issue.edit("first", user="admin")
    assert [editor(f"comments/{comment.id}"), editor(issue.number)] == [{"login": "admin"}] * 2


def test_pulls_are_filtered_and_sorted(repo, pull, client):
    repo.open_pull("second", {"b": "b"}).close()
    repo.open_pull("third", {"c": "c"}, base="change")
    pull.comment("author", "Last word")

    def numbers(**query):
        return [each["number"] for each in client.api.pages(f"{client.path}/pulls", **query)]

    assert (numbers(), numbers(base="main"), numbers(state="closed")) == ([3, 1], [1], [2])
    assert numbers(state="all", sort="updated", direction="desc") == [1, 3, 2]


def test_issues_and_labels(repo, pull, client):
    api, path = client.api, f"{client.path}/issues"
    number = api.send("POST", path, {"title": "Drift", "body": "Some", "labels": ["drift"]})["number"]
    api.send("POST", f"{path}/1/labels", {"labels": ["drift", "planpost/destroys"]})
    assert ["pull_request" in each for each in api.get(path, labels="drift")] == [False, True]
    api.send("DELETE", f"{path}/1/labels/planpost%2Fdestroys")
    assert [label["name"] for label in api.get(f"{path}/1")["labels"]] == ["drift"]
    api.send("PATCH", f"{path}/{number}", {"state": "closed", "body": "None"})
    assert api.get(path, creator="planpost[bot]") == []
    assert [(issue.state, issue.body) for issue in repo.issues] == [("closed", "None")]


def test_faults_come_in_order_and_then_pass(hub, pull, client):
    hub.faults.rate_limit("POST .*/comments", retry_after=7)
    hub.faults.bad_gateway("POST .*/comments")
    with pytest.raises(Unavailable) as limited:
        client.comment(1, "refused")
    assert limited.value.retry_after == 7
    with pytest.raises(Unavailable, match="502"):
        client.comment(1, "stored")
    with hub.faults.outage(), pytest.raises(Unavailable, match="503"):
        client.comment(1, "lost")
    hub.faults.before("POST .*/comments", lambda: pull.comment("author", "first"))
    client.comment(1, "second")
    assert [each.body for each in pull.comments] == ["stored", "first", "second"]


def test_waiting_gives_the_value_or_the_last_requests(hub, pull, client):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(client.comment, 1, "hello")
        assert hub.wait_for(lambda: pull.bot_comments)[0].body == "hello"
    with pytest.raises(TimeoutError, match="POST /api/v3/repos/acme/infra/issues/1/comments 201"):
        hub.wait_for(lambda: pull.merged, timeout=0)


def test_page_shows_comments_reviews_and_checks(hub, pull, client):
    client.comment(1, "<!-- marker -->\n**3 to create**")
    pull.approve()
    pull.set_check("lint <b>", "failure")
    page = requests.get(pull.url).text
    assert "<strong>3 to create</strong>" in page
    assert "marker" not in page
    assert "approved these changes" in page
    assert "lint &lt;b&gt;" in page
    assert pull.url in requests.get(hub.url).text
