import pytest

from ghapp.repo.discovery.upgrades import upgrades


def calling(source, version=None):
    pin = f'  version = "{version}"\n' if version else ""
    return {"a/main.tf": f'terraform {{\n  backend "s3" {{}}\n}}\nmodule "m" {{\n  source = "{source}"\n{pin}}}\n'}


LOCK = {"a/.terraform.lock.hcl": 'provider "registry.terraform.io/hashicorp/aws" {\n  version = "6.1.0"\n}\n'}


@pytest.mark.parametrize(
    ("before", "after", "told"),
    [
        (calling("a/b/aws", "~>3.5"), calling("a/b/aws", "~> 3.5"), []),
        (calling("a/b/aws", "1.0"), calling("other/b/aws", "1.0"), [("a/b/aws 1.0", "other/b/aws 1.0")]),
        (calling("git::https://h/m?ref=vpc%2Fv1"), calling("git::https://h/m?ref=vpc%2Fv2"), [("vpc/v1", "vpc/v2")]),
        (calling("https://u:p?w@h/m-1.zip"), calling("https://u:pw@h/m-2.zip?sig=s"), [("", "h/m-2.zip")]),
        (calling("a/b/aws") | LOCK, calling("a/b/aws"), [("6.1.0", None)]),
    ],
)
def test_edited_versions_and_sources(look, before, after, told):
    old, new = look(before), look(after)
    assert [
        (each.before, each.after)
        for each in upgrades(old.components[0], old.tree, new.components[0], new.tree)
        if each.kind != "engine"
    ] == told
