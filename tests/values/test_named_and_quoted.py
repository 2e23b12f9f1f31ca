"""Credentials that are known by their names, and values that errors, ids and old keys repeat."""

import json
import time

import pytest

from ghapp.execute.secrets import granted
from ghapp.model.changes import Diagnostic
from ghapp.plan.diagnostics import from_event
from ghapp.plan.redaction.redactor import Redactor
from tests.plan.plans import change, changes_of, every_format, plan_of, report_of


def shown(value, *code):
    plan = plan_of(change("terraform_data.x", "create", None, {"input": value}))
    return every_format(report_of(changes_of(plan, code or [json.dumps(value)], laid_out=None)))


@pytest.mark.parametrize(
    "value",
    [
        "[db]\npassword = marzipan\nuser = visible\n",
        "spring.datasource.password: marzipan\nuser: visible\n",
        "auth:\n  token: marzipan # rotated\n  user: visible\n",
        "auth:\n  password: sweet marzipan\n  user: visible\n",
        "auth:\n  apiKey: |\n    marzipan\n  user: visible\n",
        "mysql --password marzipan\necho visible\n",
        "<password>marzipan</password>\n<user>visible</user>\n",
        ["CREATE USER app WITH PASSWORD 'marzipan'", "visible"],
        {"ssh": "-----BEGIN RSA PRIVATE KEY-----\nmarzipan\nmarzipan\n-----END RSA PRIVATE KEY-----\n", "a": "visible"},
        {"passwords": {"alice": "marzipan"}, "user": "visible"},
        {"secrets": {"stripe": "marzipan"}, "user": "visible"},
        [{"ParameterKey": "DBPassword", "ParameterValue": "marzipan"}, "visible"],
        {"slack_webhook_url": "https://hooks.example.com/marzipan", "user": "visible"},
        {"encryption_key": "marzipan", "user": "visible"},
        {"DB_PASSWORD_PROD": "marzipan", "user": "visible"},
        ["--token", "marzipan", "--user", "visible"],
        ["Server=db;Pwd=marzipan", "visible"],
        ["app:marzipan@tcp(db:3306)/shop", "visible"],
        "curl -s -u admin:marzipan localhost\necho visible\n",
        "kubectl create secret generic a --from-literal=password=marzipan\necho visible\n",
        {"github": "ghp_" + "marzipan" * 4, "user": "visible"},
        {"notify": "https://hooks.slack.com/services/T0/B0/" + "marzipan" * 3, "user": "visible"},
    ],
)
def test_a_committed_credential_is_hidden_in_any_syntax(value):
    text = shown(value)
    assert "marzipan" not in text
    assert "visible" in text


@pytest.mark.parametrize(
    "value",
    [
        "token = fetch(url)\nprint(1)\n",
        "docker login --password-stdin registry\nvault --token $VAULT_TOKEN\n",
        "auth:\n  password:\n    name: database\n",
        "TOKEN=`curl localhost`\napi_token=$1\ntoken=$api_token\n",
        "db:\n  password: !Ref Password\n  createSecret: yes\n",
        {"DB_PASSWORD": "@Microsoft.KeyVault(VaultName=shop)", "access_token": "minutes"},
        {"secrets": ["registry"], "encryption_key": "alias/backups", "secret": {"secretName": "certificate"}},
    ],
)
def test_where_a_credential_is_kept_is_shown(value):
    assert "(sensitive" not in shown(value)


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        ('Invalid value for "inputMap" parameter: the given object has no attribute "marzipan".', '"inputMap"'),
        ("invalid CIDR expression: invalid CIDR address: marzipan.", "invalid CIDR address"),
        ("invalid regexp pattern: missing closing ) in marzipan(.", "missing closing"),
        ('"policy_arn" (marzipan) is an invalid ARN: arn: invalid prefix', "is an invalid ARN"),
        ('(marzipan) must satisfy the format of "hh24:mi-hh24:mi"', '"hh24:mi-hh24:mi"'),
    ],
)
def test_an_early_error_loses_the_value_that_it_repeats(error, kept):
    (found,) = Redactor(None, ["policy_arn"]).diagnostics([Diagnostic(summary="Error", detail=error)])
    assert "marzipan" not in found.detail
    assert kept in found.detail


@pytest.mark.parametrize("start", ["  token: a", "-----BEGIN PRIVATE KEY-----"])
def test_padding_does_not_stall_the_search(start):
    started = time.process_time()
    Redactor(None, [""]).text(f"{start}{' ' * 30_000}b{' ' * 30_000}#")
    assert time.process_time() - started < 2


def test_the_layout_hides_the_old_key_that_the_table_hides():
    before, after = ({"input": json.dumps({"users": {key: "admin"}})} for key in ("marzipan", "nougat"))
    plan = plan_of(change("terraform_data.x", "update", before, after), upstream={"key": "nougat"})
    text = every_format(report_of(changes_of(plan, ["users admin"], laid_out=None)))
    assert "marzipan" not in text
    assert "nougat" not in text


def test_an_address_is_no_identifier_for_being_a_data_sources_id():
    url = "https://api.example.com/bot/marzipan"
    source = {"address": "data.http.x", "mode": "data", "type": "http", "values": {"id": url, "url": url}}
    plan = plan_of(prior_state={"values": {"root_module": {"resources": [source]}}})
    assert "marzipan" not in Redactor(plan, ["https://api.example.com/bot/"]).text(f"Got 404 from {url}")


def test_a_host_with_a_login_is_no_identifier():
    plan = plan_of(change("x.y", "create", None, {"input": "root:marzipan@db"}), variables={"host": "root:marzipan@db"})
    assert "marzipan" not in every_format(report_of(changes_of(plan, [""])))


def test_a_granted_webhook_is_a_secret():
    hooks = {"SLACK_WEBHOOK_URL": "https://chat.example.com/a/b", "NOTIFY": "https://hooks.example.com/services/a"}
    assert set(granted(hooks | {"VAULT_ADDR": "https://vault.example.com/v1"})) == set(hooks.values())


def test_a_diagnostic_that_stops_nothing_is_no_error():
    assert from_event({"severity": "unknown", "summary": "Invalid attribute"}, "app").severity == "warning"
