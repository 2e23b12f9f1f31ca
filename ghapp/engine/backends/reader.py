"""Reads a backend through a root that has nothing else in it, so with no module, no provider and no write."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from ghapp.engine.backends import state
from ghapp.engine.backends.settings import configured, literals, state_only
from ghapp.engine.cache import Entry, key, remove
from ghapp.engine.drivers.driver import Invocation
from ghapp.engine.events import EngineError
from ghapp.engine.files import read_regular, replace_file
from ghapp.engine.modules.view import View, highest_listable
from ghapp.engine.processes.runner import Result, Runner
from ghapp.repo.hcl.facts import configuration_files, declarations

Command = Callable[..., Result]  # takes the arguments, and `workspace`


class StateReader:
    def __init__(self, runner: Runner, checkout: Path, given: Invocation) -> None:
        self._runner, self._checkout, self._given = runner.plus(given.environment), checkout, given
        self._names = configuration_files((path.name for path in given.root.glob("*")), runner.engine.name)
        # What is read here is passed on, so a link must not lead it to a file that the sandbox withholds.
        files = {name: (given.root / name).resolve() for name in self._names}
        inside = {name: file for name, file in files.items() if not runner.sandbox or file.is_relative_to(checkout)}
        self._code = {name: read_regular(file) or b"" for name, file in inside.items()}
        self.backend = configured(declarations(self._code, runner.engine.name), given)

    def local_file(self) -> Path | None:
        is_local = self.backend.type == "local"
        return (
            state.local_file(self._given.root, self._given.workspace, literals(self.backend.settings))
            if is_local
            else None
        )

    def has_state(self) -> bool:
        """True if it cannot be told, which leaves the error to the command that needs the state."""
        workspace, environment = self._given.workspace, self._runner.environment
        cluster = sorted(each for each in environment.items() if each[0].startswith("KUBE") or "ENDPOINT" in each[0])
        seen = Entry("probes", key(self.backend, workspace, cluster))  # states are seldom deleted
        if seen.path.exists():
            return True
        with suppress(EngineError), self._initialised() as (command, initialising):
            if (
                workspace in _listed(command)
                if workspace != "default"
                else not state.is_missing(initialising.diagnostics)
            ):
                seen.remember(lambda: b"exists")
                return True
            return False
        return True

    def workspaces(self) -> list[str]:
        """`default` always exists, so it counts only if it has resources."""
        with self._initialised() as (command, initialising):
            named = [each for each in _listed(command) if each != "default"]
            pulled = None if state.is_missing(initialising.diagnostics) else command("state", "pull")
            return ["default"] * bool(pulled and pulled.ok and state.has_resources(pulled.document())) + named

    def outputs(self) -> dict[str, dict[str, Any]]:
        workspace = self._given.workspace
        with self._initialised() as (command, initialising):
            exists = (
                workspace in _listed(command)
                if workspace != "default"
                else not state.is_missing(initialising.diagnostics)
            )
            printed = command("output", "-json", workspace=workspace).document() if exists else b""
            return msgspec.json.decode(printed or b"{}", type=dict[str, dict[str, Any]])

    @contextmanager
    def _initialised(self) -> Iterator[tuple[Command, Result]]:
        from ghapp.engine.backends.readonly import read_only  # slow to load, and seldom needed

        runner, given = self._runner, self._given
        private = Path(tempfile.mkdtemp(dir=runner.spool))
        view = View(private / "view", self._checkout if runner.sandbox else highest_listable(self._checkout))
        directory = view.of(given.root)
        hidden = {given.root / name for name in (*self._names, ".terraform", ".terraform.lock.hcl", ".git", "tests")}
        hidden.update(given.root.glob("*.t*test.*"))
        is_static = runner.engine.since(opentofu="1.8", terraform="99")
        variables = given.variables if is_static else ()
        try:
            view.open([given.root], hidden | {given.root / name for name in state.LOCAL_FILES})
            for name, code in self._code.items():
                replace_file(directory / name.removesuffix(".json"), state_only(name, code, is_static))
            with read_only(self.backend, runner.environment, private) as (options, environment):
                runner = runner.plus(environment, write=[private])

                def command(*arguments: str, workspace: str = "default") -> Result:
                    selecting = runner.plus({"TF_WORKSPACE": workspace} if workspace != "default" else {})
                    return selecting.run(directory, *arguments, "-no-color", *variables)

                settings = (f"-backend-config={each}" for each in (*given.backend_config, *options))
                # It fails on the providers that the state names, but only after it has recorded the backend.
                initialising = runner.init(directory, f"-plugin-dir={private}", *settings, *variables)
                if not state.recorded_backend(directory):
                    initialising.checked()
                view.open([given.root], hidden)
                yield command, initialising
        finally:
            remove(private)


def _listed(command: Command) -> list[str]:
    return state.workspaces_in(command("workspace", "list").checked())
