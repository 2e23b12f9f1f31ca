"""What an approval covers, and what protection stops, behind the App and the Action alike."""

import pytest

from tests.support.world import PROTECTED, conclusion, data, provisioner, summary

ALLOW = "/apply --allow terraform_data.db"


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_approved_merge_applies(either, method):
    world = either
    output = 'output "name" {\n  value = "net"\n}\n'
    world.start(world.root("z", data("x"), output), world.root("a", world.reads("z"), data("x")))
    pull = world.open({"z/more.tf": data("up", "v1", world.noting("upstream"))})
    world.push(pull, {"a/more.tf": data("down", "v1", world.noting("downstream"))})
    world.repo.commit("main", {"README.md": "The base moves on\n"})
    pull.approve()
    world.merge(pull, method=method)
    assert world.trace() == ["upstream", "downstream"]
    assert conclusion(pull, "apply") == "success"
    assert "approved by `reviewer`" in summary(pull)

    world.say(pull, "/apply", "reviewer")
    assert world.trace() == ["upstream", "downstream"]


def test_unapproved_merge_does_not_apply(either):
    world = either
    world.start()
    pull = world.open(world.root("a", data("x")))
    world.merge(pull, "admin")
    assert not world.state("a")
    assert conclusion(pull, "apply") == "action_required"
    assert "`/apply`" in summary(pull)

    assert "Not applied" in world.say(pull, "/apply", "author")
    assert not world.state("a")
    assert "Applied" in world.say(pull, "/apply", "reviewer")
    assert world.values("a") == {"x": "v1"}
    assert conclusion(pull, "apply") == "success"


def test_reader_approval_does_not_count(either):
    world = either
    world.start()
    pull = world.open(world.root("a", data("x")))
    pull.approve("reader")
    assert "lacks 1 approval" in world.say(pull, "/apply")
    assert not world.state("a")


def test_approval_survives_rebase(either):
    world = either
    world.start(files={"a/backend.tf": world.backend("a")})
    pull = world.approved({"a/main.tf": data("x")})
    world.repo.commit("main", {"a/notes.tf": "# planned again, to the same effect\n"})
    pull.rebase()
    world.settle()
    assert "Applied" in world.say(pull, "/apply")
    assert world.values("a") == {"x": "v1"}


@pytest.mark.parametrize("push", ["provisioner", "script"])
def test_approval_lapses_on_new_provisioner(either, push):
    world = either
    world.start()
    script = provisioner("sh run.sh")
    pull = world.approved(world.root("a", data("x", "v1", script)) | {"a/run.sh": "true\n"})
    changes = {
        "provisioner": world.root("a", data("x", "v1", script, world.noting("unreviewed"))),
        "script": {"a/run.sh": f"echo unreviewed >> {world.states}/trace\n"},
    }
    world.push(pull, changes[push])
    assert "another plan or diff" in world.say(pull, "/apply")
    world.merge(pull)
    assert not world.state("a")
    assert not world.trace()


def test_install_alone_applies_nothing(either):
    world = either
    world.start(config=None)
    pull = world.approved(world.root("a", data("x")) | {"planpost.yml": "engine: opentofu\napply: {approvals: 0}\n"})
    assert "only planned" in world.say(pull, "/apply")
    world.merge(pull)
    assert not world.state("a")
    assert "add `apply:" in summary(pull)
    assert conclusion(pull, "apply") is None


def test_half_failed_apply_resumes(either):
    world = either
    world.start()
    failing = data("second", "v1", provisioner(f"test -e {world.states}/fixed"))
    last = 'resource "terraform_data" "third" {\n  input = terraform_data.second.id\n}\n'
    pull = world.approved(world.root("a", data("first", "v1", world.noting("first")), failing, last))
    world.merge(pull)
    assert conclusion(pull, "apply") == "failure"
    assert conclusion(pull, "plan") == "success"
    assert "third" not in world.values("a")

    (world.states / "fixed").touch()
    assert "Applied" in world.say(pull, "/apply", "author")
    assert world.values("a").keys() == {"first", "second", "third"}
    assert world.trace() == ["first"]
    assert conclusion(pull, "apply") == "success"


def test_changed_upstream_output_stops_apply(either):
    world = either
    world.start(world.root("up", 'output "size" {\n  value = "small"\n}\n'))
    unknown = 'sha1("${terraform_data.seed.id}${data.terraform_remote_state.up.outputs.size}")'
    user = f'resource "terraform_data" "user" {{\n  input = {unknown}\n}}\n'
    pull = world.approved(world.root("down", world.reads("up"), data("seed"), user))
    upstream = world.states / "up.tfstate"
    upstream.write_text(upstream.read_text().replace("small", "large"))
    assert "differed from the approved one" in world.say(pull, "/apply")
    assert not world.values("down")


def test_reverted_component_is_not_applied(either):
    world = either
    world.start(world.root("a", data("x")), world.root("b", data("y")))
    # So that `b` has something to apply for as long as it is in scope.
    world.repo.commit("main", {"b/pushed.tf": data("pushed")})
    pull = world.open(world.root("a", data("x", "v2")) | world.root("b", data("y", "v2")))
    assert "terraform_data.pushed" in summary(pull)
    world.push(pull, world.root("b", data("y")))
    pull.approve()
    untouched = world.state("b")
    world.merge(pull)
    assert world.values("a") == {"x": "v2"}
    assert world.state("b") == untouched


def test_drift_after_approval_stops_apply(either):
    world = either
    world.start(world.root("a", data("x"), data("bystander", "steady")))
    pull = world.approved(world.root("a", data("x", "v2"), data("bystander", "steady")))
    path = world.states / "a.tfstate"
    path.write_text(path.read_text().replace("steady", "drifted"))
    drifted = world.state("a")
    world.merge(pull)
    assert world.state("a") == drifted
    assert "terraform_data.bystander" in summary(pull)
    assert "differed from the approved one" in summary(pull)

    world.say(pull, "/apply", "reviewer")
    assert world.values("a") == {"x": "v2", "bystander": "steady"}


def test_pull_request_cannot_lower_its_guards(either):
    world = either
    world.start(
        world.root("a", data("db"), data("x")), config="engine: opentofu\napply: {}\nprotect: [terraform_data.db]\n"
    )
    lowered = "engine: opentofu\napply: {approvals: 0, emergency: [author]}\nprotect: []\n"
    before = world.state("a")
    pull = world.open(world.root("a", data("x")) | {"planpost.yml": lowered})
    assert "lacks 1 approval" in world.say(pull, ALLOW)
    world.merge(pull)
    assert "lacks 1 approval" in world.say(pull, ALLOW)
    assert "not listed" in world.say(pull, f"{ALLOW} --emergency in a hurry")
    assert "protected" in world.say(pull, "/apply", "reviewer")
    assert world.state("a") == before


def test_second_name_for_a_state_gains_nothing(either):
    world = either
    strict = "engine: opentofu\napply: {approvals: 0}\ncomponents: [{path: prod, apply: {approvals: 1}}]\n"
    world.start(world.root("prod", data("x")), config=strict)
    moved = {"lax/backend.tf": world.backend("prod"), "lax/main.tf": data("x", "v2")}
    lax = {"planpost.yml": "engine: opentofu\napply: {approvals: 0}\n"}
    pull = world.open(moved | lax | dict.fromkeys(world.root("prod")))
    assert "lacks 1 approval" in world.say(pull, "/apply")
    assert world.values("prod") == {"x": "v1"}


def test_side_branch_is_never_applied(either):
    world = either
    world.start()
    world.repo.commit("feature", {"planpost.yml": "engine: opentofu\napply: {branches: [feature]}\n"})
    pull = world.approved(world.root("a", data("x")), base="feature")
    assert "only planned" in world.say(pull, "/apply")
    world.merge(pull)
    assert "terraform_data.x" in summary(pull)
    assert not world.state("a")


def test_own_required_check_does_not_deadlock(either):
    world = either
    world.start()
    world.repo.required_checks = ["planpost/plan", "planpost/apply", "tests"]
    world.repo.ruleset_checks = ["lint"]
    pull = world.approved(world.root("a", data("x")))
    pull.set_check("tests", None)
    assert "not green: `tests` and `lint`" in world.say(pull, "/apply")
    assert not world.state("a")
    pull.set_check("tests", "success")
    pull.set_status("lint", "success")
    world.say(pull, "/apply")
    assert world.values("a") == {"x": "v1"}
    assert conclusion(pull, "apply") == "success"


@pytest.mark.parametrize("removed", ["block", "module call", "lifecycle line"])
def test_deleted_block_is_still_protected(either, removed):
    world = either
    database = data("db", "v1", "triggers_replace = 1", PROTECTED)
    in_module = removed == "module call"
    call = 'module "m" {\n  source = "../modules/m"\n}\n'
    world.start(world.root("a", data("x"), call if in_module else database), files={"modules/m/main.tf": database})
    left = data("db", "v1", "triggers_replace = 2") if removed == "lifecycle line" else ""
    address = "module.m.terraform_data.db" if in_module else "terraform_data.db"
    before = world.state("a")
    pull = world.approved(world.root("a", data("x"), left))
    assert f"/apply --allow {address}" in summary(pull)
    world.merge(pull)
    assert "protected" in world.say(pull, "/apply --allow terraform_data.x")
    assert world.state("a") == before
    assert "Applied" in world.say(pull, f"/apply --allow {address}")
    assert world.state("a") != before


def test_protection_survives_stopped_merge(either):
    world = either
    world.start(world.root("a", data("x"), data("db", "v1", PROTECTED)))
    stopped = world.approved(world.root("a", data("x")))
    world.merge(stopped)
    later = world.approved({"a/more.tf": data("y")})
    assert f"#{stopped.number}, merged but not applied" in summary(later)
    world.merge(later)
    assert world.values("a").keys() == {"x", "db"}
    world.say(later, ALLOW)
    assert world.values("a").keys() == {"x", "y"}


def test_protection_removed_first_still_counts(either):
    world = either
    world.start(world.root("a", data("x"), data("db", "v1", PROTECTED)))
    world.merge(world.open(world.root("a", data("x"), data("db"))), "admin")
    world.merge(world.approved(world.root("a", data("x"))))
    assert "db" in world.values("a")


def test_applied_then_reverted_is_undone(either):
    world = either
    world.start(world.root("a", data("x")))
    pull = world.approved(world.root("a", data("x", "v2")) | {"README.md": "Stays\n"})
    world.say(pull, "/apply")
    assert world.values("a") == {"x": "v2"}
    world.push(pull, world.root("a", data("x")))
    assert "lacks 1 approval" in world.say(pull, "/apply")
    pull.approve()
    world.merge(pull)
    assert world.values("a") == {"x": "v1"}
    world.merge(world.approved({"a/more.tf": data("y")}))
    assert "y" in world.values("a")


def test_hold_survives_replan(either):
    world = either
    world.start(world.root("a", data("x")))
    first = world.approved({"a/first.tf": data("first")})
    world.say(first, "/apply")
    world.repo.commit("main", {"a/notes.tf": "# moves the base\n"})
    first.rebase()
    world.settle()
    held = world.state("a")
    second = world.approved({"a/second.tf": data("second")} | world.root("b", data("y")))
    assert f"Held by #{first.number}" in summary(second)
    assert f"Held by #{first.number}" in world.say(second, "/apply")
    world.merge(second)
    assert world.state("a") == held
    assert not world.state("b")


@pytest.mark.parametrize("order", ["reversed", "lost"])
def test_older_merge_never_undoes_newer(either, order):
    world = either
    world.start(world.root("a", data("x")))
    older = world.approved({"a/older.tf": data("older", "v1", world.noting("older"))})
    newer = world.approved({"a/newer.tf": data("newer", "v1", world.noting("newer"))})
    world.settle()
    deliveries = world.hub.deliveries
    deliveries.hold()
    older.merge()
    newer.merge()
    deliveries.release(deliveries.last("pull_request", "closed"))
    world.settle()
    deliveries.release() if order == "reversed" else deliveries.drop()
    world.settle()
    assert world.trace() == ["older", "newer"]
    assert world.values("a").keys() == {"x", "older", "newer"}
    assert [conclusion(pull, "apply") for pull in (older, newer)] == ["success", "success"]
