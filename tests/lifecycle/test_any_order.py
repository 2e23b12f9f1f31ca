"""Several pull requests, people and workers, in any order. `rules.py` says what must hold after every step."""

import os
from itertools import product
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.constants_ast import Constants
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from ghapp.lifecycle.pull import BRANCH
from ghapp.policy import gates
from tests.lifecycle.rules import Watched
from tests.lifecycle.simulation import COMPONENTS, Config, Resource

SEQUENCES = int(os.environ.get("SEQUENCES", "500"))  # for each seed
SEEDS = range(4)
STEPS = 14

SETTINGS = [
    {"applying": False},
    {"approvals": 0},
    {"approvals": 2},
    {"on_merge": False},
    {"by_comment": False},
    {"teams": True},
    {"destroy": False},
    {"heal": True},
    {"limit": 0},
    {"engine": False},
    {"durable": False},
    {"checks_green": False},
    *[Config()._asdict()] * 4,
]
EDITS = [("x.a", Resource(1)), ("x.a", Resource(2)), ("x.b", Resource(1)), ("x.db", Resource()), ("x.db", None)]
PATCHES = [
    *({(name, address): each} for name in COMPONENTS for address, each in EDITS),
    *({(name, address): each for name in COMPONENTS} for address, each in EDITS[:3]),
    {("dev", "x.a"): Resource(3), ("dev", "x.b"): Resource(3)},
    {("dev", "x.db"): Resource(protected=True)},
    dict.fromkeys((("prod", "x.a"), ("prod", "x.b"), ("prod", "x.db"))),
    {},
]
COMMANDS = [
    *["/apply"] * 5,
    "/apply prod",
    *["/apply --allow x.db --allow-limits"] * 2,
    *["/apply --emergency down"] * 2,
    "/plan",
    "/plan prod",
    "/plan dev --replace x.a",
    "/destroy prod",
    "/unlock",
    "/unlock dev",
]


def choice(*options):
    """One draw for all of a rule's arguments, since drawing costs Hypothesis more than a step costs Planpost."""
    combinations = list(product(*options))
    # Hypothesis favours the first few of a long list, so all but the simplest are shuffled.
    return st.sampled_from([combinations[0], *Random(0).sample(combinations[1:], len(combinations) - 1)])


PULLS = (0, 0, 1, 2)
PEOPLE = ("cat", "cat", "ann", "bob", "reader")
OUTCOMES = ((1, False), (1, False), (1, True), (2, True))  # how often a command is given, and whether applies fail
# How many steps the workers take before the next thing happens. With 0, the event is late or lost.
WORK = (None, None, None, 0, 5, 7, 9)


class Repository(RuleBasedStateMachine):
    sound = False  # it has begun, and no rule has been broken

    @initialize(chosen=choice(SETTINGS, PATCHES, (True, True, True, False), (False, False, False, True)))
    def start(self, chosen):
        config, patch, approved, draft = chosen
        self.world, self.checked = Watched(Config(**config)), {}
        self.open((patch, "ann", approved, draft, None))

    def pull(self, index, *phases):
        numbers = [number for number, each in self.world.pulls.items() if not phases or each.pull.phase in phases]
        return numbers[index % len(numbers)] if numbers else None

    def work(self, count):
        world, self.sound = self.world, False
        if count is None:
            world.settle()
            world.check_nothing_is_silent()
            for number, request in world.pulls.items():
                if request.screen.report and request.screen.report is not self.checked.get(number):
                    self.checked[number] = request.screen.report
                    world.check_suggestions(number)
        for turn in range(count or 0):
            if busy := sorted(world.events | world.jobs.keys()):
                world.work(busy[turn % len(busy)], pick=turn)
        self.sound = True

    @rule(chosen=choice(PATCHES, ("ann", "bob"), (True, True, False), (False, False, True), WORK))
    def open(self, chosen):
        patch, author, approved, draft, work = chosen
        if len(self.world.pulls) < 4:
            number = self.world.open(patch, author, draft)
            self.work(work)
            if approved:
                self.world.review(number, "cat")

    @rule(chosen=choice(PATCHES, (*COMMANDS[4:10], "merge", "merge"), ("cat", "bob"), OUTCOMES, (None, None, "dan")))
    def open_approve_and_apply(self, chosen):
        patch, text, user, (times, failing), objector = chosen
        self.open((patch, "ann", True, False, None))
        if objector and (number := self.pull(-1, "open")):
            self.world.review(number, objector, "CHANGES_REQUESTED")
        self.merge((-1, user, failing, 7)) if text == "merge" else self.command(
            (-1, user, text, (times, failing), None)
        )

    @rule(chosen=choice(PULLS, PATCHES, WORK))
    def push(self, chosen):
        if number := self.pull(chosen[0], "open"):
            self.world.push(number, chosen[1])
            self.work(chosen[2])

    @rule(chosen=choice(PULLS, PEOPLE, (*["APPROVED"] * 4, "CHANGES_REQUESTED", "DISMISSED"), (-1, -1, 0), WORK))
    def review(self, chosen):
        index, user, state, head, work = chosen
        if number := self.pull(index, "open"):
            self.world.review(number, user, state, list(self.world.pulls[number].diffs)[head])
            self.work(work)

    @rule(chosen=choice(PULLS, PEOPLE, COMMANDS, OUTCOMES, WORK))
    def command(self, chosen):
        index, user, text, (times, failing), work = chosen
        self.world.applies_fail = failing
        for _ in range(times):
            self.world.say(self.pull(index), user, text)
        self.work(work)

    @rule(
        chosen=choice(
            PULLS,
            ("cat", "bob"),
            COMMANDS[-6:-2],
            ("cat", "dan"),
            (None, None, {"destroy": False}, {"by_comment": False}),
        )
    )
    def propose_approve_and_apply(self, chosen):
        index, user, text, reviewer, config = chosen
        number = self.pull(index)
        self.world.say(number, user, text)
        self.work(None)
        if config:
            self.world.commit({}, **config)
        if self.world.pulls[number].pull.phase == "open":
            self.world.review(number, reviewer)
        self.world.say(number, reviewer, "/apply --allow x.db")
        self.work(None)

    @rule(chosen=choice(PULLS, ("ann", "ann", "bob"), (False, False, True), WORK))
    def merge(self, chosen):
        index, user, failing, work = chosen
        if (number := self.pull(index, "open")) and self.world.pulls[number].pull.base == "main":
            self.world.applies_fail = failing
            self.world.merge(number, user)
            self.work(work)

    @rule(chosen=choice(PULLS, ("close", "reopen", "edit_summary", "side", "main"), WORK))
    def change_pull_request(self, chosen):
        index, act, work = chosen
        if number := self.pull(index, "open", "closed"):
            self.world.retarget(number, act) if act in ("side", "main") else getattr(self.world, act)(number)
            self.work(work)

    @rule(chosen=choice([*PATCHES[:10], *SETTINGS, *[None] * 6], WORK))
    def change_branch(self, chosen):
        change, work = chosen
        if change is None:
            self.world.rewrite_branch()
        else:
            self.world.commit(change) if change in PATCHES else self.world.commit({}, **change)
        self.work(work)

    @rule(chosen=choice(COMPONENTS, (("x.a", 9), ("x.a", None), ("x.stray", 1)), (True, False), WORK))
    def drift(self, chosen):
        name, change, scheduled, work = chosen
        self.world.drift(name, *change)
        self.world.events.update([BRANCH] * scheduled)
        self.work(work)

    @rule(chosen=choice(PULLS, ("kill", "kill", "show_progress", "repeat"), (1, 2, 3, None)))
    def upset_worker(self, chosen):
        index, act, work = chosen
        if act == "repeat":
            self.world.events.add(self.pull(index))
        elif jobs := sorted(self.world.jobs):
            getattr(self.world, act)(jobs[index % len(jobs)])
        self.work(work)

    def teardown(self):
        if self.sound:
            self.work(None)


def run(number, sequences, **options):
    chosen = settings(max_examples=sequences, stateful_step_count=STEPS, derandomize=False, **options)
    # Hypothesis draws on the constants of whatever source is imported, so a seed alone would not fix the sequences.
    with patch("hypothesis.internal.conjecture.providers._get_local_constants", Constants):
        run_state_machine_as_test(seed(number)(lambda: Repository()), settings=chosen)


@pytest.mark.parametrize("number", SEEDS)
def test_safety_rules_hold_in_every_order_of_events(number):
    run(number, SEQUENCES)


# The simulation has no Terragrunt unit, whose state only a plan can tell. That gate is tested with the real program.
SIMULATED = [
    gate for gate in gates.GATES["merge"] + sum(gates.GATES.values(), ()) if gate is not gates.state_is_its_own
]


@pytest.mark.parametrize("gate", dict.fromkeys(SIMULATED), ids=lambda gate: gate.__name__)
def test_each_missing_gate_is_noticed(gate, monkeypatch):
    for authority, listed in gates.GATES.items():
        monkeypatch.setitem(gates.GATES, authority, tuple(each for each in listed if each is not gate))
    monkeypatch.setattr(Watched, "check_suggestions", lambda *_: None)  # so that only an unsafe apply can fail it
    with pytest.raises(AssertionError):
        run(0, 5000, phases=[Phase.generate], report_multiple_bugs=False)
