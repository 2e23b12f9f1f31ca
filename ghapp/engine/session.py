"""One component in one checkout: everything that Planpost asks of the engine."""

import fcntl
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from ghapp.engine import events, rescue, state
from ghapp.engine.cache import remove
from ghapp.engine.events import EngineError, Event, RawDiagnostic
from ghapp.engine.install import Engine
from ghapp.engine.planning import PlanRun, plan_plainly, plan_through_relay
from ghapp.engine.processes import process
from ghapp.engine.processes.environment import unsteered, whole_number
from ghapp.engine.processes.process import Finished
from ghapp.engine.processes.runner import Runner
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.engine.processes.sockets import socket_directory
from ghapp.engine.providers import cliconfig
from ghapp.engine.providers.store import Store
from ghapp.engine.state import BackendSettings
from ghapp.engine.workdir import Workdir
from ghapp.model.components import Component
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.outputs import Assumption
from ghapp.model.report import Toolchain

__all__ = ["ApplyRun", "EngineError", "Finished", "PlanRun", "Session"]

LOCK_WAIT_SECONDS = 180
_STALE = ("Saved plan is stale", "Saved plan does not match the given state")
_AUTOMATION = {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1", "GIT_TERMINAL_PROMPT": "0"}


@dataclass(frozen=True, kw_only=True)
class ApplyRun:
    ok: bool
    diagnostics: list[RawDiagnostic]
    errored_state: bytes | None = None  # state that the backend would not take; also in the root's errored.tfstate
    lock_id: str | None = None  # of a state lock that was in the way, or was left behind
    end_known: bool = True  # False when the engine died, perhaps with work unrecorded

    @property
    def was_stale(self) -> bool:
        """Whether it did nothing, because somebody had written the state since the plan."""
        return any(each["summary"] in _STALE for each in events.errors(self.diagnostics))


class Session:
    """A context manager, for one thread. Commands initialise the component when they first need to.

    A preview changes nothing in the checkout. Any other session works in the root module's directory, and waits
    until no other such session does.

    `environment` is the operator's: it decides where providers come from, and which of those places the sandbox
    opens. `variables` are the repository's, laid over it. `init_environment` reaches only the download of modules.
    `providers` pins versions, whatever the lock file says. `backend` stands in for the configured one.
    `code` is added to the root. A preview takes `assumptions`, and `readers`: the code of the modules they name.
    `timeout` is in seconds, for each run of the engine. Events, log lines and diagnostics are not redacted.
    """

    def __init__(
        self,
        engine: Engine,
        component: Component,
        checkout: Path,
        scratch: Path,
        environment: Mapping[str, str],
        *,
        preview: bool,
        timeout: float,
        variables: Mapping[str, str] = {},
        sandbox: Sandbox | None = None,
        init_environment: Mapping[str, str] = {},
        providers: Mapping[str, str] | None = None,
        backend: BackendSettings | None = None,
        code: str = "",
        assumptions: Sequence[Assumption] = (),
        readers: Mapping[str, Mapping[str, bytes]] = {},
        cancel: threading.Event | None = None,
        on_event: Callable[[Event], None] | None = None,
        on_log: Callable[[str], None] | None = None,
    ) -> None:
        self._component, self._checkout, self._preview = component, checkout.resolve(), preview
        self.root = (checkout / component.path).resolve()
        if not self.root.is_relative_to(self._checkout) or not self.root.is_dir():
            raise PlanpostError(f"{component.path} is not a directory in the repository.")
        self._variables, self._credentials = unsteered(variables), init_environment
        self._pinned, self._backend = providers or {}, backend
        self._code, self._assumptions, self._readers = code, assumptions, readers
        self._config = cliconfig.read(engine.name, environment)
        self._operator = Runner(
            engine=engine,
            environment=unsteered(environment) | _AUTOMATION,
            sandbox=sandbox and sandbox.plus(read=[engine.path, *self._config.files, *self._config.mirrors]),
            spool=scratch.resolve(),
            timeout=timeout,
            cancel=cancel,
            on_event=on_event,
            on_log=on_log,
        )
        self._main: Workdir | None = None
        self._appliable: PlanRun | None = None
        self._keep = False

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            self._operator.spool.mkdir(parents=True, exist_ok=True)
            self._private = Path(tempfile.mkdtemp(prefix="engine-", dir=self._operator.spool))
            undo.callback(self._clean_up)
            self._operator = replace(self._operator, spool=self._private)
            self._store = Store(self._operator, self._config)
            undo.callback(self._store.close)
            self.temporary = undo.enter_context(socket_directory())
            private = {"PLUGIN_UNIX_SOCKET_DIR": str(self.temporary)}
            if self._operator.sandbox:
                private |= self._config.furnish(self._private / "home") | {"TMPDIR": str(self.temporary)}
            self._private_variables = private
            self._runner = self._with_variables(self._variables)
            if not self._preview:
                self._wait_for_root(undo)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _with_variables(self, variables: Mapping[str, str]) -> Runner:
        writable = [self._checkout, self.temporary, self._private / "home"]
        return self._operator.plus(unsteered(variables) | self._private_variables, write=writable)

    def _clean_up(self) -> None:
        if not self._keep:  # an apply whose end is unknown leaves its plan and output for whoever looks into it
            remove(self._private)

    def _wait_for_root(self, undo: ExitStack) -> None:
        """The lock file, downloaded modules and errored.tfstate have one place in a directory."""
        descriptor = os.open(self.root, os.O_RDONLY)
        undo.callback(os.close, descriptor)
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                if (self._operator.cancel or threading.Event()).wait(0.05):
                    raise Cancelled from None

    def _prepare(self, backend: BackendSettings | None, unprotect: bool = False) -> Workdir:
        private = Path(tempfile.mkdtemp(dir=self._private))
        workdir = Workdir(self._runner, self._component, self._checkout, private, backend)
        own_config = not cliconfig.LOCATORS.isdisjoint(self._variables)
        workdir.fetch_modules(self._config, self._credentials, unprotect, own_config)
        workdir.assume(self._assumptions, self._readers)
        if self._code:
            workdir.add_code(self._code)
        shared = self._config.shareable and not own_config
        workdir.find_providers(self._store if shared else None, self._pinned)
        workdir.initialise()
        return workdir

    def _workdir(self) -> Workdir:
        if self._main is None:
            workdir = self._prepare(self._backend)
            if not self._preview:
                workdir.occupy(self._undo)
            self._main = workdir
        return self._main

    def plan(
        self,
        destroy: bool = False,
        replace: Iterable[str] = (),
        relay: bool = False,
        unprotect: bool = False,
        targets: Iterable[str] = (),
        refresh: bool = True,
    ) -> PlanRun:
        """Plans without locking. The engine's errors are returned, not raised.

        `relay` is heeded only in a preview. `unprotect` plans as if nothing had `prevent_destroy`, and that plan
        cannot be applied.
        """
        run, self._appliable = PlanRun(), None
        arguments = [*(["-destroy"] if destroy else []), *(f"-replace={address}" for address in replace)]
        arguments += [*(f"-target={address}" for address in targets), *([] if refresh else ["-refresh=false"])]
        try:
            with run.timing("init"):
                workdir = self._for_plan(run, destroy, unprotect)
            if relay and self._preview:
                plan_through_relay(run, workdir, arguments, self._operator.plus(self._variables))
            else:
                plan_plainly(run, workdir, arguments)
        except EngineError as failure:
            run.ok, run.json, run.diagnostics = False, None, failure.diagnostics
            return run
        run.diagnostics = workdir.reworded(run.diagnostics)
        if run.ok and workdir.occupied:
            self._appliable = run
        return run

    def _for_plan(self, run: PlanRun, destroy: bool, unprotect: bool) -> Workdir:
        main = self._workdir()
        main.refuse_unmigrated_state()
        run.new_workspace = not main.workspace_exists
        if run.new_workspace and (self._preview or destroy or unprotect):
            # Most backends create a workspace as soon as it is read, so an empty one stands in for it.
            empty = Path(tempfile.mkdtemp(dir=self.temporary))
            state.local_file(empty, self._component.workspace).parent.mkdir(parents=True)
            return self._prepare(state.local_backend(empty, {}))
        if run.new_workspace:
            main.create_workspace()
        return self._prepare(self._backend, unprotect=True) if unprotect else main

    def apply(self, plan_run: PlanRun) -> ApplyRun:
        """Applies this session's latest plan, once. The time limit or a cancellation sends one SIGINT, and waits."""
        if plan_run is not self._appliable:
            raise ValueError("only the latest whole plan of a session that is no preview can be applied")
        self._appliable = None
        workdir = self._workdir()
        runner, directory = workdir.place()
        runner = replace(runner, holds=tuple(self._store.holds))
        # Ephemeral variables, and those that decrypt the plan, are not in it. Older engines refuse to get them again.
        variables = workdir.var_files if runner.engine.since(opentofu="1.11", terraform="1.10") else ()
        lock_wait = f"-lock-timeout={whole_number('PLANPOST_LOCK_WAIT_SECONDS', LOCK_WAIT_SECONDS)}s"
        arguments = ("apply", "-json", "-input=false", lock_wait, *variables, str(workdir.plan_file))
        with rescue.room_for_errored_state(self.root):
            self._keep = True
            try:
                result = runner.run(directory, *arguments, stream=True, durable=True)
            except Cancelled:
                self._keep = False
                return ApplyRun(ok=False, diagnostics=[events.error("Interrupted before it began")])
            # SIGINT kills the engine only before it has set its handler, and so before it has begun.
            self._keep = result.finished.code not in (0, 1, -signal.SIGINT)
            return ApplyRun(
                ok=result.ok,
                diagnostics=workdir.reworded(result.diagnostics),
                errored_state=None if result.ok else rescue.errored_state(self.root, result.state_dump),
                lock_id=events.lock_id(result.diagnostics),
                end_known=not self._keep,
            )

    def toolchain(self) -> Toolchain:
        """Has no providers until a command has initialised the component."""
        locks = self._main.locks if self._main else {}
        engine = self._operator.engine
        return Toolchain(engine.name, engine.version, {address: locked.version for address, locked in locks.items()})

    def modules(self) -> dict[str, Path]:
        """Directories by key: "" for the root, `a.b` for `module.a.module.b`. Downloaded ones end with the session."""
        return self._workdir().modules()

    def outputs(self) -> dict[str, Any]:
        """As `output -json` gives them, sensitive values included."""
        workdir = self._workdir()
        printed = workdir.command("output", "-json").document() if workdir.workspace_exists else b""
        return msgspec.json.decode(printed or b"{}", type=dict[str, Any])

    def pull_state(self) -> bytes | None:
        """None if none was ever written. Creates no workspace."""
        return self._workdir().pull_state()

    def push_state(self, content: bytes) -> None:
        """Creates the workspace if need be. The engine refuses to overwrite other or newer state."""
        workdir = self._writable()
        if not workdir.workspace_exists:
            workdir.create_workspace()
        workdir.command("state", "push", last=["-"], durable=True, stdin=content).checked()

    def force_unlock(self, lock_id: str) -> None:
        workdir = self._writable()
        if not workdir.workspace_exists:
            raise PlanpostError(f"The workspace {self._component.workspace} does not exist, so it has no lock.")
        workdir.command("force-unlock", "-force", last=["--", lock_id], durable=True).checked()

    def _writable(self) -> Workdir:
        if self._preview:
            raise ValueError("a preview cannot change state")
        return self._workdir()

    def run(
        self,
        argv: Sequence[str],
        timeout: float,
        *,
        cwd: Path | None = None,
        variables: Mapping[str, str] | None = None,
        environment: Mapping[str, str] = {},
        read: Iterable[Path] = (),
        write: Iterable[Path] = (),
        stdin: bytes = b"",
        cancellable: bool = True,
        keep: process.Keep = "all",
    ) -> Finished:
        """Runs another program, such as a hook, with the engine's environment and sandbox and these additions.

        `variables` take the place of the session's.
        """
        runner = self._runner if variables is None else self._with_variables(variables)
        cwd = (cwd or self.root).resolve()
        command = runner.plus(environment, [cwd, *read], write).command(argv, cwd)
        cancel = self._runner.cancel if cancellable else None
        return process.run(command, spool=self._private, timeout=timeout, cancel=cancel, stdin=stdin, keep=keep)
