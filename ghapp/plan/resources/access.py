"""Finds the changes that widen access: whatever the new values grant and the old ones did not."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from ghapp.model.changes import Widening, WideningKind
from ghapp.plan.resources.access_rules import POLICIES, RULES, Rule
from ghapp.plan.sides import Unknown
from ghapp.plan.structure import from_json

# KMS has no other way to name its two kinds of each.
_NARROW = re.compile(r"[\w-]+:(?:Describe|Get|List|BatchGet)\w*\*|kms:(?:ReEncrypt|GenerateDataKey)\*")
_LISTING = re.compile(r"[\w-]+:(?:Describe|List)\w*\*?")  # most of these take no resource but `*`
_EVERY_RESOURCE = re.compile(r"\*|arn:[^:]*:s3:::\*(?:/\*)?|arn:[^:]*:(?!s3:)[^:]*:[^:]*:[^:]*:(?:[\w-]+[:/])?\*")
_BUCKETS = ("aws_s3_bucket", "aws_s3_bucket_policy", "aws_s3_access_point")


class _Grant(NamedTuple):
    kind: WideningKind
    path: str
    value: Any
    scope: tuple[Any, ...] = ()
    extent: str = "*"  # an action's resource, a resource's action or a principal's condition. It is not shown

    def covers(self, other: "_Grant") -> bool:
        """A principal's own `*` covers no other: its conditions may be all that there is to it."""
        if (self.kind, self.path, self.scope) != (other.kind, other.path, other.scope):
            return False
        wild = isinstance(self.value, str) and (self.kind, self.value) != ("principal", "*")
        named = self.value == other.value or (wild and fnmatchcase(str(other.value), self.value))
        return named and fnmatchcase(other.extent, self.extent)


@cache
def grants_access(resource_type: str) -> bool:
    return bool(_rules(resource_type) or _policies(resource_type))


def widenings(resource_type: str, before: Any, after: Any, show: Callable[[Any], str | None]) -> tuple[Widening, ...]:
    """The sides are those of `sides`, so a value that is sensitive or unknown is not looked into."""
    old = set(_grants(resource_type, before, new=False))
    differing = (grant for grant in _grants(resource_type, after, new=before is None) if grant not in old)
    added = [grant for grant in differing if not any(each.covers(grant) for each in old)]
    public = {grant.value for grant in added if grant.kind == "public"}
    found = (
        Widening(grant.kind, grant.path, show(grant.value) or "", tuple(show(each) or "" for each in grant.scope))
        for grant in added
        if grant.kind == "public" or grant.value not in public
    )
    return tuple(dict.fromkeys(found))


@cache
def _rules(resource_type: str) -> list[Rule]:
    return [rule for rule in RULES if any(fnmatchcase(resource_type, each) for each in rule.types.split())]


@cache
def _policies(resource_type: str) -> list[str]:
    return [path for path, types in POLICIES.items() if resource_type in types.split()]


def _grants(resource_type: str, values: Any, *, new: bool) -> Iterator[_Grant]:
    for rule in _rules(resource_type):
        for block in _at(values, rule.within):
            if all(next(_known(block, path), None) in allowed for path, allowed in rule.when.items()):
                yield from _granted(rule, block)
    for path in _policies(resource_type):
        for statement in _at(values, f"{path}.Statement"):
            if isinstance(statement, dict) and statement.get("Effect") == "Allow":
                yield from _allowed(statement, path, bucket=resource_type in _BUCKETS, new=new)


def _granted(rule: Rule, block: Any) -> Iterator[_Grant]:
    scope = tuple(dict.fromkeys(each for path in rule.scope.split() for each in _scope(block, path) if each != ""))
    for path in rule.paths.split():
        for value in _scalars(block, path):
            if re.fullmatch(rule.like, str(value)) if rule.like else value in rule.values if rule.values else value:
                yield _Grant(rule.kind, f"{rule.within}.{path}".lstrip("."), value, scope)


def _scope(block: Any, path: str) -> list[Any]:
    ends = [each for end in path.split("-") for each in _scalars(block, end)]
    if "-" not in path or not ends:
        return ends
    if set(ends) <= {0, -1}:
        return ["0-65535"]
    return ["-".join(map(str, dict.fromkeys(ends)))]


def _allowed(statement: dict[str, Any], path: str, *, bucket: bool, new: bool) -> Iterator[_Grant]:
    """In a new policy, a service that is trusted and the objects of one bucket are no news.

    In a resource's own policy, `*` is that resource.
    """
    principals = statement.get("Principal", "*" if "NotPrincipal" in statement else {})
    condition = statement.get("Condition")
    for kind, names in principals.items() if isinstance(principals, dict) else [("AWS", principals)]:
        for name in _scalars(names, "") if kind != "Service" or not new else ():
            public = bucket and name == "*" and not condition
            yield _Grant("public" if public else "principal", path, name, extent="some" if condition else "*")
    yield from (_Grant("principal", f"{path}.Condition", subject) for subject in _subjects(condition))
    actions = ["*"] if "NotAction" in statement else list(map(str, _scalars(statement, "Action")))
    resources = ["*"] if "NotResource" in statement else list(map(str, _scalars(statement, "Resource")))
    for action in actions:
        if "*" in action and not _NARROW.fullmatch(action):
            yield from (_Grant("action", path, action, extent=each) for each in resources or ["*"])
    for resource in resources if not principals else ():
        if _EVERY_RESOURCE.fullmatch(resource):
            yield from (
                _Grant("resource", path, resource, extent=each) for each in actions if not _LISTING.fullmatch(each)
            )
        elif "*" in resource and not new:
            yield _Grant("resource", path, resource, extent="some")


def _subjects(condition: Any) -> Iterator[Any]:
    """Behind an identity provider, these are the real principals."""
    for operator, tests in condition.items() if isinstance(condition, dict) else ():
        for key, values in tests.items() if isinstance(tests, dict) and "Not" not in operator else ():
            yield from _scalars(values, "") if key.endswith(":sub") else ()


def _known(value: Any, path: str) -> Iterator[Any]:
    """What the provider will fill in counts as not set."""
    return (each for each in _at(value, path) if not isinstance(each, Unknown))


def _scalars(value: Any, path: str) -> Iterator[Any]:
    return (each for each in _at(value, path) if isinstance(each, str | int))


def _at(value: Any, path: str) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _at(item, path)
    elif not path:
        yield from () if value is None else [value]
    elif isinstance(value, dict):
        name, _, rest = path.partition(".")
        yield from _at(value.get(name), rest)
    elif isinstance(value, str):
        yield from _at(from_json(value), path)
