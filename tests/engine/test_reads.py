"""How many resources a plan reads at once."""

import json
from contextlib import ExitStack

import pytest

from ghapp.engine import reads
from tests.engine.bench import errors, requires

# Each read notes how many are under way, once all that may start have had time to.
READ = "touch ../at/$$; sleep %s; n=$(ls ../at | wc -l); echo $n >> ../seen; sleep 0.2; rm ../at/$$; %s; echo {}"


def reading(bench, count, seconds, then="true"):
    program = json.dumps(["sh", "-c", 'cd "$CHECKOUT/app"; ' + READ % (seconds, then)])
    code = requires("external") + f'data "external" "read" {{\n count = {count}\n program = {program}\n}}\n'
    bench.write({"app/main.tf": code, "at/.keep": ""})


def most_at_once(bench):
    return max(map(int, (bench.checkout / "seen").read_text().split()))


@pytest.fixture(autouse=True)
def own_budget(monkeypatch):
    monkeypatch.setattr(reads, "budget", reads.Budget())


def test_plan_reads_more_at_once_than_the_engine_would(tofu):
    reading(tofu, 14, 3)
    assert tofu.plan().ok
    assert most_at_once(tofu) > 10


def test_parallelism_is_heeded(tofu):
    reading(tofu, 5, 0.2)
    assert tofu.plan(parallelism=2).ok
    assert most_at_once(tofu) <= 2


def test_throttled_plan_is_made_again_more_slowly(tofu):
    reading(tofu, 8, 2, "[ $n -le 5 ] || { echo ThrottlingException: Rate exceeded >&2; exit 1; }")
    run = tofu.plan()
    assert run.ok, errors(run)
    assert most_at_once(tofu) > 5
    with reads.budget.share(1) as share:
        assert share == 10


def test_plans_share_the_budget():
    with ExitStack() as running:
        assert [running.enter_context(reads.budget.share(1)) for _ in range(4)] == [50, 50, 50, 5]
    with ExitStack() as running:
        assert [running.enter_context(reads.budget.share(6)) for _ in range(6)] == [25] * 6
