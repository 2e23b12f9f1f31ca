"""Finds the changes that widen access: whatever the new values grant and the old ones did not."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from ghapp.model.changes import Widening, WideningKind
from ghapp.plan.resources.access_rules import GUARDS, POLICIES, RULES, Rule
from ghapp.plan.sides import Sensitive, Unknown
from ghapp.plan.structure import from_json

REMOVED = "(removed)"

# KMS has no other way to name its two kinds of each.
_NARROW = re.compile(r"[\w-]+:(?:Describe|Get|List|BatchGet)\w*\*|kms:(?:ReEncrypt|GenerateDataKey)\*")
# Most of these take no resource but `*`.
_UNSCOPED = re.compile(
    r"[\w-]+:(?:Describe|List)\w*\*?|ecr:GetAuthorizationToken|sts:GetCallerIdentity|cloudwatch:PutMetricData"
    r"|xray:(?:PutTraceSegments|PutTelemetryRecords|GetSampling\w+)"
)
_EVERY_RESOURCE = re.compile(r"\*|arn:[^:]*:s3:::\*(?:/\*)?|arn:[^:]*:(?!s3:)[^:]*:[^:]*:[^:]*:(?:[\w-]+[:/])?\*")
_ACCOUNT_ROOT = re.compile(r"arn:[\w-]+:iam::(\d{12}):root")
_PORTS = re.compile(r"(\d+)(?:-(\d+))?")
_BUCKETS = ("aws_s3_bucket", "aws_s3_bucket_policy", "aws_s3_access_point")
_EVERY_PROTOCOL = ("-1", "all")
_MET_BY_ANYONE = frozenset({"aws:securetransport", "s3:tlsversion"})


class _Grant(NamedTuple):
    kind: WideningKind
    path: str
    value: Any
    scope: tuple[Any, ...] = ()
    # These two are not shown.
    extent: str | None = "*"  # an action's resource, a resource's action, or a protocol. None if it is not yet known
    conditions: frozenset[str] = frozenset()  # the names of what must hold

    def covers(self, other: "_Grant") -> bool:
        same_kind = self.kind == other.kind or (self.kind, other.kind) == ("public", "principal")
        return (
            same_kind
            and self.path == other.path
            and self.conditions <= other.conditions
            and self._names(other.value)
            and self._spans(other.scope)
            and self._reaches(other.extent)
        )

    def _names(self, value: Any) -> bool:
        """A principal's `*` with conditions covers no other: they may be all that there is to it."""
        mine, theirs = (_ACCOUNT_ROOT.sub(r"\1", str(each)) for each in (self.value, value))
        if self.kind == "action":
            mine, theirs = mine.lower(), theirs.lower()
        return mine == theirs or (not (mine == "*" and self.conditions) and fnmatchcase(theirs, mine))

    def _spans(self, scope: tuple[Any, ...]) -> bool:
        if self.kind != "open":
            return set(scope) <= set(self.scope)
        return all(any(_has_ports(mine, each) for mine in self.scope or ("*",)) for each in scope or ("*",))

    def _reaches(self, extent: str | None) -> bool:
        """One more action on the same few resources is no news."""
        if extent is None or (self.kind == "resource" and not _EVERY_RESOURCE.fullmatch(self.value)):
            return True
        return self.extent is not None and (fnmatchcase(extent, self.extent) or extent.startswith(f"{self.extent}/"))


def _has_ports(outer: Any, inner: Any) -> bool:
    mine, theirs = (_PORTS.fullmatch("0-65535" if each == "*" else str(each)) for each in (outer, inner))
    if not (mine and theirs):
        return outer in ("*", inner)
    return int(mine[1]) <= int(theirs[1]) and int(theirs[2] or theirs[1]) <= int(mine[2] or mine[1])


@cache
def grants_access(resource_type: str) -> bool:
    return bool(_rules(resource_type) or policy_paths(resource_type) or resource_type in GUARDS)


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
    return (*dict.fromkeys(found), *_lifted(resource_type, before, after))


def _lifted(resource_type: str, before: Any, after: Any) -> Iterator[Widening]:
    """The limits that an update takes away."""
    if (guard := GUARDS.get(resource_type)) and any(_at(before, guard)) and not any(_at(after, guard)):
        yield Widening("action", guard, REMOVED)
    for path in policy_paths(resource_type):
        parts = (each for part in ("", ".Statement", ".Statement.Action") for each in _at(after, path + part))
        if (was := _denied(before, path)) and not any(map(_is_veiled, parts)):
            now = _denied(after, path)
            if not all(any(fnmatchcase(action, each) for each in now) for action in was):
                yield Widening("action", f"{path}.Deny", REMOVED)


def _denied(values: Any, path: str) -> set[str]:
    return {
        action.lower() for statement in _statements(values, path, "Deny") for action in _listed(statement, "Action")
    }


def _is_veiled(value: Any) -> bool:
    return isinstance(value, Unknown | Sensitive)


@cache
def _rules(resource_type: str) -> list[Rule]:
    return [rule for rule in RULES if any(fnmatchcase(resource_type, each) for each in rule.types.split())]


@cache
def policy_paths(resource_type: str) -> list[str]:
    return [path for path, types in POLICIES.items() if resource_type in types.split()]


def _grants(resource_type: str, values: Any, *, new: bool) -> Iterator[_Grant]:
    for rule in _rules(resource_type):
        for block in _at(values, rule.within) if not (new and rule.is_default) else ():
            if all(next(_known(block, path), None) in allowed for path, allowed in rule.when.items()):
                yield from _granted(rule, block)
    for path in policy_paths(resource_type):
        for statement in _statements(values, path, "Allow"):
            yield from _allowed(statement, path, bucket=resource_type in _BUCKETS, new=new)


def _statements(values: Any, path: str, effect: str) -> Iterator[dict[str, Any]]:
    found = _at(values, f"{path}.Statement")
    return (each for each in found if isinstance(each, dict) and each.get("Effect") == effect)


def _listed(statement: dict[str, Any], name: str) -> list[str]:
    """Its actions or its resources."""
    return ["*"] if f"Not{name}" in statement else list(map(str, _scalars(statement, name)))


def _granted(rule: Rule, block: Any) -> Iterator[_Grant]:
    scope = tuple(dict.fromkeys(each for path in rule.scope.split() for each in _scope(block, path) if each != ""))
    extents = [str(each).lower() for path in rule.extent.split() for each in _scalars(block, path)]
    extents = ["*" if each in _EVERY_PROTOCOL else each for each in extents] or ["*"]
    conditions = frozenset(path for path in rule.conditions.split() if any(_at(block, path)))
    for path in rule.paths.split():
        for value in _scalars(block, path):
            if re.fullmatch(rule.like, str(value)) if rule.like else value in rule.values if rule.values else value:
                for extent in extents:
                    shown = (extent,) if extent.startswith("icmp") else scope  # it has no ports
                    yield _Grant(rule.kind, f"{rule.within}.{path}".lstrip("."), value, shown, extent, conditions)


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
    conditions = frozenset(_tested(condition)) - _MET_BY_ANYONE
    for kind, names in principals.items() if isinstance(principals, dict) else [("AWS", principals)]:
        for name in _scalars(names, "") if kind != "Service" or not new else ():
            public = bucket and name == "*" and not conditions
            yield _Grant("public" if public else "principal", path, name, conditions=conditions)
    yield from (_Grant("principal", f"{path}.Condition", subject) for subject in _subjects(condition))
    actions, resources = _listed(statement, "Action"), _listed(statement, "Resource")
    extents: list[str | None] = [*resources] or [None if any(_at(statement, "Resource")) else "*"]
    for action in actions:
        if "*" in action and not _NARROW.fullmatch(action):
            yield from (_Grant("action", path, action, extent=each) for each in extents)
    for resource in resources if not principals else ():
        if _EVERY_RESOURCE.fullmatch(resource):
            yield from (
                _Grant("resource", path, resource, extent=each) for each in actions if not _UNSCOPED.fullmatch(each)
            )
        elif "*" in resource and not new:
            yield from (_Grant("resource", path, resource, extent=each) for each in actions)


def _tested(condition: Any) -> Iterator[str]:
    """The keys that a statement's conditions test."""
    if not isinstance(condition, dict):
        yield from ["?"] if condition else []
        return
    for operator, tests in condition.items():
        yield from map(str.lower, tests) if isinstance(tests, dict) else [operator]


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
