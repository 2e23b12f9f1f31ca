import hmac

import requests


def test_changed_files_are_listed(hub, repo):
    pull = repo.open_pull("change", {"main.tf": None, "live/db/main.tf": "db\nmore\n", "a b.tf": "new\n"})
    headers = {"Authorization": f"token {hub.actions_token(repo)}"}
    listed = requests.get(f"{repo.api_url}/pulls/{pull.number}/files", headers=headers).json()
    assert [(each["filename"], each["status"], each["additions"], each["deletions"]) for each in listed] == [
        ("a b.tf", "added", 1, 0),
        ("live/db/main.tf", "modified", 1, 0),
        ("main.tf", "removed", 0, 1),
    ]


def test_a_status_needs_write_access(hub, repo, pull):
    def post(token):
        sent, headers = {"state": "success", "context": "ci"}, {"Authorization": f"token {token}"}
        return requests.post(f"{repo.api_url}/statuses/{pull.head}", json=sent, headers=headers).status_code

    assert post(hub.actions_token(repo, read_only=True)) == 403
    assert not repo.statuses
    assert post(hub.actions_token(repo)) == 201
    assert repo.statuses[pull.head]["ci"].state == "success"


def test_deliveries_carry_the_older_signature_too(hub, pull):
    delivery = hub.deliveries.last("pull_request")
    assert delivery.headers("key")["X-Hub-Signature"] == "sha1=" + hmac.new(b"key", delivery.body, "sha1").hexdigest()
