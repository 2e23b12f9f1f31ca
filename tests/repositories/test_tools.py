"""Ordinary programs in the sandbox, and the engines that can be had."""

import os
import sys

import pytest

from ghapp.engine.install import find_engine
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.model.errors import PlanpostError
from ghapp.model.versions import nearest
from tests.engine.bench import RESOURCE, Bench
from tests.support import tools
from tests.support.repos import Link, write
from tests.support.world import config, data, summary


def test_ordinary_tools_run_in_the_sandbox(tmp_path, monkeypatch):
    script = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/library"\n'
    write(
        tmp_path,
        {"cli/v2/dist/cloud": script, "cli/v2/dist/library": "linked", "path/cloud": Link("../cli/v2/dist/cloud")},
    )
    (tmp_path / "cli/v2/dist/cloud").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'path'}:{os.environ['PATH']}")
    bench = Bench("opentofu", tmp_path, tools.cli_config(tmp_path))
    bench.write(RESOURCE)
    python = "import multiprocessing as m, shutil, tempfile; m.Lock(); shutil.make_archive(tempfile.mktemp(), 'zip')"
    command = "cat /dev/stdin; echo one >&2; echo two > /dev/stderr; cloud; "
    command += f'{sys.executable} -c "{python}"; ! ls /dev/shm 2>/dev/null'
    with bench.session(sandbox=Sandbox()) as session:
        done = session.run(["sh", "-ec", command], 60, stdin=b"given ")
    assert (done.code, done.stdout, done.stderr) == (0, b"given linked", "one\ntwo\n")


def test_denial_names_the_path_and_the_grant(world, tmp_path):
    (tmp_path / "settings").write_text("")
    hooks = {"before_plan": [{"run": ["touch", "/tmp/planpost-function.zip"]}]}
    world.start(config=config(components=[{"path": "a", "hooks": hooks}]))
    shown = summary(
        world.open(world.root("a", data("x")) | world.root("b", f'locals {{ a = file("{tmp_path}/settings") }}'))
    )
    assert "does not let this run reach `/tmp/planpost-function.zip`" in shown
    assert f"does not let this run reach `{tmp_path}/settings`" in shown
    assert "`PLANPOST_GRANTS`" in shown


@pytest.mark.parametrize("constraint", ["0.13.7", "~> 0.14.0", ">= 0.12, < 1"])
def test_engine_that_is_too_old_is_refused(constraint):
    with pytest.raises(PlanpostError, match=r"the oldest that Planpost can run is 1\.0\.0"):
        find_engine("terraform", [constraint], print)


@pytest.mark.parametrize(
    ("wanted", "named"), [("1.9.4", "1.9.6"), ("1.9.9", "1.9.8"), ("~> 1.6.0", "1.7.5"), (">= 3", "1.10.0")]
)
def test_nearest_version(wanted, named):
    assert nearest(["1.10.0", "1.5.7", "1.7.5", "1.9.2", "1.9.6", "1.9.8"], [wanted]) == named
