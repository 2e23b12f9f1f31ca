"""What Planpost assumes of tokens, permissions, Git and names."""

from urllib.parse import urlsplit

from tests.contract.site import eventually


def test_narrowed_token_works_after_a_while_and_only_for_what_it_names(site):
    token = site.mint(repository_ids=[site.repository["id"]], permissions={"contents": "read"})
    listed = eventually(lambda: site.call("GET", "/installation/repositories", token=token)).json()
    assert [each["id"] for each in listed["repositories"]] == [site.repository["id"]]
    refused = site.call("POST", "issues", {"title": "Refused"}, token)
    assert (refused.status_code, "not accessible by integration" in refused.text) == (403, True)
    assert site.call("GET", "", token="ghs_wrong").status_code == 401


def test_graphql_refuses_with_status_200(site):
    query = 'query { node(id: "none") { ... on Comment { editor { login } } } }'
    assert site.graphql(query)["errors"][0]["type"] == "NOT_FOUND"


def test_permission_is_given_by_name(site):
    person = site.json("GET", "/user", token=site.user_token)["login"]
    assert site.json("GET", f"collaborators/{person}/permission")["permission"] == "admin"


def test_commit_is_fetched_by_its_id_even_once_its_branch_is_gone(site):
    pull = site.open_pull()
    site.git("push", site.repository["clone_url"], f":refs/heads/{pull['head']['ref']}")
    assert site.call("GET", f"branches/{pull['head']['ref']}").status_code == 404
    site.directory /= "empty"
    site.directory.mkdir()
    site.git("init", "--quiet")
    site.fetch(pull["head"]["sha"])
    assert site.git("rev-parse", "FETCH_HEAD") == pull["head"]["sha"]
    assert "not our ref" in site.fetch("1" * 40, check=False)


def test_former_name_redirects(site):
    pull, name = site.open_pull(), site.repository["name"]
    renamed = site.json("PATCH", "", {"name": f"{name}-renamed"}, site.user_token)
    try:
        assert site.call("GET", "").status_code == site.call("GET", "installation", token=site.jwt()).status_code == 301
        moved = site.call("POST", f"issues/{pull['number']}/comments", {"body": "Hello"})
        assert (moved.status_code, urlsplit(moved.headers["Location"]).netloc) == (307, urlsplit(site.api_url).netloc)
        assert site.json("POST", moved.headers["Location"], {"body": "Hello"})["body"] == "Hello"
        assert site.of_pull(pull, "reviewDecision") == {"reviewDecision": None}
        site.fetch(site.branch)
    finally:
        site.json("PATCH", f"/repos/{renamed['full_name']}", {"name": name}, site.user_token)
