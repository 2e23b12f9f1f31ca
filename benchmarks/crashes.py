"""Workers killed and the database crashed in the midst of work: python -m benchmarks.crashes

Three workers, each with its own data directory and cache, share PostgreSQL and take pull requests that are merged,
applied by comment or pushed to again; at seeded points a worker gets SIGKILL and is restarted (a third of the kills are
aimed at a running provisioner), and once the database crashes. GitHub fails the first request of every kind, and a
seeded share of the rest: with a 502 after the request took effect, a 500, a 401 or a rate limit. Afterwards each
comment and check is compared with the real state file and with a trace that every provisioner appends to. Only waiting
is shortened: a worker counts as dead after 10 s, and the sweep that asks for refused deliveries again comes every 20 s.
"""

import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import TextIO

import click
import psutil

from benchmarks.rig.app import comment, headline, shows_head
from benchmarks.rig.figures import conclude, require, table
from benchmarks.rig.isolation import scratch
from ghapp.demo.deployment import Deployment
from ghapp.demo.standin import Pull, StandIn
from ghapp.demo.standin.faults import Fault, Faults
from ghapp.demo.standin.records import kind_of
from ghapp.server.jobs.job import Job
from ghapp.server.jobs.queue import Queue
from ghapp.server.settings import load_settings
from ghapp.server.startup import open_database
from tests.support.postgres import Postgres
from tests.support.world import World, app_door, conclusion, data, provisioner, replies, summaries

WORKERS = 3
AT_ONCE = 8
SWEEP_SECONDS = 20
PATIENCE_SECONDS = 120
KINDS = ("merged", "merged unapproved", "applied by comment", "pushed to again")
STEPS = 2  # of each story, at least


@dataclass
class Story:
    """One pull request, which adds a root of its own."""

    world: World
    name: str
    kind: str
    doomed: bool = False  # its worker is killed while its provisioner runs
    pull: Pull | None = None

    def steps(self, fleet: "Fleet") -> Iterator[Callable[[], object]]:
        """Acts, then yields what to wait for."""
        world = self.world
        slow = data("first", self.name, world.noting(self.name), provisioner(f"sleep {6 if self.doomed else 1}"))
        self.pull = pull = world.repo.open_pull(self.name, world.root(self.name, slow))
        yield lambda: shows_head(pull) and "Plan: 1 to create" in headline(pull)
        if self.kind == "pushed to again":
            pull.commit(world.root(self.name, slow, data("second")))
            yield lambda: shows_head(pull)
            return
        if self.kind == "merged unapproved":
            pull.merge()
            yield lambda: replies(pull)
            return
        pull.approve()
        pull.merge() if self.kind == "merged" else pull.comment("author", "/apply")
        if self.doomed:
            yield lambda: self.name in world.trace()
            fleet.kill(fleet.applying(self.name))
        yield lambda: conclusion(pull, "apply")

    def outcome(self) -> str:
        """What the pull request says, if that is true; otherwise `untrue`."""
        pull, world = self.pull, self.world
        if pull is None or len(summaries(pull)) != 1 or not shows_head(pull):
            return "untrue"
        interrupted = f"`{self.name}` was interrupted" in comment(pull)
        told = (
            self.kind in ("applied by comment", "merged unapproved") or interrupted
        )  # a reply, or word of a merge that fell short
        if len(replies(pull)) != told or conclusion(pull, "plan") != "success":
            return "untrue"
        facts = world.values(self.name), world.trace().count(self.name), conclusion(pull, "apply")
        if self.kind == "pushed to again":
            return "planned" if "Plan: 2 to create" in headline(pull) and facts == ({}, 0, None) else "untrue"
        notified = pull.merged and "@author" in "".join(replies(pull))
        if pull.merged and conclusion(pull, "apply", pull.merge_commit) != ("failure" if notified else "success"):
            return "untrue"
        if self.kind == "merged unapproved":
            return "refused and notified" if notified and facts == ({}, 0, "action_required") else "untrue"
        if interrupted:
            return "interrupted" if facts[2] == "failure" and notified == pull.merged else "untrue"
        applied = "Applied: 1 created" in headline(pull) and facts == ({"first": self.name}, 1, "success")
        return "applied" if applied else "untrue"

    def evidence(self) -> str:
        checks = [(each.name, each.conclusion, each.title) for each in self.pull.checks] if self.pull else []
        said = "\n".join(each.body for each in self.pull.bot_comments) if self.pull else "It was never opened."
        return f"{self.name}, {self.kind}: state {self.world.values(self.name)}, checks {checks}\n{said}\n"


class RandomFaults(Faults):
    def __init__(self, share: float, chance: Random) -> None:
        super().__init__()
        self.share, self._chance = share, chance
        self.dealt: Counter[str] = Counter()

    def take(self, request: str) -> Fault | None:
        with self._lock:
            if self.dealt[kind_of(request)] and self._chance.random() >= self.share:
                return None
            self.dealt[kind_of(request)] += 1
            status = self._chance.choice((502, 502, 500, 401, 429))
        headers = {"Retry-After": "2"} if status == 429 else {}
        return Fault(match="", times=1, status=status, headers=headers, takes_effect=status == 502)


class Fleet:
    def __init__(self, door: Deployment, database: Postgres, directory: Path) -> None:
        self._door, self._database, self._directory = door, database, directory
        door.serve("--web-only")
        self._queue = Queue(open_database(load_settings(door.environment)))
        self._workers = [self._start(number) for number in range(WORKERS)]
        self._swept = time.monotonic()
        self.faults: Counter[str] = Counter()
        door.hub.wait_for(lambda: door.metric("planpost_workers") == WORKERS)

    def _start(self, number: int) -> subprocess.Popen[bytes]:
        home = self._directory / f"worker-{number}"
        self._door.settings |= {"DATA_DIR": str(home / "data"), "CACHE_DIR": str(home / "cache")}
        return self._door.start("worker")

    def applying(self, root: str) -> int:
        """The worker whose engine is applying it, or the first if that is already over."""
        places = [Path(each.info["cwd"] or "") for each in psutil.process_iter(["cwd"])]
        checkouts = f"data/work/*/apply-*/code-*/*/{root}"
        return max(
            range(WORKERS), key=lambda number: any(each.match(f"worker-{number}/{checkouts}") for each in places)
        )

    def kill(self, number: int) -> None:
        last_words = "\n".join(line for line in self._door.log.read_text().splitlines() if not line.startswith("{"))
        require(self._workers[number].poll() is None, f"a worker died unaided:\n{last_words[-4000:]}")
        self._workers[number].kill()
        self._workers[number].wait()
        self._workers[number] = self._start(number)
        self.faults["kills"] += 1

    def crash_database(self) -> None:
        self._database.stop(crash=True)
        time.sleep(3)
        self._database.start()
        self.faults["database crashes"] += 1

    def sweep_when_due(self) -> None:
        if time.monotonic() > self._swept + SWEEP_SECONDS:
            self._queue.add([Job(kind="sweep")])
            self._swept = time.monotonic()

    def jobs_left(self) -> int:
        """Waits for the queue to empty, and for every refused delivery to be taken."""
        deliveries, deadline = self._door.hub.deliveries, time.monotonic() + PATIENCE_SECONDS
        while True:
            self.sweep_when_due()
            deliveries.flush()
            refused = sum(each.attempts[-1].status_code >= 300 for each in deliveries.all if each.attempts)
            if not (left := refused + self._queue.depth()) or time.monotonic() > deadline:
                return left
            time.sleep(0.5)


def play(stories: list[Story], fleet: Fleet, kills: int, chance: Random) -> None:
    """Faults are tied to steps rather than to the clock, so that they spread over the work on any machine."""
    appliers = [story for story in stories if story.kind in ("merged", "applied by comment")]
    for story in chance.sample(appliers, min(kills // 3, len(appliers))):
        story.doomed, kills = True, kills - 1
    steps = STEPS * len(stories)
    kills_at, crash_at = Counter(chance.choices(range(steps), k=kills)), chance.randrange(steps // 4, steps * 3 // 4)
    ahead = [story.steps(fleet) for story in stories]
    waiting: dict[Iterator[Callable[[], object]], Callable[[], object]] = {}
    step, deadline = 0, time.monotonic() + PATIENCE_SECONDS
    while (ahead or waiting) and time.monotonic() < deadline:
        fleet.sweep_when_due()
        if ahead and len(waiting) < AT_ONCE:
            waiting[ahead.pop(0)] = lambda: True
        for story in [story for story, ready in waiting.items() if ready()]:
            deadline = time.monotonic() + PATIENCE_SECONDS
            del waiting[story]
            if awaited := next(story, None):
                waiting[story] = awaited
                for _ in range(kills_at[step]):
                    time.sleep(chance.uniform(0, 2))
                    fleet.kill(chance.randrange(WORKERS))
                if step == crash_at:
                    fleet.crash_database()
                step += 1
        time.sleep(0.05)


@click.command(help=__doc__)
@click.option("--pulls", type=click.IntRange(2), default=50, show_default=True)
@click.option("--kills", type=click.IntRange(0), default=20, show_default=True)
@click.option("--faults", type=click.FloatRange(0, 1), default=0.02, show_default=True, help="Share of requests.")
@click.option("--seed", default=1, show_default=True)
@click.option("--log", type=click.File("w"), help="Keep the servers' log here.")
def main(pulls: int, kills: int, faults: float, seed: int, log: TextIO | None) -> None:
    with (
        Postgres() as database,
        scratch(minutes=20) as directory,
        StandIn(directory / "github") as hub,
        app_door(hub, directory, DATABASE_URL=database.database(), WORKER_TIMEOUT_SECONDS="10") as door,
    ):
        hub.faults = github = RandomFaults(faults, Random(seed))
        fleet, world = Fleet(door, database, directory), World(door)
        world.start()
        stories = [Story(world, f"root-{number}", KINDS[number % len(KINDS)]) for number in range(pulls)]
        began = time.perf_counter()
        play(stories, fleet, kills, Random(seed))
        left = fleet.jobs_left()
        kinds = {each.kind for each in hub.requests}
        seconds = time.perf_counter() - began
        outcomes = Counter(story.outcome() for story in stories)
        for story in stories:
            if story.outcome() == "untrue":
                print(story.evidence())
        runs = Counter(world.trace())
        cut_short = Counter(path.name.split("-")[0] for path in directory.glob("worker-*/data/work/*/*"))
        if log:
            log.write(door.log.read_text())
    table(
        ("Pull requests", pulls),
        *(
            (f"  {outcome}", outcomes[outcome])
            for outcome in ("planned", "applied", "refused and notified", "interrupted", "untrue")
        ),
        *((fault.capitalize(), count) for fault, count in fleet.faults.items()),
        ("Requests to GitHub that failed", github.dealt.total()),
        ("  kinds of request", len(github.dealt)),
        ("Apply jobs cut short", cut_short["apply"]),
        ("Deliveries refused and sent again", sum(each.redelivery for each in hub.deliveries.attempts)),
        ("Most runs of one provisioner", max(runs.values(), default=0)),
        ("Seconds", seconds),
    )
    conclude(
        {
            "Every fault was dealt": fleet.faults.total() == kills + 1 and kinds <= github.dealt.keys(),
            "Every pull request ends with one true comment": not outcomes["untrue"],
            "No apply ran twice": set(runs.values()) <= {1},
            "No job or delivery is left over": not left and not hub.crashes,
        }
    )


if __name__ == "__main__":
    main()
