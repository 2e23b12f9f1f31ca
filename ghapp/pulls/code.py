"""The code to plan for a pull request, the components that it affects, and the rules that bind them."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256

from msgspec.structs import replace

from ghapp.execute.destroying import destroy_refusal
from ghapp.github.api import Unavailable
from ghapp.model.components import Affected, Component
from ghapp.model.errors import PlanpostError
from ghapp.model.guards import Guards
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Pull
from ghapp.model.settings import Config
from ghapp.policy.guards import guards_for, tightened
from ghapp.pulls.desk import Desk
from ghapp.repo.discovery.affected import affected
from ghapp.repo.discovery.survey import Survey, survey
from ghapp.repo.git.repository import Git, GitError, MergeConflict


class FetchFailed(Unavailable):
    pass


@dataclass(frozen=True)
class Rules:
    """The default branch's planpost.yml."""

    commit: str
    survey: Survey | None  # None when it cannot be read
    problem: str | None = None
    # After a merge, the branch holds the pull request's own rules. So those from before bind it,
    # and today's can only add to them.
    today: "Rules | None" = None

    @property
    def config(self) -> Config:
        return self.survey.config if self.survey else Config()

    def guards(self, component: Component) -> Guards:
        known = (*self.survey.components, *self.survey.disabled) if self.survey else ()
        guards = guards_for(self.config, component, [other for other in known if other.state == component.state])
        return tightened(guards, self.today.guards(component)) if self.today else guards

    def why_not_applied(self, base: str, default_branch: str) -> Notice | None:
        if self.problem:
            return notice("pulls.rules_unreadable", branch=default_branch, error=self.problem)
        if self.config.apply is None:
            return notice("pulls.apply_off", branch=default_branch)
        if base != default_branch and base not in self.config.apply.branches:
            return notice("pulls.side_branch", branch=base, default=default_branch)
        return self.today.why_not_applied(base, default_branch) if self.today else None

    def allows_emergency(self, user: str) -> bool:
        listed = self.config.apply.emergency if self.config.apply else ()
        mine = user.casefold() in (login.removeprefix("@").casefold() for login in listed)
        return mine and (self.today is None or self.today.allows_emergency(user))


@dataclass(frozen=True, kw_only=True)
class Code:
    git: Git
    commit: str  # what is planned
    branch_commit: str  # the newest commit of the base branch that `commit` contains
    tip: str
    head: Survey
    base_commit: str  # the branch without the pull request
    base: Survey | None
    diff: str
    affected: tuple[Affected, ...]
    rules: Rules
    not_applied: Notice | None

    def why_not_destroyed(self, component: Component, doomed: Collection[str]) -> Notice | None:
        # Only the base knows who reads the state of a root that is gone from the head.
        unchanged = {each.fingerprint for each in self.head.components}
        as_before = [each for each in self.base.components if each.fingerprint in unchanged] if self.base else []
        living = {each.name: each for each in (*self.head.components, *as_before)}
        return destroy_refusal(component, self.rules.guards(component), living.values(), doomed)

    @property
    def only_planned(self) -> bool:
        """Whether applying it is by choice somebody else's work, rather than stopped by a fault."""
        return self.not_applied is not None and self.not_applied.code != "pulls.rules_unreadable"


def fetch(desk: Desk, *refspecs: str) -> Git:
    for renew in (False, True):
        git = Git.bare(desk.clone, desk.hub.git_environment(renew))
        try:
            git.fetch(f"{desk.hub.url}.git", refspecs)
        except GitError as error:
            failure = str(error)
        else:
            return git
    raise FetchFailed(failure)


def branch_refspec(branch: str) -> str:
    return f"+refs/heads/{branch}:{_local_ref(branch)}"


def _local_ref(branch: str) -> str:
    """Flat, so that a deleted branch `a` never stands in the way of `a/b`."""
    return f"refs/bases/{sha256(branch.encode()).hexdigest()}"


def branch_tip(git: Git, branch: str) -> str:
    tip = git.resolve(_local_ref(branch))
    if tip is None:
        raise FetchFailed(f"The branch {branch} was not found.")
    return tip


def fetch_pull(desk: Desk, pull: Pull) -> Git:
    # By its id, since refs/pull/N/head can lag, and so that the clone gathers no refs.
    commits = [pull.head, *([pull.merge_commit] if pull.merge_commit else [])]
    branches = {branch: branch_refspec(branch) for branch in (pull.base, pull.default_branch)}
    if pull.merge_commit and pull.base != pull.default_branch and not desk.hub.has_branch(pull.base):
        branches[pull.base] = f"+{pull.merge_commit}:{_local_ref(pull.base)}"
    return fetch(desk, *commits, *branches.values())


def read_rules(git: Git, commit: str, today: Rules | None = None) -> Rules:
    try:
        return Rules(commit, survey(git.tree(commit)), today=today)
    except GitError:
        raise
    except PlanpostError as error:
        return Rules(commit, None, str(error))


def open_code(git: Git, pull: Pull, components_wanted: bool) -> Code:
    """The head merged into the base as it is now. A conflict is raised only if a component is at stake."""
    tip = branch_tip(git, pull.base)
    rules = read_rules(git, branch_tip(git, pull.default_branch))
    try:
        merged = git.merge(tip, pull.head)
    except MergeConflict:
        unmerged = compare(
            git, git.merge_base(tip, pull.head) or tip, pull.head, rules, pull, branch_commit=tip, tip=tip
        )
        if unmerged.affected or components_wanted:
            raise
        return unmerged
    return compare(git, tip, merged, rules, pull, branch_commit=tip, tip=tip)


def merged_code(git: Git, pull: Pull) -> Code:
    """The branch just after the merge."""
    merge_commit = pull.merge_commit
    if merge_commit is None:
        raise Unavailable("GitHub has not yet said which commit merged the pull request.")
    before = git.before_merge(merge_commit, pull.head)
    rules = read_rules(git, branch_tip(git, pull.default_branch))
    if pull.base == pull.default_branch:
        rules = read_rules(git, before, today=rules)
    return compare(git, before, merge_commit, rules, pull, branch_commit=merge_commit, tip=branch_tip(git, pull.base))


def compare(git: Git, before: str, after: str, rules: Rules, pull: Pull, *, branch_commit: str, tip: str) -> Code:
    head = survey(git.tree(after), rules.config)
    not_applied = rules.why_not_applied(pull.base, pull.default_branch)
    try:
        base = rules.survey if before == rules.commit else survey(git.tree(before), rules.config)
    except PlanpostError as error:
        base, not_applied = None, notice("pulls.rules_unreadable", branch=pull.base, error=str(error))
    # With a base that cannot be read, anything may have changed. The pull request that mends it must still plan.
    everything = (Affected(component=each, reasons=("the base cannot be read",)) for each in head.components)
    return Code(
        git=git,
        commit=after,
        branch_commit=branch_commit,
        tip=tip,
        head=head,
        base_commit=before,
        base=base,
        diff=f"{pull.base} {git.diff_id(git.merge_base(before, pull.head) or before, pull.head)}",
        affected=affected(base, head) if base else tuple(everything),
        rules=rules,
        not_applied=not_applied,
    )


def at_tip(code: Code) -> Code:
    """The same change, as the branch has its components now."""
    if code.commit == code.tip:
        return code
    head = survey(code.git.tree(code.tip), code.rules.config)
    living = {component.state: component for component in head.components}
    carried = tuple(
        replace(each, component=living[each.component.state], deleted=False) if each.component.state in living else each
        for each in code.affected
        if each.deleted or each.component.state in living
    )
    return dataclasses.replace(code, commit=code.tip, branch_commit=code.tip, head=head, affected=carried)
