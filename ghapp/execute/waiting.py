"""Tells a plan that failed only because an upstream has yet to be applied from one that is wrong."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ghapp.engine.events import RawDiagnostic
from ghapp.execute.target import Target
from ghapp.model.changes import Action
from ghapp.model.notice import notice
from ghapp.model.report import ComponentReport
from ghapp.plan.addresses import ANY_KEY, block_of

_TRAVERSAL = re.compile(
    rf"(?P<reader>data\.(?:terraform_remote_state|tfe_outputs)\.[\w-]+)(?:{ANY_KEY.pattern})?\.\w+"
    r'(?:(?:\.|\[")(?P<output>[\w-]+))?'
)
_NO_ATTRIBUTE = re.compile(r'attribute named "([^"]+)"')


@dataclass(frozen=True)
class Lack:
    """Something that a plan did not find. It holds unredacted names, and is never shown."""

    reader: str | None  # the data source, if the error names it
    output: str | None = None  # None for the whole state
    within: bool = False  # the output is there, but lacks an element


def lacks(errors: Sequence[RawDiagnostic]) -> tuple[Lack, ...]:
    """One for each error, or none at all if any error is of another kind."""
    # OpenTofu adds this to whatever went wrong with the read.
    errors = [error for error in errors if not error["summary"].endswith(": Unable to read remote state")]
    found = [lack for error in errors if (lack := _lack(error))]
    return tuple(found) if len(found) == len(errors) else ()


def _lack(error: RawDiagnostic) -> Lack | None:
    address, summary = block_of(error.get("address") or ""), error["summary"]
    if summary == "Unable to find remote state":
        return Lack(address or None)
    if ".tfe_outputs." in address and "not found" in summary + error["detail"]:
        return Lack(address)
    if summary not in ("Unsupported attribute", "Invalid index"):
        return None
    values = (error.get("snippet") or {}).get("values") or ()
    use = next(filter(None, (_TRAVERSAL.match(value["traversal"]) for value in values)), None)
    reader = use["reader"] if use else None
    if use and use["output"]:
        return Lack(reader, use["output"], within=True)
    attribute = _NO_ATTRIBUTE.search(error["detail"])
    return Lack(reader, attribute[1]) if attribute else None


def settled(
    target: Target, report: ComponentReport, missing: Iterable[Lack], others: Mapping[str, ComponentReport]
) -> ComponentReport:
    """The report, as `waiting` if upstreams will supply all that is missing. `others` are this run's, by name."""
    suppliers = [_suppliers(target, lack, others) for lack in missing]
    if not suppliers or not all(suppliers):
        return report
    upstream = list(dict.fromkeys(name for names in suppliers for name in names))
    waiting = notice("stack.waiting", upstream=upstream)
    return replace(
        report, status="waiting", changes=None, protected=(), excesses=(), diagnostics=(), notices=(waiting,)
    )


def _suppliers(target: Target, lack: Lack, others: Mapping[str, ComponentReport]) -> list[str]:
    reads = target.component.reads
    # An expression names a data source without the module that it stands in.
    matched = [name for address, name in reads.items() if lack.reader and f".{address}".endswith(f".{lack.reader}")]
    if matched:
        return [name for name in matched if _will_supply(target, name, lack, others.get(name))]
    # With no data source to go by, as behind a local or a computed key, only an upstream of this run is evidence.
    possible = [name for name in target.component.depends_on if not lack.reader or name not in reads.values()]
    return [name for name in possible if name in others and _will_supply(target, name, lack, others[name])]


def _will_supply(target: Target, name: str, lack: Lack, report: ComponentReport | None) -> bool:
    if report and (report.destroy or report.status in ("unchanged", "applied")):
        return False
    if report and report.changes and not report.changes.partial:
        action: Action = "update" if lack.within else "create"
        planned = {output.name: output.action for output in report.changes.outputs}
        return report.new if lack.output is None else planned.get(lack.output) == action
    if lack.output is None:
        return True
    return not lack.within and name in target.upstreams and lack.output in target.upstreams[name].outputs
