import json
import os
import re
import subprocess

import requests

from ghapp.demo.deployment import PLANPOST
from tests.pulls.test_planning import hooks_running, slow_plan
from tests.support.backend import HttpBackend
from tests.support.world import World, app_door, conclusion, data, summaries, summary


def restart(world, *, kill):
    [process] = world.door.processes
    process.kill() if kill else process.terminate()
    code = process.wait(60)
    world.door.processes.clear()
    world.hub.wait_for(lambda: world.door.metric("planpost_workers") is None)
    world.door.serve()
    return code


def test_killed_worker_plan_is_redone(own_world):
    world = own_world
    doomed = world.door.start("worker")
    world.door.serve("--web-only")
    world.start(config=slow_plan(world))
    pull = world.repo.open_pull("change", world.root("a", data("x")))
    hook = world.hub.wait_for(lambda: hooks_running(world))[0]
    doomed.kill()
    world.hub.wait_for(lambda: not hook.is_running() or hook.status() == "zombie")
    world.resume()
    world.door.start("worker")
    world.settle()
    assert "terraform_data.x" in summary(pull)
    assert conclusion(pull, "plan") == "success"


def test_killed_worker_apply_is_not_repeated(own_world):
    world = own_world
    world.door.serve()
    world.start(config="engine: opentofu\napply: {stages: [a, b]}\n")
    pull = world.approved(world.root("a", data("x", "v1", world.pausing())) | world.root("b", data("y")))
    pull.merge()
    world.hub.wait_for(world.trace)
    restart(world, kill=True)
    world.settle()
    assert "interrupted" in summary(pull)
    assert conclusion(pull, "apply") == "failure"
    assert "/unlock a" in world.say(pull, "/apply", "reviewer")
    assert list(world.door.data_dir.glob("work/*/apply-*/code-*/*/a/main.tf"))
    assert not world.state("b")

    # The engine outlives its worker, and finishes.
    world.resume()
    world.hub.wait_for(lambda: "x" in world.values("a") and not list(world.states.glob(".*.lock.info")))
    world.say(pull, "/unlock")
    world.say(pull, "/apply")
    assert world.trace() == ["began"]
    assert conclusion(pull, "apply") == "success"


def test_shutdown_lets_apply_save_state(own_world):
    world = own_world
    world.door.serve()
    world.start()
    with HttpBackend() as backend:
        slow = data("slow", "v1", "depends_on = [terraform_data.quick]", world.pausing())
        pull = world.approved({"a/main.tf": backend.block() + data("quick") + slow})
        pull.merge()
        world.hub.wait_for(world.trace)
        assert backend.lock
        assert restart(world, kill=False) == 0
        assert not backend.lock
        assert "quick" in [resource["name"] for resource in json.loads(backend.state)["resources"]]
        world.settle()
    assert conclusion(pull, "apply") == "failure"
    assert world.trace() == ["began"]


def test_rejected_state_write_is_rescued(own_world):
    world = own_world
    world.door.serve()
    world.start()
    with HttpBackend() as backend:
        pull = world.approved({"a/main.tf": backend.block() + data("x", "only-in-the-lost-state")})
        backend.refuse_writes = True
        world.merge(pull)
    [command] = re.findall(r"`planpost (unseal \d+) > errored.tfstate`", summary(pull))
    assert "/unlock a" in world.say(pull, "/apply", "reviewer")
    opened = subprocess.run([*PLANPOST, *command.split()], env=world.door.environment, capture_output=True, check=True)
    assert json.loads(opened.stdout)["resources"][0]["name"] == "x"
    for path in (*world.door.data_dir.rglob("*"), *world.door.shared.parent.glob("planpost.db*")):
        assert not path.is_file() or b"only-in-the-lost-state" not in path.read_bytes()


def test_missed_delivery_is_caught_up(own_world):
    world = own_world
    world.door.serve()
    world.start()
    merged = world.approved(world.root("a", data("x")))
    pushed = world.open(world.root("b", data("y")))
    world.door.stop()
    pushed.commit(world.root("b", data("later")))
    merged.merge()
    unseen = world.repo.open_pull("unseen", world.root("c", data("z")))
    world.hub.deliveries.flush()
    assert world.hub.deliveries.attempts[-1].status_code == 502
    world.door.serve()
    world.hub.wait_for(lambda: conclusion(unseen, "plan"))
    world.settle()
    assert world.values("a") == {"x": "v1"}
    assert "terraform_data.later" in summary(pushed)


def test_state_lock_left_behind_is_reported_and_cleared(world):
    with HttpBackend() as backend:
        world.start(files={"a/backend.tf": backend.block()})
        pull = world.approved({"a/main.tf": data("x")})
        backend.lock = json.dumps({"ID": "4d1c-left", "Operation": "OperationTypeApply"}).encode()
        world.say(pull, "/apply")
        assert "/unlock a --state 4d1c-left" in summary(pull)
        assert not backend.state
        assert "Cleared" in world.say(pull, "/unlock a --state 4d1c-left")
        assert not backend.lock
        assert "Applied" in world.say(pull, "/apply")


def test_outage_after_an_apply_delays_its_result_and_loses_nothing(world):
    world.start()
    pull = world.approved(world.root("a", data("x", "v1", world.pausing())))
    pull.merge()
    world.hub.wait_for(world.trace)
    postponed = world.door.metric('planpost_jobs_total{outcome="postponed"}')
    with world.hub.faults.outage():
        world.resume()
        world.hub.wait_for(lambda: world.door.metric('planpost_jobs_total{outcome="postponed"}') > postponed)
    world.settle()
    assert conclusion(pull, "apply") == "success"
    assert world.trace() == ["began"]


def test_database_outage_refuses_deliveries_and_loses_no_apply(hub, tmp_path, postgres):
    with app_door(hub, tmp_path, DATABASE_URL=postgres.database()) as door:
        door.serve()
        world = World(door)
        world.start()
        pull = world.approved(world.root("a", data("x", "v1", world.pausing())))
        pull.merge()
        hub.wait_for(world.trace)
        postgres.stop(crash=True)
        try:
            [attempt] = hub.deliveries.repeat(hub.deliveries.last("pull_request"))
            health = requests.get(f"{door.url}/healthz")
            world.resume()
            hub.wait_for(lambda: "The database is not answering" in door.log.read_text())
        finally:
            postgres.start()
        assert (attempt.status_code, health.status_code) == (503, 503)
        world.settle()
        assert conclusion(pull, "apply") == "success"
        assert world.trace() == ["began"]


def test_start_clears_what_dead_workers_left_but_never_an_applys_checkout(hub, tmp_path):
    with app_door(hub, tmp_path) as door:
        plan, apply, idle, recent = paths = [
            door.data_dir / name for name in ("work/dead/plan-1-x", "work/dead/apply-1-x", "clones/1", "clones/2")
        ]
        for path in paths:
            path.mkdir(parents=True)
        os.utime(idle, (0, 0))
        door.serve()
        hub.wait_for(lambda: not plan.exists() and not idle.exists())
    assert apply.exists()
    assert recent.exists()


def test_approval_of_a_plan_posted_just_before_a_kill_still_counts(hub, tmp_path):
    with app_door(hub, tmp_path, WORKER_TIMEOUT_SECONDS="3") as door:
        server = door.serve()
        world = World(door)
        world.start()
        fault = hub.faults.before(
            "(POST|PATCH) .*/check-runs",
            lambda: any("terraform_data.x" in each.body for each in summaries(pull)) and server.kill(),
            times=None,
        )
        pull = world.repo.open_pull("change", world.root("a", data("x")))
        server.wait(120)
        fault.lift()
        pull.approve()
        pull.merge()
        restart(world, kill=True)
        world.settle()
        assert world.values("a") == {"x": "v1"}
