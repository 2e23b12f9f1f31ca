"""What action.yml runs. The token and the secret come on standard input, so that no process's environment has them."""

import logging
import os
import signal
import sys
from threading import Event

from ghapp.action.job import read_job
from ghapp.action.outputs import error_line
from ghapp.action.step import run
from ghapp.model.errors import PlanpostError


def main() -> int:
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    logging.getLogger("ghapp").setLevel(logging.INFO)
    try:
        job = read_job(os.environ, sys.stdin.read())
    except PlanpostError as error:
        print(error_line(str(error), title="Planpost"))
        return 1
    stop = Event()
    for cancelling in (signal.SIGINT, signal.SIGTERM):
        signal.signal(cancelling, lambda number, frame: stop.set())
    return run(job, stop)


if __name__ == "__main__":
    sys.exit(main())
