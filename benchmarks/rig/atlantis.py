"""The real Atlantis, serving one repository of the stand-in."""

import socket
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from benchmarks.rig.app import answered
from benchmarks.rig.figures import require
from benchmarks.rig.isolation import has_own_network
from benchmarks.rig.programs import Counts, printed_counts
from ghapp.demo.standin import Pull, Repository
from tests.support import tools

PORT = 4141


def config(roots: Iterable[str]) -> str:
    watched = ["*.tf", "../../modules/**/*.tf"]
    projects = [{"dir": root, "autoplan": {"when_modified": list(watched)}} for root in roots]
    return yaml.safe_dump({"version": 3, "projects": projects})


@contextmanager
def serving(repository: Repository, directory: Path) -> Iterator[None]:
    if not has_own_network():
        raise RuntimeError("Atlantis listens on every interface and may call out, so it needs a network namespace.")
    hub, log = repository.hub, directory / "atlantis.log"
    options = {
        "data-dir": directory / "atlantis",
        "port": PORT,
        "gh-hostname": hub.url.removeprefix("https://"),
        "gh-user": "atlantis",
        "gh-token": hub.actions_token(repository),
        "gh-webhook-secret": hub.webhook_secret,
        "repo-whitelist": "*",
    }
    command = [tools.program("atlantis"), "server", *(f"--{name}={value}" for name, value in options.items())]
    hub.webhook_url = f"http://127.0.0.1:{PORT}/events"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            hub.wait_for(lambda: _listening() or server.poll() is not None)
            require(server.poll() is None, f"Atlantis did not start:\n{log.read_text()}")
            yield
        finally:
            server.kill()


def _listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def planned(pull: Pull, expected: Counts) -> float:
    """Atlantis sets its commit status straight after the last part of its comment."""
    earlier = len(pull.comments)

    def finished() -> bool:
        status = pull.repository.statuses.get(pull.head, {}).get("atlantis/plan")
        return bool(status and status.state != "pending")

    seconds = answered(pull, finished)
    said = "".join(each.body for each in pull.comments[earlier:])
    require(printed_counts(said) == expected, f"Atlantis did not plan {expected}:\n{said[:4000]}")
    return seconds
