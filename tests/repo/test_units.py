"""What is told of Terragrunt's files without running them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.repo.trees import names, problems
from tests.repositories.units import INCLUDE, THING, dependency, generate, unit

ROOT = """\
locals {
  env    = read_terragrunt_config(find_in_parent_folders("env.hcl")).locals
  common = yamldecode(file("${get_parent_terragrunt_dir()}/common.yaml"))
}
remote_state {
  backend = "s3"
  config  = merge(local.common.backend, { key = "${local.env.name}/${basename(path_relative_to_include())}" })
}
"""
LIVE = {
    "root.hcl": ROOT,
    "common.yaml": "backend: {bucket: states}",
    "modules/thing/main.tf": THING + 'module "m" { source = "../shared" }\nterraform {\n backend "s3" {}\n}',
    "modules/shared/main.tf": "",
    "scripts/check.sh": "",
    "dev/env.hcl": 'locals { name = "dev" }',
    "dev/net/terragrunt.hcl": unit(
        inside='before_hook "h" {\n execute = ["sh", "${get_repo_root()}/scripts/check.sh"]\n}\n'
    ),
    "dev/net/README.md": "",
    "dev/net/files/policy.json": "",
    "dev/net/dns/terragrunt.hcl": unit(source="tfr:///a/b/c?version=1"),
    "dev/app/terragrunt.hcl": unit("dependency.net.outputs.id", dependency("net")),
    "prod/env.hcl": 'locals { name = "prod" }',
    "prod/net/terragrunt.hcl": unit(),
}
EVERY = ["dev/net", "dev/app", "dev/net/dns", "prod/net"]


def test_units_are_components_in_order(look):
    found = look(LIVE)
    assert (names(found.components), problems(found)) == (EVERY, {})
    assert all(each.located for each in found.components)
    assert [(each.upstream, each.outputs) for each in found.named("dev/app").readings] == [("dev/net", ("id",))]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("common.yaml", EVERY),
        ("prod/env.hcl", ["prod/net"]),
        ("modules/shared/main.tf", ["dev/net", "dev/app", "prod/net"]),
        ("scripts/check.sh", ["dev/net"]),
        ("dev/net/files/policy.json", ["dev/net"]),
        ("dev/net/dns/terragrunt.hcl", ["dev/net/dns"]),
        ("dev/net/README.md", []),
    ],
)
def test_a_change_selects_the_units_that_read_it(change, file, expected):
    assert list(change(LIVE, {file: LIVE[file] + "\n# changed\n"})) == expected


def test_when_unsure_it_plans(change):
    unsure = unit('file("../../values/${get_env("STAGE")}.json")', source='${run_cmd("pick")}')
    start = LIVE | {"dev/app/terragrunt.hcl": unsure, "values/a.json": "", "modules/other/main.tf": 'variable "a" {}'}
    assert list(change(start, {"values/a.json": "{}"})) == ["dev/app"]
    assert list(change(start, {"modules/other/main.tf": 'variable "b" {}'})) == ["dev/app"]


def test_file_that_others_include_is_no_unit_and_an_excluded_one_is_disabled(look):
    child = 'include {\n path = find_in_parent_folders()\n}\nterraform { source = "git::https://host/x" }\n'
    files = {"terragrunt.hcl": 'terraform_binary = "terraform"\nterraform { source = "x" }', "a/terragrunt.hcl": child}
    found = look(files | {"b/terragrunt.hcl": child + 'exclude {\n if = true\n actions = ["all"]\n}'})
    assert ([(each.name, each.engine) for each in found.components], names(found.disabled)) == (
        [("a", "terraform")],
        ["b"],
    )


def test_unit_that_moves_with_its_state_is_not_deleted(change):
    moved = change(LIVE, {"prod/net": None, "prod/eu/net/terragrunt.hcl": unit(source="../../../modules//thing")})
    assert {name: each.deleted for name, each in moved.items()} == {"prod/eu/net": False}


def block(kind, name, source, values="{}"):
    return f'{kind} "{name}" {{\n source = "{source}"\n path = "{name}"\n values = {values}\n}}\n'


def test_stacks_generate_units(look, change):
    files = {
        "root.hcl": "",
        "units/db/terragrunt.hcl": INCLUDE + "inputs = { name = values.name }",
        "units/db/main.tf": THING,
        "units/spare/terragrunt.hcl": 'terraform { source = "x" }\ninputs = values',
        "stacks/data/terragrunt.stack.hcl": block(
            "unit", "db", "${get_repo_root()}/units/db", "{ name = values.name }"
        ),
        "live/terragrunt.stack.hcl": block("stack", "data", "../stacks/data", '{ name = "n" }')
        + block("unit", "web", "github.com/acme/catalog//web", '{ db = "../data/.terragrunt-stack/db" }')
        + block("stack", "far", "github.com/acme/catalog//far"),
    }
    found = look(files)
    assert (names(found.components), problems(found)) == (
        ["live/data/db", "live/far", "live/web"],
        {"live/far": "repo.remote_stack"},
    )
    assert found.named("live/web").depends_on == ("live/data/db",)
    assert list(change(files, {"units/db/main.tf": ""})) == ["live/data/db"]
    assert list(change(files, {"root.hcl": "locals {}"})) == ["live/data/db", "live/far", "live/web"]
    named = look(files | {"planpost.yml": "components: [{path: live/.terragrunt-stack/far/.terragrunt-stack/x}]"})
    assert (names(named.components), problems(named)) == (["live/data/db", "live/far/x", "live/web"], {})


def test_no_mistake_in_a_unit_breaks_the_survey(look):
    whole = LIVE["dev/app/terragrunt.hcl"] + ROOT + 'locals { self = read_terragrunt_config("terragrunt.hcl") }'
    pieces = st.sampled_from(["", '"', "${", "}", "(", ")", "[]", "values.", "local.env", "\n", "..", "null", "/"])

    @given(st.integers(0, len(whole)), st.integers(0, 12), pieces)
    def check(start, length, piece):
        found = look(LIVE | {"dev/app/terragrunt.hcl": whole[:start] + piece + whole[start + length :]})
        assert "prod/net" in names(found.components)

    check()


OPTIONAL = 'locals { r = try(read_terragrunt_config(find_in_parent_folders("region.hcl")).locals, {}) }\n'
ELSEWHERE = 'before_hook "h" {\n execute = ["sh", "scripts/check.sh"]\n working_dir = get_repo_root()\n}\n'
READS = {
    "an optional file that is absent": (unit('"x"', OPTIONAL), set()),
    "the directory above its module": (
        unit('"x"', 'locals { base = "${get_repo_root()}/modules" }', source="${local.base}//thing"),
        set(),
    ),
    "a script from a hook's own directory": (unit(inside=ELSEWHERE), {"scripts/check.sh"}),
    "a file that generated code reads": (
        unit('"x"', generate('locals { a = file("${get_repo_root()}/data/a.yaml") }')),
        {"data/a.yaml"},
    ),
}


@pytest.mark.parametrize("case", READS)
def test_unit_reads_no_more_and_no_less(look, case):
    code, expected = READS[case]
    found = look(LIVE | {"prod/x/terragrunt.hcl": code, "modules/other/main.tf": "", "data/a.yaml": ""})
    usual = set(found.named("prod/net").inputs) - {"prod/net/terragrunt.hcl"}
    assert set(found.named("prod/x").inputs) - usual - {"prod/x/terragrunt.hcl"} == expected


def test_values_with_a_default_make_no_template(look):
    files = {"prod/x/terragrunt.hcl": unit('try(values.v, "d")'), "prod/y/terragrunt.hcl": unit("values.v")}
    assert set(names(look(LIVE | files).components)) - set(EVERY) == {"prod/x"}


def test_only_a_certain_dependency_must_exist(look):
    optional = dependency("maybe", 'enabled = get_env("ON") == "1"')
    files = {
        "prod/x/terragrunt.hcl": unit('"x"', optional),
        "prod/y/terragrunt.hcl": unit('"y"', optional, dependency("gone")),
    }
    assert list(problems(look(LIVE | files))) == ["prod/y"]
