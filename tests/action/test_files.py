"""action.yml, the example workflows and the pins, read as files."""

import re
import subprocess
import sys
from importlib.metadata import packages_distributions

import pytest
import yaml

from tests.action.enterprise_server import COPIES
from tests.action.runner import REQUIREMENTS
from tests.support import tools
from tests.support.action import EXAMPLE, ROOT, WORKFLOW

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
SERVER_LIBRARIES = {"alembic", "dbos", "dotenv", "flask", "gunicorn", "prometheus_client", "psycopg", "sqlalchemy"}
# actionlint 1.7.12 is older than GitHub's `queue`.
UNKNOWN_QUEUE = 'unexpected key "queue" for "concurrency" section'


@pytest.mark.parametrize("example", sorted(EXAMPLE.parent.glob("*.yml")), ids=lambda path: path.name)
def test_example_passes_actionlint(example, tmp_path):
    """As a local action, so that its inputs and outputs are checked too."""
    workflow = tmp_path / ".github" / "workflows" / example.name
    workflow.parent.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    workflow.write_text(re.sub(r"OWNER/planpost\S+", "./", example.read_text()))
    (tmp_path / "action.yml").write_text((ROOT / "action.yml").read_text())
    unknown = 'label "planpost-' if example.stem == "enterprise-server" else UNKNOWN_QUEUE
    command = [tools.program("actionlint"), "-ignore", unknown, workflow]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("path", COPIES, ids=lambda path: path.name)
def test_enterprise_server_copies_are_current(path):
    assert path.read_text() == COPIES[path](), "Run: python -m tests.action.enterprise_server"


def test_example_drops_no_run():
    for concurrency in (WORKFLOW["concurrency"], WORKFLOW["jobs"]["apply"]["concurrency"]):
        assert (concurrency["queue"], concurrency.keys()) == ("max", {"group", "queue"})
    assert "${{" not in WORKFLOW["jobs"]["apply"]["concurrency"]["group"]


def test_inputs_reach_scripts_only_through_env():
    steps = ACTION["runs"]["steps"]
    assert not [step["name"] for step in steps if "${{" in step.get("run", "")]
    mapped = {value: name for step in steps for name, value in step.get("env", {}).items()}
    for name in ACTION["inputs"]:
        prefix = "PLANPOST" if name in ("token", "teams-token", "secret") else "PLANPOST_INPUT"
        assert mapped[f"${{{{ inputs.{name} }}}}"] == f"{prefix}_{name.upper().replace('-', '_')}"


def test_action_imports_only_what_it_pins():
    """Every module that it could come to, the lazily imported ones included."""
    script = """
import importlib, pkgutil, sys
sys.modules["psutil"] = None  # OpenTelemetry uses it only where it is installed
already = set(sys.modules)
for package in "action store.comments reconcile lifecycle github execute engine repo render policy plan model".split():
    for module in pkgutil.walk_packages(importlib.import_module(f"ghapp.{package}").__path__, f"ghapp.{package}."):
        importlib.import_module(module.name)
print(*set(sys.modules) - already)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not [name for name in loaded if name.startswith(("ghapp.server", "ghapp.demo", "ghapp.cli"))]
    assert not SERVER_LIBRARIES & set(loaded)
    pinned = set(re.findall(r"^([\w-]+)==", REQUIREMENTS.read_text(), re.MULTILINE))
    assert not {name.replace("-", "_") for name in pinned} & SERVER_LIBRARIES
    owners = packages_distributions()
    for name in set(loaded) & owners.keys() - {"ghapp"}:
        assert pinned & {owner.lower().replace("_", "-") for owner in owners[name]}, name
