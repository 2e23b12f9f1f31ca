"""The contents of planpost.yml."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

EngineName = Literal["opentofu", "terraform"]
Tool = Literal["opentofu", "terraform", "terragrunt"]
Values = Literal["committed", "public", "private", "all"]  # each shows more than the one before
Count = Annotated[int, Meta(ge=0)]
Parallelism = Annotated[int, Meta(ge=1, le=256)]
Duration = Annotated[str, Meta(pattern=r"^[1-9][0-9]*[smhd]$", description="Such as 90s, 10m, 6h or 1d.")]
Execution = Annotated[Literal["local"], Meta(description="Says that HCP Terraform only stores the state.")]
Version = Annotated[
    str,
    Meta(
        pattern=r"^\s*(=|!=|[<>]=?|~>)?\s*v?[0-9][\w.+-]*\s*(,\s*(=|!=|[<>]=?|~>)?\s*v?[0-9][\w.+-]*\s*)*$",
        max_length=200,
        description="Such as 1.9.8, or ~> 1.9.",
    ),
]
ComponentName = Annotated[
    str,
    Meta(
        pattern=r"^(\w|\{\w+\})([\w./:+-]|\{\w+\}){0,199}$",
        description="Such as db-prod: letters, digits, placeholders and _ . / : + - only.",
    ),
]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(duration: str) -> int:
    return int(duration[:-1]) * _SECONDS[duration[-1]]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Limits(Section, frozen=True):
    """The most resources that one component may create, update or delete without `/apply --allow-limits`."""

    create: Count | None = None
    update: Count | None = None
    delete: Count | None = None


class Apply(Section, frozen=True):
    """Turns applying on."""

    approvals: Count = 1
    on_merge: bool = True
    by_comment: bool = True
    teams: tuple[str, ...] = ()
    stages: tuple[str, ...] = ()
    branches: tuple[str, ...] = ()
    automerge: bool = False
    emergency: tuple[str, ...] = ()


class ApplyOverride(Section, frozen=True):
    """What one component does differently from the repository's `apply`."""

    approvals: Count | None = None
    on_merge: bool | None = None
    by_comment: bool | None = None
    teams: tuple[str, ...] | None = None


class Hook(Section, frozen=True):
    """A command, as an argument list. No shell reads it."""

    run: Annotated[tuple[str, ...], Meta(min_length=1)]
    timeout: Duration = "10m"


class Hooks(Section, frozen=True):
    before_plan: tuple[Hook, ...] = ()
    after_plan: tuple[Hook, ...] = ()
    after_apply: tuple[Hook, ...] = ()


class Wait(Section, frozen=True, kw_only=True):
    """A Kubernetes object that must be ready before dependants go on. Give one of condition, field and rollout."""

    resource: str
    namespace: str | None = None
    context: str | None = None
    condition: str | None = None
    field: str | None = None
    equals: str | int | bool | None = None
    rollout: bool = False
    timeout: Duration = "10m"


class Drift(Section, frozen=True):
    """Plans the default branch on a schedule."""

    every: Duration


class Listing(Section, frozen=True):
    """A JSON or YAML file that lists a root's environments, under a key such as `environments.name`."""

    file: str
    key: str = ""


class Entry(Section, frozen=True, kw_only=True):
    """Describes the root modules at `path`, which may be a glob."""

    path: str
    name: ComponentName | None = None
    engine: EngineName | None = None
    version: Version | None = None
    terragrunt_version: Version | None = None
    execution: Execution | None = None
    environments: tuple[str, ...] | Listing | Literal["backend"] = ()
    workspaces: tuple[str, ...] = ()
    var_files: tuple[str, ...] = ()
    backend_config: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()
    enabled: bool = True
    destroy: bool = True
    heal: bool = False
    timeout: Duration | None = None
    parallelism: Parallelism | None = None
    apply: ApplyOverride = ApplyOverride()
    protect: tuple[str, ...] = ()
    limits: Limits = Limits()
    values: Values | None = None
    volatile: tuple[str, ...] = ()
    env: dict[str, str] = {}
    hooks: Hooks = Hooks()
    wait: tuple[Wait, ...] = ()


class Config(Section, frozen=True):
    """planpost.yml, at the root of a repository."""

    engine: EngineName | None = None
    version: Version | None = None
    terragrunt_version: Version | None = None
    execution: Execution | None = None
    ignore: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    limits: Limits = Limits()
    values: Values | None = None
    volatile: tuple[str, ...] = ()
    timeout: Duration | None = None
    parallelism: Parallelism | None = None
    env: dict[str, str] = {}
    hooks: Hooks = Hooks()
    apply: Apply | None = None
    drift: Drift | None = None
    components: tuple[Entry, ...] = ()
