"""What an Atlantis workflow passes to the engine."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from string import Template
from typing import Any

from msgspec import Struct

Step = str | dict[str, Any]

_BUILT_IN = ("init", "plan", "apply", "show")
_ENGINE_COMMAND = re.compile(r"\s*(?:terraform|tofu)(?:\$\{?\w+\}?)?\s+(init|plan|apply)\b([^;&|<>`(\n]*)\s*")
_HANDLED = re.compile(
    r"-(input|no-color|lock|lock-timeout|out|reconfigure|compact-warnings|auto-approve)|\$\{?PLANFILE\}?"
)
_TAKES_VALUE = ("-var-file", "-backend-config", "-var", "-out", "-target", "-parallelism", "-lock-timeout")


class Stage(Struct):
    steps: list[Step] = []


Workflow = dict[str, Stage]


@dataclass
class Settings:
    var_files: list[str] = field(default_factory=list)
    backend_config: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


def read_workflow(workflow: Workflow, variables: Mapping[str, str]) -> Settings:
    """`variables` are those that Atlantis gives the shell, and whose values are known here."""
    settings = Settings()
    for name in sorted(workflow, key=lambda name: name != "plan"):
        if name not in ("plan", "apply"):
            settings.left_out.append(f"{name}: Planpost has no such stage. Policies run as after_plan hooks")
            continue
        for index, step in enumerate(workflow[name].steps):
            notes = _take_step(settings, step, {**variables, **settings.env}, is_plan=name == "plan")
            settings.left_out += [f"{name}.steps[{index}]: {note}" for note in notes]
    return settings


def _take_step(settings: Settings, step: Step, variables: Mapping[str, str], is_plan: bool) -> Iterator[str]:
    for kind, body in ({step: {}} if isinstance(step, str) else step).items():
        options = body if isinstance(body, dict) else {"command": body}
        command = str(options.get("command", "")).replace("\\\n", " ")
        if kind in _BUILT_IN:
            extra = options.get("extra_args", [])
            arguments = " ".join(map(str, extra)) if isinstance(extra, list) else str(extra)
            yield from _take_arguments(settings, arguments, variables, is_plan)
        elif kind == "run" and (engine := _ENGINE_COMMAND.fullmatch(command)):
            yield from _take_arguments(settings, engine[2], variables, is_plan)
        elif kind == "env" and "value" in options:
            name, value = str(options.get("name")), str(options["value"])
            if is_plan and not name.startswith(("TF_CLI_ARGS", "TF_WORKSPACE", "TF_DATA_DIR")):
                settings.env[name] = value
            elif settings.env.get(name) != value:
                yield f"env {name} would change how the engine runs, or differs between plan and apply"
        else:
            yield f"{kind} `{command.strip()[:80]}` is not run. If it is needed, make it a hook"


def _take_arguments(settings: Settings, arguments: str, variables: Mapping[str, str], is_plan: bool) -> Iterator[str]:
    """Atlantis joins the arguments and hands them to a shell."""
    try:
        words = iter(shlex.split(arguments))
    except ValueError:
        yield f"{arguments} has an unclosed quote"
        return
    for word in words:
        option, equals, value = re.sub("^--", "-", word).partition("=")
        if option in _TAKES_VALUE and not equals:
            value = next(words, "")
        value = Template(value).safe_substitute(variables)
        carried = {"-var-file": settings.var_files, "-backend-config": settings.backend_config}.get(option)
        if option == "-var" and is_plan and "=" in value and "$" not in value:
            name, _, assigned = value.partition("=")
            settings.env[f"TF_VAR_{name}"] = assigned
            yield f"-var {name} became TF_VAR_{name} in env, which is weaker. Check that no variable file sets it"
        elif carried is None:
            if not _HANDLED.fullmatch(option):
                yield f"{option} {value.partition('=')[0]}".strip() + " is not passed to the engine"
        elif "$" in value or "`" in value or value.startswith(("/", "~")):
            yield f"{option} {value} depends on the Atlantis server"
        elif (value := value if "=" in value else posixpath.normpath(value)) not in carried:
            if is_plan:
                carried.append(value)
            else:
                yield f"{option} {value} is given only when applying, and Planpost applies what it planned"
