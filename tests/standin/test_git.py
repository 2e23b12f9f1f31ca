import os
import subprocess

import pytest

from ghapp.demo.standin import Conflict, Symlink
from ghapp.github.repository import git_environment


@pytest.fixture
def git(tmp_path, hub):
    work = tmp_path / "work"
    subprocess.run(["git", "init", "--quiet", work], check=True)

    def run(*arguments, token=None):
        access = git_environment(hub.url, token) if token else {"GIT_TERMINAL_PROMPT": "0"}
        return subprocess.run(["git", *arguments], cwd=work, env=os.environ | access, capture_output=True, text=True)

    run.work = work
    return run


def test_fetch_needs_a_live_token_for_that_repository(hub, repo, git, token):
    other = hub.create_repository("acme/other", {"a": "a"})
    assert git("fetch", f"{repo.url}.git", "main", token=token.token()).returncode == 0
    assert "could not read Username" in git("fetch", repo.url, "main").stderr
    assert "not found" in git("fetch", other.url, "main", token=token.token()).stderr
    with hub.faults.git_failure():
        assert "500" in git("fetch", repo.url, "main", token=token.token()).stderr
    hub.expire_tokens()
    assert git("fetch", repo.url, "main", token=token.token()).returncode != 0


def test_fork_is_fetched_through_its_pull_ref_or_a_reachable_commit(repo, git, token, client):
    repo.commit("outside", {'odd "name" é.tf': "x\n", "run.sh": "#!/bin/sh\n", "link": Symlink("main.tf")})
    pull = repo.open_pull("outside", author="stranger", fork=True)
    first, second = pull.head, pull.commit({"live": None})
    assert client.pull(1).fork
    assert list(repo.branches) == ["main"]
    assert git("fetch", repo.url, first, token=token.token()).returncode == 0
    git("fetch", repo.url, "refs/pull/1/head", token=token.token())
    git("checkout", "FETCH_HEAD")
    assert git("rev-parse", "HEAD").stdout.strip() == second
    assert {path.name for path in git.work.iterdir()} == {".git", "main.tf", 'odd "name" é.tf', "run.sh", "link"}
    assert (git.work / "link").is_symlink()
    assert os.access(git.work / "run.sh", os.X_OK)
    repo.commit("main", {"later.tf": "later\n"})
    assert repo.read("later.tf", pull.rebase()) == "later\n"


def test_push_needs_write_access_and_fires_events(hub, repo, pull, git, token):
    newer = repo.commit("spare", {"new.tf": "new\n"}, start="change")
    git("fetch", repo.url, "spare", token=token.token())
    assert "403" in git("push", repo.url, "FETCH_HEAD:refs/heads/change", token=token.token()).stderr
    hub.grant(contents="write")
    assert git("push", repo.url, "FETCH_HEAD:refs/heads/change", token=token.token(token.token())).returncode == 0
    assert pull.head == hub.deliveries.last("pull_request", "synchronize").payload["after"] == newer


@pytest.mark.parametrize(("method", "parents", "added"), [("merge", 2, 3), ("squash", 1, 1), ("rebase", 1, 2)])
def test_merge_methods(repo, pull, client, method, parents, added):
    pull.commit({"second.tf": "two\n"})
    before = repo.commit("main", {"main.tf": "moved on\n"})
    tip = pull.merge("reviewer", method)
    assert [repo.read(path) for path in ("main.tf", "live/db/main.tf", "second.tf")] == [
        "moved on\n",
        "bigger\n",
        "two\n",
    ]
    assert (len(repo.git.show(tip).parents), len(repo.git.log(tip, f"^{before}"))) == (parents, added)
    seen = client.pull(1)
    assert (seen.phase, seen.merge_commit, seen.merged_by) == ("merged", tip, "reviewer")
    assert [each["number"] for each in client.api.get(f"{client.path}/commits/{tip}/pulls")] == [1]


def test_rebase_keeps_the_diff_and_moves_reviews(hub, repo, pull):
    review, before = pull.approve(), pull.head
    base = repo.commit("main", {"main.tf": "moved on\n"})
    assert pull.rebase() == pull.head == review.commit_id != before
    assert repo.git.show(pull.head).parents == (base,)
    assert list(repo.git.changes(base, pull.head)) == ["live/db/main.tf"]
    assert hub.deliveries.last("push").payload["forced"]


def test_updating_a_branch_merges_its_base_in(repo, pull):
    parents = (pull.head, repo.commit("main", {"main.tf": "moved on\n"}))
    assert repo.git.show(pull.update_branch()).parents == parents


def test_conflict_cannot_be_merged(repo, pull, client):
    tip = repo.commit("main", {"live/db/main.tf": "smaller\n"})
    assert client.api.get(f"{client.path}/pulls/1")["mergeable"] is False
    with pytest.raises(Conflict):
        pull.merge()
    assert (pull.state, repo.branches["main"]) == ("open", tip)


def test_commits_that_land_another_way_mark_their_pull_merged(repo, pull):
    repo.commit("stacked", {"more.tf": "more\n"}, start="change")
    tip = repo.open_pull("stacked").merge()
    assert pull.merge_commit == tip


def test_merge_queue_lands_the_commit_that_was_checked(hub, pull):
    queued = pull.enqueue()
    assert hub.deliveries.last("merge_group").payload["merge_group"]["head_sha"] == queued
    assert pull.merge() == queued
