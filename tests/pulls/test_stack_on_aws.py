"""Three new layers with the real AWS provider, on moto, with their states in S3."""

import boto3

from tests.pulls.test_stacks import of, output
from tests.support import aws, tools
from tests.support.hub import validated_hub
from tests.support.world import World, app_door, conclusion, config, replies, summary


def layer(name, upstream, *blocks):
    settings = """bucket = "states", region = "us-east-1", use_path_style = true, skip_metadata_api_check = true,
    skip_credentials_validation = true, skip_requesting_account_id = true"""
    where = f'  backend = "s3"\n  config = {{ key = "{upstream}", {settings} }}'
    reads = f'data "terraform_remote_state" "{upstream}" {{\n{where}\n}}\n'
    head = aws.REQUIREMENTS + aws.s3_backend("states", name) + aws.provider() + (reads if upstream else "")
    return {f"{name}/main.tf": head + "".join(blocks)}


NETWORK = """
resource "aws_vpc" "main" { cidr_block = "10.7.0.0/16" }
resource "aws_subnet" "this" {
  for_each   = { a = "10.7.1.0/24", b = "10.7.2.0/24" }
  vpc_id     = aws_vpc.main.id
  cidr_block = each.value
}
output "vpc" { value = { id = aws_vpc.main.id, cidr = aws_vpc.main.cidr_block } }
output "subnets" { value = { for key, subnet in aws_subnet.this : key => subnet.id } }
"""
PLATFORM = f"""
resource "aws_security_group" "app" {{
  name   = "app"
  vpc_id = {of("network", "vpc")}.id
  ingress {{
    from_port   = 443
    to_port     = 443
    protocol    = "tcp"
    cidr_blocks = [{of("network", "vpc")}.cidr]
  }}
}}
"""
APP = f"""
resource "aws_network_interface" "app" {{
  for_each        = {of("platform", "subnets")}
  subnet_id       = each.value
  security_groups = [{of("platform", "group")}]
  tags            = {{ zone = each.key }}
}}
"""


def test_three_layers_are_applied_on_one_approval(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CLI_CONFIG_FILE", str(tools.cli_config(tmp_path, "aws")))
    with aws.moto() as url, validated_hub(tmp_path / "github") as hub:
        aws.create_bucket(url, "states")
        cloud = {"env": aws.environment(url)}
        with app_door(hub, tmp_path, grants=[{"plan": cloud, "apply": cloud}]) as door:
            door.serve()
            world = World(door)
            world.start(config=config(engine="terraform"))
            passed_on = output("group", "aws_security_group.app.id") + output("subnets", of("network", "subnets"))
            pull = world.approved(
                layer("network", None, NETWORK)
                | layer("platform", "network", PLATFORM, passed_on)
                | layer("app", "platform", APP)
            )
            assert "6 to create" in summary(pull), summary(pull)
            world.merge(pull)
            assert (replies(pull), conclusion(pull, "apply", pull.merge_commit)) == ([], "success"), summary(pull)
        ec2 = boto3.client("ec2", "us-east-1", endpoint_url=url, aws_access_key_id="x", aws_secret_access_key="x")
        made = ec2.describe_network_interfaces()["NetworkInterfaces"]
        assert sorted((each["PrivateIpAddress"][:6], each["Groups"][0]["GroupName"]) for each in made) == [
            ("10.7.1", "app"),
            ("10.7.2", "app"),
        ]
