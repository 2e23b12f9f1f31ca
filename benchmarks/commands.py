"""Each command against the bare engine commands that do its work: python -m benchmarks.commands

The roots hold only `terraform_data`, so there is no provider for the relay to save on, and what shows is Planpost's own
cost: starting Python, finding the roots, `show -json`, redaction, and the second plan before an apply. Each side takes
its own copy through a life (plan, apply, output, drift, a moved backend, destroy), the engine one root a core, running
`init` only where it must. The engine has nothing like `import-atlantis`, so that stands against a Python process that
loads and dumps the same YAML. Each figure is a single run; a ratio under 1 means that Planpost is slower.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click
import yaml

from benchmarks.rig import atlantis
from benchmarks.rig.estate import roots_in
from benchmarks.rig.figures import require, table
from benchmarks.rig.isolation import scratch
from benchmarks.rig.programs import INIT, Counts, planpost, printed_counts, reported_counts, run, terraform
from ghapp.demo.deployment import PLANPOST
from tests.support.repos import Repo, write

MAIN = """\
resource "terraform_data" "setting" {
  count = %(resources)d
  input = { name = "root-%(root)d-${count.index}", tags = { team = "platform" }, ports = [80, 443] }
}

output "names" {
  value = terraform_data.setting[*].output.name
}
"""
BACKEND = 'terraform {\n  backend "local" {\n    path = "%s"\n  }\n}\n'
REWRITE_YAML = "import yaml; print(yaml.dump(yaml.load(open('atlantis.yaml'), yaml.CSafeLoader), Dumper=yaml.CDumper))"
PROJECTS_PER_ROOT = 50


class Copy:
    """One side's repository and states."""

    def __init__(self, directory: Path, roots: int, resources: int) -> None:
        self._states, self._numbers = directory / "states", range(roots)
        self._states.mkdir(parents=True)
        files = {f"live/root-{n}/main.tf": MAIN % {"root": n, "resources": resources} for n in self._numbers}
        self.code = Repo(
            directory / "code", files | self.backends("old") | {"planpost.yml": "engine: terraform\n"}
        ).root

    def backends(self, place: str) -> dict[str, str]:
        return {f"live/root-{n}/backend.tf": BACKEND % (self._states / f"{place}-{n}.tfstate") for n in self._numbers}

    def expect(self, place: str, resources: int) -> None:
        states = (json.loads(path.read_text()) for path in self._states.glob(f"{place}-*.tfstate"))
        found = sum(len(resource["instances"]) for state in states for resource in state["resources"])
        require(found == resources, f"{self._states} holds {found} resources, not {resources}")


def life(directory: Path, roots: int, resources: int) -> Iterator[tuple[str, float, float]]:
    """Each command, with Planpost's seconds and the engine's."""
    copies = ours, bare = Copy(directory / "ours", roots, resources), Copy(directory / "bare", roots, resources)
    total = roots * resources

    def both(command: str, *engine_commands: str) -> tuple[tuple[str, float, float], list[dict], str]:
        mine, components = planpost(ours.code, f"{command} --all")
        theirs, printed = terraform(roots_in(bare.code), *engine_commands)
        return (command.split()[0], mine, theirs), components, printed

    def expect(place: str, count: int) -> None:
        for copy in copies:
            copy.expect(place, count)

    row, components, printed = both("plan", INIT, "plan -input=false")
    require(reported_counts(components) == printed_counts(printed) == Counts(total), "the plans' counts are wrong")
    yield row
    yield both("apply --auto-approve", "apply -input=false -auto-approve")[0]
    expect("old", total)
    row, components, printed = both("output", "output -json")
    names = sum(len(each["outputs"]["names"]) for each in components)
    require(names == printed.count('"root-') == total, "outputs are missing")
    yield row
    row, components, printed = both("drift", "plan -input=false -detailed-exitcode")
    require([each["status"] for each in components] == ["unchanged"] * roots, "drift was reported")
    yield row
    for copy in copies:
        write(copy.code, copy.backends("new"))
    yield both("migrate-state", f"{INIT} -migrate-state -force-copy")[0]
    expect("new", total)
    yield both("destroy --auto-approve", "destroy -input=false -auto-approve")[0]
    expect("new", 0)


def importing(directory: Path, projects: int) -> tuple[str, float, float]:
    roots = [f"live/root-{number}" for number in range(projects)]
    Repo(directory, {f"{root}/main.tf": f"# {root}\n" for root in roots} | {"atlantis.yaml": atlantis.config(roots)})
    seconds = []
    for command in ([*PLANPOST, "import-atlantis", "--output", "-"], [sys.executable, "-c", REWRITE_YAML]):
        began = time.perf_counter()
        printed = run(command, directory)
        seconds.append(time.perf_counter() - began)
        written = yaml.safe_load(printed)
        require(len(written.get("components") or written["projects"]) == projects, "projects are missing")
    return "import-atlantis", *seconds


@click.command(help=__doc__)
@click.option("--roots", type=click.IntRange(1), default=20, show_default=True, help="Of the large input.")
@click.option("--resources", type=click.IntRange(1), default=100, show_default=True, help="In each of those roots.")
def main(roots: int, resources: int) -> None:
    projects = PROJECTS_PER_ROOT * roots
    with scratch(minutes=15) as directory:
        planpost(Copy(directory / "warm", 1, 1).code, "plan --all")
        small = [*life(directory / "small", 1, 10), importing(directory / "few", 1)]
        large = [*life(directory / "large", roots, resources), importing(directory / "many", projects)]
    print(f"Small: 1 root of 10 resources. Large: {roots} roots of {resources}, or {projects:,} Atlantis projects.\n")
    table(
        ("Seconds", "small", "bare", "ratio", "large", "bare", "ratio"),
        *((name, a, b, b / a, c, d, d / c) for (name, a, b), (_, c, d) in zip(small, large, strict=True)),
    )


if __name__ == "__main__":
    main()
