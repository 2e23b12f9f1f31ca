"""One component in one checkout: everything that Planpost asks of the engine."""

import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from ghapp.engine import events
from ghapp.engine.backends import rescue, state
from ghapp.engine.backends.reader import StateReader
from ghapp.engine.backends.settings import Configured
from ghapp.engine.backends.state import BackendSettings
from ghapp.engine.cache import remove
from ghapp.engine.downloads import GitAccess
from ghapp.engine.drivers.driver import Driver, Invocation, Outcome, PlainRoot, Verb, Work
from ghapp.engine.events import EngineError, Event, RawDiagnostic
from ghapp.engine.install import Engine, Program
from ghapp.engine.planning import PlanRun, plan_within_budget
from ghapp.engine.processes import process
from ghapp.engine.processes.environment import unsteered, whole_number
from ghapp.engine.processes.process import Finished
from ghapp.engine.processes.runner import Runner
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.engine.processes.sockets import socket_directory
from ghapp.engine.providers import cliconfig
from ghapp.engine.providers.store import Store
from ghapp.engine.workdir import Workdir
from ghapp.model.components import Component
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.outputs import Assumption, Outputs
from ghapp.model.report import Toolchain

__all__ = ["ApplyRun", "EngineError", "Finished", "PlanRun", "Session"]

LOCK_WAIT_SECONDS = 180
_STALE = ("Saved plan is stale", "Saved plan does not match the given state")
_NO_ACCESS = GitAccess()
_AUTOMATION = {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1", "GIT_TERMINAL_PROMPT": "0"}


@dataclass(frozen=True, kw_only=True)
class ApplyRun:
    ok: bool
    diagnostics: list[RawDiagnostic]
    errored_state: bytes | None = None  # state that the backend would not take; also in the root's errored.tfstate
    lock_id: str | None = None  # of a state lock that was in the way, or was left behind
    hook_failed: bool = False  # the engine did all its work, and then a unit's hook failed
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
    opens. `variables` are the repository's, laid over it. `downloads` reaches only the download of code.
    `providers` pins versions, whatever the lock file says. `backend` stands in for the configured one.
    `code` is added to the root. A preview takes `assumptions`, and `readers`: the code of the modules they name.
    `terragrunt` is the program that runs a unit, and `on_given` hears of the outputs and variables that it passes on.
    `disposable` says that the checkout is not the user's.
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
        parallelism: int | None = None,
        variables: Mapping[str, str] = {},
        sandbox: Sandbox | None = None,
        downloads: GitAccess = _NO_ACCESS,
        terragrunt: Program | None = None,
        disposable: bool = False,
        providers: Mapping[str, str] | None = None,
        backend: BackendSettings | None = None,
        code: str = "",
        assumptions: Sequence[Assumption] = (),
        readers: Mapping[str, Mapping[str, bytes]] = {},
        cancel: threading.Event | None = None,
        on_event: Callable[[Event], None] | None = None,
        on_log: Callable[[str], None] | None = None,
        on_given: Callable[[Outputs, Mapping[str, str]], None] = lambda outputs, variables: None,
    ) -> None:
        self._component, self._checkout, self._preview = component, checkout.resolve(), preview
        self.root = (checkout / component.path).resolve()
        self._terragrunt, self._disposable, self._on_given = terragrunt, disposable, on_given
        self._variables, self._downloads = unsteered(variables), downloads
        self._pinned, self._backend, self._parallelism = providers or {}, backend, parallelism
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
        self._appliable: tuple[PlanRun, Verb] | None = None
        self._keep = False

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            self._operator.spool.mkdir(parents=True, exist_ok=True)
            self._private = Path(tempfile.mkdtemp(prefix="engine-", dir=self._operator.spool))
            undo.callback(self._clean_up)
            scratch, self._operator = self._operator.spool, replace(self._operator, spool=self._private)
            (self._private / "work").mkdir()
            self._store = Store(self._operator, self._config)
            undo.callback(self._store.close)
            self.temporary = undo.enter_context(socket_directory())
            private = {"PLUGIN_UNIX_SOCKET_DIR": str(self.temporary)}
            if self._operator.sandbox:
                private |= self._config.furnish(self._private / "home") | {"TMPDIR": str(self.temporary)}
            self._private_variables = private
            self._runner = self._with_variables(self._variables)
            self._driver = self._choose_driver(scratch)
            self._driver.open(undo, lambda: self._keep)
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

    def _choose_driver(self, scratch: Path) -> Driver:
        if self._terragrunt is None:
            return PlainRoot(self._component, self._checkout, self._preview, self._operator.cancel)
        from ghapp.engine.drivers.terragrunt import Setting, Terragrunt  # most repositories never pay for loading it

        setting = Setting(
            program=self._terragrunt,
            runner=self._runner.plus(read=[self._private / "work"]),
            downloader=self._operator,
            access=self._downloads,
            scratch=scratch,
            temporary=self.temporary,
            disposable=self._disposable,
            learn=self._on_given,
        )
        return Terragrunt(self._component, self._checkout, self._assumptions, setting)

    def _drive(self, verb: Verb, work: Work) -> list[RawDiagnostic]:
        packages = self._main.packages.values() if self._main else ()
        fixed = [f"-parallelism={self._parallelism}"] if self._parallelism else []  # last, to win over a unit's own
        read = [package.directory for package in packages]
        return self._driver.run(verb, lambda given: work(replace(given, options=(*given.options, *fixed))), read)

    def _prepare(self, given: Invocation, backend: BackendSettings | None, unprotect: bool = False) -> Workdir:
        private = Path(tempfile.mkdtemp(dir=self._private / "work"))
        workdir = Workdir(self._runner, given, self._component.inputs, self._checkout, private, backend)
        own_config = not cliconfig.LOCATORS.isdisjoint((*self._variables, *given.environment))
        workdir.fetch_modules(self._config, self._downloads, unprotect, own_config)
        workdir.assume(self._assumptions, self._readers)
        if self._code:
            workdir.add_code(self._code)
        shared = self._config.shareable and not own_config
        workdir.find_providers(self._store if shared else None, self._pinned)
        workdir.initialise(self._preview)
        return workdir

    def _workdir(self) -> Workdir:
        def initialise(given: Invocation) -> Outcome:
            prepared.append(workdir := self._prepare(given, self._backend))
            if given.is_copy and not self._backend:
                state.refuse_cached(workdir.local_state_file(), self._component.path)
            workdir.take_up(given, with_lock_file=False)
            return Outcome()

        if self._main is None:
            prepared: list[Workdir] = []
            if failures := self._drive("init", initialise):
                raise EngineError(failures)
            self._main, self._initial = prepared[0], prepared[0].given
            self._main.take_up(self._initial)
            if not self._preview:
                self._main.occupy(self._undo)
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

        `unprotect` plans as if nothing had `prevent_destroy`, and that plan cannot be applied.
        """
        run, self._appliable = PlanRun(), None
        arguments = [*(["-destroy"] if destroy else []), *(f"-replace={address}" for address in replace)]
        arguments += [*(f"-target={address}" for address in targets), *([] if refresh else ["-refresh=false"])]

        def work(given: Invocation) -> Outcome:
            with run.timing("init"):
                used.append(workdir := self._for_plan(run, destroy, unprotect))
                workdir.take_up(given)
            clean = self._operator.plus(self._variables) if relay else None
            plan_within_budget(run, workdir, arguments, clean)
            return Outcome(events.errors(run.diagnostics), workdir.plan_file if run.ok else None)

        used: list[Workdir] = []
        try:
            with run.timing("init"):
                self._workdir()
            failures = self._drive("plan -destroy" if destroy and not unprotect else "plan", work)
        except EngineError as failure:
            run.ok, run.json, run.diagnostics = False, None, failure.diagnostics
            return run
        run.ok, run.diagnostics = run.ok and not failures, used[0].reworded(run.diagnostics) + failures
        if run.ok and used[0].occupied:
            self._appliable = run, "destroy" if destroy else "apply"
        return run

    def _for_plan(self, run: PlanRun, destroy: bool, unprotect: bool) -> Workdir:
        main = self._workdir()
        main.refuse_unmigrated_state()
        run.new_workspace = not main.workspace_exists
        if run.new_workspace and (self._preview or destroy or unprotect):
            # Most backends create a workspace as soon as it is read, so an empty one stands in for it.
            empty = Path(tempfile.mkdtemp(dir=self.temporary))
            state.local_file(empty, main.workspace).parent.mkdir(parents=True, exist_ok=True)
            return self._prepare(self._initial, state.local_backend(empty, {}))
        if run.new_workspace:
            main.create_workspace()
        return self._prepare(self._initial, self._backend, unprotect=True) if unprotect else main

    def apply(self, plan_run: PlanRun) -> ApplyRun:
        """Applies this session's latest plan, once. The time limit or a cancellation sends one SIGINT, and waits."""
        if self._appliable is None or plan_run is not self._appliable[0]:
            raise ValueError("only the latest whole plan of a session that is no preview can be applied")
        verb, self._appliable = self._appliable[1], None
        workdir, ended = self._workdir(), list[ApplyRun]()

        def work(given: Invocation) -> Outcome:
            workdir.take_up(given.with_inputs_of(workdir.given))
            ended.append(self._apply(workdir))
            return Outcome(events.errors(ended[0].diagnostics))

        try:
            failures = self._drive(verb, work)
        except (PlanpostError, Cancelled) as failure:
            said = [events.error(str(failure) or "Interrupted before it began")]
            failures = failure.diagnostics if isinstance(failure, EngineError) else said
        done = ended[0] if ended else ApplyRun(ok=False, diagnostics=[], end_known=not self._keep)
        said = done.diagnostics + failures
        return replace(done, ok=done.ok and not failures, hook_failed=done.ok and bool(failures), diagnostics=said)

    def repeat_hooks(self) -> None:
        """Runs a unit's hooks for `apply`, where there is nothing to apply."""

        def work(given: Invocation) -> Outcome:
            self._writable().take_up(given.with_inputs_of(self._workdir().given))
            return Outcome()

        if self._driver.has_hooks("apply") and (failures := self._drive("apply", work)):
            raise EngineError(failures)

    def _apply(self, workdir: Workdir) -> ApplyRun:
        runner, directory = workdir.place()
        runner = replace(runner, holds=(*self._store.holds, *self._driver.holds))
        # Ephemeral variables, and those that decrypt the plan, are not in it. Older engines refuse to get them again.
        variables = workdir.given.variables if runner.engine.since(opentofu="1.11", terraform="1.10") else ()
        lock_wait = f"-lock-timeout={whole_number('PLANPOST_LOCK_WAIT_SECONDS', LOCK_WAIT_SECONDS)}s"
        arguments = ("apply", "-json", "-input=false", lock_wait, *workdir.given.options, *variables)
        with rescue.room_for_errored_state(workdir.root):
            self._keep = True
            try:
                result = runner.run(directory, *arguments, str(workdir.plan_file), stream=True, durable=True)
            except Cancelled:
                self._keep = False
                raise
            # SIGINT kills the engine only before it has set its handler, and so before it has begun.
            self._keep = result.finished.code not in (0, 1, -signal.SIGINT)
            return ApplyRun(
                ok=result.ok,
                diagnostics=workdir.reworded(result.diagnostics),
                errored_state=None if result.ok else rescue.errored_state(workdir.root, result.state_dump),
                lock_id=events.lock_id(result.diagnostics),
                end_known=not self._keep,
            )

    @property
    def prevents_destroy(self) -> bool:
        return self._driver.prevents_destroy

    @property
    def generated(self) -> frozenset[str]:
        return self._driver.generated

    def backend(self) -> tuple[Configured, str]:
        """As it really is, with the workspace."""
        return self._workdir().configured_backend(), self._workdir().workspace

    def workspaces(self) -> list[str]:
        """Those that exist. For a plain root, this runs none of its code."""
        found: list[str] = []

        def work(given: Invocation) -> Outcome:
            found.extend(StateReader(self._runner, self._checkout, given).workspaces())
            return Outcome()

        self._drive("init", work)
        return found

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
        return process.run(
            command, spool=self._private, timeout=timeout, cancel=cancel, stdin=stdin, keep=keep, piped=True
        )
