import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ghapp.model.changes import Counts, KubernetesObject
from ghapp.plan.changes import summarise
from ghapp.plan.redaction.redactor import Redactor
from ghapp.render import markdown
from tests.plan.plans import change, changes_of, diff_of, every_format, plan_of, report_of


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (1, True, ["! v = 1 → true"]),
        ({"a": 0}, {"a": False}, ["! v.a = 0 → false"]),
        (None, [], ["+ v = []"]),
        ({"a.b": "x"}, {}, ['- v["a.b"] = "x"']),
        (["a", "b", "c"], ["new", "a", "b", "c"], ['+ v[0] = "new"']),
        ([{"port": 1}, {"port": 2}], [{"port": 2}], ["- v[0].port = 1"]),
        (2**70, 2**70 + 1, [f"! v = {2**70} → {2**70 + 1}"]),
        ("text", {"a": 1}, ['! v = "text" → {…}']),
        ('{"a": 1, "b": [1]}', '{"b":[1,2],"a":1}', ["+ v.b[1] = 2"]),
        ('{"a": 1}', '{"a":1}', ["! v: only its formatting changes"]),
        ("tag: 1.10\nx: y\n", "tag: 1.1\nx: y\n", ["! v.tag = 1.10 → 1.1"]),
        ("on: yes\nx: y\n", 'on: "yes"\nx: y\n', ['! v.on = yes → "yes"']),
        ("a: 1\n---\nb: 1\n", "a: 1\n---\nb: 2\n", ["! v[1].b = 1 → 2"]),
        (
            "#!/bin/sh\na: 1\n",
            "#!/bin/bash\na: 2\n",
            ["  v:", "-     #!/bin/sh", "-     a: 1", "+     #!/bin/bash", "+     a: 2"],
        ),
        ("a: &x [1]\nb: *x\n", "a: &x [2]\nb: *x\n", ["  v:", "-     a: &x [1]", "+     a: &x [2]", "      b: *x"]),
        ("one\ntwo\n", "one\r\ntwo\r\n", ["! v: only its formatting changes"]),
        ("1\n2\n3\n- 4\n5\n", "1\n2\n3\n- 4\n6\n", ["  v:", "      …", "      3", "      - 4", "-     5", "+     6"]),
    ],
)
def test_values_are_compared_by_path(before, after, expected):
    assert diff_of({"v": before, "same": "s"}, {"v": after, "same": "s"}) == expected


VALUES = st.recursive(
    st.booleans() | st.integers(0, 2) | st.text("a:-# \n{}[]", max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)


@given(VALUES, VALUES)
def test_a_difference_is_never_silent(before, after):
    differs = json.dumps(before, sort_keys=True) != json.dumps(after, sort_keys=True)
    assert bool(diff_of({"v": before}, {"v": after})) == differs


def test_unknown_entries_are_not_removals():
    lines = diff_of(
        {"m": {"a": "x", "b": "y"}, "l": ["p"]}, {"m": {}, "l": [None]}, unknown={"m": {"a": True}, "l": [True]}
    )
    assert lines == ['! m.a = "x" → (known after apply)', '- m.b = "y"', '! l[0] = "p" → (known after apply)']


def test_a_rule_added_to_a_set_leaves_the_others_alone():
    before = {"ingress": [{"port": 443, "description": ""}], "tags": {"a": "1"}, "tags_all": {"a": "1"}}
    rules = [{"port": 22, "description": None}, {"port": 443, "description": None}]
    after = {"ingress": rules, "tags": {"a": "2"}, "tags_all": {"a": "2"}}
    assert diff_of(before, after) == ["+ ingress[0].port = 22", '! tags.a = "1" → "2"']


def test_null_becoming_empty_is_not_drift():
    drift = [
        change("x.noise", "update", {"tags": None}, {"tags": {}}),
        change("x.real", "update", {"n": None}, {"n": 0}),
    ]
    assert [row.address for row in changes_of(plan_of(resource_drift=drift)).drift] == ["x.real"]


def test_only_the_forcing_attribute_is_marked():
    sides = [{"disk": [{"size": size, "kind": kind}]} for size, kind in ((1, "a"), (2, "b"))]
    plan = plan_of(change("x.y", "delete,create", *sides, forces=[["disk", 0, "kind"]]))
    (row,) = changes_of(plan, values="all").resources
    assert row.forces == ("disk[0].kind",)
    assert [(each.path, each.forces) for each in row.attributes] == [("disk[0].size", False), ("disk[0].kind", True)]


def test_rare_actions_are_counted_and_explained():
    changes = changes_of(
        plan_of(
            change("x.kept", "forget,create", {}, {}),
            change("x.odd", "transmute", {}, {}),
            change("x.web", "delete", {}, deposed="00a1"),
            change("x.web", "no-op", {}, {}),
            change("x.both", "update", {"a": 1}, {"a": 2}, importing={"id": "7"}, previous_address="x.was"),
            change("ephemeral.x.token", "open"),
        )
    )
    assert changes.counts == Counts(add=1, change=1, destroy=1, imports=1, forget=1)
    assert [row.action for row in changes.resources] == ["unknown", "delete", "replace", "update"]
    comment = markdown.render(report_of(changes))
    for words in ("`transmute`; treated as destructive", "deposed object `00a1`", "old one keeps existing", "`x.was`"):
        assert words in comment
    assert "1 to update, 1 to replace, 1 to delete, 1 to import, 1 with an unknown action" in comment
    assert changes_of(plan_of(change("ephemeral.x.token", "open"))).no_changes
    assert not changes_of(plan_of(action_invocations=[{"address": "action.x.notify"}])).no_changes


def test_detail_goes_to_the_most_severe_rows():
    plan = plan_of(change("x.a", "create", None, {"v": 1}), change("x.b", "delete,create", {"v": 1}, {"v": 2}))
    changes = summarise(plan, Redactor(plan, None), detailed=1)
    assert [(row.address, bool(row.attributes)) for row in changes.resources] == [("x.b", True), ("x.a", False)]
    assert changes.undetailed == 1


def test_destroying_a_database_warns():
    plan = plan_of(change("aws_db_instance.a", "delete,create", {}, {}), change("aws_s3_bucket.b", "forget", {}))
    comment = markdown.render(report_of(changes_of(plan)))
    assert "`aws_db_instance.a` would be replaced, and it is a database" in comment
    assert comment.count("Data may be lost") == 1


def manifest(kind, **body):
    authored = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "web", "namespace": "shop"}, **body}
    served = {"metadata": authored["metadata"] | {"uid": repr(body), "generation": len(repr(body))}, "status": body}
    return {"manifest": authored, "object": authored | served}


def test_manifest_is_named_and_server_fields_are_dropped():
    old, new = manifest("Deployment", spec={"replicas": 1}), manifest("Deployment", spec={"replicas": 10})
    edited = change("kubernetes_manifest.a", "update", old, new)
    drifted = change("kubernetes_manifest.b", "update", old | {"manifest": new["manifest"]}, new)
    changes = changes_of(plan_of(edited, drifted), values="all")
    assert changes.resources[0].kubernetes == KubernetesObject("Deployment", "web", "shop")
    paths = [[each.path for each in row.attributes] for row in changes.resources]
    assert paths == [["manifest.spec.replicas"], ["object.spec.replicas"]]
    assert "`Deployment shop/web`" in markdown.render(report_of(changes))


def test_secret_data_and_kubeconfigs_are_hidden_though_unmarked():
    plan = plan_of(
        change("kubernetes_manifest.s", "create", None, manifest("Secret", data={"key": "Y2FuYXJ5LWRhdGE="})),
        change("x.copy", "create", None, {"decoded": "canary-data"}),
        change("x.yaml", "create", None, {"body": "kind: Secret\nstringData:\n  key: canary-yaml\n"}),
        change("x.kubeconfig", "create", None, {"body": "current-context: a\nusers:\n- user: {token: canary-token}\n"}),
    )
    output = every_format(report_of(changes_of(plan, values="all")))
    assert "manifest.data = (sensitive)" in output
    assert "canary" not in output
    assert "Y2Fu" not in output
