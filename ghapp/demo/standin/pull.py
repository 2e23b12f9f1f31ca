"""A pull request, and what people do to one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ghapp.demo.standin import events
from ghapp.demo.standin.gitstore import Conflict, Files
from ghapp.demo.standin.issue import Issue
from ghapp.demo.standin.records import CheckRun, Json, Refusal, Review

if TYPE_CHECKING:
    from ghapp.demo.standin.repository import Repository

Method = Literal["merge", "squash", "rebase"]


class Pull(Issue):
    permission = "pull_requests"
    segment = "pull"

    def __init__(
        self,
        repository: Repository,
        author: str,
        title: str,
        *,
        source: Repository,
        branch: str,
        base: str,
        draft: bool,
    ) -> None:
        self.head_repository = source
        self.branch = branch
        self.base = base
        self.draft = draft
        self.head = source.branches[branch]
        self.base_sha = repository.branches[base]  # as on GitHub, it lags the base branch until the next push here
        self.reviews: list[Review] = []
        self.merge_commit: str | None = None
        self.merged_by: str | None = None
        self._queued: tuple[str, str, str] | None = None  # base, head, and the merge group's commit
        self.merge_result: Json | None = None  # of the last asynchronous merge
        self._test_merges: dict[tuple[str, str], str | None] = {}
        self._sizes: dict[tuple[str, str], dict[str, int]] = {}
        super().__init__(repository, author, title)
        self._take_head()

    @property
    def merged(self) -> bool:
        return self.merge_commit is not None

    @property
    def queued(self) -> bool:
        return self._queued is not None and self.state == "open"

    @property
    def stack(self) -> list[Pull]:
        return next((each for each in self.repository.stacks if self in each), [])

    @property
    def target(self) -> str:
        """The branch on which it will land, and whose rules bind it."""
        return (self.stack or [self])[0].base

    @property
    def landing(self) -> list[Pull]:
        """Those that merge when it does, from the bottom up."""
        return [each for each in self.stack[: self.stack.index(self) + 1] if not each.merged] if self.stack else [self]

    @property
    def checks(self) -> list[CheckRun]:
        return self.repository.checks(self.head)

    def check(self, name: str) -> CheckRun | None:
        """The newest run of that name on the head."""
        return self.repository.check(self.head, name)

    def set_check(self, name: str, conclusion: str | None) -> CheckRun:
        return self.repository.set_check(self.head, name, conclusion)

    def set_status(self, context: str, state: str) -> None:
        self.repository.set_status(self.head, context, state)

    def rerun(self, check: str | CheckRun, user: str = "author", *, suite: bool = False) -> None:
        """Presses "Re-run" on a check, or with `suite`, "Re-run all checks"."""
        with self.hub.changing():
            run = self.check(check) if isinstance(check, str) else check
            if run is None:
                raise LookupError(f"{self.head} has no check named {check}")
            self.hub.clock.stamp(user)
            (events.check_suite if suite else events.check_run)(self.repository, run, user)

    def commit(self, files: Files, message: str = "Change", *, author: str | None = None) -> str:
        return self.head_repository.commit(self.branch, files, message, author=author or self.author)

    def rebase(self) -> str:
        """Force-pushes the branch onto the base's tip. Reviews move to the new head, as they can on GitHub."""
        with self.hub.changing():
            git, before = self.repository.git, self.head
            sha = git.rebase(before, self.repository.branches[self.base], self.hub.clock.advance())
            for review in self.reviews:
                if review.commit_id == before:
                    review.commit_id = sha
            return self._push(sha)

    def update_branch(self) -> str:
        """Merges the base into the branch."""
        with self.hub.changing():
            parents = [self.head, self.repository.branches[self.base]]
            return self._push(self._merge(parents, f"Merge branch '{self.base}'", self.author))

    def retarget(self, base: str, user: str | None = None) -> None:
        with self.hub.changing():
            changes = {"base": {"ref": {"from": self.base}, "sha": {"from": self.base_sha}}}
            self.base, self.base_sha = base, self.repository.branches[base]
            self.touch(user or self.author)
            events.pull_request(self, "edited", user or self.author, changes=changes)

    def edit(self, body: str | None, *, user: str | None = None) -> None:
        with self.hub.changing():
            if body != self.body:
                changes = {"body": {"from": self.body or ""}}
                super().edit(body, user=user)
                events.pull_request(self, "edited", user or self.author, changes=changes)

    def mark_ready(self) -> None:
        with self.hub.changing():
            self.draft = False
            self.touch(self.author)
            events.pull_request(self, "ready_for_review", self.author)

    def approve(self, user: str = "reviewer") -> Review:
        return self.review(user, "APPROVED")

    def request_changes(self, user: str = "reviewer") -> Review:
        return self.review(user, "CHANGES_REQUESTED")

    def review(self, user: str, state: str = "COMMENTED", commit: str | None = None) -> Review:
        """Of the head, unless the reviewer's page still showed an older `commit`."""
        with self.hub.changing():
            if user == self.author and state != "COMMENTED":
                raise Refusal(422, "Can not approve or request changes on your own pull request")
            now = self.touch(user)
            review = Review(
                id=self.hub.next_id(), user=user, state=state, commit_id=commit or self.head, submitted_at=now
            )
            self.reviews.append(review)
            events.review(self, review, "submitted", user)
            return review

    def dismiss(self, review: Review | str, user: str = "admin") -> None:
        """Dismisses a review, or the last one by a login."""
        with self.hub.changing():
            if isinstance(review, str):
                review = [each for each in self.reviews if each.user == review][-1]
            review.state = "DISMISSED"
            self.touch(user)
            events.review(self, review, "dismissed", user)

    def enqueue(self, user: str = "author") -> str:
        """Joins the merge queue, and gives the commit that needs checks. `merge` then lands that commit."""
        with self.hub.changing():
            base = self.repository.branches[self.target]
            sha = self._merge([base, self.head], self._merge_message(), user)
            branch = f"gh-readonly-queue/{self.target}/pr-{self.number}-{base}"
            self.repository.push(branch, sha, user="github-merge-queue[bot]")
            self._queued = (base, self.head, sha)
            events.merge_group(self, branch, base, sha, user)
            return sha

    def merge(self, user: str = "author", method: Method = "merge") -> str:
        """Merges whatever the branch's rules say, as an administrator can. Gives the base's new tip."""
        with self.hub.changing():
            if self.state != "open":
                raise Refusal(405, "Pull Request is not mergeable")
            base, landing = self.repository.branches[self.target], self.landing
            commits = self._land(base, user, method)
            self.base_sha = base if self.base == self.target else self.base_sha
            self.repository.push(self.target, commits[-1], user=user)
            for pull, sha in zip(landing, commits, strict=True):
                if not pull.merged:
                    pull.mark_merged(sha, user)
            for above in [each for each in self.stack if not each.merged]:
                if above.base == self.branch:
                    above.retarget(self.target, user)
                above.rebase()
            return commits[-1]

    def _land(self, base: str, user: str, method: Method) -> list[str]:
        """The commit that merges each of `landing`."""
        git, now, landing = self.repository.git, self.hub.clock.stamp(user), self.landing
        if self._queued and self._queued[:2] == (base, self.head):
            return [self._queued[2]] * len(landing)
        if method == "merge":
            return [self._merge([base, self.head], self._merge_message(), user)] * len(landing)
        commits = [base]
        for pull in landing:
            if method == "rebase":
                commits.append(git.rebase(pull.head, base, now))
            else:
                tree = git.merged_tree(base, pull.head)
                commits.append(git.commit_tree(tree, commits[-1:], f"{pull.title} (#{pull.number})", user, now))
        return commits[1:]

    def mark_merged(self, sha: str, user: str) -> None:
        self.merge_commit, self.merged_by = sha, user
        self.close(user)

    def close(self, user: str | None = None) -> None:
        with self.hub.changing():
            super().close(user)
            events.pull_request(self, "closed", user or self.author)

    def reopen(self, user: str | None = None) -> None:
        with self.hub.changing():
            if self.merged:
                raise Refusal(422, "A merged pull request cannot be reopened")
            super().reopen(user)
            self._take_head()
            events.pull_request(self, "reopened", user or self.author)

    def follow_branch(self, user: str) -> None:
        if self.branch not in self.head_repository.branches:
            self.close(user)
            return
        before = self.head
        self._take_head()
        self.touch(user)
        events.pull_request(self, "synchronize", user, before=before, after=self.head)

    def test_merge(self) -> str | None:
        """The commit at `refs/pull/N/merge`; None when the branches conflict."""
        with self.hub.changing():
            pair = (self.repository.branches[self.base], self.head)
            if pair not in self._test_merges:
                try:
                    self._test_merges[pair] = self._merge(list(pair), "Test merge", "github[bot]")
                except Conflict:
                    self._test_merges[pair] = None
                self.repository.git.set_ref(f"refs/pull/{self.number}/merge", self._test_merges[pair])
            return self._test_merges[pair]

    def size(self) -> dict[str, int]:
        pair = (self.base_sha, self.head)
        if pair not in self._sizes:
            changes = self.repository.git.changes(*pair).values()
            self._sizes[pair] = {
                "commits": len(self.repository.git.log(self.head, f"^{self.base_sha}")),
                "additions": sum(added for added, _ in changes),
                "deletions": sum(removed for _, removed in changes),
                "changed_files": len(changes),
            }
        return self._sizes[pair]

    def _take_head(self) -> None:
        self.head = self.head_repository.branches[self.branch]
        self.base_sha = self.repository.branches[self.base]
        ref = f"refs/pull/{self.number}/head"
        if self.head_repository is self.repository:
            self.repository.git.set_ref(ref, self.head)
        else:
            self.repository.git.copy_from(self.head_repository.git, self.head, ref)

    def _push(self, sha: str) -> str:
        if self.head_repository is not self.repository:
            self.repository.git.set_ref(f"refs/pull/{self.number}/head", sha)
            self.head_repository.git.copy_from(self.repository.git, sha, f"refs/heads/{self.branch}")
        self.head_repository.push(self.branch, sha, user=self.author)
        return sha

    def _merge(self, parents: list[str], message: str, user: str) -> str:
        git = self.repository.git
        return git.commit_tree(git.merged_tree(*parents), parents, message, user, self.hub.clock.stamp(user))

    def _merge_message(self) -> str:
        return f"Merge pull request #{self.number} from {self.head_repository.owner}/{self.branch}\n\n{self.title}"
