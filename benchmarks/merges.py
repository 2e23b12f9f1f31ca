"""What a wide merge costs the worker: python -m benchmarks.merges

A pull request adds one resource to each of many roots, and is approved and merged. The figure is the CPU time of the
worker's own process from the merge until all is applied. The engine's and Git's processes are not counted.
"""

import time

import click
import psutil

from benchmarks.rig import app
from benchmarks.rig.figures import conclude, require, table
from benchmarks.rig.isolation import scratch
from tests.support.world import World, app_door, conclusion, data

GROWTH = 10
MOST = 12


def merged(world: World, worker: psutil.Process, roots: int) -> tuple[float, float]:
    """The worker's CPU seconds, and the seconds that passed."""
    names = [f"root-{index:03}" for index in range(roots)]
    world.start(files={f"{name}/backend.tf": world.backend(name) for name in names})
    pull = world.approved({f"{name}/main.tf": data("x") for name in names})
    world.settle()
    used, began = sum(worker.cpu_times()[:2]), time.perf_counter()
    pull.merge()
    world.hub.wait_for(lambda: conclusion(pull, "apply"), timeout=1800)
    figures = sum(worker.cpu_times()[:2]) - used, time.perf_counter() - began
    require(all(world.values(name) == {"x": "v1"} for name in names), f"not all {roots} roots were applied")
    return figures


@click.command()
@click.option("--roots", default=20, help="In the smaller merge.")
def main(roots: int) -> None:
    with scratch(minutes=30) as directory, app.github(directory) as hub, app_door(hub, directory) as door:
        door.serve("--web-only")
        worker = psutil.Process(door.start("worker").pid)
        merged(World(door), worker, 1)  # so that neither figure pays for imports
        small, large = (merged(World(door), worker, count) for count in (roots, roots * GROWTH))
    table(("Components", "Worker's CPU s", "Seconds"), (str(roots), *small), (str(roots * GROWTH), *large))
    ratio = large[0] / small[0]
    conclude({f"{GROWTH} times the components cost at most {MOST} times the CPU: {ratio:.1f}": ratio <= MOST})


if __name__ == "__main__":
    main()
