"""The test runs this file in a network namespace. The three stories share one installation of the Action."""

import json
import sys
from pathlib import Path

import yaml
from click.testing import CliRunner

from ghapp.cli import main
from ghapp.demo.standin import StandIn
from tests.action.runner import ActDoor, in_namespace, wheelhouse
from tests.support import tools
from tests.support.action import EXAMPLE, SECRET, plan_json
from tests.support.backend import HttpBackend
from tests.support.world import World, conclusion, data, provisioner, summary


def test_action_plans_and_applies(tmp_path):
    wheelhouse()
    tools.prefix("act")
    done = in_namespace(sys.executable, "-m", __name__, tmp_path)
    assert done.returncode == 0, done.stdout[-12_000:] + done.stderr


def plan_approve_apply_and_merge(world):
    door, seen = world.door, world.states / "seen"
    spying = provisioner(f"env > {seen}; cat /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ > {seen}-above")
    world.start(world.root("a", data("x")))
    pull = world.open(world.root("a", data("x", "v2"), data("spy", "v1", spying)) | world.root("b", data("y")))
    assert "terraform_data.spy" in summary(pull)
    assert conclusion(pull, "plan") == "success"
    assert "has-changes=true" in door.logs[-1]
    assert "[Planpost/apply]" not in door.logs[-1]
    assert world.values("a") == {"x": "v1"}

    pull.approve()
    assert "Applied" in world.say(pull, "/apply a")
    assert world.values("a") == {"x": "v2", "spy": "v1"}
    assert not world.state("b")
    assert "TF_VAR_role=applier" in seen.read_text()
    assert "PLANPOST_INPUT_MODE=apply" in Path(f"{seen}-above").read_text()
    for secret in (SECRET, *world.hub.tokens):
        assert secret not in seen.read_text()
    assert "PLANPOST_SECRET=" not in Path(f"{seen}-above").read_text()

    world.merge(pull)
    assert world.values("b") == {"y": "v1"}
    assert conclusion(pull, "apply") == "success"
    assert door.runs == [0] * 4
    assert not list(door.artifacts.iterdir())


def rescue_a_refused_state_on_enterprise_server(world):
    world.door.file.write_text(EXAMPLE.with_name("enterprise-server.yml").read_text())
    with HttpBackend() as backend:
        pull = world.approved({"c/main.tf": backend.block() + data("kept", "precious")})
        backend.refuse_writes = True
        world.merge(pull)
    assert world.door.runs[-1] != 0
    assert "::error" in world.door.logs[-1]
    [sealed] = world.door.artifacts.glob("planpost-rescued-*/*")
    assert f"planpost unseal {sealed.name}" in summary(pull)
    assert b"precious" not in sealed.read_bytes()
    opened = CliRunner().invoke(main, ["unseal", str(sealed)], env={"PLANPOST_SECRET": SECRET})
    assert json.loads(opened.stdout)["resources"][0]["name"] == "kept"


def summarise_in_a_matrix(world):
    door = world.door
    steps = [
        {"run": f"sed s/NAME/${{{{ matrix.leg }}}}/g {door.directory}/plan.json > plan.json"},
        {"uses": "OWNER/planpost@v0.1.0", "with": {"plans": "plan.json"}},
    ]
    job = {"runs-on": "ubuntu-latest", "strategy": {"matrix": {"leg": ["east", "west"]}}, "steps": steps}
    door.file.write_text(yaml.safe_dump({"on": "pull_request", "jobs": {"plan": job}}))
    (door.directory / "plan.json").write_text(plan_json("NAME"))
    pull = world.open({"notes.txt": "Anything\n"})
    assert door.runs[-1] == 0
    assert sorted("terraform_data.east" in each.body for each in pull.bot_comments) == [False, True]


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    with StandIn(directory / "github") as hub:
        world = World(ActDoor(hub, directory))
        plan_approve_apply_and_merge(world)
        rescue_a_refused_state_on_enterprise_server(world)
        summarise_in_a_matrix(world)
    assert not hub.crashes
