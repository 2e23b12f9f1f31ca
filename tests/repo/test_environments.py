import json

import pytest
import yaml

from ghapp.model.components import listing_key
from ghapp.model.errors import PlanpostError
from ghapp.policy.guards import guards_for
from ghapp.render import notices
from ghapp.repo import config
from ghapp.repo.discovery.survey import survey
from tests.repo.trees import THING, names, problems, reads, s3

PARTIAL = 'terraform {\n  backend "s3" { bucket = "states" }\n}\n'
IN_ROOT = {"path": "roots/*", "var_files": ["env/{environment}.tfvars"], "backend_config": ["key={path}/{environment}"]}
ROOTS = {f"roots/{root}/{file}": "" for root in ("app", "net") for file in ("env/dev.tfvars", "env/prod.tfvars")}
ROOTS |= {"roots/app/main.tf": PARTIAL, "roots/net/main.tf": PARTIAL}


def entries(*given, **keys):
    return {"planpost.yml": yaml.safe_dump({"components": given, **keys})}


def test_files_in_each_root_are_its_environments(look):
    extra = {"roots/app/env/example.tfvars": "", "roots/app/env/common.tfvars": "", "roots/global/main.tf": s3("g")}
    extra["roots/net/env/common.tfvars"] = ""
    entry = IN_ROOT | {
        "var_files": ["env/common.tfvars", "env/{environment}.tfvars"],
        "env": {"TF_VAR_a": "{directory}"},
    }
    found = look(ROOTS | extra | entries(entry | {"depends_on": ["roots/net"]}))
    assert names(found.components) == [
        "roots/global",
        "roots/net:dev",
        "roots/app:dev",
        "roots/net:prod",
        "roots/app:prod",
    ]
    app = found.named("roots/app:prod")
    assert (app.workspace, app.backend_config, app.depends_on) == (
        "default",
        ("key=roots/app/prod",),
        ("roots/net:prod",),
    )
    assert guards_for(found.config, app).env == {"TF_VAR_a": "app"}
    assert problems(found) == {}


def test_variable_files_in_a_tree_of_their_own(look):
    files = {f"variables/{name}.tfvars": "" for name in ("dev/common", "dev/app", "prod/common", "prod/app", "prod/db")}
    entry = {
        "path": "**",
        "name": "{directory}-{environment}",
        "workspaces": ["{directory}-{environment}"],
        "var_files": ["/variables/{environment}/common.tfvars", "/variables/{environment}/{directory}.tfvars"],
    }
    found = look(files | {"live/app/main.tf": s3("app"), "live/data/db/main.tf": s3("db")} | entries(entry))
    assert [(each.name, each.workspace) for each in found.components] == [
        (each, each) for each in ("app-dev", "app-prod", "db-prod")
    ]
    assert found.named("db-prod").var_files == (
        "../../../variables/prod/common.tfvars",
        "../../../variables/prod/db.tfvars",
    )


LISTINGS = {
    "objects": (
        "a.json",
        "environments.name",
        json.dumps({"environments": [{"name": "dev"}, {"name": "prod"}]}, indent="\t"),
    ),
    "a map": ("a.json", "accounts", '\ufeff{"accounts": {"dev": {}, "prod": {"x": 1}}}'),
    "a list": ("a.yml", "", "- dev\r\n- prod\r\n"),
    "one file for all": ("a.yaml", "{directory}", "a: [dev, prod]\nb: [qa]"),
}


@pytest.mark.parametrize("case", LISTINGS)
def test_workspaces_listed_in_a_file(look, case):
    file, key, text = LISTINGS[case]
    entry = {"path": "*", "environments": {"file": f"/lists/{file}".replace("a.", "{directory}."), "key": key}}
    found = look({"a/main.tf": s3("a"), f"lists/{file}": text} | entries(entry))
    assert [(each.name, each.workspace) for each in found.components] == [("a:dev", "dev"), ("a:prod", "prod")]


@pytest.mark.parametrize("text", ['{"names": ["dev"', '{"other": []}', '{"names": [["dev"]]}', '{"names": ["../x"]}'])
def test_list_that_cannot_be_read_deletes_nothing(change, text):
    start = {"a/main.tf": s3("a"), "a/list.json": '{"names": ["dev"]}'}
    found = change(
        start | entries({"path": "a", "environments": {"file": "list.json", "key": "names"}}), {"a/list.json": text}
    )
    [(name, only)] = found.items()
    assert (name, only.deleted) == ("a:*", False)
    assert notices.text(only.component.problem)


def test_backend_lists_its_own(look):
    entry = {
        "path": "*",
        "environments": "backend",
        "workspaces": ["app-{environment}"],
        "var_files": ["{environment}.tfvars"],
    }
    found = look({"a/main.tf": s3("a"), "a/dev.tfvars": ""} | entries(entry))
    assert (names(found.components), problems(found)) == (["a:*"], {})
    assert "a/dev.tfvars" in found.components[0].inputs
    assert names(survey(found.tree, listed={listing_key("a", ()): ("app-dev", "other")}).components) == ["a:dev"]
    assert problems(survey(found.tree, listed={listing_key("a", ()): ()})) == {"a:*": "repo.no_workspaces"}


def test_one_variable_file_selects_one_environment(change):
    reads_anything = {"roots/app/more.tf": 'variable "f" {}\nlocals { a = file("${path.module}/${var.f}") }'}
    start = ROOTS | reads_anything | entries(IN_ROOT)
    assert list(change(start, {"roots/app/env/dev.tfvars": "a = 1"})) == ["roots/app:dev"]
    moved = change(start, {"roots/net/env/dev.tfvars": None, "roots/net/env/qa.tfvars": ""})
    assert {name: each.deleted for name, each in moved.items()} == {"roots/net:qa": False, "roots/net:dev": True}


def test_other_entries_add_their_guards(look):
    found = look(
        ROOTS
        | entries(
            IN_ROOT,
            {"path": "**", "environments": ["dev"], "apply": {"approvals": 0}},
            {"path": "roots/*", "environments": ["prod"], "apply": {"approvals": 2}},
            {"path": "roots/net", "destroy": False},
            {"path": "roots/app", "environments": ["dev"], "enabled": False},
            apply={"stages": ["**:prod"]},
        )
    )
    guards = {each.name: guards_for(found.config, each) for each in found.components}
    assert [(name, each.approvals, each.destroy, each.stage) for name, each in guards.items()] == [
        ("roots/app:prod", 2, True, 0),
        ("roots/net:prod", 2, False, 0),
        ("roots/net:dev", 0, False, 1),
    ]


def test_another_label_does_not_loosen_a_state(look):
    trusted = look(ROOTS | entries(IN_ROOT, {"path": "**", "environments": ["dev"], "apply": {"approvals": 0}}))
    relabelled = look(ROOTS | entries(IN_ROOT | {"environments": ["dev"], "backend_config": ["key={path}/prod"]}))
    component = relabelled.named("roots/app:dev")
    assert guards_for(trusted.config, component, trusted.on_state(component.state)).approvals == 1


def test_entry_removes_an_inferred_input_or_dependency(change, look):
    start = {
        "a/main.tf": s3("a") + reads("b") + 'locals { a = file("../docs/a.txt") }',
        "b/main.tf": s3("b"),
        "docs/a.txt": "",
    }
    start |= entries({"path": "a", "inputs": ["!**"], "depends_on": ["!b"]})
    assert look(start).named("a").depends_on == ()
    assert change(start, {"docs/a.txt": "new"}) == {}
    assert list(change(start, {"a/new.tf": THING})) == ["a"]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ('{path: a, var_files: ["{env}.tfvars"]}', "{env} is not a placeholder here"),
        ('{path: a, workspaces: ["{environment}"]}', "list them here"),
        ('{path: "envs/{environment}"}', "Use * in their place"),
        ('{path: "*", name: "{environment}", environments: backend}', "Put {directory} or {path} in it"),
        ('{path: a, environments: backend, backend_config: ["key={environment}"]}', "there is one backend"),
        ("{path: a, environments: prod}", "expected backend"),
        ("{path: a, workspaces: [{environment}]}", "placeholder with no quotes"),
        ("{path: a, var_files: [env/{environment}.tfvars]}", "needs quotes"),
        ("{path: a, depends_on: [!b]}", "needs quotes"),
    ],
)
def test_mistakes_are_named(entry, said):
    with pytest.raises(PlanpostError) as raised:
        config.parse(f"components:\n  - {entry}\n".encode())
    assert said in str(raised.value)


@pytest.mark.parametrize(
    ("files", "versions"),
    [
        ({"a/main.tf": 'language {\n compatible_with { opentofu = "< 2" }\n}'}, (">= 1.12", "< 2")),
        (
            {
                "planpost.yml": "{engine: opentofu, version: 1.12.1}",
                "a/x.tofu": 'terraform { required_version = "< 3" }',
            },
            ("1.12.1", "< 3"),
        ),
        ({"planpost.yml": "engine: opentofu"}, ("~> 1.9.0",)),
    ],
)
def test_opentofu_leaves_required_version_to_terraform_from_1_12(look, files, versions):
    [component] = look({"a/versions.tf": 'terraform { required_version = "~> 1.9.0" }'} | files).components
    assert (component.engine, component.versions) == ("opentofu", versions)
