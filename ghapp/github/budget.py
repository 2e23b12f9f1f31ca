"""GitHub allows an installation only so many writes an hour. As they run out, the less urgent ones wait."""

from typing import Literal

Purpose = Literal["apply", "plan", "refresh", "progress"]

# The share of the hour's writes that each leaves for those before it.
_RESERVE: dict[Purpose, float] = {"apply": 0, "plan": 0.1, "refresh": 0.2, "progress": 0.4}


class Budget:
    """This one has no limit."""

    def spend(self) -> None:
        pass

    def share_left(self) -> float:
        return 1

    def allows(self, purpose: Purpose) -> bool:
        return purpose == "apply" or self.share_left() > _RESERVE[purpose]
