import threading
from contextlib import ExitStack

import pytest

from ghapp.engine.processes import capacity
from ghapp.engine.processes.capacity import Slots, sizes
from ghapp.model.errors import Cancelled
from tests.engine.bench import eventually


def test_small_run_is_served_before_the_rest_of_a_wide_one():
    slots, served = Slots(1), []

    def work(run):
        with slots.take(run):
            served.append(run)

    threads = [threading.Thread(target=work, args=(run,)) for run in ("wide", "wide", "wide", "small", "small")]
    with slots.take("wide"):
        for count, thread in enumerate(threads, 1):
            thread.start()
            eventually(lambda count=count: sum(map(len, slots._waiting.values())) == count)
        assert served == []
    for thread in threads:
        thread.join()
    assert served == ["small", "wide", "small", "wide", "wide"]


def test_full_applies_hold_up_no_plan_and_a_wait_can_be_cancelled():
    cancel = threading.Event()
    with ExitStack() as held:
        for _ in range(capacity._pools()[1].size):
            held.enter_context(capacity.slot("long", applying=True))
        held.enter_context(capacity.slot("plan"))
        threading.Timer(0.05, cancel.set).start()
        with pytest.raises(Cancelled):
            held.enter_context(capacity.slot("next", applying=True, cancel=cancel))


@pytest.mark.parametrize(
    ("cores", "gigabytes", "expected"), [(2, 16, (3, 8)), (16, 4, (4, 2)), (8, 0.5, (1, 1)), (1, 64, (2, 4))]
)
def test_sizes_fit_cores_and_memory(cores, gigabytes, expected):
    assert sizes(cores, int(gigabytes * 2**30)) == expected
