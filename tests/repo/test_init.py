import pytest
import yaml
from click.testing import CliRunner

from ghapp.cli import main
from ghapp.repo.discovery.survey import survey
from ghapp.repo.git.tree import WorkingTree
from tests.repo.trees import problems, s3
from tests.repositories.units import THING, root, unit
from tests.support.repos import write

PARTIAL = 'terraform {\n  backend "s3" {}\n}\nvariable "size" {}\n'
BY_WORKSPACE = "locals { name = terraform.workspace }\n"
ROOTS, STAGES = [f"app-{number}" for number in range(30)], ("dev", "prod")


@pytest.fixture
def init(tmp_path, monkeypatch):
    def run(files):
        monkeypatch.chdir(write(tmp_path, files))
        result = CliRunner().invoke(main, ["init"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        text = (tmp_path / "planpost.yml").read_text()
        assert len(text.splitlines()) <= 20
        return (yaml.safe_load(text) or {}).get("components", []), survey(WorkingTree(tmp_path)), result.output + text

    return run


def each(layout):
    return {
        path.format(root=name, env=stage): text.replace("KEY", f"{name}/{stage}")
        for name in ROOTS
        for stage in STAGES
        for path, text in layout.items()
    }


SETTINGS = 'bucket = "states"\nkey = "KEY"\n'


@pytest.mark.parametrize(
    ("variables", "backend"),
    [
        ("env/{env}.tfvars", "env/{env}.tfbackend"),
        ("config/{env}.tfvars.json", "config/{env}.backend.tfvars"),
        ("env/{env}/terraform.tfvars", "env/{env}/backend.tfvars"),
        ("terraform.{env}.tfvars", "backend-{env}.hcl"),
        ("{env}.tfvars", "{env}.backend.tfvars"),
    ],
)
def test_files_inside_each_root(init, variables, backend):
    layout = {"main.tf": PARTIAL, variables: '{"size": 1}' if "json" in variables else "size = 1", backend: SETTINGS}
    entries, found, _ = init(
        each({f"live/{{root}}/{path}": text for path, text in layout.items()}) | {"live/dns/main.tf": s3("dns")}
    )
    patterns = ([each.format(env="{environment}")] for each in (variables, backend))
    assert entries == [{"path": "live/*", "var_files": next(patterns), "backend_config": next(patterns)}]
    assert (len(found.components), problems(found)) == (61, {})


def test_location_of_a_state_is_never_guessed(init):
    _, found, said = init(each({"{root}/main.tf": PARTIAL, "{root}/env/{env}.tfvars": "size = 1"}))
    assert list(problems(found).values()) == ["repo.incomplete_backend"] * 60
    assert "lacks `bucket` and `key`" in said
    assert "# To be planned, this needs something like backend_config" in said


def test_variables_in_a_tree_of_their_own(init):
    layout = {"variables/{env}/{root}.tfvars": "", "variables/{env}/common.tfvars": "", "variables/shared.tf": ""}
    files = each(layout) | {f"roots/{name}/main.tf": s3(name) + BY_WORKSPACE for name in ROOTS}
    entries, found, said = init(files | {"variables/shared.tf": None})
    assert entries == [
        {
            "path": "roots/*",
            "var_files": [f"/variables/{{environment}}/{name}.tfvars" for name in ("common", "{directory}")],
        }
    ]
    assert list(problems(found).values()) == ["repo.workspace_needed"] * 60
    assert 'workspaces: ["{environment}"]' in said


def test_workspaces_are_left_to_the_backend(init):
    files = {f"roots/{name}/main.tf": s3(name) + BY_WORKSPACE for name in ROOTS}
    entries, _, _ = init(files | {"roots/dns/main.tf": s3("dns")})
    assert entries == [{"path": "roots/*", "environments": "backend"}, {"path": "roots/dns", "workspaces": ["default"]}]


def test_terragrunt_needs_no_entry(init):
    entries, _, said = init({"root.hcl": root(), "modules/thing/main.tf": THING, "live/a/terragrunt.hcl": unit()})
    assert entries == []
    assert "1 component(s):\n  live/a\n" in said


def test_atlantis_projects_become_compact_entries(init):
    projects = [
        {
            "name": f"{name}-{stage}",
            "dir": f"live/{name}",
            "workspace": stage,
            "autoplan": {"when_modified": ["*.tf", "**/*.tfvars"]},
        }
        for name in ROOTS
        for stage in STAGES
    ]
    files = each({"live/{root}/main.tf": "", "live/{root}/env/{env}.tfvars": ""})
    entries, found, said = init(
        files | {"atlantis.yaml": yaml.safe_dump({"version": 3, "automerge": False, "projects": projects})}
    )
    [entry] = entries
    assert (entry["name"], entry["workspaces"]) == ("{directory}-{environment}", ["{environment}"])
    assert {each.name: (each.path, each.workspace) for each in found.components} == {
        each["name"]: (each["dir"], each["workspace"]) for each in projects
    }
    assert "automerge" not in said


def test_nothing_is_written_where_there_is_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "No root module" in CliRunner().invoke(main, ["init"]).output
    assert not list(tmp_path.iterdir())


def open_questions(said):
    return said.partition("Not worked out:")[2].partition("After editing it")[0]


@pytest.mark.parametrize("projects", ["", "projects: [{dir: dns}]"])
def test_roots_that_atlantis_discovers_are_searched(init, projects):
    files = each({"live/{root}/main.tf": PARTIAL, "live/{root}/{env}.tfbackend": SETTINGS})
    atlantis = f"version: 3\nautodiscover: {{mode: enabled, ignore_paths: [live/app-0]}}\n{projects}"
    _, found, _ = init(files | {"dns/main.tf": s3("dns"), "atlantis.yaml": atlantis})
    assert (len(found.components), problems(found)) == (59, {})


def test_only_project_being_switched_off_is_not_an_empty_repository(init):
    atlantis = "version: 3\nprojects: [{dir: app, workflow: w}]\nworkflows: {w: {plan: {steps: [run: ./plan]}}}"
    [entry], _, said = init({"app/main.tf": s3("app"), "atlantis.yaml": atlantis})
    assert entry["enabled"] is False
    assert "- app\n    Written with `enabled: false`" in open_questions(said)


def test_lone_root_does_not_take_the_files_of_units(init):
    units = {"root.hcl": root(), "modules/thing/main.tf": THING, "live/a/terragrunt.hcl": unit()}
    entries, _, _ = init(units | {"tools/main.tf": s3("tools"), "env/dev.tfvars": "", "env/prod.tfvars": ""})
    assert entries == []


@pytest.mark.parametrize(
    ("code", "taken"),
    [('variable "a" {}\n' + BY_WORKSPACE, False), ('variable "a" { default = 0 }', False), ('variable "a" {}', True)],
)
def test_lone_file_with_an_unusual_name_is_taken_only_if_needed(init, code, taken):
    _, found, said = init({"app/main.tf": s3("app") + code, "app/route53.tfvars": "a = 1"})
    assert [bool(each.var_files) for each in found.components] == [taken]
    assert open_questions(said).count("- app/route53.tfvars") == (not taken)


def test_shared_state_says_whose_and_points_to_the_comment(init):
    _, _, said = init({"app/main.tf": s3("app"), "app/dev.tfvars": "", "app/prod.tfvars": ""})
    assert "For `app:dev`: This component has the same backend and workspace as `app:prod`" in said
    assert "A comment in its entry" in said


def test_backend_file_without_its_variables_is_not_planned(init):
    files = {f"app/backend-{name}.conf": SETTINGS.replace("KEY", name) for name in ("development", "prod")}
    _, found, said = init(files | {"app/main.tf": PARTIAL, "app/dev.tfvars": "", "app/prod.tfvars": ""})
    assert [each.name for each in found.components if not each.problem] == ["app:prod"]
    assert "- app:development\n" in open_questions(said)


def test_root_at_the_top_gets_a_name(init):
    files = {f"env/{name}.tfbackend": SETTINGS.replace("KEY", name) for name in STAGES}
    _, found, _ = init(files | {"main.tf": PARTIAL})
    assert ([each.name for each in found.components], problems(found)) == (["root:dev", "root:prod"], {})


def test_variables_that_units_need_are_named(init):
    needs = 'locals {\n a = "${get_env("STAGE")}.x"\n b = get_env("B", "")\n c = try(get_env("C"), "")\n}\n'
    files = {"root.hcl": root(more=needs), "modules/thing/main.tf": THING}
    _, _, said = init(files | {"live/a/terragrunt.hcl": unit('get_env("TOKEN")')})
    assert "- STAGE, TOKEN\n    Terragrunt units read each" in open_questions(said)


def test_pin_that_is_too_old_is_named(init):
    _, _, said = init({"old/main.tf": s3("old"), "old/.terraform-version": "0.12.31", "new/main.tf": s3("new")})
    assert "- old\n    The repository asks for Terraform 0.12.31" in open_questions(said)
