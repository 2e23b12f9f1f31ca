"""A merge group: the checks that its queue waits for. The merge that follows is applied like any other."""

import re
import time
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ghapp.github.branch_rules import BranchRules
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import BRANCH, PullState
from ghapp.lifecycle.states import plan_to_apply
from ghapp.lifecycle.steps import Publish, Result, Step
from ghapp.lifecycle.view.checks import APPROVAL_CHECK
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import notice
from ghapp.model.pulls import Pull
from ghapp.reconcile import code as codes
from ghapp.reconcile.code import Rules
from ghapp.reconcile.context import JobContext
from ghapp.reconcile.host import GitHubHost
from ghapp.reconcile.loop import Loop
from ghapp.reconcile.scope import Scope
from ghapp.repo.git.repository import GitError
from ghapp.store.memory import MemoryStore


def queued_number(group: dict[str, Any]) -> int | None:
    """GitHub names the pull request only in the group's branch."""
    found = re.search(r"/pr-(\d+)-\w+$", group["head_ref"])
    return int(found[1]) if found else None


class MergeGroupHost(GitHubHost):
    def __init__(self, context: JobContext, branch: str, base: str, head: str, queued: PullState | None) -> None:
        """`queued` is the pull request that the group adds to `base`."""
        super().__init__(context)
        self._base, self._queued = base, queued
        self._group = Pull(
            number=BRANCH, author="", head=head, base=branch, default_branch=context.github.default_branch()
        )

    def advance(self) -> tuple[Loop, Step | None]:
        return self.reconcile(PullState(pull=self._group, kind="merge_group"), MemoryStore())

    def read(self, state: PullState) -> Facts:
        context, group, base = self.context, self._group, self._base
        git = context.workspace.fetch(base, group.head, codes.branch_refspec(group.default_branch))
        rules = codes.read_rules(git, codes.branch_tip(git, group.default_branch), listed=self.listed)
        facts = Facts(now=time.time(), lease=context.lease, pull=group)
        try:
            self.code = codes.compare(git, base, group.head, rules, group, branch_commit=base, tip=base)
            facts = Scope(context, self.code, state, self.reload(facts)).facts()
        except GitError:
            raise
        except PlanpostError as error:
            facts = replace(facts, obstacle=notice("pulls.unreadable", error=str(error)))
        required = BranchRules(context.github, group.base)
        approved = self._approved(facts, rules, required) if APPROVAL_CHECK in required.required_checks else {}
        return replace(facts, required_checks=tuple(required.required_checks), approved=approved)

    def _approved(self, facts: Facts, rules: Rules, required: BranchRules) -> dict[str, str | None]:
        """A plan that includes changes which will be applied ahead of it cannot be compared yet."""
        if self._queued is None:
            return {}
        still_approved = APPROVAL_CHECK not in required.unmet_checks(self._queued.pull.head)
        on_branch = {each.fingerprint for each in rules.survey.components} if rules.survey else set()
        approved = {}
        for name, each in facts.components.items():
            row, before = self._queued.rows.get(name), each.source.affected.before
            behind_others = each.unapplied or (before and before.fingerprint not in on_branch)
            if row and each.source.guards.approvals and not (behind_others or row.intent.destroy):
                plan = plan_to_apply(row.state)
                approved[name] = plan.digest if plan and still_approved else None
        return approved

    def publish(self, step: Publish, state: PullState, facts: Facts) -> Iterator[Result]:
        return self.put_checks(state, facts)
