"""Output and memory. The limits are set low, and no program here can take more than 300 MB."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from ghapp.engine import events
from ghapp.engine.processes import output, process, stream
from ghapp.execute import activity
from tests.engine.bench import RESOURCE, errors, outputs, requires
from tests.execute.stacks import Stack, runs, thing
from tests.support.backend import HttpBackend

pytestmark = pytest.mark.skipif(not Path("/proc").exists(), reason="Memory is measured on Linux only")

HOG = ["sh", "-c", "(head -c 300000000 /dev/zero; sleep 60) | tail -n 1"]
MEGABYTE = 'format("%01100000d", 0)'


def failing(message, count=1):
    condition = f"precondition {{\ncondition = count.index < 0\nerror_message = {message}\n}}"
    return f'resource "terraform_data" "a" {{\ncount = {count}\nlifecycle {{\n{condition}\n}}\n}}\n'


@contextmanager
def staying_small():
    def peak():
        return int(re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10

    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = peak()
    yield
    assert peak() - before < 50 << 20


def test_engine_output_is_bounded(tmp_path, mirrors):
    def hook(*command):
        return {"before_plan": [{"run": list(command)}]}

    stack = Stack(
        tmp_path / "repo",
        {
            "hungry/main.tf": requires("external") + f'data "external" "e" {{ program = {json.dumps(HOG)} }}',
            **{f"{name}/main.tf": RESOURCE for name in ("loud", "greedy", "fine")},
        },
        components=[
            {"path": "loud", "hooks": hook("sh", "-c", "head -c 200000000 /dev/zero; echo; echo it ends; exit 1")},
            {"path": "greedy", "hooks": hook(*HOG)},
            {"path": "hungry"},
            {"path": "fine"},
        ],
    )
    stack.environment = {"PLANPOST_MEMORY_MB": "200", "TF_CLI_CONFIG_FILE": str(mirrors)}
    with staying_small():
        result = stack.json("plan", "--all", code=1)
    assert result.statuses == {"loud": "failed", "hungry": "failed", "greedy": "failed", "fine": "changes"}
    assert "…it ends" in result.said("loud")
    assert re.search("stopped at 200 MB of memory.*PLANPOST_MEMORY_MB", result.said("greedy"))
    assert [each["summary"] for each in result.components["hungry"]["diagnostics"]] == ["Memory limit reached"]


def test_relayed_provider_counts_towards_the_memory_limit(tofu, monkeypatch):
    monkeypatch.setenv("PLANPOST_RELAY_THRESHOLD_MB", "0")
    monkeypatch.setenv("PLANPOST_MEMORY_MB", "200")
    tofu.write(requires("external") + f'data "external" "e" {{ program = {json.dumps(HOG)} }}')
    run = tofu.plan(relay=True)
    assert (run.ok, run.relay) == (False, "used")
    assert errors(run).startswith("Memory limit reached")


def test_overlong_error_keeps_only_its_summary(bench, monkeypatch):
    monkeypatch.setattr("ghapp.engine.planning._MOST_LEFT_OUT_MB", 1)
    bench.write(failing(MEGABYTE))
    run = bench.plan()
    assert (run.ok, run.json) == (False, None)
    assert re.fullmatch(r"Output limit reached: .*\nResource precondition failed \(.* left out\): ", errors(run))


def test_errors_past_the_budget_are_counted(tofu, monkeypatch):
    monkeypatch.setattr(stream, "_KEPT", 3000)
    tofu.write(failing('"No."', count=20))
    *kept, rest = tofu.plan().diagnostics
    assert kept
    assert rest["summary"] == f"{20 - len(kept)} more errors were left out"


def test_large_plan_is_read_whole_up_to_the_limit(tofu, monkeypatch):
    tofu.write(f'output "big" {{ value = {MEGABYTE} }}')
    with tofu.session() as session:
        assert len(outputs(session.plan())["big"]) == 1_100_000
        monkeypatch.setenv("PLANPOST_OUTPUT_MB", "1")
        assert re.match("Output limit reached.*PLANPOST_OUTPUT_MB", errors(session.plan()))


def test_large_state_that_can_only_be_printed_is_rescued_whole(tofu, monkeypatch):
    with HttpBackend() as backend, tofu_on(tofu, backend) as session:
        planned = session.plan()
        backend.refuse_writes = True
        monkeypatch.setenv("PLANPOST_OUTPUT_MB", "1")  # no limit stops an apply
        monkeypatch.setenv("PLANPOST_MEMORY_MB", "1")
        state = json.loads(session.apply(planned).errored_state)
    assert len(state["outputs"]["big"]["value"]) == 1_100_000


def tofu_on(tofu, backend):
    tofu.write({"app/backend.tf": backend.block()})
    tofu.write(thing("a", extra=runs("mkdir errored.tfstate")) + f'output "big" {{ value = {MEGABYTE} }}')
    return tofu.session(preview=False)


def test_provisioner_output_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(activity, "_MOST_WITHHELD", 1000)
    logged = []
    monkeypatch.setattr("ghapp.execute.attempt.Attempt.log", lambda _, text: logged.append(text))
    stack = Stack(tmp_path / "repo", {"app/main.tf": thing("a", extra=runs("seq 500"))})
    assert stack.apply("--all").statuses == {"app": "applied"}
    [printed] = [text for text in logged if "(local-exec): 1\n" in text]
    assert len(printed) < 1100
    assert printed.endswith("left out.")


def shell(script, directory, **options):
    command = process.Command(argv=["sh", "-c", script], cwd=directory, environment={"PATH": "/usr/bin:/bin"})
    return process.run(command, spool=directory, timeout=60, **options)


def test_endless_output_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANPOST_OUTPUT_MB", "2")
    done = shell("head -c 3000000 /dev/zero >&2; sleep 60", tmp_path)
    assert (done.stopped.resource, done.stderr, done.cut) == ("output", "", True)


def test_stream_is_followed_in_bounded_memory(tmp_path):
    seen = []
    with staying_small():
        script = "echo one; head -c 100000000 /dev/zero; echo; printf two"
        shell(script, tmp_path, keep="start", on_line=lambda line, _: seen.append(line.whole and line.start))
    assert seen == [b"one", False, b"two"]


@pytest.mark.parametrize("keep", ["start", "end"])
def test_cut_leaves_no_half_of_a_line(tmp_path, monkeypatch, keep):
    monkeypatch.setattr(output, "_EXCERPT", 100)
    done = shell("yes gooseberry | head -n 50 | tee /dev/stderr", tmp_path, keep=keep)
    assert set(done.stdout.decode().split()) == set(done.stderr.split()) == {"gooseberry"}
    assert shell("printf 'whole\\ngoose'; kill -9 $$", tmp_path, keep=keep).stdout == b"whole\n"


def test_plain_error_is_cut_between_lines():
    text = "Error: It failed\n\n" + "gooseberry\n" * 1000
    for error in (*events.errors_in_text(text), events.unexplained("tofu", 1, text)):
        assert error["detail"].endswith("\ngooseberry\n…")


def test_kernel_kills_a_preview_first(tmp_path):
    assert shell("cat /proc/self/oom_score_adj", tmp_path).stdout == b"1000\n"
