import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from ghapp.engine.processes import capacity, headroom, memory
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


@pytest.fixture
def machine(monkeypatch):
    """Two cores, whose idle share and free memory a test sets."""
    machine = SimpleNamespace(idle=1, free=100 * headroom.MEMORY_PER_RUN)
    monkeypatch.setattr(headroom, "_idle_seconds", lambda: 2 * machine.idle * time.monotonic())
    monkeypatch.setattr(headroom, "_quota", lambda: float("inf"))
    monkeypatch.setattr(memory, "available", lambda: machine.free)
    return machine


def is_admitted(held, slots, run, seconds):
    cancel = threading.Event()
    (timer := threading.Timer(seconds, cancel.set)).start()
    try:
        held.enter_context(slots.take(run, cancel))
    except Cancelled:
        return False
    timer.cancel()
    return True


def test_plans_that_wait_leave_room_for_more(machine):
    slots = Slots(1, headroom.Headroom())
    with ExitStack() as held:
        assert all(is_admitted(held, slots, "wide", 30) for _ in range(5))
        machine.free = 5 * headroom.MEMORY_PER_RUN  # four have just started, and may yet grow
        assert not is_admitted(held, slots, "wide", 0.3)
        assert not is_admitted(held, slots, "other", 0.3)


def test_busy_cores_admit_only_a_run_that_has_nothing_at_work(machine):
    slots, machine.idle = Slots(1, headroom.Headroom()), 0
    with ExitStack() as held:
        runs = (("wide", 30), ("wide", 0.3), ("other", 30), ("other", 0.3))
        assert [is_admitted(held, slots, *each) for each in runs] == [True, False, True, False]
