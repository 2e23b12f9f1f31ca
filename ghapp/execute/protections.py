"""`prevent_destroy` in modules that are downloaded, which a survey of the repository cannot see."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ghapp.engine.modules.configuration import Configuration
from ghapp.engine.session import Session
from ghapp.execute.attempt import Attempt
from ghapp.execute.earlier import written_out
from ghapp.model.changes import DESTRUCTIVE, Changes
from ghapp.model.components import Protection
from ghapp.model.settings import EngineName
from ghapp.repo.hcl.facts import module_facts


def destroys_in_modules(changes: Changes) -> bool:
    return any(
        name.startswith("module.")
        for resource in changes.resources
        if resource.action in DESTRUCTIVE
        for name in (resource.address, resource.previous_address or "")
    )


def downloaded_now(attempt: Attempt, session: Session) -> tuple[Protection, ...]:
    engine = session.toolchain().engine
    return tuple(_found(session.modules(), attempt.target.checkout.resolve(), engine, in_force=True))


def downloaded_before(attempt: Attempt, engine: EngineName) -> tuple[Protection, ...]:
    """Removing a module's call, or moving to a version without the setting, must not remove the protection."""
    before = attempt.target.before
    if (
        before is None
        or before.component.problem
        or before.component.fingerprint == attempt.target.component.fingerprint
    ):
        return ()
    with written_out(before, attempt.run.scratch) as checkout:
        if not Configuration.of_local_modules(checkout / before.component.path, checkout, engine).incomplete:
            return ()
        with attempt.session(preview=True, elsewhere=(before.component, checkout), backend={"local": {}}) as session:
            return tuple(_found(session.modules(), checkout, engine, in_force=False))


def _found(modules: Mapping[str, Path], checkout: Path, engine: EngineName, *, in_force: bool) -> Iterator[Protection]:
    for key, directory in modules.items():
        if not directory.is_relative_to(checkout) or ".terraform" in directory.parts:
            prefix = "".join(f"module.{name}." for name in key.split("."))
            for block, setting in module_facts(directory, engine).prevent_destroy.items():
                if setting.value != "false":
                    yield Protection(prefix + block, f".terraform/modules/{key}/{setting.file}", setting.line, in_force)
