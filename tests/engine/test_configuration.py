import json
from concurrent.futures import ThreadPoolExecutor

from ghapp.engine.modules.configuration import Configuration
from ghapp.repo.hcl import facts as hcl
from tests.repo.trees import THING, call
from tests.support.repos import write

ROOT = """\
terraform {
  required_providers {
    cloud = { source = "Acme/Cloud", version = ">= 1" }
    tls   = "~> 3.0"
  }
}
provider "cloud" { version = "< 3" }
resource "google_thing" "a" { provider = cloud }
action "aws_lambda_invoke" "a" {}
check "up" {
  data "http" "a" {}
}
"""


def test_providers_and_types_of_a_root_and_its_modules(tmp_path):
    files = {
        "main.tf": ROOT + THING + call("m", "./missing"),
        "override.tf": call("m", "./lib") + 'terraform {\n required_providers { tls = "~> 4.0" }\n}\n',
        "lib/main.tf.json": json.dumps({"action": {"local_command": {"a": {}}}}),
    }
    found = Configuration.of_local_modules(write(tmp_path, files), tmp_path, "terraform")
    assert not found.incomplete
    assert found.types() == {"google_thing", "aws_lambda_invoke", "http", "terraform_data", "local_command"}
    assert found.providers() == {
        "registry.terraform.io/acme/cloud": ["< 3", ">= 1"],
        "registry.terraform.io/hashicorp/tls": ["~> 4.0"],
        **{f"registry.terraform.io/hashicorp/{name}": [] for name in ("aws", "http", "local")},
    }


def test_components_that_start_together_parse_a_module_once(tmp_path, monkeypatch):
    write(tmp_path, {"main.tf": f"# {tmp_path}\n" + THING * 5000})
    parsed, parse = [], hcl.parse_hcl
    monkeypatch.setattr(hcl, "parse_hcl", lambda data: parsed.append(data) or parse(data))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Configuration.of_local_modules(tmp_path, tmp_path, "opentofu"), range(4)))
    assert len(parsed) == 1
