"""What a run's heading, log and timings need of its record. Decoding into these types skips the plans."""

from msgspec import Struct

from ghapp.model.pulls import Phase
from ghapp.model.report import Status


class Timed(Struct):
    name: str
    status: Status
    timings: dict[str, float] = {}

    @property
    def total(self) -> float:
        return sum(self.timings.values())


class TimedSlot(Struct):
    report: Timed


class Heading(Struct):
    """Its fields are `Record`'s, by name."""

    number: int
    phase: Phase = "open"
    title: str = ""
    author: str = ""
    base: str = ""
    heads: list[str] = []
    slots: dict[str, TimedSlot] = {}
    live: dict[str, Timed] = {}

    @property
    def running(self) -> bool:
        waiting = self.phase != "closed" and any(slot.report.status == "planning" for slot in self.slots.values())
        return waiting or bool(self.live)

    def slowest_first(self) -> list[Timed]:
        return sorted(
            (slot.report for slot in self.slots.values() if slot.report.timings), key=lambda each: -each.total
        )

    def phases(self) -> list[str]:
        """In the order in which they ran, which the component with the most of them shows best."""
        fullest = sorted((slot.report.timings for slot in self.slots.values()), key=len, reverse=True)
        return list(dict.fromkeys(phase for timings in fullest for phase in timings))
