"""The default branch's own round: plan what is due, heal what may be healed, and keep one issue."""

import time
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ghapp.execute.drift import explain
from ghapp.execute.planning import plan_all
from ghapp.execute.reconcile import after_plan, reconcile
from ghapp.github.repository import Repository
from ghapp.model.components import Affected
from ghapp.model.notice import notice
from ghapp.model.report import COMMENT_BYTES, ComponentReport, Report
from ghapp.model.settings import seconds
from ghapp.pulls import code as codes
from ghapp.pulls import healing
from ghapp.pulls.bench import Bench
from ghapp.pulls.desk import Desk
from ghapp.pulls.record import BRANCH, Node, Record, Slot, Standing
from ghapp.pulls.scope import Item, scope
from ghapp.render import markdown, notices
from ghapp.repo.discovery.survey import Survey
from ghapp.repo.git.repository import Git

MARKER = "<!-- planpost:drift -->"
LOOK_AGAIN_SECONDS = 600  # at a component that had to be skipped


@dataclass(frozen=True)
class DriftPass:
    report: Report
    due: float | None = None  # when the next is; None when drift is off
    wants_apply: bool = False  # a heal was left for a desk that may apply


def find_issue(hub: Repository, login: str) -> dict[str, Any] | None:
    issues = hub.api.pages(f"{hub.path}/issues", creator=login, state="all")
    return next(
        (each for each in issues if "pull_request" not in each and (each["body"] or "").startswith(MARKER)), None
    )


def check_drift(desk: Desk, force: bool = False) -> DriftPass:
    """`force` plans every component now, whatever planpost.yml schedules."""
    branch = desk.hub.default_branch()
    git = codes.fetch(desk, codes.branch_refspec(branch))
    rules = codes.read_rules(git, codes.branch_tip(git, branch))
    record = desk.keeper.load(BRANCH)
    record.base, record.heads = branch, [rules.commit]
    healing.recover(desk, record)
    if rules.survey is None:
        if record.standings or force:
            problem = notice("pulls.unreadable", error=rules.problem)
            _keep_issue(desk, record, Report(commit=rules.commit, alerts=(problem,)))
        desk.keeper.save(record)
        return DriftPass(Report(commit=rules.commit))
    record.components = tuple(
        Node(each.name, each.path, each.state, each.depends_on) for each in rules.survey.components
    )
    if not (rules.config.drift or force):
        watched, record.standings, record.slots = bool(record.standings), {}, {}
        if watched:
            _keep_issue(desk, record, Report(commit=rules.commit))
        desk.keeper.save(record)
        return DriftPass(Report(commit=rules.commit))
    every = seconds(rules.config.drift.every) if rules.config.drift else 86400
    return _Round(desk, _whole_branch(git, branch, rules, rules.survey), record, every).run(force)


def _whole_branch(git: Git, branch: str, rules: codes.Rules, survey: Survey) -> codes.Code:
    return codes.Code(
        git=git,
        commit=rules.commit,
        branch_commit=rules.commit,
        tip=rules.commit,
        head=survey,
        base_commit=rules.commit,
        base=survey,
        diff="",
        affected=tuple(Affected(component=each, reasons=(), before=each) for each in survey.components),
        rules=rules,
        not_applied=rules.why_not_applied(branch, branch),
    )


class _Round:
    def __init__(self, desk: Desk, code: codes.Code, record: Record, every: int) -> None:
        self._desk, self._code, self._record, self._every = desk, code, record, every

    def run(self, force: bool) -> DriftPass:
        desk, record = self._desk, self._record
        items = self._arrange()
        due = [item for item in items if force or self._judge(item).state == "plan needed"]
        busy = self._being_merged(due) | {item.name for item in items if item.holder is not None}
        planned = self._plan([item for item in due if item.name not in busy])
        may_heal = self._code.not_applied is None and desk.cannot_apply is None
        sick = [item for item in planned if may_heal and healing.is_healable(item, record)]
        if sick and desk.may_apply:
            healing.heal(desk, self._code, record, sick)
            items = self._arrange()
            healing.note_results(record, [item for item in items if item.name in {each.name for each in sick}])
        for item in items:
            standing = self._judge(item)
            if item.name in busy:
                standing.reason = "It is skipped until a pull request has finished with it."
        report = self._report(items, busy)
        desk.keeper.save(record)
        _keep_issue(desk, record, report)
        later = (time.time() + LOOK_AGAIN_SECONDS if item.name in busy else self._due(item) for item in items)
        return DriftPass(report, min(later, default=time.time() + self._every), bool(sick) and not desk.may_apply)

    def _arrange(self) -> list[Item]:
        record = self._record
        items = scope(self._desk, self._code, record)
        record.standings = {item.name: record.standings.get(item.name) or Standing() for item in items}
        record.slots = {item.name: record.slots.get(item.name) or _unplanned(item) for item in items}
        for item in items:
            record.slots[item.name].state = item.component.state
        return items

    def _judge(self, item: Item) -> Standing:
        standing = self._record.standings[item.name]
        verdict = reconcile(
            standing.history, item.key(self._record.slots[item.name]), every=self._every, now=time.time()
        )
        standing.state, standing.reason = verdict.state, verdict.reason
        return standing

    def _due(self, item: Item) -> float:
        history = self._record.standings[item.name].history
        return history.planned_at + min(history.retry_pause or self._every, self._every)

    def _being_merged(self, items: list[Item]) -> set[str]:
        """Code that a merge is about to apply is not drift. The push can reach us before the merge does."""
        states = {item.component.state for item in items}
        pending = [other for other in self._desk.keeper.neighbours(BRANCH, states) if other.merge_pending]
        still_open = self._desk.hub.open_heads() if pending else {}
        claimed = {state for other in pending if other.number not in still_open for state in other.live_states}
        return {item.name for item in items if item.component.state in claimed}

    def _plan(self, items: list[Item]) -> list[Item]:
        if not items:
            return []
        with Bench(self._desk, self._code, BRANCH, "plan") as bench:
            reports = plan_all([bench.target(item) for item in items], bench.run(lambda report: None))
        for item, report in zip(items, reports, strict=True):
            slot, standing = self._record.slots[item.name], self._record.standings[item.name]
            slot.report, slot.planned_at, slot.head, slot.refusal = report, time.time(), self._code.commit, None
            standing.history = after_plan(standing.history, item.key(slot), report.status, time.time())
            finding = explain(report, item.component.fingerprint, item.applied_code)
            standing.cause = finding.notice if finding else None
            self._desk.journal.result(report)
        return items

    def _report(self, items: list[Item], busy: set[str]) -> Report:
        record, found = self._record, []
        for item in items:
            slot, standing = record.slots[item.name], record.standings[item.name]
            if item.name not in busy and not slot.finished and standing.history.planned:
                said = [each for each in (standing.cause, slot.refusal) if each]
                found.append(replace(slot.report, notices=(*said, *slot.report.notices)))
        stuck = [hold.name for hold in record.holds.values()]
        return Report(
            components=tuple(found),
            commit=self._code.commit,
            alerts=(notice("pulls.heal_interrupted", names=stuck),) if stuck else (),
            next_steps=(notice("pulls.drift_steps", branch=record.base),) if found else (),
            url=self._desk.journal.url(BRANCH),
        )


def _unplanned(item: Item) -> Slot:
    report = ComponentReport(name=item.name, path=item.component.path, status="skipped")
    return Slot(state=item.component.state, report=report)


def _keep_issue(desk: Desk, record: Record, report: Report) -> None:
    hub, issue = desk.hub, find_issue(desk.hub, desk.login)
    enclosure = desk.keeper.enclosure(record)
    if report.components or report.alerts:
        text = markdown.render(report, COMMENT_BYTES - len(MARKER) - len(enclosure))
        wanted = {"state": "open", "body": f"{MARKER}\n{text}{enclosure}".strip()}
    else:
        wanted = {
            "state": "closed",
            "body": f"{MARKER}\n{notices.markdown(notice('pulls.no_drift'))}\n{enclosure}".strip(),
        }
    if issue is None and wanted["state"] == "open":
        hub.api.send("POST", f"{hub.path}/issues", {"title": f"Drift on {record.base}", "body": wanted["body"]})
    elif issue and any(issue[key] != value for key, value in wanted.items()):
        hub.api.send("PATCH", f"{hub.path}/issues/{issue['number']}", wanted)
