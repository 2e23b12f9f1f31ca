"""What a door hands over: each component to work on, and the run that they share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from threading import Event
from typing import Any

from ghapp.engine.processes.sandbox import Sandbox
from ghapp.model.components import Affected, Component, Protection
from ghapp.model.guards import Guards
from ghapp.model.notice import Notice
from ghapp.model.report import ComponentReport, Toolchain
from ghapp.repo.discovery.affected import protections
from ghapp.repo.discovery.survey import Survey
from ghapp.repo.git.tree import Tree


@dataclass(frozen=True)
class Before:
    """The same component at the base."""

    component: Component
    tree: Tree


@dataclass(frozen=True, kw_only=True)
class Target:
    component: Component
    guards: Guards
    checkout: Path  # the repository root that holds its code: the base's, for a deleted root
    environment: Mapping[str, str]  # complete but for `guards.env` and TF_VAR_operation
    committed: Callable[[], Iterable[str]]  # the texts of its inputs at the base and the head
    protections: tuple[Protection, ...] = ()
    reasons: tuple[str, ...] = ()
    deleted: bool = False  # implies a destroy plan
    destroy: bool = False
    replace: tuple[str, ...] = ()
    dependants: tuple[str, ...] = ()  # names of the components that read its outputs
    upstreams: Mapping[str, Component] = field(default_factory=dict)  # all that it depends on, however indirectly
    before: Before | None = None
    pinned: Toolchain | None = None
    sandbox: Sandbox | None = None
    init_environment: Mapping[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    trusted_checkout: Path | None = None  # where hooks' files come from; None means `checkout`

    @property
    def name(self) -> str:
        return self.component.name

    @property
    def destroying(self) -> bool:
        return self.destroy or self.deleted


@dataclass(frozen=True, kw_only=True)
class Run:
    """The callbacks may be called from any thread."""

    scratch: Path
    digest_key: bytes
    lasting_key: bool = True  # False when the key is this run's alone, so that it cannot label hidden instance keys
    relay: bool = True
    disposable_checkout: bool = False  # refuse to apply when state would land inside the checkout or the scratch
    cancel: Event = field(default_factory=Event)  # plans raise Cancelled; applies get one SIGINT, the rest are skipped
    on_update: Callable[[ComponentReport], None] = lambda report: None  # live states and final results
    on_log: Callable[[str, str], None] = lambda name, line: None  # redacted lines
    on_announce: Callable[[str], None] = lambda message: None  # such as that an engine is being installed
    on_unabridged: Callable[[ComponentReport], None] | None = None  # the same plan with every unmarked value
    on_rescue: Callable[[Target, bytes], Notice] | None = None  # keeps an errored.tfstate; None leaves it in place


def target_for(
    affected: Affected,
    head: Survey,
    base: Survey | None,
    *,
    guards: Guards,
    checkout: Path,
    environment: Mapping[str, str],
    earlier: Iterable[Component] = (),
    **rest: Any,
) -> Target:
    """`earlier` is the component at other commits whose protection still counts. `rest` are fields of Target."""
    component, before = affected.component, affected.before
    home = base if affected.deleted and base else head
    by_name = {other.name: other for other in home.components}

    def committed() -> Iterator[str]:
        at_base = base.tree.texts(before.inputs) if base and before else ()
        return chain(home.tree.texts(component.inputs), at_base, guards.env.values())

    return Target(
        component=component,
        guards=guards,
        checkout=checkout,
        environment=environment,
        committed=committed,
        protections=protections(component, *([before] if before else []), *earlier),
        reasons=affected.reasons,
        deleted=affected.deleted,
        dependants=tuple(other.name for other in head.components if component.name in other.reads.values()),
        upstreams={name: by_name[name] for name in upstreams(component, home.components) if name in by_name},
        before=Before(before, base.tree) if before and base and not affected.deleted else None,
        **rest,
    )


def upstreams(component: Component, components: Iterable[Component]) -> tuple[str, ...]:
    """The names of everything that it depends on, nearest first."""
    direct = {other.name: other.depends_on for other in components}
    found = list(component.depends_on)
    seen = set(found)
    for name in found:
        new = [upstream for upstream in direct.get(name, ()) if upstream not in seen]
        seen.update(new)
        found.extend(new)
    return tuple(found)
