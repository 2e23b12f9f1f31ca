"""A burst of signed deliveries while plans run: python -m benchmarks.webhooks

A process of its own posts real `pull_request` payloads, 20 at a time and each on a new connection, first to a Flask
route that only reads the body, under the App's gunicorn settings, then to `planpost serve`; a tenth are posted twice.
All the while two other pull requests are pushed to as fast as they are planned. The server's log must then show
exactly one finished job for each delivery.
"""

import json
import multiprocessing
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection, HTTPException
from itertools import count, cycle, islice
from statistics import median, quantiles
from typing import NamedTuple

import click
from flask import Flask, request

from benchmarks.rig.app import shows_head
from benchmarks.rig.figures import conclude, require, table
from benchmarks.rig.isolation import scratch
from ghapp.demo.deployment import Deployment
from ghapp.demo.standin import Delivery, Pull, StandIn
from ghapp.demo.standin.deliveries import TIME_LIMIT
from ghapp.server.setup.manifest import WEBHOOK_PATH
from ghapp.server.web.http import Gunicorn
from tests.support.postgres import Postgres
from tests.support.world import World, app_door, data

PLANNING = 2
SPAWN = multiprocessing.get_context("spawn")

Post = tuple[bytes, dict[str, str]]


class Burst(NamedTuple):
    statuses: Sequence[int]
    waits: Sequence[float]
    seconds: float

    def figures(self) -> dict[str, float]:
        return {
            "Median answer, ms": 1000 * median(self.waits),
            "99th percentile, ms": 1000 * quantiles(self.waits, n=100, method="inclusive")[-1],
            "Slowest answer, ms": 1000 * max(self.waits),
            "Whole burst, s": self.seconds,
        }


def post_all(address: str, posts: Sequence[Post], at_once: int) -> Burst:
    def send(post: Post) -> tuple[int, float]:
        began, connection = time.perf_counter(), HTTPConnection(address, timeout=2 * TIME_LIMIT)
        try:
            connection.request("POST", WEBHOOK_PATH, *post)
            answer = connection.getresponse()
            answer.read()
            return answer.status, time.perf_counter() - began
        except (OSError, HTTPException):
            return 0, time.perf_counter() - began
        finally:
            connection.close()

    began = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        statuses, waits = zip(*pool.map(send, posts), strict=True)
    return Burst(statuses, waits, time.perf_counter() - began)


def serve_nothing(address: str, ready: threading.Event) -> None:
    def create() -> Flask:
        app = Flask(__name__)
        app.add_url_rule(WEBHOOK_PATH, "empty", lambda: (request.get_data()[:0], 202), methods=["POST"])
        ready.set()
        return app

    Gunicorn(create, address).run()


@contextmanager
def empty_route() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    ready = SPAWN.Event()
    server = SPAWN.Process(target=serve_nothing, args=(address, ready))
    server.start()
    try:
        require(ready.wait(60), "gunicorn did not start")
        yield address
    finally:
        server.terminate()
        server.join()


@contextmanager
def planning(world: World, pulls: Sequence[Pull]) -> Iterator[list[float]]:
    """Keeps plans running. Afterwards the list holds the seconds from each push to its comment."""
    over, waits = threading.Event(), []

    def keep_pushing(pull: Pull) -> None:
        while not over.is_set():
            pull.commit(world.root(pull.branch, data("x", pull.head)))
            began = time.perf_counter()
            world.hub.wait_for(lambda: shows_head(pull), timeout=300)
            waits.append(time.perf_counter() - began)

    with ThreadPoolExecutor(len(pulls)) as pool:
        pushers = pool.map(keep_pushing, pulls)
        try:
            yield waits
        finally:
            over.set()
        list(pushers)


def finished_jobs(door: Deployment) -> Counter[str]:
    lines = (json.loads(line) for line in door.log.read_text().splitlines() if line.startswith("{"))
    return Counter(line.get("delivery") for line in lines if line["message"].startswith("Job done"))


def open_pulls(world: World, names: Iterator[int], number: int) -> list[Pull]:
    branches = [f"root-{name}" for name in islice(names, number)]
    return [world.repo.open_pull(branch, world.root(branch, data("x"))) for branch in branches]


@click.command(help=__doc__)
@click.option("--deliveries", "size", type=click.IntRange(10), default=2000, show_default=True)
@click.option("--at-once", type=click.IntRange(1), default=20, show_default=True)
@click.option("--pulls", type=click.IntRange(1), default=20, show_default=True, help="That the deliveries are about.")
@click.option("--postgres", is_flag=True, help="Instead of SQLite.")
def main(size: int, at_once: int, pulls: int, postgres: bool) -> None:
    with ExitStack() as stack:
        settings = {"DATABASE_URL": stack.enter_context(Postgres()).database()} if postgres else {}
        directory = stack.enter_context(scratch(minutes=15))
        hub = stack.enter_context(StandIn(directory / "github"))
        door = stack.enter_context(app_door(hub, directory, **settings))
        client = stack.enter_context(ProcessPoolExecutor(1, SPAWN))
        door.serve()
        world, names = World(door), count()
        world.start()
        subjects = open_pulls(world, names, pulls)
        events = islice(cycle(hub.deliveries.named("pull_request", "opened")), size)
        deliveries = [Delivery(event=each.event, payload=each.payload) for each in events]
        busy = open_pulls(world, names, PLANNING)
        door.settle()
        repeated = (each for index, each in enumerate(deliveries) for _ in range(1 + (index % 10 == 0)))
        posts = [(each.body, each.headers(hub.webhook_secret)) for each in repeated]
        with empty_route() as address, planning(world, busy) as calm:
            empty = client.submit(post_all, address, posts, at_once).result()
        require(set(empty.statuses) == {202}, f"the empty route answered {Counter(empty.statuses)}")
        with planning(world, busy) as stormy:
            ours = client.submit(post_all, door.settings["BIND"], posts, at_once).result()
            ended = time.perf_counter()
        door.settle(600)
        drained, jobs = time.perf_counter() - ended, finished_jobs(door)
        true = all(map(shows_head, subjects + busy))
    bare = empty.figures() | {"Median push to comment meanwhile, s": median(calm)}
    mine = ours.figures() | {"Median push to comment meanwhile, s": median(stormy)}
    table(
        (f"{len(posts):,} posts, {at_once} at a time", "Planpost", "empty route", "ratio"),
        *((label, mine[label], bare[label], mine[label] / bare[label]) for label in mine),
        ("Not accepted", len(posts) - ours.statuses.count(202), None, None),
        ("Plans meanwhile", len(stormy), len(calm), None),
        ("Until the queue was empty, s more", drained, None, None),
    )
    conclude(
        {
            f"All were accepted within {TIME_LIMIT} s": set(ours.statuses) == {202} and max(ours.waits) < TIME_LIMIT,
            "None was lost": all(jobs[each.guid] for each in deliveries),
            "None ran twice": all(jobs[each.guid] <= 1 for each in deliveries),
            "Every pull request has one finished comment": true and not hub.crashes,
        }
    )


if __name__ == "__main__":
    main()
