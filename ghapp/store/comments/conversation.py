"""GitHub as the Action's flow sees it: every summary that it posts leaves with the latest record sealed inside."""

import threading
from typing import Any

import msgspec

from ghapp.action.job import Job
from ghapp.github.api import FixedToken, Refused
from ghapp.github.repository import Repository, comment_from
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import notice
from ghapp.model.pulls import Check, Comment
from ghapp.pulls.board import MARKER
from ghapp.pulls.desk import Contended
from ghapp.render.notices import markdown
from ghapp.store.comments.envelope import BODY_BYTES, Carried, Envelopes, without_envelope
from ghapp.store.comments.trimming import ever_smaller

USUAL_RECORD_BYTES = 28_000
LARGEST_RECORD_BYTES = 60_000
# A record that has no room for how its applies may end is refused before they begin.
ENDINGS_BYTES, EACH_ENDING_BYTES = 6_000, 60
HEADROOM = 2_000  # a record grows between one summary and the next


class Hub(Repository):
    def __init__(self, job: Job) -> None:
        super().__init__(job.environ["GITHUB_API_URL"], FixedToken(job.token), job.repository)
        self.login = job.login

    def comment(self, number: int, body: str) -> Comment:
        posted = super().comment(number, body)
        if posted.author != self.login:
            raise PlanpostError(f"This token writes as {posted.author}. Set the input `login` to that.")
        return posted

    def raw_comments(self, number: int) -> list[dict[str, Any]]:
        return list(self.api.pages(f"{self.path}/issues/{number}/comments"))

    def is_summary(self, raw: dict[str, Any]) -> bool:
        comment = comment_from(raw)
        return comment.author == self.login and comment.body.startswith(MARKER)


class SilentHub(Hub):
    """For a token that cannot write. It hears no commands, since it could not answer them."""

    def comments(self, number: int) -> list[Comment]:
        return []

    def comment(self, number: int, body: str) -> Comment:
        return self.edit_comment(0, body)

    def edit_comment(self, comment_id: int, body: str) -> Comment:
        return Comment(id=comment_id, author=self.login, body=body, created_at=0, updated_at=0)

    def put_check(self, check: Check, head: str, external_id: str, run_id: int | None = None) -> int:
        return 0


def fitted(envelopes: Envelopes, carried: Carried) -> tuple[msgspec.Raw, int]:
    """A snapshot that fits beside a summary, and the length of its envelope."""
    for record in ever_smaller(carried.record):
        snapshot = msgspec.Raw(msgspec.json.encode(Carried(record, carried.epoch)))
        size = len(envelopes.close(snapshot, "", record.head or "-"))
        if size <= USUAL_RECORD_BYTES:
            break
    unbegun = all(hold.stage == "reserved" for hold in record.holds.values())
    to_come = ENDINGS_BYTES + EACH_ENDING_BYTES * len(record.holds) if unbegun else 0
    if size + to_come > LARGEST_RECORD_BYTES:
        raise PlanpostError(
            f"What must be remembered of these {len(record.slots)} components does not fit in a comment. "
            "Split the change, or use the App."
        )
    return snapshot, size


class Conversation(Hub):
    """One pull request. A plan job gives way if another job has written its summary since; an apply job never does."""

    def __init__(self, job: Job, envelopes: Envelopes, number: int) -> None:
        super().__init__(job)
        self.number = number
        self.found: dict[str, Any] | None = None  # the summary, as it first stood
        self._gives_way = not job.applies
        self._envelopes = envelopes
        self._lock = threading.Lock()
        self._looked = False
        self._summary: Comment | None = None
        self._unsure = False  # a write may have happened without our hearing of it
        self._text = self._head = self._reserved = ""
        self._snapshot = msgspec.Raw()

    def comments(self, number: int) -> list[Comment]:
        listed = self.raw_comments(number)
        if number == self.number and not self._looked:
            self._looked, self.found = True, next(filter(self.is_summary, listed), None)
            self._summary = comment_from(self.found) if self.found else None
        return [comment_from(raw) for raw in listed]

    def vouch(self) -> None:
        """The summary's text is our own, so it may be sealed again as it is."""
        self._text = without_envelope(self._summary.body) if self._summary else ""

    def carry(self, carried: Carried) -> str:
        """Takes the record for later writes. Gives a filler of the length that a summary must leave free."""
        snapshot, size = fitted(self._envelopes, carried)
        with self._lock:
            self._snapshot, self._head = snapshot, carried.record.head or "-"
        return "." * (size + HEADROOM)

    def reserve(self, carried: Carried) -> str:
        self._reserved = self.carry(carried)
        return self._reserved

    def comment(self, number: int, body: str) -> Comment:
        return self.edit_comment(0, body) if body.startswith(MARKER) else super().comment(number, body)

    def edit_comment(self, comment_id: int, body: str) -> Comment:
        with self._lock:
            self._text = body.removesuffix(self._reserved).rstrip()
            return self._write()

    def flush(self, create: bool = False) -> None:
        with self._lock:
            if self._snapshot and (create or self._summary):
                self._write()

    def _write(self) -> Comment:
        body = self._sealed(self._text)
        if not self._text or len(body.encode()) > BODY_BYTES:
            body = self._sealed(f"{MARKER} -->\n{markdown(notice('action.working'))}")
        if self._unsure:
            listed = filter(self.is_summary, self.raw_comments(self.number))
            self._summary, self._unsure = next(map(comment_from, listed), None), False
        if self._summary and self._summary.body == body:
            return self._summary
        if self._gives_way and self._summary:
            self._check_unchanged(self._summary)
        self._unsure = True
        self._summary = self._edited(body) or super().comment(self.number, body)
        self._unsure = False
        return self._summary

    def _sealed(self, text: str) -> str:
        return text + self._envelopes.close(self._snapshot, f"pull {self.number}", self._head, text)

    def _check_unchanged(self, known: Comment) -> None:
        now = self.api.find(f"{self.path}/issues/comments/{known.id}")
        if now and now["body"] != known.body:
            raise Contended("the comment was changed meanwhile")

    def _edited(self, body: str) -> Comment | None:
        try:
            return super().edit_comment(self._summary.id, body) if self._summary else None
        except Refused as refusal:
            if refusal.status != 404:  # someone deleted it
                raise
            return None
