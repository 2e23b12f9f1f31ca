"""One plan and its JSON, through the relay where that pays and by the plain engine otherwise."""

import difflib
import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ghapp.engine import events, reads
from ghapp.engine.backends import state
from ghapp.engine.events import EngineError, RawDiagnostic
from ghapp.engine.files import read_regular
from ghapp.engine.processes import capacity
from ghapp.engine.processes.environment import whole_number
from ghapp.engine.processes.limits import Limit
from ghapp.engine.processes.runner import Runner
from ghapp.engine.providers.store import Package
from ghapp.engine.relay import schema
from ghapp.engine.relay.schema import Schema
from ghapp.engine.workdir import Workdir
from ghapp.model.errors import Cancelled

_log = logging.getLogger(__name__)

_THRESHOLD_MB = 60  # below this, the time saved at each start is soon lost again on each resource
_MOST_LEFT_OUT_MB = 16
_ABOUT_A_TYPE = re.compile(r"schema|resource type|data source|not support|unsupported", re.IGNORECASE)
_PLUGIN_TROUBLE = ("Plugin did not respond", "Plugin error", "Unsupported plugin method", "Failed to load plugin")


@dataclass(kw_only=True)
class PlanRun:
    ok: bool = False
    json: bytes | None = None  # `show -json`; a failed plan may still have a partial one
    diagnostics: list[RawDiagnostic] = field(default_factory=list)
    new_workspace: bool = False
    relay: Literal["used", "fell_back"] | None = None
    timings: dict[str, float] = field(default_factory=dict)  # seconds by phase
    timed_out: bool = False
    too_large: bool = False  # for a limit on memory or output

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.timings[phase] = self.timings.get(phase, 0) + time.monotonic() - started


def plan_within_budget(run: PlanRun, workdir: Workdir, arguments: Sequence[str], clean: Runner | None) -> None:
    """With `clean`, through the relay."""

    def plan(*width: int) -> None:
        given = (*(f"-parallelism={each}" for each in width), *arguments)
        _plan_through_relay(run, workdir, given, clean) if clean else _plan_plainly(run, workdir, given)

    if any(each.startswith("-parallelism=") for each in workdir.given.options):
        plan()
        return
    with reads.budget.share(capacity.expected_plans()) as width:
        plan(width)
        if width > reads.FEWEST and reads.is_throttled(run.diagnostics):
            reads.budget.back_off()
            plan(reads.FEWEST)


def _plan_plainly(run: PlanRun, workdir: Workdir, arguments: Sequence[str]) -> None:
    _plan(run, workdir, *workdir.place(), arguments)


def _plan_through_relay(run: PlanRun, workdir: Workdir, arguments: Sequence[str], clean: Runner) -> None:
    """`clean` is closed to the checkout. Whatever goes wrong with the relay, the plain engine has the last word."""
    if large := _large(workdir):
        try:
            fault = _relayed(run, workdir, arguments, large, clean)
        except (Cancelled, EngineError):
            raise
        except Exception as failure:
            fault = repr(failure)
        run.relay = "fell_back" if fault else "used"
        if not fault:
            return
        _log.info("The schema relay failed, so the plain engine plans again: %s", fault)
    _plan_plainly(run, workdir, arguments)


def _large(workdir: Workdir) -> list[Package]:
    threshold = whole_number("PLANPOST_RELAY_THRESHOLD_MB", _THRESHOLD_MB) << 20
    return [package for package in workdir.packages.values() if package.executable.stat().st_size >= threshold]


def _relayed(
    run: PlanRun, workdir: Workdir, arguments: Sequence[str], packages: Sequence[Package], clean: Runner
) -> str | None:
    """Plans, and returns what went wrong if that was the relay's doing."""
    from ghapp.engine.relay.schemas import schema_of
    from ghapp.engine.relay.server import Relay

    with run.timing("schema"):
        schemas = {package: schema_of(package, clean) for package in packages}
    runner, directory = workdir.place(attached=[package.address for package in packages])
    types = workdir.configuration.words() | _look_alikes(workdir.configuration.types(), schemas.values())
    with Relay(runner, directory, schemas, types) as relay:
        with run.timing("state"):  # while the providers start
            types |= schema.words(_state(workdir))
        _plan(run, workdir, runner.plus(relay.environment), directory, arguments)
    if run.ok or run.timed_out or run.too_large:
        return None
    failures = events.errors(run.diagnostics)
    texts = [f"{failure['summary']} {failure['detail']}" for failure in failures]
    named = schema.words(" ".join(filter(_ABOUT_A_TYPE.search, texts)).encode())
    if missing := named.intersection(relay.withheld()):
        return f"the engine asked for {min(missing)}"
    # Its schemas were read without the variables that Terragrunt adds, which can make an argument optional.
    if "Missing required argument" in (each["summary"] for each in failures) and workdir.given.environment:
        return "an argument may be optional"
    trouble = [failure["summary"] for failure in failures if _is_trouble(failure)]
    return next(iter(relay.faults + trouble), None)


def _is_trouble(failure: RawDiagnostic) -> bool:
    summary: str = failure["summary"]
    return summary.startswith(_PLUGIN_TROUBLE) or summary.endswith(events.NO_REASON_GIVEN)


def _state(workdir: Workdir) -> bytes:
    """Deleted resources live on in the state, and the engine needs their types too."""
    if file := workdir.local_state_file():
        local = read_regular(file, follow=True) or b""
        if not local or state.has_resources(local):  # else it may be encrypted
            return local
    return workdir.pull_state() or b""


def _look_alikes(declared: set[str], schemas: Iterable[Schema]) -> set[str]:
    """So that the engine can still ask "Did you mean…?" of a misspelt type."""
    offered = {name for each in schemas for name in each.types.by_type}
    families = {name.partition("_")[0] for name in offered}
    unknown = [name for name in declared - offered if name.partition("_")[0] in families]
    return {near for name in unknown[:10] for near in difflib.get_close_matches(name, offered, cutoff=0.8)}


def _plan(run: PlanRun, workdir: Workdir, runner: Runner, directory: Path, arguments: Sequence[str]) -> None:
    file = workdir.plan_file
    file.unlink(missing_ok=True)  # a plan that fails early leaves an older file in place
    given = (*workdir.given.options, *workdir.given.variables)
    options = (*given, "-json", "-input=false", "-lock=false", f"-out={file}", *arguments)
    with run.timing("plan"):
        planned = runner.run(directory, "plan", *options, stream=True)
    run.ok, run.json, run.diagnostics = planned.ok, None, planned.diagnostics
    run.timed_out = planned.finished.stopped == "timeout"
    run.too_large = isinstance(planned.finished.stopped, Limit)
    if planned.left_out > _MOST_LEFT_OUT_MB << 20:  # the plan's JSON would repeat those of its conditions
        detail = f"The plan's errors and warnings are longer than {_MOST_LEFT_OUT_MB} MB. Shorten them."
        run.ok, run.too_large = False, True
        run.diagnostics = [events.error("Output limit reached", detail), *run.diagnostics]
    if run.timed_out or run.too_large or not (planned.ok or file.exists()):
        return
    with run.timing("show"):
        shown = runner.run(directory, "show", "-json", "-no-color", *workdir.variables_for("show"), str(file))
    run.too_large = isinstance(shown.finished.stopped, Limit)
    if shown.ok:
        run.json = workdir.unviewed(shown.document())
    elif planned.ok:
        run.ok, run.diagnostics = False, planned.diagnostics + shown.diagnostics
