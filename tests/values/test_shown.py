"""What a reviewer needs is not hidden."""

import json

import pytest

from tests.execute.stacks import runs, thing
from tests.support.repos import Repo
from tests.values.planting import external, providers

REQUEST = "RequestID: 7a62c49f-347e-4fc4-9331-6e8e1b2c3d4e"
IDENTIFIERS = {
    "a": "arn:aws:iam::210987654321:role/aws-reserved/sso.amazonaws.com/AWSReservedSSO_Ops_0123456789abcdef",
    "b": "sg-0123456789abcdef0",
    "c": "/subscriptions/0b1f6471-1bf0-4dda-aec3-cb9272f09590/resourceGroups/payments",
    "d": "projects/tundra-381220/global/networks/backbone",
    "e": "orders.c9akciq32.eu-west-3.rds.amazonaws.com",
    "f": "52.94.76.0/22",
    "g": "deployer@tundra-381220.iam.gserviceaccount.com",
    "tenant_id": "72f988bf-86f1-41af-91ab-2d7cd011db47",
    "project": "tundra-381220",
}


def test_harmless_values_are_shown(stack, tmp_path):
    module = Repo(tmp_path / "module", {"main.tf": thing("inner", '"written upstream, quixotically"')})
    code = providers("local") + f'module "m" {{\n  source = "git::file://{module.root}"\n}}\n'
    code += thing("workspace", "terraform.workspace")
    code += thing("region", 'lower(replace("West Europe", " ", ""))')
    code += 'resource "local_file" "defaults" {\n  filename = "out.txt"\n  content = "x"\n}\n'
    (tmp_path / "error.txt").write_text(f"AccessDeniedException: no identity-based policy allows it, {REQUEST}\n")
    code += thing("fails", extra=runs(f"cat {tmp_path}/error.txt; exit 1"))
    repo = stack({"app/main.tf": code}, components=[{"path": "app", "workspaces": ["zanzibar"]}])
    shown = repo.run("apply", "--auto-approve", code=1).out
    for value in ("zanzibar", "westeurope", "written upstream, quixotically", "0777"):
        assert f' = "{value}"' in shown
    assert f"AccessDeniedException: no identity-based policy allows it, {REQUEST}" in " ".join(shown.split())
    assert "(hidden)" not in shown


def test_values_is_set_for_each_component(stack, tmp_path):
    (tmp_path / "found.json").write_text(json.dumps(IDENTIFIERS | {"other": "porcupine"}))
    code = providers("external") + external("found", tmp_path / "found.json") + thing("x", "data.external.found.result")
    settings = ("private", "public", "committed", "all")
    repo = stack(
        {f"{name}/main.tf": code for name in ("unset", *settings)},
        components=[{"path": name, "values": name} for name in settings],
    )
    shown = {
        name: [each["after"].strip('"') for each in component["resources"][0]["attributes"] if "(" not in each["after"]]
        for name, component in repo.json("plan", "--all").components.items()
    }
    assert sorted(shown["unset"]) == sorted(shown["private"]) == sorted(IDENTIFIERS.values())
    assert shown["public"] == shown["committed"] == []
    assert sorted(shown["all"]) == sorted([*IDENTIFIERS.values(), "porcupine"])


@pytest.mark.parametrize("where", ["plan", "summary"])
def test_versions_are_shown_though_nothing_else_changes(stack, tmp_path, where):
    module = Repo(tmp_path / "module", {"main.tf": "# nothing\n"})
    for tag in ("v1.0.0", "v1.1.0"):
        module.git("tag", tag)

    def code(ref, provider, engine):
        required = providers("null").replace('null" }', f'null", version = "{provider}" }}')
        return {
            "app/main.tf": required + f'module "m" {{\n  source = "git::file://{module.root}?ref={ref}"\n}}\n',
            "app/versions.tf": f'terraform {{\n  required_version = "{engine}"\n}}\n',
        }

    repo = stack(code("v1.0.0", ">= 3.0", ">= 1.6"))
    repo.write(code("v1.1.0", ">= 3.2", ">= 1.8"))
    if where == "plan":
        shown = repo.run("plan", "app", "--format", "markdown").out
    else:
        base = Repo(tmp_path / "base", code("v1.0.0", ">= 3.0", ">= 1.6") | {"planpost.yml": "engine: opentofu\n"})
        for root, version in ((base.root, "3.2.4"), (repo.root, "3.3.0")):
            lock = f'provider "registry.opentofu.org/hashicorp/null" {{\n  version = "{version}"\n}}\n'
            (root / "app/.terraform.lock.hcl").write_text(lock)
        (tmp_path / "plan.json").write_text('{"format_version": "1.2", "planned_values": {}}')
        sides = ("--config", "app", "--base-config", str(base.root / "app"))
        shown = repo.run("summary", str(tmp_path / "plan.json"), *sides, "--format", "markdown").out
    provider = "`null` `>= 3.0` → `>= 3.2`" if where == "plan" else "`hashicorp/null` `3.2.4` → `3.3.0`"
    assert "No changes" in shown
    assert "the engine `OpenTofu >= 1.6` → `OpenTofu >= 1.8`; module `m` `v1.0.0` → `v1.1.0`" in shown
    assert f"provider {provider}." in shown
