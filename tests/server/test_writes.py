"""GitHub allows 500 writes an hour."""

import pytest

from ghapp.server.jobs.budget import SharedBudget
from ghapp.server.settings import load_settings
from ghapp.server.startup import open_database
from tests.support.world import World, app_door, conclusion, data, summary


def writes(world, action):
    before = len(world.hub.content_requests)
    action()
    world.settle()
    return [str(each) for each in world.hub.content_requests[before:]]


def test_unchanged_neighbours_cost_no_write(world):
    world.start(world.root("a", data("x")))
    others = [world.repo.open_pull(f"other-{n}", {f"a/{n}.tf": data(f"n{n}")}) for n in range(30)]
    clashing = world.open({"a/same.tf": data("y")})
    merged = world.approved({"a/same.tf": data("y")})
    world.settle()
    shown = list(map(summary, others))
    made = writes(world, merged.merge)
    assert len(made) <= 20, made
    assert list(map(summary, others)) == shown
    assert "to create" not in summary(clashing)


def test_nothing_to_plan_costs_only_what_checks_require(world):
    world.start(config=None)
    assert writes(world, lambda: world.merge(world.open({"README.md": "One\n"}))) == []
    world.repo.commit("main", world.root("a") | {"planpost.yml": "engine: opentofu\napply: {}\n"})
    assert len(writes(world, lambda: world.merge(world.open({"README.md": "Two\n"})))) == 1
    world.repo.ruleset_checks = ["planpost/approval", "planpost/apply"]
    assert len(writes(world, lambda: world.merge(world.open({"README.md": "Three\n"})))) == 3


@pytest.mark.parametrize(("spent", "plans"), [(65, True), (92, False)])
def test_applies_go_first_when_writes_run_low(hub, tmp_path, spent, plans):
    with app_door(hub, tmp_path, WRITES_PER_HOUR="100") as door:
        door.serve()
        world = World(door)
        world.start()
        merged = world.approved(world.root("a", data("x")))
        world.settle()
        budget = SharedBudget(open_database(load_settings(door.environment)), world.repo.installation.id, 100)
        assert budget.share_left() == 1 - len(hub.content_requests) / 100
        for _ in range(spent - len(hub.content_requests)):
            budget.spend()
        opened = world.repo.open_pull("later", world.root("b", data("x")))
        hub.wait_for(lambda: conclusion(opened, "approval") or door.metric('planpost_jobs_total{outcome="postponed"}'))
        merged.merge()
        hub.wait_for(lambda: conclusion(merged, "apply", merged.merge_commit))
    assert "Applied" in summary(merged)
    assert bool(opened.bot_comments) == plans
    assert not [each for each in hub.content_requests if each.method == "PATCH" and "check-runs" in each.path][1:]
