"""Time limits, cancellation, a killed parent, and backends that refuse."""

import json
import pickle
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import psutil
import pytest

from ghapp.engine.processes import process
from ghapp.model.errors import Cancelled
from tests.engine.bench import RESOURCE, actions, errors, eventually, requires, running, snapshot
from tests.support.backend import HttpBackend

WAIT = "echo $$ > $CHECKOUT/pid; while test ! -e $CHECKOUT/go; do sleep 0.05; done; echo {}"
SLOW_PLAN = requires("external") + f'data "external" "e" {{ program = ["sh", "-c", "{WAIT}"] }}'
SLOW_APPLY = f"""{RESOURCE}
resource "terraform_data" "slow" {{
  depends_on = [terraform_data.a]
  provisioner "local-exec" {{ command = "{WAIT}" }}
}}
"""


@pytest.fixture
def backend(bench):
    with HttpBackend() as server:
        bench.write({"app/backend.tf": server.block()})
        yield server


def waiting(bench):
    pid = bench.checkout / "pid"
    return int(eventually(lambda: pid.exists() and pid.read_text()))


def names(state):
    return {resource["name"] for resource in json.loads(state)["resources"]}


def in_another_process(bench, call):
    script = "import pickle, sys; bench = pickle.load(sys.stdin.buffer); " + call
    parent = subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE)
    with parent.stdin:
        parent.stdin.write(pickle.dumps(bench))
    return parent


def test_cancelled_apply_saves_state_and_releases_the_lock(bench, backend):
    bench.write(SLOW_APPLY)
    cancel = threading.Event()
    threading.Thread(target=lambda: (waiting(bench), cancel.set())).start()
    with bench.session(preview=False, cancel=cancel) as session:
        applied = session.apply(session.plan())
    assert (applied.ok, applied.end_known) == (False, True)
    assert "a" in names(backend.state)
    assert not backend.lock


def test_held_lock_stops_only_the_apply_and_can_be_cleared(bench, backend):
    bench.write(RESOURCE)
    backend.lock = json.dumps({"ID": "left-behind", "Operation": "apply"}).encode()
    with bench.session(preview=False) as session:
        applied = session.apply(session.plan())
        assert (applied.ok, applied.lock_id, backend.state) == (False, "left-behind", b"")
        session.force_unlock(applied.lock_id)
        assert session.apply(session.plan()).ok


def test_rejected_state_is_returned_and_an_earlier_rescue_is_kept(bench, backend):
    bench.write({"app/main.tf": RESOURCE, "app/errored.tfstate": "earlier"})
    backend.refuse_writes = True
    with bench.session(preview=False) as session:
        applied = session.apply(session.plan())
    assert (applied.ok, applied.end_known, names(applied.errored_state)) == (False, True, {"a"})
    assert {path.read_bytes() for path in bench.root.glob("errored*")} == {b"earlier", applied.errored_state}
    backend.refuse_writes = False
    with bench.session(preview=False) as session:
        assert session.apply(session.plan()).errored_state is None


def test_rejected_state_that_cannot_be_written_either_is_still_returned(bench, backend):
    bench.write('resource "terraform_data" "a" {\nprovisioner "local-exec" { command = "mkdir errored.tfstate" }\n}')
    backend.refuse_writes = True
    with bench.session(preview=False) as session:
        assert names(session.apply(session.plan()).errored_state) == {"a"}


def test_engine_killed_mid_apply_has_an_unknown_end(tofu):
    tofu.write('resource "terraform_data" "a" {\nprovisioner "local-exec" { command = "kill -9 $PPID" }\n}')
    with tofu.session(preview=False) as session:
        applied = session.apply(session.plan())
    assert (applied.ok, applied.end_known) == (False, False)
    assert "signal 9" in errors(applied)


def test_broken_progress_display_does_not_interrupt_an_apply(tofu):
    tofu.write(RESOURCE)
    tofu.apply(on_event=lambda event: 1 / 0)
    assert actions(tofu.plan()) == {"terraform_data.a": "no-op"}


def test_plan_past_its_time_limit_fails_and_leaves_no_process(tofu, monkeypatch):
    tofu.write(SLOW_PLAN)
    started = tofu.checkout / "pid"
    # The hour passes once the data source's program runs, however busy the machine is.
    clock = SimpleNamespace(
        monotonic=lambda: time.monotonic() + 3600 * (started.exists() and bool(started.read_text()))
    )
    monkeypatch.setattr(process, "time", clock)
    run = tofu.plan(timeout=3600)
    assert (run.ok, run.json, run.timed_out) == (False, None, True)
    assert errors(run).startswith("Time limit reached")
    eventually(lambda: not running(waiting(tofu)))


@pytest.mark.parametrize("relay", [False, True])
def test_preview_dies_with_its_parent(tofu, relay, monkeypatch):
    monkeypatch.setenv("PLANPOST_RELAY_THRESHOLD_MB", "0")
    tofu.write(SLOW_PLAN)
    before = snapshot(tofu.root)
    parent = in_another_process(tofu, f"bench.plan(relay={relay})")
    waiting(tofu)
    family = psutil.Process(parent.pid).children(recursive=True)
    assert any(member.name() == "tofu" for member in family if running(member.pid))
    parent.kill()
    parent.wait()
    eventually(lambda: not any(running(member.pid) for member in family))
    assert snapshot(tofu.root) == before


def test_apply_outlives_its_parent(bench, backend):
    bench.write(SLOW_APPLY)
    parent = in_another_process(bench, "bench.apply()")
    waiting(bench)
    parent.kill()
    parent.wait()
    (bench.checkout / "go").touch()
    eventually(lambda: not backend.lock)
    instances = [instance for resource in json.loads(backend.state)["resources"] for instance in resource["instances"]]
    assert [instance.get("status") for instance in instances] == [None, None]


@pytest.mark.parametrize(("durable", "code"), [(True, 0), (False, -9)])
def test_one_sigint_then_a_wait_or_for_a_preview_a_kill(tmp_path, monkeypatch, durable, code):
    monkeypatch.setattr(process, "_GRACE", 0.2)
    script = "trap 'echo interrupted' INT; echo ready; while test ! -e go; do sleep 0.05; done"
    command = process.Command(argv=["sh", "-c", script], cwd=tmp_path, environment={}, durable=durable)
    cancel = threading.Event()

    def follow(line, _):
        cancel.set()
        if durable and line.start == b"interrupted":
            threading.Timer(0.6, (tmp_path / "go").touch).start()

    done = process.run(command, spool=tmp_path, timeout=60, cancel=cancel, on_line=follow)
    assert (done.code, done.stopped) == (code, "cancel")
    assert done.stdout.count(b"interrupted") in ({1} if durable else {0, 1})


def test_waiting_for_the_directory_can_be_cancelled(tofu):
    tofu.write(RESOURCE)
    cancel = threading.Event()
    cancel.set()
    with tofu.session(preview=False), pytest.raises(Cancelled), tofu.session(preview=False, cancel=cancel):
        pass
