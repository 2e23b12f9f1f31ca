"""Turns a plan into changes that are fit to show."""

from collections import Counter
from collections.abc import Container
from functools import cache
from itertools import chain, islice
from typing import Any

from msgspec import structs

from ghapp.model.changes import (
    HIDDEN,
    SENSITIVE,
    SEVERITY,
    Action,
    AttributeChange,
    Changes,
    Counts,
    KubernetesObject,
    OutputChange,
    ResourceChange,
    Unlisted,
)
from ghapp.plan.addresses import Path, block_of
from ghapp.plan.attributes import Comparer
from ghapp.plan.comparison.digest import Digester
from ghapp.plan.diagnostics import failed_checks
from ghapp.plan.document import Change, Plan, Resource, decode
from ghapp.plan.layout import Layout
from ghapp.plan.leaves import true_paths
from ghapp.plan.redaction.redactor import Redactor
from ghapp.plan.resources.access import grants_access
from ghapp.plan.resources.access_review import AccessReview
from ghapp.plan.resources.clusters import LAYOUTS, node_pools
from ghapp.plan.resources.data_stores import DATA_STORES
from ghapp.plan.resources.drift import Drift
from ghapp.plan.resources.kubernetes import MANIFEST, field, without_server_fields
from ghapp.plan.sides import mask, sides

DETAILED = 1000
_MARKED_ROWS = 200  # enough to find volatile attributes without swelling what is stored

_ACTIONS: dict[tuple[str, ...], Action] = {
    ("create",): "create",
    ("update",): "update",
    ("delete",): "delete",
    ("forget",): "forget",
    ("delete", "create"): "replace",
    ("create", "delete"): "replace",
    ("forget", "create"): "replace",
    ("create", "forget"): "replace",
}
_COMPARED: frozenset[Action] = frozenset({"create", "update", "replace", "unknown"})
_ORDINARY = frozenset({"create", "update", "delete"})
_DESCRIBED = frozenset({MANIFEST, *LAYOUTS, *DATA_STORES})

ByAction = dict[Action, list[Resource]]
Compared = dict[Action, list[tuple[AttributeChange, ...]]]


def summarise(
    plan: Plan,
    redactor: Redactor,
    digester: Digester | None = None,
    detailed: int | None = DETAILED,
    *,
    laid_out: int | None = 0,
) -> Changes:
    """Rows come most severe first. Only the first `detailed` of them get their attributes compared; None is all.

    The same goes for `laid_out` and the engine's layout.
    """
    resources = _by_action(plan.resource_changes)
    drifted = _by_action(Drift(plan).changed_outside() if plan.resource_drift else [])
    access = AccessReview(plan, redactor.configuration)
    while True:
        # Comparing can find a secret, of which a value that was compared earlier may be a copy.
        revision, describer = redactor.revision, _Describer(redactor, digester, access, plan.awaits_outputs)
        compared, compared_drift = describer.compare(resources, detailed), describer.compare(drifted, detailed)
        outputs = describer.outputs(plan)
        for resource in islice(chain.from_iterable(resources.values()), laid_out):
            redactor.decide(resource.address, resource.change)
        if redactor.revision == revision:
            break
        redactor.label_keys()
    rows, pending = describer.rows(resources, compared, laid_out), describer.pending(plan)
    return Changes(
        counts=_counts(plan),
        resources=rows,
        outputs=outputs,
        drift=_Describer(redactor, None, None).rows(drifted, compared_drift),
        unlisted=(*pending, *describer.upstream()),
        failed_checks=failed_checks(plan, redactor),
        caller_marks=digester.caller_marks() if digester else (),
        no_changes=not (rows or outputs or pending or plan.errored),
        partial=plan.errored,
        undetailed=sum(len(resources[action]) - len(compared[action]) for action in _COMPARED),
        incomplete=not plan.complete and not plan.errored,
    )


def _by_action(resources: list[Resource]) -> ByAction:
    found: dict[Action | None, list[Resource]] = {action: [] for action in (*SEVERITY, None)}
    for resource in resources:
        found[_ACTIONS.get(resource.change.actions) or _other_action(resource)].append(resource)
    return {action: found[action] for action in SEVERITY}


def _counts(plan: Plan) -> Counts:
    steps: Counter[str] = Counter()
    for actions, count in Counter([resource.change.actions for resource in plan.resource_changes]).items():
        steps.update(dict.fromkeys(actions, count))
    imports = sum(1 for resource in plan.resource_changes if resource.change.importing)
    return Counts(steps["create"], steps["update"], steps["delete"], imports, steps["forget"])


@cache
def _is_special(resource_type: str) -> bool:
    return resource_type in _DESCRIBED or grants_access(resource_type)


def _other_action(resource: Resource) -> Action | None:
    if not resource.change.is_passive:
        return "unknown"
    if resource.change.importing:
        return "import"
    return "move" if resource.previous_address else None


class _Describer:
    def __init__(
        self, redactor: Redactor, digester: Digester | None, access: AccessReview | None, provisional: bool = False
    ) -> None:
        self._provisional = provisional
        self._redactor, self._digester, self._access = redactor, digester, access
        self._comparer = Comparer(redactor)
        self._layout = Layout(redactor, self._comparer)
        self._paths: dict[bytes, tuple[list[Path], tuple[str, ...]]] = {}

    def compare(self, resources: ByAction, detailed: int | None) -> Compared:
        """The attributes of the first resources of each action."""
        compared: Compared = {}
        for action, group in resources.items():
            compared[action] = list(map(self._attributes, group[:detailed])) if action in _COMPARED else []
            detailed = detailed and detailed - len(compared[action])
        return compared

    def rows(self, resources: ByAction, compared: Compared, laid_out: int | None = 0) -> tuple[ResourceChange, ...]:
        rows: list[ResourceChange] = []
        for action, group in resources.items():
            attributes = compared[action]
            rows += [self._row(resource, action, each) for resource, each in zip(group, attributes, strict=False)]
            rows += [self._row(resource, action, ()) for resource in group[len(attributes) :]]
        ordered = list(chain.from_iterable(resources.values()))
        if self._digester:
            rows = [self._marked(self._digester, *each) for each in zip(rows, ordered, range(len(rows)), strict=True)]
        rows[:laid_out] = map(self._laid_out, rows[:laid_out], ordered)
        return tuple(rows)

    def outputs(self, plan: Plan) -> tuple[OutputChange, ...]:
        return tuple(self._output(*each) for each in plan.output_changes.items() if each[1].actions != ("no-op",))

    def _output(self, name: str, change: Change) -> OutputChange:
        self._redactor.focus(f"output.{name}", change)
        return OutputChange(
            name=name,
            action=_ACTIONS.get(change.actions, "unknown"),
            attributes=tuple(self._comparer.value(name, *sides(change)) or self._remarked(change, name)),
            mark=self._digester.output_mark(name, change) if self._digester else "",
            caller_marks=tuple(mark for _, mark in self._digester.callers_in(change)) if self._digester else (),
        )

    def pending(self, plan: Plan) -> list[Unlisted]:
        digester, shown = self._digester, self._redactor.planned_address
        reads = [
            Unlisted(shown(each.address), "read", digester.resource_mark(each) if digester else "")
            for each in plan.resource_changes
            if each.change.actions == ("read",) and not each.idle
        ]
        return reads + [
            Unlisted(
                self._redactor.address(str(each.get("address"))),
                "invoke",
                digester.value_mark("invoke", each) if digester else "",
            )
            for each in plan.action_invocations
        ]

    def upstream(self) -> list[Unlisted]:
        if not self._digester:
            return []
        return [
            Unlisted(self._redactor.planned_address(reference), "upstream", self._digester.value_mark(reference, value))
            for reference, value in self._digester.upstream.items()
        ]

    def _row(self, resource: Resource, action: Action, attributes: tuple[AttributeChange, ...]) -> ResourceChange:
        change, shown = resource.change, self._redactor.planned_address
        ordinary = action in _ORDINARY and not (change.importing or resource.previous_address or resource.deposed)
        if ordinary and not _is_special(resource.type):
            return ResourceChange(shown(resource.address), action, resource.action_reason, attributes=attributes)
        unusual = action == "unknown" or (action == "replace" and change.actions != ("delete", "create"))
        row = ResourceChange(
            shown(resource.address),
            action,
            resource.action_reason,
            resource.previous_address and shown(resource.previous_address),
            resource.deposed,
            change.actions if unusual else (),
            self._imported(resource) if change.importing else None,
            self._forcing(change)[1] if action == "replace" else (),
            attributes=attributes,
            possible=self._provisional and action == "replace" and self._is_forced_by_unknowns(change),
        )
        if self._access and action != "forget" and grants_access(resource.type):
            self._redactor.focus(resource.address, change)
            row = structs.replace(row, widens=self._access.widenings(resource, self._comparer.bare))
        return self._described(row, resource) if resource.type in _DESCRIBED else row

    def _is_forced_by_unknowns(self, change: Change) -> bool:
        unknown, forcing = true_paths(decode(change.after_unknown)), self._forcing(change)[0]
        return bool(forcing) and all(
            any(each[: len(path)] == path[: len(each)] for each in unknown) for path in forcing
        )

    def _imported(self, resource: Resource) -> str:
        assert resource.change.importing
        self._redactor.focus(resource.address, resource.change)
        return self._comparer.bare(resource.change.importing.id or None) or HIDDEN

    def _laid_out(self, row: ResourceChange, resource: Resource) -> ResourceChange:
        lines = self._layout.resource(row, *sides(resource.change, resource.type), self._forcing(resource.change)[0])
        return structs.replace(row, layout=lines)

    def _described(self, row: ResourceChange, resource: Resource) -> ResourceChange:
        if resource.type in DATA_STORES:
            destroyed = "delete" in resource.change.actions
            return structs.replace(row, holds=DATA_STORES[resource.type]) if destroyed else row
        self._redactor.focus(resource.address, resource.change)
        before, after = sides(resource.change, resource.type)
        if resource.type in LAYOUTS:
            return structs.replace(row, pools=node_pools(resource.type, before, after, self._comparer.bare))
        manifests = (field(side, name) for side in (after, before) for name in ("manifest", "object"))
        manifest = next((each for each in manifests if isinstance(field(each, "kind"), str)), None)
        if manifest is None:
            return row
        kind = manifest["kind"] if self._redactor.shows_name(manifest["kind"]) else HIDDEN
        name, namespace = (self._comparer.bare(field(manifest, "metadata", key)) for key in ("name", "namespace"))
        holds = "disk" if kind.startswith("PersistentVolume") and "delete" in resource.change.actions else None
        return structs.replace(row, kubernetes=KubernetesObject(kind, name or HIDDEN, namespace), holds=holds)

    def _marked(self, digester: Digester, row: ResourceChange, resource: Resource, position: int) -> ResourceChange:
        change, mark = resource.change, digester.resource_mark(resource)
        if position >= _MARKED_ROWS or row.action not in _COMPARED:
            return structs.replace(row, mark=mark)

        def shown(path: Path) -> str:
            return self._comparer.path(_outside_marks(path, change))

        return structs.replace(
            row,
            mark=mark,
            attribute_marks=tuple((shown(path), old, new) for path, old, new in digester.attribute_marks(resource)),
            caller_marks=tuple((shown(path), caller) for path, caller in digester.callers_in(change)),
            checkout_paths=tuple(map(shown, digester.moved_with_checkout(change))),
        )

    def _attributes(self, resource: Resource) -> tuple[AttributeChange, ...]:
        change = resource.change
        before, after = sides(change, resource.type)
        if after is None:
            return ()
        self._redactor.focus(resource.address, change)
        before, after = self._redactor.readable(before, after)
        if before is None and resource.type != MANIFEST:
            return tuple(self._comparer.created(after, self._written(resource)))
        if resource.type == MANIFEST:
            drifted = field(before, "manifest") == field(after, "manifest")
            before, after = (without_server_fields(side, keep_object=drifted) for side in (before, after))
        forces = self._forcing(change)[0] if len(change.actions) > 1 else ()
        found = self._comparer.attributes(before, after, forces, self._written(resource))
        if before is not None and change.before_sensitive != change.after_sensitive:
            found += self._remarked(change)
        return tuple(found)

    def _written(self, resource: Resource) -> Container[str] | None:
        return self._redactor.configuration.expressions(block_of(resource.address))

    def _remarked(self, change: Change, *root: str) -> list[AttributeChange]:
        """Values that stay the same while they become, or cease to be, sensitive."""
        masks = mask(bytes(change.before_sensitive)), mask(bytes(change.after_sensitive))
        if masks[0] == masks[1]:
            return []
        was, now = map(true_paths, masks)
        before, after = decode(change.before), decode(change.after)
        return [
            AttributeChange(
                self._comparer.path((*root, *path)),
                SENSITIVE if path in was else None,
                SENSITIVE if path in now else None,
                only="sensitivity",
            )
            for path in (*was, *now)
            if (path in was) != (path in now) and field(before, *path) == field(after, *path) is not None
        ]

    def _forcing(self, change: Change) -> tuple[list[Path], tuple[str, ...]]:
        """The paths that force a replacement, and the same as text."""
        raw = bytes(change.replace_paths)
        if raw not in self._paths:
            listed = decode(raw)
            paths = [
                _plain_steps(path) for path in (listed if isinstance(listed, list) else ()) if isinstance(path, list)
            ]
            self._paths[raw] = paths, tuple(dict.fromkeys(self._comparer.path(path) for path in paths if path))
        return self._paths[raw]


def _plain_steps(path: list[Any]) -> Path:
    """Up to the first member of a set, which a path names by its whole value."""
    end = next((index for index, key in enumerate(path) if not isinstance(key, str | int)), len(path))
    return tuple(path[:end])


def _outside_marks(path: Path, change: Change) -> Path:
    """Cut where it enters a sensitive value, whose keys are sensitive too."""
    masks = [each for raw in (change.before_sensitive, change.after_sensitive) if (each := mask(bytes(raw)))]
    depths = range(1, len(path)) if masks else ()
    return next((path[:depth] for depth in depths if any(field(each, *path[:depth]) is True for each in masks)), path)
