"""AWS for tests and benchmarks: moto on loopback, and roots that use the real provider against it."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support import tools

PROVIDER = """\
provider "aws" {
  region                      = "%s"
  skip_metadata_api_check     = true
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  s3_use_path_style           = true
  %s
}
"""

REQUIREMENTS = """\
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}
"""

# Fifteen resources.
SERVICE = """\
variable "name" { type = string }

locals {
  tags = { service = var.name, revision = "%(revision)s" }
}

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
  tags       = local.tags
}

resource "aws_subnet" "private" {
  count      = 3
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.${count.index}.0/24"
  tags       = local.tags
}

resource "aws_security_group" "service" {
  name   = var.name
  vpc_id = aws_vpc.main.id
}

resource "aws_iam_role" "service" {
  name = var.name
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_sns_topic" "events" {
  count = 2
  name  = "${var.name}-${count.index}"
  tags  = local.tags
}

resource "aws_cloudwatch_log_group" "logs" {
  count             = 3
  name              = "/${var.name}/${count.index}"
  retention_in_days = 30
}

resource "aws_ssm_parameter" "setting" {
  count = 4
  name  = "/${var.name}/setting-${count.index}"
  type  = "String"
  value = "value-${count.index}"
}
"""


@contextmanager
def moto():
    """Yields the address of a moto server. It has a process of its own, so that it takes no time from Planpost's."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _listening(port):
                assert server.poll() is None, "moto did not start"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def environment(url):
    """Variables that send the provider, the S3 backend and boto3 to moto, and nowhere else."""
    return {
        **tools.OFFLINE,
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": "us-east-1",
    }


def provider(region="us-east-1", extra=""):
    return PROVIDER % (region, extra)


def create_bucket(url, name):
    import requests

    requests.put(f"{url}/{name}", timeout=60).raise_for_status()


def s3_backend(bucket, key):
    return f"""\
terraform {{
  backend "s3" {{
    bucket                      = "{bucket}"
    key                         = "{key}"
    region                      = "us-east-1"
    use_path_style              = true
    skip_metadata_api_check     = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }}
}}
"""


def service_module(revision=1):
    """The shared module. Another revision updates six resources in each root."""
    return REQUIREMENTS + SERVICE % {"revision": revision}


def eight_roots(states: Path, count=8, prefix="service"):
    """Files by path: roots `live/PREFIX-N` that share `modules/service`, with local state under `states`."""
    files = {"modules/service/main.tf": service_module()}
    for name in (f"{prefix}-{number}" for number in range(count)):
        backend = f'terraform {{\n  backend "local" {{\n    path = "{states / name}.tfstate"\n  }}\n}}\n'
        call = f'module "main" {{\n  source = "../../modules/service"\n  name   = "{name}"\n}}\n'
        files[f"live/{name}/main.tf"] = "\n".join([REQUIREMENTS, backend, provider(), call])
    return files
