"""A change that no plan would show is named, with what would cover it."""

import re

import pytest

from ghapp.render import notices
from ghapp.repo.discovery.unread import unread

THING = 'resource "terraform_data" "x" {}\n'
BACKEND = 'terraform {\n  backend "s3" {\n    bucket = "b"\n    key = "k"\n  }\n}\n'
START = {"live/app/main.tf": THING, "modules/m/main.tf": THING}


@pytest.mark.parametrize(
    "files",
    [
        {"live/app/env/prod.tfvars": "a = 1"},
        {"live/app/my [odd], é.tfvars.json": "{}"},
        {"variables/prod/app.tfvars": "a = 1"},
        {"live/app/prod.s3.tfbackend": 'key = "k"'},
        {"modules/m/examples/real/main.tf": BACKEND},
    ],
    ids=lambda files: next(iter(files)),
)
def test_the_entry_that_is_given_settles_it(look, files):
    base, [path] = look(START), files
    [said] = unread(base, look(START | files))
    entry = re.search(r"- \{path.*\}", notices.markdown(said))[0]
    assert unread(base, look(START | files | {"planpost.yml": f"components:\n  {entry}\n"})) == ()
    assert unread(base, look(START | files), ignore=[path.rpartition("/")[0]]) == ()


def test_only_what_could_be_deployed_is_named(look):
    quiet = ("modules/new/main.tf", "modules/m/tests/a.tfvars", "live/app/a.auto.tfvars", "node_modules/x/a.tfvars")
    quiet += ("live/app/terraform.example.tfvars", "sample.tfvars")
    old = START | {"live/app/old.tfvars": "", "live/app/gone.tfvars": ""}
    new = START | dict.fromkeys((*quiet, "live/app/old.tfvars", "units/db/terragrunt.hcl"), "")
    assert [each.facts["path"] for each in unread(look(old), look(new))] == ["units/db/terragrunt.hcl"]


@pytest.mark.parametrize("setting", ["env: {TF_VAR_tier: gold}", "{}"])
def test_computed_module_source_is_followed(change, setting):
    caller = 'variable "tier" {}\nmodule "m" {\n  source = "../modules/${var.tier}"\n}\n'
    files = {"a/main.tf": caller, "modules/gold/main.tf": THING, "modules/tin/main.tf": THING, "planpost.yml": setting}
    assert list(change(files, {"modules/gold/main.tf": THING + "\n"})) == ["a"]
    assert list(change(files, {"modules/tin/main.tf": THING + "\n"})) == (["a"] if setting == "{}" else [])


def test_root_with_a_backend_is_never_dropped(look):
    found = look({"site/main.tf": THING, "site/example/main.tf": BACKEND})
    assert [each.name for each in found.components] == ["site", "site/example"]


def test_no_root_is_guessed_where_several_fit(look):
    files = START | {"other/app/main.tf": THING}
    [said] = unread(look(files), look(files | {"variables/app.tfvars": ""}))
    assert said.facts["root"] is None
