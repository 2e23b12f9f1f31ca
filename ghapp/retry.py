"""The one way to try again after a passing fault."""

import logging
from collections.abc import Callable
from threading import Event
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from ghapp.model.errors import Cancelled

log = logging.getLogger(__name__)

T = TypeVar("T")
Faults = tuple[type[Exception], ...]

FIRST_PAUSE = 1.0
RATE_LIMIT_SECONDS = 70 * 60  # one that is spent is renewed within the hour


def pause(failures: int, error: BaseException | None, longest: float) -> float:
    """Doubles with each failure up to `longest`, unless the error says how long to wait."""
    return max(getattr(error, "retry_after", 0), min(FIRST_PAUSE * 2.0 ** min(failures - 1, 20), longest))


def _fault(call: RetryCallState) -> BaseException | None:
    return call.outcome.exception() if call.outcome else None


def retry(
    action: Callable[[], T],
    faults: Faults,
    cause: str,
    *,
    seconds: float,
    longest_pause: float,
    cancel: Event | None = None,
) -> T:
    """Raises the last fault after `seconds`. A failed write may have happened, so `action` must look first."""

    def wait(call: RetryCallState) -> float:
        return pause(call.attempt_number, _fault(call), longest_pause)

    def say(call: RetryCallState) -> None:
        error = _fault(call)
        log.warning("%s. Trying again in %d s: %s", cause, call.upcoming_sleep, getattr(error, "orig", error))

    def sleep(length: float) -> None:
        if (cancel or Event()).wait(length):
            raise Cancelled

    def stop(call: RetryCallState) -> bool:
        told_to_wait = getattr(_fault(call), "retry_after", 0)
        return call.idle_for + call.upcoming_sleep > (max(seconds, RATE_LIMIT_SECONDS) if told_to_wait else seconds)

    return Retrying(sleep, stop, wait, retry_if_exception_type(faults), before_sleep=say, reraise=True)(action)
