"""Reads a backend through a root that has nothing else in it, so with no module, no provider and no write."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from ghapp.engine.backends import readonly, state
from ghapp.engine.backends.settings import Configured, configured, literals, state_only
from ghapp.engine.cache import Entry, key, remove
from ghapp.engine.drivers.driver import Invocation
from ghapp.engine.events import EngineError
from ghapp.engine.files import read_regular, replace_file
from ghapp.engine.modules.view import View, highest_listable
from ghapp.engine.processes.runner import Result, Runner
from ghapp.engine.providers import lockfile
from ghapp.model.outputs import Outputs
from ghapp.repo.hcl.facts import configuration_files, declarations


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
        """Of a backend that writes when it is read. True if that cannot be told, so that the error comes later."""
        workspace, environment = self._given.workspace, self._runner.environment
        cluster = sorted(each for each in environment.items() if each[0].startswith("KUBE") or "ENDPOINT" in each[0])
        seen = Entry("probes", key(self.backend, workspace, cluster))  # states are seldom deleted
        with suppress(EngineError):
            if not seen.path.exists():
                with self._opened() as root:
                    if not (root.has_default() if workspace == "default" else workspace in root.workspaces()):
                        return False
                seen.remember(lambda: b"exists")
        return True

    def workspaces(self) -> list[str]:
        """`default` is always listed, so it counts only if it has resources."""
        with self._opened() as root:
            named = [each for each in root.workspaces() if each != "default"]
            is_used = root.has_default() and state.has_resources(root.read("default", "state", "pull"))
            return ["default"] * is_used + named

    def outputs(self) -> Outputs:
        workspace, writes = self._given.workspace, self.backend.type in state.WRITE_WHEN_READ
        if writes and not self.has_state():
            return {}
        with self._opened() as root:
            exists = writes or workspace == "default" or workspace in root.workspaces()
            return msgspec.json.decode((exists and root.read(workspace, "output", "-json")) or b"{}", type=Outputs)

    @contextmanager
    def _opened(self) -> Iterator["_Root"]:
        runner, given = self._runner, self._given
        private = Path(tempfile.mkdtemp(dir=runner.spool))
        view = View(private / "view", self._checkout if runner.sandbox else highest_listable(self._checkout))
        hidden = {given.root / name for name in (*self._names, ".terraform", lockfile.NAME, ".git", "tests")}
        hidden.update(given.root.glob("*.t*test.*"))
        is_static = runner.engine.name == "opentofu" and runner.engine.since(opentofu="1.8", terraform="0")
        with ExitStack() as undo:
            undo.callback(remove, private)
            # A backend's first `init` would move local state into it.
            view.open([given.root], hidden | {given.root / name for name in state.LOCAL_FILES})
            for name, code in self._code.items():
                replace_file(view.of(given.root) / name.removesuffix(".json"), state_only(name, code, is_static))
            yield _Root(
                runner=runner.plus(write=[private]),
                directory=view.of(given.root),
                private=private,
                backend=self.backend,
                options=[f"-backend-config={each}" for each in given.backend_config],
                variables=given.variables if is_static else (),
                show_local_state=lambda: view.open([given.root], hidden),
                undo=undo,
            )


@dataclass(kw_only=True)
class _Root:
    runner: Runner
    directory: Path
    private: Path
    backend: Configured
    options: list[str]
    variables: Sequence[str]
    show_local_state: Callable[[], None]
    undo: ExitStack

    def workspaces(self) -> list[str]:
        return state.workspaces_in(self._run(self._guarded[0], "workspace", "list").checked())

    def has_default(self) -> bool:
        runner, first = self._guarded
        if self.backend.type == "kubernetes" and (options := readonly.for_selector(self.backend, first)):
            first = self._init(runner, options)
        return not state.is_missing(first.diagnostics)

    def read(self, workspace: str, *arguments: str) -> bytes:
        """Of a workspace that exists."""
        runner = self.runner.plus({} if workspace == "default" else {"TF_WORKSPACE": workspace})
        if self.backend.type in state.WRITE_WHEN_READ:
            self._init(runner, [])
        else:
            _ = self._guarded
        return self._run(runner, *arguments).document()

    @cached_property
    def _guarded(self) -> tuple[Runner, Result]:
        """Initialised for the default workspace."""
        guard = readonly.read_only(self.backend, self.runner.environment, self.private)
        options, environment = self.undo.enter_context(guard)
        runner = self.runner.plus(environment)
        return runner, self._init(runner, options)

    def _init(self, runner: Runner, settings: Iterable[str]) -> Result:
        """It fails on the providers that a state names, but only after it has recorded the backend."""
        remove(self.directory / ".terraform")
        options = (*self.options, *(f"-backend-config={each}" for each in settings), *self.variables)
        result = runner.init(self.directory, f"-plugin-dir={self.private}", *options)
        if self.backend.type == "local":
            self.show_local_state()
        elif not state.recorded_backend(self.directory):
            result.checked()
        return result

    def _run(self, runner: Runner, *arguments: str) -> Result:
        return runner.run(self.directory, *arguments, "-no-color", *self.variables)
