"""The real AWS provider, on moto. It is slow to start, so one root is applied and edited for all these tests."""

import json
import time
from dataclasses import replace
from threading import Event

import boto3
import pytest

from ghapp.render import notices
from tests.support import aws, tools
from tests.values.doors import Door, comment

pytestmark = pytest.mark.xdist_group("values-on-aws")

PARTNER = "arn:aws:iam::210987654321:role/auditor"


def policy(**statement):
    return json.dumps(json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]}))


def database(name, user="app"):
    return f"""
resource "aws_db_instance" "{name}" {{
  identifier          = "{name}"
  instance_class      = "db.t3.micro"
  engine              = "postgres"
  allocated_storage   = 5
  username            = "{user}"
  skip_final_snapshot = true
  lifecycle {{ ignore_changes = {"all" if user == "app" else "[]"} }}
}}
"""


def code(objects, principal, ingress=""):
    bucket = "arn:aws:s3:::shop-${data.aws_caller_identity.me.account_id}"
    return f"""{aws.REQUIREMENTS}{aws.provider(extra='default_tags { tags = { team = "shop" } }')}
variable "partner" {{}}
data "aws_caller_identity" "me" {{}}
resource "aws_iam_policy" "read" {{
  name   = "read"
  policy = {policy(Action="s3:GetObject", Resource=f"{bucket}/{objects}")}
}}
resource "aws_iam_role" "app" {{
  name               = "app"
  assume_role_policy = {policy(Action="sts:AssumeRole", Principal={"Service": "ec2.amazonaws.com", **principal})}
}}
resource "aws_iam_role" "other" {{
  name               = "other"
  assume_role_policy = {policy(Action="sts:AssumeRole", Principal={"Service": "ec2.amazonaws.com"})}
}}
resource "aws_iam_role_policy_attachment" "read" {{
  for_each   = {{ app = aws_iam_role.app.name, other = aws_iam_role.other.name }}
  role       = each.value
  policy_arn = aws_iam_policy.read.arn
}}
resource "aws_security_group" "app" {{
  name = "app"
}}
resource "aws_security_group" "db" {{
  name = "db"
  {ingress}
}}
"""


INGRESS = """ingress {
    from_port       = 5432
    to_port         = 5432
    protocol        = "tcp"
    security_groups = [aws_security_group.app.id]
  }"""
NEW = f"""
resource "aws_kms_key" "new" {{
  policy = {policy(Action="kms:Decrypt", Resource="*", Principal={"AWS": "${data.aws_caller_identity.me.arn}"})}
  tags   = {{ role = aws_iam_role.other.name }}
}}
"""


class Account:
    def __init__(self, url, directory):
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing", "region_name": "us-east-1"}
        self.rds, self.iam, self.ec2 = (boto3.client(name, endpoint_url=url, **keys) for name in ("rds", "iam", "ec2"))
        mirror = {"TF_CLI_CONFIG_FILE": str(tools.cli_config(directory, "aws")), "TF_VAR_partner": PARTNER}
        self.door = Door(directory, environment=aws.environment(url) | mirror)

    def databases(self):
        return self.rds.describe_db_instances()["DBInstances"]


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    """The provider waits minutes for a database, so these are imported."""
    with aws.moto() as url:
        account = Account(url, tmp_path_factory.mktemp("account"))
        imports = ""
        for name in ("deleted", "replaced"):
            settings = {"DBInstanceClass": "db.t3.micro", "Engine": "postgres", "AllocatedStorage": 5}
            account.rds.create_db_instance(DBInstanceIdentifier=name, MasterUsername="app", **settings)
            imports += f'{database(name)}import {{\n  to = aws_db_instance.{name}\n  id = "{name}"\n}}\n'
        account.door.push(code("reports/*", {}) + imports)
        applied = account.door.apply()
        assert applied.status == "applied", applied.diagnostics
        document = json.loads(policy(Action="*", Resource="*"))
        account.by_hand = account.iam.create_policy(PolicyName="by-hand", PolicyDocument=document)["Policy"]["Arn"]
        account.iam.attach_role_policy(RoleName="other", PolicyArn=account.by_hand)
        account.door.push(code("*", {"AWS": "${var.partner}"}, INGRESS) + database("replaced", "shop") + NEW)
        account.preview = account.door.plan()
        assert account.preview.status == "changes", account.preview.diagnostics
        yield account


def test_iam_change_is_readable(account):
    shown = comment(account.preview)
    (group,) = account.ec2.describe_security_groups(GroupNames=["app"])["SecurityGroups"]
    assert '- policy.Statement[0].Resource = "arn:aws:s3:::shop-123456789012/reports/*"' in shown
    assert '+ policy.Statement[0].Resource = "arn:aws:s3:::shop-123456789012/*"' in shown
    assert f'+ assume_role_policy.Statement[0].Principal.AWS = "{PARTNER}"' in shown
    assert f'+ ingress[0].security_groups = ["{group["GroupId"]}"]' in shown
    assert "(hidden)" not in shown
    assert f"`aws_iam_role.app`: new principal, `{PARTNER}`" in shown
    assert "`aws_iam_policy.read`: wildcard resource, `arn:aws:s3:::shop-123456789012/*`" in shown


def test_harmless_defaults_are_shown_and_tags_once(account):
    created = comment(account.preview).partition("@@ aws_kms_key.new @@")[2].partition("```")[0]
    assert '+ key_usage = "ENCRYPT_DECRYPT"' in created
    assert [line for line in created.splitlines() if "tags" in line] == [
        '+ tags.role = "other"',
        '+ tags_all.team = "shop"',
    ]


def test_own_apply_is_not_called_drift(account):
    (drifted,) = account.preview.changes.drift
    assert drifted.address == "aws_iam_role.other"
    assert [each.path for each in drifted.attributes] == ["managed_policy_arns[0]", "managed_policy_arns[1]"]
    assert account.by_hand in comment(account.preview)


def test_difference_by_credentials_is_explained(account):
    account.iam.create_user(UserName="applier")
    key = account.iam.create_access_key(UserName="applier")["AccessKey"]
    credentials = {"AWS_ACCESS_KEY_ID": key["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"]}
    fresh = replace(account.door, environment=account.door.environment | credentials).apply(account.preview)
    assert fresh.status == "changes"
    said = notices.markdown(fresh.divergence)
    assert said.startswith("The cause is the credentials.")
    assert "`aws_kms_key.new.policy` names the caller" in said
    assert "volatile" not in said


def test_delete_ignores_values_that_tick(account):
    """The provider then waits a minute for each deletion, so the apply is stopped once both have been asked for."""
    actions = {each.address: each.action for each in account.preview.changes.resources}
    assert (actions["aws_db_instance.deleted"], actions["aws_db_instance.replaced"]) == ("delete", "replace")
    earlier = account.databases()[0]["LatestRestorableTime"]
    time.sleep(1)
    assert account.databases()[0]["LatestRestorableTime"] > earlier
    stop = Event()
    outcome = account.door.apply(account.preview, cancel=stop, on_update=lambda _: account.databases() or stop.set())
    assert outcome.progress
    assert account.databases() == []
