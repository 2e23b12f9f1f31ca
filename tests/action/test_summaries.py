"""Summaries of plans that the workflow made itself."""

import json

import pytest

from tests.plan.plans import change, document
from tests.support.action import plan_json


@pytest.fixture
def opened(action_world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for root, actions in {"network": ["create"], "database": ["delete"]}.items():
        (tmp_path / root).mkdir()
        (tmp_path / root / "plan.json").write_text(plan_json(root, actions))
    door = action_world.door
    door.secret = ""
    pull = action_world.start().open_pull("change", {"notes.txt": "Anything\n"})
    [event] = door.events()
    return pull, lambda **inputs: door.job(*event, **inputs)


def test_several_plans_make_one_comment_that_is_edited(opened, tmp_path):
    pull, job = opened
    inputs = {"plans": " net*/plan.json\r\n\r\ndatabase/plan.json\n", "protect": "terraform_data.database"}
    ran = job(**inputs)
    assert (ran.code, ran.outputs["add"], ran.outputs["destroy"], ran.outputs["has-protected"]) == (0, "1", "1", "true")
    (tmp_path / "network" / "plan.json").write_text(plan_json("renamed"))
    job(**inputs)
    [comment] = pull.bot_comments
    assert "terraform_data.renamed" in comment.body
    assert "terraform_data.database" in comment.body


def test_legs_of_a_matrix_keep_their_own_comments(opened):
    pull, job = opened
    for leg in ("east", "west", "east"):
        job(plans="network/plan.json", name=f'{{"region": "{leg}"}}')
    assert len(pull.bot_comments) == 2


def test_late_run_does_not_post(opened):
    pull, job = opened
    pull.commit({"notes.txt": "Later\n"})
    assert "terraform_data.network" in job(plans="network/plan.json").summary
    assert not pull.bot_comments


def test_glob_that_matches_nothing_fails(opened):
    pull, job = opened
    ran = job(plans="live/**/plan.json")
    assert ran.code == 1
    assert "::error title=Planpost::No file matches live/**/plan.json." in ran.log
    assert not pull.bot_comments


def test_token_of_another_account_is_noticed(opened):
    ran = opened[1](plans="network/plan.json", login="other[bot]")
    assert ran.code == 1
    assert "Set the input `login`" in ran.log


@pytest.mark.parametrize(
    ("private", "values", "shown"), [(True, "", True), (False, "", False), (False, "private", True)]
)
def test_identifiers_are_shown_as_the_repository_is_private(action_world, tmp_path, private, values, shown):
    role = "arn:aws:iam::210987654321:role/deploy"
    (tmp_path / "plan.json").write_text(json.dumps(document(change("x.y", "create", None, {"role": role}))))
    action_world.door.secret = ""
    repository = action_world.start()
    repository.private = private
    pull = repository.open_pull("change", {"notes.txt": "Anything\n"})
    [event] = action_world.door.events()
    action_world.door.job(*event, plans=str(tmp_path / "plan.json"), values=values)
    [comment] = pull.bot_comments
    assert (role in comment.body) == shown
