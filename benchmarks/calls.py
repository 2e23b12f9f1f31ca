"""Counts the requests to GitHub that each kind of event costs, for the App and the Action: python -m benchmarks.calls

GitHub allows an installation 500 writes and 5,000 requests an hour, and a workflow's token 1,000 requests.
"""

from collections import Counter
from collections.abc import Callable, Iterator

import click

from benchmarks.rig.figures import require, table
from benchmarks.rig.isolation import scratch
from ghapp.demo.standin import Exchange, StandIn
from tests.support.action import ActionDoor
from tests.support.world import World, app_door, data

Event = tuple[str, Callable[[], object]]


def events(world: World, neighbours: int, width: int) -> Iterator[Event]:
    """What lies between two events is not counted."""
    repo = world.start(world.root("a", data("x")))
    yield "A README pull request opens", lambda: repo.open_pull("words", {"README.md": "More\n"})
    yield "It merges", repo.pulls[-1].merge
    yield "A pull request opens", lambda: repo.open_pull("one", {"a/one.tf": data("one")})
    pull = repo.pulls[-1]
    yield "A push", lambda: pull.commit({"a/one.tf": data("one", "v2")})
    yield "A comment that is no command", lambda: pull.comment("reviewer", "Nearly there")
    yield "An approval", pull.approve
    yield "`/plan`", lambda: pull.comment("author", "/plan")
    yield "`/apply`", lambda: pull.comment("author", "/apply")
    yield "Its merge, already applied", pull.merge
    yield "A merge that applies", world.approved({"a/two.tf": data("two")}).merge
    yield "A merge that is refused", world.open(world.root("b", data("x"))).merge
    wide = {path: text for n in range(width) for path, text in world.root(f"wide-{n}", data("x")).items()}
    yield f"A merge that applies {width} components", world.approved(wide).merge
    for number in range(neighbours):
        repo.open_pull(f"other-{number}", {f"a/{number}.tf": data(f"n{number}")})
    yield f"A merge beside {neighbours} open on its component", world.approved({"a/three.tf": data("three")}).merge
    require(world.values("a").keys() == {"x", "one", "two", "three"}, "a change was not applied")


def measure(world: World, neighbours: int, width: int) -> dict[str, list[Exchange]]:
    made = {}
    for name, happen in events(world, neighbours, width):
        world.settle()
        before = len(world.hub.requests)
        happen()
        world.settle()
        made[name] = [each for each in world.hub.requests[before:] if each.path.startswith("/api/")]
    return made


def counts(made: list[Exchange]) -> tuple[int, int]:
    return len(made), sum(each.creates_content for each in made)


@click.command(help=__doc__)
@click.option("--neighbours", type=click.IntRange(0), default=30, show_default=True)
@click.option("--width", type=click.IntRange(1), default=10, show_default=True)
@click.option("--verbose", is_flag=True, help="List each event's requests.")
def main(neighbours: int, width: int, verbose: bool) -> None:
    with scratch(minutes=10) as directory:
        with StandIn(directory / "one") as hub, app_door(hub, directory / "app") as door:
            door.serve()
            app = measure(World(door), neighbours, width)
        with StandIn(directory / "two") as hub:
            hub.issue_list_lag = 0  # a runner takes longer than that to start
            action = measure(World(ActionDoor(hub, directory / "action")), neighbours, width)
    for door_name, made in (("App", app), ("Action", action)) if verbose else ():
        for name, requests in made.items():
            print(
                f"{door_name}: {name}",
                *(f"  {n} {kind}" for kind, n in Counter(each.kind for each in requests).items()),
                sep="\n",
            )
    rows = ((name, *counts(app[name]), *counts(action[name])) for name in app)
    table(("Event", "App: requests", "writes", "Action: requests", "writes"), *rows)


if __name__ == "__main__":
    main()
