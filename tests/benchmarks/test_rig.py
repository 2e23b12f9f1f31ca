import subprocess
import sys

import pytest

from benchmarks.rig import atlantis, programs
from benchmarks.rig.figures import conclude
from benchmarks.rig.memory import offspring, peak_megabytes
from benchmarks.rig.programs import Counts
from tests.support.repos import write
from tests.support.world import data


@pytest.mark.parametrize(("holds", "code", "word"), [(True, 0, "holds"), (False, 1, "FAILS")])
def test_one_property_decides_the_exit_status(capsys, holds, code, word):
    with pytest.raises(SystemExit) as stop:
        conclude({"first": True, "second": holds})
    assert stop.value.code == code
    assert f"{word}  second" in capsys.readouterr().out


def test_baseline_gives_no_time_for_other_work_than_expected(tmp_path):
    roots = [write(tmp_path / name, {"main.tf": data("x")}) for name in "ab"]
    assert programs.baseline(roots, Counts(create=2)) > 0
    with pytest.raises(SystemExit, match="The work was not done"):
        programs.baseline(roots, Counts(update=2))


def test_peak_memory_counts_a_grandchild_that_has_ended():
    hungry = "import time; held = b'x' * (200 << 20); time.sleep(1)"
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", hungry]
    assert 200 < peak_megabytes(lambda: subprocess.run(command, check=True), without=offspring()) < 260


def test_atlantis_needs_a_network_namespace(tmp_path):
    with pytest.raises(RuntimeError, match="network namespace"), atlantis.serving(None, tmp_path):
        pass
