"""Seeded walks through pushes, reviews, dismissals, commands and merges, with events late, repeated and lost.

Each push gives one resource a value of its own, and that resource leaves the value in a trace when it is applied.
The walk keeps its own account of what a reviewer had on the screen, and checks the trace against that.
"""

import os
import random
import re

import pytest

from tests.support.world import conclusion, data, summaries, summary

SEEDS = range(int(os.environ.get("WALKS", "1")))
STEPS = 30


class Walk:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.pulls = []
        self.value = {}  # the newest push of each pull request
        self.approved = {}  # the values that were on the screen at its standing approval
        self.allowed = set()  # values that someone asked to apply while they were approved
        self.asked = set()  # pull requests that have had a merge or an /apply
        self.owed = set()  # pull requests that were merged while approved
        self.pushes = 0

    def on_screen(self, pull):
        return set(re.findall(r"p\d+v\d+", summary(pull))) if summaries(pull) else set()

    def is_approved(self, pull):
        return self.value[pull.number] in self.approved.get(pull.number, ())

    def files(self, number, component):
        self.pushes += 1
        value = self.value[number] = f"p{number}v{self.pushes}"
        return {f"{component}/p{number}.tf": data(value, value, self.world.noting(value))}

    def open(self, _):
        number, component = len(self.pulls) + 1, self.random.choice("aab")
        self.pulls.append(self.world.repo.open_pull(f"{component}{number}", self.files(number, component)))

    def push(self, pull):
        if not pull.merged:
            self.asked.discard(pull.number)  # no earlier command can be for this push
            pull.commit(self.files(pull.number, pull.branch[0]))

    def approve(self, pull):
        self.approved[pull.number] = self.on_screen(pull)
        pull.approve()

    def stranger_approves(self, pull):
        pull.approve("reader")

    def dismiss(self, pull):
        if pull.number in self.approved and not pull.merged:
            pull.dismiss("reviewer")
            del self.approved[pull.number]

    def command(self, pull):
        self.asked.add(pull.number)
        pull.comment("author", "/apply")

    def merge(self, pull):
        if not pull.merged:
            self.asked.add(pull.number)
            if self.is_approved(pull):
                self.owed.add(pull.number)
            pull.merge(method=self.random.choice(["merge", "squash", "rebase"]))

    def deliver(self, _):
        deliveries = self.world.hub.deliveries
        for delivery in self.random.sample(deliveries.held, len(deliveries.held)):
            fate = self.random.random()
            if fate < 0.15:
                deliveries.drop(delivery)
            elif fate < 0.85:
                deliveries.release(delivery)
                deliveries.repeat(delivery, self.random.randrange(2))
        self.world.settle()

    def step(self):
        acts = [self.push, self.stranger_approves, self.dismiss, self.command, *[self.merge, self.approve] * 2]
        acts += [self.approve, *[self.deliver] * 5, *[self.open] * (2 if len(self.pulls) < 4 else 0)]
        self.random.choice(acts)(self.random.choice([p for p in self.pulls if not p.merged] or self.pulls))
        self.check()

    def check(self):
        # An approval covers a whole plan, which may include other pull requests that were merged and not applied.
        for pull in self.pulls:
            if pull.number in self.asked and self.is_approved(pull):
                self.allowed |= self.approved[pull.number]
        trace = self.world.trace()
        assert set(trace) <= self.allowed, "an unapproved change was applied"
        assert len(trace) == len(set(trace)), "an apply was repeated"


@pytest.mark.parametrize("seed", SEEDS)
def test_any_order_of_events_applies_only_what_was_approved_and_only_once(world, seed):
    world.start(files={f"{name}/backend.tf": world.backend(name) for name in "ab"})
    world.hub.deliveries.hold()
    walk = Walk(world, seed)
    # Each walk holds at least one approved merge that nothing stands in the way of.
    for act in (walk.open, walk.open):
        act(None)
    world.hub.deliveries.release(*world.hub.deliveries.held)
    world.settle()
    first = walk.pulls[0]
    walk.approve(first)
    walk.merge(first)
    walk.check()
    for _ in range(STEPS):
        walk.step()
    world.hub.deliveries.release()
    world.repo.commit("main", {"README.md": "Any later push finds what lost events left behind\n"})
    world.settle()
    walk.check()

    assert walk.value[first.number] in world.trace()
    for pull in (pull for pull in walk.pulls if pull.number in walk.owed):
        if walk.value[pull.number] not in world.trace():
            assert conclusion(pull, "apply") == "action_required", "an approved merge was dropped silently"
            assert "`/apply`" in summary(pull)
