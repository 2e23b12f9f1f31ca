import pytest
import yaml
from click.testing import CliRunner

from ghapp.cli import main
from ghapp.repo.discovery.survey import survey
from ghapp.repo.git.tree import WorkingTree
from tests.repo.trees import THING, names, problems, s3
from tests.support.repos import write

ATLANTIS = """\
version: 3
automerge: true
autodiscover:
  ignore_paths: ["sandbox/**"]
projects:
  - &app
    name: app-dev
    dir: ./app/
    workspace: dev
    workflow: by-workspace
    terraform_distribution: opentofu
    terraform_version: v1.10.0
    execution_order_group: 2
    apply_requirements: []
    autoplan:
      enabled: true
      when_modified: ["*.tf", "../charts/**.yaml", "!skip.tf"]
  - <<: *app
    name: app-prod
    workspace: prod
    depends_on: [app-dev]
  - dir: net
    execution_order_group: 1
    branch: /main/
    workflow: on-the-server
workflows:
  by-workspace:
    plan:
      steps:
        - env: {name: AWS_REGION, value: eu-west-1}
        - run: tflint
        - init:
            extra_args: ["-backend-config", "$WORKSPACE.backend", '-backend-config="region=${AWS_REGION}"']
        - run: terraform$ATLANTIS_TERRAFORM_VERSION plan -input=false -var-file=../common.tfvars -out $PLANFILE
        - plan:
            extra_args: ["-var 'size=a b'", -refresh=false, "-var-file=$HOME/x.tfvars"]
    apply:
      steps: [apply]
"""
FILES = {
    "app/main.tf": 'terraform {\n backend "s3" { key = "app" }\n}\nlocals { env = terraform.workspace }',
    "app/dev.backend": 'bucket = "dev"',
    "app/prod.backend": 'bucket = "prod"',
    "app/env/prod.tfvars": "",
    "charts/web/values.yaml": "",
    "common.tfvars": "",
    "net/main.tf": s3("net"),
    "sandbox/x/main.tf": THING,
    "unlisted/main.tf": THING,
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, FILES))

    def invoke(text, *args):
        write(tmp_path, {"atlantis.yaml": text})
        return CliRunner().invoke(main, ["import-atlantis", *args], catch_exceptions=False)

    return invoke


def test_atlantis_config_imports(run, tmp_path):
    result = run(ATLANTIS)
    assert result.exit_code == 0, result.output
    found = survey(WorkingTree(tmp_path))
    assert (names(found.components), problems(found)) == (["net", "app-dev", "app-prod", "unlisted"], {})
    prod = found.named("app-prod")
    assert (prod.path, prod.workspace, prod.engine, prod.versions) == ("app", "prod", "opentofu", ("1.10.0",))
    assert prod.var_files == ("../common.tfvars", "env/prod.tfvars")
    assert prod.backend_config == ("prod.backend", "region=eu-west-1")
    assert prod.depends_on == ("app-dev", "net")
    assert "charts/web/values.yaml" in prod.inputs
    assert found.entries["app-prod"].env == {"AWS_REGION": "eu-west-1", "TF_VAR_size": "a b"}
    assert found.config.apply is None
    assert all(entry.apply.approvals is None for entry in found.config.components)
    lost = (
        "automerge",
        "!skip.tf",
        "tflint",
        "-refresh",
        "$HOME",
        "branch",
        "on-the-server",
        "no engine",
        ": unlisted",
    )
    for each in lost:
        assert each in result.stdout
        assert each in (tmp_path / "planpost.yml").read_text()


def test_an_existing_file_is_kept(run, tmp_path):
    write(tmp_path, {"planpost.yml": "apply: {}"})
    assert "--force" in run(ATLANTIS).stderr
    printed = run(ATLANTIS, "--output", "-").stdout
    assert (tmp_path / "planpost.yml").read_text() == "apply: {}"
    assert run(ATLANTIS.replace("\n", "\r\n").encode("utf-8-sig"), "--force").exit_code == 0
    assert (tmp_path / "planpost.yml").read_text() == printed


def test_unnamed_projects_in_groups(run, tmp_path):
    first = [f"{{dir: app, workspace: w{number}}}" for number in range(7)]
    later = ["{dir: net, execution_order_group: 5}", "{dir: unlisted, name: 'a b', execution_order_group: 5}"]
    run(f"version: 3\nprojects: [{', '.join(later + first)}]")
    found = survey(WorkingTree(tmp_path))
    assert found.named("net").depends_on == found.named("a-b").depends_on == tuple(f"app:w{n}" for n in range(7))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 1", "has version 1"),
        ("repos: [{id: x}]", "is not an Atlantis repository configuration"),
        ("version: 3\nprojects: [{name: a}]", "`dir`"),
        ("version: 3\nprojects: [{dir: ../x}]", "leads outside the repository"),
        ("version: 3\nprojects: [", "not valid YAML"),
    ],
)
def test_bad_input_writes_nothing(run, tmp_path, text, message):
    result = run(text)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not (tmp_path / "planpost.yml").exists()


def imported(run, tmp_path, steps, apply=("apply",)):
    workflow = {"plan": {"steps": steps}, "apply": {"steps": list(apply)}}
    file = {"version": 3, "projects": [{"name": "it", "dir": "app", "workflow": "w"}], "workflows": {"w": workflow}}
    result = run(yaml.safe_dump(file))
    assert result.exit_code == 0, result.output
    return survey(WorkingTree(tmp_path)), result.output


def env(name, value):
    return {"env": {"name": name, "value": value}}


INIT, PLAN = "terraform init -backend-config=prod.backend", "terraform plan -var-file env/prod.tfvars -out $PLANFILE"


@pytest.mark.parametrize(
    "steps",
    [
        [
            env("TF_WORKSPACE", "prod"),
            env("TF_CLI_ARGS_init", "-backend-config=prod.backend"),
            env("TF_CLI_ARGS_plan", "-var-file=env/$TF_WORKSPACE.tfvars"),
            "init",
            "plan",
        ],
        [{"env": {"name": "TF_WORKSPACE", "command": 'echo "prod"'}}, {"run": f"{INIT}; {PLAN}"}],
        [{"run": f"{INIT} && terraform workspace select -or-create prod && {PLAN} 2>&1 | tfmask"}],
        [
            {"run": f"{INIT} >/dev/null"},
            {"run": "tofu workspace select prod || tofu workspace new prod"},
            {"run": PLAN},
        ],
        [{"run": f"set -e\n# don't; ask\nE=prod\nexport TF_WORKSPACE=$E\necho 'a; backend'\n{INIT} # it's\n{PLAN}\n"}],
        [env("ARGS", "-input=false -var-file=env/prod.tfvars"), {"run": f"TF_WORKSPACE=prod {INIT}; tofu plan $ARGS"}],
    ],
)
def test_what_selects_the_state_is_carried_over(run, tmp_path, steps):
    found, said = imported(run, tmp_path, steps)
    it = found.named("it")
    assert (it.workspace, it.backend_config, it.var_files) == ("prod", ("prod.backend",), ("env/prod.tfvars",))
    assert not any(name.startswith("TF_") for name in found.entries["it"].env)
    assert "workflows.w" not in said


@pytest.mark.parametrize(
    ("steps", "apply"),
    [
        ([{"env": {"name": "TF_WORKSPACE", "command": "./which"}}, "init", "plan"], []),
        ([{"env": {"name": "TF_CLI_ARGS_init", "command": "./which"}}, "init", "plan"], []),
        ([{"init": {"extra_args": ["-backend-config=key=$BASE_REPO_NAME"]}}, "plan"], []),
        ([{"run": "terraform init $FROM_SERVER"}, "plan"], []),
        (["init", {"run": f"terraform workspace select $(cat name); {PLAN}"}], []),
        (["init", {"run": "terraform workspace select prod"}, "plan"], []),
        ([{"run": f"if [ -f x ]; then\n{INIT}\nfi"}, "plan"], []),
        ([{"run": "cd prod && terraform init && terraform plan"}], []),
        ([{"run": "cp backends/prod.tf ."}, "init", "plan"], []),
        ([{"run": "./prepare.sh"}, "plan"], []),
        (["init", "plan"], [env("TF_WORKSPACE", "prod"), "apply"]),
    ],
)
def test_project_whose_state_is_not_known_is_switched_off(run, tmp_path, steps, apply):
    found, said = imported(run, tmp_path, steps, apply)
    assert names(found.disabled) == ["it"]
    assert "it: Written with `enabled: false`" in said


def test_only_files_that_override_a_variable_are_named(run, tmp_path):
    files = {"terraform.tfvars": 'role = "a"', "same.auto.tfvars": 'role = "b"', "x.tfvars.json": '{"role": "c"}'}
    write(tmp_path / "app", files | {"unused.tfvars": 'role = "d"', "other.auto.tfvars": "size = 1"})
    _, said = imported(run, tmp_path, ["init", {"plan": {"extra_args": ["-var role=b", "-var-file=x.tfvars.json"]}}])
    assert "- app/terraform.tfvars, app/x.tfvars.json: Sets `role`" in said


@pytest.mark.parametrize("unlisted", [{}, {"other/main.tf": s3("other")}])
def test_repeated_settings_are_written_once(run, tmp_path, unlisted):
    paths = ["a", "b/c", "d/e/f"]
    write(tmp_path, dict.fromkeys(FILES) | {f"{path}/main.tf": s3(path) for path in paths} | unlisted)
    projects = [{"name": f"n{len(path)}", "dir": path, "workflow": "w", "terraform_version": "1.7.0"} for path in paths]
    steps = [env("REGION", "north"), {"init": {"extra_args": ["-backend-config=region=r"]}}, "plan"]
    run(yaml.safe_dump({"version": 3, "projects": projects, "workflows": {"w": {"plan": {"steps": steps}}}}))
    text, found = (tmp_path / "planpost.yml").read_text(), survey(WorkingTree(tmp_path))
    assert (text.count("north"), text.count("1.7.0")) == (1, 1)
    assert {
        each.name: (each.versions, each.backend_config, found.config.env | found.entries[each.name].env)
        for each in found.components
    } == dict.fromkeys(("n1", "n3", "n5"), (("1.7.0",), ("region=r",), {"REGION": "north"})) | (
        {"other": ((), (), {})} if unlisted else {}
    )


def test_terragrunts_engine_is_carried_over(run, tmp_path):
    chosen = {"env": {"name": "TG_TF_PATH", "command": 'echo "tofu${ATLANTIS_TERRAFORM_VERSION}"'}}
    found, _ = imported(run, tmp_path, [chosen, {"run": "terragrunt plan -out $PLANFILE"}])
    assert (found.named("it").engine, found.entries["it"].env) == ("opentofu", {})
