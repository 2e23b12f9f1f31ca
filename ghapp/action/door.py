"""Runs the shared flow for one event."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event

from msgspec.structs import replace

from ghapp.action.job import Job
from ghapp.action.patience import persistently
from ghapp.model.components import Component
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.report import Report
from ghapp.pulls.desk import Access, Desk, Journal, Purpose
from ghapp.pulls.drift import check_drift
from ghapp.pulls.flow import Flow
from ghapp.pulls.merge_queue import check_merge_group
from ghapp.pulls.record import BRANCH
from ghapp.render import notices
from ghapp.store.comments.conversation import Conversation, Hub, SilentHub
from ghapp.store.comments.envelope import Envelopes
from ghapp.store.comments.keeper import BlankKeeper, BranchKeeper, CommentKeeper
from ghapp.store.comments.ledger import Ledger
from ghapp.store.sealing import derive_key

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    report: Report | None = None  # None when this job planned nothing
    wants_apply: bool = False
    error: str | None = None
    woken: frozenset[int] = field(default_factory=frozenset)
    behind: bool = False  # `woken` are earlier merges, which must be applied first


class LeftToApplyJob(Exception):
    """Apply jobs finish one another's merges, so once one may be at work on a merge, no plan job writes to it."""


class Unreviewed(Exception):
    """The apply job's credentials must not reach code that no gate has passed."""


class JobLog(Journal):
    def __init__(self, job: Job) -> None:
        self._job = job

    def url(self, number: int) -> str:
        return self._job.url

    def log(self, component: str, line: str) -> None:
        log.info("%s | %s", component, line)


class Door:
    def __init__(self, job: Job, stop: Event) -> None:
        self._job, self._stop = job, stop
        self._envelopes = Envelopes(job.secret, job.repository_id) if job.secret and not job.read_only else None
        self._ledger: Ledger | None = None

    def pull(self, number: int) -> Result:
        result = self._in_order(number, {number})
        if not self._job.applies or result.error:
            return result
        if number in result.woken:
            # A merge made with the workflow's token starts no workflow.
            result = self._in_order(number, {number})
        for other in sorted(result.woken - {number, BRANCH}):
            # An open pull request's own plan job may be running, so it is left for its next event.
            entry = self._ledger and self._ledger.entry(other)
            if entry and entry.record.merge_taken and (error := self._attempt(other).error):
                log.warning("#%d could not be brought up to date: %s", other, error)
        return result

    def _in_order(self, number: int, seen: set[int]) -> Result:
        result = self._attempt(number)
        while result.behind and (earlier := sorted(result.woken - seen)):
            for other in earlier:
                if other not in seen:
                    seen.add(other)
                    log.info("#%d was merged before #%d, so it goes first.", other, number)
                    self._in_order(other, seen)
            result = self._attempt(number)
        return result

    def merge_group(self) -> Result:
        group = self._job.payload["merge_group"]
        branch = group["base_ref"].removeprefix("refs/heads/")
        return self._again(
            lambda: Result(check_merge_group(self._branch_desk(), branch, group["base_sha"], group["head_sha"]))
        )

    def drift(self) -> Result:
        def once() -> Result:
            self._check_ledger()
            desk, ledger = self._branch_desk(), self._ledger
            found = check_drift(desk, force=True)
            holds = desk.keeper.record.holds if isinstance(desk.keeper, BranchKeeper) else {}
            return Result(found.report, found.wants_apply or bool(ledger and ledger.holds_of(BRANCH) != holds))

        return self._again(once)

    def _again(self, action: Callable[[], Result]) -> Result:
        def afresh() -> Result:
            if self._envelopes:
                self._ledger = Ledger(Hub(self._job), self._envelopes, writable=self._job.applies)
            return action()

        return persistently(afresh, self._stop)

    def _check_ledger(self) -> None:
        if self._ledger and self._ledger.damage:
            said = notices.markdown(self._ledger.damage)
            if self._job.applies:
                raise PlanpostError(said)
            log.warning("%s", said)

    def _attempt(self, number: int) -> Result:
        try:
            return self._again(lambda: self._advance(number))
        except Unreviewed:
            why = notice("action.unreviewed")
            return Result(self._give_up(number, why))
        except Cancelled:
            error = "The run was cancelled."
        except PlanpostError as failure:
            error = str(failure)
        except Exception as failure:
            log.exception("Planpost failed")
            error = type(failure).__name__  # only our own messages are fit to show
        return Result(self._give_up(number, notice("action.gave_up", error=error, url=self._job.url)), error=error)

    def _give_up(self, number: int, why: Notice) -> Report | None:
        try:
            flow, keeper = self._flow(number)
            keeper.giving_up = True
            flow.give_up(why)
            keeper.flush()
        except Exception as error:
            log.warning("That could not be said on the pull request: %s", error)
            return None
        return flow.report

    def _advance(self, number: int) -> Result:
        job, ledger = self._job, self._ledger
        self._check_ledger()
        flow, keeper = self._flow(number)
        try:
            keeper.before_write()
            flow.advance(job.rerun_by)
        except LeftToApplyJob:
            sender = job.payload["sender"]["login"]
            return Result(wants_apply=job.event != "issue_comment" or Hub(job).can_write(sender))
        keeper.flush()
        record, report = flow.record, flow.report
        if job.read_only:
            report = replace(report, alerts=(*report.alerts, notice("action.read_only", head=flow.pull.head)))
        unnoted = bool(ledger and not ledger.damage and ledger.holds_of(number).keys() != record.holds.keys())
        return Result(
            report,
            wants_apply=flow.wants_apply or unnoted,
            woken=frozenset(keeper.woken),
            behind=job.applies and record.phase == "merged" and not record.merge_taken,
        )

    def _flow(self, number: int) -> tuple[Flow, BlankKeeper]:
        job, ledger = self._job, self._ledger
        hub = SilentHub(job) if job.read_only else Hub(job)
        keeper = BlankKeeper()
        if self._envelopes:
            if ledger is None:
                raise PlanpostError("The ledger could not be read.")
            hub = Conversation(job, self._envelopes, number)
            keeper = CommentKeeper(job, self._envelopes, ledger, hub)
        requested = False

        def check_reviewed() -> None:
            nonlocal requested
            # A merge into another branch makes a request only if the default branch lists that branch.
            requested = requested or flow.record.request is not None
            trusted_branch = requested or flow.pull.base == flow.pull.default_branch
            if job.applies and not keeper.began and not (flow.pull.phase == "merged" and trusted_branch):
                raise Unreviewed

        def check_ours() -> None:
            taken_up = ledger and (flow.wants_apply or ledger.damage or ledger.entry(number))
            if not job.applies and flow.pull.phase == "merged" and taken_up:
                raise LeftToApplyJob

        flow = Flow(self._desk(hub, keeper, check_reviewed), number)
        keeper.before_write = check_ours
        return flow, keeper

    def _branch_desk(self) -> Desk:
        hub = Hub(self._job)
        if self._envelopes and self._ledger:
            return self._desk(hub, BranchKeeper(self._job, self._envelopes, self._ledger, hub))
        return self._desk(hub, BlankKeeper())

    def _desk(self, hub: Hub, keeper: BlankKeeper, before_preview: Callable[[], None] = lambda: None) -> Desk:
        job = self._job

        def access(component: Component, purpose: Purpose) -> Access:
            if purpose == "plan":
                before_preview()
            return Access(environment=job.engine_environment, secrets=job.secrets)

        cannot_apply = notice("action.only_previewed" if job.read_only else "action.no_secret")
        return Desk(
            hub=hub,
            keeper=keeper,
            login=job.login,
            clone=job.directory / "clone",
            scratch=job.directory / "scratch",
            digest_key=derive_key(job.secret or secrets.token_hex(), f"digest {job.repository_id}"),
            access=access,
            journal=JobLog(job),
            may_apply=job.applies,
            cannot_apply=None if self._envelopes else cannot_apply,
            stop_planning=self._stop,
            stop_applying=self._stop,
        )
