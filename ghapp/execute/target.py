"""What a step works with: one component, and the run that it shares with others."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from threading import Event
from typing import Any

from ghapp.engine.downloads import GitAccess
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.execute.contents import Contents
from ghapp.execute.tracing.spans import Span
from ghapp.lifecycle.facts import Source
from ghapp.lifecycle.pull import Intent
from ghapp.model.components import Affected, Component, Protection
from ghapp.model.guards import Guards
from ghapp.model.notice import Notice
from ghapp.model.outputs import Assumption, Reading
from ghapp.model.report import ComponentReport, Toolchain, Upgrade
from ghapp.plan.redaction.sources import Sensitivity
from ghapp.policy.guards import engine_variables, guards_for
from ghapp.repo.discovery.affected import protections
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.discovery.outputs import sensitive_outputs
from ghapp.repo.discovery.survey import Survey
from ghapp.repo.discovery.upgrades import upgrades
from ghapp.repo.git.tree import Tree, join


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
    intent: Intent = field(default_factory=Intent)
    assumptions: tuple[Assumption, ...] = ()
    code_in: Callable[[str], dict[str, bytes]] = lambda directory: {}  # a module's configuration, as it is committed
    readers: Mapping[str, tuple[Reading, ...]] = field(default_factory=dict)
    earlier_readers: Mapping[str, tuple[Reading, ...]] = field(default_factory=dict)
    stores: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    before: Before | None = None
    pinned: Toolchain | None = None
    sandbox: Sandbox | None = None
    downloads: GitAccess = field(default_factory=GitAccess)
    tree: Tree | None = None  # of `checkout`
    secrets: tuple[str, ...] = ()
    trusted_checkout: Path | None = None  # where hooks' files come from; None means `checkout`

    @property
    def name(self) -> str:
        return self.component.name

    @property
    def destroying(self) -> bool:
        return self.intent.destroy or self.deleted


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
    contents: Contents = field(default_factory=Contents)
    span: Span = field(default_factory=Span)
    on_update: Callable[[ComponentReport], None] = lambda report: None  # while it is planning or applying
    on_log: Callable[[str, str], None] = lambda name, line: None  # redacted lines
    on_announce: Callable[[str], None] = lambda message: None  # such as that an engine is being installed
    on_unabridged: Callable[[ComponentReport], None] | None = None  # the same plan, in full detail and laid out
    on_rescue: Callable[[Target, bytes], Notice] | None = None  # keeps an errored.tfstate; None leaves it in place


def source_for(affected: Affected, head: Survey, base: Survey | None, guards: Guards) -> Source:
    component = affected.component
    home = base if affected.deleted and base else head

    def readings(readers: Iterable[Component]) -> dict[str, tuple[Reading, ...]]:
        return {one.name: tuple(each for each in one.readings if each.upstream == component.name) for one in readers}

    return Source(
        affected=affected,
        guards=guards,
        variables=engine_variables(guards, guards_for(home.config, component)),
        upstreams=home.upstreams(component),
        readers=readings(head.readers(component.name)),
        earlier_readers=readings(head.earlier_readers(component.name)),
        stores=head.stores,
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
        found: dict[str, dict[str, bool]] = {}
        for each in (each for each in component.readings if each.upstream in upstreams):
            known = found.setdefault(each.address, {})
            known |= {
                name: known.get(name) or marked
                for name, marked in sensitive_outputs(upstreams[each.upstream], trees).items()
            }
        return found

    def code_in(directory: str) -> dict[str, bytes]:
        return {name: tree.read(join(directory, name)) for name in Modules(tree).at(directory, component.engine).files}

    def upgraded() -> tuple[Upgrade, ...]:
        return upgrades(before, base, component, tree) if before and base and not affected.deleted else ()

    return Target(
        component=component,
        guards=source.guards,
        variables=source.variables,
        tree=tree,
        committed=committed,
        sensitivity=sensitivity,
        upgrades=upgraded,
        protections=protections(component, *([before] if before else [])),
        reasons=affected.reasons,
        deleted=affected.deleted,
        code_in=code_in,
        readers=source.readers,
        earlier_readers=source.earlier_readers,
        stores=source.stores,
        before=Before(before, base) if before and base and not affected.deleted else None,
        **rest,
    )
