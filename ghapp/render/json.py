"""A report for programs. Every command gives the same shape."""

from operator import attrgetter
from typing import Any

from msgspec import json, structs

from ghapp.model.changes import Changes, ResourceChange
from ghapp.model.notice import Notice
from ghapp.model.report import ComponentReport, Report
from ghapp.render.totals import headline


def render(report: Report) -> str:
    document = {
        "headline": headline(report),
        "commit": report.commit,
        "components": [_component(component) for component in report.components],
        "alerts": [_notice(each) for each in report.alerts],
        "next_steps": [_notice(each) for each in report.next_steps],
        "url": report.url,
    }
    return json.encode(document).decode() + "\n"


def _component(component: ComponentReport) -> dict[str, Any]:
    changes = component.changes or Changes()
    counts = changes.counts
    return {
        "name": component.name,
        "path": component.path,
        "status": component.status,
        "new": component.new and not (component.destroy or component.deleted),
        "no_state": component.new,
        "no_changes": changes.no_changes or (component.changes is None and component.status == "unchanged"),
        "add": counts.add,
        "change": counts.change,
        "destroy": counts.destroy,
        "import": counts.imports,
        "forget": counts.forget,
        "resources": _resources(changes.resources),
        "protected": sorted(each.address for each in component.protected),
        "error": _error(component),
        "partial": changes.partial,
        "incomplete": changes.incomplete,
        "omitted": changes.omitted,
        "undetailed": changes.undetailed,
        "outputs": [structs.replace(output, mark="", caller_marks=()) for output in changes.outputs],
        "drift": _resources(changes.drift),
        "failed_checks": changes.failed_checks,
        "reads": [each.address for each in changes.unlisted if each.kind == "read"],
        "invocations": [each.address for each in changes.unlisted if each.kind == "invoke"],
        "protections": [structs.replace(each, fingerprint="") for each in component.protected],
        "destroy_plan": component.destroy,
        "notices": [_notice(each) for each in component.notices],
        **{name: getattr(component, name) for name in _AS_THEY_ARE},
    }


_AS_THEY_ARE = (
    "reasons",
    "deleted",
    "replace",
    "targets",
    "refreshed",
    "assumes",
    "holds_states",
    "unprotected",
    "excesses",
    "diagnostics",
    "downstream",
    "difference",
    "progress",
    "digest",
    "toolchain",
    "upgrades",
    "age",
    "timings",
    "relay",
)


def _resources(resources: tuple[ResourceChange, ...]) -> list[ResourceChange]:
    unmarked = [
        structs.replace(each, mark="", attribute_marks=(), caller_marks=()) if each.mark else each for each in resources
    ]
    return sorted(unmarked, key=attrgetter("address"))


def _notice(notice: Notice) -> dict[str, str]:
    from ghapp.render import notices  # a report without notices needs no templates

    return {"code": notice.code, "text": notices.text(notice)}


def _error(component: ComponentReport) -> str | None:
    if component.status != "failed":
        return None
    messages = [
        (f"{each.file}:{each.line}: " if each.file and each.line else "")
        + f"{each.summary}: {each.detail}".rstrip(": ")
        for each in component.diagnostics
        if each.severity == "error"
    ] or [_notice(each)["text"] for each in component.notices]
    partial = component.changes and component.changes.partial
    return "\n".join(messages) or ("Planning stopped at an error, so the plan is partial." if partial else "Failed.")
