"""The one issue that reports on the default branch."""

from functools import cached_property
from typing import Any

from ghapp.github.publisher import Enclosure
from ghapp.github.repository import Repository, seconds
from ghapp.lifecycle.pull import Summary
from ghapp.lifecycle.steps import Posted
from ghapp.model.notice import notice
from ghapp.model.report import COMMENT_BYTES, Report
from ghapp.render import markdown, notices

MARKER = "<!-- planpost:drift -->"


class DriftIssue:
    def __init__(self, github: Repository, login: str) -> None:
        self.enclosure: Enclosure | None = None
        self._github, self._login = github, login

    @cached_property
    def issue(self) -> dict[str, Any] | None:
        return self._github.own_issue(self._login, lambda each: (each["body"] or "").startswith(MARKER))

    def publish(self, branch: str, report: Report) -> Posted:
        """It is open while there is something to report."""
        api, path, issue = self._github.api, f"{self._github.path}/issues", self.issue
        found = bool(report.components or report.alerts)
        room = COMMENT_BYTES - (self.enclosure.size() if self.enclosure else 0)
        text = markdown.render(report, room) if found else notices.markdown(notice("pulls.no_drift"))
        body = f"{MARKER}\n{text.strip()}{self.enclosure.seal('') if self.enclosure else ''}"
        wanted = {"state": "open" if found else "closed", "body": body}
        if issue is None and found:
            self.issue = api.send("POST", path, {"title": f"Drift on {branch}", "body": body})
        elif issue and any(issue[key] != value for key, value in wanted.items()):
            self.issue = api.send("PATCH", f"{path}/{issue['number']}", wanted)
        left = Summary(None, seconds(self.issue["updated_at"]) if self.issue else 0)
        return Posted(left, left)
