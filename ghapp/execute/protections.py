"""`prevent_destroy` in modules that are downloaded, which a survey of the repository cannot see."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ghapp.engine.session import Session
from ghapp.execute.attempt import Attempt
from ghapp.execute.earlier import written_out
from ghapp.execute.target import Before
from ghapp.model.changes import DESTRUCTIVE, Changes
from ghapp.model.components import Protection
from ghapp.model.errors import PlanpostError
from ghapp.model.settings import EngineName
from ghapp.repo.hcl.facts import module_facts


def downloaded(attempt: Attempt, session: Session, changes: Changes) -> tuple[tuple[Protection, ...], bool]:
    """Those of the base and the head, and whether all that this plan could endanger were read."""
    target, engine = attempt.target, session.toolchain().engine
    at_risk = any(
        name.startswith("module.")
        for resource in changes.resources
        if resource.action in DESTRUCTIVE
        for name in (resource.address, resource.previous_address or "")
    )
    found: list[Protection] = []
    try:
        found += _found(session.modules(), target.checkout.resolve(), engine, in_force=True)
        before = target.before
        # Removing a module's call, or moving to a version without the setting, must not remove the protection.
        if before and not before.component.problem and set(before.component.modules) - set(target.component.modules):
            found += _at_base(attempt, before, engine)
    except PlanpostError:
        # A change may be the very repair of a source that is gone, so this must not fail the plan.
        return tuple(found), not at_risk
    return tuple({each.address: each for each in reversed(found)}.values()), True


def _at_base(attempt: Attempt, before: Before, engine: EngineName) -> list[Protection]:
    with (
        written_out(before, attempt.run.scratch) as checkout,
        attempt.session(preview=True, elsewhere=(before.component, checkout), backend={"local": {}}) as session,
    ):
        return list(_found(session.modules(), checkout, engine, in_force=False))


def _found(modules: Mapping[str, Path], checkout: Path, engine: EngineName, *, in_force: bool) -> Iterator[Protection]:
    for key, directory in modules.items():
        if not directory.is_relative_to(checkout) or ".terraform" in directory.parts:
            prefix, facts = "".join(f"module.{name}." for name in key.split(".")), module_facts(directory, engine)
            for block, setting in facts.prevent_destroy.items():
                if setting.value != "false":
                    yield Protection(prefix + block, f".terraform/modules/{key}/{setting.file}", setting.line, in_force)
            if facts.incomplete:
                raise PlanpostError(f"The module {key} cannot be read in full.")
