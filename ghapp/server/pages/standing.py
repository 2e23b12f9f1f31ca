"""Where a repository's components and pull requests stand, arranged for its page. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ghapp.lifecycle.pull import PullState, Row, Vertex
from ghapp.lifecycle.records import Hold, LastApply, Records
from ghapp.lifecycle.states import AtRest, Planned
from ghapp.lifecycle.view.drift import Standing, standing, why_failed
from ghapp.lifecycle.view.report import report
from ghapp.model.changes import Action
from ghapp.model.notice import Notice
from ghapp.model.pulls import Pull
from ghapp.render.totals import headline, tally

_TONES = {"idle": "good", "plan needed": "quiet", "apply needed": "warn", "failed": "bad"}
_URGENCY = ("bad", "warn", "held", "quiet", "good")


class Glance(NamedTuple):
    """A pull request's state without its plans."""

    pull: Pull
    headline: str
    tone: str
    states: frozenset[str]
    components: tuple[Vertex, ...]
    drift: Mapping[str, "Drift"]  # only of the default branch


class Drift(NamedTuple):
    standing: Standing
    planned_at: float | None
    changes: Counter[Action]
    notes: tuple[Notice, ...]


class Entry(NamedTuple):
    """One line of the table of components."""

    name: str
    node: Vertex | None  # None when the default branch does not have it
    drift: Drift | None
    hold: Hold | None
    applied: LastApply | None
    pulls: list[int]

    @property
    def state_tone(self) -> str:
        return _TONES[self.drift.standing] if self.drift else "quiet"

    @property
    def tone(self) -> str:
        held = [] if self.hold is None else ["bad" if self.hold.stage == "interrupted" else "held"]
        return min([self.state_tone, *held], key=_URGENCY.index)


def glance(state: PullState) -> Glance:
    shown = report(state)
    statuses = {each.status for each in shown.components}
    tones = (
        (statuses & {"planning", "applying"}, "live"),
        ("failed" in statuses or shown.alerts, "bad"),
        (statuses & {"changes", "waiting", "skipped"}, "warn"),
    )
    return Glance(
        pull=state.pull,
        headline=headline(shown),
        tone=next((tone for applies, tone in tones if applies), "good"),
        states=frozenset(state.live_states),
        components=state.vertices,
        drift={name: _drift(state, row) for name, row in state.rows.items() if state.kind == "branch"},
    )


def _drift(state: PullState, row: Row) -> Drift:
    changes = tally(row.state.report.changes) if isinstance(row.state, Planned) else Counter[Action]()
    planned_at = row.state.basis.at if isinstance(row.state, AtRest) else None
    return Drift(standing(row), planned_at, changes, (*state.advice.notes.get(row.name, ()), *why_failed(row)))


def entries(branch: Glance, pulls: Sequence[Glance], records: Records) -> list[Entry]:
    """Those that need someone come first. A held component is listed even before the default branch has it."""

    def entry(name: str, state: str, node: Vertex | None) -> Entry:
        hold, last = (records[state].hold, records[state].last_apply) if state in records else (None, None)
        numbers = [
            each.pull.number for each in pulls if state in each.states or (hold and hold.pull == each.pull.number)
        ]
        return Entry(name, node, branch.drift.get(name) if node else None, hold, last, numbers)

    known = {node.state for node in branch.components}
    found = [entry(node.name, node.state, node) for node in branch.components]
    found += [
        entry(record.name, state, None) for state, record in records.items() if record.hold and state not in known
    ]
    return sorted(found, key=lambda each: (min(_URGENCY.index(each.tone), _URGENCY.index("quiet")), each.name))
