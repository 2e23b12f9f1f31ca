"""Tells what somebody changed outside the code from what our own apply left for the provider to fill in."""

from functools import cached_property
from typing import Any

from ghapp.plan.alignment import essence
from ghapp.plan.document import Plan, Resource, decode, encode
from ghapp.plan.redaction.marks import scalars

_ATTACHMENTS = "aws_iam_role_policy_attachment aws_iam_policy_attachment aws_iam_role_policy_attachments_exclusive"
_RULES = "aws_security_group_rule aws_vpc_security_group_ingress_rule aws_vpc_security_group_egress_rule"

# Attributes that repeat what other resources manage, with the types of those. The first resource was read before
# the others were applied, so it learns of them only at the next plan.
_REPEATED = {
    "aws_iam_role": {"managed_policy_arns": _ATTACHMENTS, "inline_policy": "aws_iam_role_policy"},
    "aws_security_group": {"ingress": _RULES, "egress": _RULES},
    "aws_route_table": {"route": "aws_route", "propagating_vgws": "aws_vpn_gateway_route_propagation"},
    "aws_network_acl": {
        "ingress": "aws_network_acl_rule",
        "egress": "aws_network_acl_rule",
        "subnet_ids": "aws_network_acl_association",
    },
    "aws_s3_bucket": {
        "policy": "aws_s3_bucket_policy",
        "grant": "aws_s3_bucket_acl",
        "versioning": "aws_s3_bucket_versioning",
        "logging": "aws_s3_bucket_logging",
        "cors_rule": "aws_s3_bucket_cors_configuration",
        "lifecycle_rule": "aws_s3_bucket_lifecycle_configuration",
        "website": "aws_s3_bucket_website_configuration",
        "replication_configuration": "aws_s3_bucket_replication_configuration",
        "object_lock_configuration": "aws_s3_bucket_object_lock_configuration",
        "server_side_encryption_configuration": "aws_s3_bucket_server_side_encryption_configuration",
        "request_payer": "aws_s3_bucket_request_payment_configuration",
        "acceleration_status": "aws_s3_bucket_accelerate_configuration",
    },
    "aws_sqs_queue": {
        "policy": "aws_sqs_queue_policy",
        "redrive_policy": "aws_sqs_queue_redrive_policy",
        "redrive_allow_policy": "aws_sqs_queue_redrive_allow_policy",
    },
    "aws_sns_topic": {"policy": "aws_sns_topic_policy"},
    "aws_kms_key": {"policy": "aws_kms_key_policy"},
    "aws_secretsmanager_secret": {"policy": "aws_secretsmanager_secret_policy"},
    "aws_instance": {"ebs_block_device": "aws_volume_attachment"},
    "aws_autoscaling_group": {"target_group_arns": "aws_autoscaling_attachment"},
    "azurerm_virtual_network": {"subnet": "azurerm_subnet"},
    "azurerm_network_security_group": {"security_rule": "azurerm_network_security_rule"},
    "azurerm_route_table": {"route": "azurerm_route", "subnets": "azurerm_subnet_route_table_association"},
    "azurerm_key_vault": {"access_policy": "azurerm_key_vault_access_policy"},
    "google_container_cluster": {"node_pool": "google_container_node_pool"},
}
# In these lists, each member is a resource of its own, so one that none accounts for was added by hand.
_MEMBERS = {
    "managed_policy_arns": (),
    "target_group_arns": (),
    "inline_policy": ("name",),
    "ingress": ("from_port", "to_port", "cidr_blocks", "ipv6_cidr_blocks", "security_groups", "cidr_block", "rule_no"),
    "egress": ("from_port", "to_port", "cidr_blocks", "ipv6_cidr_blocks", "security_groups", "cidr_block", "rule_no"),
    "route": ("cidr_block", "ipv6_cidr_block", "address_prefix"),
    "subnet": ("name",),
    "security_rule": ("name",),
    "access_policy": ("object_id",),
    "node_pool": ("name",),
}
# Counters, clocks and the provider's own bookkeeping, which nobody can set.
_BOOKKEEPING = frozenset(
    {"attachment_count", "latest_restorable_time", "etag", "last_modified", "load_balancer_arns", "in_use_by"}
)
_NAMES = ("id", "name", "arn", "bucket", "url")


class Drift:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._values: dict[str, list[set[str]]] = {}  # by type

    def changed_outside(self) -> list[Resource]:
        """With the old values of all other attributes set to the new, so that only those are seen to differ."""
        found = (self._outside(each) for each in self._plan.resource_drift if not each.change.is_passive)
        return [each for each in found if each]

    def _outside(self, resource: Resource) -> Resource | None:
        change = resource.change
        before, after = decode(change.before), decode(change.after)
        if change.actions != ("update",) or not (isinstance(before, dict) and isinstance(after, dict)):
            return resource
        differing = [name for name in before | after if _differs(before.get(name), after.get(name))]
        ours = {name: after.get(name) for name in differing if self._is_ours(resource, name, before, after)}
        if len(ours) == len(differing):
            return None
        return resource.with_before(encode(before | ours)) if ours else resource

    def _is_ours(self, resource: Resource, name: str, before: dict[str, Any], after: dict[str, Any]) -> bool:
        old, new = before.get(name), after.get(name)
        every_port = name.endswith("_port") and (old, new) == (-1, 0)
        if name in _BOOKKEEPING or every_port or (old is None and name.endswith(("_date", "_time", "_at"))):
            return True
        planned = self._planned.get(resource.address)
        if planned and isinstance(goal := decode(planned.change.after), dict) and _differs(goal.get(name), new):
            return False  # this plan would put it back
        types = _REPEATED.get(resource.type, {}).get(name)
        return bool(types and _is_accounted_for(name, old, new, self._managers(types, after)))

    def _managers(self, types: str, values: dict[str, Any]) -> list[set[str]]:
        """The values of each resource of these types that names this one."""
        names = {name for attribute in _NAMES if isinstance(name := values.get(attribute), str) and name}
        return [held for kind in types.split() for held in self._values_of(kind) if not held.isdisjoint(names)]

    def _values_of(self, kind: str) -> list[set[str]]:
        if kind not in self._values:
            stored = (each for each in self._plan.state_resources() if each.type == kind and each.mode == "managed")
            self._values[kind] = [set(scalars(decode(each.values))) for each in stored]
        return self._values[kind]

    @cached_property
    def _planned(self) -> dict[str, Resource]:
        return {each.address: each for each in self._plan.resource_changes if each.change.actions == ("update",)}


def _differs(old: Any, new: Any) -> bool:
    return essence({"": _without_zeros(old)}) != essence({"": _without_zeros(new)})


def _without_zeros(value: Any) -> Any:
    """Inside a block, providers read back `0` and `false` for what was never set."""
    if not isinstance(value, list):
        return value
    return [
        {key: _without_zeros(child) for key, child in item.items() if child} if isinstance(item, dict) else item
        for item in value
    ]


def _is_accounted_for(name: str, old: Any, new: Any, managers: list[set[str]]) -> bool:
    """If a member that one of them manages goes or changes, that resource is itself seen to have drifted."""
    if name not in _MEMBERS or not isinstance(new, list):
        return bool(managers)
    had = set(map(essence, _without_zeros(old or [])))
    added = (member for member in _without_zeros(new) if essence(member) not in had)
    return all(_is_managed(_MEMBERS[name], member, managers) for member in added)


def _is_managed(keys: tuple[str, ...], member: Any, managers: list[set[str]]) -> bool:
    """A security group merges the rules for the same ports, so each of its sources is looked for by itself."""
    if not isinstance(member, dict):
        return any(member in held for held in managers)
    fixed = {str(value) for key in keys if (value := member.get(key)) and not isinstance(value, list)}
    listed = [str(each) for key in keys if isinstance(value := member.get(key), list) for each in value]
    wanted = [fixed | {each} for each in listed] or [fixed]
    return all(any(each <= held for held in managers) for each in wanted)
