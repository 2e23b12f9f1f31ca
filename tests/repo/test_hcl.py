import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.syntax import OTHER, Form
from ghapp.repo.hcl.values import Scope
from tests.repo.trees import call, protected, reads, s3
from tests.support.repos import write

SOURCE = (
    s3("app")
    + call("db", "../db")
    + protected("kept")
    + reads("net")
    + """\
# resource "commented" "out" { lifecycle { prevent_destroy = true } }
terraform {
  required_version = ">= 1.5"
  required_providers {
    aws    = { source = "hashicorp/aws", configuration_aliases = [aws.other] }
    random = "~> 3.0"
  }
}
ephemeral "random_password" "p" {}
check "up" {
  data "http" "h" {}
}
locals {
  text = <<-EOT
    module "quoted" { source = "./no" } in terraform.workspace
    ${file("notes.txt")}
  EOT
}
"""
)


def facts(text, name="main.tf"):
    return hcl.parser_for(name)(text if isinstance(text, bytes) else text.encode())


def test_facts_of_a_file():
    found = facts(SOURCE)
    assert found.resource_types == {"terraform_data"}
    assert found.types == {"terraform_data", "random_password", "terraform_remote_state", "http"}
    assert found.required_providers == {"aws": ("hashicorp/aws", None), "random": (None, "~> 3.0")}
    assert found.calls == {"db": {"source": "../db"}}
    assert found.backend == ("s3", {"bucket": "states", "key": "app"})
    assert found.prevent_destroy == {"terraform_data.kept": ("true", 13, "")}
    assert [each.parts for each in found.file_calls] == [("notes.txt",)]
    assert not found.uses_workspace


def test_bom_and_crlf_change_nothing():
    clean, saved = facts(SOURCE), facts(SOURCE.replace("\n", "\r\n").encode("utf-8-sig"))
    for field in ("calls", "backend", "prevent_destroy", "file_calls", "state_readers", "required_versions"):
        assert getattr(saved, field) == getattr(clean, field)


@pytest.mark.parametrize(
    "broken", ['resource "a" "b" {\n', 'locals {\n  a = "open\n}\n', "}}} = [\n", "locals {\n a = <<X\n"]
)
def test_a_syntax_error_costs_only_its_block(broken):
    found = facts(s3("app") + broken + call("db", "../db") + protected("kept"))
    assert found.backend.arguments["key"] == "app"
    assert found.calls["db"]["source"] == "../db"
    assert found.prevent_destroy["terraform_data.kept"].line == 13 + broken.count("\n")


@pytest.mark.parametrize("value", ["1e9", "{ for = 1 }", '"open'])
def test_what_the_grammar_rejects_hides_nothing_beside_it(value):
    found = facts(protected("db").replace("\n", f'\n  a = {value}\n  b = [2E-3, file("1e9")]\n', 1))
    assert found.prevent_destroy["terraform_data.db"].line == 5
    assert [each.parts for each in found.file_calls] == [("1e9",)]


def test_a_value_that_the_grammar_lacks_still_reads_its_files():
    found = facts('locals {\n a = [file("one"), core :: concat([[file("two")]]...)]\n}\n')
    assert [each.parts for each in found.file_calls] == [("one",), (Form(OTHER),)]


def test_an_unclosed_call_is_still_a_call():
    assert facts('module "db" {\n  source = "../db"\n').calls["db"]["source"] == "../db"


def test_json_syntax():
    document = {
        "//": "comment",
        "terraform": [{"backend": {"s3": {"key": "app"}}}],
        "module": {"db": [{"source": "../db", "text": '${file("a b.txt")}'}]},
        "resource": {"terraform_data": {"a": {}, "kept": {"lifecycle": {"prevent_destroy": True}}}},
    }
    text = json.dumps(document, indent=1)
    found = facts(text.encode("utf-8-sig"), "main.tf.json")
    assert (found.backend, found.calls["db"]["source"]) == (("s3", {"key": "app"}), "../db")
    assert "prevent_destroy" in text.splitlines()[found.prevent_destroy["terraform_data.kept"].line - 1]
    assert [each.parts for each in found.file_calls] == [("a b.txt",)]


def test_json_tells_the_backend_argument_from_the_backend_block():
    found = facts('{"data": {"terraform_remote_state": {"up": {"backend": "s3"}}}}', "main.tf.json")
    assert found.state_readers == {("terraform_remote_state", "up"): {"backend": "s3"}}


def test_each_engine_reads_its_own_files(tmp_path):
    write(tmp_path, {name: call(name[-3:], "./x") for name in ("a.tf", "a.tofu", ".hidden.tf", "sub/b.tf", "a.tf~")})
    assert set(hcl.module_facts(tmp_path, "terraform").calls) == {".tf"}
    assert set(hcl.module_facts(tmp_path, "opentofu").calls) == {"ofu"}
    assert set(hcl.module_facts(tmp_path, None).calls) == {".tf", "ofu"}


def test_overrides_merge_argument_by_argument(tmp_path):
    files = {"z.tf": s3("app") + call("db", "../db", "size = 1"), "a_override.tf": s3("other") + call("db", "../new")}
    found = hcl.module_facts(write(tmp_path, files), None)
    assert (found.calls["db"], found.backend.arguments["key"]) == ({"source": "../new", "size": "1"}, "other")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('"a ${local.word} \\"c\\" $${d}"', ['a b "c" ${d}']),
        ('format("%s/%s", path.module, local.map["k"])', ["../../lib/v"]),
        ('join("-", [local.word, var.given, var.open])', ["b-default-\0"]),
        ('var.open ? "x" : "y"', ["x", "y"]),
        ("local.map[var.open]", ["v", "w"]),
        ("basename(abspath(path.root))", ["app"]),
        ('merge(var.open, local.map, { l = "new" }).l', ["new"]),
        ("local.loop", ["\0!"]),
        ("aws_vpc.main[0].id", ["\0"]),
        ("local.map[*].k", ["\0"]),
    ],
)
def test_values(expression, expected):
    found = facts(
        'variable "given" { default = "default" }\nlocals {\n word = "b"\n map = { k = "v", l = "w" }\n'
        f' loop = "${{local.loop}}!"\n it = {expression}\n}}\n'
    )
    assert Scope(facts=found, directory="lib", root="live/app", workspace="w").strings(found.locals["it"]) == expected


def test_doubling_locals_stay_small():
    lines = "".join(
        f' a{n} = var.x ? "${{local.a{n - 1}}}${{local.a{n - 1}}}" : local.a{n - 1}\n' for n in range(1, 200)
    )
    found = facts(f'locals {{\n a0 = "x"\n{lines}}}\n')
    values = Scope(facts=found, directory=".", root=".", workspace="w").strings(found.locals["a199"])
    assert sum(map(len, values)) < 200_000


@settings(max_examples=200)
@given(st.integers(0, len(SOURCE)), st.integers(0, 30), st.text('{}[]()"$%<=.\n\\ a?:,*', max_size=6))
def test_damage_never_costs_an_earlier_block(position, length, text):
    found = facts(protected("first") + SOURCE[:position] + text + SOURCE[position + length :])
    assert found.prevent_destroy["terraform_data.first"].line == 3
