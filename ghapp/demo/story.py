"""The demo: two pull requests against the real server, real Git and real OpenTofu."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ghapp.demo.deployment import PLANPOST, Deployment
from ghapp.demo.standin import StandIn
from ghapp.demo.standin.pull import Pull
from ghapp.demo.standin.repository import Repository
from ghapp.engine.install import find_engine
from ghapp.engine.processes import sandbox
from ghapp.github.publisher import MARKER
from ghapp.lifecycle.view.checks import APPLY_CHECK, PLAN_CHECK
from ghapp.model.errors import PlanpostError

EXAMPLE = Path(__file__).with_name("example")


@dataclass(frozen=True)
class Demo:
    server: Deployment
    repository: Repository
    states: Path
    say: Callable[[str], None]
    show: Callable[[str], None]  # Markdown

    def tell(self) -> None:
        self.say("1. A pull request changes three components. Each is planned with the new outputs of the one before.")
        pull = self._open("resize", "Add a subnet, grow the database, release 1.5.0")
        self.say("2. A reviewer approves once, and the author merges.")
        self._approve_and_merge(pull, expected="success")
        self._expect("old_cache" not in self._resources("app"), "the deleted resource is still in the state")
        self._expect("orders-large" in self._state("app"), "the app did not get the database's new host")

        self.say("3. A second pull request deletes the database, along with the line that protected it.")
        pull = self._open("drop", "Remove the orders database")
        self.say("4. It is approved and merged too. That is not enough.")
        self._approve_and_merge(pull, expected="action_required")
        self._expect("orders" in self._resources("database"), "the protected resource was destroyed")
        self.say("The first pull request was applied. The second was stopped, and the database is still there.")

    def _open(self, change: str, title: str) -> Pull:
        pull = self.repository.open_pull(change, _files(change, self.states), title=title)
        self._show(pull, PLAN_CHECK, "success")
        return pull

    def _approve_and_merge(self, pull: Pull, expected: str) -> None:
        pull.approve("reviewer")
        pull.merge("author")
        self._show(pull, APPLY_CHECK, expected)

    def _show(self, pull: Pull, name: str, expected: str) -> None:
        self.server.settle()
        for comment in pull.bot_comments:
            if comment.body.startswith(MARKER):
                self.show(comment.body.partition("\n")[2])
        check = pull.check(name)
        conclusion = check.conclusion if check else None
        self.show(f"Check `{name}`: **{conclusion}**")
        self._expect(conclusion == expected, f"{name} should be {expected}")

    def _state(self, component: str) -> str:
        return (self.states / f"{component}.tfstate").read_text()

    def _resources(self, component: str) -> set[str]:
        return {resource["name"] for resource in json.loads(self._state(component))["resources"]}

    def _expect(self, holds: bool, problem: str) -> None:
        if not holds:
            raise PlanpostError(
                f"The demo went wrong: {problem}. The server said:\n{self.server.log.read_text()[-4000:]}"
            )


@contextmanager
def running(directory: Path, say: Callable[[str], None], show: Callable[[str], None]) -> Iterator[Demo]:
    states = directory / "states"
    states.mkdir()
    find_engine("opentofu", (), say)
    settings = {"GRANTS": json.dumps([{"plan": {"read": [str(states)]}, "apply": {"write": [str(states)]}}])}
    if not sandbox.available():
        say("This kernel has no Landlock, so the demo runs its own example without the sandbox.")
        settings["SANDBOX"] = "off"
    with StandIn(directory / "github") as hub, Deployment(hub, directory / "server", "example", settings) as server:
        say("Starting Planpost and a local stand-in for GitHub, and creating the example's resources.")
        server.serve()
        files = _files("main", states)
        _create_resources(directory / "start", files, server)
        yield Demo(server, hub.create_repository("example/infrastructure", files), states, say, show)


def _files(change: str, states: Path) -> dict[str, str]:
    """State has to outlive every checkout, so the example's backends are pointed at a directory of their own."""
    root = EXAMPLE / change
    return {
        path.relative_to(root).as_posix(): path.read_text().replace("STATES", states.as_posix())
        for path in root.rglob("*")
        if path.is_file()
    }


def _create_resources(directory: Path, files: dict[str, str], server: Deployment) -> None:
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    command = [*PLANPOST, "apply", "--all", "--auto-approve"]
    done = subprocess.run(command, cwd=directory, env=server.environment, capture_output=True, text=True)
    if done.returncode:
        raise PlanpostError(f"The example could not be created:\n{done.stdout}{done.stderr}")
