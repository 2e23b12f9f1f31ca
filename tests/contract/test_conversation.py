"""What Planpost assumes of comments, reviews, issues and checks."""

from tests.contract.site import eventually

EDITOR = "query($id: ID!) { node(id: $id) { ... on Comment { editor { login } } } }"


def test_comments_keep_their_text_and_tell_who_edited_them(site):
    path = f"issues/{site.open_pull()['number']}/comments"
    first, second = (site.json("POST", path, {"body": f"<!-- marker -->\n{word}"}) for word in ("one", "two"))
    assert (first["user"]["type"], first["user"]["login"][-5:]) == ("Bot", "[bot]")
    assert (first["body"], first["updated_at"]) == ("<!-- marker -->\none", first["created_at"])
    page = site.call("GET", path, per_page=1)
    assert [each["id"] for each in page.json() + site.json("GET", page.links["next"]["url"])] == [
        first["id"],
        second["id"],
    ]

    edited = site.json("PATCH", f"issues/comments/{first['id']}", {"body": "by a writer"}, site.user_token)
    assert (edited["user"]["login"], edited["updated_at"] > first["created_at"]) == (first["user"]["login"], True)
    person = site.json("GET", "/user", token=site.user_token)["login"]
    assert site.graphql(EDITOR, id=first["node_id"])["data"]["node"]["editor"]["login"] == person
    site.json("PATCH", f"issues/comments/{first['id']}", {"body": "by its author"})
    editor = site.graphql(EDITOR, id=first["node_id"])["data"]["node"]["editor"]["login"]
    assert editor == first["user"]["login"].removesuffix("[bot]")

    assert site.call("DELETE", f"issues/comments/{second['id']}").status_code == 204
    assert site.call("PATCH", f"issues/comments/{second['id']}", {"body": "gone"}).status_code == 404
    assert site.call("POST", path, {"body": "x" * 65_500}).status_code == 201


def test_review_can_name_an_older_commit_and_nobody_approves_their_own(site):
    pull = site.open_pull()
    path, newer = f"pulls/{pull['number']}", site.push(pull["head"]["ref"], pull["head"]["ref"])
    eventually(lambda: site.json("GET", path)["head"]["sha"] == newer)
    assert site.call("POST", f"{path}/reviews", {"event": "APPROVE"}).status_code == 422
    site.json("POST", f"{path}/reviews", {"event": "APPROVE", "commit_id": pull["head"]["sha"]}, site.user_token)
    site.json("POST", f"{path}/reviews", {"event": "COMMENT", "body": "A remark"}, site.user_token)
    reviews = [(each["state"], each["commit_id"]) for each in site.json("GET", f"{path}/reviews")]
    assert reviews == [("APPROVED", pull["head"]["sha"]), ("COMMENTED", newer)]


def test_new_issue_can_be_read_by_number_at_once_and_is_listed_later(site):
    pull = site.open_pull()
    issue = site.json("POST", "issues", {"title": "Contract", "body": "one", "labels": ["contract"]})
    path = f"issues/{issue['number']}"
    assert issue["number"] == pull["number"] + 1
    site.json("PATCH", path, {"body": "two", "state": "closed"})
    assert site.json("GET", path)["body"] == "two"
    assert site.call("GET", f"issues/{issue['number'] + 1}").status_code == 404
    narrowed = {"creator": issue["user"]["login"], "labels": "contract", "state": "all"}
    eventually(lambda: issue["number"] in [each["number"] for each in site.json("GET", "issues", **narrowed)])


def test_check_runs_are_found_by_name_and_limited_in_bytes(site):
    head = site.open_pull()["head"]["sha"]
    body = {"name": "plan", "head_sha": head, "external_id": "1", "output": {"title": "One", "summary": "é" * 32_768}}
    assert site.call("POST", "check-runs", body).status_code == 422
    body["output"]["summary"] = "Fine"
    ended = site.json("POST", "check-runs", body | {"conclusion": "failure"})
    assert site.json("PATCH", f"check-runs/{ended['id']}", {"status": "in_progress"})["status"] == "completed"
    newer = site.json("POST", "check-runs", body | {"status": "in_progress"})
    found = site.json("GET", f"commits/{head}/check-runs", check_name="plan", app_id=site.app_id)["check_runs"][0]
    assert (found["id"], found["external_id"], found["conclusion"], found["output"]["summary"]) == (
        newer["id"],
        "1",
        None,
        "Fine",
    )


def test_latest_status_of_a_name_stands(site):
    head = site.open_pull()["head"]["sha"]
    for state in ("success", "pending"):
        site.json("POST", f"statuses/{head}", {"context": "plan", "state": state, "description": "x" * 140})
    assert [each["state"] for each in site.json("GET", f"commits/{head}/status")["statuses"]] == ["pending"]
    for description in ("x" * 141, "\N{ROCKET}"):
        assert (
            site.call("POST", f"statuses/{head}", {"state": "success", "description": description}).status_code == 422
        )
