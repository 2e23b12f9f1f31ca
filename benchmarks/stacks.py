"""What planning against planned outputs costs: python -m benchmarks.stacks

A pull request edits a local in every root of a stack. In one run each root passes that value on as an output, so that
its readers must be planned with it. In the other no output changes. Both are timed from the webhook to the comment.
"""

from benchmarks.rig import app
from benchmarks.rig.figures import require, table
from benchmarks.rig.isolation import scratch
from tests.support.world import World, conclusion

# Each root, with the one that it reads.
SHAPES = {
    "Three layers": {f"layer-{index}": f"layer-{index - 1}" if index else None for index in range(3)},
    "Twelve layers": {f"layer-{index}": f"layer-{index - 1}" if index else None for index in range(12)},
    "One root with 60 readers": {"hub": None} | {f"reader-{index}": "hub" for index in range(60)},
}


def seconds(world: World, shape: dict[str, str | None], outputs_change: bool) -> float:
    def root(name: str, upstream: str | None, version: int) -> dict[str, str]:
        read = f"data.terraform_remote_state.{upstream}.outputs.value" if upstream else "0"
        return world.root(
            name,
            world.reads(upstream) if upstream else "",
            f"locals {{\n  version = {version}\n}}\n",
            f'resource "terraform_data" "x" {{\n  input = [local.version, {read}]\n}}\n',
            f'output "value" {{\n  value = {"local.version" if outputs_change else 1}\n}}\n',
        )

    world.start(*(root(*each, 1) for each in shape.items()))
    world.settle()
    pull = app.opening(world.repo, {path: text for each in shape.items() for path, text in root(*each, 2).items()})
    taken = app.answered(pull, lambda: conclusion(pull, "plan"))
    require(f"{len(shape)} to update" in app.headline(pull), app.comment(pull))
    require(("Planned with the outputs" in app.comment(pull)) == outputs_change, app.comment(pull))
    return taken


def main() -> None:
    with scratch(minutes=15) as directory, app.github(directory) as hub, app.serving(hub, directory, {}) as door:
        seconds(World(door), {"warm": None}, False)
        times = {name: [seconds(World(door), shape, each) for each in (False, True)] for name, shape in SHAPES.items()}
    rows = ((name, same, changing, changing / same) for name, (same, changing) in times.items())
    table(("Stack", "No output changes, s", "Every output changes, s", "Ratio"), *rows)


if __name__ == "__main__":
    main()
