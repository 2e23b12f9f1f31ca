"""Waits out GitHub's bad moments, since no queue will run a job again."""

import logging
from collections.abc import Callable
from threading import Event
from typing import TypeVar

from ghapp.github.api import Unavailable
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.pulls.desk import Contended

log = logging.getLogger(__name__)

T = TypeVar("T")

PAUSES = (1, 2, 4, 8, 15, 30, 60, 60, 120, 120, 180)
LONGEST_WAIT = 70 * 60  # a spent rate limit is renewed within the hour


def patiently(action: Callable[[], T], stop: Event, passing: tuple[type[Exception], ...] = (Unavailable,)) -> T:
    """Runs `action` again after each passing failure, so it must look before it writes."""
    pauses, waited = iter(PAUSES), 0.0
    while True:
        try:
            return action()
        except passing as error:
            pause = max(next(pauses, LONGEST_WAIT + 1), getattr(error, "retry_after", 0))
            waited += pause
            if stop.is_set():
                raise Cancelled from error
            if waited > LONGEST_WAIT:
                raise PlanpostError(f"Planpost has stopped waiting. Run this job again later. {error}") from error
            log.warning("Trying again in %d s: %s", pause, error)
            stop.wait(pause)


def persistently(action: Callable[[], T], stop: Event) -> T:
    """For a whole flow, which also asks to be run again when things change under it."""
    return patiently(action, stop, (Unavailable, Contended, Cancelled))
