from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ghapp.execute.drift import explain, heal_refusal
from ghapp.execute.order import predecessors
from ghapp.execute.reconcile import RETRIES, History, after_apply, after_plan, reconcile
from ghapp.execute.secrets import credentials
from ghapp.execute.target import Target, upstreams
from ghapp.model.changes import Changes, ResourceChange
from ghapp.model.components import Component
from ghapp.model.guards import Guards
from ghapp.model.report import ComponentReport, Excess
from ghapp.render import notices

DAY = 86400
CLEAN = after_plan(History(), "code", "unchanged", 0)
PENDING = after_plan(History(), "code", "changes", 0)


@pytest.mark.parametrize(
    ("history", "code", "now", "state", "reason"),
    [
        (History(), "code", 0, "plan needed", "never been planned"),
        (CLEAN, "code", DAY - 1, "idle", "no changes"),
        (CLEAN, "code", DAY, "plan needed", "scheduled"),
        (CLEAN, "newer", 1, "plan needed", "code has changed"),
        (PENDING, "code", 1, "apply needed", "not been applied"),
        (after_apply(PENDING, "code", True, 1), "code", 2, "idle", "no changes"),
        (after_apply(PENDING, "code", False, 1), "code", 9999, "failed", "never retried"),
        (after_plan(after_apply(PENDING, "code", False, 1), "code", "changes", 2), "code", 3, "failed", "apply failed"),
        (after_plan(after_apply(PENDING, "code", False, 1), "code", "unchanged", 2), "code", 3, "idle", "no changes"),
    ],
)
def test_state_follows_from_history(history, code, now, state, reason):
    verdict = reconcile(history, code, every=DAY, now=now)
    assert verdict.state == state
    assert reason in verdict.reason


def test_failed_plans_back_off_up_to_a_limit_then_keep_the_schedule():
    history, minutes = History(), []
    for now in range(0, DAY + 7200, 60):
        if reconcile(history, "code", every=DAY, now=now).state == "plan needed":
            history = after_plan(history, "code", "failed", now)
            minutes.append(now // 60)
    assert minutes == [0, 1, 3, 7, 15, 31, 31 + 1440]
    assert history.failed_plans > RETRIES
    assert after_plan(history, "newer", "failed", now).failed_plans == 1


def planned(drifted=(), **actions):
    changes = Changes(
        resources=tuple(ResourceChange(address, action) for address, action in actions.items()),
        drift=tuple(ResourceChange(address, "update") for address in drifted),
    )
    return ComponentReport(name="a", path="a", status="changes", changes=changes, digest="digest")


@pytest.mark.parametrize(
    ("report", "applied", "cause"),
    [
        (planned(["a"], a="update"), None, "outside"),
        (planned(["a"], a="create", b="update"), "code", "outside"),
        (planned(a="update"), "code", "outside"),
        (planned(["a"], a="update", b="create"), "older", "both"),
        (planned(["noise"], a="create"), "older", "unapplied"),
    ],
)
def test_drift_is_told_from_unapplied_code(report, applied, cause):
    finding = explain(report, "code", applied)
    assert finding.cause == cause
    assert notices.text(finding.notice)


@pytest.mark.parametrize(
    ("report", "heal", "applied", "why"),
    [
        (planned(a="update", b="create"), True, "code", None),
        (planned(a="update"), False, "code", "heal: true"),
        (planned(a="update"), True, "older", "never been approved"),
        (planned(a="update"), True, None, "never been approved"),
        *((planned(a=action), True, "code", "deletes") for action in ("delete", "replace", "forget", "unknown")),
        (replace(planned(a="create"), new=True), True, "code", "state is missing"),
        (replace(planned(a="create"), digest=None), True, "code", "no whole plan"),
        (replace(planned(a="create"), excesses=(Excess("create", 1, 0),)), True, "code", "limits"),
    ],
)
def test_only_harmless_changes_to_applied_code_are_healed(report, heal, applied, why):
    refusal = heal_refusal(report, Guards(heal=heal), "code", applied)
    assert why in notices.markdown(refusal) if why else refusal is None


@st.composite
def stacks(draw):
    """Some of the components of an acyclic stack, in any order, with any stages, and some to be destroyed."""
    names = draw(st.permutations("abcdef"))
    components = {
        name: Component(name=name, path=name, depends_on=tuple(each for each in names[:index] if draw(st.booleans())))
        for index, name in enumerate(names)
    }
    return [
        Target(
            component=components[name],
            guards=Guards(stage=draw(st.integers(0, 2))),
            checkout=Path(),
            environment={},
            committed=list,
            destroy=draw(st.booleans()),
            upstreams={each: components[each] for each in upstreams(components[name], components.values())},
        )
        for name in draw(st.lists(st.sampled_from(names), unique=True))
    ]


@given(stacks(), st.booleans())
def test_order_honours_dependencies_and_cannot_deadlock(targets, continue_on_error):
    before = predecessors(targets, continue_on_error=continue_on_error)
    order = list(before)
    assert sorted(order) == sorted(target.name for target in targets)
    assert all(order.index(earlier) < order.index(name) for name in order for earlier in before[name])
    for target in targets:
        for other in targets:
            if other.name in target.upstreams and other.destroying:
                assert target.name in before[other.name]
            elif other.name in target.upstreams and not target.destroying:
                assert other.name in before[target.name]


@given(st.text("abcdefXYZ0123456789", min_size=6))
def test_credentials_are_found_however_they_are_given(secret):
    for name, value in {
        "AWS_SECRET_ACCESS_KEY": secret,
        "ARM_ACCESS_KEY": secret,
        "PGPASSWORD": secret,
        "TF_TOKEN_app_terraform_io": secret,
        "TF_VAR_db_pass": secret,
        "DATABASE_URL": f"postgres://app:{secret}@db/app",
        "GIT_CONFIG_VALUE_0": f"Authorization: Basic {secret}",
    }.items():
        assert secret in credentials({name: value})


def test_what_only_points_at_a_credential_is_not_one():
    environment = {
        "AWS_WEB_IDENTITY_TOKEN_FILE": "/var/run/token",
        "PATH": "/usr/local/bin",
        "KEYBOARD": "dvorak",
        "USE_TOKEN": "true",
    }
    assert list(credentials(environment)) == []
