"""What the operator lets a plan or an apply have: variables, paths, and access to private modules."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from string import Template

import msgspec
import yaml

from ghapp.model.components import Component
from ghapp.model.errors import PlanpostError
from ghapp.model.globs import path_matches
from ghapp.model.settings import Section


class Allowance(Section, frozen=True):
    env: dict[str, str] = {}
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()


class Ssh(Section, frozen=True):
    key: str
    known_hosts: str


class Grant(Section, frozen=True):
    repository: str = "*"
    path: str = "**"
    workspace: str = "*"
    environment: str = "*"
    plan: Allowance = Allowance()
    apply: Allowance = Allowance()
    modules: tuple[str, ...] = ()  # OWNER/NAME
    ssh: Ssh | None = None

    def covers(self, repository: str, component: Component) -> bool:
        return (
            fnmatchcase(repository.lower(), self.repository.lower())
            and path_matches(self.path, component.path)
            and fnmatchcase(component.workspace, self.workspace)
            and fnmatchcase(component.environment, self.environment)
        )


def load_grants(text: str, variables: Mapping[str, str]) -> tuple[Grant, ...]:
    """The grant that PLANPOST_PLAN_ENV_* and PLANPOST_APPLY_ENV_* make, then those of the YAML list."""
    try:
        # BaseLoader keeps every value a string, so an account id keeps its leading zeros.
        listed = msgspec.convert(yaml.load(text, yaml.BaseLoader) or [], list[Grant])
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise PlanpostError(f"it is not YAML at line {line}") from None
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise PlanpostError(str(error)) from None
    for module in (module for grant in listed for module in grant.modules):
        if module.count("/") != 1:
            raise PlanpostError(f"`modules` takes OWNER/NAME, not {module!r}")
    everywhere = Grant(
        plan=_prefixed("PLANPOST_PLAN_ENV_", variables), apply=_prefixed("PLANPOST_APPLY_ENV_", variables)
    )
    return everywhere, *(
        msgspec.structs.replace(
            grant,
            plan=_filled(grant.plan, variables),
            apply=_filled(grant.apply, variables),
            ssh=_ssh(grant.ssh, variables),
        )
        for grant in listed
    )


def combined(allowances: Iterable[Allowance]) -> Allowance:
    """Later variables win; paths add up."""
    total = Allowance()
    for each in allowances:
        total = Allowance(env=total.env | each.env, read=total.read + each.read, write=total.write + each.write)
    return total


def _prefixed(prefix: str, variables: Mapping[str, str]) -> Allowance:
    return Allowance(env={name[len(prefix) :]: value for name, value in variables.items() if name.startswith(prefix)})


def _filled(allowance: Allowance, variables: Mapping[str, str]) -> Allowance:
    for path in (*allowance.read, *allowance.write):
        if not path.startswith("/"):
            raise PlanpostError(f"the path {path!r} must be absolute")
    return msgspec.structs.replace(
        allowance, env={name: _text(value, variables) for name, value in allowance.env.items()}
    )


def _ssh(ssh: Ssh | None, variables: Mapping[str, str]) -> Ssh | None:
    filled = ssh and Ssh(_text(ssh.key, variables), _text(ssh.known_hosts, variables))
    if filled and "PRIVATE KEY-----" not in filled.key:
        raise PlanpostError("`ssh.key` takes a private key itself, such as $MODULES_KEY, and not its path")
    return filled


def _text(value: str, variables: Mapping[str, str]) -> str:
    try:
        return Template(value).substitute(variables)
    except KeyError as error:
        raise PlanpostError(f"it uses ${error.args[0]}, which is not set") from None
    except ValueError:
        raise PlanpostError("a value has a lone `$`; write `$$` for a dollar sign") from None
