"""People hear of what was not applied, and read the truth about what was."""

from tests.pulls.test_applying import audit_trail
from tests.support.world import conclusion, config, data, provisioner, replies, summary


def of_merge(world, pull):
    return conclusion(pull, "apply", pull.merge_commit)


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
    world.repo.required_checks = ["planpost/approval"]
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


def test_next_steps_are_true(world):
    by_hand = {"path": "b", "apply": {"on_merge": False}}
    world.start(world.root("a", data("x")), config=config(components=[by_hand]))
    holder = world.approved({"a/held.tf": data("held")} | world.root("b", data("x")))
    assert "Merging applies `a`." in summary(holder)
    other = world.approved({"a/other.tf": data("other")})
    world.say(holder, "/apply a")
    assert "terraform_data.held" in summary(other)
    assert "shows being undone. It can be applied from here once that is merged" in summary(other)
    world.push(holder, {"a/held.tf": data("held", "v2")})
    world.merge(holder)
    assert "which is merged but not fully applied" in summary(other)
    assert "once that is merged" not in summary(other)
    assert "comment `/apply`" in summary(holder)
    world.say(holder, "/apply", "reviewer")
    assert "Merging applies it." in summary(other)
    world.merge(other)
    assert (world.values("a"), world.values("b")) == ({"x": "v1", "held": "v2", "other": "v1"}, {"x": "v1"})
    assert conclusion(holder, "approval") == "success"


def test_notification_says_what_was_done(world):
    world.start(world.root("a", data("x")), config=config(hooks={"after_apply": [{"run": ["false"]}]}))
    pull = world.approved({"a/main.tf": data("y")})
    world.merge(pull)
    [told] = replies(pull)
    assert all(part in told for part in ("only partly applied", "1 created", "`after_apply` hooks have not passed")), (
        told
    )


def test_lost_answer_leaves_no_duplicate(either):
    world, faults = either, either.hub.faults
    repo = world.start(config=config())
    lost = [
        faults.bad_gateway(f"POST .*/{world.name}/{each}") for each in ("issues/1/comments", "(check-runs|statuses)")
    ]
    pull = world.approved(world.root("a", data("x", "steady")))
    late = pull.comment(pull.bot_comments[0].user, pull.bot_comments[0].body)  # one that had timed out
    lost += [faults.bad_gateway(f"POST .*/{world.name}/{each}$") for each in ("issues/1/comments", "issues")]
    world.say(pull, "/apply")
    world.merge(pull)
    lost += [] if world.door.watches else [faults.bad_gateway(f"POST .*/{world.name}/issues$")]
    path = world.states / "a.tfstate"
    path.write_text(path.read_text().replace("steady", "drifted"))
    world.check_drift()
    assert all(fault.hits for fault in lost)
    assert (late in pull.comments, len(pull.bot_comments)) == (False, 2)
    assert [run.name for run in repo.check_runs if run.head_sha == pull.head].count("planpost/plan") <= 1
    assert sorted(each.title for each in repo.issues) == ["Drift on main", "Planpost ledger"][: 2 - world.door.watches]
