"""The code to plan for a pull request, the components that it affects, and the rules that bind them."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from ghapp.github.api import Unavailable
from ghapp.github.repository import Repository
from ghapp.lifecycle.facts import Revision
from ghapp.model.components import Affected, Component
from ghapp.model.errors import PlanpostError
from ghapp.model.guards import Guards
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Landed, Pull
from ghapp.model.settings import Config, Hooks
from ghapp.policy.guards import guards_differ, guards_for, plan_inputs, tightened
from ghapp.reconcile import hooks
from ghapp.repo.discovery.affected import affected, newly_excluded
from ghapp.repo.discovery.environments import Listed
from ghapp.repo.discovery.survey import Survey, survey
from ghapp.repo.discovery.unmatched import lost_guards
from ghapp.repo.discovery.unread import unread
from ghapp.repo.git.clone import Clone
from ghapp.repo.git.repository import Git, GitError, MergeConflict

CONFIGURATION = ("*.tf", "*.tofu", "*.tf.json", "*.tofu.json", "*.tfvars", "*.tfvars.json", "*.hcl", "planpost.yml")
_TOKEN_REFUSED = re.compile(r"not found|Authentication failed|could not read Username|error: 40[134]")


class FetchFailed(Unavailable):
    pass


class CommitGone(FetchFailed):
    """Or not yet there, if it is new."""


@dataclass(frozen=True)
class Rules:
    """The default branch's planpost.yml."""

    commit: str
    survey: Survey | None  # None when it cannot be read
    problem: str | None = None
    # After a merge, the branch holds the pull request's own rules. So those from before bind it too.
    also: "Rules | None" = None
    last_read: "Rules | None" = None  # where these cannot be read: the latest before them that can
    listed: Listed = dataclasses.field(default_factory=dict)  # for every survey that is compared with these
    _hook_files: dict[Hooks, str] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def config(self) -> Config:
        return self.survey.config if self.survey else Config()

    def guards(self, component: Component) -> Guards:
        guards = guards_for(self.config, component, self.survey.on_state(component.state) if self.survey else ())
        return tightened(guards, self.also.guards(component)) if self.also else guards

    def hook_files(self, which: Hooks) -> str:
        if which not in self._hook_files:
            self._hook_files[which] = hooks.fingerprint(self.survey.tree, which) if self.survey else ""
        return self._hook_files[which]

    def hooks_of(self, component: Component) -> object:
        guards = self.guards(component)
        return guards.env, guards.hooks, self.hook_files(guards.hooks)

    def why_not_applied(self, base: str, default_branch: str) -> Notice | None:
        if self.problem:
            return notice("pulls.rules_unreadable", branch=default_branch, error=self.problem)
        if self.config.apply is None:
            return notice("pulls.apply_off", branch=default_branch)
        if base != default_branch and base not in self.config.apply.branches:
            return notice("pulls.side_branch", branch=base, default=default_branch)
        return self.also.why_not_applied(base, default_branch) if self.also else None

    def only_plans(self, base: str, default_branch: str) -> bool:
        """Whether applying is by choice somebody else's work, rather than stopped by a fault."""
        known = self.last_read if self.problem else dataclasses.replace(self, also=None)
        by_choice = known is not None and known.why_not_applied(base, default_branch) is not None
        return by_choice or (self.also is not None and self.also.only_plans(base, default_branch))

    def allows_emergency(self, user: str) -> bool:
        listed = self.config.apply.emergency if self.config.apply else ()
        mine = user.casefold() in (login.removeprefix("@").casefold() for login in listed)
        return mine and (self.also is None or self.also.allows_emergency(user))


@dataclass(frozen=True, kw_only=True)
class Code:
    git: Git
    revision: Revision  # what is planned
    branch_commit: str  # the newest commit of the base branch that it contains
    tip: str
    head: Survey
    before: Revision  # the branch without the pull request
    base: Survey | None
    diff: str
    affected: tuple[Affected, ...]
    unread: tuple[Notice, ...] = ()
    lost_guards: tuple[Notice, ...] = ()
    excluded: tuple[Notice, ...] = ()
    rules: Rules
    not_applied: Notice | None
    only_planned: bool  # by choice, rather than by a fault
    own_rules: Rules | None = None  # those that its merge put on the default branch
    as_merged: Survey | None = None  # set when `head` is the branch's tip
    after_merge: bool = False  # its merge has been dealt with, so those rules have taken effect

    @property
    def commit(self) -> str:
        return self.revision.commit

    def dependants(self, name: str) -> tuple[str, ...]:
        # Only the base knows who reads the state of a root that is gone from the head.
        before = (self.base.named(each) for each in self.base.dependants(name)) if self.base else ()
        unchanged = (each.name for each in before if each.fingerprint in self._fingerprints)
        return tuple(dict.fromkeys((*self.head.dependants(name), *unchanged)))

    @cached_property
    def _fingerprints(self) -> set[str]:
        return {each.fingerprint for each in self.head.components}

    def later_code(self, component: Component) -> str:
        """Names the component's code, if that is no longer what was merged."""
        merged = self.as_merged.on_state(component.state) if self.as_merged else (component,)
        same = any(each.fingerprint == component.fingerprint for each in merged)
        return "" if same or component.state not in self.living else component.fingerprint

    @cached_property
    def living(self) -> set[str]:
        return {each.state for each in self.head.components}

    def guards_change(self, component: Component) -> bool:
        own = self.own_rules
        return own is not None and plan_inputs(own.guards(component)) != plan_inputs(self.rules.guards(component))

    def rules_for(self, component: Component, unready: bool) -> Rules:
        """Once its merge has been dealt with, today's hooks and variables are used. The stricter gates still bind.

        An `unready` apply must pass the hooks that it began with, unless a later commit has replaced them.
        """
        own, today = self.own_rules, self.rules.also
        if not (self.after_merge and own and today):
            return self.rules
        if unready and own.hooks_of(component) == today.hooks_of(component) and not self.guards_change(component):
            return self.rules
        return dataclasses.replace(today, also=dataclasses.replace(self.rules, also=None))


def fetch(github: Repository, clone: Path, *wanted: str) -> Git:
    for environment in github.git_environments():
        try:
            git = Clone(clone, lambda: fetch(github, clone, *wanted), environment)
            git.fetch(f"{github.url}.git", wanted)
        except GitError as error:
            complaint = str(error)
            if not _TOKEN_REFUSED.search(complaint):
                break
        else:
            return git
    raise CommitGone(complaint) if "not our ref" in complaint else FetchFailed(complaint)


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


def refspecs(pull: Pull, base_is_gone: bool) -> list[str]:
    # By its id, since refs/pull/N/head can lag, and so that the clone gathers no refs.
    commits = [pull.head, *([pull.merge_commit] if pull.merge_commit else [])]
    branches = {branch: branch_refspec(branch) for branch in (pull.base, pull.default_branch)}
    if base_is_gone:
        branches[pull.base] = f"+{pull.merge_commit}:{_local_ref(pull.base)}"
    return [*commits, *branches.values()]


def read_rules(git: Git, commit: str, with_last_read: bool = False, listed: Listed = {}) -> Rules:
    try:
        return Rules(commit, survey(git.tree(commit), listed=listed), listed=listed)
    except (GitError, Unavailable):
        raise
    except PlanpostError as error:
        changes = git.history(commit, "--max-count=50", paths=CONFIGURATION) if with_last_read else ()
        earlier = (parent for each in changes for parent in git.parents(each)[:1])
        return Rules(commit, None, str(error), last_read=first_readable(git, earlier, listed), listed=listed)


def first_readable(git: Git, commits: Iterable[str], listed: Listed) -> Rules | None:
    return next((rules for commit in commits if (rules := read_rules(git, commit, listed=listed)).survey), None)


def open_code(git: Git, pull: Pull, rules: Rules, components_wanted: bool) -> Code:
    """The head merged into the base as it is now. A conflict is raised only if a component is at stake."""
    tip = branch_tip(git, pull.base)
    try:
        merged = git.merge(tip, pull.head)
    except MergeConflict:
        fork_point = git.merge_base(tip, pull.head) or tip
        unmerged = compare(git, fork_point, pull.head, rules, pull, branch_commit=tip, tip=tip)
        if unmerged.affected or components_wanted:
            raise
        return unmerged
    code = compare(git, tip, merged, rules, pull, branch_commit=tip, tip=tip)
    return dataclasses.replace(code, revision=Revision(merged, (tip, pull.head)))


def whole_branch(git: Git, branch: str, rules: Rules, found: Survey, watched: bool) -> Code:
    everything = (Affected(component=each, reasons=(), before=each) for each in found.components)
    return Code(
        git=git,
        revision=Revision(rules.commit),
        branch_commit=rules.commit,
        tip=rules.commit,
        head=found,
        before=Revision(rules.commit),
        base=found,
        diff="",
        affected=tuple(everything) if watched else (),
        rules=rules,
        not_applied=rules.why_not_applied(branch, branch),
        only_planned=rules.only_plans(branch, branch),
    )


def compare(git: Git, before: str, after: str, rules: Rules, pull: Pull, *, branch_commit: str, tip: str) -> Code:
    head = survey(git.tree(after), rules.config, rules.listed)
    not_applied = rules.why_not_applied(pull.target, pull.default_branch)
    if not (rules.problem or rules.config.apply) and head.config.apply:
        not_applied = notice("pulls.turns_apply_on")
    try:
        base = rules.survey if before == rules.commit else survey(git.tree(before), rules.config, rules.listed)
    except (GitError, Unavailable):
        raise
    except PlanpostError as error:
        base, not_applied = None, notice("pulls.rules_unreadable", branch=pull.base, error=str(error))
    # With a base that cannot be read, anything may have changed. The pull request that mends it must still plan.
    everything = (Affected(component=each, reasons=("the base cannot be read",)) for each in head.components)
    changes = affected(base, head) if base else tuple(everything)
    return Code(
        git=git,
        revision=Revision(after),
        branch_commit=branch_commit,
        tip=tip,
        head=head,
        before=Revision(before),
        base=base,
        diff=git.diff_id(_fork_point(git, before, pull), pull.head),
        affected=changes,
        unread=unread(base, head, rules.config.ignore) if base else (),
        lost_guards=lost_guards(base, head, changes) if base else (),
        excluded=newly_excluded(base, head) if base else (),
        rules=rules,
        not_applied=not_applied,
        only_planned=rules.only_plans(pull.target, pull.default_branch),
    )


def _fork_point(git: Git, before: str, pull: Pull) -> str:
    """In a stack that was squashed, the branch does not have the commit on which this was built."""
    found = git.merge_base(before, pull.head) or before
    beneath = stacked_on(git, pull, found)
    return beneath[-1].head if beneath else found


def stacked_on(git: Git, pull: Pull, trunk: str) -> list[Landed]:
    """The pull requests of its stack whose commits it has, and `trunk` has not."""
    beneath = pull.stack.beneath.values() if pull.stack else ()
    return [each for each in beneath if git.is_ancestor(each.head, pull.head) and not git.is_ancestor(each.head, trunk)]


def at_tip(code: Code, after_merge: bool) -> Code:
    """The same change, as the branch has its components now. `after_merge`, with what its own guards then change."""
    today = code.rules.also if after_merge else None
    if code.commit == code.tip and not (today and today.config != code.rules.config):
        return dataclasses.replace(code, after_merge=after_merge)
    head = survey(code.git.tree(code.tip), (today or code.rules).config, code.rules.listed)
    living = {component.state: component for component in head.components}
    carried = tuple(
        replace(each, component=living[each.component.state], deleted=False) if each.component.state in living else each
        for each in (*code.affected, *(_changed_by_guards(code) if after_merge else ()))
    )
    code = dataclasses.replace(code, as_merged=code.as_merged or code.head, after_merge=after_merge)
    return dataclasses.replace(code, revision=Revision(code.tip), branch_commit=code.tip, head=head, affected=carried)


def _changed_by_guards(code: Code) -> Iterator[Affected]:
    own = code.own_rules.survey if code.own_rules else None
    if own and guards_differ(code.rules.config, own.config):
        planned = {each.component.state for each in code.affected}
        enabled = {each.state for each in code.head.components}
        for each in own.components:
            if each.state not in planned and (each.state not in enabled or code.guards_change(each)):
                yield Affected(component=each, reasons=("this merge changed its guards",), before=each)
