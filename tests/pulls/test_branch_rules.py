"""Rulesets, merge methods, queues and stacks, as GitHub has them."""

import pytest

from tests.support.world import PROTECTED, conclusion, config, data, provisioner, replies, summary


@pytest.fixture
def may_merge(world):
    world.hub.grant(contents="write")
    yield
    world.hub.grant(contents="read")


def stacked(world, *changes):
    pulls = []
    for number, files in enumerate(changes):
        pulls.append(world.repo.open_pull(f"layer-{number}", files, base=pulls[-1].branch if pulls else None))
    world.repo.stack(*pulls)
    world.repo.commit("main", {"README.md": "The trunk moves on\n"})
    world.settle()
    return pulls


def test_ruleset_reviews_are_enforced(either):
    world = either
    world.hub.create_team("acme/owners", ["owner"])
    world.hub.create_team("acme/security", ["guard"])
    repo = world.start(files={".github/CODEOWNERS": "* @admin\n/a/ @acme/owners # the last line wins\n"})
    repo.collaborators |= {"owner": "write", "guard": "write"}
    team = {"id": world.hub.id_of("acme/security"), "type": "Team"}
    wanted = [{"file_patterns": ["*.tf"], "minimum_approvals": 1, "reviewer": team}]
    repo.add_rule(
        "pull_request", required_approving_review_count=2, require_code_owner_review=True, required_reviewers=wanted
    )
    repo.add_rule("workflows", workflows=[{"path": ".github/workflows/scan.yml", "repository_id": repo.id}])
    pull = world.approved(world.root("a", data("x")))
    repo.run_workflow(pull.head, ".github/workflows/scan.yml", "failure")
    for lacking, user in (("1 more approval", "admin"), ("`acme/owners`", "owner"), ("`acme/security`", "guard")):
        assert lacking in world.say(pull, "/apply")
        pull.approve(user)
    assert "scan.yml" in world.say(pull, "/apply")
    assert not world.state("a")
    repo.run_workflow(pull.head, ".github/workflows/scan.yml", "success")
    world.say(pull, "/apply")
    assert world.values("a") == {"x": "v1"}


@pytest.mark.usefixtures("may_merge")
@pytest.mark.parametrize("rule", ["linear history", "methods", "queue", "stack"])
def test_automerge_obeys_the_branch(world, rule):
    repo = world.start(config=config(apply={"automerge": True}))
    repo.required_checks = ["planpost/apply"]
    repo.require_linear_history = rule == "linear history"
    if rule == "methods":
        repo.add_rule("pull_request", allowed_merge_methods=["rebase"])
    if rule == "queue":
        repo.add_rule("merge_queue")
    pull = world.approved(world.root("a", data("x")))
    if rule == "stack":
        repo.stack(pull, world.open({"README.md": "Above\n"}, base=pull.branch))
    assert "could not be merged" not in world.say(pull, "/apply")
    assert (pull.merged, pull.queued) == (rule != "queue", rule == "queue")
    if rule in ("linear history", "methods"):
        assert len(repo.git.show(pull.merge_commit).parents) == 1


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_stack_that_lands_at_once_is_applied(either, method):
    world = either
    world.start()
    pulls = stacked(world, *(world.root(name, data("x", "v1", world.noting(name))) for name in "abc"))
    for pull in pulls[:2]:
        pull.approve()
    assert "part of a stack" in world.say(pulls[1], "/apply")
    assert [conclusion(pull, "approval") for pull in pulls] == ["success", "success", "action_required"]
    world.merge(pulls[-1], "admin", method)
    assert sorted(world.trace()) == ["a", "b"]
    assert ["merged, but not applied" in "".join(replies(pull)) for pull in pulls] == [False, False, True]
    checks = [conclusion(pull, f"apply (#{pull.number})", pull.merge_commit) for pull in pulls]
    assert checks == ["success", "success", "failure"]
    world.say(pulls[-1], "/apply", "reviewer")
    assert sorted(world.trace()) == ["a", "b", "c"]


def test_stack_on_one_component_never_goes_backwards(world):
    world.start(world.root("a", data("x")))
    world.repo.commit("lower", {"a/main.tf": data("x", "v2", provisioner("true"))})
    upper = world.repo.open_pull("upper", {"a/main.tf": data("x", "v3")}, base="lower")
    lower = world.repo.open_pull("lower")
    world.repo.stack(lower, upper)
    world.settle()
    lower.approve()
    upper.approve()
    world.merge(upper)
    assert (world.values("a"), replies(lower)) == ({"x": "v2"}, [])
    assert "merged, but not applied" in replies(upper)[0]
    world.say(upper, "/apply", "reviewer")
    assert world.values("a") == {"x": "v3"}
    assert "Applied" in summary(lower)


def test_queue_refuses_a_plan_that_is_not_the_approved_one(either):
    world = either
    world.start(world.root("a", data("x")))
    world.repo.required_checks = ["planpost/approval"]
    pull = world.approved({"a/more.tf": data("y")})
    world.settle()
    for value, verdict in (("v1", "success"), ("drifted", "failure")):
        path = world.states / "a.tfstate"
        path.write_text(path.read_text().replace("v1", value))
        group = pull.enqueue()
        world.settle()
        assert conclusion(pull, "approval", group) == verdict


def test_team_that_does_not_exist_is_named(world):
    world.start(config=config(apply={"teams": ["platfrom"]}))
    pull = world.approved(world.root("a", data("x")))
    assert "cannot find `platfrom`" in world.say(pull, "/apply")
    assert not world.state("a")


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_stack_cannot_lower_its_own_guards(world, method):
    world.start()
    _, top = stacked(world, {"planpost.yml": config(apply={"approvals": 0})}, world.root("a", data("x")))
    world.merge(top, "author", method)
    assert (world.state("a"), "lacks 1 approval" in replies(top)[0]) == ({}, True)


def test_stack_can_land_one_at_a_time(world):
    world.start()
    pulls = stacked(world, world.root("a", data("x")), world.root("b", data("x")))
    for pull in pulls:
        pull.approve()
    for pull in pulls:
        world.merge(pull, "author", "squash")
    assert (world.values("a"), world.values("b")) == ({"x": "v1"},) * 2


def test_cause_of_a_refused_merge_outlives_the_next_plan(world):
    world.start(world.root("a", data("x"), data("db", "v1", PROTECTED)))
    pulls = stacked(world, {"a/main.tf": data("x") + data("db")}, {"a/main.tf": data("x")})
    pulls[1].approve()
    world.merge(pulls[1])
    assert "It would destroy or forget protected resources" in replies(pulls[1])[0]
    assert "db" in world.values("a")


def test_last_push_needs_somebody_elses_approval(world):
    world.start().add_rule("pull_request", require_last_push_approval=True)
    pull = world.open(world.root("a", data("x")))
    pull.commit({"a/more.tf": data("y")}, author="reviewer")
    world.settle()
    pull.approve()
    assert "someone who did not make it" in world.say(pull, "/apply")
    pull.approve("admin")
    assert "Applied" in world.say(pull, "/apply")
