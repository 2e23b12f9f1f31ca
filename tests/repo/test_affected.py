import shutil

import pytest

from ghapp.model.settings import Config
from ghapp.repo.discovery.affected import protections
from ghapp.repo.discovery.survey import survey
from ghapp.repo.git.repository import Git
from ghapp.repo.hcl import facts as hcl
from tests.repo.trees import THING, call, names, protected, reads, s3
from tests.support.repos import Link, Repo

STACK = {
    "a/main.tf": s3("a") + call("m", "../modules/outer"),
    "a/extra.tf": THING,
    "b/main.tf": s3("b") + call("m", "../modules/inner") + reads("a"),
    "c/main.tf": s3("c") + 'locals { on = fileexists("flag") }\n',
    "modules/outer/main.tf": call("m", "../inner"),
    "modules/inner/main.tf": THING,
}
MOVED = {"c": None, "d/main.tf": STACK["c/main.tf"]}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"README.md": "", "a/README.md": "", "modules/inner/examples/x/main.tf": ""}, {}),
        ({"modules/inner/main.tf": ""}, dict.fromkeys("ab", ("modules/inner/main.tf changed",))),
        ({"modules/outer/new.tf": ""}, {"a": ("modules/outer/new.tf was added",)}),
        ({"a/extra.tf": None, "c/extra.tf": THING}, {"a": ("a/extra.tf was deleted",), "c": ("c/extra.tf was added",)}),
        ({"c/flag": ""}, {"c": ("c/flag was added",)}),
        ({"c/m.tf": call("m", "../modules/inner")}, {"c": ("c/m.tf was added", "it now reads modules/inner/main.tf")}),
        ({"new/main.tf": s3("new")}, {"new": ("it is new",)}),
        ({"c": None}, {"c": ("its root was deleted",)}),
        (MOVED, {"d": ("it moved from c",)}),
        ({"c/main.tf": s3("other")}, {"c": ("its backend or workspace changed", "c/main.tf changed")}),
        ({"c/.opentofu-version": "1.9.0"}, {"c": ("its engine or the engine's version changed",)}),
        ({"planpost.yml": "components: [{path: c, destroy: false}]"}, {"c": ("its settings in planpost.yml changed",)}),
        ({"planpost.yml": "ignore: [c]\napply: {}"}, {}),
        ({"planpost.yml": "components: [{path: c, enabled: false}]"}, {}),
    ],
)
def test_who_is_affected_and_why(change, edits, expected):
    assert {name: each.reasons for name, each in change(STACK, edits).items()} == expected


def test_a_deleted_root_is_described_as_the_base_has_it(change):
    entry = {"planpost.yml": "components: [{path: c, name: see, workspaces: [prod]}]"}
    (gone,) = change(STACK | entry, {"c": None}).values()
    assert (gone.deleted, gone.component.name, gone.component.workspace, gone.component.problem) == (
        True,
        "see",
        "prod",
        None,
    )


def test_a_move_keeps_its_past_and_a_move_of_local_state_does_not(change):
    assert change(STACK, MOVED)["d"].before.path == "c"
    local = change({"c/main.tf": THING}, {"c": None, "d/main.tf": THING})
    assert {name: each.deleted for name, each in local.items()} == {"d": False, "c": True}


def test_adding_and_removing_a_workspace_leaves_the_others_alone(change):
    files = {"a/main.tf": s3("a"), "planpost.yml": "components: [{path: a, workspaces: [dev, prod]}]"}
    found = change(files, {"planpost.yml": "components: [{path: a, workspaces: [prod, qa]}]"})
    assert {name: each.deleted for name, each in found.items()} == {"a:qa": False, "a:dev": True}


def test_removing_a_copy_never_destroys_the_shared_state(change):
    found = change({"a/main.tf": s3("a"), "copy/main.tf": s3("a")}, {"copy": None})
    assert [(name, each.deleted, each.component.problem) for name, each in found.items()] == [("a", False, None)]


def test_configuring_the_workspaces_that_a_root_needed_deletes_nothing(change):
    files = {"a/main.tf": s3("a") + "locals { a = terraform.workspace }"}
    found = change(files, {"planpost.yml": "components: [{path: a, workspaces: [dev, prod]}]"})
    assert list(found) == ["a:dev", "a:prod"]


def test_a_module_does_not_become_a_root_by_losing_or_gaining_a_caller(change):
    files, calling = {"a/main.tf": THING, "lib/main.tf": THING}, {"a/m.tf": call("m", "../lib")}
    assert list(change(files | calling, {"a/m.tf": None})) == ["a"]
    assert list(change(files, calling)) == ["a"]


def test_moving_a_disabled_root_does_not_enable_it(change):
    found = change(STACK | {"planpost.yml": "components: [{path: c, enabled: false}]"}, MOVED)
    assert found["d"].component.problem.code == "repo.shared_state"


def test_pointing_a_link_elsewhere_affects_its_root(change):
    files = {"a/main.tf": "", "a/terraform.tfvars": Link("../one"), "one": "", "two": ""}
    assert change(files, {"a/terraform.tfvars": Link("../two")})["a"].reasons[0] == "a/terraform.tfvars changed"


def test_protection_outlives_its_block(change):
    found = change({"a/main.tf": protected("gone") + protected("kept")}, {"a/main.tf": protected("kept")})["a"]
    assert [(each.address, each.line, each.in_force) for each in protections(found.component, found.before)] == [
        ("terraform_data.kept", 3, True),
        ("terraform_data.gone", 3, False),
    ]


def test_each_file_is_parsed_once_across_trees(tmp_path, monkeypatch):
    repo = Repo(tmp_path, {path: f"# {tmp_path} {path}\n{text}" for path, text in STACK.items()})
    repo.commit({"c/main.tf": f"# {tmp_path}\n"})
    parsed, parse = [], hcl.parse_hcl
    monkeypatch.setattr(hcl, "parse_hcl", lambda data: parsed.append(data) or parse(data))
    for revision in ("HEAD~", "HEAD", "HEAD"):
        survey(Git(repo.root).tree(revision))
    assert len(parsed) == len(STACK) + 1


def test_a_remembered_survey_heeds_the_trusted_config_and_the_present_clone(tmp_path):
    first, second = (Repo(tmp_path / name, STACK) for name in "12")
    survey(Git(first.root).tree("HEAD"))
    shutil.rmtree(first.root)
    tree = Git(second.root).tree("HEAD")
    assert survey(tree).tree.read("a/extra.tf") == THING.encode()
    assert names(survey(tree, Config(ignore=("a", "b"))).components) == ["c"]
