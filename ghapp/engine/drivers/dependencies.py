"""The outputs that a unit gets of its dependencies, and the check that none of them is a mock."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ghapp.engine.events import LACKS_OUTPUT, RawDiagnostic, error
from ghapp.model.components import Component
from ghapp.model.outputs import Assumption, Outputs, dependency_address
from ghapp.plan.document import decode
from ghapp.plan.redaction.marks import scalars

_MOST_NAMED = 30


class Dependencies:
    """Directories are from the top of the repository."""

    def __init__(self, component: Component, checkout: Path, assumptions: Sequence[Assumption]) -> None:
        self._component, self._checkout = component, checkout
        self._assumed = [each for each in assumptions if each.reading.is_dependency]
        self._given: dict[tuple[str, str], Outputs] = {}

    def directory(self, path: str) -> str:
        """`path` is absolute, or from the unit. It may be that of a unit's file."""
        whole = (self._checkout / self._component.path / path).resolve()
        return os.path.relpath(whole.parent if whole.name.endswith((".hcl", ".hcl.json")) else whole, self._checkout)

    def outputs(self, directory: str, workspace: str, read: Callable[[], Outputs]) -> Outputs:
        """Read once, so that a plan and its apply get the same."""
        if (directory, workspace) not in self._given:
            there = [each for each in self._assumed if each.reading.directory == directory]
            assumed = [each for each in there if each.workspace == workspace] or there
            found = {} if any(each.new for each in assumed) else read()
            for name, planned in (output for each in assumed for output in each.outputs.items()):
                sensitive = found.pop(name, {}).get("sensitive", False)
                if planned:
                    found[name] = {"value": decode(planned.value), "type": decode(planned.type), "sensitive": sensitive}
            self._given[directory, workspace] = found
        return self._given[directory, workspace]

    def missing(self, said: str) -> list[RawDiagnostic]:
        """The outputs whose absence would explain why Terragrunt failed, having `said` this."""
        found = []
        for (directory, _), outputs in self._given.items():
            used = self._used(directory)
            if not outputs and "no outputs" in said and self._reads(directory):
                found += [_lack(directory, name, outputs) for name in used or [None]]
            elif not outputs and "no outputs" in said:  # one that a dependency reads in its turn
                found.append(_lack(directory, None, outputs) | {"lack": (None, None, False)})
            else:
                quoted = said.split('attribute named "')[1:] if self._reads(directory) else ()
                names = {each.partition('"')[0] for each in quoted}
                absent = sorted(names - outputs.keys())
                found += [_lack(directory, name, outputs) for name in absent if used is None or name in used]
        return found

    def faults(self, rendered: Mapping[str, Any]) -> list[RawDiagnostic]:
        """`rendered` is the unit's configuration, as Terragrunt has worked it out with these outputs."""
        given = set(scalars([rendered.get(key) for key in ("inputs", "generate", "remote_state", "terraform")]))
        own = (rendered.get("dependency") or {}).values()
        found = [fault for block in (*own, *_blocks(rendered.get("locals"))) for fault in self._mocks(block, given)]
        ordered = (rendered.get("dependencies") or {}).get("paths") or ()
        needed = map(
            self.directory, (*(block["config_path"] for block in own if block.get("enabled") is not False), *ordered)
        )
        unit = self._component.unit
        return found + [_unforeseen(each) for each in dict.fromkeys(needed) if unit and each not in unit.needs]

    def _mocks(self, block: Mapping[str, Any], given: set[str]) -> Iterator[RawDiagnostic]:
        mocks, directory = block.get("mock_outputs"), self._meant(str(block.get("config_path")))
        is_disabled = block.get("enabled") is False  # Terragrunt then gives its mocks to every command
        is_allowed = "plan" in (block.get("mock_outputs_allowed_terraform_commands") or ["plan"])
        if not (isinstance(mocks, dict) and (is_disabled or is_allowed)):
            return
        if is_disabled or block.get("skip"):
            reaching = (name for name, value in mocks.items() if self._reaches(block.get("name"), name, value, given))
            yield from (_mocked(directory, name) for name in reaching)
            return
        real = {
            name: each["value"]
            for (at, _), outputs in self._given.items()
            if at == directory
            for name, each in outputs.items()
        }
        merging = block.get("mock_outputs_merge_strategy_with_state") or (
            "shallow" if block.get("mock_outputs_merge_with_state") else "no_merge"
        )
        used = self._used(directory)
        for name, value in mocks.items() if not real or merging != "no_merge" else ():
            is_filled = name not in real or (merging == "deep_map_only" and _adds_to(value, real[name]))
            if is_filled and (used is None or name in used):
                yield _lack(directory, name, real)

    def _reaches(self, block: str | None, output: str, mock: Any, given: set[str]) -> bool:
        """An empty mock is a default. One behind a condition is judged by whether it comes out."""
        texts, unit = [each for each in scalars(mock) if each], self._component.unit
        uses = [
            each
            for each in (unit.uses if unit else ())
            if each.block in (block, None) and each.output in (output, None)
        ]
        if any(not each.is_conditional for each in uses):
            return bool(texts)
        return bool(uses) and any(f"{text}".lower() in each.lower() for text in texts for each in given)

    def _meant(self, written: str) -> str:
        """A block in a file that the unit only reads has its path from that file."""
        read, tail = [at for at, _ in self._given], "/" + posixpath.normpath(written).replace("../", "")
        exact = self.directory(written)
        return exact if exact in read else next((each for each in read if f"/{each}".endswith(tail)), exact)

    def _reads(self, directory: str) -> bool:
        return self._component.unit is not None and directory in self._component.unit.needs

    def _used(self, directory: str) -> tuple[str, ...] | None:
        readings = [each for each in self._component.readings if each.address == dependency_address(directory)]
        if not readings or any(each.outputs is None for each in readings):
            return None
        return tuple(name for each in readings for name in each.outputs or ())


def _blocks(value: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, dict) and {"config_path", "mock_outputs"} <= value.keys():
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _blocks(each)


def _adds_to(mock: Any, real: Any) -> bool:
    is_map = isinstance(mock, dict) and isinstance(real, dict)
    return is_map and any(key not in real or _adds_to(each, real[key]) for key, each in mock.items())


def _lack(directory: str, output: str | None, present: Collection[str]) -> RawDiagnostic:
    within = output in present
    what = (
        f"lacks a part of the output {output}" if within else f"has no output {output}" if output else "has no outputs"
    )
    advice = (
        f"Its outputs are {', '.join(sorted(present)[:_MOST_NAMED])}. Use one of those, or add this one there."
        if present
        else "Apply that unit first."
    )
    detail = f"{directory} {what}, and Planpost never plans with mock_outputs. {advice}"
    return error(LACKS_OUTPUT, detail) | {"lack": (dependency_address(directory), output, within)}


def _mocked(directory: str, output: str) -> RawDiagnostic:
    detail = (
        f"The dependency on {directory} is disabled or has skip_outputs, so the mock value of {output} would be "
        "applied. Give the real value in `inputs`, make the mock empty, or let the unit read its dependency."
    )
    return error("A mock output reaches the plan", detail)


def _unforeseen(directory: str) -> RawDiagnostic:
    detail = (
        f"The unit depends on {directory}, which only Terragrunt could work out, so the two would not run in order. "
        "Add that to its depends_on in planpost.yml."
    )
    return error("A dependency is missing from planpost.yml", detail)
