"""What a step works with: one component, and the run that it shares with others."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from threading import Event
from typing import Any

from ghapp.engine.processes.sandbox import Sandbox
from ghapp.execute.tracing.spans import Span
from ghapp.lifecycle.facts import Source
from ghapp.model.components import Affected, Component, Protection
from ghapp.model.guards import Guards
from ghapp.model.notice import Notice
from ghapp.model.report import ComponentReport, Toolchain, Upgrade
from ghapp.plan.redaction.sources import Sensitivity
from ghapp.policy.guards import engine_variables, guards_for
from ghapp.repo.discovery.affected import protections
from ghapp.repo.discovery.outputs import sensitive_outputs
from ghapp.repo.discovery.survey import Survey
from ghapp.repo.discovery.upgrades import upgrades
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
    environment: Mapping[str, str]  # complete but for `variables` and TF_VAR_operation
    variables: Mapping[str, str] = field(default_factory=dict)
    committed: Callable[[], Iterable[str]]  # the texts of its inputs at the base and the head
    sensitivity: Callable[[], Sensitivity] = dict  # of the outputs of the states that it reads
    upgrades: Callable[[], tuple[Upgrade, ...]] = tuple
    protections: tuple[Protection, ...] = ()  # in its code, at the head and at the base
    remembered: tuple[Protection, ...] = ()  # by its state's record
    reasons: tuple[str, ...] = ()
    deleted: bool = False  # implies a destroy plan
    destroy: bool = False
    replace: tuple[str, ...] = ()
    dependants: tuple[str, ...] = ()  # names of the components that read its outputs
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
    public: bool = False  # anybody can read the reports, so by default they hide identifiers too
    layout: bool = False  # lay out each change as the engine would
    relay: bool = True
    disposable_checkout: bool = False  # refuse to apply when state would land inside the checkout or the scratch
    cancel: Event = field(default_factory=Event)  # plans raise Cancelled; applies get one SIGINT, the rest are skipped
    span: Span = field(default_factory=Span)
    on_update: Callable[[ComponentReport], None] = lambda report: None  # while it is planning or applying
    on_log: Callable[[str, str], None] = lambda name, line: None  # redacted lines
    on_announce: Callable[[str], None] = lambda message: None  # such as that an engine is being installed
    on_unabridged: Callable[[ComponentReport], None] | None = None  # the same plan, in full detail and laid out
    on_rescue: Callable[[Target, bytes], Notice] | None = None  # keeps an errored.tfstate; None leaves it in place


def source_for(affected: Affected, head: Survey, base: Survey | None, guards: Guards) -> Source:
    component = affected.component
    home = base if affected.deleted and base else head
    readers = (head.named(name) for name in head.dependants(component.name))
    return Source(
        affected=affected,
        guards=guards,
        variables=engine_variables(guards, guards_for(home.config, component)),
        upstreams=home.upstreams(component),
        readers=tuple(each.name for each in readers if component.name in each.reads.values()),
    )


def target_for(source: Source, tree: Tree, base: Tree | None, **rest: Any) -> Target:
    """`tree` holds its code. `rest` are fields of Target."""
    affected = source.affected
    component, before = affected.component, affected.before

    def committed() -> Iterator[str]:
        at_base = base.texts(before.inputs) if base and before else ()
        return chain(tree.texts(component.inputs), at_base)

    def sensitivity() -> Sensitivity:
        trees, upstreams = [tree, *([base] if base else [])], {each.name: each for each in source.upstreams}
        read = {reader: upstreams[name] for reader, name in component.reads.items() if name in upstreams}
        return {reader: sensitive_outputs(upstream, trees) for reader, upstream in read.items()}

    def upgraded() -> tuple[Upgrade, ...]:
        return upgrades(before, base, component, tree) if before and base and not affected.deleted else ()

    return Target(
        component=component,
        guards=source.guards,
        variables=source.variables,
        committed=committed,
        sensitivity=sensitivity,
        upgrades=upgraded,
        protections=protections(component, *([before] if before else [])),
        reasons=affected.reasons,
        deleted=affected.deleted,
        dependants=source.readers,
        before=Before(before, base) if before and base and not affected.deleted else None,
        **rest,
    )
