"""`prevent_destroy` in code that is downloaded, which a survey of the repository cannot see."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ghapp.engine.session import Session
from ghapp.execute.attempt import Attempt
from ghapp.execute.earlier import written_out
from ghapp.execute.target import Before
from ghapp.model.changes import DESTRUCTIVE, Changes
from ghapp.model.components import WHOLE_UNIT, Component, Protection
from ghapp.model.errors import PlanpostError
from ghapp.model.settings import EngineName
from ghapp.repo.hcl.facts import module_facts


def downloaded(attempt: Attempt, session: Session, changes: Changes) -> tuple[tuple[Protection, ...], bool]:
    """Those of the base and the head, and whether all that this plan could endanger were read."""
    target, engine = attempt.target, session.toolchain().engine
    at_risk = any(
        name.startswith("module.") or target.component.unit
        for resource in changes.resources
        if resource.action in DESTRUCTIVE
        for name in (resource.address, resource.previous_address or "")
    )
    found: list[Protection] = []
    try:
        found += _found(session, attempt.unsurveyed(session), target.component, engine, in_force=True)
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
        written_out(attempt, before) as checkout,
        attempt.session(preview=True, elsewhere=(before, checkout), backend={"local": {}}) as session,
    ):
        return list(
            _found(session, attempt.unsurveyed(session, (before, checkout)), before.component, engine, in_force=False)
        )


def _found(
    session: Session, modules: Mapping[str, Path], component: Component, engine: EngineName, *, in_force: bool
) -> Iterator[Protection]:
    surveyed = {each.address for each in component.protections}
    if session.prevents_destroy and WHOLE_UNIT not in surveyed:
        yield Protection(WHOLE_UNIT, f"{component.path}/terragrunt.hcl", 1, in_force)
    for key, directory in modules.items():
        prefix, facts = "".join(f"module.{name}." for name in key.split(".") if name), module_facts(directory, engine)
        place = f".terraform/modules/{key}" if key else ".terragrunt-cache"
        for block, setting in facts.prevent_destroy.items():
            if setting.value != "false" and prefix + block not in surveyed:
                yield Protection(prefix + block, f"{place}/{setting.file}", setting.line, in_force)
        if facts.incomplete:
            raise PlanpostError(f"The module {key} cannot be read in full.")
