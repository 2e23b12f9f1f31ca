"""No passing fault uses up an event, and the sweep finds what no event announced."""

import errno
import os

import pytest

from ghapp.github.api import Refused, Unavailable
from ghapp.repo.git.repository import GitError
from ghapp.server.jobs.failures import is_outage, is_worth_retrying
from ghapp.server.jobs.job import Job
from tests.support.world import World, app_door, conclusion, config, data, replies, summary


@pytest.fixture
def alone(hub, tmp_path):
    with app_door(hub, tmp_path) as door:
        door.serve()
        yield World(door)


def test_pull_request_opened_during_refusals_is_planned(world):
    world.start()
    # Each attempt tries two tokens, so this outlasts the attempts that a lasting fault gets.
    with world.hub.faults.refuse(rf"GET .*/{world.name}/pulls/1$", 401, times=8, message="Bad credentials"):
        pull = world.open(world.root("a", data("x")))
    assert conclusion(pull, "plan") == "success"


def test_passing_faults_never_drop_a_merge(world):
    world.start()
    pull = world.approved(world.root("a", data("x")))
    world.settle()
    request = rf"GET .*/{world.name}/pulls/1$"
    with world.hub.faults.refuse(request, 502, times=3), world.hub.faults.refuse(request, 404) as last:
        world.merge(pull)
    assert (last.hits, world.values("a")) == (1, {"x": "v1"})


@pytest.mark.parametrize(
    ("error", "passing"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), True),
        (GitError("fatal: write error: No space left on device"), True),
        (Unavailable("502"), True),
        (Refused("422", 422), False),
        (OSError(errno.EACCES, os.strerror(errno.EACCES)), False),
    ],
)
def test_only_outages_are_waited_out(error, passing):
    assert is_outage(error) == is_worth_retrying(Job(kind="pull", attempt=100, faults=10), error) == passing


def test_lasting_refusal_is_reported(alone):
    alone.start()
    pull = alone.approved(alone.root("a", data("x")))
    alone.settle()
    alone.hub.faults.refuse("POST .*graphql", 403, times=None, message="Resource not accessible by integration")
    assert "not accessible" in alone.say(pull, "/apply")
    assert not alone.state("a")


def test_sweep_finds_what_was_never_recorded(alone):
    hub, door = alone.hub, alone.door
    limited = World(door)
    limited.start()
    door.settle()
    door.stop()
    hub.deliveries.hold()
    alone.start(config=config(drift={"every": "1h"}))
    opened = alone.repo.open_pull("open", alone.root("a", data("x")))
    merged = alone.repo.open_pull("merged", alone.root("b", data("x")))
    merged.merge()
    hub.deliveries.flush()
    hub.deliveries.drop()
    hub.faults.rate_limit(f"GET .*/{limited.name}/pulls", times=None)
    door.serve()
    hub.wait_for(lambda: conclusion(opened, "plan") and replies(merged) and alone.repo.issues)
    assert "terraform_data.x" in summary(opened)
    assert "merged, but not applied" in replies(merged)[0]
