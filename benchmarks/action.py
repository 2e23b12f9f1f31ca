"""Times the Action's own start-up, cold and cached, against a virtual environment with all of Planpost's pins.

python -m benchmarks.action [--rounds 5]

Wheels are downloaded first, so no figure includes the network. Each start installs if it must, and then handles a
comment that is no command, which loads all of the Action and asks GitHub nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.rig.figures import table

ROOT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
PINNED = ("--no-deps", "--require-hashes")


def start_action(directory: Path, cache: Path, environment: dict[str, str]) -> None:
    event = directory / "event.json"
    event.write_text(json.dumps({"issue": {"number": 1}}))
    environment = environment | {
        "PLANPOST_CACHE_DIR": str(cache),
        "PLANPOST_INPUT_MODE": "plan",
        "GITHUB_EVENT_NAME": "issue_comment",
        "GITHUB_EVENT_PATH": str(event),
        "GITHUB_OUTPUT": os.devnull,
    }
    installer = [sys.executable, "-I", str(ROOT / "ghapp" / "action" / "install.py")]
    python = subprocess.run(installer, env=environment, capture_output=True, text=True, check=True).stdout.strip()
    step = [python, "-I", "-X", "utf8", "-m", "ghapp.action"]
    subprocess.run(step, env=environment, input=b"token\n", stdout=subprocess.DEVNULL, check=True)


def install_everything(prefix: Path, environment: dict[str, str]) -> None:
    """What an Action would do that began with a new virtual environment and the App's pins."""
    subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
    python = str(prefix / "bin" / "python")
    pins = ROOT / "requirements" / "app.txt"
    subprocess.run([python, *PIP[1:], "install", *PINNED, "-r", pins], env=environment, check=True)
    subprocess.run([python, "-c", "import ghapp.action.step"], cwd=ROOT, check=True)


def timed(action: Callable[[], None]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def megabytes(directory: Path) -> float:
    return sum(path.lstat().st_size for path in directory.rglob("*")) / 1e6


def one_round(environment: dict[str, str]) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        whole, cache = directory / "whole", directory / "cache"
        return {
            "venv with the App's pins": (timed(lambda: install_everything(whole, environment)), megabytes(whole)),
            "Action, cold": (timed(lambda: start_action(directory, cache, environment)), megabytes(cache)),
            "Action, cached": (timed(lambda: start_action(directory, cache, environment)), megabytes(cache)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    count = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as wheels:
        for pins in ("app.txt", "action.txt"):
            subprocess.run([*PIP, "download", *PINNED, "-r", ROOT / "requirements" / pins, "-d", wheels], check=True)
        environment = dict(os.environ, PIP_NO_INDEX="1", PIP_FIND_LINKS=wheels)
        rounds = [one_round(environment) for _ in range(count)]
    seconds = {name: median(each[name][0] for each in rounds) for name in rounds[0]}
    baseline = next(iter(seconds.values()))
    rows = [(name, took, baseline / took, round(rounds[0][name][1])) for name, took in seconds.items()]
    table(("Start", f"Seconds, median of {count}", "Times faster", "MB on disk"), *rows)


if __name__ == "__main__":
    main()
