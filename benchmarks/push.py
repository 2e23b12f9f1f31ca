"""From a push to the finished comment, against a tuned Atlantis: python -m benchmarks.push

Applied roots of 15 AWS resources share a module; the first push edits the module and the next adds a resource to one
root, with Terraform, the real AWS provider, moto, and the App's sandbox on. The baseline is only the engine commands
that Atlantis runs on every push (`init`, `workspace show`, `plan`), one root a core, with no server and no clone; the
real Atlantis runs beside it, and everything runs in a network namespace. Planpost's times are medians and the others
are single runs; memory is the peak PSS of all a side's processes on a first push, sampled in a run that is not timed
(Atlantis, which leaves a core idle, is sampled as it is timed).
"""

from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import click

from benchmarks.rig import app, atlantis, programs
from benchmarks.rig.estate import Estate, cloud, roots_in, services
from benchmarks.rig.figures import conclude, require, table
from benchmarks.rig.isolation import enter_own_network, scratch
from benchmarks.rig.memory import offspring, peak_megabytes
from benchmarks.rig.programs import Counts
from ghapp.demo.standin import StandIn
from tests.support import tools
from tests.support.repos import Repo, write

ONE_ROOT = {"live/root-0/queue.tf": 'resource "aws_sqs_queue" "added" {\n  name = "added"\n}\n'}


@dataclass
class Side:
    first: float | None = None
    next: float | None = None
    cold: float | None = None
    cold_one: float | None = None
    megabytes: float | None = None


def measure_baseline(estate: Estate, roots: int, directory: Path) -> Side:
    def checkout(count: int) -> Path:
        place = Path(mkdtemp(dir=directory))
        write(place, estate.files(count) | estate.revision(1))
        return place

    kept = checkout(roots)
    first = programs.baseline(roots_in(kept), estate.counts(roots))
    write(kept, ONE_ROOT)
    return Side(
        first=first,
        next=programs.baseline(roots_in(kept), estate.counts(roots, create=1)),
        cold=first,
        cold_one=programs.baseline(roots_in(checkout(1)), estate.counts(1)),
        megabytes=peak_megabytes(
            lambda: programs.baseline(roots_in(checkout(roots)), estate.counts(roots)), without=offspring()
        ),
    )


def measure_app(estate: Estate, roots: int, rounds: int, hub: StandIn, directory: Path, aws: dict[str, str]) -> Side:
    repository = hub.create_repository("acme/planpost", estate.files(roots))
    others = offspring()
    with app.serving(hub, directory, aws) as door:
        app.planned(door, app.opening(repository, ONE_ROOT), Counts(create=1), relayed=1)
        firsts, nexts = [], []
        for revision in range(1, rounds + 1):
            pull = app.opening(repository, estate.revision(revision))
            firsts.append(app.planned(door, pull, estate.counts(roots), relayed=roots))
            nexts.append(app.planned(door, app.pushing(pull, ONE_ROOT), estate.counts(roots, create=1), relayed=1))
        pull = app.opening(repository, estate.revision(rounds + 1))
        peak = peak_megabytes(lambda: app.planned(door, pull, estate.counts(roots), relayed=roots), without=others)
    return Side(first=median(firsts), next=median(nexts), megabytes=peak)


def plan_with_nothing_cached(estate: Estate, roots: int, directory: Path) -> float:
    place = Path(mkdtemp(dir=directory))
    Repo(place / "code", estate.files(roots)).commit(estate.revision(1))
    seconds, components = programs.planpost(
        place / "code", "plan --base HEAD~", PLANPOST_CACHE_DIR=str(place / "cache")
    )
    require(programs.reported_counts(components) == estate.counts(roots), f"planpost plan reported {components}")
    relays = [each["relay"] for each in components]
    require(relays == ["used"] * roots, f"the relay's outcomes were {relays}")
    return seconds


def measure_atlantis(estate: Estate, roots: int, hub: StandIn, directory: Path) -> Side:
    projects = {"atlantis.yaml": atlantis.config(f"live/root-{number}" for number in range(roots))}
    repository = hub.create_repository("acme/atlantis", estate.files(roots) | projects)
    side, others = Side(), offspring()
    with atlantis.serving(repository, directory):
        pull = app.opening(repository, estate.revision(1))

        def first_push() -> None:
            side.first = atlantis.planned(pull, estate.counts(roots))

        side.megabytes = peak_megabytes(first_push, without=others, every=0.25)
        side.next = atlantis.planned(app.pushing(pull, ONE_ROOT), estate.counts(roots, create=1))
    return side


def report(roots: int, ours: Side, baseline: Side, peer: Side) -> None:
    rows = [("", "Planpost", "baseline", "ratio", f"Atlantis {tools.VERSIONS['atlantis']}", "ratio")]
    properties = {}
    for field, label, unit, least in (
        ("first", f"{roots} roots, first push, warm from another pull request", "s", 5),
        ("next", "The next push, touching one of them", "s", 15),
        ("cold", f"{roots} roots, planpost plan, nothing cached", "s", 3),
        ("cold_one", "One root, planpost plan, nothing cached", "s", 1),
        ("megabytes", "Peak memory of all processes", "MB", 1),
    ):
        mine, bare, theirs = (getattr(side, field) for side in (ours, baseline, peer))
        rows.append((f"{label}, {unit}", mine, bare, bare / mine, theirs, theirs and theirs / mine))
        properties[f"{label}: a ratio of {least} or more against the baseline"] = bare / mine >= least
    table(*rows)
    conclude(properties)


@click.command(help=__doc__)
@click.option("--roots", type=click.IntRange(1), default=8, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True, help="Of each of Planpost's times.")
@click.option("--atlantis/--no-atlantis", "with_peer", default=True, help="Run the real Atlantis too.")
def main(roots: int, rounds: int, with_peer: bool) -> None:
    enter_own_network("terraform-provider-aws", *(["atlantis"] if with_peer else []))
    with scratch("aws", minutes=30) as directory, cloud() as aws, app.github(directory) as hub:
        estate = services(directory / "shared" / "service")
        ours = measure_app(estate, roots, rounds, hub, directory, aws)
        ours.cold, ours.cold_one = (
            median(plan_with_nothing_cached(estate, count, directory) for _ in range(rounds)) for count in (roots, 1)
        )
        baseline = measure_baseline(estate, roots, directory)
        peer = measure_atlantis(estate, roots, hub, directory) if with_peer else Side()
    report(roots, ours, baseline, peer)


if __name__ == "__main__":
    main()
