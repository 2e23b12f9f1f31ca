"""A merge group: the checks that its queue waits for. The merge that follows is applied like any other."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import BRANCH, PullState
from ghapp.lifecycle.steps import Publish, Result, Step
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import notice
from ghapp.model.pulls import Pull
from ghapp.reconcile import code as codes
from ghapp.reconcile.context import JobContext
from ghapp.reconcile.host import GitHubHost
from ghapp.reconcile.loop import Loop
from ghapp.reconcile.scope import Scope
from ghapp.repo.git.repository import GitError
from ghapp.store.memory import MemoryStore


class MergeGroupHost(GitHubHost):
    def __init__(self, context: JobContext, branch: str, base: str, head: str) -> None:
        super().__init__(context)
        self._base = base
        self._group = Pull(
            number=BRANCH, author="", head=head, base=branch, default_branch=context.github.default_branch()
        )

    def advance(self) -> tuple[Loop, Step | None]:
        return self.reconcile(PullState(pull=self._group, kind="merge_group"), MemoryStore())

    def gather(self, state: PullState) -> Facts:
        context, group, base = self.context, self._group, self._base
        git = context.workspace.fetch(base, group.head, codes.branch_refspec(group.default_branch))
        rules = codes.read_rules(git, codes.branch_tip(git, group.default_branch))
        facts = Facts(now=time.time(), lease=context.lease, pull=group)
        try:
            self.code = codes.compare(git, base, group.head, rules, group, branch_commit=base, tip=base)
            facts = Scope(context, self.code, state, self.reload(facts)).facts()
        except GitError:
            raise
        except PlanpostError as error:
            facts = replace(facts, obstacle=notice("pulls.unreadable", error=str(error)))
        return replace(facts, required_checks=tuple(context.github.unmet_checks(group.base, group.head)))

    def publish(self, step: Publish, state: PullState, facts: Facts) -> Iterator[Result]:
        return self.put_checks(state, facts)
