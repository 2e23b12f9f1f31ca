"""Memory and disk over many pull requests: python -m benchmarks.soak

One `planpost serve` on SQLite plans pull requests ten at a time; two of each ten are approved, merged and applied, and
the rest are closed. For the first half nothing is old enough to prune, which shows what levels off by itself. In the
second half the real sweep runs after each reading, with its clock set past the retention period, and so does
the tidying of the clone, three days on.
"""

import time
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
from sqlalchemy import func, inspect, select
from sqlalchemy import table as table_named

from benchmarks.rig.app import comment, headline
from benchmarks.rig.figures import conclude, require, table
from benchmarks.rig.isolation import scratch
from benchmarks.rig.memory import megabytes, offspring
from ghapp.demo.deployment import Deployment
from ghapp.demo.standin import StandIn
from ghapp.engine.cache import cache_directory
from ghapp.github.app import App
from ghapp.server.jobs import disk, sweep
from ghapp.server.jobs.queue import Queue
from ghapp.server.settings import load_settings
from ghapp.server.startup import open_database
from tests.support.world import World, app_door, data

WAVE, MERGED = 10, 2
READINGS = 10
LEVEL = 1.1


class Reading(NamedTuple):
    pulls: int
    memory: float
    threads: int
    descriptors: int
    database: float
    rows: int
    clone: float
    cache: float
    checkouts: int
    seconds: float


COLUMNS = ("Pulls", "PSS MB", "threads", "open files", "database MB", "rows", "clone MB", "cache MB", "checkouts", "s")


class Server:
    def __init__(self, door: Deployment) -> None:
        self._door = door
        self._settings = load_settings(door.environment)
        self._store = open_database(self._settings)

    def read(self, pulls: int, seconds: float) -> Reading:
        processes, home = offspring(), self._door.data_dir
        return Reading(
            pulls=pulls,
            memory=megabytes(processes),
            threads=sum(each.num_threads() for each in processes),
            descriptors=sum(each.num_fds() for each in processes),
            database=disk_megabytes(*home.glob("planpost.db*")),
            rows=sum(self.rows().values()),
            clone=disk_megabytes(*home.glob("clones/**/*")),
            cache=disk_megabytes(*cache_directory().rglob("*")),
            checkouts=len(list(home.glob("work/*/*"))),
            seconds=seconds,
        )

    def rows(self) -> dict[str, int]:
        names = inspect(self._store.engine).get_table_names()
        return {name: self._store.rows(select(func.count()).select_from(table_named(name)))[0][0] for name in names}

    def prune(self) -> None:
        settings = self._settings
        app = App(settings.api_url, settings.app_id, settings.private_key)
        with patch.object(sweep, "time") as clock:
            clock.time.return_value = time.time() + (settings.retention_days + 1) * sweep.DAY
            sweep.Sweep(settings, self._store, Queue(self._store), app).run()
        self._door.settle()
        # Within the retention period, past which the whole clone would go.
        disk.tidy(settings, self._store, time.time() + 3 * sweep.DAY)


def disk_megabytes(*paths: Path) -> float:
    return sum(path.lstat().st_blocks for path in paths) * 512 / 2**20


def wave(world: World, number: int) -> None:
    value, names = f"wave-{number}", [f"root-{(number + offset) % WAVE}" for offset in range(WAVE)]
    pulls = [world.repo.open_pull(f"{value}-{name}", world.root(name, data("x", value))) for name in names]
    world.settle()
    for pull in pulls:
        require("Plan: 1 to update" in headline(pull), comment(pull))
    for pull in pulls[MERGED:]:
        pull.close()
    for pull in pulls[:MERGED]:
        pull.approve()
        pull.merge()
    world.settle()
    for name, pull in zip(names, pulls[:MERGED], strict=False):
        require("Applied: 1 updated" in headline(pull) and world.values(name) == {"x": value}, comment(pull))


@click.command(help=__doc__)
@click.option("--pulls", type=click.IntRange(4 * WAVE), default=500, show_default=True, help="Rounded down to tens.")
def main(pulls: int) -> None:
    waves = pulls // WAVE
    count = min(READINGS, waves)
    with scratch(minutes=30) as directory, StandIn(directory / "github") as hub, app_door(hub, directory) as door:
        door.serve()
        world, server = World(door), Server(door)
        world.start(*(world.root(f"root-{number}", data("x")) for number in range(WAVE)))
        readings, left = [], []
        for index in range(count):
            began, numbers = time.perf_counter(), range(waves * index // count, waves * (index + 1) // count)
            for number in numbers:
                wave(world, number)
            readings.append(server.read(numbers.stop * WAVE, time.perf_counter() - began))
            if index + 1 >= count // 2:
                server.prune()
                left.append(server.rows())
    table(COLUMNS, *readings)
    first, middle, last = readings[0], readings[count // 2 - 1], readings[-1]
    growing = {name: rows - left[0][name] for name, rows in left[-1].items() if rows > left[0][name] + WAVE}

    def kilobytes_each(field: str, start: Reading, end: Reading) -> float:
        return 1024 * (getattr(end, field) - getattr(start, field)) / (end.pulls - start.pulls)

    table(
        ("Growth for each pull request, kB", "nothing pruned", "pruned"),
        *(
            (field, kilobytes_each(field, first, middle), kilobytes_each(field, middle, last))
            for field in ("memory", "database", "clone", "cache")
        ),
    )
    print(f"Rows that pruning left in the second half: {growing}\n")
    conclude(
        {
            "Memory grows by under a tenth over the second half": last.memory <= LEVEL * middle.memory,
            "No checkout outlives its job": not any(each.checkouts for each in readings),
            "The cache does not grow": last.cache <= first.cache,
            "The database grows by under a tenth once it is pruned": last.database <= LEVEL * middle.database,
            "The clone is no larger at the end than when tidying began": last.clone <= middle.clone,
            "Pruning leaves only the audit trail to grow": growing.keys() <= {"audit"},
        }
    )


if __name__ == "__main__":
    main()
