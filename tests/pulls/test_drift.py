import json

import pytest

from tests.support.world import data


def config(**keys):
    return json.dumps({"engine": "opentofu", "apply": {}, "drift": {"every": "1h"}} | keys)


@pytest.fixture(autouse=True)
def schedule_ends_with_the_test(world):
    yield
    world.repo.commit("main", {"planpost.yml": None})


def tamper(world, name, old, new):
    path = world.states / f"{name}.tfstate"
    path.write_text(path.read_text().replace(old, new))


def test_drift_opens_and_closes_issue(world):
    world.start(world.root("b", data("y")), config=config())
    world.merge(world.approved(world.root("a", world.real_file("motd"))))
    assert not world.repo.issues

    (world.states / "motd").unlink()
    world.repo.commit("main", {"b/pushed.tf": data("pushed")})
    world.repo.commit("main", {"planpost.yml": config(drift={"every": "3s"})})
    [issue] = world.hub.wait_for(lambda: world.repo.issues)
    world.hub.wait_for(lambda: "local_file.motd" in issue.body and "terraform_data.pushed" in issue.body)
    assert issue.state == "open"
    assert "Changed outside the engine: `local_file.motd`" in issue.body
    assert "has not been applied" in issue.body
    assert not (world.states / "motd").exists()

    world.repo.commit("main", {"b/pushed.tf": None})
    world.hub.wait_for(lambda: "pushed" not in issue.body)
    assert issue.state == "open"
    (world.states / "motd").write_text("steady")  # no push follows, so only the schedule can notice
    world.hub.wait_for(lambda: issue.state == "closed")
    assert world.repo.issues == [issue]


def test_heal_applies_only_approved_code_and_never_destroys(world):
    healed = {"components": [{"path": "*", "heal": True}]}
    world.start(config=config(**healed))
    roots = world.root("a", data("x", "steady")) | world.root("b", data("y", "v1", 'triggers_replace = "steady"'))
    world.merge(world.approved(roots | world.root("c", data("z", "steady"))))
    world.repo.commit("main", world.root("c", data("z", "unreviewed")))
    for name in "ab":
        tamper(world, name, "steady", "drifted")
    destructive = world.state("b")
    world.check_drift(**healed)
    assert world.values("a") == {"x": "steady"}
    assert world.state("b") == destructive
    assert world.values("c") == {"z": "steady"}
    [issue] = world.repo.issues
    assert "terraform_data.y" in issue.body
    assert "terraform_data.x" not in issue.body


def test_held_component_is_not_drift(world):
    world.start(world.root("a", data("x")), config=config())
    world.say(world.approved(world.root("a", data("x", "v2"))), "/apply")
    world.check_drift()
    assert not world.repo.issues
