import pytest

from ghapp.model.errors import PlanpostError
from ghapp.model.settings import Config, Entry
from ghapp.render import notices
from ghapp.repo.git import tree
from tests.repo.trees import THING, call, names, problems, protected, s3
from tests.support.repos import Link

NEEDS_VALUE = 'variable "name" {}\n' + THING
EMPTY_BACKEND = 'terraform {\n  backend "s3" {}\n}\n'
LAYOUTS = {
    "one root at the top": ({"main.tf": call("m", "./m"), "m/main.tf": THING}, ["."]),
    "every syntax": ({"a/x.tofu": "", "b/x.tf.json": "{}", "c/x.tofu.json": "{}", "d/x.tfvars": ""}, ["a", "b", "c"]),
    "modules, used or not, and their examples": (
        {
            "live/main.tf": call("m", "../modules/used"),
            "modules/used/main.tf": THING,
            "modules/used/examples/full/main.tf": s3("example") + call("m", "../.."),
            "modules/used/tests/setup/main.tf": THING,
            "modules/unused/main.tf": THING + 'provider "aws" {}',
            "tf-modules/wrapped/main.tf": EMPTY_BACKEND,
        },
        ["live"],
    ),
    "a module's own repository": (
        {"main.tf": THING, "examples/a/main.tf": call("m", "../../"), "test/fixtures/a/main.tf": s3("a")},
        [],
    ),
    "an environment called test": (
        {"envs/test/main.tf": THING, "app/main.tf": THING, "app/test/main.tf": s3("t") + call("m", "../")},
        ["app/test", "envs/test"],
    ),
    "roots with misleading names": (
        {"live/fixtures/main.tf": s3("a"), "live/examples/main.tf": s3("b"), "root-modules/a/main.tf": s3("c")},
        ["live/examples", "live/fixtures", "root-modules/a"],
    ),
    "a root inside a root": ({"a/main.tf": s3("a"), "a/b/main.tf": s3("b")}, ["a", "a/b"]),
    "a library under another name": (
        {"live/main.tf": s3("a"), "shared/vpc/main.tf": NEEDS_VALUE, "bootstrap/main.tf": NEEDS_VALUE},
        ["bootstrap", "live"],
    ),
    "variables from the environment": ({"app/main.tf": NEEDS_VALUE}, ["app"]),
    "files shared by link": (
        {
            "common/p.tf": 'provider "aws" {}',
            "common/unused.tf": "",
            "a/p.tf": Link("../common/p.tf"),
            "a/b.tf": s3("a"),
        },
        ["a"],
    ),
    "one root borrowing another's file": ({"a/main.tf": THING, "b/main.tf": Link("../a/main.tf")}, ["a", "b"]),
    "downloads and hidden directories": (
        {".infra/main.tf": "", "a/.terraform/modules/m/main.tf": s3("a"), "node_modules/x/main.tf": ""},
        [".infra"],
    ),
    "a syntax error": (
        {"a/main.tf": "resource {{{\n" + call("m", "../m"), "m/main.tf": THING, "b/x.tf.json": "{"},
        ["a", "b"],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_roots(look, layout):
    files, expected = LAYOUTS[layout]
    found = look(files)
    assert (names(found.components), problems(found)) == (expected, {})


def test_one_directory_can_be_several_components(look):
    found = look(
        {
            "planpost.yml": """
                components:
                  - {path: "live/*", workspaces: [dev, prod], var_files: ["{workspace}.tfvars"], inputs: [shared.txt]}
                  - {path: live/db, name: db, workspaces: [prod]}
                  - {path: modules/odd}
            """,
            "live/app/main.tf": THING,
            "live/app/dev.tfvars": "",
            "live/app/prod.tfvars": "",
            "live/db/main.tf": THING,
            "modules/odd/main.tf": THING,
            "other/main.tf": THING,
            "shared.txt": "",
        }
    )
    assert names(found.components) == ["db", "live/app:dev", "live/app:prod", "modules/odd", "other"]
    assert found.named("live/app:dev").inputs == ("live/app/dev.tfvars", "live/app/main.tf", "shared.txt")
    assert "shared.txt" in found.named("db").inputs
    assert not problems(found)
    with pytest.raises(PlanpostError, match="The nearest name is live/app:prod"):
        found.named("live/ap:prod")


def test_two_components_cannot_share_a_name(look):
    with pytest.raises(PlanpostError, match="at a and b are both named a"):
        look({"planpost.yml": "components: [{path: b, name: a}]", "a/main.tf": "", "b/main.tf": ""})


def test_ignore_and_enabled_come_from_the_trusted_config(look):
    own = "ignore: [a]\ncomponents: [{path: b, enabled: false}, {path: d, name: x, workspaces: [new], depends_on: [c]}]"
    files = {"planpost.yml": own} | {f"{name}/main.tf": "" for name in "abcd"}
    assert names(look(files).components) == ["c", "x"]
    assert names(look(files, Config(ignore=("c",), components=(Entry(path="d", enabled=False),))).components) == [
        "a",
        "b",
    ]
    assert not problems(look(files, Config(ignore=("c",))))


def entry(text):
    return {"planpost.yml": f"components: [{{path: bad, {text}}}]", "bad/main.tf": THING}


CLOUD = 'terraform {\n cloud {\n organization = "o"\n workspaces { %s }\n }\n}\n'
PROBLEMS = {
    "variable file above": (entry("var_files: [../../x.tfvars]"), "outside"),
    "absolute variable file": (entry("var_files: [/../etc/passwd]"), "outside"),
    "backend file above": (entry("backend_config: [../../x]"), "outside"),
    "linked variable file": (entry("var_files: [x]") | {"bad/x": Link("../../x")}, "outside"),
    "linked automatic file": ({"bad/main.tf": "", "bad/terraform.tfvars": Link("/etc/passwd")}, "outside"),
    "linked configuration": ({"bad/main.tf": Link("../../main.tf")}, "outside"),
    "linked root": ({"planpost.yml": "components: [{path: bad}]", "bad": Link("..")}, "outside"),
    "linked state": ({"bad/main.tf": "", "bad/terraform.tfstate": Link("../../state")}, "outside"),
    "linked lock file": ({"bad/main.tf": "", "bad/.terraform.lock.hcl": Link("../../lock")}, "outside"),
    "module above": ({"bad/main.tf": call("m", "../../m")}, "outside"),
    "linked module": ({"bad/main.tf": call("m", "./m"), "bad/m": Link("/usr")}, "outside"),
    "file above": ({"bad/main.tf": 'locals { a = file("../../key") }'}, "outside"),
    "workspace with a path": (entry("workspaces: [../x]"), "bad_workspace"),
    "workspace like an option": (entry("workspaces: [-force]"), "bad_workspace"),
    "file like an option": (entry("var_files: [-destroy]"), "bad_argument"),
    "missing root": ({"planpost.yml": "components: [{path: bad}]"}, "no_root"),
    "module that calls itself": ({"bad/main.tf": call("a", "./") + call("b", "./")}, "too_many_modules"),
    "deep nesting": ({"bad/main.tf": "locals { a = " + "[" * 2000 + "]" * 2000 + " }"}, "unreadable"),
    "saved as UTF-16": ({"bad/main.tf": THING.encode("utf-16")}, "unreadable"),
    "unconfigured workspace": (
        {"bad/main.tf": call("m", "./m"), "bad/m/main.tf": 'locals { a = "x-${terraform.workspace}" }'},
        "workspace_needed",
    ),
    "hosted execution": ({"bad/main.tf": CLOUD % 'name = "w"'}, "remote_execution"),
    "hosted workspaces by tag": (
        entry("execution: local") | {"bad/main.tf": CLOUD % 'tags = ["a"]'},
        "workspace_needed",
    ),
    "incomplete backend": ({"bad/main.tf": EMPTY_BACKEND}, "incomplete_backend"),
    "two engines": (
        {"bad/main.tf": "", "bad/a.tofu": "", "bad/.terraform.lock.hcl": '# "terraform init"'},
        "engine_conflict",
    ),
    "unknown dependency": (entry("depends_on: [goood]"), "unknown_dependency"),
    "large file storage": (
        {
            ".gitattributes": "*.zip filter=lfs",
            "bad/main.tf": 'locals { a = filemd5("a.zip") }',
            "bad/a.zip": "version https://git-lfs.github.com/spec/v1\n",
        },
        "lfs",
    ),
}


@pytest.mark.parametrize("case", PROBLEMS)
def test_a_problem_stops_only_its_component(look, case):
    files, code = PROBLEMS[case]
    found = look(files | {"good/main.tf": THING})
    assert problems(found) == {"bad": f"repo.{code}"}
    assert "good" in names(found.components)
    assert notices.text(found.named("bad").problem).strip().endswith((".", ".)"))


def test_the_remedies_work(look):
    config = "execution: local\ncomponents: [{path: a, workspaces: [default]}]"
    files = {
        "planpost.yml": config,
        "a/main.tf": "locals { a = terraform.workspace }",
        "b/main.tf": CLOUD % 'name = "w"',
    }
    assert not problems(look(files))


def test_an_oversized_file_stops_only_its_component(look, monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILE_BYTES", 100)
    files = {"a/main.tf": "#" * 101, "b/main.tf": "", "c/main.tf": "", "c/terraform.tfvars": "#" * 102}
    assert problems(look(files)) == {"a": "repo.unreadable", "c": "repo.unreadable"}


def test_protections_follow_calls_and_overrides(look):
    found = look(
        {
            "app/main.tf": call("a", "../m") + call("b", "../m") + protected("off") + protected("kept") + THING,
            "app/override.tf": protected("off", "false") + protected("thing") + 'resource "terraform_data" "kept" {}',
            "m/main.tf": call("inner", "./inner"),
            "m/inner/main.tf": protected("db", '"true"')
            + protected("unsure", "var.protect")
            + protected("no", "false"),
        }
    )
    assert {(each.address, each.file, each.line) for each in found.named("app").protections} == {
        ("terraform_data.kept", "app/main.tf", 16),
        ("terraform_data.thing", "app/override.tf", 8),
        *(
            (f"module.{name}.module.inner.terraform_data.{resource}", "m/inner/main.tf", line)
            for name in "ab"
            for resource, line in (("db", 3), ("unsure", 8))
        ),
    }


TOFU_LOCK = '# This file is maintained automatically by "tofu init".\nprovider "registry.terraform.io/hashicorp/aws" {}'


@pytest.mark.parametrize(
    ("files", "engine", "versions"),
    [
        ({}, None, ()),
        ({"a/.terraform.lock.hcl": TOFU_LOCK, ".terraform-version": "1.5.7"}, "opentofu", ()),
        ({"a/.terraform.lock.hcl": 'provider "registry.terraform.io/hashicorp/aws" {}'}, "terraform", ()),
        ({"a/x.tofu": ""}, "opentofu", ()),
        ({".terraform-version": b"\xef\xbb\xbfv1.9.8\r\n"}, "terraform", ("1.9.8",)),
        ({".terraform-version": "1.9.8", "a/.opentofu-version": "latest:^1.8"}, "opentofu", ()),
        ({".tool-versions": "nodejs 22\nterraform-docs 1.0.0\nopentofu 1.10 # pinned\n"}, "opentofu", ("~> 1.10.0",)),
        ({".tool-versions": "opentofu 1.10.0\nterraform 1.5.7\n"}, None, ()),
        ({"planpost.yml": "engine: terraform\nversion: 1.6.0", ".opentofu-version": "1.9.0"}, "terraform", ("1.6.0",)),
        (
            {"planpost.yml": "engine: terraform\nversion: 1.6.0\ncomponents: [{path: a, engine: opentofu}]"},
            "opentofu",
            (),
        ),
        (
            {"a/v.tf": 'terraform { required_version = "< 2" }', "m/v.tf": 'terraform { required_version = ">= 1.3" }'},
            None,
            ("< 2", ">= 1.3"),
        ),
    ],
)
def test_engine_and_versions(look, files, engine, versions):
    component = look({"a/main.tf": call("m", "../m"), "m/main.tf": ""} | files).named("a")
    assert (component.engine, component.versions) == (engine, versions)
