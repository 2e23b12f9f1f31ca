"""Turns a plan into changes that are fit to show."""

from collections import Counter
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
from ghapp.plan.addresses import Path
from ghapp.plan.attributes import Comparer, essence
from ghapp.plan.clusters import LAYOUTS, node_pools
from ghapp.plan.comparison.digest import Digester
from ghapp.plan.data_stores import DATA_STORES
from ghapp.plan.document import Change, Plan, Resource, decode
from ghapp.plan.kubernetes import MANIFEST, field, without_server_fields
from ghapp.plan.leaves import true_paths
from ghapp.plan.redaction.redactor import Redactor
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
_PASSIVE = (("no-op",), ("open",), ("read",))
_COMPARED = frozenset({"create", "update", "replace", "unknown"})
_DESCRIBED = frozenset({MANIFEST, *LAYOUTS, *DATA_STORES})


def summarise(
    plan: Plan, redactor: Redactor, digester: Digester | None = None, detailed: int | None = DETAILED
) -> Changes:
    """Rows come most severe first. Only the first `detailed` of them get their attributes compared; None is all."""
    describer = _Describer(redactor, digester)
    resources, undetailed = describer.rows(plan.resource_changes, detailed)
    drifted = [each for each in plan.resource_drift if _has_drifted(each.change)]
    outputs = tuple(
        describer.output(name, change) for name, change in plan.output_changes.items() if change.actions != ("no-op",)
    )
    pending = describer.pending(plan)
    return Changes(
        counts=_counts(plan),
        resources=resources,
        outputs=outputs,
        drift=_Describer(redactor, None).rows(drifted, detailed)[0],
        unlisted=(*pending, *describer.upstream(plan)),
        no_changes=not (resources or outputs or pending or plan.errored),
        partial=plan.errored,
        undetailed=undetailed,
        incomplete=not plan.complete and not plan.errored,
    )


def _has_drifted(change: Change) -> bool:
    if change.actions == ("update",):
        return essence(decode(change.before)) != essence(decode(change.after))
    return change.actions not in _PASSIVE


def _counts(plan: Plan) -> Counts:
    steps: Counter[str] = Counter()
    for actions, count in Counter([resource.change.actions for resource in plan.resource_changes]).items():
        steps.update(dict.fromkeys(actions, count))
    imports = sum(1 for resource in plan.resource_changes if resource.change.importing)
    return Counts(steps["create"], steps["update"], steps["delete"], imports, steps["forget"])


def _other_action(resource: Resource) -> Action | None:
    if resource.change.actions not in _PASSIVE:
        return "unknown"
    if resource.change.importing:
        return "import"
    return "move" if resource.previous_address else None


class _Describer:
    def __init__(self, redactor: Redactor, digester: Digester | None) -> None:
        self._redactor = redactor
        self._digester = digester
        self._comparer = Comparer(redactor)
        self._paths: dict[bytes, tuple[list[Path], tuple[str, ...]]] = {}

    def rows(self, resources: list[Resource], detailed: int | None) -> tuple[tuple[ResourceChange, ...], int]:
        """The rows, and how many of them went without attributes."""
        by_action: dict[Action | None, list[Resource]] = {action: [] for action in (*SEVERITY, None)}
        for resource in resources:
            by_action[_ACTIONS.get(resource.change.actions) or _other_action(resource)].append(resource)
        rows: list[ResourceChange] = []
        remaining = len(resources) if detailed is None else detailed
        undetailed = 0
        for action in SEVERITY:
            group = by_action[action]
            compared = group[:remaining] if action in _COMPARED else []
            rows += [self._row(resource, action, self._attributes(resource)) for resource in compared]
            rows += [self._row(resource, action, ()) for resource in group[len(compared) :]]
            remaining -= len(compared)
            undetailed += len(group) - len(compared) if action in _COMPARED else 0
        if self._digester:
            ordered = (resource for action in SEVERITY for resource in by_action[action])
            rows = [self._marked(self._digester, *each) for each in zip(rows, ordered, range(len(rows)), strict=True)]
        return tuple(rows), undetailed

    def output(self, name: str, change: Change) -> OutputChange:
        return OutputChange(
            name=name,
            action=_ACTIONS.get(change.actions, "unknown"),
            attributes=tuple(self._comparer.value(name, *sides(change)) or self._remarked(change, name)),
            mark=self._digester.output_mark(name, change) if self._digester else "",
        )

    def pending(self, plan: Plan) -> list[Unlisted]:
        digester, shown = self._digester, self._redactor.planned_address
        reads = [
            Unlisted(shown(each.address), "read", digester.resource_mark(each) if digester else "")
            for each in plan.resource_changes
            if each.change.actions == ("read",)
        ]
        return reads + [
            Unlisted(
                self._redactor.address(str(each.get("address"))),
                "invoke",
                digester.value_mark("invoke", each) if digester else "",
            )
            for each in plan.action_invocations
        ]

    def upstream(self, plan: Plan) -> list[Unlisted]:
        if not self._digester:
            return []
        return [
            Unlisted(self._redactor.planned_address(reference), "upstream", self._digester.value_mark(reference, value))
            for reference, value in self._digester.upstream(plan).items()
        ]

    def _row(self, resource: Resource, action: Action, attributes: tuple[AttributeChange, ...]) -> ResourceChange:
        change, shown = resource.change, self._redactor.planned_address
        unusual = action == "unknown" or (action == "replace" and change.actions != ("delete", "create"))
        row = ResourceChange(
            shown(resource.address),
            action,
            resource.action_reason,
            resource.previous_address and shown(resource.previous_address),
            resource.deposed,
            change.actions if unusual else (),
            (self._comparer.bare(change.importing.id or None) or HIDDEN) if change.importing else None,
            self._forcing(change)[1] if action == "replace" else (),
            attributes=attributes,
        )
        return self._described(row, resource) if resource.type in _DESCRIBED else row

    def _described(self, row: ResourceChange, resource: Resource) -> ResourceChange:
        if resource.type in DATA_STORES:
            destroyed = "delete" in resource.change.actions
            return structs.replace(row, holds=DATA_STORES[resource.type]) if destroyed else row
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
        marks = digester.attribute_marks(resource) if position < _MARKED_ROWS and row.action in _COMPARED else []
        return structs.replace(
            row,
            mark=digester.resource_mark(resource),
            attribute_marks=tuple(
                (self._comparer.path(_outside_marks(path, resource.change)), old, new) for path, old, new in marks
            ),
        )

    def _attributes(self, resource: Resource) -> tuple[AttributeChange, ...]:
        change = resource.change
        before, after = sides(change, resource.type)
        if after is None:
            return ()
        if resource.type == MANIFEST:
            drifted = field(before, "manifest") == field(after, "manifest")
            before, after = (without_server_fields(side, keep_object=drifted) for side in (before, after))
        forces = self._forcing(change)[0] if len(change.actions) > 1 else ()
        found = self._comparer.attributes(before, after, forces)
        if before is not None and change.before_sensitive != change.after_sensitive:
            found += self._remarked(change)
        return tuple(found)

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
