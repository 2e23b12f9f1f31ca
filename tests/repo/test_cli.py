import json

import pytest
from click.testing import CliRunner

from ghapp.cli import main
from tests.repo.trees import THING, call, reads, s3
from tests.support.repos import Repo, write

FILES = {
    ".gitignore": "*.auto.tfvars\n",
    "live/net/main.tf": s3("net"),
    "live/app/main.tf": s3("app") + reads("net") + call("m", "../../modules/m"),
    "tools/main.tf": s3("tools"),
    "modules/m/main.tf": THING,
    "docs/README.md": "",
}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Repo(tmp_path, FILES)


def run(*args):
    return CliRunner().invoke(main, ["affected", *args], catch_exceptions=False)


def listed(*args):
    result = run("--format", "json", *args)
    assert result.exit_code == 0, result.output
    return {each["name"]: each for each in json.loads(result.stdout)["components"]}


def test_base_counts_every_kind_of_edit_that_could_be_committed(repo):
    repo.write({"tools/secret.auto.tfvars": "", "tools/terraform.tfstate": "", "tools/.terraform/m/main.tf": s3("x")})
    assert run("--base", "main").output == "No component is affected.\n"
    repo.write({"modules/m/main.tf": "", "staged/main.tf": s3("staged"), "tools/main.tf": None})
    repo.git("add", "staged")
    repo.write({"live/net/untracked.tf": ""})
    assert {name: (each["deleted"], each["reasons"]) for name, each in listed("--base", "main").items()} == {
        "live/net": (False, ["live/net/untracked.tf was added"]),
        "live/app": (False, ["modules/m/main.tf changed"]),
        "staged": (False, ["it is new"]),
        "tools": (True, ["its root was deleted"]),
    }
    assert listed("--base", "main", "tools")["tools"]["deleted"]


def test_a_branch_behind_its_base_shows_only_its_own_work(repo):
    repo.commit({"later/main.tf": s3("later"), "tools/more.tf": ""})
    repo.switch("topic", "main~")
    repo.commit({"live/app/more.tf": ""})
    assert list(listed("--base", "main")) == ["live/app"]


def test_line_endings_that_git_converts_are_no_change(repo):
    repo.git("config", "core.autocrlf", "true")
    repo.write({"tools": None})
    repo.git("restore", "tools")
    assert b"\r\n" in (repo.root / "tools/main.tf").read_bytes()
    assert listed("--base", "main") == {}


@pytest.mark.parametrize(
    ("directory", "args", "expected"),
    [
        (".", [], ["live/net", "live/app", "tools"]),
        ("live", [], ["live/net", "live/app"]),
        ("modules", [], ["live/app"]),
        ("tools", ["--all"], ["live/net", "live/app", "tools"]),
        ("tools", ["live/app", "."], ["live/app", "tools"]),
        ("live", ["./app/", "net"], ["live/net", "live/app"]),
    ],
)
def test_selection(repo, monkeypatch, directory, args, expected):
    monkeypatch.chdir(directory)
    assert list(listed(*args)) == expected


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "No root module was found in or below"),
        (["live/ap"], "The nearest name is live/app"),
        (["--base", "nowhere"], "Git knows no commit 'nowhere'"),
        (["--base=--all"], "Git knows no commit '--all'"),
        (["tools", "--all"], "not both"),
    ],
)
def test_mistakes(repo, monkeypatch, args, message):
    monkeypatch.chdir("docs")
    result = run(*args)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_outside_git(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, FILES | {"planpost.yml": ""}) / "live")
    assert list(listed()) == ["live/net", "live/app"]
    assert "--base needs a Git repository" in run("--base", "main").stderr


def test_formats(repo):
    repo.write({"live/net/`@team <b>\x1b[2J.tf": ""})
    assert (
        run("--base", "main").stdout == "live/net\n  live/net/`@team <b>\\x1b[2J.tf was added\n  downstream: live/app\n"
    )
    markdown = run("--base", "main", "--format", "markdown").stdout
    assert markdown.startswith("**1 component affected**\n\n- `live/net`\n  - ``")
    page = run("--base", "main", "--format", "html").stdout
    assert "<code>live/net</code>" in page
    assert "<b>" not in page


def test_markdown_fits_a_comment(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {f"{'é' * 100}{number}/main.tf": "" for number in range(300)}))
    markdown = run("--format", "markdown").stdout
    assert len(markdown.encode()) <= 65_536
    assert "more did not fit" in markdown


def test_a_component_that_cannot_be_planned_is_an_error(repo):
    repo.write({"planpost.yml": "components: [{path: 'live/*', depends_on: ['live/*']}]"})
    result = run("--base", "main")
    assert result.exit_code == 1
    assert "in a cycle" in result.stderr
