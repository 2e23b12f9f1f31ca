import pytest

from tests.plan.plans import change, changes_of, plan_of

RULE = {"security_group_id": "sg-1", "from_port": 443, "to_port": 443, "cidr_blocks": ["10.0.0.0/8"]}


def ingress(port, *blocks):
    return {"ingress": [{"from_port": port, "to_port": port, "cidr_blocks": list(blocks)}]}


@pytest.mark.parametrize(
    ("kind", "before", "after", "others", "outside"),
    [
        ("aws_security_group", {}, ingress(443, "10.0.0.0/8"), {"aws_security_group_rule": RULE}, False),
        ("aws_security_group", {}, ingress(443, "10.0.0.0/8", "0.0.0.0/0"), {"aws_security_group_rule": RULE}, True),
        ("aws_security_group", {}, ingress(22, "10.0.0.0/8"), {"aws_security_group_rule": RULE}, True),
        ("aws_security_group", {}, ingress(443, "10.0.0.0/8"), {}, True),
        ("aws_s3_bucket", {"policy": ""}, {"policy": "{}"}, {"aws_s3_bucket_policy": {"bucket": "sg-1"}}, False),
        ("aws_s3_bucket", {"policy": ""}, {"policy": "{}"}, {"aws_s3_bucket_policy": {"bucket": "other"}}, True),
        ("aws_network_acl", {"rule": [{"icmp": None}]}, {"rule": [{"icmp": 0}]}, {}, False),
        ("aws_network_acl", {"rule": [{"on": True}]}, {"rule": [{"on": False}]}, {}, True),
        ("aws_instance", {"iam_instance_profile": ""}, {"iam_instance_profile": "admin"}, {}, True),
    ],
)
def test_only_what_no_resource_accounts_for_is_drift(kind, before, after, others, outside):
    stored = [{"address": f"{name}.o", "type": name, "values": values} for name, values in others.items()]
    drift = [change(f"{kind}.x", "update", {"id": "sg-1", **before}, {"id": "sg-1", **after})]
    plan = plan_of(resource_drift=drift, prior_state={"values": {"root_module": {"resources": stored}}})
    assert bool(changes_of(plan).drift) == outside


def test_noise_beside_real_drift_is_left_out():
    drift = change("aws_iam_policy.x", "update", {"attachment_count": 0, "n": 1}, {"attachment_count": 1, "n": 2})
    (row,) = changes_of(plan_of(resource_drift=[drift])).drift
    assert [each.path for each in row.attributes] == ["n"]
