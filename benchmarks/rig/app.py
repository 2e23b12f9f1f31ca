"""The App, timed from a signed webhook to the finished comment."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from benchmarks.rig.figures import require
from benchmarks.rig.programs import Counts
from ghapp.demo.deployment import Deployment
from ghapp.demo.standin import Pull, Repository, StandIn
from tests.support.world import app_door, summaries


@contextmanager
def github(directory: Path) -> Iterator[StandIn]:
    """The stand-in behind TLS, trusted by whatever starts inside the block."""
    with StandIn(directory / "github", tls=True) as hub:
        trust = dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"), str(hub.certificate))
        with patch.dict(os.environ, trust):
            yield hub
    require(not hub.crashes, f"the stand-in failed: {hub.crashes}")


@contextmanager
def serving(hub: StandIn, directory: Path, variables: Mapping[str, str]) -> Iterator[Deployment]:
    """`planpost serve` with its default settings. Its engines get `variables`, and reach `directory / "shared"`."""
    with app_door(hub, directory, grants=[{"plan": {"env": variables}, "apply": {"env": variables}}]) as door:
        door.serve()
        door.settle()
        yield door


def opening(repository: Repository, files: Mapping[str, str]) -> Pull:
    """Its webhooks are held back for `answered`."""
    repository.hub.deliveries.hold()
    return repository.open_pull(f"change-{len(repository.numbered)}", files)


def pushing(pull: Pull, files: Mapping[str, str]) -> Pull:
    pull.hub.deliveries.hold()
    pull.commit(files)
    return pull


def answered(pull: Pull, finished: Callable[[], object]) -> float:
    """Sends the webhooks that were held back, and gives the seconds until `finished`."""
    pull.test_merge()  # GitHub's own work
    began = time.perf_counter()
    pull.hub.deliveries.release()
    pull.hub.wait_for(finished, timeout=900)
    return time.perf_counter() - began


def comment(pull: Pull) -> str:
    return "\n".join(each.body for each in summaries(pull))


def headline(pull: Pull) -> str:
    return next((line for line in comment(pull).splitlines() if line.startswith("### ")), "")


def shows_head(pull: Pull) -> bool:
    """Whether the comment is a finished one, about the latest commit."""
    line = headline(pull)
    return len(summaries(pull)) == 1 and pull.head[:7] in line and "Planning" not in line and "Applying" not in line


def planned(door: Deployment, pull: Pull, expected: Counts, *, relayed: int) -> float:
    """Seconds until the comment is finished. `relayed` plans must have used the relay, and none fallen back."""
    before = _relay_count(door, "used")
    seconds = answered(pull, lambda: shows_head(pull))
    require(headline(pull).startswith(f"### {expected.headline} · "), f"not {expected.headline}:\n{comment(pull)}")
    door.settle()
    used, fell_back = _relay_count(door, "used") - before, _relay_count(door, "fell_back")
    require((used, fell_back) == (relayed, 0), f"{used:g} of {relayed} plans used the relay; {fell_back:g} fell back")
    return seconds


def applied(door: Deployment, pull: Pull, expected: Counts) -> float:
    """Approves a planned pull request, and gives the seconds from `/apply` to its reply."""
    pull.approve()
    door.settle()
    door.hub.deliveries.hold()
    pull.comment("author", "/apply")
    seconds = answered(pull, lambda: any(each.body.startswith("<!-- planpost:reply") for each in pull.comments))
    require(f"Applied: {expected.update} updated" in headline(pull), comment(pull))
    door.settle()
    return seconds


def _relay_count(door: Deployment, outcome: str) -> float:
    return door.metric(f'planpost_relay_total{{outcome="{outcome}"}}') or 0
