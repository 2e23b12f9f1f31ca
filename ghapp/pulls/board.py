"""Keeps the comment, the checks and the replies on GitHub in step with the record."""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from ghapp.github.api import Refused, Unavailable
from ghapp.model.pulls import Check, Comment
from ghapp.model.report import COMMENT_BYTES, Report
from ghapp.policy.approval import Showing
from ghapp.pulls import view
from ghapp.pulls.desk import Desk
from ghapp.pulls.record import PostedCheck, Record
from ghapp.render import markdown, notices

log = logging.getLogger(__name__)

MARKER = "<!-- planpost:summary"
SHOWINGS_KEPT = 12
# Seconds between edits while a run is live. GitHub allows an installation 500 writes an hour, so they thin out.
PAUSES = (2, 3, 5, 10, 15, 30, 30, 30, 60)


def our_comment(comments: Iterable[Comment], login: str) -> Comment | None:
    return next((each for each in comments if each.author == login and each.body.startswith(MARKER)), None)


def reply_marker(command_id: int) -> str:
    return f"<!-- planpost:reply {command_id} -->"


class Board:
    """Hold `lock` to change the record or the outlook while `live`."""

    def __init__(self, desk: Desk, record: Record, comments: Sequence[Comment]) -> None:
        self.record = record
        self.outlook = view.Outlook(url=desk.journal.url(record.number))
        self.lock = threading.RLock()
        self._desk = desk
        self._comment = our_comment(comments, desk.login)
        self._replied = {each.body.partition("\n")[0].strip() for each in comments if each.author == desk.login}
        self._unsure = False  # a comment may have been created without our hearing of it
        # A worker may have died between posting a plan and noting when, and someone may have approved it since.
        if self._comment and self._comment.body.startswith(self._marker()):
            self._stamp(self._comment.updated_at)

    def save(self) -> None:
        with self.lock:
            self._desk.keeper.save(self.record)

    def has_reply(self, command_id: int) -> bool:
        return reply_marker(command_id) in self._replied

    def publish(self, last: bool = False) -> None:
        """The checks come after the comment, so that whoever sees one finish finds the comment true."""
        whole = self._put_comment()
        self.reply()
        self._put_checks(whole)
        self.record.unposted = not last
        self.save()

    def reply(self) -> None:
        for command_id, said in list(self.record.replies.items()):
            if not self.has_reply(command_id):
                body = "\n\n".join([reply_marker(command_id), *map(notices.markdown, said)])
                self._desk.hub.comment(self.record.number, body)
                self._replied.add(reply_marker(command_id))
            with self.lock:
                del self.record.replies[command_id]

    @contextmanager
    def live(self) -> Iterator[None]:
        """Publishes in the background, so that neither a slow nor a failing GitHub holds up the engine."""
        over = threading.Event()
        thread = threading.Thread(target=self._follow, args=(over,), name="board")
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            self.outlook.live.clear()

    def _follow(self, over: threading.Event) -> None:
        pauses = iter(PAUSES)
        pause = 0.0
        while not over.wait(pause):
            first, pause = not pause, next(pauses, PAUSES[-1])
            try:
                # A quick run gets one comment: its result.
                self._put_checks(self._report() if first else self._put_comment(), only_running=True)
                if not first:
                    self.save()
            except Unavailable as error:
                pause = max(pause, error.retry_after)
            except Exception:
                log.exception("A progress update failed")

    def _report(self) -> Report:
        with self.lock:
            return view.report(self.record, self.outlook)

    def _put_comment(self) -> Report:
        with self.lock:
            self._note_showings()
            whole = self._report()
            self.record.alerts, self.record.next_steps = whole.alerts, whole.next_steps
            self.record.live = {name: replace(each, changes=None) for name, each in self.outlook.live.items()}
            enclosure = self._desk.keeper.enclosure(self.record)
            marker = self._marker()
            if any(showing.since is None for slot in self.record.slots.values() for showing in slot.showings):
                self.save()
        if self._unsure:
            self._comment = our_comment(self._desk.hub.comments(self.record.number), self._desk.login)
            self._unsure = False
        if self._comment or whole.components or whole.alerts:
            text = markdown.render(whole, COMMENT_BYTES - len(marker) - len(enclosure))
            self._stamp(self._write(f"{marker}{text}{enclosure}".strip()).updated_at)
        return whole

    def _marker(self) -> str:
        """Differs whenever a plan does, even in a hidden value, so that the comment's time moves on."""
        shown = [
            (name, each.digest, each.diff) for name, slot in self.record.slots.items() for each in slot.showings[-1:]
        ]
        return f"{MARKER} {_hash(shown)} -->\n"

    def _write(self, body: str) -> Comment:
        hub = self._desk.hub
        if self._comment and self._comment.body != body:
            known, self._comment, self._unsure = self._comment, None, True
            try:
                self._comment = hub.edit_comment(known.id, body)
            except Refused as refusal:
                if refusal.status != 404:  # someone deleted it
                    raise
        if self._comment is None:
            self._unsure = True
            self._comment = hub.comment(self.record.number, body)
        self._unsure = False
        return self._comment

    def _note_showings(self) -> None:
        record, outlook = self.record, self.outlook
        for name, slot in record.slots.items():
            slot.showings = [showing for showing in slot.showings if showing.since is not None][-SHOWINGS_KEPT:]
            last = slot.showings[-1] if slot.showings else None
            # While the same diff is planned again, the last plan is still the one under review.
            if name in outlook.live and last and last.diff == record.diff:
                continue
            digest = view.shown_digest(slot, name, record, outlook)
            if last is None or (last.digest, last.diff) != (digest, record.diff):
                slot.showings.append(Showing(digest, record.diff))

    def _stamp(self, at: int) -> None:
        with self.lock:
            for slot in self.record.slots.values():
                slot.showings = [replace(each, since=at) if each.since is None else each for each in slot.showings]

    def _put_checks(self, whole: Report, only_running: bool = False) -> None:
        with self.lock:
            wanted = list(view.checks(self.record, self.outlook, whole))
        for check in wanted:
            if not (only_running and check.conclusion):
                self._put_check(check)

    def _put_check(self, check: Check) -> None:
        hub, record = self._desk.hub, self.record
        head, number = record.heads[-1], str(record.number)
        posted = record.checks.get(check.name)
        # A finished check is posted again for a new verdict, not for new wording.
        content = _hash((check.conclusion, check.title, check.annotations))
        if posted and (posted.head, posted.content) == (head, content):
            return
        run = posted.open_run if posted else None
        if posted and run and posted.head != head:
            stale = Check(name=check.name, conclusion="cancelled", title="Superseded", summary="The head has moved.")
            hub.put_check(stale, posted.head, number, run)
            run = None
        run = hub.put_check(check, head, number, run)
        with self.lock:
            record.checks[check.name] = PostedCheck(head, content, None if check.conclusion else run)


def _hash(value: object) -> str:
    return sha256(msgspec.json.encode(value)).hexdigest()[:16]
