"""One component's turn in a run: its engine session, and the redaction that all that it says goes through."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

from msgspec import DecodeError, json
from msgspec.structs import replace

from ghapp.engine.backends.state import BackendSettings
from ghapp.engine.events import EngineError, Event, RawDiagnostic
from ghapp.engine.install import find, find_engine
from ghapp.engine.modules.additions import state_changes
from ghapp.engine.processes.denials import denied
from ghapp.engine.processes.process import Launch
from ghapp.engine.session import Session
from ghapp.execute import secrets
from ghapp.execute.activity import Activity
from ghapp.execute.target import Before, Run, Target
from ghapp.execute.tracing.spans import Span
from ghapp.lifecycle.pull import Intent
from ghapp.model.changes import Changes, Diagnostic
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.notice import notice
from ghapp.model.outputs import Outputs
from ghapp.model.report import ComponentReport, Status
from ghapp.model.settings import Values
from ghapp.plan.diagnostics import from_event
from ghapp.plan.document import Plan
from ghapp.plan.redaction.redactor import Redactor
from ghapp.plan.redaction.sources import Sensitivity

logger = logging.getLogger(__name__)


class Attempt:
    """Opens the component's span in the trace, which `conclude` ends."""

    def __init__(self, target: Target, run: Run, parent: Span) -> None:
        self.target, self.run = target, run
        component = target.component
        self.span = parent.child(target.name, {"planpost.component": target.name, "planpost.path": component.path})
        operation = {"TF_VAR_operation": "destroy" if target.destroying else "apply"}
        self._variables = {**target.variables, **operation}
        self.hook_variables = target.guards.env | operation
        self._redactor: Redactor | None = None
        self._activity: Activity | None = None
        self._given: list[tuple[Outputs, Mapping[str, str]]] = []
        self._learning, self._generated = Lock(), frozenset[str]()
        self.timings: dict[str, float] = {}

    def session(
        self,
        *,
        preview: bool,
        elsewhere: tuple[Before, Path] | None = None,
        backend: BackendSettings | None = None,
    ) -> Session:
        """`elsewhere` is the component as another checkout has it."""
        target, pinned = self.target, None if elsewhere else self.target.pinned
        component, tree = (elsewhere[0].component, elsewhere[0].tree) if elsewhere else (target.component, target.tree)
        checkout, scratch = (elsewhere[1] if elsewhere else target.checkout).resolve(), self.run.scratch
        timeout = target.guards.preview_timeout if preview else target.guards.timeout
        if tree:
            launch = Launch(
                environment=target.environment,
                sandbox=target.sandbox,
                spool=scratch,
                timeout=timeout,
                cancel=self.run.cancel,
            )
            scratch.mkdir(parents=True, exist_ok=True)
            self.run.contents.complete(checkout, tree, component.inputs, target.downloads, launch)
        name, versions = (pinned.engine, [f"= {pinned.version}"]) if pinned else (component.engine, component.versions)
        engine = find_engine(name or target.component.engine, versions, self._announce)
        intent, assumptions = (Intent(), ()) if elsewhere else (target.intent, target.assumptions)
        return Session(
            engine,
            component,
            checkout,
            scratch,
            target.environment,
            preview=preview,
            timeout=timeout,
            parallelism=target.guards.parallelism,
            variables=self._variables,
            sandbox=target.sandbox,
            downloads=target.downloads,
            terragrunt=find("terragrunt", component.unit.versions, self._announce) if component.unit else None,
            disposable=self.run.disposable_checkout or checkout.is_relative_to(scratch.resolve()),
            providers=pinned.providers if pinned else None,
            backend=backend,
            code=state_changes(engine, intent.imports, intent.forgets),
            assumptions=assumptions,
            readers={
                each.reading.directory: target.code_in(each.reading.directory)
                for each in assumptions
                if not component.unit
            },
            cancel=self.run.cancel,
            on_event=self._follow,
            on_given=self._learn_given,
        )

    def _learn_given(self, outputs: Outputs, environment: Mapping[str, str]) -> None:
        """Terragrunt passes on its dependencies' sensitive outputs with no mark, and may assume a role."""
        with self._learning:
            self._given.append((outputs, environment))
            for redactor in filter(None, (self._redactor, vars(self).get("_wary"))):
                self._teach(redactor, outputs, environment)

    def _teach(self, redactor: Redactor, outputs: Outputs, environment: Mapping[str, str]) -> None:
        redactor.learn_outputs(outputs)
        redactor.learn_environment(self._secrets_in(environment), secrets.variables(environment))

    def _secrets_in(self, environment: Mapping[str, str]) -> Iterator[str]:
        return secrets.inherited(environment, lambda value: any(value in text for text in self._committed))

    def _announce(self, message: str) -> None:
        self.log(message)
        self.run.on_announce(message)

    @property
    def redactor(self) -> Redactor:
        """Until a plan shows what is marked, `values: all` would hide too little."""
        return self._redactor or self._wary

    @property
    def _values(self) -> Values:
        return self.target.guards.values or ("public" if self.run.public else "private")

    @cached_property
    def _wary(self) -> Redactor:
        return self._redactor_for(None, "private" if self._values == "all" else self._values)

    @cached_property
    def _committed(self) -> list[str]:
        """With what Planpost itself gives the engine: the operation, the workspace and the names of the files."""
        component = self.target.component
        given = (self._variables["TF_VAR_operation"], component.workspace, str(self.target.checkout.resolve()))
        settings = [f"{name} = {json.encode(value).decode()}" for name, value in self._settings()]
        settings += (*self.target.intent.targets, *(id for _, id in self.target.intent.imports))  # typed in a comment
        return [*self.target.committed(), *settings, " ".join((*given, component.name, *component.inputs))]

    @cached_property
    def _sensitivity(self) -> Sensitivity:
        return self.target.sensitivity()

    def _settings(self) -> Iterator[tuple[str, str]]:
        yield from (*self.target.guards.env.items(), *self.target.variables.items())
        for setting in self.target.component.backend_config:
            name, _, value = setting.partition("=")
            yield name, value

    def _redactor_for(self, plan: Plan | None, values: Values, modules: Iterable[Path] = ()) -> Redactor:
        target, run, committed = self.target, self.run, self._committed
        found = self._secrets_in({**target.downloads.environment, **target.environment})
        redactor = Redactor(
            None if target.component.unit else plan,
            committed,
            values,
            secrets=[*target.secrets, *found],
            variables=secrets.variables(target.environment),
            sensitivity=self._sensitivity,
            modules=secrets.module_texts(modules, self._generated),
            key=run.digest_key if run.lasting_key else b"",
        )
        for given in self._given:
            self._teach(redactor, *given)
        if plan and target.component.unit:  # only now, so that what Terragrunt generates is not taken for code
            redactor.learn(plan)
        return redactor

    def learn(self, plan: Plan, session: Session) -> None:
        if self._redactor:
            self._redactor.learn(plan)
        else:
            self._generated = session.generated
            self._redactor = self._redactor_for(plan, self._values, self.unsurveyed(session).values())

    def unsurveyed(self, session: Session, elsewhere: tuple[Before, Path] | None = None) -> dict[str, Path]:
        """The modules that are downloaded, in a submodule, or in Terragrunt's copy."""
        checkout = (elsewhere[1] if elsewhere else self.target.checkout).resolve()
        inputs = (elsewhere[0] if elsewhere else self.target).component.inputs
        surveyed = {(checkout / file).parent for file in inputs}
        return {
            key: each
            for key, each in session.modules().items()
            if each not in surveyed and each.resolve() not in surveyed
        }

    def learn_state(self, content: bytes | None) -> None:
        """For secrets that no plan has shown, such as those that an apply has just made."""
        with suppress(DecodeError):  # encrypted
            self.redactor.learn_state(*secrets.read_state(content or b"{}"))

    def learn_stored_state(self, session: Session) -> bool:
        """Says whether it could be read."""
        try:
            self.learn_state(session.pull_state())
        except (PlanpostError, OSError, Cancelled):
            return False
        return True

    @contextmanager
    def phase(self, name: str) -> Iterator[Span]:
        started = time.monotonic()
        try:
            with self.span.child(name) as span:
                yield span
        finally:
            self.timings[name] = self.timings.get(name, 0) + time.monotonic() - started

    @contextmanager
    def watching(self, span: Span, planned: Changes | None = None) -> Iterator[Activity]:
        self._activity = activity = Activity(self.redactor, span, self.log, planned)
        try:
            yield activity
        finally:
            self._activity = None
            activity.close()

    def _follow(self, event: Event) -> None:
        if self._activity:
            self._activity.follow(event)

    def log(self, redacted: str) -> None:
        try:
            for line in redacted.splitlines():
                self.run.on_log(self.target.name, line)
        except Exception:  # a lost line must not cost an apply its outcome
            logger.exception("Could not log for %s", self.target.name)

    def diagnostics(self, raw: Iterable[RawDiagnostic]) -> tuple[Diagnostic, ...]:
        return tuple(dict.fromkeys(self.redactor.diagnostics([self._located(each) for each in raw])))

    def _located(self, raw: RawDiagnostic) -> Diagnostic:
        """A unit's own files are laid over those of its source, which may not be in the repository."""
        component = self.target.component
        if not component.unit:
            return from_event(raw, component.path)
        found = [from_event(raw, each) for each in (component.path, component.unit.module or component.path)]
        unplaced = replace(found[0], file=None, line=None, end_line=None)
        return next((each for each in found if each.file in component.inputs), unplaced)

    def report(self, status: Status, **fields: Any) -> ComponentReport:
        target = self.target
        return ComponentReport(
            name=target.name,
            path=target.component.path,
            status=status,
            reasons=target.reasons,
            deleted=target.deleted,
            destroy=target.destroying,
            replace=target.intent.replace,
            targets=target.intent.targets,
            refreshed=target.intent.refresh,
            assumes=tuple(dict.fromkeys(each.reading.upstream for each in target.assumptions if not each.indirect)),
            **fields,
        )

    def explain(self, error: Exception) -> tuple[Diagnostic, ...]:
        """The text of an unforeseen error goes only to the operator's log, since it could quote anything."""
        if isinstance(error, EngineError):
            return self.diagnostics(error.diagnostics)
        if isinstance(error, PlanpostError | OSError):
            return (Diagnostic(summary=self._safely(str(error))),)
        logger.error("Planpost failed on %s", self.target.name, exc_info=error)
        detail = "This is a fault in Planpost. Its own log has the traceback."
        return (Diagnostic(summary=f"Unexpected {type(error).__name__}", detail=detail),)

    @contextmanager
    def redacting_errors(self) -> Iterator[None]:
        """For commands that raise their errors instead of reporting them."""
        try:
            yield
        except (PlanpostError, OSError) as error:
            raise PlanpostError(self._safely(str(error))) from None

    def _safely(self, message: str) -> str:
        if "_committed" not in vars(self):
            self._committed, self._sensitivity = [], {}  # reading the inputs may be what failed
        return self.redactor.text(message)

    def _with_denials(self, report: ComponentReport, errors: Iterable[Diagnostic]) -> ComponentReport:
        if not (sandbox := self.target.sandbox):
            return report
        said = (
            *(f"{each.summary} {each.detail}" for each in errors),
            *(str(each.facts.get("output")) for each in report.notices),
        )
        paths = denied(said, sandbox.plus(write=[self.run.scratch, self.target.checkout]))
        notices = (notice("stack.denied", path=path, readable=sandbox.exposes(Path(path))) for path in paths)
        return replace(report, notices=(*report.notices, *notices))

    def conclude(self, report: ComponentReport) -> ComponentReport:
        """Ends the span, and logs the errors, which had to wait until they could be redacted."""
        errors = [each for each in report.diagnostics if each.severity == "error"]
        report = self._with_denials(report, errors) if report.status == "failed" else report
        for each in report.diagnostics:
            self.log(f"{each.severity.capitalize()}: {each.summary}\n{each.detail}")
        self.span.describe({"planpost.status": report.status})
        if report.changes:
            counts = report.changes.counts
            self.span.describe({f"planpost.{name}": getattr(counts, name) for name in ("add", "change", "destroy")})
        if report.status == "failed":
            self.span.fail("; ".join([each.summary for each in errors[:5]] or [each.code for each in report.notices]))
        self.span.end()
        return replace(report, timings={name: round(seconds, 3) for name, seconds in self.timings.items()})
