"""What the comment and the checks should say, derived from the record. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Annotation, Check, Review
from ghapp.model.report import ComponentReport, Report
from ghapp.policy.approval import approvers, latest, objectors
from ghapp.pulls.record import Record, Slot
from ghapp.pulls.scope import Item
from ghapp.render import markdown, notices

PLAN_CHECK = "planpost/plan"
APPLY_CHECK = "planpost/apply"
CHECK_SUMMARY_BYTES = 20_000


@dataclass
class Outlook:
    """What this job has learnt, beyond the record."""

    items: dict[str, Item] = field(default_factory=dict)
    live: dict[str, ComponentReport] = field(default_factory=dict)  # being planned or applied at this moment
    obstacle: Notice | None = None  # why nothing could be planned
    not_applied: Notice | None = None  # why this pull request is only planned
    behind: list[int] = field(default_factory=list)  # earlier merges that must be applied first
    verdicts: tuple[Review, ...] = ()
    url: str | None = None


def shown_digest(slot: Slot, name: str, record: Record, outlook: Outlook) -> str | None:
    """The plan that an approval given now would cover. A deleted root's needs `/destroy` first."""
    if outlook.obstacle or name in outlook.live or (slot.report.deleted and not slot.destroy) or slot.finished:
        return None
    return slot.report.digest if slot.head == record.head else None


def report(record: Record, outlook: Outlook) -> Report:
    return Report(
        components=() if outlook.obstacle else _components(record, outlook),
        commit=record.head,
        alerts=tuple(_alerts(record, outlook)),
        next_steps=() if outlook.live or outlook.obstacle else tuple(_next_steps(record, outlook)),
        url=outlook.url,
    )


def stored_report(record: Record) -> Report:
    """What the comment last said. A record keeps an earlier head's plans while this one cannot be planned."""
    current = {*record.live, *(name for name, slot in record.slots.items() if slot.final or slot.head == record.head)}
    components = tuple(each for each in _components(record, Outlook(live=record.live)) if each.name in current)
    return Report(components=components, commit=record.head, alerts=record.alerts, next_steps=record.next_steps)


def _components(record: Record, outlook: Outlook) -> tuple[ComponentReport, ...]:
    return tuple(
        outlook.live.get(name) or _component(name, slot, record, outlook) for name, slot in record.slots.items()
    )


def _component(name: str, slot: Slot, record: Record, outlook: Outlook) -> ComponentReport:
    if record.phase == "closed" and slot.report.status == "planning":
        return replace(slot.report, status="skipped")
    extra = [slot.receipt] if slot.receipt else []
    if slot.refusal:
        extra.append(notice("pulls.refused", why=notices.markdown(slot.refusal)))
    item = outlook.items.get(name)
    if item and not slot.final:
        if item.holder is not None and not (slot.refusal and slot.refusal.code == "gates.held"):
            extra.append(notice("gates.held", number=item.holder))
        if item.unapplied and not slot.finished:
            extra.append(notice("pulls.includes_unapplied", numbers=list(item.unapplied)))
    for each in slot.report.notices:
        if each.code == "stack.state_locked":
            extra.append(notice("pulls.unlock_state", name=name, lock_id=each.facts["lock_id"]))
    return replace(slot.report, notices=(*slot.report.notices, *extra))


def _alerts(record: Record, outlook: Outlook) -> Iterator[Notice]:
    if outlook.obstacle:
        yield outlook.obstacle
    if interrupted := [hold.name for hold in record.holds.values() if hold.stage == "interrupted"]:
        yield notice("pulls.interrupted", names=interrupted)
    if record.phase == "closed" and record.holds:
        yield notice("pulls.closed_with_holds", names=[hold.name for hold in record.holds.values()], branch=record.base)


def _next_steps(record: Record, outlook: Outlook) -> Iterator[Notice]:
    if record.phase == "closed":
        yield notice("pulls.closed")
        return
    # An interrupted apply has its remedy in the alert.
    slots = {name: slot for name, slot in record.slots.items() if not record.is_interrupted(slot.state)}
    pending = {name: slot for name, slot in slots.items() if not slot.finished}
    if unplanned := [
        name for name, slot in pending.items() if slot.report.status == "failed" and not slot.report.digest
    ]:
        yield notice("pulls.plan_again", names=unplanned, merged=record.phase == "merged")
    if outlook.not_applied:
        yield from [outlook.not_applied] if pending else []
    elif outlook.behind:
        yield notice("pulls.behind", numbers=outlook.behind)
    elif pending:
        yield from _steps_to_apply(record, outlook, pending)
    elif record.holds and record.phase == "open" and len(slots) == len(record.slots):
        yield notice("pulls.merge_to_release")


def _steps_to_apply(record: Record, outlook: Outlook, pending: dict[str, Slot]) -> Iterator[Notice]:
    merged = record.phase == "merged"
    for name, slot in pending.items():
        if slot.report.deleted and not slot.destroy and slot.report.digest:
            yield notice("gates.destroy_not_asked", name=name)
    ready = {name: slot for name, slot in pending.items() if shown_digest(slot, name, record, outlook)}
    if not ready:
        return
    guards = {name: outlook.items[name].guards for name in ready}
    approved = {
        name: approvers(latest((*outlook.verdicts, *slot.signoffs)), slot.showings, slot.report.digest, record.diff)
        for name, slot in ready.items()
    }
    missing = max(guards[name].approvals - len(approved[name]) for name in ready)
    if users := objectors(outlook.verdicts):
        yield notice("gates.changes_requested", users=users, merged=merged)
    if missing > 0:
        yield notice("pulls.needs_approval", missing=missing, merged=merged)
    elif users := sorted({user for group in approved.values() for user in group}):
        yield notice("pulls.approved", users=users)
    allow = list(dict.fromkeys(each.address for slot in ready.values() for each in slot.report.protected))
    over_limit = any(slot.report.excesses for slot in ready.values())
    by_hand = merged or allow or over_limit or any(slot.destroy for slot in ready.values())
    yield notice(
        "pulls.how_to_apply",
        on_merge=not by_hand and all(each.on_merge for each in guards.values()),
        by_comment=merged or all(each.by_comment for each in guards.values()),
        allow=allow,
        over_limit=over_limit,
        teams=sorted({team for each in guards.values() for group in each.teams for team in group}),
    )


def checks(record: Record, outlook: Outlook, whole: Report) -> Iterator[Check]:
    if record.phase == "closed":
        for name, posted in record.checks.items():
            if posted.open_run:
                yield Check(name=name, conclusion="cancelled", title="Closed", summary="The pull request was closed.")
        return
    yield plan_check(whole, outlook.obstacle)
    if outlook.not_applied is None and (check := _apply_check(record, outlook, whole)):
        yield check


def plan_check(whole: Report, obstacle: Notice | None = None) -> Check:
    if obstacle:
        return Check(name=PLAN_CHECK, conclusion="failure", title="Not planned", summary=notices.markdown(obstacle))
    if not whole.components:
        summary = "This change touches nothing that a component reads."
        return Check(name=PLAN_CHECK, conclusion="success", title="No component is affected", summary=summary)
    if any(component.status == "planning" for component in whole.components):
        return _running(PLAN_CHECK, "Planning", whole)
    # A failed apply had a good plan; that failure belongs to the other check.
    failed = any(each.status == "failed" and not _apply_failed(each) for each in whole.components)
    return _ended(PLAN_CHECK, not failed, whole)


def _apply_check(record: Record, outlook: Outlook, whole: Report) -> Check | None:
    if record.request and outlook.live:
        return _running(APPLY_CHECK, "Applying", whole)
    posted = record.checks.get(APPLY_CHECK)
    if not outlook.obstacle and not outlook.live and all(slot.finished for slot in record.slots.values()):
        if any(slot.receipt for slot in record.slots.values()):
            return _ended(APPLY_CHECK, True, whole)
        return Check(name=APPLY_CHECK, conclusion="success", title="Nothing to apply", summary="Nothing would change.")
    if any(map(_apply_failed, whole.components)):
        return _ended(APPLY_CHECK, False, whole)
    # Until something is tried, a missing check is as good as a pending one, and keeps the pull request tidy.
    if record.merge_taken or (posted and posted.head == record.head):
        summary = "The comment on the pull request says what is left, and what to do."
        return Check(
            name=APPLY_CHECK, conclusion="action_required", title="Not applied", summary=summary, url=whole.url
        )
    return None


def _apply_failed(component: ComponentReport) -> bool:
    return component.status == "failed" and bool(component.progress or component.digest)


def _running(name: str, title: str, whole: Report) -> Check:
    summary = "Results appear in the comment as they finish."
    return Check(name=name, conclusion=None, title=title, summary=summary, url=whole.url)


def _ended(name: str, good: bool, whole: Report) -> Check:
    return Check(
        name=name,
        conclusion="success" if good else "failure",
        title=markdown.headline(whole),
        summary=markdown.render(replace(whole, next_steps=()), CHECK_SUMMARY_BYTES),
        annotations=() if good else tuple(dict.fromkeys(annotations(whole))),
        url=whole.url,
    )


def annotations(whole: Report) -> Iterator[Annotation]:
    for component in whole.components:
        for diagnostic in component.diagnostics:
            if diagnostic.severity == "error" and diagnostic.file and diagnostic.line:
                yield Annotation(
                    path=diagnostic.file,
                    start_line=diagnostic.line,
                    end_line=diagnostic.end_line or diagnostic.line,
                    annotation_level="failure",
                    title=diagnostic.summary[:255],
                    message=(diagnostic.detail or diagnostic.summary)[:10_000],
                )
