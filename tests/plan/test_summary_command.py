import codecs
import json
import subprocess
import sys
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ghapp.model.errors import PlanpostError
from ghapp.plan import document as documents
from ghapp.plan.names import component_names
from tests.plan.plans import CORPUS, Root, change, changes_of, document, summary

PLAN = (CORPUS / "awkward-keys/plan.json").read_bytes()


def names(result):
    return [component["name"] for component in json.loads(result.stdout)["components"]]


def nested(depth):
    return b"[" * depth + b"]" * depth


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (PLAN[:2000], "is truncated"),
        ((CORPUS / "drift/events.jsonl").read_bytes(), "event stream of `plan -json`"),
        (PLAN.replace(b'"1.2"', b'"2.0"', 1), "format version 2.0"),
        (b"Terraform will perform the following actions:", "is not JSON"),
        (b"[command]/opt/terraform-bin show -json plan\n" + PLAN, "terraform_wrapper: false"),
        (b'{"name": "package"}', "JSON but not a plan"),
        (b"[1, 2]", "JSON but not a plan"),
        (PLAN + b"::debug::exitcode: 0", "trailing characters"),
        (PLAN.replace(b'"actions":["create"]', b'"actions":3'), "not a valid plan"),
        (PLAN.replace("ö".encode(), b"\xf6"), "not UTF-8"),
        (PLAN.replace(b'"triggers_replace":null', b'"triggers_replace":' + nested(120)), "100 levels deep"),
        (PLAN.replace(b'"triggers_replace":null', b'"triggers_replace":' + nested(100_000)), "100 levels deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_sentence(data, cause):
    result = summary("-", input=data)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_the_engines_other_files_are_recognised(engine, tmp_path):
    root = Root(engine, tmp_path, 'resource "terraform_data" "x" {}')
    root.run("plan", "-out=saved")
    root.apply("saved")
    (tmp_path / "shown.json").write_bytes(root.run("show", "-json").stdout)
    for file, cause in {"saved": "binary plan", "terraform.tfstate": "is a state", "shown.json": "is a state"}.items():
        result = summary(tmp_path / file)
        assert result.exit_code == 1
        assert cause in result.stderr
        assert "show -json PLANFILE" in result.stderr


def test_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "plan.json").open("wb") as file:
        file.truncate(documents.MAX_BYTES + 1)
    assert "larger than 1 GiB" in summary(tmp_path / "plan.json").stderr


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + PLAN,
        (PLAN.decode().strip() + "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + PLAN.decode().encode("utf-16-be"),
        json.dumps(json.loads(PLAN), indent=2, sort_keys=True).replace("\n", "\r\n").encode(),
    ],
    ids=["bom", "powershell", "big-endian", "reformatted"],
)
def test_saved_files_read_like_clean_ones(data):
    assert summary("-", "--format", "json", input=data).stdout == summary("-", "--format", "json", input=PLAN).stdout


@given(
    st.integers(0, len(PLAN)), st.integers(0, 40), st.sampled_from([b"", b"null", b'"', b"[]", b"{}", b"7", b"\xff"])
)
def test_damaged_plan_is_read_or_refused(start, length, filler):
    try:
        changes = changes_of(documents.load(PLAN[:start] + filler + PLAN[start + length :], "plan.json"))
    except PlanpostError as error:
        assert "\n" not in str(error)
    else:
        assert len(changes.resources) <= 11


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["plan.json"], ["infra"]),
        (["plans/dev.json", "plans/prod.tfplan.json"], ["dev", "prod"]),
        (["live/dev/tfplan.json", "live/prod/plan.out.json"], ["live/dev", "live/prod"]),
        (["live/db/.terragrunt-cache/a1/b2/modules/db/tfplan.json"], ["live/db"]),
        (["/srv/infra/live/db/plan.json"], ["live/db"]),
        (["/tmp/out/eu/db/tfplan.json", "/tmp/out/us/db/tfplan.json"], ["eu/db", "us/db"]),
        (["../out/db/plan.json"], ["db"]),
        (["db/plan.json", "db/tfplan.json"], ["db/plan.json", "db/tfplan.json"]),
    ],
)
def test_components_are_named_after_their_files(files, expected):
    assert component_names([PurePath(file) for file in files], PurePath("/srv/infra")) == expected


def test_several_plans_by_glob_directory_or_stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for unit in ("out/eu/db", "out/eu/app"):
        (tmp_path / unit).mkdir(parents=True)
        (tmp_path / unit / "tfplan.json").write_bytes(PLAN)
    assert names(summary("out", "--format", "json")) == ["eu/app", "eu/db"]
    assert names(summary("**/*.json", "out/eu/db/tfplan.json", "--format", "json")) == ["out/eu/app", "out/eu/db"]
    assert len(names(summary("-", "--format", "json", input=PLAN.strip() + b"\n" + PLAN))) == 2
    assert "No file matches *.plan" in summary("*.plan").stderr
    assert "missing.json does not exist" in summary("missing.json").stderr


def test_code_is_found_for_each_plan_and_only_tracked_variables_are_committed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deletes = [change(f'module.db.terraform_data.x["{key}"]', "delete", {}) for key in ("alpha", "swordfish")]
    files = {
        "live/app/main.tf": 'module "db" { source = "../../modules/db" }',
        "live/app/prod.tfvars": 'keys = ["alpha"]',
        "live/app/ci.auto.tfvars": 'extra = "swordfish"',
        "live/app/plan.json": json.dumps(document(*deletes, variables={"keys": ["alpha"], "extra": "swordfish"})),
        "modules/db/main.tf": 'resource "terraform_data" "x" {\n  lifecycle {\n    prevent_destroy = true\n  }\n}\n',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert "modules/db/main.tf:3" in summary("live/app/plan.json", "--config", "live/app").stdout
    subprocess.run("git init -q && git add modules live/app/main.tf live/app/prod.tfvars", shell=True, check=True)
    output = summary("live/*/plan.json", "--config", ".").stdout
    assert "modules/db/main.tf:3" in output
    assert 'x["alpha"]' in output
    assert "swordfish" not in output
    assert "holds a .tf file" in summary("live/app/plan.json", "--config", "modules").stderr


def test_protect_option_names_its_pattern():
    output = summary(CORPUS / "nested-modules/plan.json", "--protect", "terraform_data.node").stdout
    assert "3 protected resources" in output
    assert "matches the pattern terraform_data.node" in output


def test_summary_imports_no_heavy_library():
    script = "import sys; from ghapp.cli import main; main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    arguments = [sys.executable, "-c", script, "summary", CORPUS / "drift/plan.json", "--format", "markdown"]
    modules = set(subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split())
    assert "msgspec" in modules
    assert not modules & {"flask", "github", "dbos", "sqlalchemy", "requests", "rich", "tree_sitter", "yaml"}
