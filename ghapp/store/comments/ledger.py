"""One closed issue that has what outlives a pull request: each Terraform state's record, and the unapplied merges.

Reading every pull request's comment instead would spend the token's hourly requests. Only apply jobs write here,
and they run one at a time.
"""

import time
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import replace

from ghapp.github.api import Refused
from ghapp.github.publisher import BODY_BYTES, is_summary
from ghapp.github.repository import Repository, comment_from, seconds
from ghapp.lifecycle.pull import PullState
from ghapp.model.errors import PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Comment
from ghapp.render.notices import markdown
from ghapp.store import format1
from ghapp.store.comments.envelope import Carried, Envelopes, Versioned
from ghapp.store.protocol import Conflict, Neighbour
from ghapp.store.sealing import BrokenSeal

TITLE = "Planpost ledger"
LABEL = "planpost-ledger"
MARKER = "<!-- planpost:ledger -->"
REBUILD = "rebuild"
RECORD_BYTES = 30_000  # past this, the records move into comments on the issue
STATES_PER_PAGE = 100
COMMENTS_READ_AT_FIRST = 2_000
RECENT_MERGES = 100
RECENT_SECONDS = 3 * 86400


class Entry(Struct, frozen=True):
    """A pull request that has a hold, or a merge that is not fully applied."""

    pull: Neighbour
    epoch: int


class Book(Struct, omit_defaults=True):
    pulls: dict[int, Entry] = {}
    records: dict[str, Versioned] = {}
    pages: list[int] = []  # comments with more of `records`
    taken: list[int] = []  # recent merges that will start no apply
    scanned: str | None = None


class Ledger:
    """Reads as empty while `damage` is set."""

    def __init__(self, github: Repository, login: str, envelopes: Envelopes, writable: bool) -> None:
        self.damage: Notice | None = None
        self.book = Book()
        self.records: dict[str, Versioned] = {}  # the book's and its pages'
        self.envelopes, self.writable = envelopes, writable
        self._github, self._login = github, login
        self._pending: dict[int, Neighbour] | None = None
        self._issue = self._find()
        if self._issue and (self._issue["body"] or "").strip().strip("`").lower() != REBUILD:
            self._read(self._issue)
        elif writable:
            self._rebuild()

    def take(self, records: Mapping[str, Versioned]) -> None:
        """Of those that are later than ours."""
        known = self.records
        later = {
            state: each for state, each in records.items() if state not in known or known[state].version < each.version
        }
        self.book.records |= later
        self.records |= later

    def entry_for(self, state: PullState, holds: bool) -> Neighbour | None:
        listed = holds or (state.pull.phase == "merged" and (state.merge_pending or state.live_states))
        return Neighbour.of(state) if listed else None

    def note(self, number: int, entry: Neighbour | None, epoch: int) -> None:
        self.book.pulls.pop(number, None)
        if entry:
            self.book.pulls[number] = Entry(entry, epoch)

    def neighbours(self) -> list[Neighbour]:
        """For an apply job these include the merges whose own runs are late, or will never come."""
        if self._pending is None:
            self._pending = dict(self._pending_merges()) if self.writable else {}
        return list(({number: each.pull for number, each in self.book.pulls.items()} | self._pending).values())

    def prepare(self) -> None:
        """Makes sure that there is an issue, and that no job which overlaps this one has written it."""
        known = self._issue
        self._issue = self._github.api.find(self._path) if known else self._find() or self._create()
        if known and self._issue and self._issue["body"] not in (known["body"], self._body()):
            self._read(self._issue)
            if self.damage:
                raise PlanpostError(markdown(self.damage))
            raise Conflict

    def write(self) -> None:
        """May be repeated after a failure."""
        self._issue = self._issue or self._find() or self._create()
        book = self.book
        if len(self.envelopes.close(book.records, "")) > RECORD_BYTES:
            while page := dict(islice(book.records.items(), STATES_PER_PAGE)):
                body = markdown(notice("action.ledger_page")) + self.envelopes.close(page, "ledger page")
                book.pages.append(self._github.comment(self._issue["number"], body).id)
                book.records = {state: each for state, each in book.records.items() if state not in page}
        labels = sorted({LABEL, *(label["name"] for label in self._issue["labels"])})
        wanted = {"body": self._body(), "labels": labels, "state": "closed"}
        self._issue = self._github.api.send("PATCH", self._path, wanted)

    @property
    def is_behind(self) -> bool:
        """Whether the issue lacks something that is known here."""
        return self._issue is not None and self._issue["body"] != self._body()

    @property
    def _path(self) -> str:
        assert self._issue
        return f"{self._github.path}/issues/{self._issue['number']}"

    def _body(self) -> str:
        body = f"{MARKER}\n{markdown(notice('action.ledger'))}{self.envelopes.close(self.book, 'ledger')}"
        if len(body) > BODY_BYTES:
            numbers = ", ".join(f"#{number}" for number in sorted(self.book.pulls)[:10])
            raise PlanpostError(f"Too much is held, or merged but not applied. Finish some of these first: {numbers}.")
        return body

    def _create(self) -> dict[str, Any]:
        body = f"{MARKER}\n{markdown(notice('action.ledger'))}{self.envelopes.close(Book(), 'ledger')}"
        try:
            return dict(
                self._github.api.send(
                    "POST", f"{self._github.path}/issues", {"title": TITLE, "body": body, "labels": [LABEL]}
                )
            )
        except Refused as refusal:
            raise PlanpostError(
                "The Action keeps its holds in one issue, so applying needs the repository's Issues turned on, "
                f"and `issues: write`. {refusal}"
            ) from None

    def _find(self) -> dict[str, Any] | None:
        def is_ledger(raw: dict[str, Any]) -> bool:
            return bool(raw["title"] == TITLE or (raw.get("body") or "").startswith(MARKER))

        labelled = self._github.own_issue(self._login, is_ledger, labels=LABEL)
        # Anyone who can triage can remove the label, so an apply job does not take its absence for an answer.
        return labelled or (self._github.own_issue(self._login, is_ledger) if self.writable else None)

    def _read(self, issue: dict[str, Any]) -> None:
        editor = self._github.other_editor(comment_from(issue))
        try:
            if editor:
                raise BrokenSeal
            found = self.envelopes.open(issue["body"] or "", "ledger", dict[str, Any])
            listed = found.get("pages", ())
            bodies = {each.id: each.body for each in self._github.comments(issue["number"])} if listed else {}
            pages = [self.envelopes.open(bodies.get(id, ""), "ledger page", dict[str, Any]) for id in listed]
        except BrokenSeal:
            self.damage = notice("action.ledger_damaged", number=issue["number"], editor=editor, word=REBUILD)
            self.writable = False
            return
        if (
            "entries" in found
            or "applied" in found
            or any(isinstance(each, dict) for page in pages for each in page.values())
        ):
            found, pages = _from_format_1(found, pages), []
        self.book = convert(found, Book, str_keys=True, from_attributes=True)
        self.records = {}
        for page in pages:
            self.records |= convert(page, dict[str, Versioned])
        self.records |= self.book.records

    def _rebuild(self) -> None:
        """From the pull requests' own records. With no ledger at all, only the latest are read: it may be new."""
        github = self._github
        comments = github.api.pages(f"{github.path}/issues/comments", sort="updated", direction="desc")
        since = seconds(self._issue["created_at"]) - RECENT_SECONDS if self._issue else 0
        for raw in comments if self._issue else islice(comments, COMMENTS_READ_AT_FIRST):
            if seconds(raw["updated_at"]) < since:
                break
            if carried := self._opened(comment_from(raw), int(raw["issue_url"].rpartition("/")[2])):
                self.take(carried.records)
                holds = any(each.record.hold for each in carried.records.values())
                self.note(carried.state.number, self.entry_for(carried.state, holds), carried.epoch)
        if self._issue:
            self.write()

    def _pending_merges(self) -> Iterator[tuple[int, Neighbour]]:
        github, book = self._github, self.book
        closed = github.api.pages(f"{github.path}/pulls", state="closed", sort="updated", direction="desc")
        recent = {
            raw["number"]: raw["merge_commit_sha"]
            for raw in islice(closed, RECENT_MERGES)
            if raw["merged_at"] and seconds(raw["merged_at"]) > time.time() - RECENT_SECONDS
        }
        book.taken = [number for number in book.taken if number in recent]
        for number, commit in recent.items():
            entry = book.pulls.get(number)
            if number in book.taken or (entry and entry.pull.phase == "merged"):
                continue
            carried = next(filter(None, (self._opened(each, number) for each in github.comments(number))), None)
            pull = Neighbour.of(carried.state) if carried else entry and entry.pull
            if pull and pull.merge_pending:
                yield number, replace(pull, phase="merged", merge_commit=commit)
            else:
                book.taken.append(number)

    def _opened(self, comment: Comment, number: int) -> Carried | None:
        try:
            return (
                self.envelopes.carried(comment.body, f"pull {number}", with_text=True)
                if is_summary(comment, self._login)
                else None
            )
        except BrokenSeal:
            return None


def _from_format_1(old: dict[str, Any], pages: list[dict[str, Any]]) -> Any:
    applies = sorted((item for page in (*pages, old.get("applied", {})) for item in page.items()), key=_order)
    records = {state: format1.with_last_apply(None, last) for state, last in applies}
    for each in old.get("entries", {}).values():
        format1.with_pull(records, each["record"])
    pulls = {
        int(number): Entry(Neighbour.of(format1.pull_state(each["record"])), each["epoch"])
        for number, each in old.get("entries", {}).items()
    }
    # One above the copies in the comments, which may be older.
    copies = {state: Versioned(record.generation + 1, record) for state, record in records.items()}
    return Book(pulls, copies, taken=old.get("taken", []))


def _order(item: tuple[str, dict[str, Any]]) -> tuple[int, int]:
    return item[1]["applies"], item[1]["notes"]
