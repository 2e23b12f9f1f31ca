"""Moves a component's state to the backend that is now configured."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ghapp.engine.backends.state import local_file, recorded_backend
from ghapp.engine.files import read_regular
from ghapp.engine.session import Session
from ghapp.execute.attempt import Attempt
from ghapp.execute.earlier import earlier_state, local_state_file
from ghapp.execute.state.backups import Backups
from ghapp.execute.state.snapshot import Snapshot
from ghapp.execute.target import Before
from ghapp.model.components import Component
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import Notice, notice


@dataclass(frozen=True)
class Source:
    place: str  # for a person
    state: Snapshot
    file: Path | None = None


@dataclass(frozen=True)
class Migration:
    status: Literal["migrated", "skipped", "failed"]
    notices: tuple[Notice, ...]
    backup: Path | None = None


def migrate(attempt: Attempt, before: Before | None, *, remove_local: bool) -> Migration:
    """`before` is the component as it was when its backend was another."""
    component = attempt.target.component
    backups = Backups(attempt.target.checkout / component.path)
    with attempt.session(preview=True) as session:
        present = _snapshot(session.pull_state())
    sources = list(_sources(attempt, before, present))
    pending = [each for each in sources if not (present and _has_arrived(each.state, present, backups, attempt))]
    if not pending:
        said = notice("stack.already_migrated" if present else "stack.no_state_found", backend=component.backend.type)
        if present:
            _revive(present, sources, backups, component)
        return Migration("skipped", (said, *_local_copies(attempt, sources, remove_local)))
    live = [each for each in pending if not backups.receipts(each.state)]
    source, *rivals = live or pending
    if rivals := [each for each in rivals if each.state.objects != source.state.objects]:
        return Migration("failed", (notice("stack.two_states", places=[each.place for each in (source, *rivals)]),))
    if present and present.objects and not backups.receipts(present):
        return Migration("failed", (notice("stack.destination_taken", place=source.place, held=present.managed),))
    backup = _move(attempt, source.state, present, backups)
    said = notice(
        "stack.migrated",
        place=source.place,
        backend=component.backend.type,
        resources=source.state.managed,
        backup=_shown(backup, attempt),
    )
    same = [each for each in sources if each.state.objects == source.state.objects]
    return Migration("migrated", (said, *_local_copies(attempt, same, remove_local)), backup)


def _snapshot(content: bytes | None) -> Snapshot | None:
    return Snapshot.of(content) if content and content.strip() else None


def _sources(attempt: Attempt, before: Before | None, present: Snapshot | None) -> Iterator[Source]:
    """The old backend, the default local file, and the backend of the user's last `init`. Empty states do not count."""
    target, component = attempt.target, attempt.target.component
    root = target.checkout / component.path
    old_file = local_state_file(before.component, target.checkout) if before else None
    for file in dict.fromkeys((old_file, local_file(root.resolve(), component.workspace))):
        if file and file != local_state_file(component, target.checkout) and file.is_file():
            yield from _source(_shown(file, attempt), _through_engine(attempt, file), file)
    if before and not old_file:
        yield from _source(f"the old {before.component.backend.type} backend", earlier_state(attempt, before))
    # That record is of one backend configuration, so it says nothing of a directory that has several.
    elif not (before or present or component.backend_config) and (recorded := recorded_backend(root)):
        with attempt.session(preview=True, backend=recorded) as session:
            yield from _source(f"the {next(iter(recorded))} backend of the last init", session.pull_state())


def _through_engine(attempt: Attempt, file: Path) -> bytes | None:
    """Only the engine can read a file that it has encrypted."""
    content = read_regular(file)
    if content is None or b'"encrypted_data"' not in content:
        return content
    with attempt.session(
        preview=True, backend={"local": {"path": str(file), "workspace_dir": str(file.parent.parent)}}
    ) as session:
        return session.pull_state()


def _source(place: str, content: bytes | None, file: Path | None = None) -> list[Source]:
    state = _snapshot(content)
    return [Source(place, state, file)] if state and state.objects else []


def _has_arrived(state: Snapshot, present: Snapshot, backups: Backups, attempt: Attempt) -> bool:
    return (
        state.objects == present.objects
        or backups.receipt(state, attempt.target.component).exists()
        or bool(present.objects and backups.receipts(state))  # a leftover never displaces anything
    )


def _revive(present: Snapshot, sources: Iterable[Source], backups: Backups, component: Component) -> None:
    """A leftover that still equals its successor is current again, and the successor becomes the leftover."""
    receipts = backups.receipts(present)
    for source in sources:
        if receipts and source.state.objects == present.objects:
            backups.save(source.state).replace(backups.receipt(source.state, component))
            for receipt in receipts:
                receipt.unlink(missing_ok=True)


def _move(attempt: Attempt, state: Snapshot, present: Snapshot | None, backups: Backups) -> Path:
    backup = backups.save(state)
    with attempt.session(preview=False) as session:
        session.push_state(state.succeeding(present or state))
        _verify(session, state, backup)
    return backup.replace(backups.receipt(state, attempt.target.component))


def _verify(session: Session, state: Snapshot, backup: Path) -> None:
    arrived = _snapshot(session.pull_state())
    if arrived is None or arrived.objects != state.objects:
        raise PlanpostError(
            "The backend took the state, but gives back something else. "
            f"The source is untouched, and {backup.name} is a copy of it."
        )


def _local_copies(attempt: Attempt, arrived: Iterable[Source], remove: bool) -> Iterator[Notice]:
    for source in arrived:
        if source.file:
            if remove:
                backups = Backups(attempt.target.checkout / attempt.target.component.path)
                if not backups.receipts(source.state):
                    backups.save(source.state)
                source.file.unlink()
            yield notice("stack.local_copy", file=source.place, removed=remove)


def _shown(file: Path, attempt: Attempt) -> str:
    checkout = attempt.target.checkout.resolve()
    return str(file.resolve().relative_to(checkout) if file.resolve().is_relative_to(checkout) else file)
