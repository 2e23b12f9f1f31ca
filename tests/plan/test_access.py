import json

import pytest

from ghapp.render import markdown
from tests.plan.plans import change, changes_of, plan_of, report_of


def policy(*statements):
    return {"policy": json.dumps({"Statement": [{"Effect": "Allow", **each} for each in statements]})}


def ingress(port, *blocks):
    return {"from_port": port, "to_port": port, "cidr_blocks": list(blocks)}


READ = {"Action": "s3:GetObject", "Resource": "arn:aws:s3:::logs/*"}
OTHER = "arn:aws:iam::210987654321:root"
AZURE_RULE = {"direction": "Inbound", "access": "Allow", "source_address_prefix": "*", "destination_port_range": "22"}
FIREWALL = {"direction": "INGRESS", "source_ranges": ["0.0.0.0/0"], "allow": [{"ports": ["22"]}], "deny": []}
WORLD = "0.0.0.0/0"
EVERY_ACTION = READ | {"Action": "s3:*"}
ANYONE = {"Principal": "*", "Action": "sqs:SendMessage"}
LIMITED = {"Condition": {"a": 1}}
ADMINISTRATOR = "arn:aws-us-gov:iam::aws:policy/AdministratorAccess"


def trusting(subject):
    return policy({"Principal": {"Federated": "github"}, "Condition": {"StringLike": {"github:sub": subject}}})


def conditional(*keys):
    return policy(ANYONE | {"Condition": {"StringEquals": dict.fromkeys(keys, "x")}})


def tcp(first, last, protocol="tcp"):
    return {"ingress": [ingress(first, WORLD) | {"to_port": last, "protocol": protocol}]}


def bindings(role, member):
    return {"policy_data": json.dumps({"bindings": [{"role": role, "members": [member]}]})}


@pytest.mark.parametrize(
    ("kind", "before", "after", "expected"),
    [
        ("aws_iam_policy", None, policy(READ), []),
        ("aws_iam_policy", policy(EVERY_ACTION | {"Resource": "*"}), policy(READ), []),
        ("aws_iam_policy", None, policy({"Action": "ecr:GetAuthorizationToken", "Resource": "*"}), []),
        ("aws_iam_policy", policy(READ, READ | {"Effect": "Deny"}), policy(READ), ["action (removed)"]),
        ("aws_iam_policy", policy(READ | {"Effect": "Deny"}), policy(EVERY_ACTION | {"Effect": "Deny"}), []),
        ("aws_iam_role", {"permissions_boundary": "a"}, {"permissions_boundary": None}, ["action (removed)"]),
        ("aws_sqs_queue_policy", conditional("gh:aud", "org"), conditional("gh:aud"), ["principal *"]),
        ("aws_sqs_queue_policy", conditional("gh:aud"), conditional("gh:aud", "org"), []),
        ("aws_s3_bucket_policy", conditional("aws:SourceIp"), conditional("aws:SecureTransport"), ["public *"]),
        ("aws_s3_bucket_policy", policy(ANYONE), policy(ANYONE | {"Principal": {"AWS": OTHER}}), []),
        ("aws_kms_key", policy({"Principal": {"AWS": OTHER}}), policy({"Principal": {"AWS": "210987654321"}}), []),
        ("aws_lambda_permission", {"principal": "s3", "source_arn": "a"}, {"principal": "s3"}, ["principal s3"]),
        ("aws_iam_user_group_membership", {"user": "a", "groups": ["x", "y"]}, {"user": "a", "groups": ["x"]}, []),
        ("aws_security_group", tcp(0, 65535), tcp(443, 443), []),
        ("aws_security_group", tcp(0, 0, "-1"), tcp(443, 443), []),
        ("aws_security_group", tcp(53, 53, "udp"), tcp(53, 53), [f"open {WORLD} 53"]),
        ("aws_security_group", None, tcp(8, 0, "icmp"), [f"open {WORLD} icmp"]),
        ("aws_eks_cluster", None, {"vpc_config": [{"endpoint_public_access": True}]}, ["open true"]),
        ("aws_lb", None, {"internal": False}, []),
        ("aws_lb", {"internal": True}, {"internal": False}, ["open false"]),
        ("azurerm_network_security_rule", AZURE_RULE | {"destination_port_range": "*"}, AZURE_RULE, []),
        ("google_compute_firewall", FIREWALL | {"allow": [{"ports": ["22", "80"]}]}, FIREWALL, []),
        ("google_compute_firewall", FIREWALL | {"disabled": True}, FIREWALL, [f"open {WORLD} 22"]),
        ("aws_iam_policy", policy(READ), policy(READ | {"Action": ["s3:GetObject", "s3:PutObject"]}), []),
        ("aws_iam_policy", policy(READ), policy(READ | {"Action": "s3:*"}), ["action s3:*"]),
        ("aws_iam_policy", policy(READ), policy(READ | {"Resource": "*"}), ["resource *"]),
        ("aws_iam_policy", None, policy({"NotAction": "iam:*", "Resource": "x"}), ["action *"]),
        ("aws_iam_policy", None, policy({"Effect": "Deny", "Action": "*", "Resource": "*"}), []),
        ("aws_iam_policy", policy({"Action": "*", "Resource": "*"}), policy({"Action": ["*"], "Resource": ["*"]}), []),
        ("aws_iam_policy", None, {"policy": '{"Statement": [7, {"Effect": "Allow", "Principal": [{}]}]}'}, []),
        (
            "aws_iam_policy",
            policy(EVERY_ACTION),
            policy({"Action": "s3:Put*", "Resource": "arn:aws:s3:::logs/a/*"}),
            [],
        ),
        ("aws_iam_policy", policy(EVERY_ACTION | {"Resource": "*"}), policy(READ | {"Resource": "*"}), []),
        ("aws_iam_policy", policy(EVERY_ACTION), policy(EVERY_ACTION | {"Resource": "payroll"}), ["action s3:*"]),
        ("aws_iam_policy", None, policy({"Action": "ec2:DescribeInstances", "Resource": "*"}), []),
        ("aws_iam_policy", None, policy({"Action": ["kms:ReEncrypt*", "kms:GenerateDataKey*"], "Resource": "k"}), []),
        ("aws_sqs_queue_policy", policy(ANYONE | LIMITED), policy(ANYONE), ["principal *"]),
        ("aws_sqs_queue_policy", policy(ANYONE), policy(ANYONE | LIMITED), []),
        ("aws_sqs_queue_policy", trusting("repo:acme/infra:main"), trusting("repo:*"), ["principal repo:*"]),
        ("aws_sqs_queue_policy", trusting("repo:*"), trusting("repo:acme/infra:main"), []),
        (
            "aws_iam_role_policy_attachment",
            {"role": "admin", "policy_arn": ADMINISTRATOR},
            {"role": "intern", "policy_arn": ADMINISTRATOR},
            [f"action {ADMINISTRATOR} intern"],
        ),
        ("aws_security_group", None, {"ingress": [ingress(0, WORLD)]}, [f"open {WORLD} 0-65535"]),
        ("aws_security_group", None, {"ingress": [ingress(80, WORLD) | {"to_port": 90}]}, [f"open {WORLD} 80-90"]),
        ("azurerm_role_definition", None, {"permissions": [{"actions": ["*/read", "Sql/*"]}]}, ["action Sql/*"]),
        ("google_storage_bucket_iam_policy", None, bindings("r", "allUsers"), ["public allUsers"]),
        (
            "google_project_iam_policy",
            None,
            bindings("roles/owner", "user:a"),
            ["principal user:a roles/owner", "action roles/owner"],
        ),
        ("aws_kms_key", None, policy(READ | {"Principal": {"AWS": OTHER}, "Resource": "*"}), [f"principal {OTHER}"]),
        ("aws_sqs_queue_policy", None, policy(READ | {"Principal": {"Service": "sns.amazonaws.com"}}), []),
        ("aws_s3_bucket_policy", None, policy(READ | {"Principal": "*"}), ["public *"]),
        ("aws_s3_bucket_policy", None, policy(READ | {"Principal": "*", "Condition": {"a": 1}}), ["principal *"]),
        ("aws_s3_bucket_acl", {"acl": "private"}, {"acl": "public-read"}, ["public public-read"]),
        (
            "aws_s3_bucket_public_access_block",
            {"block_public_acls": True},
            {"block_public_acls": False},
            ["public false"],
        ),
        (
            "aws_security_group",
            {"ingress": [ingress(443, WORLD)]},
            {"ingress": [ingress(443, WORLD, "10.0.0.0/8")]},
            [],
        ),
        (
            "aws_security_group",
            {"ingress": [ingress(443, WORLD)]},
            {"ingress": [ingress(22, WORLD), ingress(443, WORLD)]},
            [f"open {WORLD} 22"],
        ),
        ("aws_security_group_rule", None, ingress(0, WORLD) | {"type": "egress"}, []),
        ("aws_vpc_security_group_ingress_rule", None, {"cidr_ipv6": "::/0", "from_port": 80}, ["open ::/0 80"]),
        ("azurerm_network_security_rule", None, AZURE_RULE, ["open * 22"]),
        ("azurerm_network_security_group", None, {"security_rule": [AZURE_RULE | {"access": "Deny"}]}, []),
        ("azurerm_storage_container", {}, {"container_access_type": "blob"}, ["public blob"]),
        (
            "azurerm_role_assignment",
            None,
            {"principal_id": "0b1f6471-1bf0-4dda-aec3-cb9272f09590", "role_definition_name": "Owner"},
            ["principal 0b1f6471-1bf0-4dda-aec3-cb9272f09590 Owner", "action Owner"],
        ),
        ("google_compute_firewall", None, FIREWALL, [f"open {WORLD} 22"]),
        ("google_compute_firewall", None, FIREWALL | {"allow": [], "deny": [{"protocol": "all"}]}, []),
        ("google_storage_bucket_iam_member", None, {"member": "allUsers", "role": "r"}, ["public allUsers"]),
        (
            "google_project_iam_binding",
            {"members": ["user:a@example.com"], "role": "roles/viewer"},
            {"members": ["user:a@example.com", "user:b@example.com"], "role": "roles/viewer"},
            ["principal user:b@example.com roles/viewer"],
        ),
    ],
)
def test_wider_access_is_called_out(kind, before, after, expected):
    plan = plan_of(change(f"{kind}.x", "create" if before is None else "update", before, after))
    changes = changes_of(plan, values="all")
    assert [" ".join((each.kind, each.value, *each.scope)) for each in changes.resources[0].widens] == expected
    assert ("Access widens" in markdown.render(report_of(changes))) == bool(expected)


def test_a_firewall_with_no_direction_is_inbound():
    plan = plan_of(change("google_compute_firewall.x", "create", None, FIREWALL, unknown={"direction": True}))
    assert [each.kind for each in changes_of(plan).resources[0].widens] == ["open"]


def test_a_warning_holds_no_secret_and_needs_no_detail():
    secret = "arn:aws:iam::210987654321:role/marzipan"
    plan = plan_of(
        change("aws_lambda_permission.copy", "create", None, {"principal": secret}),
        change("aws_lambda_permission.marked", "create", None, {"principal": secret}, sensitive={"principal": True}),
    )
    comment = markdown.render(report_of(changes_of(plan, detailed=0)))
    assert "`aws_lambda_permission.copy`: new principal, `(sensitive)`" in comment
    assert "marzipan" not in comment


@pytest.mark.parametrize(
    ("beside", "warns"),
    [
        (change("aws_s3_bucket.other", "delete", {"bucket": "other"}), True),
        (change("aws_s3_bucket.logs", "delete", {"bucket": "logs"}), False),
        (change("aws_s3_bucket_public_access_block.renamed", "create", None, {"bucket": "logs"}), False),
    ],
)
def test_a_public_access_block_that_goes_leaves_its_bucket_open(beside, warns):
    plan = plan_of(change("aws_s3_bucket_public_access_block.x", "delete", {"bucket": "logs"}), beside)
    comment = markdown.render(report_of(changes_of(plan)))
    assert ("`aws_s3_bucket_public_access_block.x`: the public access block is removed\n" in comment) == warns


@pytest.mark.parametrize(
    ("before", "expected"), [(None, ["*", "s3:*"]), (policy(EVERY_ACTION | {"Principal": "*"}), [])]
)
def test_a_policy_that_is_read_during_the_apply_is_looked_into(before, expected):
    statement = {"actions": ["s3:*"], "resources": [None], "principals": [{"type": "*", "identifiers": ["*"]}]}
    source, unknown = "data.aws_iam_policy_document.d", {"statement": [{"resources": [True]}]}
    block = {"address": "aws_s3_bucket_policy.x", "expressions": {"policy": {"references": [f"{source}.json", source]}}}
    plan = plan_of(
        change(block["address"], "update" if before else "create", before, {}, unknown={"policy": True}),
        change(source, "read", None, {"statement": [statement]}, unknown=unknown, mode="data"),
        configuration={"root_module": {"resources": [block]}},
    )
    assert [each.value for each in changes_of(plan, values="all").resources[0].widens] == expected
