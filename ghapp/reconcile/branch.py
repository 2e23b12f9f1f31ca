"""The default branch: plan what is due, heal what may be healed, and keep one issue."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from ghapp.github.drift_issue import DriftIssue
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import BRANCH, PullState, Vertex
from ghapp.lifecycle.states import AtRest
from ghapp.lifecycle.steps import Publish, Result, Step
from ghapp.lifecycle.transitions.planning import due
from ghapp.lifecycle.view.drift import findings
from ghapp.model.notice import notice
from ghapp.model.pulls import Pull
from ghapp.model.settings import seconds
from ghapp.reconcile import code as codes
from ghapp.reconcile import protections
from ghapp.reconcile.context import JobContext
from ghapp.reconcile.host import GitHubHost
from ghapp.reconcile.loop import Loop
from ghapp.reconcile.scope import Scope

LOOK_AGAIN_SECONDS = 600  # at a component that had to be skipped


class BranchHost(GitHubHost):
    def __init__(self, context: JobContext, issue: DriftIssue, force: bool = False) -> None:
        """`force` plans every component now, whatever planpost.yml schedules."""
        super().__init__(context)
        self._issue, self._force, self._had_rows = issue, force, False

    def advance(self) -> tuple[Loop, Step | None]:
        branch = self.context.github.default_branch()
        pull = Pull(number=BRANCH, author="", head="", base=branch, default_branch=branch)
        state = self.context.store.load(BRANCH) or PullState(pull=pull, kind="branch")
        self._had_rows = bool(state.rows)
        return self.reconcile(replace(state, pull=pull))

    def read(self, state: PullState) -> Facts:
        context, branch = self.context, state.pull.base
        git = context.workspace.fetch(codes.branch_refspec(branch))
        rules = codes.read_rules(git, codes.branch_tip(git, branch), listed=self.listed)
        protections.scan(git, context.store, rules, "apply" in context.credentials or bool(rules.config.apply))
        pull = replace(state.pull, head=rules.commit)
        facts = Facts(
            now=time.time(), lease=context.lease, pull=pull, url=context.workspace.journal.url, rerun=self._force
        )
        if rules.survey is None:
            problem = notice("pulls.unreadable", error=rules.problem)
            return replace(self.reload(facts), obstacle=problem, not_applied=problem, vertices=state.vertices)
        drift = rules.config.drift
        self.code = codes.whole_branch(git, branch, rules, rules.survey, watched=bool(drift or self._force))
        facts = Scope(context, self.code, state, self.reload(facts)).facts()
        claimed = self._claimed({each.source.component.state for each in facts.components.values()})
        return replace(
            facts,
            components={
                name: replace(each, claimed=each.source.component.state in claimed)
                for name, each in facts.components.items()
            },
            every=seconds(drift.every) if drift else None,
            vertices=tuple(
                Vertex(each.name, each.path, each.state, each.depends_on) for each in rules.survey.components
            ),
        )

    def _claimed(self, states: set[str]) -> set[str]:
        """Code that a merge is about to apply is not drift. The push can reach us before the merge does."""
        pending = (
            [each for each in self.context.store.neighbours(BRANCH, states) if each.merge_pending] if states else []
        )
        still_open = self.context.github.open_heads() if pending else {}
        return {state for each in pending if each.number not in still_open for state in each.live_states}

    def publish(self, step: Publish, state: PullState, facts: Facts) -> Iterator[Result]:
        if state.rows or self._had_rows or self._force:
            yield self._issue.publish(state.pull.base, findings(state))


def next_round(state: PullState, facts: Facts) -> float | None:
    """None when drift is off."""
    if facts.every is None:
        return None
    states = (row.state for row in state.rows.values())
    times = (due(each, facts.every) if isinstance(each, AtRest) else facts.now + LOOK_AGAIN_SECONDS for each in states)
    return min(times, default=facts.now + facts.every)
