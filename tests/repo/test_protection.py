"""`prevent_destroy` is found however the file is written, and assumed where the file cannot be read."""

import random
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ghapp.repo.hcl import facts as hcl
from tests.repo.generated import Module
from tests.repo.trees import THING, call, protected
from tests.support.repos import write


def protections(files):
    parsed = {name: hcl.parser_for(name)(files[name]) for name in hcl.configuration_files(files, None)}
    return {address for address, setting in hcl.merge(parsed, None).prevent_destroy.items() if setting.value != "false"}


def test_protection_is_read_in_any_valid_file(tmp_path, engine):
    module = Module(random.Random(1), files=60)
    write(tmp_path, module.files)

    def run(*args):
        program = "tofu" if engine == "opentofu" else engine
        return subprocess.run([program, *args, "-json"], cwd=tmp_path, capture_output=True, text=True)

    applied = run("apply", "-auto-approve")
    assert applied.returncode == 0, applied.stdout
    refused = set(re.findall(r"Resource (\S+) has lifecycle", run("plan", "-destroy").stdout))
    assert refused == module.protected
    assert protections(module.files) == refused


@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
def test_generated_files_are_read_as_they_were_meant(source):
    module = Module(source, files=2)
    assert protections(module.files) == module.protected
    assert not any(hcl.parse_hcl(data).damaged for name, data in module.files.items() if name.endswith(".tf"))


def test_an_exponent_does_not_swallow_the_next_block():
    text = b'resource "a" "b" {\n  input = 1e9\n  lifecycle { prevent_destroy = true }\n}\n'
    assert protections({"main.tf": text}) == {"a.b"}


@pytest.mark.parametrize(
    "body",
    [
        '  lifecycle {\n    prevent_destroy = "true\n  }\n',
        "  input = [\n      lifecycle { prevent_destroy = true }\n",
        "}\n  lifecycle { prevent_destroy = true }\n",
        "  input = %s1%s\n  lifecycle { prevent_destroy = true }\n" % ('"${' * 2000, '}"' * 2000),  # noqa: UP031
    ],
    ids=["in the setting", "above it", "closed early", "nested too deeply"],
)
def test_a_setting_that_cannot_be_read_counts_as_on(body):
    assert "a.b" in protections({"main.tf": f'resource "a" "b" {{\n{body}}}\n'.encode()})


def test_damage_away_from_the_settings_protects_nothing_more():
    text = THING + "# prevent_destroy = true\n" + protected("off", "false") + protected("on") + "locals {\n"
    assert protections({"main.tf": text.encode()}) == {"terraform_data.on"}


def test_a_downloaded_module_is_read_past_a_null_byte_or_a_deep_value(tmp_path):
    deep = f"locals {{\n a = {'[' * 2000}{']' * 2000}\n}}\n"
    write(tmp_path, {"a.tf": "# \0\n" + protected("a"), "b.tf": deep + protected("b")})
    found = hcl.module_facts(tmp_path, None).prevent_destroy
    assert {key: each.value for key, each in found.items()} == {"terraform_data.a": "true", "terraform_data.b": "true"}


@pytest.mark.parametrize(("engine", "expected"), [("", 1), ("engine: terraform", 1), ("engine: opentofu", 0)])
def test_a_tofu_file_lifts_protection_only_for_opentofu(look, engine, expected):
    module = {"lib/main.tf": protected("db"), "lib/override.tofu": protected("db", "false")}
    found = look(
        {"planpost.yml": f"{engine}\ncomponents: [{{path: app}}]", "app/main.tf": call("m", "../lib"), **module}
    )
    assert len(found.named("app").protections) == expected
