"""One component's plan, from the engine's run to the report that people are shown."""

from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from ghapp.engine import events
from ghapp.engine.files import read_regular
from ghapp.engine.session import PlanRun, Session
from ghapp.execute import protections
from ghapp.execute.attempt import Attempt
from ghapp.execute.earlier import leaves_state_behind, local_state_file
from ghapp.execute.hooks import run_hooks
from ghapp.execute.lacks import lacks
from ghapp.execute.state.backups import Backups
from ghapp.execute.state.snapshot import Snapshot
from ghapp.execute.target import Run, Target
from ghapp.lifecycle.states import Lack
from ghapp.model.changes import Changes
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport
from ghapp.plan.changes import DETAILED, summarise
from ghapp.plan.comparison.digest import Digester
from ghapp.plan.document import Plan, load
from ghapp.policy.protection import excesses, protected, unprotected
from ghapp.repo.hcl.facts import configuration_files


@dataclass(frozen=True)
class Assessment:
    report: ComponentReport
    run: PlanRun | None = None
    plan: Plan | None = None
    lacks: tuple[Lack, ...] = ()  # what a failed plan missed in other states, when that is all that went wrong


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
    return Assessment(report, found.run, found.plan)


def assess(attempt: Attempt, session: Session) -> Assessment:
    run = _plan(attempt, session)
    if run.ok and run.json:
        return _whole(attempt, session, run, load(run.json, "The plan"))
    errors = events.errors(run.diagnostics)
    missing = lacks(errors)
    if missing and attempt.target.destroying and session.pull_state() is None:
        return Assessment(attempt.report("unchanged", new=True, changes=Changes(no_changes=True)))
    shown = run
    if any("prevent_destroy" in error["detail"] for error in errors):
        # The engine stops at the first protected resource on each path, and so hides those beyond it.
        unblocked = _plan(attempt, session, unprotect=True)
        shown = unblocked if unblocked.ok else run
    report = attempt.report("failed", relay=run.relay, toolchain=session.toolchain())
    if shown.json:
        plan = load(shown.json, "The plan")
        report = _described(attempt, session, report, plan, None)
    elif "plan" in run.timings and not run.timed_out:
        attempt.learn_stored_state(session)
    return Assessment(replace(report, diagnostics=attempt.diagnostics(run.diagnostics)), lacks=missing)


def _plan(attempt: Attempt, session: Session, *, unprotect: bool = False) -> PlanRun:
    target = attempt.target
    with attempt.span.child("plan") as span, attempt.watching(span):
        run = session.plan(target.destroying, target.replace, attempt.run.relay, unprotect)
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
    digester = _digester(attempt, session, plan)
    report = _described(attempt, session, report, plan, digester)
    assert report.changes
    idle = report.changes.no_changes
    warning = None if idle else disposable_state(target, attempt.run)
    report = replace(
        report,
        status="unchanged" if idle else "changes",
        new=report.new or (idle and target.destroying),
        diagnostics=attempt.diagnostics(run.diagnostics),
        notices=(*report.notices, *([warning] if warning else ())),
        obstacle=warning,
        digest=digester.digest(),
    )
    if attempt.run.on_unabridged:
        everything = summarise(plan, attempt.redactor, digester, detailed=None, laid_out=DETAILED)
        attempt.run.on_unabridged(replace(report, changes=everything))
    return Assessment(report, run, plan)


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
    patterns = (*target.guards.protect, *([] if whole else ["module.*"]))
    return replace(
        report,
        changes=changes,
        upgrades=target.upgrades(),
        protected=protected(changes, (*target.remembered, *in_code), patterns, attempt.redactor.whole),
        unprotected=unprotected(in_code, changes),
        module_protections=downloaded,
        excesses=excesses(changes, target.guards.limits),
        downstream=target.dependants if changes.outputs and not (changes.partial or target.destroy) else (),
        notices=() if whole else (notice("stack.base_modules_unread"),),
    )


def _digester(attempt: Attempt, session: Session, plan: Plan) -> Digester:
    target = attempt.target
    root = session.root
    names = configuration_files((file.name for file in root.iterdir()), session.toolchain().engine)
    code = b"\n".join(read_regular(root / name, follow=True) or b"" for name in names).decode(errors="replace")
    given = [value for name, value in target.environment.items() if name.startswith("TF_VAR_")]
    checkout = str(target.checkout.resolve())
    return Digester(plan, attempt.run.digest_key, checkout, target.guards.volatile, code, given, datetime.now(UTC))


def disposable_state(target: Target, run: Run) -> Notice | None:
    """Why an apply's state would be deleted with the run's own files."""
    if target.component.backend.type != "local":
        return None
    file = local_state_file(target.component, target.checkout)
    doomed = [run.scratch, target.checkout] if run.disposable_checkout else [run.scratch]
    lost = file is not None and any(file.is_relative_to(each.resolve()) for each in doomed)
    # A relative path that climbs out of a temporary checkout leads somewhere else in each run.
    wanders = run.disposable_checkout and not (file and (target.component.backend.local_path or "").startswith("/"))
    return notice("stack.disposable_state", deleted=target.deleted) if lost or wanders else None
