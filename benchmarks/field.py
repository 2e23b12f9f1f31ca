"""Where real teams wait: python -m benchmarks.field

Each root keeps its state in S3 and fetches its module over Git. Every request to the cloud, to Git and to GitHub is
held for 100 ms, or 250 ms for the largest root. The App is timed from a signed webhook to the finished comment, with
warm caches. The baseline is Atlantis's engine commands, 15 roots at once, with no server, clone or call to GitHub.
Each figure is a single run.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import click
import requests

from benchmarks.rig import app, programs
from benchmarks.rig.distance import Distance
from benchmarks.rig.estate import CONFIG, LOCK_FILE, Estate, roots_in
from benchmarks.rig.figures import conclude, require, table
from benchmarks.rig.isolation import scratch
from benchmarks.rig.programs import INIT, Counts
from ghapp.demo.deployment import Deployment
from ghapp.demo.standin import Pull
from tests.support import aws
from tests.support.repos import Repo, write

ATLANTIS_POOL = 15
NEAR, FAR = 0.1, 0.25
BUCKET = "states"

# About three requests for each resource. A revision updates one resource in 25.
MODULE = """\
variable "name" { type = string }
variable "size" { type = number }
variable "revision" { type = number }

resource "aws_s3_bucket" "data" {
  count  = var.size / 25
  bucket = "${var.name}-${count.index}"
}

resource "aws_iam_role" "service" {
  count = var.size * 6 / 25
  name  = "${var.name}-${count.index}"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_sns_topic" "events" {
  count        = var.size * 10 / 25
  name         = "${var.name}-${count.index}"
  display_name = count.index % 10 == 0 ? "revision-${var.revision}" : "steady"
}

resource "aws_ssm_parameter" "setting" {
  count = var.size * 8 / 25
  name  = "/${var.name}/${count.index}"
  type  = "String"
  value = "value-${count.index}"
}
"""
WAITING = """\
terraform {
  required_providers {
    external = { source = "registry.terraform.io/hashicorp/external" }
  }
}

variable "name" { type = string }

data "external" "slow" {
  program = ["sh", "-c", "sleep 10; echo {}"]
}

resource "terraform_data" "setting" {
  input = "${var.name}-%d"
}
"""

Times = tuple[float, float]  # Planpost's and the baseline's


class Roots:
    """One root is applied, and the others get copies of its state, as in an `Estate`."""

    def __init__(self, cloud: str, source: str, size: int, directory: Path) -> None:
        self._cloud, self._source, self._size, self._directory = cloud, source, size, directory
        self.updates, self._lock = size // 25, {}
        [first] = self.checkout(1, 0)
        programs.terraform([first], INIT, "apply -auto-approve -input=false -parallelism=30")
        self._lock = {LOCK_FILE: (first / LOCK_FILE).read_text()}
        self._state = requests.get(self._address(0), headers=_SIGNED, timeout=60).content

    def files(self, roots: int, revision: int) -> dict[str, str]:
        call = f'source = "{self._source}"\nname = "size-{self._size}"\nsize = {self._size}\nrevision = {revision}'
        files = {"planpost.yml": CONFIG}
        for number in range(roots):
            backend = aws.s3_backend(BUCKET, f"{self._size}-{number}")
            own = {"main.tf": f'{aws.REQUIREMENTS}{backend}{aws.provider()}module "main" {{\n{call}\n}}\n'} | self._lock
            files |= {f"live/root-{number}/{name}": text for name, text in own.items()}
        return files

    def copy_state(self, roots: int) -> None:
        for number in range(1, roots):
            requests.put(self._address(number), self._state, headers=_SIGNED, timeout=60).raise_for_status()

    def checkout(self, roots: int, revision: int) -> list[Path]:
        return roots_in(write(mkdtemp(dir=self._directory), self.files(roots, revision)))

    def _address(self, number: int) -> str:
        return f"{self._cloud}/{BUCKET}/{self._size}-{number}"


_SIGNED = {
    "Authorization": "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/s3/aws4_request",
    "Content-Type": "",
}


@dataclass
class Field:
    door: Deployment
    distance: Distance
    directory: Path
    roots: Callable[[int], Roots]

    def opening(self, before: dict[str, str], after: dict[str, str]) -> Pull:
        hub = self.door.hub
        repository = hub.create_repository(f"acme/infra-{len(hub.repositories)}", before)
        self.door.settle()
        return app.opening(repository, after)

    def push(self, size: int, count: int, delay: float) -> Times:
        roots = self.roots(size)
        roots.copy_state(count)
        pull, counts = self.opening(roots.files(count, 0), roots.files(count, 1)), Counts(0, count * roots.updates)
        with self.distance.of(delay):
            ours = app.planned(self.door, pull, counts, relayed=count)
            return ours, programs.baseline(roots.checkout(count, 1), counts, ATLANTIS_POOL)

    def waiting(self, count: int) -> Times:
        estate = Estate(self.door.shared / "waiting", lambda revision: WAITING % revision, 1)
        pull = self.opening(estate.files(count), estate.revision(1))
        checkout = roots_in(write(mkdtemp(dir=self.directory), estate.files(count) | estate.revision(1)))
        with self.distance.of(NEAR):
            ours = app.planned(self.door, pull, estate.counts(count), relayed=0)
        return ours, programs.baseline(checkout, estate.counts(count), ATLANTIS_POOL)

    def terminal(self, size: int) -> Times:
        roots, place = self.roots(size), Path(mkdtemp(dir=self.directory))
        Repo(place, roots.files(1, 2))
        with self.distance.of(NEAR):
            ours, components = programs.planpost(place, "apply --all --auto-approve")
            bare, printed = programs.terraform(roots.checkout(1, 3), INIT, "apply -auto-approve -input=false")
        require([(each["status"], each["change"]) for each in components] == [("applied", roots.updates)], components)
        require(f"0 added, {roots.updates} changed" in printed, printed)
        return ours, bare

    def comment(self, size: int) -> Times:
        roots = self.roots(size)
        pull, counts = self.opening(roots.files(1, 0), roots.files(1, 4)), Counts(0, roots.updates)
        app.planned(self.door, pull, counts, relayed=1)
        with self.distance.of(NEAR):
            ours = app.applied(self.door, pull, counts)
        programs.baseline(checkout := roots.checkout(1, 5), counts)
        with self.distance.of(NEAR):
            return ours, programs.stored_plan_applied(checkout, counts)


# Those that apply come last, since they leave the copies of the state behind. Each has the ratio that it must reach.
ROWS: dict[str, tuple[str, float, Callable[[Field], Times]]] = {
    "one": ("One root of 150 resources", 3, lambda field: field.push(150, 1, NEAR)),
    "six": ("Six such roots", 2.2, lambda field: field.push(150, 6, NEAR)),
    "large": ("One root of 1,000 resources, 250 ms a request", 3, lambda field: field.push(1000, 1, FAR)),
    "waiting": ("24 roots that each wait 10 s", 1.2, lambda field: field.waiting(24)),
    "terminal": ("Plan and apply from a terminal", 1.5, lambda field: field.terminal(150)),
    "comment": ("/apply, against applying a stored plan", 0.45, lambda field: field.comment(150)),
}


@contextmanager
def _field() -> Iterator[Field]:
    distance, made = Distance(), dict[int, Roots]()
    with (
        scratch("aws", "external", minutes=30) as directory,
        aws.moto() as cloud,
        distance.to(cloud) as distant,
        patch.dict(os.environ, variables := aws.environment(distant)),
        distance.to_github(),
        app.github(directory) as hub,
        app.serving(hub, directory, variables) as door,
    ):
        aws.create_bucket(cloud, BUCKET)
        modules = hub.create_repository("acme/modules", {"main.tf": aws.REQUIREMENTS + MODULE}, private=False)

        def roots(size: int) -> Roots:
            if size not in made:
                made[size] = Roots(cloud, f"git::{modules.url}.git?ref=main", size, directory)
            return made[size]

        field = Field(door, distance, directory, roots)
        pull = field.opening(roots(150).files(1, 0), roots(150).files(1, 1))
        app.planned(door, pull, Counts(0, roots(150).updates), relayed=1)  # to warm the caches
        yield field


@click.command(help=__doc__)
@click.option("--row", "chosen", type=click.Choice(list(ROWS)), multiple=True, help="Only these.")
def main(chosen: tuple[str, ...]) -> None:
    with _field() as field:
        rows = [(label, least, *time(field)) for key, (label, least, time) in ROWS.items() if key in (chosen or ROWS)]
    table(
        ("Seconds", "Planpost", "baseline", "ratio"),
        *((label, ours, bare, bare / ours) for label, _, ours, bare in rows),
    )
    conclude({f"{label}: a ratio of {least} or more": bare / ours >= least for label, least, ours, bare in rows})


if __name__ == "__main__":
    main()
