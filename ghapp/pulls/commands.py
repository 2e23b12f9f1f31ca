"""Finds the slash commands that have not been answered, and does what each one asks."""

import re
import time
from collections.abc import Sequence

from msgspec.structs import replace

from ghapp.execute.applying import unlock_state
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Comment, Pull, Review
from ghapp.policy.commands import Command, parse, resolve
from ghapp.policy.gates import Request
from ghapp.pulls.bench import Bench
from ghapp.pulls.board import Board
from ghapp.pulls.code import Code
from ghapp.pulls.desk import Desk
from ghapp.pulls.previews import arrange
from ghapp.pulls.record import BRANCH, AuditEntry, AuditEvent
from ghapp.pulls.scope import Item, reviewed_code

# As long as GitHub keeps a delivery. An older comment was meant for another tool, or has been answered.
COMMAND_LIFE = 3 * 86400


def unanswered(comments: Sequence[Comment], board: Board) -> list[tuple[Comment, Command | Notice]]:
    """Writers can edit other people's comments, so an edited one is nobody's word."""
    recent = [comment for comment in comments if comment.created_at > time.time() - COMMAND_LIFE]
    record = board.record
    return [
        (comment, command)
        for comment in recent
        if not comment.by_bot and comment.updated_at == comment.created_at
        if comment.id not in record.answered and not board.has_reply(comment.id)
        if (command := parse(comment.body))
    ]


class Commands:
    """`code` is None when there is none to work on; `board.outlook.obstacle` then says why."""

    def __init__(self, desk: Desk, pull: Pull, code: Code | None, board: Board) -> None:
        self._desk, self._pull, self._code, self._board = desk, pull, code, board
        self._record = board.record

    def obey(self, comment: Comment, command: Command | Notice) -> None:
        """An `/apply` that gets this far becomes the record's request, and is answered when that ends."""
        answer = self._answer(comment, command)
        self._record.answered.append(comment.id)
        if answer:
            self._record.replies[comment.id] = [answer]

    def _answer(self, comment: Comment, command: Command | Notice) -> Notice | None:
        if not self._desk.hub.can_write(comment.author):
            return notice("gates.not_a_writer", user=comment.author)
        if isinstance(command, Notice):
            return command
        if command.verb == "help":
            return notice("commands.help")
        named = self._with_names(command)
        if isinstance(named, Notice):
            return named
        if named.verb == "unlock":
            return self._unlock(comment.author, named)
        if obstacle := self._obstacle():
            return obstacle
        assert self._code
        if named.verb == "apply":
            return self._apply(self._code, comment, named)
        return self._plan(self._code, named) if named.verb == "plan" else self._destroy(self._code, named)

    def _obstacle(self) -> Notice | None:
        if self._pull.phase == "closed":
            return notice("commands.closed")
        if self._code is None:
            return self._board.outlook.obstacle
        return fork_obstacle(self._pull, self._board)

    def _with_names(self, command: Command) -> Command | Notice:
        record, code = self._record, self._code
        components = [*code.head.components, *(each.component for each in code.affected)] if code else []
        known = {*(each.name for each in components), *record.slots, *(hold.name for hold in record.holds.values())}
        typed = list(command.names)
        commits = [word for word in typed if word not in known and re.fullmatch(r"[0-9a-fA-F]{7,64}", word)]
        if command.verb == "plan" and commits:
            # An abbreviation counts only if no other head of this pull request has begun the same way.
            if [head for head in record.heads if head.startswith(commits[0].lower())] != [self._pull.head]:
                return notice("commands.not_the_head", head=self._pull.head)
            record.trusted_head = self._pull.head
            typed.remove(commits[0])
        if code is None and command.verb != "unlock":
            return command
        names = resolve(typed, sorted(known))
        return names if isinstance(names, Notice) else replace(command, names=names)

    def _bring_in(self, code: Code, names: Sequence[str]) -> dict[str, Item]:
        affected = {each.component.name for each in code.affected}
        self._record.named += [name for name in names if name not in affected and name not in self._record.named]
        return {item.name: item for item in arrange(self._desk, code, self._board)}

    def _plan(self, code: Code, command: Command) -> Notice:
        record = self._record
        if not command.names and not command.replace:
            record.named = [name for name in record.named if name in record.slots and record.slots[name].destroy]
        items = self._bring_in(code, command.names)
        names = [name for name in items if not command.names or name in command.names]
        if command.replace and len(names) != 1:
            return notice("commands.name_needed", usage="/plan COMPONENT --replace ADDRESS")
        for name in names:
            slot = self._record.slots[name]
            slot.key, slot.final, slot.replace = "", False, command.replace
            slot.destroy = slot.destroy and not command.names
        return notice("commands.planning", names=names, destroy=False)

    def _destroy(self, code: Code, command: Command) -> Notice:
        components = {each.name: each for each in (*code.head.components, *(a.component for a in code.affected))}
        doomed = {*command.names, *(name for name, slot in self._record.slots.items() if slot.destroy)}
        for component in (components[name] for name in command.names if name in components):
            if refusal := code.why_not_destroyed(component, doomed):
                return refusal
        names = [name for name in self._bring_in(code, command.names) if name in command.names]
        for name in names:
            slot = self._record.slots[name]
            slot.key, slot.final, slot.replace, slot.destroy = "", False, (), True
        return notice("commands.planning", names=names, destroy=True)

    def _apply(self, code: Code, comment: Comment, command: Command) -> Notice | None:
        if reason := code.not_applied or self._desk.cannot_apply:
            return reason
        arrange(self._desk, code, self._board)
        if unplanned := [name for name in command.names if name not in self._record.slots]:
            return notice("commands.not_planned", names=unplanned)
        if self._pull.phase == "merged" and comment.author != self._pull.author:
            for name in command.names or self._record.slots:
                self._record.slots[name].signoffs.append(Review(comment.author, "APPROVED", comment.created_at))
        self._record.request = Request(by=comment.author, at=comment.created_at, command=command, comment_id=comment.id)
        return None

    def _unlock(self, user: str, command: Command) -> Notice:
        record, outlook = self._record, self._board.outlook
        if self._code:
            arrange(self._desk, self._code, self._board)
        items = [item for name, item in outlook.items.items() if not command.names or name in command.names]
        for teams in {group for item in items for group in item.guards.teams}:
            if not any(self._desk.hub.in_team(user, team) for team in teams):
                return notice("gates.not_in_team", user=user, teams=list(teams))
        if command.lock_id:
            return self._unlock_state(user, command.names[0], command.lock_id)
        mine = {state: hold for state, hold in record.holds.items() if not command.names or hold.name in command.names}
        for state, hold in mine.items():
            del record.holds[state]
            if slot := record.slots.get(hold.name):
                slot.key, slot.unsettled = "", False
            self._audit("unlocked", hold.name, user)
        written_off = [item.name for item in items if command.names and self._write_off(item, user)]
        return notice(
            "commands.unlocked",
            names=sorted({*(hold.name for hold in mine.values()), *written_off}),
            holders=sorted({item.holder for item in items if item.holder is not None and item.name not in written_off}),
        )

    def _write_off(self, item: Item, user: str) -> bool:
        """Opens two dead ends: an interrupted heal, and a last applied commit that a rewritten branch has lost."""
        code, last, state = self._code, item.applied, item.component.state
        if code is None or code.not_applied or last is None:
            return False
        hold = self._desk.keeper.holds([state]).get(state)
        if hold and hold.pull == BRANCH and hold.stage == "interrupted":
            self._record.applied[state], detail = replace(last, notes=last.notes + 1), "an interrupted heal"
            self._board.save()
            self._desk.keeper.wake(BRANCH)
        elif item.holder is None and not code.git.is_ancestor(last.merge, code.tip):
            self._record.applied[state] = replace(last, notes=last.notes + 1, merge=code.branch_commit)
            detail = f"no longer required to contain {last.merge}"
        else:
            return False
        self._audit("unlocked", item.name, user, detail)
        return True

    def _unlock_state(self, user: str, name: str, lock_id: str) -> Notice:
        code, item = self._code, self._board.outlook.items.get(name)
        if code is None or item is None:
            return self._obstacle() or notice("commands.not_planned", names=[name])
        if reason := code.not_applied or self._desk.cannot_apply:
            return reason
        if item.holder is not None:
            return notice("gates.held", number=item.holder)
        reviewed = reviewed_code(self._desk, code, self._record, item)
        if reviewed is None:
            return notice("commands.state_unknown", name=name)
        try:
            with Bench(self._desk, code, self._pull.number, "apply") as bench:
                unlock_state(bench.target(reviewed), bench.run(lambda report: None), lock_id)
        except PlanpostError as error:
            return notice("commands.state_not_unlocked", name=name, error=str(error))
        self._record.slots[name].key = ""
        self._audit("state_unlocked", name, user, lock_id)
        return notice("commands.state_unlocked", name=name)

    def _audit(self, event: AuditEvent, name: str, user: str, detail: str | None = None) -> None:
        entry = AuditEntry(event=event, at=time.time(), pull=self._pull.number, component=name, by=user, detail=detail)
        self._desk.keeper.audit(entry)


def fork_obstacle(pull: Pull, board: Board) -> Notice | None:
    """Planning runs the code, so a stranger's waits until a writer names the very commit."""
    unasked = pull.fork and pull.phase == "open" and board.record.trusted_head != pull.head
    return notice("pulls.fork", head=pull.head) if unasked else None
