"""Changes that rename, remove or misname environments and units."""

import pytest
from click.testing import CliRunner

from ghapp.cli import main
from ghapp.model.errors import PlanpostError
from ghapp.policy.guards import guards_for
from ghapp.repo import config
from tests.repo.test_environments import PARTIAL, entries
from tests.repo.trees import THING, names, problems, reads, s3
from tests.support.repos import Repo, write

GLOB = {"path": "*", "var_files": ["env/{environment}.tfvars"], "backend_config": ["env/{environment}.tfbackend"]}
GUARD = {"path": "*", "environments": ["prod"], "apply": {"approvals": 2}}


def environment(root, name, key=None):
    return {f"{root}/env/{name}.tfvars": "", f"{root}/env/{name}.tfbackend": f'key = "{root}/{key or name}"\n'}


APP = {"app/main.tf": PARTIAL} | environment("app", "dev") | environment("app", "prod")
NET = {"net/main.tf": PARTIAL} | environment("net", "prod")
RENAME = dict.fromkeys(environment("app", "prod")) | environment("app", "production", "prod")
UNITS = {
    "root.hcl": 'remote_state {\n backend = "s3"\n config = { bucket = "b", key = path_relative_to_include() }\n}\n',
    "a/terragrunt.hcl": 'include "root" { path = find_in_parent_folders("root.hcl") }\n',
    "a/main.tf": THING,
}


@pytest.fixture
def affected(tmp_path, monkeypatch):
    """Commits `files`, makes `edits`, and gives the exit code and all that the command prints."""

    def run(files, edits=None):
        monkeypatch.chdir(tmp_path)
        Repo(tmp_path, files)
        write(tmp_path, edits or {})
        result = CliRunner().invoke(main, ["affected", "--base=HEAD" if edits else "--all"], catch_exceptions=False)
        return result.exit_code, result.output

    return run


def test_renaming_does_not_enable(change):
    found = change(APP | entries(GLOB, {"path": "*", "environments": ["prod"], "enabled": False}), RENAME)
    assert found["app:production"].component.problem.facts == {"others": ["app:prod"], "disabled": True}


@pytest.mark.parametrize("text", [None, "[]"])
def test_missing_or_empty_list_stops_its_root(change, text):
    start = {"a/main.tf": s3("a"), "a.json": '["dev"]'}
    found = change(start | entries({"path": "*", "environments": {"file": "/{directory}.json"}}), {"a.json": text})
    assert {name: each.component.problem.code for name, each in found.items()} == {"a:*": "repo.no_environments"}


def test_last_environment_leaves_no_default_one(change):
    entry = {"path": "*", "workspaces": ["{environment}"], "var_files": ["{environment}.tfvars"]}
    found = change({"a/main.tf": s3("a"), "a/prod.tfvars": ""} | entries(entry), {"a/prod.tfvars": None})
    assert (found["a"].component.problem.code, found["a:prod"].deleted) == ("repo.last_environment", True)


@pytest.mark.parametrize("only", [{}, {"environments": ["prod"]}])
def test_entry_with_only_variables_adds_them(look, only):
    found = look(APP | entries(GLOB, {"path": "app", "env": {"PROFILE": "x-{environment}"}} | only))
    assert (names(found.components), problems(found)) == (["app:dev", "app:prod"], {})
    assert guards_for(found.config, found.named("app:prod")).env == {"PROFILE": "x-prod"}


def test_variables_alone_can_tell_environments_apart(look):
    entry = {"path": "a", "environments": ["x", "y"], "workspaces": ["default"], "env": {"E": "{environment}"}}
    assert names(look({"a/main.tf": s3("a")} | entries(entry)).components) == ["a:x", "a:y"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("components: [{path: a, environments: [prod], var_files: [x.tfvars]}]", "nothing in this entry has"),
        ('ignore: ["a:prod"]', "environments: [prod], enabled: false"),
        ('components: [{path: "a:prod"}]', "environments: [prod]"),
        ('components: [{path: a, env: {A: "{env}"}}]', "Use {environment}"),
        ("components: [{path: a, environments: prod}]", "such as [prod]"),
        ("components:\n  - path: a\n    depends_on: [!live/b]\n", "line 3: this is not valid YAML: a value that"),
    ],
)
def test_mistakes(text, said):
    with pytest.raises(PlanpostError) as raised:
        config.parse(text.encode())
    assert said in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (entries(GLOB, GUARD | {"environments": ["prdo"]}), "The nearest is prod"),
        (entries(GLOB, GUARD | {"path": "apq*"}), "The nearest is app"),
        (entries(GLOB, apply={"stages": ["**:dve", "**:prod"]}), "The nearest is dev"),
    ],
)
def test_what_matches_nothing_is_reported(affected, settings, said):
    code, output = affected(APP | settings)
    assert code == 1 and said in output.replace("`", "")


@pytest.mark.parametrize("others", [{}, NET])
def test_rename_may_not_shed_a_guard(affected, others):
    code, output = affected(APP | others | entries(GLOB, GUARD), RENAME)
    assert code == 1 and "would lose" in output and "renamed from prod" in output and "settings" not in output


def test_rename_may_take_its_guard_along(affected):
    moved = entries(GLOB, GUARD | {"environments": ["production"]})
    assert affected(APP | entries(GLOB, GUARD), RENAME | moved)[0] == 0


def test_half_a_rename_destroys_nothing(affected):
    code, output = affected(APP | entries(GLOB), {"app/env/prod.tfvars": None, "app/env/production.tfvars": ""})
    assert code == 1 and "production.tfbackend" in output and "(deleted)" not in output


def test_named_files_are_always_watched(change):
    start = APP | entries(GLOB | {"inputs": ["!**/env/*"]})
    assert list(change(start, {"app/env/prod.tfvars": "a = 1"})) == ["app:prod"]


def test_which_files_are_environments(look):
    passed = {f"app/env/{name}.tfvars": "" for name in ("terraform", "prod.auto", "dev.example", "terraform-example")}
    found = look(APP | passed | environment("app", "sample-service") | entries(GLOB))
    assert names(found.components) == ["app:dev", "app:prod", "app:sample-service"]


def test_stray_file_is_told_the_pattern(affected):
    code, output = affected(APP | entries(GLOB), {"app/env/qa.tfvars.json": "{}"})
    assert code == 1 and "app/env/{environment}.tfvars" in output and "{path:" not in output


def test_deleted_environment_names_its_readers(affected):
    start = APP | {"use/main.tf": s3("use") + reads("app/prod")} | entries(GLOB)
    assert "downstream: use" in affected(start, dict.fromkeys(environment("app", "prod")))[1]


def test_moved_unit_is_paired_with_its_old_self(change):
    own = {path: text for path, text in UNITS.items() if path.startswith("a/")}
    found = change(UNITS, dict.fromkeys(own) | {f"b/{path[2:]}": text for path, text in own.items()})
    assert {name: each.before.path for name, each in found.items()} == {"b": "a"}


def test_excluded_unit_is_mentioned(affected):
    block = 'exclude {\n if = true\n actions = ["all"]\n}\n'
    code, output = affected(UNITS, {"a/terragrunt.hcl": UNITS["a/terragrunt.hcl"] + block})
    assert code == 0 and "now leaves out" in output
    assert "exclude block" in str(CliRunner().invoke(main, ["affected", "a"]).output)


def test_unit_that_depends_on_a_deleted_one_is_stopped(change):
    text = UNITS["a/terragrunt.hcl"] + 'dependency "a" { config_path = "../a" }\n'
    found = change(
        UNITS | {"b/terragrunt.hcl": text, "b/main.tf": THING}, {"a/terragrunt.hcl": None, "a/main.tf": None}
    )
    assert found["b"].component.problem.code == "repo.missing_dependency"


def test_dependency_that_may_be_off_need_not_exist(look):
    block = 'dependency "x" {\n config_path = "../x"\n enabled = run_cmd("true") == "y"\n}\n'
    assert problems(look(UNITS | {"a/terragrunt.hcl": UNITS["a/terragrunt.hcl"] + block})) == {}


@pytest.mark.parametrize(
    ("files", "edits", "said"),
    [
        (UNITS, {"root.hcl": None}, "It includes"),
        (UNITS, {"a/terragrunt.hcl": UNITS["a/terragrunt.hcl"] + "inputs = {"}, "a/terragrunt.hcl has a syntax error"),
        (APP | entries(GLOB), {"app/env/prod.tfbackend": 'key = "app/prod'}, "prod.tfbackend has a syntax error"),
        (APP | entries(GLOB), {".terraform-version": "0.12.31"}, "the oldest that Planpost can run"),
        (APP | entries(GLOB), {"app/env/prod.secrets.tfvars": ""}, "No component reads"),
    ],
)
def test_what_cannot_be_planned_is_named(affected, files, edits, said):
    code, output = affected(files, edits)
    assert code == 1 and said in output.replace("`", "")


def test_computed_path_reads_only_files_of_its_name(look):
    code = 'resource "x" "y" { path = "../data/${x.z.id}/{{ .product }}/product.yaml" }'
    found = look({"a/main.tf": s3("a") + code, "data/p/q/product.yaml": "", "data/p/other.json": ""})
    assert found.named("a").inputs == ("a/main.tf", "data/p/q/product.yaml")
