"""The components that a pull request answers for, each with what its plan depends on."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from ghapp.execute.target import source_for
from ghapp.lifecycle.facts import ComponentFacts, Facts, Revision, Source
from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.records import StateRecord
from ghapp.lifecycle.states import Unready
from ghapp.model.components import Affected, Component
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import notice
from ghapp.model.settings import Config
from ghapp.reconcile.code import Code, CommitGone, Rules
from ghapp.reconcile.context import JobContext
from ghapp.repo.discovery.affected import USES_AN_OUTPUT
from ghapp.repo.discovery.listing import unlisted, unlisted_earlier
from ghapp.repo.discovery.survey import Survey, survey
from ghapp.store.protocol import Neighbour


class Scope:
    def __init__(self, context: JobContext, code: Code, state: PullState, facts: Facts) -> None:
        self._context, self._code, self._state, self._facts = context, code, state, facts
        self._author = cache(lambda number: context.github.pull(number).author)
        holds = ((state_id, record) for state_id, record in facts.records.items() if record.hold)
        self._held = {
            state_id: record for state_id, record in holds if record.hold and record.hold.pull == state.number
        }

    def facts(self, named: Collection[str] = ()) -> Facts:
        """`named` are the components that unanswered commands name."""
        code, facts = self._code, self._facts
        found = list(self._sources(named))
        states = {source.component.state for source, _ in found}
        others = self._context.store.neighbours(self._state.number, states) if states else ()
        merged = [each for each in others if self._includes(each)]
        components = {source.component.name: self._component(source, in_scope, merged) for source, in_scope in found}
        return replace(
            facts,
            components=components,
            paths={
                each.name: each.path for each in (*code.head.components, *(source.component for source, _ in found))
            },
            unread=code.unread,
            lost_guards=code.lost_guards,
            excluded=code.excluded,
            workspaces={key: each for key, each in code.rules.listed.items() if isinstance(each, tuple)},
            looks_ahead=self._state.kind != "branch",
            living=frozenset(each.state for each in (*code.head.components, *code.head.disabled)),
            in_use=bool(components or code.head.components or code.unread) or code.head.config != Config(),
            diff=code.diff,
            commit=code.commit,
            branch_commit=code.branch_commit,
            not_applied=code.not_applied or self._context.cannot_apply,
            only_planned=code.only_planned,
        )

    def unlisted(self, words: Collection[str] = ()) -> list[Source]:
        """The roots whose workspaces must be known first. `words` are what unanswered commands name."""
        code = self._code
        if not (code.head.undivided or (code.base and code.base.undivided)):
            return []
        known = {row.path for row in self._state.rows.values()} | {record.path for record in self._held.values()}
        found = [(each, code.revision, code.head) for each in unlisted(code.head, code.affected, known, words)]
        if base := code.base:
            found += [(each, code.before, base) for each in unlisted_earlier(base, code.head)]
        return [
            replace(self._source(Affected(component=each, reasons=(), deleted=True), revision, home), base=None)
            for each, revision, home in found
        ]

    def _includes(self, other: Neighbour) -> bool:
        stack, merge = self._facts.pull.stack, other.merge_commit
        beneath = stack is not None and other.number in stack.beneath
        return beneath or (merge is not None and self._code.git.is_ancestor(merge, self._code.commit))

    def _sources(self, named: Collection[str]) -> Iterator[tuple[Source, bool]]:
        code = self._code
        carried = [each for each in code.affected if not self._was_applied_then_removed(each)]
        yield from (
            (self._source(each, code.before if each.deleted else code.revision, code.base), True) for each in carried
        )
        names = {each.component.name for each in carried}
        states = {each.component.state for each in carried}
        for component in code.head.components if self._state.kind == "pull" else ():
            reason, row = self._reason(component), self._state.rows.get(component.name)
            if component.name not in names and (reason or component.name in named or (row and row.intent.named)):
                names.add(component.name)
                states.add(component.state)
                before = next(iter(code.base.on_state(component.state)), None) if code.base else None
                affected = Affected(
                    component=component, reasons=(reason or "it was named in a command",), before=before
                )
                yield self._source(affected, code.revision, code.base), reason is not None
        for state_id, record in self._held.items() if self._state.kind == "pull" else ():
            if state_id not in states and record.name not in names:
                yield self._applied_then_removed(state_id, record), True
        for component in code.head.readers_beyond(sorted(names)):
            before = next(iter(code.base.on_state(component.state)), None) if code.base else None
            reader = Affected(component=component, reasons=(USES_AN_OUTPUT,), before=before)
            yield self._source(reader, code.revision, code.base), False

    def _is_unmanaged(self, affected: Affected) -> bool:
        """Whether the branch has, since the merge, ignored, disabled or removed it."""
        code, component = self._code, affected.component
        if code.as_merged is None or component.state in code.living:
            return False
        return not affected.deleted or code.head.leaves_out(component.path, component.state)

    def _was_applied_then_removed(self, affected: Affected) -> bool:
        path, state_id = affected.component.path, affected.component.state
        removed = self._is_unmanaged(affected) and not self._code.head.leaves_out(path, state_id)
        return removed and state_id in self._held

    def _reason(self, component: Component) -> str | None:
        state, pull = self._state, self._facts.pull
        if component.state in self._held:
            return "it was applied from this pull request"
        # Where a branch was pushed by hand, its history may not show where the pull request begins.
        row = state.rows.get(component.name) or state.absorbed.get(component.name)
        if pull.phase == "merged" and row and (state.pull.head, row.state_id) == (pull.head, component.state):
            return "it was affected when this was merged"
        return None

    def _rules(self, component: Component) -> Rules:
        row = self._state.rows.get(component.name)
        unready = row is not None and isinstance(getattr(row.state, "previous", row.state), Unready)
        return self._code.rules_for(component, unready)

    def _source(self, affected: Affected, revision: Revision, base: Survey | None) -> Source:
        code = self._code
        rules = self._rules(affected.component)
        source = source_for(affected, code.head, base, rules.guards(affected.component))
        return replace(source, code=revision, base=code.before if code.base else None, hooks=rules.commit)

    def _applied_then_removed(self, state_id: str, record: StateRecord) -> Source:
        """A root that the pull request added, applied and took out again exists only in the code that was applied."""
        reasons: tuple[str, ...] = ("it was applied from this pull request, then removed",)
        problem = notice("pulls.applied_code_gone", commit=record.hold and record.hold.head, name=record.name)
        if self._code.head.leaves_out(record.path, state_id):
            reasons, problem = ("it was applied from this pull request",), notice("pulls.left_out", name=record.name)
        elif found := self._as_applied(record):
            component, revision, applied = found
            return self._source(
                Affected(component=component, reasons=reasons, deleted=True, before=component), revision, applied
            )
        lost = Component(name=record.name, path=record.path, state=state_id, problem=problem)
        return self._source(Affected(component=lost, reasons=reasons), self._code.revision, None)

    def _as_applied(self, record: StateRecord) -> tuple[Component, Revision, Survey] | None:
        assert record.hold
        sources = record.hold.base, record.hold.head
        try:
            git = self._context.workspace.fetch(*sources)
        except CommitGone:
            return None
        with suppress(PlanpostError):
            commit = git.merge(*sources)
            applied = survey(self._code.git.tree(commit), self._code.rules.config, self._code.rules.listed)
            return applied.named(record.name), Revision(commit, sources), applied
        return None

    def reviewed(self, source: Source) -> Source | None:
        """The component in code that may have an apply's credentials: as it was applied, or as the branch has it."""
        state_id, before = source.component.state, source.affected.before
        if self._facts.pull.phase == "merged":
            return source
        if state_id in self._held and (found := self._as_applied(self._held[state_id])):
            component, revision, home = found
        elif before and before.state == state_id and self._code.base:
            component, revision, home = before, self._code.before, self._code.base
        else:
            return None
        # As if it were deleted, so that its variables too come from that code.
        reviewed = self._source(Affected(component=component, reasons=(), deleted=True), revision, home)
        return replace(reviewed, affected=Affected(component=component, reasons=()))

    def _component(self, source: Source, in_scope: bool, merged: list[Neighbour]) -> ComponentFacts:
        code, component, before = self._code, source.component, source.affected.before
        basis = (
            (component.state, component.fingerprint, component.engine, component.versions, component.problem),
            (
                source.affected.deleted,
                bool(source.readers),
                [each.address for each in before.protections] if before else (),
            ),
            (source.guards, source.variables, self._rules(component).hook_files(source.guards.hooks)),
        )
        unapplied = [each for each in merged if self._is_unapplied(each, component.state)]
        unbegun = (each.number for each in unapplied if not self._has_begun(each, component.state))
        return ComponentFacts(
            source=source,
            key=sha256(msgspec.json.encode(basis, order="deterministic")).hexdigest()[:24],
            in_scope=in_scope,
            dependants=code.dependants(component.name),
            downstream=frozenset(each.state for each in code.head.downstreams(component.name)),
            unapplied=tuple(each.number for each in unapplied),
            coauthors=tuple(sorted({self._author(number) for number in unbegun} - {self._facts.pull.author})),
            later_code=code.later_code(component),
            unmanaged=self._is_unmanaged(source.affected) and not component.problem,
            guards_change=code.guards_change(component),
        )

    def _is_unapplied(self, other: Neighbour, state_id: str) -> bool:
        record = self._facts.records.get(state_id)
        failed = record is not None and record.last_apply is not None and not record.last_apply.whole
        return other.live_states.get(state_id, False) and (failed or not self._has_begun(other, state_id))

    def _has_begun(self, other: Neighbour, state_id: str) -> bool:
        """Whether an apply there had that merge's code, which has therefore passed the gates."""
        record, merge = self._facts.records.get(state_id), other.merge_commit
        return bool(record and record.merge and merge and self._code.git.is_ancestor(merge, record.merge))
