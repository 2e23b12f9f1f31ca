"""Which of a job's failures will pass, and how often each kind is tried again."""

import errno
import os

from sqlalchemy.exc import SQLAlchemyError

from ghapp.github.api import Refused, Unavailable
from ghapp.model.errors import Overtaken
from ghapp.server.jobs.job import Job

OUTAGE_ATTEMPTS = 900  # about three days
SWEEP_ATTEMPTS = 4  # the schedule brings another soon enough
FAULT_ATTEMPTS = 4
# A 403 that is no rate limit will not pass. A 404 can follow an event for half a minute.
_BY_STATUS = {403: 2, 404: 7}
_DISK_IS_FULL = [os.strerror(each) for each in (errno.ENOSPC, errno.EDQUOT)]  # as Git words it too


def is_outage(error: Exception) -> bool:
    # Even a token that GitHub has just made can get 401 for a while.
    unauthorised = isinstance(error, Refused) and error.status == 401
    full = any(words in str(error) for words in _DISK_IS_FULL)
    return unauthorised or full or isinstance(error, Unavailable | Overtaken | SQLAlchemyError)


def is_worth_retrying(job: Job, error: Exception) -> bool:
    if job.attempt + 1 >= (SWEEP_ATTEMPTS if job.kind == "sweep" else OUTAGE_ATTEMPTS):
        return False
    return is_outage(error) or job.faults < _BY_STATUS.get(getattr(error, "status", 0), FAULT_ATTEMPTS)
