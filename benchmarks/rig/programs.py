"""The bare engine and the command line, timed."""

import json
import os
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.rig.figures import require
from ghapp.demo.deployment import PLANPOST

CORES = len(os.sched_getaffinity(0))
INIT = "init -input=false"
# What Atlantis runs in each root that a pull request touches, on every push.
BASELINE = (INIT, "workspace show", "plan -input=false -refresh -out default.tfplan")


class Counts(NamedTuple):
    create: int = 0
    update: int = 0

    @property
    def headline(self) -> str:
        return "Plan: " + ", ".join(f"{count:,} to {action}" for action, count in self._asdict().items() if count)


def run(command: Sequence[str], directory: Path, **variables: str) -> str:
    done = subprocess.run(
        command, cwd=directory, env=os.environ | variables, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    require(done.returncode == 0, f"{' '.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def terraform(roots: Sequence[Path], *commands: str, at_once: int = CORES) -> tuple[float, str]:
    """Seconds for these commands in every root, and all that they printed, without colour."""

    def work(root: Path) -> str:
        return "".join(run(["terraform", *command.split()], root) for command in commands)

    began = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        printed = "".join(pool.map(work, roots))
    return time.perf_counter() - began, re.sub(r"\x1b\[\d+m", "", printed)


def printed_counts(text: str) -> Counts:
    plans = re.findall(r"Plan: (\d+) to add, (\d+) to change, 0 to destroy", text)
    return Counts(sum(int(add) for add, _ in plans), sum(int(change) for _, change in plans))


def baseline(roots: Sequence[Path], expected: Counts, at_once: int = CORES) -> float:
    seconds, printed = terraform(roots, *BASELINE, at_once=at_once)
    require(printed_counts(printed) == expected, f"the engine planned {printed_counts(printed)}, not {expected}")
    return seconds


def stored_plan_applied(roots: Sequence[Path], expected: Counts) -> float:
    """After `baseline`."""
    seconds, printed = terraform(roots, "apply -input=false default.tfplan")
    require(f"0 added, {expected.update} changed" in printed, printed)
    return seconds


def planpost(directory: Path, command: str, **variables: str) -> tuple[float, list[dict[str, Any]]]:
    """Seconds, and what it reported of each component."""
    began = time.perf_counter()
    printed = run([*PLANPOST, *command.split(), "--format", "json"], directory, **variables)
    return time.perf_counter() - began, json.loads(printed)["components"]


def reported_counts(components: Sequence[Mapping[str, Any]]) -> Counts:
    return Counts(sum(each["add"] for each in components), sum(each["change"] for each in components))
