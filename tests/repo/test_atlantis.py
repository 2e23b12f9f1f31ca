import pytest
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
