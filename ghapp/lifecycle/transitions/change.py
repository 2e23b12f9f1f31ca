"""The next state while a transition works on it."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from ghapp.lifecycle import queries, upstreams
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import PullState, Reply
from ghapp.lifecycle.records import AuditEntry, AuditEvent, StateRecord, record_of
from ghapp.lifecycle.states import AtRest, Basis, Interrupted, NotPlanned, State
from ghapp.model.notice import Notice
from ghapp.model.report import ComponentReport
from ghapp.policy.approval import refined


class Change:
    def __init__(self, state: PullState, facts: Facts) -> None:
        self.rows = dict(state.rows)
        self.records = dict(facts.records)
        self.audit: list[AuditEntry] = []
        self.state = replace(state, rows=self.rows)
        self.facts = replace(facts, records=self.records)

    def set(self, **fields: Any) -> None:
        self.state = replace(self.state, **fields)

    def edit(self, name: str, **fields: Any) -> None:
        self.rows[name] = replace(self.rows[name], **fields)

    def move(self, name: str, state: State, **fields: Any) -> None:
        self.edit(name, state=state, **fields)
        self.set(unposted=True)

    def plan_again(self, name: str) -> None:
        state = self.rows[name].state
        if isinstance(state, Interrupted) or not (isinstance(state, NotPlanned) or self._is_unmanaged(name)):
            self.move(name, NotPlanned(state if isinstance(state, AtRest) else None))

    def _is_unmanaged(self, name: str) -> bool:
        return name in self.facts.components and self.facts.components[name].unmanaged

    def basis(self, name: str) -> Basis:
        """Of a plan that is made now."""
        facts = self.facts
        assumed = upstreams.assumed(self.state, facts, name)
        return Basis(
            facts.components[name].key, queries.generation(facts, name), self.state.pull.head, facts.now, assumed
        )

    def extend_approvals(self, shown: ComponentReport, later: ComponentReport) -> None:
        """To a later plan that refines the one to which they were given."""
        if later.digest != shown.digest and upstreams.is_refinement(self.state, self.facts, shown, later):
            self.edit(later.name, showings=refined(self.rows[later.name].showings, shown.digest, later.digest))

    def record(self, name: str) -> StateRecord:
        return record_of(self.records, self.facts.components[name].source.component)

    def keep(self, name: str, record: StateRecord) -> None:
        if record != self.records.get(self.rows[name].state_id):
            self.records[self.rows[name].state_id] = record

    def wake(self, states: Iterable[str]) -> None:
        self.set(wake_states=self.state.wake_states.union(states))

    def reply(self, comment_id: int, *notices: Notice, after_summary: bool = False) -> None:
        self.set(replies=(*self.state.replies, Reply(comment_id, notices, after_summary)))

    @property
    def commit(self) -> str:
        """The one that people know the planned code by."""
        pull = self.state.pull
        return (pull.phase == "merged" and self.facts.branch_commit) or pull.head

    def log(self, event: AuditEvent, name: str, by: str, **more: Any) -> None:
        """The only place where an entry of the audit trail is made."""
        at, number = self.facts.now, self.state.number
        self.audit.append(
            AuditEntry(event=event, at=at, pull=number, component=name, by=by, commit=self.commit, **more)
        )
