"""A way through each incident, with an approval and an audit trail like any other change."""

import json
import threading

import pytest

from tests.pulls.test_applying import audit_trail
from tests.pulls.test_stacks import ENGINES, made, of, output
from tests.support.backend import HttpBackend
from tests.support.world import conclusion, config, data, provisioner, replies, summary


@pytest.fixture
def start(world, engine):
    return lambda *roots, **keys: world.start(*roots, config=config(engine=engine, **keys), engine=ENGINES[engine])


def test_fix_follows_a_failed_merge(world, start):
    start()
    world.merge(world.approved(world.root("a", data("x", "v1", provisioner("false")))))
    fix = world.approved({"a/main.tf": data("x", "v2")})
    world.merge(fix)
    assert (world.values("a"), replies(fix)) == ({"x": "v2"}, [])


def test_emergency_passes_a_broken_stage(world, start):
    start(apply={"stages": ["dev", "prod"], "emergency": ["admin"]})
    holder = world.approved(world.root("prod", data("x")))
    world.say(holder, "/apply")
    pull = world.open(world.root("dev", "resource {") | world.root("prod", data("x", "fixed")))
    assert "Applied `prod`" in world.say(pull, "/apply prod --emergency the site is down", "admin")
    assert world.values("prod") == {"x": "fixed"}
    *_, taken, began, applied = audit_trail(world)
    assert (taken.detail, began.emergency, applied.event) == ("taken over from #1", "the site is down", "applied")
    assert f"Held by #{pull.number}" in summary(holder)


def test_emergency_passes_no_real_dependency(world):
    world.start(config=config(apply={"emergency": ["admin"]}))
    pull = world.open(
        world.root("net", output("id", "1")) | world.root("app", world.reads("net"), made("x", of("net", "id")))
    )
    assert "goes after `net`" in world.say(pull, "/apply app --emergency now", "admin")
    assert not world.state("app")


def test_targeted_apply_leaves_the_rest(world, start):
    start()
    pull = world.approved(world.root("a", data("x"), data("y")))
    world.say(pull, "/plan a --target terraform_data.x")
    assert all(part in summary(pull) for part in ("1 to create", "covers only `terraform_data.x`", "still pending"))
    assert "lacks 1 approval" in world.say(pull, "/apply")
    pull.approve()
    assert "still pending in `a`" in world.say(pull, "/apply")
    assert (world.values("a"), conclusion(pull, "apply")) == ({"x": "v1"}, "action_required")
    assert "terraform_data.y" in summary(pull)
    pull.approve()
    world.merge(pull)
    assert world.values("a") == {"x": "v1", "y": "v1"}


def test_partial_plan_with_nothing_to_do_does_not_end_a_merge(either):
    world = either
    world.start(world.root("a", data("x")))
    pull = world.approved({"a/more.tf": data("y")})
    world.say(pull, "/plan a --target terraform_data.x --no-refresh")
    assert "real resources were not read" in summary(pull)
    world.merge(pull)
    assert (conclusion(pull, "apply", pull.merge_commit), "not applied" in replies(pull)[-1]) == ("failure", True)
    assert "terraform_data.y" in summary(pull)


def test_import_and_forget_by_comment(world, start):
    start(world.root("a", data("db")), protect=["terraform_data.db"])
    pull = world.approved({"a/main.tf": 'resource "terraform_data" "found" {}\n'})
    world.say(pull, '/import a terraform_data.found "id ${with} spaces"', "admin")
    world.say(pull, "/forget a terraform_data.db")
    assert all(part in summary(pull) for part in ("1 to import", "1 to forget", "id ${with} spaces"))
    pull.approve("admin")
    assert "lacks 1 approval" in world.say(pull, "/apply")
    pull.approve()
    assert "protected resources" in world.say(pull, "/apply")
    assert "db" in world.values("a")
    world.say(pull, "/apply --allow terraform_data.db")
    [found] = world.state("a")["resources"]
    assert found["instances"][0]["attributes"]["id"] == "id ${with} spaces"
    assert audit_trail(world)[-1].counts.items() >= {"imports": 1, "forget": 1, "destroy": 0}.items()


def test_brief_state_lock_is_waited_for(world, engine):
    with HttpBackend() as backend:
        world.start(
            {"a/backend.tf": backend.block(), "a/main.tf": data("x")},
            config=config(engine=engine),
            engine=ENGINES[engine],
        )
        pull = world.approved({"a/more.tf": data("y")})
        backend.lock = json.dumps({"ID": "colleague"}).encode()

        def colleague_finishes():
            backend.refused_lock.wait(60)
            written = json.loads(backend.state)
            backend.state, backend.lock = json.dumps(written | {"serial": written["serial"] + 1}).encode(), None

        threading.Thread(target=colleague_finishes).start()
        assert "Applied `a`" in world.say(pull, "/apply")
        assert (backend.refused_lock.is_set(), len(json.loads(backend.state)["resources"])) == (True, 2)


def test_directory_promotes_a_stage(world):
    world.start(world.root("live/dev/idle", data("x")))
    names = ("live/dev/a", "live/dev/b", "live/prod/a")
    pull = world.approved({path: text for name in names for path, text in world.root(name, data("x")).items()})
    assert "Applied `live/dev/a` and `live/dev/b`." in world.say(pull, "/apply live/dev")
    assert not world.state("live/prod/a")
    assert "Applied `live/prod/a`." in world.say(pull, "/apply live/*/a")


def test_near_misses_get_our_command(either):
    world = either
    world.start(config="engine: opentofu\n")
    pull = world.open(world.root("a", data("x")))
    assert world.say(pull, "atlantis plan") == ""
    world.repo.commit("main", {"planpost.yml": config()})
    assert "`/apply a`" in world.say(pull, "atlantis apply -d a")
    assert "`/apply` without the backticks" in world.say(pull, "`/apply`")
    assert (len(replies(pull)), world.state("a")) == (2, {})


def test_mistaken_address_is_named_with_the_way_back(world):
    world.start(world.root("a", data("x")))
    pull = world.open({"a/more.tf": data("y")})
    for command, said in (
        ("/plan a --target terraform_data.z", "nothing to target at `terraform_data.z`"),
        ("/forget a terraform_data.z", "nothing to forget at `terraform_data.z`"),
        ("/import a terraform_data.x id", "nothing to import at `terraform_data.x`"),
        ("/import a terraform_data.z id", "To call that off, comment `/plan a`"),
    ):
        world.say(pull, command)
        assert (said in summary(pull), "planpost.tf" in summary(pull)) == (True, False), summary(pull)
        assert ("That calls off" in world.say(pull, "/plan a")) == ("--target" not in command)


def test_forget_that_a_target_left_out_is_still_wanted(world):
    world.start(world.root("a", data("db"), data("x")))
    pull = world.open({"a/main.tf": data("x", "v2")})
    world.say(pull, "/forget a terraform_data.db")
    world.say(pull, "/plan a --target terraform_data.x")
    assert "To plan it all now, comment `/plan`." in summary(pull)
    pull.approve()
    world.say(pull, "/apply")
    assert ("1 to forget" in summary(pull), "to delete" in summary(pull)) == (True, False)


def test_merged_forget_does_not_become_somebody_elses_delete(either):
    world = either
    world.start(world.root("a", data("db")))
    first = world.open({"a/main.tf": data("x")})
    world.say(first, "/forget a terraform_data.db")
    world.merge(first)
    second = world.approved({"a/more.tf": data("y")})
    assert "which a merged pull request asked to forget" in summary(second)
    world.merge(second)
    assert world.values("a") == {"db": "v1"}
    world.say(second, "/forget a terraform_data.db")
    assert "Applied `a`" in world.say(second, "/apply", "reviewer")
    assert (world.values("a"), "1 forgotten" in summary(second)) == ({"x": "v1", "y": "v1"}, True)


def test_reader_with_an_empty_partial_plan_is_planned_in_full_after_the_merge(world):
    reader = world.root("user", world.reads("net"), made("x", of("net", "cidr")), data("other"))
    world.start(world.root("net", output("cidr", '"old"')), reader)
    pull = world.open({"net/main.tf": output("cidr", '"new"')})
    world.say(pull, "/plan user --target terraform_data.other")
    pull.approve()
    world.merge(pull)
    assert "Applied `user`" in world.say(pull, "/apply", "reviewer")
    assert world.values("user")["x"] == "new"
