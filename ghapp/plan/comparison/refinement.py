"""Whether a plan refines an approved one: the same resources and actions, or less; every value that was known, the
same; a value that was unknown, anything.

The approved plan is not kept, so it is compared through its terms, which are keyed hashes.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from ghapp.model.changes import Term
from ghapp.model.outputs import NOT_YET
from ghapp.plan.comparison.compared import goal, identity
from ghapp.plan.comparison.digest import Digester
from ghapp.plan.comparison.patterns import Patterns, members
from ghapp.plan.document import Change, Resource, decode, encode
from ghapp.plan.leaves import NOT_KNOWN, Leaves, before_leaves, is_volatile, leaves_of

_CREATE_FIRST = ("create", "delete")
_NOT_YET = encode(NOT_YET)


class Comparable:
    """One plan, on either side of the comparison."""

    def __init__(self, digester: Digester) -> None:
        self._digester, self._plan, self._patterns = digester, digester.plan, Patterns(digester.mark)

    def terms(self) -> dict[str, Term]:
        resources = {
            self._place(each.address, each.deposed): self._term(each, mark) for each, mark in self._resources()
        }
        return resources | {place: Term(actions, goal=self._patterns.of(new)) for place, actions, new in self._others()}

    def refines(self, approved: Mapping[str, Term], own_failure: bool = False) -> bool:
        """After its `own_failure`, the approved plan also covers what its apply left half done."""

        def is_covered(resource: Resource, mark: str) -> bool:
            if term := approved.get(self._place(resource.address, resource.deposed)):
                return term.mark == mark or self._is_within(term, resource, own_failure)
            if resource.deposed and (term := approved.get(self._place(resource.address, None))):
                return (term.actions, term.identity) == (_CREATE_FIRST, self._identity(resource.change))
            return resource.change.actions == ("read",)  # what it feeds is compared where it lands

        def is_allowed(place: str, actions: tuple[str, ...], new: Leaves) -> bool:
            term = approved.get(place)
            return term is not None and term.actions == actions and self._patterns.allows(term.goal, new)

        covered = (is_covered(*each) for each in self._resources())
        return not self._plan.errored and all(is_allowed(*each) for each in self._others()) and all(covered)

    def _is_within(self, term: Term, resource: Resource, own_failure: bool) -> bool:
        change, actions = resource.change, resource.change.actions
        same_object = term.identity == self._identity(change)
        if not set(self._origins(resource)) <= set(term.origins):
            return False
        if actions == ("no-op",):
            return True
        if actions == ("update",):
            changed = self._changed(resource)
            could = term.actions == actions or (len(term.actions) > 1 and bool(changed))
            return could and same_object and all(self._is_agreed(term, *each, own_failure) for each in changed)
        if actions in (("delete",), ("forget",)):
            return term.actions == actions and same_object
        half_done = actions == ("create",) or (own_failure and resource.action_reason == "replace_because_tainted")
        could = (term.actions == actions and same_object) or ("create" in term.actions and half_done)
        return could and self._patterns.allows(term.goal, self._goal(resource.address, change))

    def _is_agreed(self, term: Term, name: str, old: Leaves, new: Leaves, own_failure: bool) -> bool:
        if name not in term.attributes:
            return False
        was, pattern = term.attributes[name]
        return (own_failure or was in (None, self._patterns.hash(old))) and self._patterns.allows(pattern, new)

    def _term(self, resource: Resource, mark: str) -> Term:
        change, patterns = resource.change, self._patterns
        made = "create" in change.actions or change.actions == ("read",)
        altered = change.actions == ("update",) or len(change.actions) > 1
        attributes = {
            name: (None if NOT_KNOWN in new.values() else patterns.hash(old), patterns.of(new))
            for name, old, new in (self._changed(resource) if altered else ())
        }
        new_object = patterns.of(self._goal(resource.address, change)) if made else None
        return Term(change.actions, mark, new_object, attributes, self._identity(change), self._origins(resource))

    def _resources(self) -> Iterator[tuple[Resource, str]]:
        marked = ((each, self._digester.resource_mark(each)) for each in self._plan.resource_changes if not each.idle)
        return (each for each in marked if each[1])  # an update of volatile values alone has no mark

    def _others(self) -> Iterator[tuple[str, tuple[str, ...], Leaves]]:
        """Its outputs, its actions, and the upstream outputs that it uses: those may feed what was unknown."""
        for name, change in self._plan.output_changes.items():
            if self._digester.output_mark(name, change):
                kind = change.actions if change.actions == ("delete",) else ()
                yield self._place("output", name), kind, self._goal(f"output.{name}", change)
        for each in self._plan.action_invocations:
            known: dict[str, Any] = {key: each.get(key) for key in ("address", "lifecycle_action_trigger")}
            yield self._place("invoke", encode(known).decode()), (), {}
        for reference, value in self._digester.upstream.items():
            leaves = {path: NOT_KNOWN if leaf == _NOT_YET else leaf for path, leaf in leaves_of(value).items()}
            yield self._place("upstream", reference), (), leaves

    def _changed(self, resource: Resource) -> list[tuple[str, Leaves, Leaves]]:
        """Each attribute that changes, with its old and new value."""
        address, change = resource.address, resource.change
        old, new = members(self._steady(address, before_leaves(change))), members(self._goal(address, change))
        sides = ((key, old.get(key, {}), new.get(key, {})) for key in old | new)
        return [(self._patterns.name(key), was, now) for key, was, now in sides if was != now]

    def _goal(self, address: str, change: Change) -> Leaves:
        return self._steady(address, goal(change, self._digester.period))

    def _steady(self, address: str, leaves: Leaves) -> Leaves:
        volatile = self._digester.volatile
        return (
            {path: leaf for path, leaf in leaves.items() if not is_volatile(volatile, address, path)}
            if volatile
            else leaves
        )

    def _identity(self, change: Change) -> str:
        goes = change.actions in (("delete",), ("forget",))
        found = identity(change) or (before_leaves(change) if goes else {})
        return self._patterns.hash(found) if found else ""

    def _origins(self, resource: Resource) -> tuple[str, ...]:
        imported = resource.change.importing
        found = (resource.previous_address, imported and (imported.id, decode(imported.identity)))
        return tuple(self._digester.mark(encode(each)) for each in found if each)

    def _place(self, *parts: str | None) -> str:
        return self._digester.mark(b"place", encode(parts))
