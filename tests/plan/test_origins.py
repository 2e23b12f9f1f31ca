"""The rules of redaction, one at a time, on plans written by hand."""

import base64
import gzip
import html
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ghapp.execute.secrets import granted
from ghapp.model.changes import Diagnostic
from ghapp.plan.redaction.redactor import Redactor
from ghapp.render import details
from tests.plan.plans import change, changes_of, diff_of, every_format, plan_of, report_of

ENCODINGS = (
    lambda text: base64.b64encode(text.encode()).decode(),
    lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    lambda text: base64.encodebytes(text.encode()).decode().rstrip(),
    lambda text: base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode(),
    lambda text: text.encode().hex(),
    lambda text: quote(text, safe=""),
    quote_plus,
    json.dumps,
    html.escape,
    shlex.quote,
)
UUID = "72f988bf-86f1-41af-91ab-2d7cd011db47"
AROUND = st.text("abc :/=", max_size=70)


@given(
    st.text("abcXYZ019 /+-'\"\\<&%é", min_size=8, max_size=30).filter(lambda text: len(text.strip()) >= 8),
    st.lists(st.tuples(AROUND, st.sampled_from(ENCODINGS), AROUND), min_size=1, max_size=2),
)
def test_a_copy_is_found_at_any_offset_under_any_encoding(secret, layers):
    text = secret
    for before, encode, after in layers:
        text = encode(f"{before} {text} {after}")
    redactor = Redactor(plan_of(), [], "all", secrets=[secret])
    assert redactor.veil(text) == "(sensitive)"
    said = redactor.text(f"It says {text} twice.")
    assert said.startswith("It says ")
    assert said.endswith(" twice.")
    assert "(sensitive)" in said
    assert redactor.veil(said) is None


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ({"admin_password": "marzipan"}, ["+ admin_password = (sensitive)"]),
        ({"env": {"apiKey": "abc", "LOG": "info"}}, ["+ env.apiKey = (sensitive)", '+ env.LOG = "info"']),
        ({"a": "is-marzipan", "token": "marzipan"}, ["+ a = (sensitive)", "+ token = (sensitive)"]),
        (
            {"d": json.dumps([{"name": "DB_PASSWORD", "value": "marzipan"}, {"name": "LOG", "value": "info"}])},
            [
                '+ d[0].name = "DB_PASSWORD"',
                "+ d[0].value = (sensitive)",
                '+ d[1].name = "LOG"',
                '+ d[1].value = "info"',
            ],
        ),
        (
            {"s": "set -e\nexport PGPASSWORD=marzipan\n"},
            ["  s:", "+     set -e", "+     export PGPASSWORD=(sensitive)"],
        ),
        ({"s": "set -e\nTOKEN=$(get)\n"}, ["  s:", "+     set -e", "+     TOKEN=$(get)"]),
        ({"url": "postgres://app:mar/zi#pan@db/app"}, ["+ url = (sensitive)"]),
        ({"url": "https://example.com:8443/@scope"}, ['+ url = "https://example.com:8443/@scope"']),
        ({"http_tokens": "required", "secret_name": "db"}, ['+ http_tokens = "required"', '+ secret_name = "db"']),
        ({"secret": "db-login", "authorization": "AWS_IAM"}, ['+ secret = "db-login"', '+ authorization = "AWS_IAM"']),
        ({"secret": "projects/shop/secrets/db"}, ['+ secret = "projects/shop/secrets/db"']),
    ],
)
@pytest.mark.parametrize("values", ["private", "all"])
def test_a_credential_is_known_by_its_name_though_it_is_committed(after, expected, values):
    words = json.dumps(after).replace(":", " ").replace("=", " ")
    (row,) = changes_of(plan_of(change("x.y", "create", None, after)), [words], values).resources
    assert details.lines(row.attributes) == expected


def configured(expressions, *stored, **rest):
    blocks = [{"address": "aws_x.y", "expressions": expressions}]
    state = {"values": {"root_module": {"resources": list(stored)}}}
    return {"configuration": {"root_module": {"resources": blocks}}, "prior_state": state, **rest}


def data(kind, **values):
    return {"address": f"data.{kind}.d", "mode": "data", "type": kind, "values": values}


def shown(before, after, committed, values="private", **rest):
    plan = plan_of(change("aws_x.y", "update", before, after), **rest)
    return details.lines(changes_of(plan, committed, values).resources[0].attributes)


@pytest.mark.parametrize("committed", [None, ["storage_class GLACIER"]])
def test_a_default_that_is_overridden_is_shown(committed):
    rest = configured({"storage_class": {"constant_value": "GLACIER"}})
    lines = shown({"storage_class": "STANDARD"}, {"storage_class": "GLACIER"}, committed, **rest)
    assert lines == ['! storage_class = "STANDARD" → "GLACIER"']


@pytest.mark.parametrize("committed", [None, ["code"]])
def test_what_is_made_from_a_suspect_is_hidden_with_its_echoes(committed):
    source = {"references": ["data.external.d.result.v", "data.external.d.result", "data.external.d"]}
    rest = configured({"name": source}, data("external", result={"v": "porcupine"}))
    after = {"name": "cbephcvar", "arn": "arn:aws:s3:::cbephcvar", "mode": "ordinary"}
    assert shown({}, after, committed, **rest) == ["+ name = (hidden)", "+ arn = (hidden)", '+ mode = "ordinary"']


def test_a_cloud_describes_itself_but_its_free_text_is_suspect():
    image = data("aws_ami", name="ubuntu-noble-server", owner_id="099720109477", tags={"note": "porcupine"})
    rest = configured({"tags": {"references": ["data.aws_ami.d"]}}, image)
    after = {"tags": {"a": "ubuntu-noble-server", "b": "099720109477", "note": "porcupine"}}
    assert shown({}, after, ["a b note"], **rest) == [
        '+ tags.a = "ubuntu-noble-server"',
        '+ tags.b = "099720109477"',
        "+ tags.note = (hidden)",
    ]


def test_a_random_value_is_suspect_unless_it_names_a_resource():
    def pet(name):
        return {"address": f"random_pet.{name}", "type": "random_pet", "values": {"id": f"{name}-gannet"}}

    bucket = {"address": "aws_s3_bucket.b", "type": "aws_s3_bucket", "values": {"bucket": "logs-open-gannet"}}
    rest = configured({"tags": {"references": ["local.tags"]}}, pet("open"), pet("hush"), bucket)
    lines = shown({}, {"tags": {"a": "open-gannet", "b": "hush-gannet"}}, ["a b"], **rest)
    assert lines == ['+ tags.a = "open-gannet"', "+ tags.b = (hidden)"]


def test_a_hidden_key_is_hidden_as_a_value_though_it_looks_like_an_identifier():
    old, new = "arn:aws:s3:::porcupine", "arn:aws:s3:::marzipan"
    changes = change(f'x.y["{old}"]', "delete", {"v": old}), change(f'x.y["{new}"]', "create", None, {"v": new})
    plan = plan_of(*changes, variables={"v": "marzipan"})
    assert "porcupine" not in every_format(report_of(changes_of(plan, ["v"], laid_out=None)))


def test_a_public_repository_hides_identifiers_and_shows_defaults():
    after = {"role": "arn:aws:iam::210987654321:role/app", "ip": "52.94.76.9", "cidr": "10.0.3.0/24", "mode": "FAST"}
    assert shown({}, after, ["code"], "public", **configured({})) == [
        "+ role = (hidden)",
        "+ ip = (hidden)",
        '+ cidr = "10.0.3.0/24"',
        '+ mode = "FAST"',
    ]
    message = "denied for arn:aws:iam::210987654321:role/app in vpc-0123456789abcdef0"
    assert Redactor(plan_of(), ["code"], "public").text(message) == "denied for (hidden) in (hidden)"
    assert Redactor(plan_of(), ["code"], "private").text(message) == message


def test_a_sensitive_output_of_a_whole_resource_does_not_make_its_region_secret():
    grant = {"region": "eu-west-1", "grant_token": "marzipan", "material": "x9Kq2mZ4vB7n"}
    outputs = {"grant": {"actions": ["create"], "after": grant, "after_sensitive": True}}
    after = {"region": "eu-west-1", "a": "marzipan", "b": "x9Kq2mZ4vB7n"}
    lines = shown({}, after, ["marzipan"], "all", output_changes=outputs)
    assert lines == ['+ region = "eu-west-1"', "+ a = (sensitive)", "+ b = (sensitive)"]


def test_a_secret_that_spans_lines_takes_its_document_with_it():
    secret = {"s": "ab\ncd"}
    plan = plan_of(change("x.y", "create", None, secret | {"v": "first\nab\ncd\n"}, sensitive={"s": True}))
    assert "cd" not in every_format(report_of(changes_of(plan, values="all", laid_out=None))).partition("first")[2]
    assert diff_of({}, secret | {"v": "first\nab\ncd\n"}, sensitive={"s": True})[1] == "+ v = (sensitive)"


@pytest.mark.parametrize(
    ("detail", "expected"),
    [
        ('cannot convert "big porcupine" to number', 'cannot convert "(hidden)" to number'),
        (
            'expected mode to be one of ["fast" "slow"], got porcupine',
            'expected mode to be one of ["fast" "slow"], got (hidden)',
        ),
        ("Value 'porcupine' at 'mode' failed, and isn't valid", "Value '(hidden)' at 'mode' failed, and isn't valid"),
        ("key wJalr/K7MDENG-bPxRfiCY is malformed", "key (hidden) is malformed"),
        (f"The client '{UUID}' with object id '{UUID}' may not. Lock Info:\n  ID:        {UUID}", None),
        (f"bad secret_id={UUID} or {UUID}", "bad secret_id=(hidden) or (hidden)"),
        ('The argument "ami" is required, but no definition was found.', None),
        ('subnet "subnet-0123456789abcdef0" is in "eu-west-1a" since 2024-05-01T10:00:00Z, for 12m30s', None),
        ('Get "https://registry.example.com/v1/providers/versions": dial tcp 10.0.0.1:443: refused', None),
    ],
)
def test_an_error_before_any_plan_loses_only_what_it_quotes(detail, expected):
    (found,) = Redactor(None, ["mode"]).diagnostics([Diagnostic(summary="Failed", detail=detail)])
    assert found.detail == (expected or detail)


def test_a_granted_value_is_secret_unless_it_is_an_identifier():
    harmless = {
        "AWS_REGION": "eu-west-1",
        "AWS_PROFILE": "payments",
        "WHO": "arn:aws:iam::210987654321:role/deploy",
        "ARM_TENANT_ID": "72f988bf-86f1-41af-91ab-2d7cd011db47",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/planpost/google.json",
        "VAULT_ADDR": "https://vault.example.com:8200",
        "ARM_USE_OIDC": "true",
    }
    secret = {
        "MYSQL_PWD": "abc",
        "X": "porcupine",
        "TF_VAR_y": "72f988bf-86f1-41af-91ab-2d7cd011db47",
        "HOOK": "https://hooks.example.com/services/x9Kq2mZ4vB7n",
        "VAULT_SECRET_ID": "72f988bf-86f1-41af-91ab-2d7cd011db48",
        "SIGNING": "/9jKq2mZ4vB7n/Xw3",
        "PIN": "4821",
    }
    assert list(granted(harmless)) == []
    assert set(granted(secret)) == set(secret.values())
