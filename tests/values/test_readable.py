"""Ordinary changes that a reviewer must be able to read, though something suspect is near."""

import base64
import hashlib
import json

import pytest

from ghapp.render import details
from tests.plan.plans import change, changes_of, every_format, plan_of, report_of

REGISTRY = "210987654321.dkr.ecr.eu-west-3.amazonaws.com/payments/api"
FED = {"references": ["var.given"]}


def plan_with(before, after, expressions, variables=None, **more):
    configuration = {"root_module": {"resources": [{"address": "x.y", "expressions": expressions}]}}
    resource = change("x.y", "create" if before is None else "update", before, after, **more)
    return plan_of(resource, variables=variables or {"given": "marzipan"}, configuration=configuration)


def lines(plan, code=""):
    return details.lines(changes_of(plan, [code]).resources[0].attributes)


def encoded(text):
    return {"user_data": base64.b64encode(text.encode()).decode()}


def test_a_suspect_in_a_nested_block_leaves_the_defaults_beside_it():
    after = {
        "spec": [{"dns_policy": "ClusterFirst", "container": [{"user": "marzip", "log_path": "/dev/termination"}]}]
    }
    assert lines(plan_with(None, after, {"spec": [{"container": [{"user": FED}]}]})) == [
        '+ spec[0].dns_policy = "ClusterFirst"',
        "+ spec[0].container[0].user = (hidden)",
        '+ spec[0].container[0].log_path = "/dev/termination"',
    ]


def test_a_nested_dynamic_block_is_as_suspect_as_its_neighbours():
    plan = plan_with(None, {"spec": [{"dynamic": [{"user": "nougat"}]}]}, {"spec": [{"other": FED}]})
    assert lines(plan) == ["+ spec[0].dynamic[0].user = (hidden)"]


def test_a_dynamic_block_may_hide_behind_a_written_one():
    plan = plan_with(None, {"rule": [{"tags": {"a": "marzip"}}]}, {"rule": [{"tags": {"constant_value": {"a": "b"}}}]})
    assert "marzip" not in every_format(report_of(changes_of(plan)))


@pytest.mark.parametrize("tag", ["v1.42.0-rc1", "sha-3f2a9c1", "3f2a9c1d8e7b6a5f4c3d2e1f0a9b8c7d6e5f4a3b"])
def test_the_image_that_a_pipeline_deploys_is_shown(tag):
    before, after = ({"image": f"{REGISTRY}:{each}"} for each in ("9b8c7d6", tag))
    plan = plan_with(before, after, {"image": {"references": ["var.image_tag", "var.given"]}}, {"image_tag": tag})
    assert "(hidden)" not in "".join(lines(plan))


def test_a_policy_edited_by_hand_is_shown():
    before = {"policy": json.dumps({"Statement": [{"Sid": "a", "Action": "dynamodb:PutItem"}]})}
    after = {"policy": json.dumps({"Statement": [{"Action": "s3:GetObject"}]})}
    assert lines(plan_with(before, after, {"policy": FED}), 'data "http" "a" {}') == [
        '- policy.Statement[0].Sid = "a"',
        '! policy.Statement[0].Action = "dynamodb:PutItem" → "s3:GetObject"',
    ]


def test_a_new_resource_names_what_the_code_sets_to_an_unknown():
    plan = plan_with(None, {}, {"policy": FED}, unknown={"policy": True, "arn": True})
    assert lines(plan) == ["  known after apply: policy"]


def test_a_start_up_script_is_compared_by_line():
    plan = plan_with(encoded("echo one\necho nougat\n"), encoded("echo two\necho marzipan\n"), {"user_data": FED})
    shown = [line.split(None, 1) for line in lines(plan, "echo one two")[1:]]
    assert shown == [["-", "echo one"], ["-", "(hidden)"], ["+", "echo two"], ["+", "(hidden)"]]


@pytest.mark.parametrize("values", ["private", "all"])
def test_a_start_up_script_keeps_its_secrets(values):
    plan = plan_with(None, after := encoded("export DB_PASSWORD=marzipan\n"), {})
    shown = every_format(report_of(changes_of(plan, ["export DB_PASSWORD marzipan"], values, laid_out=None)))
    assert "marzipan" not in shown
    assert after["user_data"] not in shown


def test_a_public_key_is_no_copy_of_its_private_key():
    blob = b"\0\0\0\x0bssh-ed25519\0\0\0 " + hashlib.sha256(b"public").digest()
    public = f"ssh-ed25519 {base64.b64encode(blob).decode()}"
    private = base64.encodebytes(b"key" + blob + hashlib.sha512(b"private").digest()).decode()
    key = {"address": "tls_private_key.k", "type": "tls_private_key", "sensitive_values": {"private_key_openssh": True}}
    key["values"] = {"public_key_openssh": f"{public}\n", "private_key_openssh": private}
    plan = plan_of(
        change("x.y", "create", None, {"input": public, "leak": private.splitlines()[1]}),
        prior_state={"values": {"root_module": {"resources": [key]}}},
    )
    assert lines(plan) == [f'+ input = "{public}"', "+ leak = (sensitive)"]
    downstream = plan_of(change("x.y", "create", None, {"input": public}), upstream={"deploy": f"{public}\n"})
    assert lines(downstream) == [f'+ input = "{public}"']


def test_a_rotated_password_leaves_the_rest_of_its_document():
    before, after = (
        {"values": f"tag: {tag}\nauth:\n  password: {word}\n  seed: {seed}\n"}
        for tag, word, seed in (("one", "nougat1", "toffee"), ("two", "praline2", "marzipan"))
    )
    plan = plan_with(before, after, {"values": FED})
    shown = [" ".join(line.split()) for line in lines(plan, "tag one two auth password seed")]
    assert {"- tag: one", "+ tag: two", "+ password: (sensitive)", "+ seed: (hidden)"} <= set(shown)
    said = every_format(report_of(changes_of(plan, ["tag one two auth password seed"], laid_out=None)))
    assert [word for word in ("nougat", "toffee", "praline", "marzipan") if word in said] == []
