import base64
import json
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ghapp.model.changes import Diagnostic
from ghapp.plan.changes import summarise
from ghapp.plan.comparison.digest import Digester
from ghapp.plan.diagnostics import from_event
from ghapp.plan.redaction.redactor import Redactor
from ghapp.policy.protection import not_allowed, protected
from tests.plan.plans import Root, change, changes_of, diff_of, every_format, plan_of, report_of

CODE = ['resource "terraform_data" "x" { input = "web-server\\nline" } # team']
STATE_CODE = [*CODE, 'data "terraform_remote_state" "up" {}']


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("server/web:8080", True),
        ("line", True),
        ("10.200.100.0/24", True),
        ("", True),
        ("web-hunter2", False),
        ("web123", False),
        ("123456789012", False),
        ("4111-1111-1111-1111", False),
        ("!@#$%^&*", False),
        ("пароль", False),
    ],
)
def test_a_value_is_shown_if_its_words_are_committed(value, shown):
    assert diff_of({}, {"v": value}, CODE) == [f"+ v = {json.dumps(value) if shown else '(hidden)'}"]


def test_lines_and_map_keys_take_the_test_one_by_one():
    assert diff_of({"v": "web\n"}, {"v": "web\n  hunter2\n"}, CODE) == ["  v:", "      web", "+       (hidden)"]
    lines = diff_of({"v": {"swordfish": 1}}, {"v": {"from_port": 1, "x9k2m4": 1}}, STATE_CODE)
    assert lines == ["- v.(hidden) = 1", "+ v.from_port = 1", "+ v.(hidden) = 1"]


SECRETS = st.builds(lambda a, b: f"{a}Zq7xK9wV{b}", *[st.text('ab1 "\\/<&\n[]-é', max_size=5)] * 2)
COPIES = {
    "whole": lambda secret: secret,
    "embedded": lambda secret: f"https://web/?{secret}x",
    "key": lambda secret: {secret: 1},
    "list": lambda secret: [secret, "web"],
    "json": lambda secret: json.dumps({"team": [secret]}),
    "lines": lambda secret: f"team: web\nline: {secret}\n",
    "base64": lambda secret: base64.b64encode(secret.encode()).decode(),
}


@given(SECRETS, st.sampled_from(sorted(COPIES)), st.sampled_from(["marked", "marked-all", "upstream", "variable"]))
def test_no_copy_of_a_secret_reaches_any_output(secret, copy, source):
    value, key = COPIES[copy](secret), json.dumps(secret, ensure_ascii=False)
    changes = [
        change(f"terraform_data.x[{key}]", "create", None, {"input": value}),
        change(
            f"module.m[{key}].terraform_data.x",
            "delete,create",
            {"v": value},
            {"v": "web"},
            type="x",
            forces=[["v", secret]],
        ),
        change(
            "terraform_data.y", "no-op", {}, {}, importing={"id": secret}, previous_address=f"terraform_data.y[{key}]"
        ),
    ]
    if source.startswith("marked"):
        changes.append(change("x.source", "no-op", {"v": secret}, {"v": secret}, sensitive={"v": True}))
    sources = {"upstream": {"upstream": {"o": [secret]}}, "variable": {"variables": {"v": secret}}}.get(source, {})
    plan = plan_of(*changes, **sources)
    redactor = Redactor(plan, CODE, "all" if source == "marked-all" else "committed")
    report = report_of(summarise(plan, redactor, Digester(plan, b"key", "/checkout")))
    logged = redactor.text(f"terraform_data.x[{key}]: Creating... [id={secret}]\nError: bad value {key} or {secret}")
    output = every_format(report) + msgspec.json.encode(report).decode() + logged
    assert "Zq7xK9wV" not in output
    assert COPIES["base64"](secret).rstrip("=") not in output


def keyed(*keys, action="create"):
    return [change(f'x.y["{key}"]', action, {}, {}) for key in keys]


def addresses(plan, committed=None, **options):
    return [row.address for row in summarise(plan, Redactor(plan, committed, **options)).resources]


def test_keys_without_a_doubtful_source_stay_whole():
    plan = plan_of(*keyed("index.html"), *keyed("old.html", action="delete"))
    assert addresses(plan) == addresses(plan, CODE) == ['x.y["old.html"]', 'x.y["index.html"]']
    assert addresses(plan_of(*keyed("index.html"), variables={"token": "hunter2"})) == ['x.y["index.html"]']


@pytest.mark.parametrize("key", ["swordfish", "SWORDFISH", "web-swordfish", "webswordfish1"])
def test_keys_made_from_a_foreign_string_are_hidden(key):
    plan = plan_of(*keyed(key, "web"), upstream={"o": "swordfish,other"})
    assert addresses(plan, CODE) == ["x.y[hidden-1]", 'x.y["web"]']
    assert addresses(plan, CODE, values="all") == ["x.y[hidden-1]", 'x.y["web"]']
    declared = {"data.terraform_remote_state.up": {"o": False}}
    assert addresses(plan, CODE, values="all", sensitivity=declared) == [f'x.y["{key}"]', 'x.y["web"]']


def test_departing_key_is_hidden_after_its_source_has_gone():
    assert addresses(plan_of(*keyed("swordfish", action="delete")), STATE_CODE) == ["x.y[hidden-1]"]
    assert addresses(plan_of(*keyed("swordfish", action="delete"), variables={"keys": []}), CODE) == ["x.y[hidden-1]"]


def test_hidden_addresses_are_distinct_stable_and_can_be_allowed():
    plan = plan_of(*keyed("prod7x", "test7x", action="delete"), upstream={"o": 1})
    redactor = Redactor(plan, CODE, key=b"key")
    changes = summarise(plan, redactor)
    first, second = (row.address for row in changes.resources)
    assert first != second
    assert re.fullmatch(r"x\.y\[hidden-\w{8}\]", first)
    assert addresses(plan_of(*keyed("test7x", action="delete"), upstream={"o": 1}), CODE, key=b"key") == [second]
    assert redactor.text('x.y["prod7x"]: Destroying...') == f"{first}: Destroying..."
    found = protected(changes, (), ['x.y["prod*"]'], redactor.whole)
    assert [each.address for each in found] == [first]
    assert not_allowed(found, [first]) == not_allowed(found, ['x.y["prod7x"]']) == ()
    assert not_allowed(found, [second, 'x.y["test7x"]', "x.y", ""]) == found
    assert found[0].fingerprint not in every_format(report_of(changes, protected=found))


def test_rotated_secrets_from_both_sources_stay_out_of_real_plans(engine, tmp_path, monkeypatch):
    upstream = Root(engine, tmp_path / "up", 'variable "v" {}\noutput "o" {\n value = var.v\n sensitive = true\n}')
    root = Root(
        engine,
        tmp_path / "app",
        """
        variable "v" {}
        data "terraform_remote_state" "up" {
          backend = "local"
          config  = { path = "../up/terraform.tfstate" }
        }
        locals { keys = ["public", "user-${var.v}", upper(data.terraform_remote_state.up.outputs.o)] }
        resource "terraform_data" "x" {
          for_each = toset(local.keys)
          input    = { (each.key) = data.terraform_remote_state.up.outputs.o }
        }
        """,
    )
    upstream.apply("-var=v=canaryone")
    monkeypatch.setenv("TF_VAR_v", "canarytwo")
    root.apply()
    upstream.apply("-var=v=canarythree")
    monkeypatch.setenv("TF_VAR_v", "canaryfour")
    plan = root.plan()
    for committed in (None, [root.code]):
        changes = changes_of(plan, committed)
        assert len({row.address for row in changes.resources}) == 5
        assert "canary" not in every_format(report_of(changes)).lower()
    assert 'terraform_data.x["public"]' in {row.address for row in changes.resources}
    log = root.run("plan", "-no-color").stdout.decode()
    assert "canarythree" in log
    assert "canary" not in Redactor(plan, [root.code]).text(log).lower()


@pytest.mark.parametrize(
    "message",
    [
        'An argument named "inptu" is not expected here. Did you mean "input"?',
        "creating EC2 Instance: StatusCode: 403, RequestID: 7a62c49f-347e-4fc4-9331-6e8eEXAMPLE, sg-0123456789abcdef0",
        'Deployment.apps "shop" is invalid: spec.template.spec.containers[0].image: Required value',
        'expected mode to be one of ["fast"], got InvalidParameterCombinationException',
    ],
)
def test_errors_stay_readable(message):
    plan = plan_of(upstream={"note": "the name is not here", "password": "hunter2"}, variables={"env": "web"})
    assert Redactor(plan, STATE_CODE, variables={"env": "web"}).text(message) == message


def test_errors_lose_their_secrets():
    redactor = Redactor(plan_of(upstream={"o": "swordfish"}), CODE, secrets=["abc/def"], variables={"v": "hunter2"})
    (found,) = redactor.diagnostics(
        [
            Diagnostic(
                summary="swordfish hunter2 abc%2Fdef",
                detail="https://user:pw@host ghp_a1B2c3D4e5F6g7H8i9J0k1",
                address='x.y["k9z"]',
            )
        ]
    )
    assert (found.summary, found.address) == ("(hidden) (hidden) (sensitive)", "x.y[hidden-1]")
    assert found.detail == "https://user:(sensitive)@host (hidden)"


def test_without_a_plan_quotations_may_hold_anything():
    assert Redactor(None, CODE).text('"swordfish" is not "web"') == '"(hidden)" is not "web"'
    assert Redactor(plan_of(), CODE).text('"swordfish" is not "web"') == '"swordfish" is not "web"'


def test_outputs_learnt_after_an_apply_are_scrubbed_line_by_line():
    redactor = Redactor(None, CODE, "all")
    redactor.learn_outputs({"key": {"sensitive": True, "value": "first half\nsecond half"}, "url": {"value": "open"}})
    assert redactor.text("open second half") == "open (sensitive)"


@pytest.mark.parametrize(
    ("filename", "file"),
    [("main.tf", "live/db/main.tf"), ("../../m/a.tf", "m/a.tf"), ("../../../x.tf", None), ("<value for var.x>", None)],
)
def test_diagnostic_files_count_from_the_repository_root(filename, file):
    where = {"filename": filename, "start": {"line": 3}, "end": {"line": 4}}
    found = from_event(
        {"severity": "error", "summary": "Bad", "range": where, "snippet": {"code": "secret"}}, "live/db"
    )
    summary = "Bad, in the value for var.x" if filename.startswith("<") else "Bad"
    assert found == Diagnostic(summary=summary, file=file, line=file and 3, end_line=file and 4)
