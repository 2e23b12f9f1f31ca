import pytest
from msgspec.structs import replace

from ghapp.lifecycle.pull import BRANCH, Receipt, Row
from ghapp.lifecycle.states import ApplyFailed, Basis, NotPlanned, PlanFailed, Planned, Unchanged
from ghapp.lifecycle.transitions.planning import due
from ghapp.lifecycle.view.drift import explain, standing
from ghapp.model.changes import Changes, ResourceChange
from ghapp.model.report import ComponentReport
from ghapp.render import notices
from tests.lifecycle.simulation import Config, Resource, Simulation

DAY = 86400
BASIS = Basis("code", 0, "head", 0)
FAILED_HEAL = Receipt(by="Planpost", merge=False, approvers=(), commit="head")


def planned(drifted=(), **actions):
    changes = Changes(
        resources=tuple(ResourceChange(address, action) for address, action in actions.items()),
        drift=tuple(ResourceChange(address, "update") for address in drifted),
    )
    return ComponentReport(name="a", path="a", status="changes", changes=changes, digest="digest")


@pytest.mark.parametrize(
    ("state", "receipt", "expected"),
    [
        (NotPlanned(), None, "plan needed"),
        (Unchanged(planned(), BASIS), None, "idle"),
        (Planned(planned(), BASIS), None, "apply needed"),
        (Planned(planned(), BASIS), replace(FAILED_HEAL, succeeded=True), "apply needed"),
        (PlanFailed(planned(), BASIS), None, "failed"),
        (ApplyFailed(planned(), BASIS), FAILED_HEAL, "failed"),
        (Planned(planned(), BASIS), FAILED_HEAL, "failed"),
        (Unchanged(planned(), BASIS), FAILED_HEAL, "idle"),
    ],
)
def test_state_follows_from_history(state, receipt, expected):
    assert standing(Row(name="a", path="a", state_id="a", state=state, receipt=receipt)) == expected


def test_failed_plans_back_off_up_to_a_limit_then_keep_the_schedule():
    times = [0]
    for failures in range(1, 7):
        times.append(due(PlanFailed(planned(), replace(BASIS, at=times[-1]), failures), DAY))
    assert [each // 60 for each in times] == [0, 1, 3, 7, 15, 31, 31 + 1440]
    assert due(Planned(planned(), BASIS), DAY) == DAY


@pytest.mark.parametrize(
    ("report", "applied", "cause"),
    [
        (planned(["a"], a="update"), False, "outside"),
        (planned(["a"], a="create", b="update"), True, "outside"),
        (planned(a="update"), True, "outside"),
        (planned(["a"], a="update", b="create"), False, "both"),
        (planned(["noise"], a="create"), False, "unapplied"),
    ],
)
def test_drift_is_told_from_unapplied_code(report, applied, cause):
    found = explain(report, applied)
    assert found.facts["cause"] == cause
    assert notices.text(found)


def test_failed_heal_lets_go_and_is_never_retried():
    world = Simulation(Config(heal=True, approvals=0))
    number = world.open({("dev", "x.a"): Resource(1)})
    world.settle()
    world.merge(number)
    world.settle()
    world.drift("dev", "x.a", 9)
    for world.applies_fail in (True, False):
        world.events.add(BRANCH)
        world.settle()
    assert [(each.event, each.pull) for each in world.audit[2:]] == [("began", BRANCH), ("failed", BRANCH)]
    assert (world.cloud["dev"]["x.a"], world.records["dev"].hold) == (9, None)
