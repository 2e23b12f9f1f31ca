"""Sorts what Terragrunt would give the engine into what Planpost passes on, sets itself, and refuses."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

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
    refused = (name for name, _ in options if name in (*_REFUSED, *_REFUSED_PLACES))
    if name := next((each for each in refused if not (destroying and each == "-destroy")), None):
        detail = f"It would change what is planned, unseen. Remove {name} from the unit's extra_arguments."
        raise EngineError([error(f"Planpost does not pass {name} on from Terragrunt", detail)])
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


def plan_file(call: Call) -> str:
    """Where the unit's hooks expect the plan."""
    return dict(_options(call)).get("-out", "")


def _options(call: Call) -> Iterator[tuple[str, str]]:
    names = ("TF_CLI_ARGS", f"TF_CLI_ARGS_{call.arguments[0]}")
    words = iter(
        [*(word for name in names for word in shlex.split(call.environment.get(name, ""))), *call.arguments[1:]]
    )
    for word in words:
        name, has_value, value = f"-{word.lstrip('-')}".partition("=")
        if word.startswith("-"):
            yield name, next(words, "") if name in _TAKE_A_VALUE and not has_value else value
