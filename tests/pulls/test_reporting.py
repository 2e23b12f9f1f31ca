"""People hear of what was not applied, and read the truth about what was."""

from tests.pulls.test_applying import audit_trail
from tests.support.world import conclusion, config, data, provisioner, replies, summary


def of_merge(world, pull):
    check = world.repo.check(pull.merge_commit, "planpost/apply")
    return check and check.conclusion


def test_unapplied_merge_notifies(either):
    world = either
    world.start()
    unapproved = world.open(world.root("a", data("x")))
    world.merge(unapproved, "admin")
    [told] = replies(unapproved)
    assert all(part in told for part in ("@admin @author", "not applied", "lacks 1 approval", "comment `/apply`"))
    assert of_merge(world, unapproved) == "failure"
    world.say(unapproved, "/plan")
    assert "Applied" in world.say(unapproved, "/apply", "reviewer")
    assert (of_merge(world, unapproved), sum("@admin" in each for each in replies(unapproved))) == ("success", 1)

    partly = world.approved(world.root("b", data("x")) | world.root("c", data("x", "v1", provisioner("false"))))
    world.merge(partly)
    [told] = replies(partly)
    assert all(part in told for part in ("@author", "only partly applied", "`c`: Its apply", "provisioner error"))
    assert of_merge(world, partly) == "failure"


def test_applied_merge_stays_quiet(world):
    world.start()
    pull = world.approved(world.root("a", data("x")))
    world.merge(pull)
    assert (replies(pull), of_merge(world, pull)) == ([], "success")


def test_approval_that_does_not_count_is_named(either):
    world = either
    world.start()
    world.hub.deliveries.hold()
    pull = world.repo.open_pull("early", world.root("a", data("x")))
    pull.approve()
    world.hub.deliveries.release()
    world.settle()
    assert "`reviewer` does not count: the comment was not showing this plan" in summary(pull)
    assert conclusion(pull, "approval") == "action_required"
    pull.approve()
    world.settle()
    assert conclusion(pull, "approval") == "success"
    world.push(pull, world.root("a", data("x", "v2")))
    assert "`reviewer` does not count: the code has changed" in summary(pull)
    assert conclusion(pull, "approval") == "action_required"
    assert conclusion(world.open({"README.md": "Only words\n"}), "approval") == "success"


def test_partial_apply_reports_what_it_did(world):
    world.start(world.root("a", data("x"), data("y")))
    pull = world.approved({"a/main.tf": data("n", "v1", provisioner("sleep 1; false"))})
    world.say(pull, "/apply")
    for _ in range(2):
        assert "Applied: 2 deleted" in summary(pull)
        assert "terraform_data.x" in summary(pull)
        world.say(pull, "/plan")
    world.push(pull, {"a/main.tf": data("n")})
    assert "Applied earlier from this pull request: 2 deleted." in summary(pull)


def test_every_refusal_is_audited(world):
    world.start(world.root("a", data("x")), config=config(components=[{"path": "a", "destroy": False}]))
    pull = world.approved({"a/main.tf": data("x", "v2")})
    for command, user in (("/apply", "reader"), ("/unlock", "reader"), ("/destroy a", "author")):
        world.say(pull, command, user)
    (world.states / "a.tfstate").write_text("not a state")
    world.say(pull, "/apply")
    world.repo.commit("main", {"a/main.tf": data("x", "v3")})
    world.say(pull, "/apply")
    trail = audit_trail(world)
    assert [each.reason.code if each.reason else each.event for each in trail] == [
        *["gates.not_a_writer"] * 2,
        "stack.indestructible",
        "failed",
        "pulls.conflict",
    ]
    assert {each.commit for each in trail} == {pull.head}
