"""The components that a pull request answers for, each with what its plan depends on."""

import dataclasses
import time
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from ghapp.execute.target import upstreams
from ghapp.model.components import Affected, Component, Protection
from ghapp.model.errors import PlanpostError
from ghapp.model.guards import Guards
from ghapp.model.notice import notice
from ghapp.pulls.code import Code, fetch
from ghapp.pulls.desk import Desk
from ghapp.pulls.record import Applied, Hold, Record, Slot
from ghapp.repo.discovery.affected import protections
from ghapp.repo.discovery.survey import Survey, survey


@dataclass(frozen=True, kw_only=True)
class Item:
    affected: Affected
    commit: str  # the one that holds its code
    base: Survey | None
    guards: Guards
    upstreams: tuple[Component, ...]
    applied: Applied | None  # the last apply to its state
    upstream_applies: tuple[int, ...]
    earlier: tuple[Protection, ...]  # from the last apply, and from merges that were never applied
    holder: int | None  # another pull request
    unapplied: tuple[int, ...]  # merged pull requests whose changes its plan includes

    @property
    def component(self) -> Component:
        return self.affected.component

    @property
    def name(self) -> str:
        return self.component.name

    @property
    def remembered(self) -> Component:
        """Itself, with the protection that it used to have."""
        return replace(self.component, protections=self.earlier)

    @property
    def protections(self) -> tuple[Protection, ...]:
        before = [self.affected.before] if self.affected.before else []
        return protections(self.component, *before, self.remembered)

    @property
    def applied_code(self) -> str | None:
        return self.applied.fingerprint if self.applied else None

    def applied_now(self, number: int, merge: str, whole: bool) -> Applied:
        """The note of an apply that begins, or has ended, after the one that this knows of."""
        return Applied(
            name=self.name,
            pull=number,
            applies=(self.applied.applies if self.applied else 0) + 1,
            notes=int(whole),
            at=time.time(),
            merge=merge,
            whole=whole,
            fingerprint=self.component.fingerprint if whole else None,
            protections=self.component.protections if whole else self.protections,
        )

    def key(self, slot: Slot) -> str:
        """Equal keys mean that nothing known to us could make the plan come out differently."""
        component = self.component
        basis = (
            (component.state, component.fingerprint, component.engine, component.versions, component.problem),
            (self.affected.deleted, slot.destroy, slot.replace),
            (self.applied.applies if self.applied else 0, self.upstream_applies),
            (self.guards, sorted({protection.address for protection in self.protections})),
        )
        return sha256(msgspec.json.encode(basis, order="deterministic")).hexdigest()[:24]


def scope(desk: Desk, code: Code, record: Record) -> list[Item]:
    """In the order in which they run."""
    found = list(_affected(desk, code, record))
    above = {each.component.name: _upstreams(each, base, code) for each, _, base in found}
    states = {each.component.state for each, _, _ in found}
    applied = desk.keeper.last_applied(states | {upstream.state for group in above.values() for upstream in group})
    holds = desk.keeper.holds(states)
    merged = desk.keeper.neighbours(record.number, states, "merged")
    trusted = {component.state: component for component in code.rules.survey.components} if code.rules.survey else {}
    items = []
    for each, commit, base in found:
        name, state = each.component.name, each.component.state
        last, hold = applied.get(state), holds.get(state)
        left = [(other.number, slot) for other in merged for slot in _unapplied(code, other, state, last)]
        sources = [source.protections for source in (last, trusted.get(state), *(slot for _, slot in left)) if source]
        items.append(
            Item(
                affected=each,
                commit=commit,
                base=base,
                guards=code.rules.guards(each.component),
                upstreams=above[name],
                applied=last,
                upstream_applies=tuple(applied[up.state].applies if up.state in applied else 0 for up in above[name]),
                earlier=tuple(protection for source in sources for protection in source),
                holder=hold.pull if hold and hold.pull != record.number else None,
                unapplied=tuple(sorted({number for number, _ in left})),
            )
        )
    position = {component.name: index for index, component in enumerate(code.head.components)}
    return sorted(items, key=lambda item: (item.guards.stage, position.get(item.name, len(position))))


def _affected(desk: Desk, code: Code, record: Record) -> Iterator[tuple[Affected, str, Survey | None]]:
    """Each with the commit that holds its code, and the survey to compare it with."""
    for each in code.affected:
        yield each, code.base_commit if each.deleted else code.commit, code.base
    names = {each.component.name for each in code.affected}
    states = {each.component.state for each in code.affected}
    at_base = {component.state: component for component in code.base.components} if code.base else {}
    for component in code.head.components:
        if component.name not in names and (reason := _still_in_scope(component, record)):
            names.add(component.name)
            states.add(component.state)
            before = at_base.get(component.state)
            yield Affected(component=component, reasons=(reason,), before=before), code.commit, code.base
    for state, hold in record.holds.items():
        if state not in states and hold.name not in names:
            yield _applied_then_removed(desk, code, state, hold)


def _still_in_scope(component: Component, record: Record) -> str | None:
    if component.state in record.holds:
        return "it was applied from this pull request"
    if component.name in record.named:
        return "it was named in a command"
    # Where a branch was pushed by hand, its history may not show where the pull request begins.
    slot = record.slots.get(component.name)
    if record.phase == "merged" and slot and (slot.head, slot.state) == (record.head, component.state):
        return "it was affected when this was merged"
    return None


def _applied_then_removed(desk: Desk, code: Code, state: str, hold: Hold) -> tuple[Affected, str, Survey | None]:
    """A root that the pull request added, applied and took out again exists only in the code that was applied."""
    reasons = ("it was applied from this pull request, then removed",)
    if found := _as_applied(desk, code, hold):
        component, commit, applied = found
        return Affected(component=component, reasons=reasons, deleted=True, before=component), commit, applied
    problem = notice("pulls.applied_code_gone", commit=hold.head, name=hold.name)
    lost = Component(name=hold.name, path=hold.name, state=state, problem=problem)
    return Affected(component=lost, reasons=reasons), code.commit, None


def _as_applied(desk: Desk, code: Code, hold: Hold) -> tuple[Component, str, Survey] | None:
    try:
        commit = fetch(desk, hold.head, hold.base).merge(hold.base, hold.head)
        applied = survey(code.git.tree(commit), code.rules.config)
        return applied.named(hold.name), commit, applied
    except PlanpostError:
        return None


def reviewed_code(desk: Desk, code: Code, record: Record, item: Item) -> Item | None:
    """The component in code that may have an apply's credentials: as it was applied, or as the branch has it."""
    state = item.component.state
    if record.phase == "merged":
        return item
    if state in record.holds and (found := _as_applied(desk, code, record.holds[state])):
        component, commit, _ = found
    elif item.affected.before and item.affected.before.state == state:
        component, commit = item.affected.before, code.base_commit
    else:
        return None
    return dataclasses.replace(item, affected=Affected(component=component, reasons=()), commit=commit)


def _upstreams(each: Affected, base: Survey | None, code: Code) -> tuple[Component, ...]:
    home = base if each.deleted and base else code.head
    names = set(upstreams(each.component, home.components))
    return tuple(component for component in home.components if component.name in names)


def _unapplied(code: Code, other: Record, state: str, last: Applied | None) -> list[Slot]:
    merge = other.merge_commit
    if merge is None or not code.git.is_ancestor(merge, code.commit):
        return []
    if last and last.whole and code.git.is_ancestor(merge, last.merge):
        return []
    return [slot for slot in other.slots.values() if slot.state == state and not slot.final and not slot.finished]
