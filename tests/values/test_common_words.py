"""A secret that is also an ordinary word of the code is hidden where it stands, and not everywhere."""

import pytest

from ghapp.plan.redaction.redactor import Redactor
from ghapp.render import details
from tests.plan.plans import change, changes_of, plan_of

DATABASE = {"engine": "postgres", "password": "postgres", "url": "pg://app:postgres@db"}


@pytest.mark.parametrize("code", [['engine = "postgres"', 'password = "postgres"'], None])
def test_a_committed_password_leaves_its_word_elsewhere(code):
    expressions = {name: {"constant_value": value} for name, value in DATABASE.items()}
    plan = plan_of(
        change("x.y", "create", None, DATABASE, sensitive={"password": True}),
        configuration={"root_module": {"resources": [{"address": "x.y", "expressions": expressions}]}},
    )
    lines = details.lines(changes_of(plan, code).resources[0].attributes)
    assert lines == ['+ engine = "postgres"', "+ password = (sensitive)", "+ url = (sensitive)"]


@pytest.mark.parametrize(
    ("secret", "code"),
    [
        ("marzipan", ['password = "marzipan"', 'password  = "marzipan"\ntoken = "marzipan"']),
        ("marzipan", ['password = "marzipan"\nrun = "login marzipan"']),
        ("Summer2024!", ['password = "Summer2024!"\nother = "Summer2024!"']),
    ],
)
def test_any_other_committed_password_is_hidden_everywhere(secret, code):
    assert Redactor(plan_of(), code).veil(f"is {secret}") == "(sensitive)"


def test_members_of_an_upstreams_sensitive_object():
    database = {"env": "production", "port": 5432, "region": "eu-west-1", "user": "nougat", "password": "staging"}
    plan = plan_of(upstream={"db": database, "hush": "testing"})
    code = 'port = 5432\nenvs = ["production", "staging", "testing"]'
    redactor = Redactor(plan, [code], sensitivity={"data.terraform_remote_state.up": {"db": True, "hush": True}})
    said = redactor.text("production 5432 eu-west-1 nougat staging testing")
    assert said == "production 5432 eu-west-1 (sensitive) (sensitive) (sensitive)"


@pytest.mark.parametrize(
    ("kind", "values", "hidden"),
    [
        ("kubernetes_secret", {"data": {"database": "ledger"}}, False),
        ("kubernetes_secret", {"data": {"password": "ledger"}}, True),
        ("aws_ssm_parameter", {"type": "String", "value": "ledger"}, False),
        ("aws_ssm_parameter", {"type": "SecureString", "value": "ledger"}, True),
    ],
)
def test_members_of_a_marked_object(kind, values, hidden):
    plan = plan_of(change(f"{kind}.x", "create", None, values, sensitive={"value": True}))
    assert bool(Redactor(plan, ['database = "ledger"\nname = "ledger"']).veil("ledger")) == hidden
    assert Redactor(plan, ['database = "ledger"'] * 2).veil("ledger") == "(sensitive)"


def test_a_member_inside_a_committed_string_is_no_copy():
    plan = plan_of(upstream={"db": {"user": "admin"}})
    redactor = Redactor(plan, ['role = "cluster-admin"'], sensitivity={"data.terraform_remote_state.up": {"db": True}})
    shown = [redactor.veil(each) for each in ("cluster-admin", "admin", "role-admin")]
    assert shown == [None, "(sensitive)", "(sensitive)"]
