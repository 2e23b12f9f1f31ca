"""Where Planpost gains little or pays, and how it grows: python -m benchmarks.limits

As in benchmarks.push, the App is timed from a signed webhook to the finished comment, with warm caches, against the
baseline's engine commands: for one very wide AWS root, for roots whose providers are too small for the relay, and for
ten times the roots. `/apply`, which plans afresh, is timed against `terraform apply` of a stored
plan in a directory that is already initialised. Each figure is a single run, and only linear growth is required.
"""

from pathlib import Path
from tempfile import mkdtemp

import click

from benchmarks.rig import app, programs
from benchmarks.rig.estate import Estate, cloud, roots_in, services
from benchmarks.rig.figures import conclude, table
from benchmarks.rig.isolation import scratch
from ghapp.demo.deployment import Deployment
from ghapp.demo.standin import Repository
from tests.support import aws
from tests.support.repos import write

GROWTH = 10
SLACK = 1.25

WIDE = """\
variable "name" { type = string }

resource "aws_sns_topic" "events" {
  count        = %(size)d
  name         = "${var.name}-${count.index}"
  display_name = count.index %% 10 == 0 ? "revision-%(revision)d" : "steady"
}
"""
SMALL = """\
variable "name" { type = string }

resource "random_id" "suffix" {
  count       = 6
  byte_length = 8
}

resource "tls_private_key" "signing" {
  count     = 3
  algorithm = "ED25519"
}

resource "terraform_data" "setting" {
  count = 6
  input = "${var.name}-${random_id.suffix[count.index].hex}-%d"
}
"""


def repository_of(door: Deployment, estate: Estate, roots: int) -> Repository:
    return door.hub.create_repository(f"acme/infra-{len(door.hub.repositories)}", estate.files(roots))


def pushed(door: Deployment, estate: Estate, roots: int, *, relay: bool = True) -> float:
    pull = app.opening(repository_of(door, estate, roots), estate.revision(1))
    return app.planned(door, pull, estate.counts(roots), relayed=roots * relay)


def checkout(estate: Estate, roots: int, revision: int = 1) -> list[Path]:
    return roots_in(write(mkdtemp(dir=estate.states), estate.files(roots) | estate.revision(revision)))


def baseline(estate: Estate, roots: int) -> float:
    return programs.baseline(checkout(estate, roots), estate.counts(roots))


def applied_by_comment(door: Deployment, estate: Estate) -> float:
    pull = app.opening(repository_of(door, estate, 1), estate.revision(2))
    app.planned(door, pull, estate.counts(1), relayed=1)
    return app.applied(door, pull, estate.counts(1))


def applied_from_file(estate: Estate) -> float:
    roots = checkout(estate, 1, revision=3)
    programs.baseline(roots, estate.counts(1))
    return programs.stored_plan_applied(roots, estate.counts(1))


@click.command(help=__doc__)
@click.option("--resources", type=click.IntRange(1), default=1000, show_default=True, help="In the wide root.")
@click.option("--roots", type=click.IntRange(1), default=8, show_default=True)
def main(resources: int, roots: int) -> None:
    with (
        scratch("aws", "random", "tls", minutes=30) as directory,
        cloud() as variables,
        app.github(directory) as hub,
        app.serving(hub, directory, variables) as door,
    ):
        service, small = services(door.shared / "service"), Estate(door.shared / "small", lambda n: SMALL % n, 6)
        pushed(door, service, 1), pushed(door, small, 1, relay=False)  # to warm the caches
        few, many = pushed(door, service, roots), pushed(door, service, GROWTH * roots)
        times = {
            f"{roots} roots with only small providers": (
                pushed(door, small, roots, relay=False),
                baseline(small, roots),
            ),
            "/apply of one root, against a stored plan": (
                applied_by_comment(door, service),
                applied_from_file(service),
            ),
        }
        wide = Estate(
            door.shared / "wide",
            lambda revision: aws.REQUIREMENTS + WIDE % {"size": resources, "revision": revision},
            len(range(0, resources, 10)),
            aws.REQUIREMENTS + aws.provider(),
        )
        times[f"One root of {resources:,} AWS resources"] = pushed(door, wide, 1), baseline(wide, 1)
    table(
        ("Seconds", "Planpost", "baseline", "ratio"),
        *((label, ours, bare, bare / ours) for label, (ours, bare) in times.items()),
    )
    table(("Seconds", f"{roots} roots", f"{GROWTH * roots} roots", "ratio"), ("First push", few, many, many / few))
    conclude({f"{GROWTH} times the roots take at most {GROWTH * SLACK:g} times as long": many / few <= GROWTH * SLACK})


if __name__ == "__main__":
    main()
