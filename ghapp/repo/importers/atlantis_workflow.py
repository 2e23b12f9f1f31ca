"""What an Atlantis workflow passes to the engine."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from string import Template
from typing import Any

from msgspec import Struct

from ghapp.model.settings import EngineName

Step = str | dict[str, Any]

_BUILT_IN = ("init", "plan", "apply", "show")
_PROGRAM = r"(?:\S*/)?(?P<program>terraform|tofu|terragrunt)(?:\$\{?\w+\}?|[\d.]+)?"
_QUOTED = r"""\\.|"(?:\\.|[^"\\])*"|'[^']*'|\$\([^)]*\)|`[^`]*`"""
_WORD = rf"(?:{_QUOTED}|[^\s\\\"'`;&|<>()])"
_COMMENT = re.compile(rf"({_QUOTED})|(?<!\S)#.*")
_COMMAND = re.compile(rf"(?:{_QUOTED}|(?<!&)&(?!&)|[^;&\n])+")
_ASSIGNMENT = re.compile(rf"\s*(\w+)=({_WORD}*)")
# What follows the arguments only takes the output, or makes up for a failure.
_ENGINE_COMMAND = re.compile(
    rf"{_PROGRAM}\s+(?P<verb>init|plan|apply|workspace\s+(?:select|new))(?P<arguments>(?:\s+{_WORD}+)*?)"
    r"\s*(?:[\d&]?>[^|]*)?(?:\|(?!\|).*|\|\|\s*(?:true|exit\b.*|\S+\s+workspace\s+(?:new|select)\b.*))?"
)
_ENGINE_MENTION = re.compile(rf"(?<![^\s(;&|]){_PROGRAM}\s(?:.*?\s)?(?P<verb>init|plan)\b")
_BRANCHING = re.compile(r"(if|case|for|while|until|function)\s|[({]|\w+\s*\(\)|.*<<")
_HARMLESS = re.compile(r"set\s+[-+].*|rm\s+-\w+\s+(\./)?\.terraform/?|cd\s+\./?|echo\b[^>|`(]*")
_SELECTS_STATE = re.compile(r"(?i)backend|workspace\s+(select|new)|TF_WORKSPACE|TF_CLI_ARGS(_init)?\b|-chdir|-state\b")
_MOVES = re.compile(r"(?<![^\s(;&|])(cd|pushd)\s")
_TERRAGRUNTS_ENGINE = ("TG_TF_PATH", "TERRAGRUNT_TFPATH")
_CLI_ARGUMENTS = re.compile(r"TF_CLI_ARGS(?:_(\w+))?")
_HANDLED = re.compile(
    r"-(input|no-color|lock|lock-timeout|out|reconfigure|compact-warnings|auto-approve)|\$\{?PLANFILE\}?"
)
_DEFAULTS = ("-upgrade=false", "-refresh=true", "-backend=true", "-get=true")
_TAKES_VALUE = ("-var-file", "-backend-config", "-var", "-out", "-target", "-parallelism", "-lock-timeout", "-state")


class Stage(Struct):
    steps: list[Step] = []


Workflow = dict[str, Stage]


@dataclass
class Settings:
    workspace: str
    engine: EngineName | None = None
    var_files: list[str] = field(default_factory=list)
    backend_config: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    forced: dict[str, str] = field(default_factory=dict)  # by `-var`, which no variable file could override
    left_out: list[str] = field(default_factory=list)
    state_unknown: list[str] = field(default_factory=list)  # what may choose the state, and was not carried over


def read_workflow(workflow: Workflow, variables: Mapping[str, str]) -> Settings:
    """`variables` are those that Atlantis gives the shell, and whose values are known here."""
    reader = _Reader(Settings(variables["WORKSPACE"]), dict(variables), variables["WORKSPACE"])
    for name in sorted(workflow, key=lambda name: name != "plan"):
        if name in ("plan", "apply"):
            reader.stage(name, workflow[name].steps)
        else:
            reader.settings.left_out.append(f"{name}: Planpost has no such stage. Policies run as after_plan hooks")
    return reader.settings


@dataclass
class _Reader:
    settings: Settings
    variables: dict[str, str]
    own_workspace: str  # the project's
    is_plan: bool = True
    place: str = ""
    is_pinned: bool = False  # by TF_WORKSPACE, which no command overrides
    verbs: set[str] = field(default_factory=set)  # that the engine is seen to be given
    unread: list[str] = field(default_factory=list)

    def stage(self, name: str, steps: list[Step]) -> None:
        self.is_plan = name == "plan"
        for index, step in enumerate(steps):
            self.place = f"{name}.steps[{index}]"
            for kind, body in ({step: {}} if isinstance(step, str) else step).items():
                self._step(kind, body if isinstance(body, dict) else {"command": body})
        if self.is_plan and self.unread and (unseen := sorted({"init", "plan"} - self.verbs)):
            self.settings.state_unknown.append(f"plan: {' and '.join(unseen)} may be run by `{self.unread[-1]}`")

    def _note(self, text: str, chooses_state: bool = False) -> None:
        (self.settings.state_unknown if chooses_state else self.settings.left_out).append(f"{self.place}: {text}")

    def _step(self, kind: str, options: dict[str, Any]) -> None:
        command = str(options.get("command", "")).replace("\\\n", " ").strip()
        if kind in _BUILT_IN:
            extra = options.get("extra_args", [])
            self.verbs.add(kind)
            self._arguments(" ".join(map(str, extra)) if isinstance(extra, list) else str(extra), self.variables)
            if kind == "plan" and not self.is_pinned and self.settings.workspace != self.own_workspace:
                self._note("the built-in plan step leaves the workspace that a run step selected", True)
        elif kind == "run":
            self._script(command)
        elif kind == "env" and "value" in options:
            self._variable(name := str(options.get("name")), value := str(options["value"]), self.variables)
            self.variables[name] = value
        elif kind == "env":
            self._computed(str(options.get("name")), command)
        else:
            self._skip(command, kind)

    def _computed(self, name: str, command: str) -> None:
        """`echo` is how a workflow gets one variable into another."""
        echoed = re.fullmatch(rf"echo(?: -[en]+(?= ))?((?:[ \t]+{_WORD}+)+)", command)
        value = _expanded(echoed[1], self.variables) if echoed else None
        if name in _TERRAGRUNTS_ENGINE:
            self._variable(name, command, self.variables)
        elif value is None:
            self.variables[name] = f"${name}"
            self._note(f"env {name} comes from `{_short(command)}`, which is not run", _may_choose(name))
        else:
            self._variable(name, value, self.variables)
            self.variables[name] = value

    def _script(self, script: str) -> None:
        """Only a straight sequence of commands is followed."""
        script = _COMMENT.sub(lambda found: found[1] or "", script)
        commands = [each for found in _COMMAND.findall(script) if (each := found.strip())]
        commands = [each for each in commands if not _HARMLESS.fullmatch(each)]
        if any(_BRANCHING.match(each) or _MOVES.match(each) for each in commands):
            self._skip(script)
            return
        variables, exported = dict(self.variables), dict[str, str]()
        for command in commands:
            assigned, rest = _assignments(command.removeprefix("export ").removeprefix("env "), variables)
            if not rest:
                variables |= assigned
                exported |= assigned if command.startswith("export ") else {}
            elif engine := _ENGINE_COMMAND.fullmatch(rest):
                for name, value in (exported | assigned).items():
                    if _is_unknown(value) and not _CLI_ARGUMENTS.fullmatch(name):
                        self._note(f"env {name} depends on the Atlantis server", _may_choose(name))
                    else:
                        self._variable(name, value, variables)
                exported.clear()
                self._engine(engine, variables)
            else:
                self._skip(command)

    def _engine(self, command: re.Match[str], variables: Mapping[str, str]) -> None:
        self._saw(command)
        if not command["verb"].startswith("workspace"):
            self._arguments(command["arguments"], variables)
        elif not self.is_pinned:
            named = re.sub(r"\s--?[\w-]+(=\S*)?", "", command["arguments"]).strip()
            self._select(_expanded(named, variables) or named)

    def _saw(self, command: re.Match[str]) -> None:
        self.verbs |= {command["verb"], "init"} if command["program"] == "terragrunt" else {command["verb"]}

    def _skip(self, command: str, kind: str = "run") -> None:
        mentions = list(_ENGINE_MENTION.finditer(command))
        for each in mentions:
            self._saw(each)
        self.unread.append(_short(command))
        if _SELECTS_STATE.search(command) or (mentions and _MOVES.search(command)):
            self._note(f"{kind} `{_short(command)}` is not run", True)
        else:
            self._note(f"{kind} `{_short(command)}` is not run. If it is needed, make it a hook")

    def _select(self, workspace: str) -> None:
        if not re.fullmatch(r"\w[\w.+@-]*", workspace):
            self._note(f"the workspace `{workspace}` cannot be worked out", True)
        elif self.is_plan and ("plan" not in self.verbs or workspace == self.settings.workspace):
            self.settings.workspace = workspace
        elif workspace != self.settings.workspace:
            self._note(f"the workspace {workspace} is not the one that was planned", True)

    def _variable(self, name: str, value: str, variables: Mapping[str, str]) -> None:
        arguments = _CLI_ARGUMENTS.fullmatch(name)
        if name == "TF_WORKSPACE":
            self._select(Template(value).safe_substitute(variables))
            self.is_pinned = True
        elif name in _TERRAGRUNTS_ENGINE and len(named := set(re.findall(r"terraform|tofu", value))) == 1:
            self.settings.engine = "opentofu" if "tofu" in named else "terraform"
        elif arguments and arguments[1] in (None, "init", "plan"):
            self._arguments(value, variables)
        elif arguments or name in ("TF_DATA_DIR", *_TERRAGRUNTS_ENGINE):
            self._note(f"env {name} is dropped, since it would change how the engine runs")
        elif self.is_plan:
            self.settings.env[name] = value
        elif self.settings.env.get(name) != value:
            self._note(f"env {name} is dropped when applying, since it differs from the plan's")

    def _arguments(self, arguments: str, variables: Mapping[str, str]) -> None:
        """Atlantis joins the arguments and hands them to a shell."""
        try:
            words = iter(shlex.split(re.sub(r"\$\{?\w+\}?", lambda found: _spliced(found, variables), arguments)))
        except ValueError:
            self._note(f"{arguments} has an unclosed quote", bool(_SELECTS_STATE.search(arguments)))
            return
        for word in (each for each in words if each not in _DEFAULTS):
            option, equals, value = re.sub("^--", "-", word).partition("=")
            if option in _TAKES_VALUE and not equals:
                value = next(words, "")
            self._option(option, Template(value).safe_substitute(variables))

    def _option(self, option: str, value: str) -> None:
        settings, chooses_state = self.settings, option in ("-backend-config", "-backend", "-state")
        carried = {"-var-file": settings.var_files, "-backend-config": settings.backend_config}.get(option)
        if option == "-var" and self.is_plan and "=" in value and not _is_unknown(value):
            name, _, assigned = value.partition("=")
            settings.env[f"TF_VAR_{name}"] = settings.forced[name] = assigned
        elif carried is None:
            if not _HANDLED.fullmatch(option):
                could_choose = chooses_state or (_is_unknown(option) and "plan" not in self.verbs)
                self._note(f"{option} {value.partition('=')[0]}".strip() + " is not passed to the engine", could_choose)
        elif _is_unknown(value) or value.startswith(("/", "~")):
            self._note(f"{option} {value} depends on the Atlantis server", chooses_state)
        elif (value := value if "=" in value else posixpath.normpath(value)) not in carried:
            if self.is_plan:
                carried.append(value)
            else:
                text = f"{option} {value} is given only when applying, and Planpost applies what it planned"
                self._note(text, chooses_state)


def _assignments(command: str, variables: Mapping[str, str]) -> tuple[dict[str, str], str]:
    """Those that a command starts with, and the rest of it."""
    assigned = {}
    while found := _ASSIGNMENT.match(command):
        assigned[found[1]] = Template(" ".join(_words(found[2]))).safe_substitute(variables)
        command = command[found.end() :]
    return assigned, command.strip()


def _spliced(reference: re.Match[str], variables: Mapping[str, str]) -> str:
    """A variable that holds whole options is filled in before they are split."""
    value = variables.get(reference[0].strip("${}"), "")
    return value if value.startswith("-") else reference[0]


def _words(text: str) -> Iterator[str]:
    try:
        yield from shlex.split(text)
    except ValueError:
        yield text


def _expanded(text: str, variables: Mapping[str, str]) -> str | None:
    value = Template(" ".join(_words(text))).safe_substitute(variables)
    return None if _is_unknown(value) else value


def _is_unknown(value: str) -> bool:
    return "$" in value or "`" in value


def _may_choose(name: str) -> bool:
    return bool(re.fullmatch(r"TF_(WORKSPACE|CLI_ARGS(_init)?|HTTP_ADDRESS|CLOUD_\w+)", name))


def _short(command: str) -> str:
    return " ".join(command.split())[:80]
