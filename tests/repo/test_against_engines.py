"""What the survey says of a root, held against what the engines do with it."""

import os
import re
import subprocess

from ghapp.repo.discovery.survey import survey
from ghapp.repo.git.tree import WorkingTree
from tests.repo.trees import THING, call, protected
from tests.support.repos import Link, write


def test_protections_and_state_path_agree_with_the_engine(tmp_path, engine):
    backend = 'terraform {\n backend "local" {\n workspace_dir = "%s"\n }\n}\n'
    main = backend % "overridden" + call("m", "./link") + protected("kept") + protected("off") + THING
    files = {
        "planpost.yml": f"engine: {engine}\ncomponents: [{{path: app, workspaces: [dev]}}]",
        "app/main.tf": main.replace("\n", "\r\n").encode("utf-8-sig"),
        "app/a_override.tf": backend % "../states" + protected("off", "false") + protected("thing"),
        "app/b_override.tf": 'resource "terraform_data" "kept" {\n input = 1e3\n lifecycle {}\n}',
        "app/link": Link("../modules/outer"),
        "modules/outer/main.tf": call("inner", "../inner"),
        "modules/inner/main.tf": protected("for_terraform"),
        "modules/inner/main.tofu": protected("for_opentofu"),
        "modules/inner/j.tf.json": '{"resource": {"terraform_data": {"j": {"lifecycle": {"prevent_destroy": true}}}}}',
    }
    component = survey(WorkingTree(write(tmp_path, files))).named("app")

    def run(*args):
        program = "tofu" if engine == "opentofu" else engine
        env = os.environ | {"TF_WORKSPACE": "dev"}
        return subprocess.run([program, *args], cwd=tmp_path / "app", env=env, capture_output=True, text=True)

    for step in (["init"], ["apply", "-auto-approve"]):
        done = run(*step)
        assert done.returncode == 0, done.stderr
    refused = re.findall(r"Resource (\S+) has lifecycle", run("plan", "-destroy", "-json").stdout)
    assert len(refused) == 4
    assert set(refused) == {each.address for each in component.protections}
    assert (tmp_path / "app" / component.backend.local_path).is_file()
