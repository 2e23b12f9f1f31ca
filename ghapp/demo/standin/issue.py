"""An issue, which is also the conversation of a pull request."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ghapp.demo.standin import events
from ghapp.demo.standin.records import Comment, Refusal

if TYPE_CHECKING:
    from ghapp.demo.standin.repository import Repository

BODY_LIMIT = 65_536


def checked_body(body: object) -> str:
    if not isinstance(body, str) or not body.strip():
        raise Refusal(422, "Validation Failed: Body cannot be blank")
    if len(body) > BODY_LIMIT:
        raise Refusal(422, f"Validation Failed: Body is too long (maximum is {BODY_LIMIT} characters)")
    return body


class Issue:
    permission = "issues"
    segment = "issues"

    def __init__(self, repository: Repository, author: str, title: str, body: str | None = None) -> None:
        self.repository = repository
        self.hub = repository.hub
        self.id = self.hub.next_id()
        self.number = len(repository.numbered) + 1
        self.author = author
        self.title = title
        self.body = body
        self.editor: str | None = None
        self.state = "open"
        self.state_reason: str | None = None
        self.labels: list[str] = []
        self.comments: list[Comment] = []
        self.created_at = self.updated_at = self.hub.clock.stamp(author)
        self.closed_at: int | None = None
        self.bodies = [(time.time(), body)]  # each with when it was written, in real time
        repository.numbered[self.number] = self

    @property
    def url(self) -> str:
        return f"{self.repository.url}/{self.segment}/{self.number}"

    @property
    def bot_comments(self) -> list[Comment]:
        return [comment for comment in self.comments if comment.user.endswith("[bot]")]

    def touch(self, user: str) -> int:
        self.updated_at = self.hub.clock.stamp(user)
        return self.updated_at

    def edit(self, body: str | None, *, user: str | None = None) -> None:
        """Changes the description, as its author unless another user is given."""
        with self.hub.changing():
            if body != self.body:
                self.body, self.editor = body, user or self.author
                self.bodies.append((time.time(), body))
                self.touch(self.editor)

    def comment(self, user: str, text: str) -> Comment:
        with self.hub.changing():
            body, now = checked_body(text), self.touch(user)
            comment = Comment(id=self.hub.next_id(), user=user, body=body, created_at=now, updated_at=now)
            self.comments.append(comment)
            events.issue_comment(self, comment, "created", user)
            return comment

    def edit_comment(self, comment: Comment, text: str, *, user: str | None = None) -> None:
        """As its author, unless another user is given: any writer may edit any comment."""
        with self.hub.changing():
            if checked_body(text) == comment.body:
                return
            comment.earlier.append(comment.body)
            comment.editor = user or comment.user
            comment.body, comment.updated_at = text, self.touch(comment.editor)
            events.issue_comment(self, comment, "edited", comment.editor)

    def delete_comment(self, comment: Comment, *, user: str = "admin") -> None:
        with self.hub.changing():
            self.touch(user)
            self.comments.remove(comment)
            events.issue_comment(self, comment, "deleted", user)

    def close(self, user: str | None = None) -> None:
        with self.hub.changing():
            self.state, self.closed_at = "closed", self.touch(user or self.author)

    def reopen(self, user: str | None = None) -> None:
        with self.hub.changing():
            self.touch(user or self.author)
            self.state, self.closed_at = "open", None
