import json
from pathlib import Path

import jsonschema
import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ghapp.model.errors import PlanpostError
from ghapp.model.globs import path_matches
from ghapp.model.settings import Apply, Config
from ghapp.repo import config

SCHEMA = Path(__file__).parents[2] / "docs/planpost.schema.json"
FULL = """\
engine: opentofu
ignore: ["sandbox/**"]
limits: {delete: 20}
x-shared: &shared
  var_files: [prod.tfvars]
  destroy: false
apply:
  approvals: 2
components:
  - <<: *shared
    path: live/cluster
    name: cluster-prod
    destroy: true
    wait: [{resource: deploy/web, field: .status.readyReplicas, equals: 3}]
"""


def parse(text):
    return config.parse(text.encode())


def test_reads_anchors_and_merges():
    parsed = parse(FULL)
    (entry,) = parsed.components
    assert (parsed.engine, parsed.limits.delete, parsed.apply.approvals) == ("opentofu", 20, 2)
    assert (entry.var_files, entry.destroy, entry.wait[0].equals) == (("prod.tfvars",), True, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files_read_the_same(encoding):
    assert config.parse(FULL.replace("\n", "\r\n").encode(encoding)) == parse(FULL)


def test_text_is_kept_as_typed():
    parsed = parse("version: 1.10\nenv: {A: 007, B: true}\ncomponents: [{path: ./2024/, workspaces: [no, 01]}]")
    assert (parsed.version, parsed.env) == ("1.10", {"A": "007", "B": "true"})
    assert (parsed.components[0].path, parsed.components[0].workspaces) == ("2024", ("no", "01"))


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "ignore:\ncomponents:\n", "apply: null"])
def test_nothing_said_is_the_default(text):
    assert parse(text) == Config()


@pytest.mark.parametrize("text", ["apply:\n", "apply: {}", "apply:\n  # approvals: 0\n"])
def test_a_bare_apply_key_turns_applying_on_with_its_defaults(text):
    assert parse(text).apply == Apply()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "components:\n- path: a\n  var_file: [x]",
            "line 3: components[0].var_file: unknown key. The nearest valid key is var_files;",
        ),
        ("apply: {aprovals: 1}", "apply.aprovals: unknown key. The nearest valid key is approvals;"),
        ("protect: [a]\nprotect: []", "line 2: protect: this key is also on line 1"),
        ("engine: tofu", "engine: expected opentofu or terraform, found 'tofu'"),
        ("apply: {approvals: -1}", "apply.approvals: expected a whole number, 0 or more"),
        ("parallelism: 257", "parallelism: expected a whole number from 1 to 256"),
        ("apply: false", "apply: expected keys and values"),
        ("apply: {on_merge: sometimes}", "apply.on_merge: expected true or false"),
        ("timeout: 10", "timeout: expected a value such as 90s"),
        ("version: --help", "version: expected a value such as 1.9.8"),
        ("ignore: a/**", "ignore: expected a list"),
        ("ignore: [**/a]", "starts with * or ! needs quotes"),
        ("apply:\n\tapprovals: 1", "line 2: this is not valid YAML: it has a tab"),
        ("engine: terraform\n---\nignore: []", "line 3: a second YAML document"),
        ("- a", "expected keys and values, found a list"),
        ("components: [{name: a}]", "components[0]: the key path is required"),
        ("components: [{path: a, name: -x}]", "components[0].name: expected"),
        ("components: [{path: 'a/*', name: x}]", "cannot share a name"),
        ("components: [{path: ../other}]", "components[0].path: '../other' leads outside the repository"),
        ("components: [{path: /etc}]", "leads outside the repository"),
        ("components: [{path: a, inputs: [a/../../x]}]", "components[0].inputs: 'a/../../x' leads outside"),
        ("components: [{path: 'live\\db'}]", "has a backslash"),
        ("ignore: ['{a,b}/**']", "A glob has only"),
        ("components: [{path: a, wait: [{resource: x}]}]", "components[0].wait[0]: give exactly one"),
        ("hooks: {before_plan: [{run: []}]}", "hooks.before_plan[0].run: the list is empty"),
        ("env: {'A=B': c}", "cannot be set as an environment variable"),
        ("env: &a {<<: *a}", "an alias refers to itself"),
        pytest.param("ignore: " + "[" * 700, "nested more than", id="deep"),
        pytest.param("#" * (2 << 20), "larger than 1 MiB", id="large"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(PlanpostError) as raised:
        parse(text)
    assert message in str(raised.value)


def test_aliases_cannot_multiply_without_bound():
    levels = [f"x-{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}" for n in range(1, 12)]
    with pytest.raises(PlanpostError, match="once its aliases are expanded"):
        parse("\n".join(["x-0: &a0 {A: b}", *levels, "env: *a11"]))


def test_misnamed_file_does_not_silently_drop_the_guards(look):
    with pytest.raises(PlanpostError, match=r"Rename it to planpost\.yml"):
        look({"planpost.yaml": "protect: ['*']"})


def test_published_schema_is_current_and_agrees_with_the_loader():
    published = json.loads(SCHEMA.read_text())
    assert published == json.loads(json.dumps(config.schema())), (
        "python -m ghapp.repo.config > docs/planpost.schema.json"
    )
    jsonschema.validate(yaml.safe_load(FULL), published)
    jsonschema.validate(json.loads(msgspec.json.encode(parse(FULL))), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"components": [{"path": "a", "var_file": []}]}, published)


@settings(max_examples=150)
@given(st.integers(0, len(FULL)), st.integers(0, 12), st.text(" \n\t:-[]{}&*!|>'\"#?<,a0\0\\", max_size=5))
def test_any_edit_gives_a_config_or_a_clear_error(position, length, text):
    try:
        assert isinstance(parse(FULL[:position] + text + FULL[position + length :]), Config)
    except PlanpostError as error:
        assert str(error).startswith("planpost.yml")


def reference_match(pattern, path):
    from fnmatch import fnmatchcase

    if not pattern:
        return not path
    if pattern[0] == "**":
        return any(reference_match(pattern[1:], path[start:]) for start in range(len(path) + 1))
    return bool(path) and fnmatchcase(path[0], pattern[0]) and reference_match(pattern[1:], path[1:])


@settings(max_examples=300)
@given(
    st.lists(st.just("**") | st.text("ab*?", min_size=1, max_size=4), max_size=5),
    st.lists(st.text("ab", min_size=1, max_size=3), max_size=5),
)
def test_globs_agree_with_a_plain_matcher(pattern, path):
    assert path_matches("/".join(pattern), "/".join(path)) == reference_match(pattern, path)


def test_globs_do_not_backtrack():
    assert not path_matches("*a" * 40 + "b", "a" * 200)
    assert not path_matches("**/a/" * 40 + "b", "a/" * 200)
