"""A pull request: what is gathered for it, and its steps on GitHub."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import chain

from msgspec.structs import replace

from ghapp.github.api import Refused, Unavailable
from ghapp.github.branch_rules import BranchRules
from ghapp.github.budget import Purpose
from ghapp.github.merging import merge
from ghapp.github.publisher import Publisher
from ghapp.lifecycle import queries
from ghapp.lifecycle.facts import Asked, Facts
from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.steps import Admit, Answer, Done, Merge, OutsideStep, Publish, Result, Reviewed, Stalled, Step
from ghapp.lifecycle.view.checks import APPLY_CHECK, APPROVAL_CHECK, PLAN_CHECK
from ghapp.lifecycle.view.report import report
from ghapp.model.components import Component
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Review
from ghapp.policy import codeowners
from ghapp.policy.approval import standing
from ghapp.policy.commands import Command, parse, resolve
from ghapp.policy.gates import Person
from ghapp.policy.guards import guards_differ
from ghapp.reconcile import code as codes
from ghapp.reconcile import merges, protections
from ghapp.reconcile.code import Code, FetchFailed, Rules
from ghapp.reconcile.context import JobContext
from ghapp.reconcile.host import GitHubHost
from ghapp.reconcile.loop import Loop
from ghapp.reconcile.scope import Scope
from ghapp.repo.git.repository import Git, GitError, MergeConflict

# As long as GitHub keeps a delivery. An older comment was meant for another tool, or has been answered.
COMMAND_LIFE = 3 * 86400


class PullHost(GitHubHost):
    """Only one may run for a pull request at a time."""

    def __init__(
        self, context: JobContext, publisher: Publisher, rerun_by: str | None = None, last_try: bool = True
    ) -> None:
        """On its `last_try`, a write that GitHub refuses is reported as `refusal`, and the rest goes on."""
        super().__init__(context)
        self.refusal: str | None = None
        self._last_try = last_try
        self._github, self._publisher, self._rerun_by = context.github, publisher, rerun_by
        self._failure: Notice | None = None
        with ThreadPoolExecutor(1) as pool:
            comments = pool.submit(lambda: publisher.comments)
            self.pull = self._github.pull(publisher.number)
            comments.result()
        self.state = state = context.store.load(self.pull.number) or PullState(pull=self.pull)
        shown = state.checks.get(PLAN_CHECK)
        unasked = not (rerun_by or state.request or self._commands(state))
        self._is_refresh = unasked and self.pull.phase == "open" and shown is not None and shown.head == self.pull.head

    @property
    def is_over(self) -> bool:
        """Whether there is nothing to look at."""
        state, summary = self.state, self._publisher.summary
        ended = state.pull.phase == self.pull.phase and state.has_ended
        return ended and (state.summary or summary) == summary and not (self._rerun_by or self._commands(state))

    def purpose(self) -> Purpose:
        """What this job's writes would be for."""
        commands = (each.command for each in self._commands(self.state) if isinstance(each.command, Command))
        if (
            self.pull.phase != "open"
            or self.state.request
            or any(each.verb in ("apply", "unlock") for each in commands)
        ):
            return "apply"
        if self._verdicts() != self.state.verdicts:
            return "apply"  # a check that stayed green after a dismissal would let it merge
        return "refresh" if self._is_refresh and not self.state.busy else "plan"

    def shows_progress(self) -> bool:
        return not self._is_refresh and super().shows_progress()

    def advance(self) -> tuple[Loop, Step | None]:
        try:
            return self.reconcile(self.state)
        except FetchFailed as error:
            # A result that is already there for this head is worth more than news of a passing fault.
            step = Publish(needs=("comment",))
            if (
                self.code is None
                and self.allows(step)
                and all(each.head != self.pull.head for each in self.state.checks.values())
            ):
                why = notice("pulls.fetch_failed", error=str(error))
                loop = Loop(self, self.context.store, self.state, replace(self._from_github(self.state), obstacle=why))
                loop.commit(Stalled())
                loop.take(step)
            raise

    def give_up(self, why: Notice) -> tuple[Loop, Step | None]:
        """Says that the work failed for good, answers the commands with that, and makes way for later merges."""
        self._failure = why
        return self.reconcile(self.state)

    def may_run_code(self, state: PullState) -> bool:
        return not queries.is_untrusted(replace(state, pull=self.pull))

    def gather(self, state: PullState) -> Facts:
        facts, self._rerun_by = super().gather(state), None
        return facts

    def read(self, state: PullState) -> Facts:
        facts, pull = self._from_github(state), self.pull
        if self._failure:
            return self._with_people(state, replace(facts, obstacle=self._failure, rules_problem=self._failure), None)
        if pull.phase == "closed" and not facts.commands:
            return facts
        with ThreadPoolExecutor(1) as pool:
            verdicts = pool.submit(self._verdicts)
            git = self._git
            facts = replace(facts, verdicts=verdicts.result())
        rules = codes.read_rules(
            git, codes.branch_tip(git, pull.default_branch), with_last_read=True, listed=self.listed
        )
        why_not = rules.why_not_applied(pull.target, pull.default_branch)
        facts = replace(facts, rules_problem=why_not if rules.problem else None)
        protections.scan(
            git, self.context.store, rules, "apply" in self.context.credentials or bool(rules.config.apply)
        )
        try:
            facts = self._from_git(state, facts, rules) if pull.phase != "closed" else facts
        except MergeConflict as conflict:
            facts = replace(facts, obstacle=notice("pulls.conflict", branch=pull.base, paths=list(conflict.paths)))
        except (Unavailable, Refused, GitError):
            raise
        except PlanpostError as error:
            elsewhere = pull.base if pull.merge_commit else pull.default_branch if str(error) == rules.problem else None
            facts = replace(facts, obstacle=notice("pulls.unreadable", error=str(error), branch=elsewhere))
        if not facts.components and not facts.diff:
            self.code = None
            only_planned = rules.only_plans(pull.target, pull.default_branch)
            facts = replace(self.reload(facts), not_applied=why_not, only_planned=only_planned)
        elif pull.phase == "open" and not any(each.in_scope for each in facts.components.values()):
            facts = replace(facts, required_checks=tuple(BranchRules(self._github, pull.target).required_checks))
        return self._with_people(state, facts, self.code.rules if self.code else rules)

    def _from_github(self, state: PullState) -> Facts:
        rerun = self._rerun_by
        return Facts(
            now=time.time(),
            lease=self.context.lease,
            pull=self.pull,
            records=self.context.store.records(),
            verdicts=state.verdicts,
            commands=self._commands(state),
            summary=self._publisher.summary,
            url=self.context.workspace.journal.url,
            refresh=self._is_refresh,
            rerun=rerun is not None and self._github.can_write(rerun),
        )

    def _commands(self, state: PullState) -> tuple[Asked, ...]:
        """Writers can edit other people's comments, so an edited one is nobody's word."""
        publisher = self._publisher
        recent = (each for each in publisher.comments if each.created_at > time.time() - COMMAND_LIFE)
        return tuple(
            Asked(id=comment.id, by=comment.author, at=comment.created_at, command=command)
            for comment in (recent if "comment" in self.context.credentials else ())
            if not comment.by_bot and comment.updated_at == comment.created_at
            if comment.id not in state.answered and not publisher.has_reply(comment.id)
            if (command := parse(comment.body))
        )

    @cached_property
    def _git(self) -> Git:
        pull = self.pull
        if pull.phase == "closed":
            return self.context.workspace.fetch(codes.branch_refspec(pull.default_branch))
        base_is_gone = (
            bool(pull.merge_commit) and pull.base != pull.default_branch and not self._github.has_branch(pull.base)
        )
        return self.context.workspace.fetch(*codes.refspecs(pull, base_is_gone))

    def _from_git(self, state: PullState, facts: Facts, rules: Rules) -> Facts:
        pull = self.pull
        if pull.phase == "open":
            # Any command may name a component, and none may be planned from unmerged code.
            held = any(each.hold and each.hold.pull == pull.number for each in facts.records.values())
            named = any(row.intent.named for row in state.rows.values())
            code = codes.open_code(self._git, pull, rules, components_wanted=held or named or bool(facts.commands))
            self._check_not_just_merged(state, code)
            automerge = bool(rules.config.apply and rules.config.apply.automerge)
            differ = code.base is not None and guards_differ(code.base.config, code.head.config)
            facts = replace(self._scoped(state, facts, code), automerge=automerge, guards_differ=differ)
            if pull.base != pull.target and not facts.not_applied:
                # Its code includes that of the pull requests beneath it, which may not have been reviewed.
                return replace(facts, not_applied=notice("pulls.stacked", branch=pull.target), awaits_stack=True)
            return facts
        code = merges.merged_code(self._git, pull, rules, after_merge=not state.merge_pending)
        if state.merge_pending and not merges.is_overtaken(pull, code, found := self._scoped(state, facts, code)):
            waits = not (state.merge_taken or found.not_applied) and "apply" in self.context.credentials
            facts = replace(found, earlier_merges=merges.earlier(self.context, code, found) if waits else ())
        else:
            facts = self._scoped(state, facts, codes.at_tip(code, after_merge=not state.merge_pending))
        return merges.with_protections_since(replace(facts, at_merge=state.merge_pending), state, code, rules)

    def _scoped(self, state: PullState, facts: Facts, code: Code) -> Facts:
        self.code = code
        commands = [each.command for each in facts.commands if isinstance(each.command, Command)]
        known = {each.name: each.path for each in (*code.head.components, *(one.component for one in code.affected))}

        def meant(*typed: Command) -> set[str]:
            found = (resolve([word], known) for command in typed for word in command.names)
            return {name for names in found if isinstance(names, tuple) for name in names}

        scope = Scope(self.context, code, state, self.reload(facts))
        facts = scope.facts(meant(*commands))
        locked = {name: facts.components[name] for name in meant(*(each for each in commands if each.lock_id))}
        reviewed = {name: replace(each, applied=scope.reviewed(each.source)) for name, each in locked.items()}
        return replace(facts, components=facts.components | reviewed)

    def _check_not_just_merged(self, state: PullState, code: Code) -> None:
        """A merge between reading the pull request and fetching its base makes its changes seem to vanish."""
        affected = {each.component.name for each in code.affected}
        affected |= {each.name for each in code.head.readers_beyond(affected)}
        vanished = any(name not in affected and not row.intent.named for name, row in state.rows.items())
        if vanished and self._github.pull(self.pull.number).phase != "open":
            raise Cancelled("it has just been merged or closed")

    def _with_people(self, state: PullState, facts: Facts, rules: Rules | None) -> Facts:
        """Teams are looked up only for those who ask for what teams guard."""
        verbs = [(each.by, each.command.verb if isinstance(each.command, Command) else "") for each in facts.commands]
        askers = {by for by, verb in verbs if verb in ("apply", "unlock")}
        askers |= {state.request.by} if state.request else set()
        askers |= {self.pull.merged_by} if self.pull.merged_by and state.merge_pending and facts.components else set()
        teams = {each.source.component.state: each.source.guards.teams for each in facts.components.values()}
        for state_id, record in facts.records.items() if rules and askers else ():
            if rules and record.hold and state_id not in teams:
                teams[state_id] = rules.guards(Component(name=record.name, path=record.path, state=state_id)).teams
        names = {team for groups in teams.values() for group in groups for team in group}

        def person(login: str) -> Person:
            asked, known = names if login in askers else set(), self._github.teams
            member = frozenset(team for team in asked if known.has(team, login))
            unknown = frozenset(team for team in asked - member if not known.is_visible(team))
            on_call = rules is not None and rules.allows_emergency(login)
            return Person(self._github.can_write(login), member, on_call, unknown)

        return replace(
            facts, teams=teams, people={login: person(login) for login in askers.union(by for by, _ in verbs)}
        )

    def _verdicts(self) -> tuple[Review, ...]:
        reviews, author = self._github.reviews(self.pull.number), self.pull.author
        people = {review.user for review in reviews if review.state != "COMMENTED"} - {author}
        return standing(reviews, author, {user for user in people if self._github.can_write(user)})

    def review(self, step: Admit, state: PullState) -> Reviewed:
        github, pull = self._github, self.pull
        # Once it is merged, GitHub's own conditions for merging have had their say.
        if pull.phase == "merged":
            return Reviewed(pull, self._verdicts())
        if not step.first:
            return Reviewed(github.pull(pull.number), self._verdicts())
        rules, verdicts, git = BranchRules(github, pull.target), self._verdicts(), self._git
        tip = codes.branch_tip(git, pull.base)
        paths = cache(lambda: git.changed_paths(git.merge_base(tip, pull.head) or tip, pull.head))
        reviews = rules.unmet_reviews(pull, verdicts, paths, lambda: _code_owners(git, tip))
        # Waiting for these would be waiting for ourselves.
        unmet = tuple(name for name in rules.unmet_checks(pull.head) if name not in (APPLY_CHECK, APPROVAL_CHECK))
        return Reviewed(pull, verdicts, next(chain(reviews, rules.unmet_workflows(pull.head)), None), unmet)

    def publish(self, step: Publish, state: PullState, facts: Facts) -> Iterator[Result]:
        if state.posting and not step.only_checks:
            with self._reporting_refusal("summary"):
                yield self._publisher.publish(state.posting.label, report(state))
        with self._reporting_refusal("checks"):
            yield from self.put_checks(state, facts)

    @contextmanager
    def _reporting_refusal(self, what: str) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            if not self._last_try or refusal.status not in (403, 422):
                raise
            self.refusal = str(refusal)
            said = notice("pulls.write_refused", what=what, error=self.refusal)
            self._publisher.reply(f"{what} refused {self.pull.head}", said)

    def perform(self, step: OutsideStep, state: PullState, facts: Facts) -> Iterator[Result]:
        if isinstance(step, Answer):
            self._publisher.reply(step.reply.comment_id, *step.reply.notices)
            yield Done(step)
        elif isinstance(step, Merge):
            try:
                merge(self._github, state.number, step.head)
            except Refused as refusal:
                said = notice("pulls.not_merged", error=str(refusal), forbidden=refusal.status == 403)
                self._publisher.reply(f"merge {step.head}", said)
            yield Done(step)
        else:
            yield from super().perform(step, state, facts)


def _code_owners(git: Git, commit: str) -> str:
    tree = git.tree(commit)
    found = (tree.read(path) for path in codeowners.LOCATIONS if path in tree.modes)
    return next(found, b"").decode("utf-8-sig", errors="replace")
