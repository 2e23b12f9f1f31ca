"""Where a repository's components and pull requests stand, arranged for its page. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ghapp.model.changes import Action
from ghapp.model.pulls import Phase
from ghapp.pulls.record import Applied, Hold, Node, Record, Standing
from ghapp.pulls.view import stored_report
from ghapp.render.totals import headline, tally

_TONES = {"idle": "good", "plan needed": "quiet", "apply needed": "warn", "failed": "bad"}
_URGENCY = ("bad", "warn", "held", "quiet", "good")


class Glance(NamedTuple):
    """A record without its plans."""

    number: int
    phase: Phase
    title: str
    author: str
    base: str
    headline: str
    tone: str
    states: frozenset[str]
    components: tuple[Node, ...]
    standings: Mapping[str, Standing]
    drift: Mapping[str, Counter[Action]]


class Entry(NamedTuple):
    """One line of the table of components."""

    name: str
    node: Node | None  # None when the default branch does not have it
    standing: Standing | None
    drift: Counter[Action]
    hold: Hold | None
    applied: Applied | None
    pulls: list[int]

    @property
    def state_tone(self) -> str:
        return _TONES[self.standing.state] if self.standing else "quiet"

    @property
    def tone(self) -> str:
        held = [] if self.hold is None else ["bad" if self.hold.stage == "interrupted" else "held"]
        return min([self.state_tone, *held], key=_URGENCY.index)


def glance(record: Record) -> Glance:
    report = stored_report(record)
    statuses = {each.status for each in report.components}
    tones = (
        (statuses & {"planning", "applying"}, "live"),
        ("failed" in statuses or report.alerts, "bad"),
        (statuses & {"changes", "waiting", "skipped"}, "warn"),
    )
    return Glance(
        number=record.number,
        phase=record.phase,
        title=record.title,
        author=record.author,
        base=record.base,
        headline=headline(report),
        tone=next((tone for holds, tone in tones if holds), "good"),
        states=frozenset(record.live_states),
        components=record.components,
        standings=record.standings,
        drift={each.name: tally(each.changes) for each in report.components if each.name in record.standings},
    )


def entries(
    branch: Glance, pulls: Sequence[Glance], holds: Mapping[str, Hold], applied: Mapping[str, Applied]
) -> list[Entry]:
    """Those that need someone come first. A held component is listed even before the default branch has it."""

    def entry(name: str, state: str, node: Node | None) -> Entry:
        standing = branch.standings.get(name) if node else None
        drift = branch.drift.get(name) if standing and standing.state == "apply needed" else None
        numbers = [pull.number for pull in pulls if state in pull.states]
        return Entry(name, node, standing, drift or Counter(), holds.get(state), applied.get(state), numbers)

    known = {node.state for node in branch.components}
    found = [entry(node.name, node.state, node) for node in branch.components]
    found += [entry(hold.name, state, None) for state, hold in holds.items() if state not in known]
    return sorted(found, key=lambda each: (min(_URGENCY.index(each.tone), _URGENCY.index("quiet")), each.name))
