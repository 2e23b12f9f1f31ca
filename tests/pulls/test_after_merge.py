"""A merged pull request whose branch goes on changing, behind the App and the Action alike."""

import subprocess

import pytest

from tests.support.world import APPLYING, PROTECTED, conclusion, config, data, provisioner, replies, summary

GONE = {"a/main.tf": None, "a/backend.tf": None}
FAILS = {"a/n.tf": data("n", "v1", provisioner("false"))}
MOVED = "moved {\n  from = terraform_data.db\n  to   = terraform_data.db2 # renamed\n}\n"


def test_approval_does_not_cover_code_that_came_after_the_merge(either):
    world = either
    world.start(world.root("a", data("db", "v1", PROTECTED)))
    pull = world.approved({"a/main.tf": data("n")})
    world.merge(pull)
    world.repo.commit("main", {"a/main.tf": data("n", "v1", world.noting("later"))})
    world.settle()
    assert "lacks 1 approval" in world.say(pull, "/apply --allow terraform_data.db")
    assert "changed since the merge" in summary(pull)
    assert world.trace() == []
    assert "Applied" in world.say(pull, "/apply --allow terraform_data.db", "reviewer")
    assert world.trace() == ["later"]


def test_nobody_applies_their_own_merge_alone_through_another(either):
    world = either
    world.start(world.root("a", data("k")))
    pull = world.open({"a/n.tf": data("n")})
    world.merge(pull, "admin")
    world.merge(world.open({"a/mine.tf": data("mine")}, author="reviewer"), "reviewer")
    world.say(pull, "/plan", "reviewer")
    assert "cannot both approve it and apply it" in world.say(pull, "/apply", "reviewer")
    assert world.values("a") == {"k": "v1"}
    assert "Applied" in world.say(pull, "/apply", "author")


def test_destroy_lapses_when_the_root_comes_back(either):
    world = either
    world.start(world.root("a", data("k")))
    pull = world.open(GONE)
    world.say(pull, "/destroy a")
    pull.approve()
    world.merge(pull)
    world.merge(world.approved(world.root("a", data("k"))))
    assert "nothing to apply" in world.say(pull, "/apply")
    assert world.values("a") == {"k": "v1"}


def test_deleted_root_can_be_left_standing(either):
    world = either
    world.start(world.root("a", data("k")))
    pull = world.approved(GONE)
    world.merge(pull)
    assert "`/unlock a`" in summary(pull)
    assert "`a`" in world.say(pull, "/unlock a")
    assert (conclusion(pull, "apply"), world.values("a")) == ("cancelled", {"k": "v1"})


def test_failure_stays_when_the_tip_is_planned(either):
    world = either
    world.start(world.root("a", data("k")))
    pull = world.approved(FAILS | {"planpost.yml": config(env={"REGION": "north"})})
    world.merge(pull)
    assert "provisioner error" in summary(pull)
    assert "Apply attempted" in summary(pull)
    assert conclusion(pull, "apply") == "failure"


@pytest.mark.parametrize("ending", ["failure", "cancelled"])
def test_ignored_root_is_not_taken_for_a_deleted_one(either, ending):
    world = either
    world.start(world.root("a", data("k")))
    pull = (world.approved if ending == "failure" else world.open)(FAILS | {"planpost.yml": config(ignore=["a"])})
    world.merge(pull)
    assert "so this will not be applied" in summary(pull)
    assert "/destroy" not in summary(pull)
    assert (conclusion(pull, "plan"), conclusion(pull, "apply")) == ("success", ending)


def test_merge_that_removes_a_failing_hook_can_be_applied(either):
    world = either
    world.start(world.root("a", data("k")), config=config(hooks={"after_plan": [{"run": ["false"]}]}))
    pull = world.approved({"planpost.yml": config(), "a/n.tf": data("n")})
    world.merge(pull)
    assert "lacks 1 approval" in world.say(pull, "/apply")
    assert "Applied" in world.say(pull, "/apply", "reviewer")


def test_protection_follows_a_move_that_was_applied_by_hand(either):
    world = either
    world.start(world.root("a", data("db", "v1", PROTECTED)))
    world.repo.commit("main", {"a/main.tf": data("db2") + MOVED})
    (world.states / "start/a/main.tf").write_text(data("db2") + MOVED)
    subprocess.run(["tofu", "apply", "-auto-approve"], cwd=world.states / "start/a", check=True, capture_output=True)
    pull = world.approved({"a/main.tf": data("other")})
    world.merge(pull)
    assert "--allow terraform_data.db2" in summary(pull)
    assert world.values("a") == {"db2": "v1"}


def test_reviewed_removal_follows_a_move(world):
    world.start(world.root("a", data("db", "v1", PROTECTED)))
    world.merge(world.approved({"a/main.tf": data("db2") + MOVED}))
    world.merge(world.approved({"a/main.tf": data("other") + MOVED}))
    assert world.values("a") == {"other": "v1"}


def test_change_of_guards_alone_is_announced_and_a_named_plan_is_pending(either):
    world = either
    world.start(world.root("a", data("k")))
    assert "take effect after the merge" in summary(world.open({"planpost.yml": config(apply={"approvals": 0})}))
    world.repo.required_checks = ["planpost/apply"]
    pull = world.open({"README.md": "Only words\n"})
    assert conclusion(pull, "apply") == "success"
    world.say(pull, "/destroy a")
    assert conclusion(pull, "apply") == "action_required"


@pytest.mark.parametrize("broken_by", ["itself", "a push"])
def test_merge_with_a_broken_configuration_resumes_once_it_is_mended(either, broken_by):
    world, broken = either, {"planpost.yml": APPLYING + "ignor: [x]\n"}
    world.start(world.root("a", data("x")))
    pull = world.approved({"a/more.tf": data("y")} | (broken if broken_by == "itself" else {}))
    if broken_by == "a push":
        world.repo.commit("main", broken)
    world.merge(pull)
    assert "Fix this on `main`, then comment `/plan` here" in replies(pull)[0]
    world.repo.commit("main", world.root("other", data("x")))
    world.merge(world.approved({"planpost.yml": APPLYING}))
    world.say(pull, "/plan")
    assert "`other`" not in summary(pull)
    assert world.values("a") == {"x": "v1"}
    world.say(pull, "/apply", "reviewer")
    assert world.values("a") == {"x": "v1", "y": "v1"}
    assert conclusion(pull, "apply", pull.merge_commit) == "success"


def test_broken_configuration_notifies_nobody_where_nothing_is_applied(world):
    world.start(config="engine: opentofu\n")
    pull = world.open({"planpost.yml": "engin: opentofu\n"})
    world.merge(pull)
    assert (replies(pull), conclusion(pull, "apply", pull.merge_commit)) == ([], None)


def test_deleted_root_that_cannot_be_planned_can_be_left_standing(world):
    world.start(world.root("a", data("x", "v1", PROTECTED)))
    pull = world.approved({"a": None})
    world.merge(pull)
    assert "comment `/unlock a`" in replies(pull)[0]
    world.say(pull, "/unlock a")
    assert (world.values("a"), conclusion(pull, "apply", pull.merge_commit)) == ({"x": "v1"}, "success")
