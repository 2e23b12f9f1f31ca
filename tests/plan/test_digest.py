from datetime import UTC, datetime

import pytest

from ghapp.model.report import Difference
from ghapp.plan.comparison.difference import between, volatile_candidates
from ghapp.plan.comparison.digest import Digester
from tests.plan.plans import Root, change, changes_of, plan_of, refines


def update(address="x.y", before=None, after=None, **more):
    return change(address, "update", {"id": "1", "v": 1} | (before or {}), {"id": "1", "v": 2} | (after or {}), **more)


def digest(*changes, volatile=(), **rest):
    return Digester(plan_of(*changes, **rest), b"key", "/checkout", volatile).digest()


def is_remainder(approved, fresh):
    return refines(approved, fresh, own_failure=True)


def test_everything_that_would_happen_changes_the_digest():
    output = {"actions": ["create"], "after": 1}
    digests = [
        digest(),
        digest(update()),
        digest(update("x.z")),
        digest(update(before={"v": 0})),
        digest(update(before={"v": True})),
        digest(update(after={"v": "2"})),
        digest(update(after={"v": None})),
        digest(update(after={"v": None}, unknown={"v": True})),
        digest(update(after={"v": "a"}, sensitive={"v": True})),
        digest(update(after={"v": "b"}, sensitive={"v": True})),
        digest(update(after={"v": [1, 2]})),
        digest(update(after={"v": [2, 1]})),
        digest(update(previous_address="x.old")),
        digest(update(importing={"id": "a"})),
        digest(update(importing={"id": "b"})),
        digest(update(importing={"identity": {"name": "b"}})),
        digest(change("x.y", "no-op", {}, {}, previous_address="x.old")),
        digest(change("x.y", "delete", {"id": "1"})),
        digest(change("x.y", "delete", {"id": "2"})),
        digest(change("x.y", "delete", {"id": "1"}, deposed="a1")),
        digest(change("x.y", "forget", {"id": "1"})),
        digest(change("x.y", "delete,create", {}, {})),
        digest(change("x.y", "create,delete", {}, {})),
        digest(change("data.x.y", "read", None, {"path": "a"})),
        digest(change("data.x.y", "read", None, {"path": "b"})),
        digest(output_changes={"o": output}),
        digest(output_changes={"o": output | {"after": 2}}),
        digest(action_invocations=[{"address": "action.x.y"}]),
        digest(errored=True),
        Digester(plan_of(update()), b"other", "/checkout").digest(),
    ]
    assert len(set(digests)) == len(digests)


def test_order_idle_resources_unchanged_attributes_and_the_checkout_stay_out():
    first = plan_of(update(after={"v": "/checkout/a"}), update("x.z", {"etag": 1}, {"etag": 1}), timestamp="1")
    second = plan_of(update("x.z"), change("x.idle", "no-op", {}, {}), update(after={"v": "/other/a"}), timestamp="2")
    assert Digester(first, b"key", "/checkout").digest() == Digester(second, b"key", "/other").digest()


@pytest.mark.parametrize(
    ("pattern", "ignored"),
    [
        ("aws_instance.*.tags.built", True),
        ("aws_instance.web.tags", True),
        ("module.app.aws_instance.web[0].tags.built", True),
        ("*.tags*.built", True),
        ("aws_instance.web[1].tags.built", False),
        ("aws_instance.*.tags.buil", False),
        ("instance.*.tags.built", False),
    ],
)
def test_volatile_attributes_stay_out(pattern, ignored):
    def built(time, size=2):
        return digest(
            update("module.app.aws_instance.web[0]", None, {"v": size, "tags": {"built": time}}), volatile=[pattern]
        )

    assert (built("9:00") == built("9:01")) == ignored
    assert built("9:00") != built("9:00", size=3)


@pytest.mark.parametrize(
    ("pattern", "shape"),
    [
        ("x.y.nics[*].note", lambda time: {"nics": [{"note": time}]}),
        ('x.y.*.annotations["a.b/built"]', lambda time: {"manifest": {"annotations": {"a.b/built": time}}}),
    ],
)
def test_volatile_paths_reach_into_lists_and_odd_keys(pattern, shape):
    first, second = (update(after=shape(time)) for time in ("9:00", "9:01"))
    assert digest(first, volatile=[pattern]) == digest(second, volatile=[pattern])
    assert digest(first) != digest(second)


def test_volatile_never_hides_an_action_other_than_its_own_update():
    assert digest(update(), volatile=["x.y.v"]) == digest()
    assert digest(change("x.y", "delete", {"v": 1}), volatile=["*"]) != digest()
    assert digest(change("x.y", "delete,create", {"v": 1}, {"v": 2}), volatile=["*"]) != digest()


def test_differences_and_volatile_suggestions():
    def marked(*changes):
        return changes_of(plan_of(*changes), key=b"key")

    earlier = marked(update("x.a[0]", None, {"tags": {"built": "9:00"}}), update("x.drifts"), update("x.gone"))
    later = marked(update("x.a[0]", None, {"tags": {"built": "9:01"}}), update("x.drifts", {"v": 7}), update("x.new"))
    assert between(earlier, earlier, "previous") is None
    expected = Difference(since="approved", added=("x.new",), removed=("x.gone",), altered=("x.a[0]", "x.drifts"))
    assert between(earlier, later, "approved") == expected
    assert volatile_candidates(earlier, later) == ("x.a.tags.built",)


DOWNSTREAM = """
data "terraform_remote_state" "up" {
  backend = "local"
  config  = { path = "../up/terraform.tfstate" }
}
locals { used = data.terraform_remote_state.up.outputs.used }
resource "terraform_data" "seed" {}
resource "terraform_data" "app" { input = "${terraform_data.seed.id}-${local.used}" }
"""
PROVISIONED = """
locals { other = data.terraform_remote_state.up.outputs.other }
resource "terraform_data" "script" {
  provisioner "local-exec" { command = "echo ${local.other}" }
}
"""


def test_digest_covers_the_upstream_outputs_in_use(engine, tmp_path):
    outputs = "".join(
        f'variable "{name}" {{}}\noutput "{name}" {{ value = var.{name} }}\n' for name in ("used", "other")
    )
    upstream = Root(engine, tmp_path / "up", outputs)
    plain, scripted = Root(engine, tmp_path / "a", DOWNSTREAM), Root(engine, tmp_path / "b", DOWNSTREAM + PROVISIONED)
    upstream.apply("-var=used=1", "-var=other=1")
    first, first_scripted = plain.plan(), scripted.plan()
    upstream.apply("-var=used=1", "-var=other=2")
    second, second_scripted = plain.plan(), scripted.plan()
    upstream.apply("-var=used=2", "-var=other=2")
    last = plain.plan()

    def same(earlier, later, code=None):
        return len({Digester(plan, b"key", "/checkout", root_code=code).digest() for plan in (earlier, later)}) == 1

    assert same(first, second, plain.code)
    assert same(first, second) == (engine == "opentofu")
    assert not same(first_scripted, second_scripted)
    assert not same(first_scripted, second_scripted, scripted.code)
    assert not same(second, last)
    assert not same(second, last, plain.code)
    assert not is_remainder(first, last)
    difference = between(*(changes_of(plan, key=b"key") for plan in (second, last)), "approved")
    assert difference.altered == ("data.terraform_remote_state.up.outputs.used",)


@pytest.mark.parametrize(
    ("use", "covered"),
    [
        (".outputs.a", False),
        ('["x"].outputs["a"]', False),
        (".outputs.b", True),
        (".outputs", True),
        ('.outputs["${var.k}"]', True),
    ],
)
def test_an_output_counts_unless_the_code_rules_it_out(use, covered):
    code = f"f(data.terraform_remote_state.up{use})"
    relevant = [{"resource": "data.terraform_remote_state.up", "attribute": ["outputs"]}]
    plans = [plan_of(upstream={"a": 1, "b": b}, relevant_attributes=relevant) for b in (1, 2)]
    digests = {Digester(plan, b"key", "/checkout", root_code=code).digest() for plan in plans}
    assert (len(digests) == 2) == covered


def test_what_a_failed_apply_leaves_is_a_remainder(engine, tmp_path):
    code = """
    variable "v" {}
    variable "extra" { default = "" }
    resource "terraform_data" "first" { triggers_replace = var.v }
    resource "terraform_data" "flaky" {
      triggers_replace = terraform_data.first.id
      provisioner "local-exec" { command = "test ${var.v} = 1" }
      lifecycle { create_before_destroy = true }
    }
    resource "terraform_data" "last" { input = [terraform_data.flaky.id, var.v, var.extra] }
    output "first" { value = terraform_data.first.id }
    output "last" { value = terraform_data.last.output }
    """
    root = Root(engine, tmp_path, code)
    root.apply("-var=v=1")
    approved = root.plan("-var=v=2")
    assert root.apply("saved", check=False).returncode == 1
    fresh = root.plan("-var=v=2")
    assert any(each.deposed for each in fresh.resource_changes)
    assert is_remainder(approved, fresh)
    assert not is_remainder(approved, root.plan("-var=v=2", "-var=extra=more"))


CREATE = change("x.y", "create", None, {"v": 2}, unknown={"id": True})
REPLACE = change("x.y", "delete,create", {"id": "1", "v": 1}, {"v": 2}, unknown={"id": True})


@pytest.mark.parametrize(
    ("approved", "fresh", "covered"),
    [
        (REPLACE, CREATE, True),
        (CREATE, REPLACE | {"action_reason": "replace_because_tainted"}, True),
        (CREATE, REPLACE, False),
        (CREATE, change("x.y", "create", None, {"v": 3}, unknown={"id": True}), False),
        (CREATE, change("x.y", "create", None, {}, unknown={"id": True, "v": True}), False),
        (CREATE, change("x.z", "create", None, {"v": 2}), False),
        (update(), REPLACE, False),
        (REPLACE, change("x.y", "delete", {"id": "1"}), False),
        (REPLACE, change("x.y", "delete", {"id": "1"}, deposed="a1"), False),
        (change("x.y", "delete", {"id": "1"}), change("x.y", "delete", {"id": "2"}), False),
        (update(after={"v": None}, unknown={"v": True}), update(), True),
        (update("x.y", {"w": 1}, {"w": 1}), update("x.y", {"w": 5}, {"w": 1}), False),
        (update(), update(importing={"id": "9"}), False),
        (update(), update(previous_address="x.old"), False),
    ],
)
def test_remainder_asks_for_nothing_new(approved, fresh, covered):
    assert is_remainder(plan_of(approved), plan_of(fresh)) == covered


def test_an_ordinary_plan_keeps_the_digest_that_stored_approvals_have():
    created = change("x.z", "create", None, {"v": [1], "tags": {}}, unknown={"id": True, "tags": {"a": True}})
    assert digest(update(), created) == "2fbf69342c518376fd419b8a9d73ce607e7e9c43652463e6daf7145a802af9d3"


@pytest.mark.parametrize("actions", ["delete", "forget", "delete,create", "create,delete", "update"])
def test_old_values_that_tick_stay_out(actions):
    def at(time, id="1"):
        after = None if actions in ("delete", "forget") else {"id": id} if actions == "update" else {}
        before = {"id": id, "backup": [{"time": time}]}
        return digest(change("x.y", actions, before, after, unknown={"backup": True, "id": "create" in actions}))

    assert at("9:00") == at("9:05")
    assert actions == "update" or at("9:00") != at("9:00", id="2")


def test_a_time_after_the_plan_has_ended_is_a_value():
    def at(time):
        plan = plan_of(change("x.y", "create", None, {"triggers": {"at": time}}), timestamp="2030-01-01T00:00:00Z")
        return Digester(plan, b"key", "/checkout", ended=datetime(2030, 1, 1, 0, 1, tzinfo=UTC)).digest()

    assert at("2030-01-01T00:00:01Z") == at("2030-01-01T00:00:59Z")
    assert at("2030-01-01T00:10:00Z") != at("2030-01-01T00:50:00Z")


def test_an_object_without_an_id_is_known_by_all_of_it():
    assert digest(change("x.y", "delete", {"path": "a"})) != digest(change("x.y", "delete", {"path": "b"}))


@pytest.mark.parametrize(
    ("attribute", "first", "second", "same"),
    [
        ("triggers", "2030-01-01T00:00:00Z", "2030-01-02T00:00:07Z", True),
        ("triggers", "1893456001000000000", "1893542409000000000", True),
        ("triggers", "2029-01-01T00:00:00Z", "2029-01-02T00:00:00Z", False),
        ("triggers", "2030-01-01T00:00:00Z", "other", False),
        ("expires", "2030-01-01T00:00:00Z", "2030-01-02T00:00:00Z", False),
    ],
)
def test_only_a_trigger_may_hold_the_time_of_the_plan(attribute, first, second, same):
    plans = [
        plan_of(change("x.y", "create", None, {attribute: {"at": value}}), timestamp=f"2030-01-0{day}T00:00:00Z")
        for day, value in ((1, first), (2, second))
    ]
    assert (len({Digester(plan, b"key", "/checkout").digest() for plan in plans}) == 1) == same
    assert is_remainder(*plans) == same


@pytest.mark.parametrize(
    ("code", "covered"),
    [
        ("locals {\n  m = { k = 1 }\n  up = ALL\n}\nf(local.up.a, local.upper)", False),
        ('locals { up = ALL }\nlookup(local.up, "a", null)', False),
        ("# see ALL\ndepends_on = [data.terraform_remote_state.up]\nf(ALL.a)", False),
        ("locals { up = ALL }\nf(local.up.b)", True),
        ("locals { up = ALL }\nf(local.up)", True),
        ("locals {\n  m = {\n  up = ALL\n  }\n}\n", True),
        ('locals {}\nmodule "m" {\n  up = ALL\n}\n', True),
        ("# ${ALL.b}\n", True),
    ],
)
def test_a_local_for_all_outputs_is_followed(code, covered):
    code = code.replace("ALL", "data.terraform_remote_state.up.outputs")
    relevant = [{"resource": "data.terraform_remote_state.up", "attribute": ["outputs"]}]
    plans = [plan_of(upstream={"a": 1, "b": b}, relevant_attributes=relevant) for b in (1, 2)]
    assert (len({Digester(plan, b"key", "/checkout", root_code=code).digest() for plan in plans}) == 2) == covered


def test_an_output_that_alone_differs_is_suggested_as_volatile():
    outputs = ({"built": {"actions": ["create"], "after": time}} for time in ("9:00", "9:01"))
    plans = (changes_of(plan_of(update(), output_changes=each), key=b"key") for each in outputs)
    assert volatile_candidates(*plans) == ("output.built",)
