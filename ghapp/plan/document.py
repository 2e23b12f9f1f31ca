"""Reads the output of `show -json`. Attribute values stay undecoded until somebody needs them."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Raw, Struct, structs

from ghapp.model.errors import PlanpostError

MAX_BYTES = 1 << 30
MAX_DEPTH = 100

_NULL = Raw(b"null")
_PLAN_START = b'{"format_version"'
_SHOW = "`terraform show -json PLANFILE` (or `tofu show -json PLANFILE`)"
_PLAN_AND_SHOW = f"save a plan with `plan -out=PLANFILE`, then give the output of {_SHOW}"
_TOO_DEEP = f"nests values more than {MAX_DEPTH} levels deep, which is the limit"


class Importing(Struct):
    id: str | None = None
    identity: Raw = _NULL


class Change(Struct, gc=False):
    actions: tuple[str, ...]
    before: Raw = _NULL
    after: Raw = _NULL
    after_unknown: Raw = _NULL
    before_sensitive: Raw = _NULL
    after_sensitive: Raw = _NULL
    replace_paths: Raw = _NULL
    importing: Importing | None = None

    @property
    def is_passive(self) -> bool:
        return self.actions in (("no-op",), ("open",), ("read",))


class Resource(Struct, gc=False):
    address: str
    change: Change
    type: str = ""
    previous_address: str | None = None
    deposed: str | None = None
    action_reason: str | None = None

    @property
    def idle(self) -> bool:
        """Every plan lists the data sources of `check` blocks, and OpenTofu's list each ephemeral resource."""
        if self.action_reason == "read_because_check_nested":
            return True
        return self.change.actions in (("no-op",), ("open",)) and not (self.previous_address or self.change.importing)

    def with_before(self, before: bytes) -> "Resource":
        return structs.replace(self, change=structs.replace(self.change, before=Raw(before)))


class StateResource(Struct, gc=False):
    address: str
    mode: str = "managed"
    type: str = ""
    values: Raw = _NULL
    sensitive_values: Raw = _NULL


class StateModule(Struct):
    resources: list[StateResource] = []
    child_modules: list["StateModule"] = []


class StateValues(Struct):
    root_module: StateModule = msgspec.field(default_factory=StateModule)


class State(Struct):
    values: StateValues = msgspec.field(default_factory=StateValues)


class Variable(Struct):
    value: Raw = _NULL


class Relevant(Struct):
    resource: str
    attribute: list[Any] | None = None


class Problem(Struct):
    message: str = ""


class CheckAddress(Struct):
    to_display: str = ""


class Check(Struct):
    """A `check` block, or a resource, variable or output with conditions; or one instance of it."""

    address: CheckAddress = msgspec.field(default_factory=CheckAddress)
    status: str = ""
    problems: list[Problem] = []
    instances: list["Check"] = []


class Plan(Struct):
    format_version: str = ""
    terraform_version: str = ""
    planned_values: Raw = _NULL
    variables: dict[str, Variable] | None = None
    resource_changes: list[Resource] = []
    resource_drift: list[Resource] = []
    output_changes: dict[str, Change] = {}
    action_invocations: list[dict[str, Any]] = []
    relevant_attributes: list[Relevant] = []
    checks: list[Check] = []
    prior_state: State | None = None
    configuration: Raw = _NULL
    errored: bool = False
    complete: bool = True
    timestamp: str = ""
    awaits_outputs: bool = False  # ours: it was made with an upstream's unknown outputs, and will be made again

    @property
    def started(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self.timestamp)
        except ValueError:
            return None

    @property
    def has_state(self) -> bool:
        """`prior_state` already holds the planned outputs and imports, so those are no evidence."""
        if any(change.before != _NULL for change in self.output_changes.values()) or self.resource_drift:
            return True
        known = (each.change for each in self.resource_changes if each.change.before != _NULL)
        if any(change.actions not in (("read",), ("open",)) and not change.importing for change in known):
            return True
        imported = {each.address for each in self.resource_changes if each.change.importing}
        return any(each.mode == "managed" and each.address not in imported for each in self.state_resources())

    def state_resources(self) -> Iterator[StateResource]:
        modules = [self.prior_state.values.root_module] if self.prior_state else []
        while modules:
            module = modules.pop()
            yield from module.resources
            modules += module.child_modules


class _RenderedPlan(Struct):
    """The form that the engine prints from, and that HCP Terraform serves as a redacted plan."""

    plan_format_version: str
    resource_changes: list[Resource] | None = None
    resource_drift: list[Resource] | None = None
    output_changes: dict[str, Change] | None = None


_plans = msgspec.json.Decoder(Plan)
_values = msgspec.json.Decoder(float_hook=Decimal)
encode = msgspec.json.Encoder(decimal_format="number").encode


def load(data: bytes, source: str) -> Plan:
    """`source` names the file in errors."""
    if len(data) > MAX_BYTES:
        raise too_large(source)
    data = _as_utf8(data)
    try:
        plan = _decoded(data if data.isascii() else data.decode())
    except RecursionError:
        raise PlanpostError(f"{source} {_TOO_DEEP}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise PlanpostError(f"{source} {_diagnose(data, error)}.") from None
    is_plan = plan.resource_changes or plan.output_changes or plan.planned_values != _NULL or plan.errored
    if not is_plan or plan.format_version.partition(".")[0] not in ("0", "1"):
        raise PlanpostError(f"{source} {_diagnose(data, None)}.")
    return plan


def _decoded(data: bytes | str) -> Plan:
    with suppress(msgspec.ValidationError):
        if (plan := _plans.decode(data)).format_version:
            return plan
    try:
        rendered = msgspec.json.decode(data, type=_RenderedPlan)
    except msgspec.ValidationError:
        return _plans.decode(data)
    return Plan(
        format_version=rendered.plan_format_version,
        planned_values=Raw(b"{}"),
        resource_changes=rendered.resource_changes or [],
        resource_drift=rendered.resource_drift or [],
        output_changes=rendered.output_changes or {},
    )


def split(data: bytes) -> list[bytes]:
    """Terragrunt's `run --all show -json` prints one plan a line."""
    data = _as_utf8(data)
    end = data.find(b"\n")
    if end < 0 or not data.startswith(_PLAN_START) or not data[end : end + 64].lstrip().startswith(_PLAN_START):
        return [data]
    return [line for line in data.splitlines() if line.strip()]


def whole_configuration(plan: Plan) -> Any:
    """Modules make it deeper than any value, so it must not be walked recursively."""
    try:
        return _values.decode(plan.configuration)
    except msgspec.DecodeError:
        raise _unreadable() from None


def configuration_text(plan: Plan) -> str:
    """With its escapes undone, so that its words are those of the code."""
    text = bytes(plan.configuration)
    return (encode(whole_configuration(plan)) if b"\\u" in text else text).decode()


def _unreadable() -> PlanpostError:
    return PlanpostError(f"The plan holds a value that cannot be read; write it again with {_SHOW}.")


def too_large(source: str) -> PlanpostError:
    return PlanpostError(f"{source} is larger than {MAX_BYTES >> 30} GiB, which is the limit for one plan.")


def _as_utf8(data: bytes) -> bytes:
    """PowerShell's `>` writes UTF-16, and Windows editors add a byte order mark."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def decode(raw: Raw | bytes | str) -> Any:
    """The value, shallow enough to be walked recursively."""
    try:
        value = _values.decode(raw)
    except RecursionError:
        raise PlanpostError(f"The plan {_TOO_DEEP}.") from None
    except msgspec.DecodeError:
        raise _unreadable() from None
    if len(raw) > 2 * MAX_DEPTH and _too_deep(raw, value):
        raise PlanpostError(f"The plan {_TOO_DEEP}.")
    return value


def _too_deep(raw: Raw | bytes | str, value: Any) -> bool:
    text = raw.encode() if isinstance(raw, str) else bytes(raw)
    if text.count(b"{") + text.count(b"[") <= MAX_DEPTH:
        return False
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        children = (each.values() if isinstance(each, dict) else each for each in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
    return bool(level)


def _diagnose(data: bytes, error: Exception | None) -> str:
    """What the file is instead. Its contents are never quoted: they may be secret."""
    start = data[:4096].lstrip()
    version = re.search(rb'"format_version"\s*:\s*"(\d{1,4})\.(\d{1,4})"', start)
    if not start:
        return f"is empty; write it with {_SHOW}"
    if start.startswith(b"PK"):
        return f"is a binary plan; give the output of {_SHOW}"
    if re.match(rb'\{\s*"@(level|message|module)"', start) or re.match(rb'\{[^\n]*"@level"\s*:', start):
        return f"is the event stream of `plan -json`, which has no attribute values; {_PLAN_AND_SHOW}"
    if start.startswith(b"[command]"):
        return "was written through setup-terraform's wrapper; set `terraform_wrapper: false` and write it again"
    if not start.startswith((b"{", b"[")):
        return f"is not JSON; give the output of {_SHOW} and nothing else"
    if version and int(version[1]) > 1:
        found = f"{int(version[1])}.{int(version[2])}"
        return f"has plan format version {found}, and this Planpost reads 1.x; run `pip install --upgrade planpost`"
    return _diagnose_json(data, error, versioned=version is not None)


def _diagnose_json(data: bytes, error: Exception | None, *, versioned: bool) -> str:
    if isinstance(error, msgspec.ValidationError) and versioned:
        return f"is not a valid plan ({error}); write it again with {_SHOW}"
    if error is not None and not isinstance(error, msgspec.ValidationError):
        if "truncated" in str(error):
            return f"is truncated: its JSON stops before the end; write it again with {_SHOW}"
        cause = "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error).rpartition("malformed: ")[2]
        return f"is not valid JSON ({cause}); write it again with {_SHOW}"
    keys = set() if error else set(msgspec.json.decode(data, type=dict[str, Raw]))
    if keys & {"lineage", "serial"} or (
        versioned and keys <= {"format_version", "terraform_version", "values", "checks"}
    ):
        return f"is a state, not a plan; {_PLAN_AND_SHOW}"
    return f"is JSON but not a plan; {_PLAN_AND_SHOW}"
