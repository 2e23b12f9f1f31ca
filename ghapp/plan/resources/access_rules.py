"""What grants access, as data. `access.py` reads it."""

from typing import Any, NamedTuple

from ghapp.model.changes import WideningKind


class Rule(NamedTuple):
    """Paths are dotted, and pass through lists and JSON documents. All but `within` count from that block."""

    types: str
    kind: WideningKind
    paths: str  # the attributes that grant
    values: tuple[Any, ...] = ()  # those that count; any value, if none are listed
    within: str = ""
    when: dict[str, tuple[Any, ...]] = {}  # None stands for an attribute that is not set
    scope: str = ""  # attributes that say how far the grant goes, such as ports. `a-b` is a range
    like: str = ""  # a regular expression, instead of `values`
    extent: str = ""  # like `scope`, but not shown: a protocol, or where a role applies
    conditions: str = ""  # attributes that narrow the grant when they are set
    is_default: bool = False  # it is so unless the code says otherwise, so only a change to it is news


_WORLD = ("0.0.0.0/0", "::/0")
_AZURE_WORLD = (*_WORLD, "*", "0.0.0.0", "Internet", "internet", "Any", "any")
_GOOGLE_WORLD = ("allUsers", "allAuthenticatedUsers")
_PUBLIC_ACLS = ("public-read", "public-read-write", "authenticated-read")
_PUBLIC_GROUPS = tuple(f"http://acs.amazonaws.com/groups/global/{name}" for name in ("AllUsers", "AuthenticatedUsers"))
_BLOCKS = "block_public_acls block_public_policy ignore_public_acls restrict_public_buckets"
_PORTS = "from_port-to_port"
_AZURE_SOURCES = "source_address_prefix source_address_prefixes"
_AZURE_PORTS = "destination_port_range destination_port_ranges"
_AZURE_INBOUND = {"direction": ("Inbound",), "access": ("Allow",)}
_AZURE_ADMINISTRATORS = ("Owner", "Contributor", "User Access Administrator")
_GOOGLE_ADMINISTRATORS = ("roles/owner", "roles/editor")
_BINDINGS = "policy_data.bindings"
_GOOGLE_BUCKET_IAM = "google_storage_bucket_iam_member google_storage_bucket_iam_binding"

# AWS policy documents: the types that hold one, by the path of its attribute.
POLICIES = {
    "policy": """
        aws_iam_policy aws_iam_role_policy aws_iam_user_policy aws_iam_group_policy aws_s3_bucket_policy aws_s3_bucket
        aws_s3_access_point aws_kms_key aws_kms_key_policy aws_sqs_queue aws_sqs_queue_policy aws_sns_topic
        aws_sns_topic_policy aws_ecr_repository_policy aws_ecr_registry_policy aws_secretsmanager_secret
        aws_secretsmanager_secret_policy aws_efs_file_system_policy aws_api_gateway_rest_api_policy
        aws_cloudwatch_event_bus_policy aws_backup_vault_policy aws_dynamodb_resource_policy""",
    "assume_role_policy": "aws_iam_role",
    "inline_policy.policy": "aws_iam_role",
    "inline_policy": "aws_ssoadmin_permission_set_inline_policy",
    "access_policies": "aws_opensearch_domain aws_opensearch_domain_policy aws_elasticsearch_domain",
    "policy_document": "aws_cloudwatch_log_resource_policy aws_codeartifact_repository_permissions_policy",
}

# The attribute that caps what each type may be granted.
GUARDS = {"aws_iam_role": "permissions_boundary", "aws_iam_user": "permissions_boundary"}

# Types that keep buckets private merely by existing, with the attribute that says which.
PUBLIC_ACCESS_BLOCKS = {
    "aws_s3_bucket_public_access_block": "bucket",
    "aws_s3_account_public_access_block": "account_id",
}

RULES = (
    # AWS
    Rule(
        "aws_security_group aws_default_security_group",
        "open",
        "cidr_blocks ipv6_cidr_blocks",
        _WORLD,
        "ingress",
        scope=_PORTS,
        extent="protocol",
    ),
    Rule(
        "aws_security_group_rule",
        "open",
        "cidr_blocks ipv6_cidr_blocks",
        _WORLD,
        when={"type": ("ingress",)},
        scope=_PORTS,
        extent="protocol",
    ),
    Rule(
        "aws_vpc_security_group_ingress_rule", "open", "cidr_ipv4 cidr_ipv6", _WORLD, scope=_PORTS, extent="ip_protocol"
    ),
    Rule("aws_eks_cluster", "open", "public_access_cidrs", _WORLD, "vpc_config", {"endpoint_public_access": (True,)}),
    Rule("aws_eks_cluster", "open", "endpoint_public_access", (True,), "vpc_config", {"public_access_cidrs": (None,)}),
    Rule("aws_ami_launch_permission", "open", "group", ("all",)),
    Rule("aws_db_snapshot aws_db_cluster_snapshot", "open", "shared_accounts", ("all",)),
    Rule("aws_api_gateway_method", "open", "authorization", ("NONE",), is_default=True),
    Rule("aws_apigatewayv2_route", "open", "authorization_type", ("NONE",), is_default=True),
    Rule("aws_lb aws_alb aws_elb", "open", "internal", (False,), is_default=True),
    Rule("aws_db_instance aws_rds_cluster_instance aws_redshift_cluster", "open", "publicly_accessible", (True,)),
    Rule("aws_lambda_function_url", "open", "authorization_type", ("NONE",)),
    Rule("aws_s3_bucket aws_s3_bucket_acl", "public", "acl", _PUBLIC_ACLS),
    Rule("aws_s3_bucket_acl", "public", "access_control_policy.grant.grantee.uri", _PUBLIC_GROUPS),
    Rule(" ".join(PUBLIC_ACCESS_BLOCKS), "public", _BLOCKS, (False,)),
    Rule(
        "aws_lambda_permission aws_lambda_layer_version_permission",
        "principal",
        "principal",
        conditions="source_arn source_account principal_org_id organization_id",
    ),
    Rule("aws_kms_grant", "principal", "grantee_principal"),
    Rule("aws_eks_access_entry", "principal", "principal_arn"),
    Rule("aws_ssoadmin_account_assignment", "principal", "principal_id"),
    Rule("aws_ram_principal_association", "principal", "principal"),
    Rule("aws_iam_group_membership", "principal", "users"),
    Rule("aws_iam_user_group_membership", "principal", "user", scope="groups"),
    Rule(
        """aws_iam_role_policy_attachment aws_iam_user_policy_attachment aws_iam_group_policy_attachment
        aws_iam_policy_attachment aws_iam_role aws_ssoadmin_managed_policy_attachment
        aws_iam_*_policy_attachments_exclusive""",
        "action",
        "policy_arn policy_arns managed_policy_arn managed_policy_arns",
        scope="role user group roles users groups role_name user_name group_name",
        like=r"arn:[\w-]+:iam::aws:policy/(AdministratorAccess|PowerUserAccess|\w+FullAccess)",
    ),
    Rule("aws_eks_access_policy_association", "action", "policy_arn", like=r".*/AmazonEKSClusterAdminPolicy"),
    # Azure
    Rule(
        "azurerm_network_security_rule",
        "open",
        _AZURE_SOURCES,
        _AZURE_WORLD,
        "",
        _AZURE_INBOUND,
        _AZURE_PORTS,
        extent="protocol",
    ),
    Rule(
        "azurerm_network_security_group",
        "open",
        _AZURE_SOURCES,
        _AZURE_WORLD,
        "security_rule",
        _AZURE_INBOUND,
        _AZURE_PORTS,
        extent="protocol",
    ),
    Rule(
        """azurerm_mssql_firewall_rule azurerm_postgresql_firewall_rule azurerm_postgresql_flexible_server_firewall_rule
        azurerm_mysql_flexible_server_firewall_rule""",
        "open",
        "end_ip_address",
        ("255.255.255.255",),
        when={"start_ip_address": ("0.0.0.0",)},
    ),
    Rule("azurerm_storage_container", "public", "container_access_type", ("blob", "container")),
    Rule("azurerm_storage_account", "public", "allow_nested_items_to_be_public", (True,), is_default=True),
    Rule(
        "azurerm_key_vault azurerm_storage_account",
        "open",
        "network_acls.default_action network_rules.default_action",
        ("Allow",),
        is_default=True,
    ),
    Rule("azurerm_role_assignment", "principal", "principal_id", scope="role_definition_name", extent="scope"),
    Rule("azurerm_key_vault_access_policy", "principal", "object_id"),
    Rule("azurerm_key_vault", "principal", "access_policy.object_id"),
    Rule("azurerm_role_assignment", "action", "role_definition_name", _AZURE_ADMINISTRATORS, extent="scope"),
    Rule(
        "azurerm_role_definition",
        "action",
        "actions data_actions",
        within="permissions",
        like=r"(?i).*\*(?!.*/read$).*",
    ),
    # Google
    Rule(
        "google_compute_firewall",
        "open",
        "source_ranges",
        _WORLD,
        when={"direction": ("INGRESS", None), "deny": (None,), "disabled": (False, None)},
        scope="allow.ports",
        extent="allow.protocol",
    ),
    Rule("google_sql_database_instance", "open", "settings.ip_configuration.authorized_networks.value", _WORLD),
    Rule("google_container_cluster", "open", "master_authorized_networks_config.cidr_blocks.cidr_block", _WORLD),
    Rule("google_storage_bucket", "public", "public_access_prevention", ("inherited",), is_default=True),
    Rule(_GOOGLE_BUCKET_IAM, "public", "member members", _GOOGLE_WORLD),
    Rule(
        "google_storage_bucket_access_control google_storage_default_object_access_control",
        "public",
        "entity",
        _GOOGLE_WORLD,
    ),
    Rule("google_*_iam_member google_*_iam_binding", "principal", "member members", scope="role"),
    Rule("google_*_iam_member google_*_iam_binding", "action", "role", _GOOGLE_ADMINISTRATORS),
    Rule("google_storage_bucket_iam_policy", "public", "members", _GOOGLE_WORLD, _BINDINGS),
    Rule("google_*_iam_policy", "principal", "members", within=_BINDINGS, scope="role"),
    Rule("google_*_iam_policy", "action", "role", _GOOGLE_ADMINISTRATORS, _BINDINGS),
)
