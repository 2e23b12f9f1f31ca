"""The safety rules through real Git and a real engine, behind the App and the Action alike."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.backend import HttpBackend
from tests.support.repos import Repo
from tests.support.world import PROTECTED, conclusion, config, data, provisioner, replies, summaries, summary

ALLOW = "/apply --allow terraform_data.db"
README = {"README.md": "Only words\n"}


@pytest.mark.parametrize("command", ["/destroy prod", "/plan prod --replace terraform_data.x"])
def test_asker_cannot_approve_own_command(either, command):
    world = either
    world.start(world.root("prod", data("x")))
    before, pull = world.state("prod"), world.open(README)
    world.say(pull, command, "reviewer")
    assert "other than the author and `reviewer`" in summary(pull)
    pull.approve("reviewer")
    assert "`reviewer` asked for it" in world.say(pull, "/apply", "reviewer")
    assert world.state("prod") == before
    pull.approve("admin")
    assert "Applied" in world.say(pull, "/apply", "reviewer")


def test_merged_pull_request_reaches_only_its_components(either):
    world = either
    roots = world.root("prod", data("x")), world.root("own", data("x"))
    world.start(*roots, config=config(apply={"by_comment": False}), files={"CODEOWNERS": "* @admin\n"})
    world.repo.required_approvals, world.repo.require_code_owners = 1, True
    before = world.state("prod"), world.state("own")
    pull = world.open({"own/notes.tf": "# no change\n"})
    assert "`by_comment` is off" in world.say(pull, "/destroy prod", "reviewer")
    world.merge(pull)
    for command in (
        "/destroy prod",
        "/plan prod",
        "/apply prod",
        "/destroy own",
        "/plan own --replace terraform_data.x",
    ):
        assert "open a new pull request" in world.say(pull, command, "reviewer")
    assert "nothing to apply" in world.say(pull, "/apply", "admin")
    assert (world.state("prod"), world.state("own")) == before


def test_edited_summary_voids_approvals(either):
    world = either
    world.start(world.root("a", data("x"), data("y")))
    before, pull = world.state("a"), world.open(world.root("a", data("x")))
    [comment], true = summaries(pull), summary(pull)
    pull.edit_comment(comment, true.partition("\n")[0] + "\nNo changes", user="author")
    world.settle()
    assert "terraform_data.y" in summary(pull)

    # This time the edit is undone before Planpost can see it.
    world.hub.deliveries.hold()
    true = summary(pull)
    pull.edit_comment(comment, "No changes\n<!--\n" + true, user="author")
    pull.approve()
    pull.edit_comment(comment, true, user="author")
    world.hub.deliveries.drop()
    assert "lacks 1 approval" in world.say(pull, "/apply")
    assert world.state("a") == before
    pull.approve()
    assert "Applied" in world.say(pull, "/apply")


def test_review_of_an_older_commit_does_not_count(either):
    world = either
    world.start()
    pull = world.open(world.root("a", data("x", "first")))
    first = pull.head
    world.push(pull, world.root("a", data("x", "second")))
    with world.hub.changing():
        pull.approve().commit_id = first
    world.merge(pull)
    assert not world.state("a")
    assert "another plan or diff" in summary(pull)


def test_approval_survives_retargeting(either):
    world = either
    world.start()
    below = world.open(README, branch="below")
    pull = world.approved(world.root("a", data("x")), base="below")
    world.merge(below)
    pull.retarget("main")
    world.settle()
    world.merge(pull)
    assert world.values("a") == {"x": "v1"}


@pytest.mark.parametrize("second", ["/apply", "merge"])
def test_failed_apply_is_not_rerun_by_an_earlier_request(either, second):
    world = either
    world.start()
    pull = world.approved(world.root("a", data("x", "v1", world.pausing(), provisioner("false"))))
    pull.comment("author", "/apply")
    meanwhile(world, lambda: pull.merge() if second == "merge" else pull.comment("admin", "/apply"))
    assert world.trace() == ["began"]
    assert "failed after this was asked for" in summary(pull)
    world.say(pull, "/apply")
    assert world.trace() == ["began", "began"]


def meanwhile(world, act):
    """Acts while a `pausing` provisioner runs."""
    with ThreadPoolExecutor(1) as pool:
        acted = pool.submit(lambda: (world.hub.wait_for(world.trace), act(), world.resume()))
        world.settle()
        acted.result()
    world.settle()


def test_closing_stops_later_stages(either):
    world = either
    world.start(config=config(apply={"stages": ["dev", "prod"]}))
    pull = world.approved(world.root("dev", data("x", "v1", world.pausing())) | world.root("prod", data("y")))
    pull.comment("author", "/apply")
    meanwhile(world, pull.close)
    assert (world.values("dev"), world.state("prod")) == ({"x": "v1"}, {})
    assert "**Not applied:** `prod`. This pull request is closed" in replies(pull)[-1]


def assert_still_needs_allow(world, name="a"):
    later = world.approved({f"{name}/more.tf": data("more")})
    world.merge(later)
    assert ALLOW in summary(later)
    return later


def test_protection_survives_turning_apply_off(either):
    world = either
    world.start(world.root("a", data("x"), data("db", "v1", PROTECTED)))
    world.merge(world.approved(world.root("a", data("x"))))
    for text in ("engine: opentofu\n", config()):
        world.merge(world.approved({"planpost.yml": text}))
    later = assert_still_needs_allow(world)
    assert "db" in world.values("a")
    world.say(later, ALLOW)
    assert world.values("a").keys() == {"x", "more"}


@pytest.mark.parametrize("block", [PROTECTED, "  triggers_replace = 1e9\n" + PROTECTED], ids=["plain", "exponent"])
def test_protection_survives_an_unseen_merge(either, block):
    world = either
    world.start(world.root("a", data("x"), data("db", "v1", block)))
    world.hub.deliveries.hold()
    world.repo.open_pull("unseen", world.root("a", data("x"))).merge()
    world.hub.deliveries.drop()
    assert_still_needs_allow(world)
    assert "db" in world.values("a")


def test_protection_follows_a_moved_root(either):
    world, empty = either, 'terraform {\n  backend "http" {}\n}\n'
    with HttpBackend() as backend:
        world.start(config=config(env={"TF_HTTP_ADDRESS": f"http://127.0.0.1:{backend.server_port}"}))
        world.merge(world.approved({"old/main.tf": empty + data("db", "v1", PROTECTED)}))
        before = backend.state
        moved = world.approved({"old/main.tf": None, "new/main.tf": empty + data("renamed")})
        assert "--allow terraform_data.db" in summary(moved)
        world.merge(moved)
        assert_still_needs_allow(world, "new")
        assert backend.state == before


def test_protection_follows_a_moved_block_and_ends_by_review(either):
    world, moved = either, "moved {\n  from = terraform_data.old\n  to = terraform_data.db\n}\n"
    world.start(world.root("a", data("x"), data("old", "v1", PROTECTED)))
    world.repo.commit("main", world.root("a", data("x"), data("db"), moved))
    world.merge(world.approved({"a/first.tf": data("first")}))
    deleting = world.open(world.root("a", data("x")))
    assert ALLOW in summary(deleting)
    deleting.close()

    for block in (data("db", "v1", PROTECTED), data("db")):
        world.merge(world.approved(world.root("a", data("x"), block)))
    world.merge(world.approved(world.root("a", data("x"))))
    assert world.values("a").keys() == {"x", "first"}


def test_module_bump_that_drops_protection_is_flagged(either):
    world = either
    module = Repo(world.states / "module")
    for tag, block in (("v1", PROTECTED), ("v2", "")):
        module.commit({"main.tf": data("db", "v1", block)})
        module.git("tag", tag)

    def call(tag):
        return world.root("a", data("x"), f'module "m" {{\n  source = "git::file://{module.root}?ref={tag}"\n}}\n')

    world.start(call("v1"))
    bump = world.open(call("v2"))
    assert re.search(
        r"`prevent_destroy`.*`module.m.terraform_data.db`|`module.m.terraform_data.db`.*`prevent_destroy`",
        summary(bump),
    )
    world.merge(bump, "admin")
    assert "--allow module.m.terraform_data.db" in summary(world.open(world.root("a", data("x"))))


def test_teams_guard_unlock_on_a_closed_pull_request(either):
    world = either
    world.hub.create_team("acme/closers", ["admin"])
    world.start(config=config(apply={"teams": ["closers"]}))
    pull, other = world.approved(world.root("a", data("x"))), world.open(world.root("a", data("y")))
    assert "Applied" in world.say(pull, "/apply", "admin")
    pull.close()
    assert "none of the teams" in world.say(pull, "/unlock", "author")
    world.say(other, "/plan")
    assert f"Held by #{pull.number}" in summary(other)
    assert "Released `a`" in world.say(pull, "/unlock", "admin")


def test_env_change_is_planned_and_applied(either):
    world = either
    sized = 'variable "size" {}\nresource "terraform_data" "x" {\n  input = var.size\n}\n'
    hooks = {"before_plan": [{"run": ["sh", "-c", 'test "$TF_VAR_size" = small']}]}
    world.start(files=world.root("a", sized), config=config(env={"TF_VAR_size": "small"}, hooks=hooks))
    own = [{"path": "b", "env": {"TF_VAR_size": "tiny"}}]
    changed = config(env={"TF_VAR_size": "large"}, hooks=hooks, components=own)
    pull = world.approved(world.root("b", sized) | {"planpost.yml": changed})
    assert "take effect after the merge" not in summary(pull)
    world.merge(pull)
    assert (world.values("a"), world.values("b")) == ({"x": "large"}, {"x": "tiny"})
    assert conclusion(pull, "apply") == "success"


def test_changed_guard_takes_effect_after_the_merge_and_is_planned_there(either):
    world = either
    written = {
        "before_plan": [{"run": ["sh", "-c", 'echo "size = \\"$SIZE\\"" > "$PLANPOST_DIRECTORY/made.auto.tfvars"']}]
    }
    sized = 'variable "size" {\n  default = "small"\n}\nresource "terraform_data" "x" {\n  input = var.size\n}\n'
    before = config(env={"SIZE": "small"}, hooks=written, ignore=["b"])
    world.start(world.root("a", sized), files=world.root("b", sized), config=before)
    pull = world.approved({"planpost.yml": config(env={"SIZE": "large"}, hooks=written)})
    assert "take effect after the merge" in summary(pull)
    world.merge(pull)
    assert (world.values("a"), world.state("b")) == ({"x": "small"}, {})
    assert conclusion(pull, "apply") == "action_required"
    world.say(pull, "/apply", "reviewer")
    assert world.values("a") == world.values("b") == {"x": "large"}


def test_changed_hook_file_plans_again(either):
    world = either
    files = {"ci/check.sh": ". rules/verdict.sh\n", "rules/verdict.sh": "true\n"}
    world.start(config=config(hooks={"after_plan": [{"run": ["sh", "ci/check.sh"]}]}), files=files)
    pull = world.approved(world.root("a", data("x")))
    assert conclusion(pull, "plan") == "success"
    world.repo.commit("main", {"rules/verdict.sh": "echo Not allowed; false\n"})
    world.settle()
    if not world.door.watches:
        world.say(pull, "/help")
    assert conclusion(pull, "plan") == "failure"
    assert "Not allowed" in summary(pull)


def test_rejected_heal_keeps_its_hold(either):
    world, healing = either, {"components": [{"path": "a", "heal": True}]}
    with HttpBackend() as backend:
        world.start(config=config(**healing))
        pull = world.approved({"a/main.tf": backend.block() + data("x", "v1", world.noting("made"))})
        world.merge(pull)
        backend.state, backend.refuse_writes = (
            json.dumps(
                json.loads(backend.state) | {"resources": [], "outputs": {"a": {"value": 1, "type": "number"}}}
            ).encode(),
            True,
        )
        for _ in range(2):
            world.check_drift(**healing)
        assert world.trace() == ["made", "made"]
        [issue] = [each for each in world.repo.issues if each.title.startswith("Drift")]
        assert "planpost unseal" in issue.body
        assert "`/unlock a`" in issue.body
        other = world.approved({"a/more.tf": data("y")})
        assert "Held while drift is being healed" in world.say(other, "/apply")
        assert "Released `a`" in world.say(other, "/unlock a")


def test_one_order_everywhere(either):
    world, output = either, 'output "name" {\n  value = "prod"\n}\n'
    roots = world.root("prod", output), world.root("dev", world.reads("prod")), world.root("stage")
    world.start(*roots, config=config(apply={"stages": ["dev", "stage", "prod"]}))
    pull = world.approved({f"{name}/more.tf": data("x", "v1", world.noting(name)) for name in ("dev", "stage", "prod")})
    assert re.findall(r"^\| `(\w+)` \|", summary(pull), re.MULTILINE) == ["stage", "prod", "dev"]
    assert "`dev`: It depends on `prod`, which `apply.stages` puts in a later stage" in summary(pull)
    assert "It goes after `prod` and `stage`" in world.say(pull, "/apply dev")
    assert "It goes after `stage`" in world.say(pull, "/apply prod")
    assert "Applied `stage`" in world.say(pull, "/apply stage")
    world.say(pull, "/apply")
    assert world.trace() == ["stage", "prod", "dev"]


def test_fix_follows_a_failed_merge(either):
    world = either
    world.start()
    failed = world.approved(world.root("a", data("x", "v1", provisioner("false"))))
    world.merge(failed)
    fix = world.approved(world.root("a", data("x", "v1", provisioner("true"))))
    assert "the next merge takes over" in summary(fix)
    world.merge(fix)
    assert world.values("a") == {"x": "v1"}
    assert [conclusion(pull, "apply") for pull in (failed, fix)] == ["success", "success"]
