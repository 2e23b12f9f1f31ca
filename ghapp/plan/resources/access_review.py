"""Judges each change's access with the rest of its plan at hand."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

from ghapp.model.changes import Widening
from ghapp.plan.addresses import block_of
from ghapp.plan.configuration import Configuration, module_prefix, references
from ghapp.plan.document import Plan, Resource
from ghapp.plan.resources.access import REMOVED, policy_paths, widenings
from ghapp.plan.resources.access_rules import PUBLIC_ACCESS_BLOCKS
from ghapp.plan.resources.kubernetes import field
from ghapp.plan.sides import Unknown, sides

_DOCUMENT = "aws_iam_policy_document"
_LISTS = {"actions": "Action", "not_actions": "NotAction", "resources": "Resource", "not_resources": "NotResource"}


class AccessReview:
    def __init__(self, plan: Plan, configuration: Configuration) -> None:
        self._plan, self._configuration = plan, configuration

    def widenings(self, resource: Resource, show: Callable[[Any], str | None]) -> tuple[Widening, ...]:
        before, after = sides(resource.change)
        if resource.change.actions == ("delete",):
            return (Widening("public", "", REMOVED),) if self._unblocks(resource, before) else ()
        for path in policy_paths(resource.type):
            if isinstance(field(after, path), Unknown) and (document := self._document(resource, path)):
                after[path] = document
        return widenings(resource.type, before, after, show)

    def _unblocks(self, resource: Resource, before: Any) -> bool:
        """A public access block goes, while its bucket stays and gets no other."""
        if resource.deposed or not (subject := PUBLIC_ACCESS_BLOCKS.get(resource.type)):
            return False
        return field(before, subject) not in self._needing_no_block

    @cached_property
    def _needing_no_block(self) -> list[Any]:
        found = []
        for each in self._plan.resource_changes:
            if each.type == "aws_s3_bucket" and each.change.actions == ("delete",):
                found.append(field(sides(each.change)[0], "bucket"))
            elif each.type in PUBLIC_ACCESS_BLOCKS and "create" in each.change.actions:
                found.append(field(sides(each.change)[1], PUBLIC_ACCESS_BLOCKS[each.type]))
        return found

    def _document(self, resource: Resource, path: str) -> dict[str, Any] | None:
        """A policy that names a new resource is read only during the apply, but the plan has its statements."""
        block = block_of(resource.address)
        module = resource.address.rpartition(f"{resource.type}.{block.rpartition('.')[2]}")[0]
        named = {
            ".".join(block_of(each).split(".")[:3])
            for each in references(self._configuration.expressions_at(block, [path]))
        }
        reads = [read for name in named for read in self._reads.get(module_prefix(block) + name, ())]
        reads = [read for read in reads if read.address.startswith(module)]
        if len(reads) > 1:  # with `for_each` on both, each has its own
            key = resource.address.removeprefix(module).partition("[")[2]
            reads = [read for read in reads if read.address.removeprefix(module).partition("[")[2] == key]
        if len(reads) != 1:
            return None
        values = sides(reads[0].change)[1]
        merged = any(field(values, name) for name in ("source_policy_documents", "override_policy_documents"))
        statements = field(values, "statement")
        if not isinstance(statements, list):
            return None
        return {"Statement": [*map(_statement, statements), *([Unknown()] if merged else [])]}

    @cached_property
    def _reads(self) -> dict[str, list[Resource]]:
        found = defaultdict(list)
        for each in self._plan.resource_changes:
            if each.type == _DOCUMENT:
                found[block_of(each.address)].append(each)
        return found


def _statement(block: Any) -> Any:
    """From the data source's names to IAM's."""
    if not isinstance(block, dict):
        return block
    statement: dict[str, Any] = {"Effect": block.get("effect") or "Allow"}
    statement |= {name: block[attribute] for attribute, name in _LISTS.items() if block.get(attribute)}
    for each in _blocks(block, "principals"):
        statement.setdefault("Principal", {}).setdefault(str(each.get("type")), []).append(each.get("identifiers"))
    if block.get("not_principals"):
        statement["NotPrincipal"] = {}
    for each in _blocks(block, "condition"):
        tests = statement.setdefault("Condition", {}).setdefault(str(each.get("test")), {})
        tests[str(each.get("variable"))] = each.get("values")
    return statement


def _blocks(block: dict[str, Any], name: str) -> list[dict[str, Any]]:
    listed = block.get(name)
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
