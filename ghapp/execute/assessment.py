"""One component's plan, from the engine's run to the report that people are shown."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain

from msgspec.structs import replace

from ghapp.engine import events
from ghapp.engine.drivers.driver import Excluded
from ghapp.engine.files import read_regular
from ghapp.engine.session import PlanRun, Session
from ghapp.execute import lfs, protections
from ghapp.execute.attempt import Attempt
from ghapp.execute.earlier import leaves_state_behind
from ghapp.execute.hooks import run_hooks
from ghapp.execute.lacks import lacks, unknowns_in_the_way
from ghapp.execute.location import disposable_state, real_state
from ghapp.execute.state.backups import Backups
from ghapp.execute.state.snapshot import Snapshot
from ghapp.execute.target import Target
from ghapp.lifecycle.pull import Intent
from ghapp.lifecycle.states import Lack
from ghapp.model.changes import Changes
from ghapp.model.components import STATE_STORES
from ghapp.model.notice import Notice, notice
from ghapp.model.outputs import Reading
from ghapp.model.report import ComponentReport
from ghapp.plan.addresses import is_within
from ghapp.plan.changes import DETAILED, summarise
from ghapp.plan.comparison.digest import Digester
from ghapp.plan.comparison.refinement import Comparable
from ghapp.plan.document import Plan, decode, load
from ghapp.plan.planned_outputs import assuming, planned_outputs
from ghapp.policy.protection import excesses, protected, unprotected
from ghapp.repo.git.tree import TERRAGRUNT_CACHE
from ghapp.repo.hcl.facts import configuration_files


@dataclass(frozen=True)
class Assessment:
    report: ComponentReport
    run: PlanRun | None = None
    comparable: Comparable | None = None
    lacks: tuple[Lack, ...] = ()  # what a failed plan missed in other states, when that is all that went wrong


MOST_TERMS = 5_000  # a larger plan is bound by its digest alone, unless it rests on planned outputs


def compared(found: Assessment, earlier: ComponentReport | None, own_failure: bool = False) -> Assessment:
    """With a note if it refines the `earlier` plan."""
    report, terms = found.report, earlier.changes.terms if earlier and earlier.changes else None
    if not (earlier and earlier.digest and report.digest and found.comparable):
        return found
    refines = report.digest == earlier.digest or (terms is not None and found.comparable.refines(terms, own_failure))
    return dataclasses.replace(found, report=replace(report, refines=earlier.digest)) if refines else found


def assess_with_hooks(attempt: Attempt, session: Session) -> Assessment:
    before = run_hooks(attempt, session, "before_plan")
    if before.ending == "failed":
        return Assessment(attempt.report("failed", notices=before.notices))
    found = assess(attempt, session)
    report = found.report
    if report.status == "failed" or not (found.run and found.run.json):
        return found
    after = run_hooks(attempt, session, "after_plan", found.run.json, changed=report.status == "changes")
    report = replace(report, notices=(*report.notices, *after.notices))
    if after.ending == "failed":
        report = replace(report, status="failed", digest=None)
    return Assessment(report, found.run, found.comparable)


def assess(attempt: Attempt, session: Session) -> Assessment:
    try:
        run = _plan(attempt, session)
    except Excluded:
        idle = Changes(no_changes=True)
        return Assessment(attempt.report("unchanged", changes=idle, notices=(notice("stack.excluded"),)))
    if run.ok and run.json:
        return _whole(attempt, session, run, _loaded(attempt, run.json))
    errors = events.errors(run.diagnostics)
    if awaited := unknowns_in_the_way(attempt.target, errors):
        return Assessment(attempt.report("waiting", notices=(notice("stack.waiting_for_values", upstream=awaited),)))
    missing = lacks(errors)
    is_stopped = (missing and "plan" in run.timings) or session.prevents_destroy
    if is_stopped and attempt.target.destroying and session.pull_state() is None:
        return Assessment(attempt.report("unchanged", new=True, changes=Changes(no_changes=True)))
    shown = run
    if any("prevent_destroy" in error["detail"] for error in errors):
        # The engine stops at the first protected resource on each path, and so hides those beyond it.
        unblocked = _plan(attempt, session, unprotect=True)
        shown = unblocked if unblocked.ok else run
    report = attempt.report("failed", relay=run.relay, toolchain=session.toolchain())
    if shown.json:
        plan = _loaded(attempt, shown.json)
        report = _described(attempt, session, report, plan, None)
    elif "plan" in run.timings and not run.timed_out:
        attempt.learn_stored_state(session)
    return Assessment(replace(report, diagnostics=attempt.diagnostics(run.diagnostics)), lacks=missing)


def _loaded(attempt: Attempt, document: bytes) -> Plan:
    return assuming(load(document, "The plan"), attempt.target.assumptions)


def _plan(attempt: Attempt, session: Session, *, unprotect: bool = False) -> PlanRun:
    target, intent = attempt.target, attempt.target.intent
    with attempt.span.child("plan") as span, attempt.watching(span):
        run = session.plan(
            target.destroying, intent.replace, attempt.run.relay, unprotect, intent.targets, intent.refresh
        )
        span.describe({f"planpost.seconds.{phase}": taken for phase, taken in run.timings.items()})
        if not run.ok:
            span.fail("The plan failed")
    for phase, taken in run.timings.items():
        attempt.timings[phase] = attempt.timings.get(phase, 0) + taken
    return run


def _whole(attempt: Attempt, session: Session, run: PlanRun, plan: Plan) -> Assessment:
    target = attempt.target
    report = attempt.report("changes", new=not plan.has_state, relay=run.relay, toolchain=session.toolchain())
    if misplaced := _misplaced_state(attempt, session, report.new):
        return Assessment(replace(report, status="failed", new=False, notices=(misplaced,)))
    lfs.refuse_pointers(plan)
    digester = _digester(attempt, session, plan)
    report = _described(attempt, session, report, plan, digester)
    assert report.changes
    idle = report.changes.no_changes
    comparable, holds_states = Comparable(digester), _states_held(target, plan)
    bound = not idle and (target.assumptions or len(report.changes.resources) <= MOST_TERMS)
    homeless = attempt.run.disposable_checkout and target.name in holds_states
    warning = notice("stack.holds_own_state", name=target.name) if homeless else None
    warning = warning or (None if idle else disposable_state(target, attempt.run, session))
    report = replace(
        report,
        status="unchanged" if idle else "changes",
        changes=replace(report.changes, terms=comparable.terms() if bound else None),
        holds_states=holds_states,
        location=real_state(target, session),
        planned_outputs=planned_outputs(plan, attempt.redactor.is_marked) if target.readers else {},
        new=report.new or (idle and target.destroying),
        diagnostics=attempt.diagnostics(run.diagnostics),
        notices=(*report.notices, *_asked_in_vain(target.intent, plan), *([warning] if warning else ())),
        obstacle=warning,
        digest=digester.digest(),
    )
    if attempt.run.on_unabridged:
        everything = summarise(plan, attempt.redactor, digester, detailed=None, laid_out=DETAILED)
        attempt.run.on_unabridged(replace(report, changes=everything))
    return Assessment(report, run, comparable)


def _asked_in_vain(intent: Intent, plan: Plan) -> Iterator[Notice]:
    """The engine passes over these in silence."""
    changes = plan.resource_changes
    asked = {
        "target": (
            intent.targets,
            chain((each.address for each in changes), (each.address for each in plan.state_resources())),
        ),
        "forget": (intent.forgets, (each.address for each in changes if "forget" in each.change.actions)),
        "import": (dict(intent.imports), (each.address for each in changes if each.change.importing)),
    }
    for verb, (wanted, found) in asked.items():
        addresses = list(found) if wanted else []
        if missed := [place for place in wanted if not any(is_within(each, place) for each in addresses)]:
            yield notice("plan.asked_in_vain", verb=verb, addresses=missed)


def _states_held(target: Target, plan: Plan) -> tuple[str, ...]:
    attributes = dict(each for settings in STATE_STORES.values() for each in settings.values())
    doomed = (each for each in plan.resource_changes if each.type in attributes and "delete" in each.change.actions)
    stores = (
        {f"{each.type} {decode(each.change.before).get(attributes[each.type])}" for each in doomed}
        if target.destroying
        else set()
    )
    own = [target.name] if stores.intersection(target.component.backend.stores) else []
    return tuple(sorted({*own, *(name for store in stores for name in target.stores.get(store, ()))}))


def _misplaced_state(attempt: Attempt, session: Session, new: bool) -> Notice | None:
    target = attempt.target
    if new:
        return notice("stack.backend_changed", name=target.name) if leaves_state_behind(attempt) else None
    backups = Backups(session.root)
    content = session.pull_state() if backups.receipts() else None
    receipts = backups.receipts(Snapshot.of(content)) if content else []
    return notice("stack.stale_state", name=target.name, receipt=receipts[0].name) if receipts else None


def _described(
    attempt: Attempt, session: Session, report: ComponentReport, plan: Plan, digester: Digester | None
) -> ComponentReport:
    target = attempt.target
    with attempt.phase("summary"):
        attempt.learn(plan, session)
        changes = summarise(plan, attempt.redactor, digester, laid_out=DETAILED if attempt.run.layout else 0)
    downloaded, whole = protections.downloaded(attempt, session, changes)
    in_code = (*target.protections, *downloaded)
    # What could not be checked counts as protected.
    patterns = (*target.guards.protect, *([] if whole else ["*" if target.component.unit else "module.*"]))
    changes_outputs = not (changes.partial or target.intent.destroy)
    earlier = _readers_affected(target.earlier_readers, changes) if changes_outputs else ()
    return replace(
        report,
        changes=changes,
        upgrades=target.upgrades(),
        protected=protected(
            changes, (*target.remembered, *in_code), patterns, attempt.redactor.whole, target.destroying
        ),
        unprotected=unprotected(in_code, changes, target.destroying),
        module_protections=downloaded,
        excesses=excesses(changes, target.guards.limits),
        downstream=_readers_affected(target.readers, changes) if changes_outputs else (),
        notices=(
            *(() if whole else [notice("stack.base_modules_unread")]),
            *([notice("stack.read_earlier", names=list(earlier))] if earlier else ()),
        ),
    )


def _readers_affected(readers: Mapping[str, Sequence[Reading]], changes: Changes) -> tuple[str, ...]:
    return tuple(
        name
        for name, readings in readers.items()
        if any(reading.uses(output.name) for reading in readings for output in changes.outputs)
    )


def _digester(attempt: Attempt, session: Session, plan: Plan) -> Digester:
    target = attempt.target
    root = session.modules()[""]
    names = configuration_files((file.name for file in root.iterdir()), session.toolchain().engine)
    code = b"\n".join(read_regular(root / name, follow=True) or b"" for name in names).decode(errors="replace")
    given = [value for name, value in target.environment.items() if name.startswith("TF_VAR_")]
    checkout = str(target.checkout.resolve())
    volatile, readings = target.guards.volatile, target.component.readings
    copy = next((str(each) for each in (root, *root.parents) if each.parent.parent.name == TERRAGRUNT_CACHE), "")
    return Digester(plan, attempt.run.digest_key, checkout, volatile, code, given, datetime.now(UTC), readings, copy)
