"""Runs a unit through the real Terragrunt, which prepares its code, sets its inputs and runs its hooks."""

import dataclasses
import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import msgspec

from ghapp.engine import events
from ghapp.engine.backends import state
from ghapp.engine.backends.reader import StateReader
from ghapp.engine.cache import key
from ghapp.engine.downloads import GitAccess, with_git_settings
from ghapp.engine.drivers import arguments, calls, unit_files
from ghapp.engine.drivers.calls import Call
from ghapp.engine.drivers.dependencies import Dependencies
from ghapp.engine.drivers.driver import Excluded, Invocation, Outcome, Verb, Work, directory_of, take_turn
from ghapp.engine.drivers.shim import UNIT
from ghapp.engine.events import EngineError, RawDiagnostic
from ghapp.engine.files import read_regular
from ghapp.engine.install import PROGRAMS, TITLES, Program
from ghapp.engine.processes import process
from ghapp.engine.processes.environment import matches
from ghapp.engine.processes.process import Finished
from ghapp.engine.processes.runner import Runner
from ghapp.model.changes import TERRAGRUNT_FAILED
from ghapp.model.components import Component
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.outputs import Assumption, Outputs
from ghapp.model.versions import satisfies
from ghapp.repo.git.tree import TERRAGRUNT_CACHE
from ghapp.repo.terragrunt.configuration import excludes

# These would run other units or other code, get past the shim, or create a bucket.
_STEERING = tuple(
    f"{prefix}_{name}"
    for prefix in ("TG", "TERRAGRUNT")
    for name in (
        *("ALL", "GRAPH*", "FILTER*", "CONFIG", "WORKING_DIR", "DOWNLOAD*", "SOURCE", "SOURCE_UPDATE", "TF*", "LOG*"),
        *(
            "*BOOTSTRAP",
            "PROVIDER_CACHE*",
            "*FETCH*",
            "EXPERIMENTAL_ENGINE",
            "*OUT_DIR",
            "*DEBUG",
            "TELEMETRY*",
            "CTX_*",
        ),
    )
)
_QUIET = ("--non-interactive", "--no-color", "--no-tips", "--log-format=json")
_URL_STARTS = ("https://", "http://", "ssh://", "git@")
_CACHE = re.compile(rf"{re.escape(TERRAGRUNT_CACHE)}(?:/[\w-]+){{0,2}}")
_REPEATED = re.compile(r"^error occurred:\s*\* ")
_ONLY_ONCE = "Planpost runs each command once."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Setting:
    """What a session gives its driver."""

    program: Program
    runner: Runner  # the session's own, with the repository's variables
    downloader: Runner  # closed to all that the repository's code can write
    access: GitAccess
    scratch: Path  # shared by the sessions of one run
    temporary: Path
    disposable: bool  # the checkout is Planpost's, and not the user's
    learn: Callable[[Outputs, Mapping[str, str]], None]  # told of outputs and variables before anything shows them


class Terragrunt:
    def __init__(
        self, component: Component, checkout: Path, assumptions: Sequence[Assumption], setting: Setting
    ) -> None:
        self.holds: tuple[int, ...] = ()
        self.prevents_destroy, self.generated = False, frozenset[str]()
        self._component, self._checkout, self._setting = component, checkout, setting
        self._dependencies = Dependencies(component, checkout, assumptions)
        self._own: SimpleQueue[Call | None] = SimpleQueue()
        self._failures: list[Exception] = []  # of calls that were served in other threads
        self._initialised: dict[Path, tuple[str, ...]] = {}  # each dependency's backend settings
        self._copies: dict[str, Path] = {}
        self._fetching = threading.Lock()
        self._config: tuple[str, ...] = ()
        self._rendered: dict[str, Any] | None = None
        self._directory = checkout / component.path

    def open(self, undo: ExitStack, keep: Callable[[], bool]) -> None:
        setting, engine, self._undo = self._setting, self._setting.runner.engine, undo
        self._shared = Path(tempfile.mkdtemp(prefix="terragrunt-", dir=setting.runner.spool))
        self._shim, programs, socket = (
            self._shared / PROGRAMS[engine.name],
            self._shared / "bin",
            setting.temporary / "calls",
        )
        programs.mkdir()
        (programs / PROGRAMS[engine.name]).symlink_to(engine.path)
        (programs / "terragrunt").symlink_to(setting.program.path)
        environment = {
            name: value for name, value in setting.runner.environment.items() if not matches(name, _STEERING)
        }
        settings = {
            "socket": str(socket),
            "engine": str(engine.path),
            "banner": f"{TITLES[engine.name]} v{engine.version}",
        }
        calls.install_shim(
            self._shim, programs, settings | {"credentials": environment.get("TG_AUTH_PROVIDER_CMD", "")}
        )
        environment["PATH"] = os.pathsep.join((str(programs), environment.get("PATH", os.defpath)))
        environment |= {"TG_NO_AUTO_PROVIDER_CACHE_DIR": "true", "TG_NO_DEPENDENCY_FETCH_OUTPUT_FROM_STATE": "true"}
        environment |= _through_planpost(environment) if setting.access else {}
        environment |= {"TF_WORKSPACE": self._component.workspace} if self._component.workspace != "default" else {}
        self._runner = dataclasses.replace(setting.runner, environment=environment).plus(
            read=[self._shared, setting.program.path]
        )
        undo.enter_context(calls.listening(socket, self._take))
        if setting.disposable:
            unit_files.mark_as_repository(self._checkout)
        for stack in self._component.unit.stacks if self._component.unit else ():
            self._generate(directory_of(stack, self._checkout))
        self._directory = directory_of(self._component.path, self._checkout)
        self.holds = (take_turn(self._directory, undo, self._runner.cancel),)
        self._cache = undo.enter_context(unit_files.cache(self._checkout, self._directory, keep))

    def _generate(self, stack: Path) -> None:
        """Once in a run, since it rewrites files that other units may be reading."""
        done = self._setting.scratch / f"stack-{key(str(stack))}"
        with ExitStack() as turn:
            take_turn(self._setting.scratch, turn, self._runner.cancel)
            if not done.exists():
                self._check(self._execute(stack, ("stack", "generate"), None)[0])
                done.touch()

    def run(self, verb: Verb, work: Work, read: Sequence[Path] = ()) -> list[RawDiagnostic]:
        rendered, words = self._render(), verb.split()
        if words[0] == "plan":
            self._refuse_unappliable(rendered, "destroy" if verb == "plan -destroy" else "apply")
        component = self._component

        def serve(call: Call) -> Outcome:
            given = self._invocation(call, destroying=verb == "plan -destroy")
            if verb == "plan -destroy":  # Terragrunt takes it for a plan
                added = arguments.unplanned(_extra_arguments(rendered), "destroy", self._directory)
                given = arguments.with_variables(given, added)
            self._setting.learn({}, given.environment)
            files = (f"-var-file={self._directory / file}" for file in component.var_files)
            settings = (each if "=" in each else str(self._directory / each) for each in component.backend_config)
            return work(
                dataclasses.replace(
                    given, variables=(*given.variables, *files), backend_config=(*given.backend_config, *settings)
                )
            )

        command = ("run", *self._options(), *self._config, "--no-auto-init", "--", *words)
        finished, outcome = self._execute(self._directory, command, (words[0], serve), read)
        if outcome is None:
            self._check(finished)
            said = "\n".join(message for level, message in _messages(finished) if level in ("error", "warn"))
            detail = f"A hook may have failed, in a way that the unit's errors block ignores.\n{said}"
            raise EngineError([self._failure(f"It ended without running `{words[0]}`. {detail}")])
        return self._errors(finished) if finished.code and not outcome.errors else []

    def _refuse_unappliable(self, rendered: Mapping[str, Any], command: str) -> None:
        """Nobody should approve a plan only to learn then that the unit forbids it."""
        rule = rendered.get("exclude") or {}
        if rule.get("if") and any(excludes(rule.get("actions") or (), each) for each in ("plan", command)):
            if command == "apply":
                raise Excluded
            raise PlanpostError("The unit's exclude block forbids its destroy. Change that in an earlier pull request.")
        if command == "destroy" and self.prevents_destroy:
            detail = "It has prevent_destroy. To destroy it, remove that setting in an earlier pull request."
            raise EngineError([events.error("The unit cannot be destroyed", detail)])
        if command == "apply" and arguments.unplanned(_extra_arguments(rendered), command, self._directory):
            detail = "Planpost applies the plan that was approved. Add plan to the commands of those extra_arguments."
            raise EngineError([events.error("The unit sets variables for apply that it does not set for plan", detail)])

    def has_hooks(self, verb: Verb) -> bool:
        settings = self._render().get("terraform") or {}
        hooks = (each for kind in ("before_hook", "after_hook") for each in (settings.get(kind) or {}).values())
        return any(verb in (each.get("commands") or ()) for each in hooks)

    def _render(self) -> dict[str, Any]:
        if self._rendered is None:
            file = self._setting.temporary / "rendered.json"  # on stdout, it would run on from what a `run_cmd` prints
            command = ("render", "--json", "--write", f"--out={file}", *self._options())
            self._check(self._execute(self._directory, command, None)[0])
            rendered = msgspec.json.decode(read_regular(file) or b"", type=dict[str, Any])
            file.unlink()
            # Its hooks get these before the engine is called. A local is judged as an input is.
            own = (rendered.get("locals") or {}).items()
            self._setting.learn({}, {f"TF_VAR_{name}": value for name, value in own if isinstance(value, str)})
            for block in _extra_arguments(rendered):
                self._setting.learn({}, block.get("env_vars") or {})
            if faults := self._dependencies.faults(rendered):
                raise EngineError(faults)
            if constraint := rendered.get("terragrunt_version_constraint"):
                self._meet(constraint)
            self._rendered, self.prevents_destroy = rendered, bool(rendered.get("prevent_destroy"))
            files = (*(rendered.get("generate") or {}).values(), (rendered.get("remote_state") or {}).get("generate"))
            self.generated = frozenset(Path(each["path"]).name for each in files if each)
        return self._rendered

    def _meet(self, constraint: str) -> None:
        """conda-forge's build takes itself for version 0.0.0, so Planpost checks this in its place."""
        version = self._setting.program.version
        if not satisfies(version, [constraint]):
            raise PlanpostError(
                f"The unit needs Terragrunt {constraint}, not {version}. Set terragrunt_version in planpost.yml."
            )
        self._config = self._undo.enter_context(unit_files.unconstrained(self._checkout, self._directory))

    def _options(self) -> tuple[str, ...]:
        return f"--tf-path={self._shim}", f"--download-dir={self._cache}", f"--auth-provider-cmd={calls.CREDENTIALS}"

    def _execute(
        self,
        directory: Path,
        words: Sequence[str],
        awaited: tuple[str, Callable[[Call], Outcome]] | None,
        read: Sequence[Path] = (),
    ) -> tuple[Finished, Outcome | None]:
        """Runs Terragrunt to its end, and serves the `awaited` command in this thread when it is called for."""
        runner = self._runner.plus(read=read)
        command = runner.command([str(self._setting.program.path), *_QUIET, *words], directory)
        # Its hooks before and after each have as long as the engine.
        limits = {"timeout": runner.timeout * (3 if awaited else 1), "cancel": runner.cancel}
        outcome: Outcome | None = None
        with ThreadPoolExecutor(1) as pool:
            running: Future[Finished] = pool.submit(process.run, command, spool=runner.spool, piped=True, **limits)  # type: ignore[arg-type]
            running.add_done_callback(lambda _: self._own.put(None))
            while call := self._own.get():
                if awaited and call.arguments[0] == awaited[0] and outcome is None and not self._failures:
                    outcome = self._serve(call, awaited[1])
                else:
                    call.answer(error=_ONLY_ONCE)
        finished = running.result()
        self._log(finished)
        if self._failures:
            failure, self._failures = self._failures[0], []
            raise failure
        if finished.stopped == "cancel" and outcome is None:
            raise Cancelled
        return finished, outcome

    def _serve(self, call: Call, serve: Callable[[Call], Outcome]) -> Outcome | None:
        try:
            outcome = serve(call)
        except Exception as failure:
            self._failures.append(failure)
            call.answer(error=str(failure) if isinstance(failure, EngineError) else "Planpost stopped.")
            return None
        copy = {"plan": str(outcome.plan_file), "copy": arguments.plan_file(call)} if outcome.plan_file else {}
        call.answer(error=str(EngineError(outcome.errors)), **copy)
        return outcome

    def _invocation(self, call: Call, destroying: bool = False) -> Invocation:
        root = call.cwd.resolve()
        if not root.is_relative_to(self._cache):
            raise PlanpostError("Terragrunt ran the engine outside its download directory, which Planpost sets.")
        return arguments.invocation(call, root, self._runner.environment, destroying)

    def _take(self, call: Call) -> None:
        unit = call.environment.get(UNIT, "")
        try:
            if call.kind == "git":
                call.answer(output=str(self._copy_of(call.arguments[0])))
            elif not call.arguments or not unit:
                call.answer(error=_ONLY_ONCE)
            elif Path(unit) == self._directory:
                self._own.put(call)
            else:
                call.answer(output=self._for_dependency(self._dependencies.directory(unit), call))
        except Exception as failure:
            # Terragrunt would go on with mock outputs after some failures, so any ends the run.
            self._failures.append(failure)
            call.answer(error="Planpost could not do this.")

    def _for_dependency(self, directory: str, call: Call) -> str:
        given = self._invocation(call)
        if call.arguments[0] == "init":
            self._initialised[given.root] = given.backend_config
            return ""

        def read() -> Outputs:
            settings = self._initialised.pop(given.root, ())
            self._setting.learn({}, given.environment)
            reader = StateReader(
                self._setting.runner, self._checkout, dataclasses.replace(given, backend_config=settings)
            )
            state.refuse_cached(reader.local_file(), directory)
            return reader.outputs()

        outputs = self._dependencies.outputs(directory, given.workspace, read)
        self._setting.learn(outputs, {})
        return msgspec.json.encode(outputs).decode()

    def _copy_of(self, url: str) -> Path:
        with self._fetching:
            if url not in self._copies:
                copy, runner = Path(tempfile.mkdtemp(dir=self._shared)), self._setting.downloader
                self._setting.access.run(runner.launch(), copy, "clone", "--quiet", "--bare", "--", url, ".")
                self._copies[url] = copy
            return self._copies[url]

    def _check(self, finished: Finished) -> None:
        if finished.code:
            errors = self._errors(finished)
            raise EngineError(self._dependencies.missing(str(EngineError(errors))) or errors)

    def _errors(self, finished: Finished) -> list[RawDiagnostic]:
        if finished.stopped:
            return self._runner.explained("Terragrunt", finished, [])
        errors = (_REPEATED.sub("", message.strip()) for level, message in _messages(finished) if level == "error")
        said = "\n".join(dict.fromkeys(errors))
        return [self._failure(said) if said else events.unexplained("Terragrunt", finished.code, finished.stderr)]

    def _failure(self, said: str) -> RawDiagnostic:
        said = said.replace(f"{self._checkout}/", "").replace(unit_files.UNCONSTRAINED, "terragrunt.hcl")
        said = _CACHE.sub(".terragrunt-cache", said)
        return events.error(TERRAGRUNT_FAILED, events.shortened(said))

    def _log(self, finished: Finished) -> None:
        """As a provisioner's output is: hooks can print what only the state shows to be secret."""
        printed = finished.stdout.decode(errors="replace").splitlines() if self._rendered else ()
        for line in (*printed, *(message for level, message in _messages(finished) if not level)):
            with suppress(Exception):
                if self._runner.on_event:
                    self._runner.on_event({"type": "provision_progress", "@message": line})


def _extra_arguments(rendered: Mapping[str, Any]) -> list[dict[str, Any]]:
    return list(((rendered.get("terraform") or {}).get("extra_arguments") or {}).values())


def _messages(finished: Finished) -> Iterator[tuple[str, str]]:
    """Each with its level, which a line that a hook printed has not."""
    for line in finished.stderr.splitlines():
        entry = events.parse(line.encode()) or {}
        yield str(entry.get("level", "")), str(entry.get("msg", line))


def _through_planpost(environment: Mapping[str, str]) -> dict[str, str]:
    settings = [(f"url.{calls.GIT_TRANSPORT}::{start}.insteadOf", start) for start in _URL_STARTS]
    settings.append((f"protocol.{calls.GIT_TRANSPORT}.allow", "always"))
    return with_git_settings(environment, settings)
