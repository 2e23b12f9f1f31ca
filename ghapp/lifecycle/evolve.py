"""The next state, once a step has begun or a result has come."""

from collections.abc import Callable
from typing import Any

from ghapp.lifecycle import steps
from ghapp.lifecycle.facts import Facts
from ghapp.lifecycle.pull import PullState
from ghapp.lifecycle.transitions import applying, commands, merging, observing, planning, publishing, reporting
from ghapp.lifecycle.transitions.change import Change

_TRANSITIONS: dict[type, Callable[[Change, Any], None]] = {
    steps.Observed: observing.observe,
    steps.Stalled: observing.note_pull,
    steps.Obey: commands.obey,
    steps.ForceUnlock: commands.begin_force_unlock,
    steps.Unlocked: commands.end_force_unlock,
    steps.Plan: planning.begin,
    steps.PlanEnded: planning.end,
    steps.Stopped: observing.stop,
    steps.TakeMerge: merging.take,
    steps.ReportMerge: reporting.report_merge,
    steps.Accept: applying.accept,
    steps.Reviewed: applying.admit,
    steps.Apply: applying.lease,
    steps.FreshPlan: applying.note_fresh_plan,
    steps.Confirmed: applying.confirm,
    steps.Progressed: applying.note_progress,
    steps.ApplyEnded: applying.end,
    steps.Finish: applying.finish,
    steps.Release: merging.release,
    steps.Publish: publishing.begin,
    steps.Posted: publishing.note_comment,
    steps.CheckPosted: publishing.note_check,
    steps.Done: publishing.note_done,
}


def evolve(state: PullState, facts: Facts, event: steps.Event) -> Change:
    """Its `state`, `records` and `audit` must be committed together. Nothing that was passed in is altered."""
    change = Change(state, facts)
    if transition := _TRANSITIONS.get(type(event)):
        transition(change, event)
    return change
