"""The one writer of a pull request's comment and replies."""

import hmac
import re
from functools import cached_property
from hashlib import sha256
from typing import Any, Protocol

from ghapp.github.api import Refused
from ghapp.github.repository import Repository
from ghapp.lifecycle.pull import Summary
from ghapp.lifecycle.steps import Posted
from ghapp.model.errors import Overtaken, PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Comment
from ghapp.model.report import COMMENT_BYTES, Report
from ghapp.render import markdown, notices

MARKER = "<!-- planpost:summary"
ENCLOSURE = "<!-- planpost:sealed "
BODY_BYTES = 65_500
_REPLY = "<!-- planpost:reply"
_HEAD = re.compile(rf"{MARKER} (\w+) (\w+) -->(.*)", re.DOTALL)


class Enclosure(Protocol):
    """What a store has travel at the end of the text."""

    def size(self) -> int: ...

    def seal(self, text: str) -> str: ...


def without_enclosure(body: str) -> str:
    return body.rpartition(ENCLOSURE)[0].rstrip() if ENCLOSURE in body else body


def is_summary(comment: Comment, login: str) -> bool:
    return comment.author == login and comment.body.startswith(MARKER)


def is_tampering(payload: dict[str, Any]) -> bool:
    """Whether this `issue_comment` event is someone else's edit or deletion of a summary."""
    comment = payload["comment"]
    was = (payload.get("changes") or {}).get("body", {}).get("from", comment["body"])
    return bool(was.startswith(MARKER) and payload["sender"]["id"] != comment["user"]["id"])


def wrong_login(author: str) -> PlanpostError:
    return PlanpostError(f"This token writes as {author}. Set the input `login` to that.")


class Publisher:
    """With `gives_way`, it raises Overtaken rather than write over a comment that has changed since it was read."""

    def __init__(self, github: Repository, login: str, number: int, key: bytes, gives_way: bool = False) -> None:
        self.github, self.login, self.number = github, login, number
        self.enclosure: Enclosure | None = None
        self._key, self._gives_way = key, gives_way
        self._unsure = False  # a write may have happened without our hearing of it

    @cached_property
    def comments(self) -> list[Comment]:
        return self.github.comments(self.number)

    @cached_property
    def comment(self) -> Comment | None:
        return next((each for each in self.comments if is_summary(each, self.login)), None)

    @cached_property
    def summary(self) -> Summary:
        """Its time moves with the text, not with the enclosure."""
        return self._read(self.comment)

    def _read(self, comment: Comment | None) -> Summary:
        found = comment and _HEAD.fullmatch(without_enclosure(comment.body))
        ours = found and hmac.compare_digest(found[2].encode(), self._signature(found[1], found[3]).encode())
        return Summary(found[1] if found and ours else None, comment.updated_at if comment else 0)

    def _signature(self, label: str, text: str) -> str:
        # GitHub may change line ends and trim spaces.
        return hmac.new(self._key, " ".join([str(self.number), label, *text.split()]).encode(), sha256).hexdigest()[:16]

    def publish(self, label: str, report: Report) -> Posted:
        self._drop_duplicates()
        if not (self.comment or self._unsure or report.components or report.alerts):
            return Posted(self.summary, self.summary)
        text = markdown.render(report, COMMENT_BYTES - (self.enclosure.size() if self.enclosure else 0)).strip()
        text = f"{MARKER} {label} {self._signature(label, text)} -->\n{text}"
        if self.comment and not self._unsure and without_enclosure(self.comment.body) == text:
            return Posted(self.summary, self.summary)
        self._look_again()
        found = self.summary
        self.summary = self._read(self._write(text))
        return Posted(found, self.summary)

    def enclose_again(self, trust_text: bool, create: bool) -> None:
        """Writes the enclosure alone. A text that is not to be trusted, or leaves no room, gives way to a few words."""
        assert self.enclosure
        known = self.comment
        text = without_enclosure(known.body) if known and (trust_text or self.summary.label) else ""
        body = text + self.enclosure.seal(text)
        if (known and known.body == body and not self._unsure) or not (known or create):
            return
        self._look_again()
        if text and len(body.encode()) <= BODY_BYTES:
            self._write(text)
        else:
            self.summary = self._read(self._write(f"{MARKER} -->\n{notices.markdown(notice('action.working'))}"))

    def _look_again(self) -> None:
        """An edit by someone else must be noticed before it is written over."""
        known, summary = self.comment, self.summary
        if self._unsure:
            now = next((each for each in self.github.comments(self.number) if is_summary(each, self.login)), None)
        else:
            now = known and self.github.find_comment(known.id)
        if now != known:
            ours = self._unsure and self._read(now).label == summary.label
            if self._gives_way and now and not self._unsure:
                raise Overtaken("the comment was changed meanwhile")
            self.comment, self.summary = now, summary if ours else self._read(now)
        self._unsure = False

    def _write(self, text: str) -> Comment:
        body, known = text + (self.enclosure.seal(text) if self.enclosure else ""), self.comment
        if known and known.body == body:
            return known
        self._unsure = True
        try:
            written = self.github.edit_comment(known.id, body) if known else None
        except Refused as refusal:
            if refusal.status != 404:  # someone has just deleted it
                raise
            written = None
        self.comment = written = written or self.github.comment(self.number, body)
        self._unsure = False
        if written.author != self.login:
            raise wrong_login(written.author)
        return written

    @cached_property
    def _reply_markers(self) -> set[str]:
        return {_marker_of(each) for each in self.comments if each.author == self.login}

    def has_reply(self, occasion: int | str) -> bool:
        return _reply_marker(occasion) in self._reply_markers

    def reply(self, occasion: int | str, *said: Notice) -> None:
        """Once for each `occasion`, such as a command's comment."""
        if not self.has_reply(occasion):
            self.github.comment(self.number, "\n\n".join([_reply_marker(occasion), *map(notices.markdown, said)]))
            self._reply_markers.add(_reply_marker(occasion))

    def _drop_duplicates(self) -> None:
        """A write that timed out can land after the one that was sent in its place."""
        first: dict[str, Comment] = {}
        for comment in list(self.comments):
            marker = MARKER if comment.body.startswith(MARKER) else _marker_of(comment)
            ours = comment.author == self.login and marker.startswith((MARKER, _REPLY))
            if ours and first.setdefault(marker, comment) is not comment:
                self.github.delete_comment(comment.id)
                self.comments.remove(comment)


def _marker_of(comment: Comment) -> str:
    return comment.body.partition("\n")[0].strip()


def _reply_marker(occasion: int | str) -> str:
    return f"{_REPLY} {occasion} -->"
