"""Questions that a component's state answers without a plan."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from msgspec import Struct, json

from ghapp.engine.processes.capacity import slot
from ghapp.execute.attempt import Attempt
from ghapp.execute.state.snapshot import Snapshot
from ghapp.execute.target import Run, Target
from ghapp.execute.tracing.spans import Span
from ghapp.model.changes import SENSITIVE
from ghapp.model.components import Component, listing_key
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.plan.redaction.redactor import Redactor
from ghapp.render import notices

T = TypeVar("T")


class Outputs(Struct, frozen=True, kw_only=True):
    name: str
    path: str
    outputs: dict[str, Any] = {}  # masked
    sensitive: tuple[str, ...] = ()
    error: str | None = None


class _Stored(Struct):
    outputs: dict[str, dict[str, Any]] = {}


def for_each(targets: Sequence[Target], run: Run, work: Callable[[Attempt], T]) -> list[T | PlanpostError]:
    """Side by side. Errors are returned, redacted."""

    def one(target: Target) -> T | PlanpostError:
        if target.component.problem:
            return PlanpostError(notices.text(target.component.problem))
        attempt = Attempt(target, run, Span())
        try:
            with slot(run.scratch, cancel=run.cancel), attempt.redacting_errors():
                return work(attempt)
        except PlanpostError as error:
            return error

    with ThreadPoolExecutor(len(targets) or 1) as pool:
        return list(pool.map(one, targets))


def living(targets: Sequence[Target], run: Run) -> list[Component]:
    """Those whose state holds resources, or cannot be read."""
    found = for_each(targets, run, _has_resources)
    return [target.component for target, alive in zip(targets, found, strict=True) if alive is not False]


def _has_resources(attempt: Attempt) -> bool:
    with attempt.session(preview=True) as session:
        content = session.pull_state()
    return content is not None and Snapshot.of(content).managed > 0


def workspaces(targets: Sequence[Target], run: Run) -> dict[str, tuple[str, ...] | Notice]:
    """By `listing_key`."""

    def ask(attempt: Attempt) -> tuple[str, ...]:
        with attempt.session(preview=True) as session:
            return tuple(session.workspaces())

    return {
        listing_key(target.component.path, target.component.backend_config): (
            notice("repo.not_listed", error=str(found)[:2000]) if isinstance(found, PlanpostError) else found
        )
        for target, found in zip(targets, for_each(targets, run, ask), strict=True)
    }


def outputs(targets: Sequence[Target], run: Run) -> list[Outputs]:
    return [
        found if isinstance(found, Outputs) else Outputs(name=target.name, path=target.component.path, error=str(found))
        for target, found in zip(targets, for_each(targets, run, _outputs), strict=True)
    ]


def _outputs(attempt: Attempt) -> Outputs:
    with attempt.session(preview=True) as session:
        content = session.pull_state()
    attempt.learn_state(content)
    found = json.decode(content or b"{}", type=_Stored).outputs
    sensitive = tuple(name for name, output in found.items() if output.get("sensitive"))
    masked = {
        name: SENSITIVE if name in sensitive else _masked(output.get("value"), attempt.redactor)
        for name, output in found.items()
    }
    return Outputs(name=attempt.target.name, path=attempt.target.component.path, outputs=masked, sensitive=sensitive)


def _masked(value: Any, redactor: Redactor) -> Any:
    """Marks get lost, so an unmarked copy of a marked value is masked too."""
    if isinstance(value, list):
        return [_masked(item, redactor) for item in value]
    if isinstance(value, dict):
        hidden = any(redactor.is_marked(key) for key in value)
        return SENSITIVE if hidden else {key: _masked(item, redactor) for key, item in value.items()}
    if value is None or isinstance(value, bool):
        return value
    return SENSITIVE if redactor.is_marked(value if isinstance(value, str) else json.encode(value).decode()) else value
