"""Sorts what Terragrunt would give the engine into what Planpost passes on, sets itself, and refuses."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ghapp.engine.drivers.calls import Call
from ghapp.engine.drivers.driver import Invocation
from ghapp.engine.drivers.shim import UNIT
from ghapp.engine.events import EngineError, error
from ghapp.engine.processes.environment import unsteered

_PASSED = ("-parallelism", "-lock-timeout")
# The plan would not be what the comment says it is, or the state would not be where Planpost holds it.
_REFUSED = ("-destroy", "-refresh-only", "-target", "-exclude", "-target-file", "-exclude-file", "-replace")
_REFUSED_PLACES = ("-state", "-state-out", "-from-module")
_TAKE_A_VALUE = (
    "-var",
    "-var-file",
    "-backend-config",
    "-out",
    "-target",
    "-exclude",
    "-replace",
    *_PASSED,
    *_REFUSED_PLACES,
)
_INCIDENTAL = (UNIT, "PWD", "LC_CTYPE", "__CF_USER_TEXT_ENCODING")


def invocation(call: Call, root: Path, started_with: Mapping[str, str], destroying: bool = False) -> Invocation:
    """`started_with` is Terragrunt's own environment."""
    options = list(_options(call))
    _refuse(name for name, _ in options if not (destroying and name == "-destroy"))
    added = {name: value for name, value in call.environment.items() if started_with.get(name) != value}
    return Invocation(
        root=root,
        workspace=call.environment.get("TF_WORKSPACE") or "default",
        is_copy=True,
        environment={name: value for name, value in unsteered(added).items() if name and name not in _INCIDENTAL},
        backend_config=tuple(value for name, value in options if name == "-backend-config"),
        variables=tuple(f"{name}={value}" for name, value in options if name in ("-var", "-var-file")),
        options=tuple(f"{name}={value}" for name, value in options if name in _PASSED),
    )


def _refuse(options: Iterable[str]) -> None:
    if name := next((each for each in options if each in (*_REFUSED, *_REFUSED_PLACES)), None):
        detail = f"It would change what is planned, unseen. Remove {name} from the unit's extra_arguments."
        raise EngineError([error(f"Planpost does not pass {name} on from Terragrunt", detail)])


def unplanned(blocks: Sequence[Mapping[str, Any]], command: str, unit: Path) -> list[tuple[str, str]]:
    """The variables that these `extra_arguments` give to `command`, and not to `plan`."""

    def given(verb: str) -> Iterator[tuple[str, str]]:
        for block in (each for each in blocks if verb in (each.get("commands") or ())):
            optional = (each for each in block.get("optional_var_files") or () if (unit / each).exists())
            yield from _parsed(block.get("arguments") or ())
            yield from (("-var-file", each) for each in (*(block.get("required_var_files") or ()), *optional))
            yield from (block.get("env_vars") or {}).items()

    planned = set(given("plan"))
    added = [each for each in given(command) if each not in planned]
    _refuse(name for name, _ in added)
    return [(name, value) for name, value in added if name.startswith(("-var", "TF_VAR_"))]


def with_variables(given: Invocation, added: Sequence[tuple[str, str]]) -> Invocation:
    options = (f"{name}={value}" for name, value in added if name.startswith("-"))
    environment = {name: value for name, value in added if not name.startswith("-")}
    return replace(given, variables=(*given.variables, *options), environment={**given.environment, **environment})


def plan_file(call: Call) -> str:
    """Where the unit's hooks expect the plan."""
    return dict(_options(call)).get("-out", "")


def _options(call: Call) -> Iterator[tuple[str, str]]:
    names = ("TF_CLI_ARGS", f"TF_CLI_ARGS_{call.arguments[0]}")
    added = (word for name in names for word in shlex.split(call.environment.get(name, "")))
    return _parsed([*added, *call.arguments[1:]])


def _parsed(arguments: Iterable[str]) -> Iterator[tuple[str, str]]:
    words = iter(arguments)
    for word in words:
        name, has_value, value = f"-{word.lstrip('-')}".partition("=")
        if word.startswith("-"):
            yield name, next(words, "") if name in _TAKE_A_VALUE and not has_value else value
