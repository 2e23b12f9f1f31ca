"""A repository: its branches, people, rules and checks."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ghapp.demo.standin import events, rules
from ghapp.demo.standin.access import ROLES, Installation
from ghapp.demo.standin.gitstore import Files, GitStore
from ghapp.demo.standin.issue import Issue
from ghapp.demo.standin.pull import Pull
from ghapp.demo.standin.records import ACTIONS_BOT, CheckRun, Json, Status, WorkflowRun

if TYPE_CHECKING:
    from ghapp.demo.standin.hub import StandIn


class Repository:
    def __init__(
        self, hub: StandIn, full_name: str, collaborators: Mapping[str, str], default_branch: str, private: bool
    ) -> None:
        self.hub = hub
        self.id = hub.next_id()
        self._take_name(full_name)
        self.default_branch = default_branch
        self.private = private
        self.parent: Repository | None = None
        self.collaborators = dict(collaborators)  # login to read, triage, write, maintain or admin
        self.git = GitStore(hub.directory / "git" / f"{self.id}.git", default_branch)
        self.large_files: dict[str, bytes] = {}  # in Git LFS, by SHA-256
        self.branches: dict[str, str] = {}
        self.numbered: dict[int, Issue] = {}  # issues and pull requests share their numbers
        self.check_runs: list[CheckRun] = []
        self.statuses: dict[str, dict[str, Status]] = {}  # by commit, then context
        self.last_check_at = 0.0  # in real time
        self.workflow_runs: list[WorkflowRun] = []
        self.stacks: list[list[Pull]] = []  # each from the bottom up
        self.merge_methods = ["merge", "squash", "rebase"]
        # These guard the default branch: classic protection first, then rulesets.
        self.required_checks: list[str] = []
        self.required_approvals = 0
        self.require_code_owners = False
        self.require_linear_history = False
        self.ruleset_checks: list[str] = []
        self.rules: list[Json] = []

    def _take_name(self, full_name: str) -> None:
        self.full_name = full_name
        self.owner, self.name = full_name.split("/")
        self.url = f"{self.hub.url}/{full_name}"
        self.api_url = f"{self.hub.api_url}/repos/{full_name}"
        self.hub.repositories[full_name.lower()] = self

    def rename(self, name: str) -> None:
        with self.hub.changing():
            self.hub.former_names[self.full_name.lower()] = self.hub.repositories.pop(self.full_name.lower())
            self._take_name(f"{self.owner}/{name}")

    def add_rule(self, kind: str, **parameters: object) -> None:
        """One rule of a ruleset, as the API words it. Parameters that are left out take GitHub's defaults."""
        whole = rules.DEFAULTS.get(kind, {}) | parameters
        self.rules.append({"type": kind} | ({"parameters": whole} if whole else {}))

    def stack(self, *pulls: Pull) -> None:
        """Links them, from the bottom up, as one of GitHub's own stacks."""
        with self.hub.changing():
            self.stacks.append(list(pulls))
            for pull in pulls:
                events.pull_request(pull, "edited", pull.author, changes={})

    @property
    def installation(self) -> Installation | None:
        installation = self.hub.installations.get(self.owner)
        return installation if installation and self in installation.repositories else None

    @property
    def pulls(self) -> list[Pull]:
        return [each for each in list(self.numbered.values()) if isinstance(each, Pull)]

    @property
    def issues(self) -> list[Issue]:
        return [each for each in list(self.numbered.values()) if not isinstance(each, Pull)]

    def role(self, login: str) -> str:
        roles = {name.lower(): role for name, role in self.collaborators.items()}
        return roles.get(login.lower(), "none" if self.private else "read")

    def permission(self, login: str) -> str:
        return ROLES[self.role(login)]

    def read(self, path: str, ref: str | None = None) -> str | None:
        content = self.git.read(f"{self.resolve(ref or self.default_branch)}:{path}")
        return None if content is None else content.decode()

    def resolve(self, ref: str) -> str | None:
        """The commit that a branch or a full SHA names."""
        if sha := self.branches.get(ref.removeprefix("heads/")):
            return sha
        known = ref in self.branches.values() or (ref.isalnum() and self.git.read(f"{ref}^{{commit}}"))
        return ref if known and len(ref) == 40 else None

    def commit(
        self, branch: str, files: Files, message: str = "Change", *, author: str = "author", start: str | None = None
    ) -> str:
        """Pushes one commit. A new branch begins at `start`, or at the default branch."""
        with self.hub.changing():
            parent = self.branches.get(branch) or self.resolve(start or self.default_branch)
            sha = self.git.commit(branch, parent, files, message, author, self.hub.clock.stamp(author))
            self._moved(branch, sha, author)
            return sha

    def push(self, branch: str, sha: str | None, *, user: str = "author") -> None:
        """Points a branch at any commit, as a force push does. None deletes it."""
        with self.hub.changing():
            self.hub.clock.stamp(user)
            self.git.set_ref(f"refs/heads/{branch}", sha)
            self._moved(branch, sha, user)

    def notice_push(self, user: str) -> None:
        """Catches up with what a Git client pushed."""
        with self.hub.changing():
            found = self.git.branches()
            for branch in sorted(found.keys() | self.branches.keys()):
                if found.get(branch) != self.branches.get(branch):
                    self._moved(branch, found.get(branch), user)

    def _moved(self, branch: str, after: str | None, user: str) -> None:
        before = self.branches.pop(branch, None)
        if after:
            self.branches[branch] = after
        known = before or self.branches[self.default_branch]
        commits = self.git.log(after, f"^{known}") if after else []
        events.push(self, branch, before, after, commits, user)
        arrived = {commit.sha for commit in commits}
        for pull in (self.parent or self).pulls:
            if pull.state != "open":
                continue
            if (pull.head_repository, pull.branch) == (self, branch):
                pull.follow_branch(user)
            elif after and (pull.repository, pull.base) == (self, branch) and pull.head in arrived:
                pull.mark_merged(after, user)

    def fork(self, owner: str) -> Repository:
        with self.hub.changing():
            name = f"{owner}/{self.name}"
            if name.lower() not in self.hub.repositories:
                fork = Repository(self.hub, name, {owner: "admin"}, self.default_branch, self.private)
                fork.parent = self
            fork = self.hub.repositories[name.lower()]
            fork.take(self, self.default_branch)
            return fork

    def take(self, source: Repository, branch: str) -> None:
        """Copies a branch from a related repository, quietly."""
        self.git.copy_from(source.git, source.branches[branch], f"refs/heads/{branch}")
        self.branches[branch] = source.branches[branch]

    def open_pull(
        self,
        branch: str,
        files: Files | None = None,
        *,
        author: str = "author",
        base: str | None = None,
        title: str | None = None,
        draft: bool = False,
        fork: bool = False,
    ) -> Pull:
        """Commits `files` to the branch first, if given. With `fork`, the branch moves to the author's fork."""
        with self.hub.changing():
            base = base or self.default_branch
            source = self.fork(author) if fork else self
            if fork:
                source.take(self, base)
                if branch in self.branches and branch != base:
                    source.take(self, branch)
                    self.push(branch, None, user=author)
            if files is not None:
                source.commit(branch, files, title or "Change", author=author, start=base)
            pull = Pull(self, author, title or branch, source=source, branch=branch, base=base, draft=draft)
            events.pull_request(pull, "opened", author)
            return pull

    def open_issue(self, user: str, title: str, body: str | None = None) -> Issue:
        with self.hub.changing():
            return Issue(self, user, title, body)

    def check(self, sha: str, name: str) -> CheckRun | None:
        """The newest run of that name on the commit."""
        return next((run for run in reversed(self.check_runs) if (run.head_sha, run.name) == (sha, name)), None)

    def checks(self, sha: str) -> list[CheckRun]:
        """The newest run of each name that each App has made on the commit."""
        return list({(run.user, run.name): run for run in self.check_runs if run.head_sha == sha}.values())

    def start_check(self, sha: str, name: str, user: str) -> CheckRun:
        suite = self.hub.id_of(f"suite {self.id} {sha} {user}")
        now = self.hub.clock.now()
        return CheckRun(id=self.hub.next_id(), name=name, head_sha=sha, user=user, suite_id=suite, started_at=now)

    def set_check(self, sha: str, name: str, conclusion: str | None, *, user: str = "ci[bot]") -> CheckRun:
        """Another App's check run. Without a conclusion it is still running."""
        with self.hub.changing():
            run = self.start_check(sha, name, user)
            run.status, run.conclusion = "completed" if conclusion else "in_progress", conclusion
            run.completed_at = run.started_at if conclusion else None
            self.check_runs.append(run)
            return run

    def supersede_workflow_checks(self, sha: str) -> None:
        for run in self.check_runs:
            run.superseded |= (run.head_sha, run.user) == (sha, ACTIONS_BOT)

    def run_workflow(self, sha: str, path: str, conclusion: str | None) -> None:
        with self.hub.changing():
            now = self.hub.clock.now()
            run = WorkflowRun(id=self.hub.next_id(), path=path, head_sha=sha, conclusion=conclusion, created_at=now)
            self.workflow_runs.append(run)

    def set_status(self, sha: str, context: str, state: str) -> Status:
        """A commit status: pending, success, failure or error."""
        with self.hub.changing():
            status = Status(id=self.hub.next_id(), context=context, state=state, created_at=self.hub.clock.now())
            self.statuses.setdefault(sha, {})[context] = status
            self.last_check_at = time.time()
            return status
