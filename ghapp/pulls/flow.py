"""Takes a pull request one step on, from whatever GitHub and the record say now.

No event is trusted for more than "look again", so late, lost and repeated ones all end the same way.
"""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from ghapp.execute.target import upstreams
from ghapp.github.api import Refused, Unavailable
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Comment, Pull
from ghapp.model.report import Progress, Report
from ghapp.policy.commands import Command
from ghapp.policy.gates import Request
from ghapp.pulls import code as codes
from ghapp.pulls import merges, view
from ghapp.pulls.applies import Applying
from ghapp.pulls.board import Board
from ghapp.pulls.commands import Commands, fork_obstacle, unanswered
from ghapp.pulls.desk import Desk
from ghapp.pulls.facts import verdicts
from ghapp.pulls.previews import arrange, refresh
from ghapp.pulls.record import AuditEntry, Record
from ghapp.pulls.scope import Item
from ghapp.render.notices import markdown
from ghapp.repo.git.repository import GitError, MergeConflict

HEADS_KEPT = 100


class Flow:
    """Only one may run for a pull request at a time."""

    def __init__(self, desk: Desk, number: int) -> None:
        with ThreadPoolExecutor(1) as pool:
            comments = pool.submit(desk.hub.comments, number)
            self.pull: Pull = desk.hub.pull(number)
            self._comments: Sequence[Comment] = comments.result()
        self.record: Record = desk.keeper.load(number)
        self.wants_apply = False  # something was left for a desk that may apply
        self._desk = desk
        self._board = Board(desk, self.record, self._comments)
        self._outlook = self._board.outlook
        self._code: codes.Code | None = None

    @property
    def report(self) -> Report:
        return view.stored_report(self.record)

    def advance(self, rerun_by: str | None = None) -> None:
        """Raises Unavailable or Contended when it should be run again later, and Cancelled when told to stop."""
        record, board = self.record, self._board
        commands = unanswered(self._comments, board)
        if record.settled and record.phase == self.pull.phase and not commands and not rerun_by:
            return
        self._catch_up()
        self._read_code()
        if rerun_by and self._desk.hub.can_write(rerun_by):
            for slot in record.slots.values():
                slot.key, slot.final = "", False
        self._take_merge()
        self._carry_out()
        for comment, command in commands:
            if not self._may_obey(comment, command):
                break
            held = set(record.holds)
            Commands(self._desk, self.pull, self._code, board).obey(comment, command)
            board.save()
            self._wake(held - record.holds.keys())
            board.reply()
            self._carry_out()
        self._refresh()
        self._finish()

    def give_up(self, why: Notice) -> None:
        """Says that the work failed for good, and steps out of the way of later merges."""
        self._catch_up()
        self._outlook.obstacle = why
        for comment, _ in unanswered(self._comments, self._board):
            self.record.answered.append(comment.id)
            self.record.replies[comment.id] = [why]
        self._abandon_request(why)
        self.record.merge_taken = self.pull.phase == "merged"
        self.record.automerge, self.record.unposted = None, False
        self._board.save()
        self._wake(self.record.live_states)
        self._board.publish(last=True)

    def _catch_up(self) -> None:
        record, pull = self.record, self.pull
        record.phase, record.base, record.merge_commit = pull.phase, pull.base, pull.merge_commit
        record.heads = [*(head for head in record.heads[-HEADS_KEPT:] if head != pull.head), pull.head]
        record.title, record.author, record.unposted = pull.title, pull.author, True
        # Nothing else is working on this pull request, so an apply that is still marked as running lost its worker.
        for hold in [hold for hold in record.holds.values() if hold.stage == "running"]:
            hold.stage = "interrupted"
            if slot := record.slots.get(hold.name):
                slot.report = replace(slot.report, status="failed", digest=None, progress=Progress(total=0))
                slot.showings = []
            by = record.request.by if record.request else ""
            entry = AuditEntry(event="interrupted", at=time.time(), pull=pull.number, component=hold.name, by=by)
            self._desk.keeper.audit(entry)
            self._board.save()

    def _read_code(self) -> None:
        pull, record = self.pull, self.record
        if pull.phase == "closed":
            return
        try:
            git = codes.fetch_pull(self._desk, pull)
        except codes.FetchFailed as error:
            # A result that is already there for this head is worth more than news of a passing fault.
            if all(posted.head != pull.head for posted in record.checks.values()):
                self._outlook.obstacle = notice("pulls.fetch_failed", error=str(error))
                self._board.publish()
            raise
        try:
            if pull.phase == "merged":
                self._code = codes.merged_code(git, pull)
                if not record.merge_pending or merges.overtaken(pull, self._code, self._arrange(self._code)):
                    self._code = codes.at_tip(self._code)
            else:
                # Any command may name a component, and none may be planned from unmerged code.
                at_stake = bool(record.holds or record.named or unanswered(self._comments, self._board))
                self._code = codes.open_code(git, pull, components_wanted=at_stake)
                self._check_not_just_merged(self._code)
            self._outlook.not_applied = self._code.not_applied or self._desk.cannot_apply
        except MergeConflict as conflict:
            self._outlook.obstacle = notice("pulls.conflict", branch=pull.base, paths=list(conflict.paths))
        except (Unavailable, Refused, GitError):
            raise
        except PlanpostError as error:
            self._code = None
            self._outlook.obstacle = notice("pulls.unreadable", error=str(error))

    def _check_not_just_merged(self, code: codes.Code) -> None:
        """A merge between reading the pull request and fetching its base makes its changes seem to vanish."""
        vanished = self.record.slots.keys() - {each.component.name for each in code.affected} - {*self.record.named}
        if vanished and self._desk.hub.pull(self.pull.number).phase != "open":
            raise Cancelled

    def _arrange(self, code: codes.Code) -> list[Item]:
        return arrange(self._desk, code, self._board)

    def _take_merge(self) -> None:
        pull, record, code = self.pull, self.record, self._code
        if pull.merged_by is None or pull.merged_at is None or record.merge_taken:
            return
        if code is None or self._outlook.not_applied or not (items := self._arrange(code)):
            record.merge_taken = True
            self._wake(record.live_states)
            return
        if not self._desk.may_apply:
            self.wants_apply = True
            return
        self._outlook.behind = merges.earlier_merges(self._desk, pull, code, items)
        for number in self._outlook.behind:
            self._desk.keeper.wake(number)
        if not self._outlook.behind:
            self._abandon_request(notice("commands.overtaken"))
            record.merge_taken, record.request = True, Request(by=pull.merged_by, at=pull.merged_at)

    def _may_obey(self, comment: Comment, command: Command | Notice) -> bool:
        """Commands wait their turn behind a merge or a request that is not over."""
        if self.record.request or self._outlook.behind or self.wants_apply:
            return False
        guarded = isinstance(command, Command) and command.verb in ("apply", "unlock") and not self._outlook.not_applied
        self.wants_apply = guarded and not self._desk.may_apply and self._desk.hub.can_write(comment.author)
        return not self.wants_apply

    def _carry_out(self) -> None:
        record, request = self.record, self.record.request
        if request is None or self._outlook.behind:
            return
        if not self._desk.may_apply:
            self.wants_apply = True
            return
        self._refresh()
        code = self._code
        if code is None or self._outlook.obstacle or self._outlook.not_applied:
            self._abandon_request(self._outlook.obstacle or self._outlook.not_applied or notice("commands.closed"))
            return
        if self.pull.phase == "open":
            # The plan check may be one of those that must be green.
            self._board.publish()
        Applying(self._desk, self.pull, code, self._board, request).carry_out()
        if record.request:
            raise Cancelled
        if self.pull.phase == "merged":
            self._settle(code)
            self._code = codes.at_tip(code)
        elif code.rules.config.apply and code.rules.config.apply.automerge:
            applied = any(slot.receipt for slot in record.slots.values())
            record.automerge = self.pull.head if applied else None
        self._board.save()
        self._wake({slot.state for slot in record.slots.values()}, downstream=code)
        if self._desk.stop_planning.is_set():  # the plans that precede the next edit will be cancelled
            self._board.publish()

    def _abandon_request(self, why: Notice) -> None:
        request = self.record.request
        if request and request.comment_id is not None:
            self.record.replies[request.comment_id] = [why]
        self.record.drop_request()

    def _refresh(self) -> None:
        code = self._code
        if code is None:
            return
        self._outlook.obstacle = fork_obstacle(self.pull, self._board)
        if self._outlook.obstacle or (self.pull.phase == "merged" and not self.record.merge_taken):
            if not self._arrange(code):
                self._outlook.obstacle = None
            return
        refresh(self._desk, code, self._board)

    def _settle(self, code: codes.Code) -> None:
        held = set(self.record.holds)
        self._arrange(code)
        merges.settle(code, self._board)
        self._board.save()
        self._wake(held - self.record.holds.keys())

    def _finish(self) -> None:
        record = self.record
        if self._code and record.merge_taken and not record.request:
            self._settle(self._code)
        reviewable = any(slot.showings and not slot.finished for slot in record.slots.values())
        if self._code and reviewable and not self._outlook.not_applied:
            self._outlook.verdicts = verdicts(self._desk, self.pull)
        self._board.publish(last=True)
        if record.automerge:
            self._automerge()

    def _automerge(self) -> None:
        record = self.record
        ready = self.pull.phase == "open" and record.automerge == self.pull.head and not self._outlook.obstacle
        if ready and all(slot.finished for slot in record.slots.values()):
            try:
                self._desk.hub.merge(self.pull.number, self.pull.head)
            except Refused as refusal:
                self._desk.hub.comment(self.pull.number, markdown(notice("pulls.not_merged", error=str(refusal))))
            else:
                self._desk.keeper.wake(self.pull.number)
        record.automerge = None
        self._board.save()

    def _wake(self, states: set[str], downstream: codes.Code | None = None) -> None:
        """Has the pull requests that share these states, or with `downstream` read them, looked at again."""
        if downstream:
            components = downstream.head.components
            names = {each.name for each in components if each.state in states}
            states = states | {each.state for each in components if names.intersection(upstreams(each, components))}
        for other in self._desk.keeper.neighbours(self.record.number, states) if states else ():
            self._desk.keeper.wake(other.number)
