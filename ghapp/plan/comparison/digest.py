"""A keyed hash of what a plan would do, which is what an approval is bound to."""

import hmac
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from msgspec import json

from ghapp.model.outputs import Reading
from ghapp.plan.addresses import Path
from ghapp.plan.comparison.caller import caller_names
from ghapp.plan.comparison.compared import compared, period
from ghapp.plan.document import Change, Plan, Resource, decode, encode
from ghapp.plan.leaves import after_leaves, before_leaves, changed, is_volatile, true_paths
from ghapp.plan.upstream import used_outputs

_MARK_LENGTH = 16


class Digester:
    """For one plan. `checkout` is the absolute path that it was made in. `volatile` lists attributes to leave out.

    `root_code` is the text of every configuration file of the root module. It shows which outputs of other
    states are in use, which Terraform's plans do not. `given` are the values of variables that came with the
    run's credentials. A time after the plan `ended` is a value like any other.
    `copy` is where Terragrunt put the code, which is named by a hash of the checkout's path.
    """

    def __init__(
        self,
        plan: Plan,
        key: bytes,
        checkout: str,
        volatile: Sequence[str] = (),
        root_code: str | None = None,
        given: Iterable[str] = (),
        ended: datetime | None = None,
        readings: Iterable[Reading] = (),
        copy: str = "",
    ) -> None:
        self.plan, self.period = plan, period(plan, ended)
        self._key = key
        self._checkout = encode(checkout.rstrip("/"))[1:-1]
        self._copy = encode(copy)[1:-1]
        self.volatile = volatile
        self._caller = sorted({encode(name)[1:-1] for name in (*caller_names(plan), *given) if name})
        self.upstream = used_outputs(plan, root_code, readings)

    def digest(self) -> str:
        plan = self.plan
        parts = [
            *(self._resource(resource) for resource in plan.resource_changes if not resource.idle),
            *(self._output(name, change) for name, change in plan.output_changes.items()),
            *(self._value(reference, value) for reference, value in self.upstream.items()),
            *(self._value("invoke", invocation) for invocation in plan.action_invocations),
        ]
        return self._hash(b"".join(sorted(parts)), b"errored" if plan.errored else b"").hex()

    def resource_mark(self, resource: Resource) -> str:
        return self._resource(resource).hex()[:_MARK_LENGTH]

    def output_mark(self, name: str, change: Change) -> str:
        return self._output(name, change).hex()[:_MARK_LENGTH]

    def value_mark(self, name: str, value: Any) -> str:
        return self._value(name, value).hex()[:_MARK_LENGTH]

    def mark(self, *parts: bytes) -> str:
        return self._hash(*parts).hex()[:_MARK_LENGTH]

    def caller_marks(self) -> tuple[str, ...]:
        """One for each name that the plan's credentials go by."""
        return tuple(map(self._caller_mark, self._caller))

    def callers_in(self, change: Change) -> list[tuple[Path, str]]:
        """Each new value that holds one of those names, with its mark."""
        after = bytes(change.after)
        names = [name for name in self._caller if name in after]
        values = compared(change, self.period) if names else ()
        return [(path, self._caller_mark(name)) for path, _, new in values for name in names if name in new]

    def moved_with_checkout(self, change: Change) -> list[Path]:
        """The values that change because they hold the checkout's absolute path."""
        if not self._checkout or self._checkout not in bytes(change.after):
            return []
        values = compared(change, self.period)
        return [
            path for path, old, new in values if b"/" in old and self._checkout in new and self._checkout not in old
        ]

    def attribute_marks(self, resource: Resource) -> list[tuple[Path, str, str]]:
        """Each changed path with marks of its old and new value. Equal values elsewhere get other marks."""
        marks = []
        for path, old, new in self._attributes(resource.address, resource.change):
            place = encode((resource.address, path))
            marks.append((path, self._hash(place, old).hex()[:8], self._hash(place, new).hex()[:8]))
        return marks

    def _caller_mark(self, name: bytes) -> str:
        return self._hash(b"caller", name).hex()[:8]

    def _resource(self, resource: Resource) -> bytes:
        change = resource.change
        importing = change.importing and (change.importing.id, decode(change.importing.identity))
        return self._change(resource.address, change, (resource.previous_address, resource.deposed, importing))

    def _output(self, name: str, change: Change) -> bytes:
        return b"" if change.actions == ("no-op",) else self._change(f"output.{name}", change, ())

    def _change(self, address: str, change: Change, identity: tuple[Any, ...]) -> bytes:
        attributes = self._attributes(address, change)
        remarked = set(true_paths(decode(change.before_sensitive))) ^ set(true_paths(decode(change.after_sensitive)))
        only_volatile = self.volatile and not attributes and changed(before_leaves(change), after_leaves(change))
        if change.actions == ("update",) and only_volatile and not remarked and not any(identity):
            return b""  # two plans made in quick succession may not both have it
        return self._hash(
            encode((address, change.actions, identity)),
            *sorted(b"\n".join((encode(path), old, new)) for path, old, new in attributes),
            *sorted(encode(path) for path in remarked),
        )

    def _attributes(self, address: str, change: Change) -> list[tuple[Path, bytes, bytes]]:
        values = compared(change, self.period)
        return [each for each in values if not (self.volatile and is_volatile(self.volatile, address, each[0]))]

    def _value(self, name: str, value: Any) -> bytes:
        return self._hash(encode(name), json.encode(value, order="sorted"))

    def _hash(self, *parts: bytes) -> bytes:
        # JSON holds no raw control character, so neither the separator nor the stand-in for the path can be forged.
        message = b"\0".join(parts)
        message = message.replace(self._copy, b"\2") if self._copy else message
        return hmac.digest(self._key, message.replace(self._checkout, b"\1") if self._checkout else message, "sha256")
