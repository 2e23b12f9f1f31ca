"""What a run's heading, log and timings need of its state, which is read without its plans."""

from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.view.report import component
from ghapp.model.report import ComponentReport


class Heading:
    def __init__(self, state: PullState) -> None:
        self.pull, self.names = state.pull, sorted(state.rows)
        self._reports = [component(state, row) for row in state.rows.values()]
        self.running = state.asked is not None or any(each.status in ("planning", "applying") for each in self._reports)

    def slowest_first(self) -> list[ComponentReport]:
        return sorted((each for each in self._reports if each.timings), key=lambda each: -sum(each.timings.values()))

    def phases(self) -> list[str]:
        """In the order in which they ran, which the component with the most of them shows best."""
        fullest = sorted((each.timings for each in self._reports), key=len, reverse=True)
        return list(dict.fromkeys(phase for timings in fullest for phase in timings))
