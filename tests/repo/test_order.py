import pytest

from ghapp.render import notices
from tests.repo.trees import THING, call, names, problems, reads, s3


def backend(kind, body):
    return f'terraform {{\n backend "{kind}" {{\n{body.replace("; ", chr(10))}\n }}\n}}\n'


def upstreams(found):
    return {each.name: each.depends_on for each in found.components if each.depends_on}


@pytest.mark.parametrize(
    ("kind", "own", "read"),
    [
        ("s3", 'bucket = "b"; key = "k"; secret_key = "s"', 'bucket = "b", key = "k", region = "r"'),
        ("gcs", 'bucket = "b"; prefix = "p/"', 'bucket = "b", prefix = "p"'),
        (
            "azurerm",
            'storage_account_name = "a"; container_name = "c"; key = "k"',
            'storage_account_name = var.a, container_name = "c", key = "k"',
        ),
        ("http", 'address = "https://user:secret@host/k?token=1"', 'address = "https://host/k"'),
        ("consul", 'path = "k"', 'path = "k", address = "host"'),
        ("pg", 'conn_str = "postgres://u:p@host/db"; schema_name = "k"', 'schema_name = "k"'),
        ("kubernetes", 'secret_suffix = "k"', 'secret_suffix = "k", namespace = "default"'),
        ("remote", 'organization = "o"; workspaces { name = "k" }', 'organization = "o", workspaces = { name = "k" }'),
        ("local", 'path = "../states/k.tfstate"', 'path = "${path.module}/../../states/k.tfstate"'),
        ("local", 'path = "/var/k.tfstate"', 'path = "/var/x/../k.tfstate"'),
        ("local", "", 'path = abspath("../../z/terraform.tfstate")'),
    ],
)
def test_reading_a_state_orders_its_owner_first(look, kind, own, read):
    reader = f'data "terraform_remote_state" "up" {{\n backend = "{kind}"\n config = {{ {read} }}\n}}\n'
    found = look({"a/b/main.tf": reader, "z/main.tf": backend(kind, own), "other/main.tf": s3("other")})
    assert names(found.components) == ["other", "z", "a/b"]
    assert {each.address: each.upstream for each in found.named("a/b").readings} == {
        "data.terraform_remote_state.up": "z"
    }
    assert found.dependants("z") == ("a/b",)


def test_tfe_outputs(look):
    found = look(
        {
            "a/main.tf": 'data "tfe_outputs" "up" {\n organization = "o"\n workspace = "net"\n}\n',
            "z/main.tf": 'terraform {\n cloud {\n organization = "o"\n workspaces { name = "net" }\n }\n}\n',
        }
    )
    assert upstreams(found) == {"a": ("z",)}


def test_keys_are_followed_through_variables_modules_and_for_each(look):
    found = look(
        {
            "app/main.tf": s3("app") + 'variable "env" {}\n' + call("m", "../m", "env = var.env"),
            "app/terraform.tfvars": 'env = "prod"',
            "m/main.tf": reads("${var.env}/${each.key}", arguments='for_each = toset(["net", "db"])'),
            **{f"{env}/{part}/main.tf": s3(f"{env}/{part}") for env in ("dev", "prod") for part in ("net", "db")},
        }
    )
    assert upstreams(found) == {"app": ("prod/db", "prod/net")}
    assert {each.address for each in found.named("app").readings} == {"module.m.data.terraform_remote_state.up"}


def test_a_partly_known_key_means_the_nearest_root_that_fits(look):
    files = {f"{env}/net/main.tf": s3(f"{env}/net.tfstate") for env in ("dev", "prod")}
    files["dev/app/main.tf"] = s3("dev/app") + reads("${var.env}/net.tfstate", bucket="var.bucket")
    files["vague/main.tf"] = s3("vague") + reads("${var.key}.tfstate")
    files["foreign/main.tf"] = s3("foreign") + reads("dev/net.tfstate", bucket='"elsewhere"')
    assert upstreams(look(files)) == {"dev/app": ("dev/net",)}


def test_a_guess_never_makes_a_cycle(look):
    found = look({"a/main.tf": s3("a") + reads("b"), "b/main.tf": s3("b") + reads("a", bucket="var.bucket")})
    assert (upstreams(found), problems(found)) == ({"a": ("b",)}, {})


def test_workspaces_pair_up(look):
    config = 'components: [{path: "*", workspaces: [dev, prod]}, {path: c, workspaces: [dev], depends_on: [b]}]'
    found = look(
        {
            "planpost.yml": config,
            "a/main.tf": s3("a"),
            "b/main.tf": s3("b") + reads("a", arguments="workspace = terraform.workspace"),
            "c/main.tf": s3("c"),
        }
    )
    assert upstreams(found) == {"b:dev": ("a:dev",), "b:prod": ("a:prod",), "c": ("b:dev",)}


def test_a_cycle_is_named_and_spares_the_rest(look):
    found = look(
        {
            "planpost.yml": "components: [{path: a, depends_on: [b]}, {path: b, depends_on: [c]},"
            " {path: c, depends_on: [a]}]",
            "a/main.tf": s3("a"),
            "b/main.tf": s3("b"),
            "c/main.tf": s3("c"),
            "own/main.tf": s3("own") + reads("own"),
        }
    )
    assert problems(found) == dict.fromkeys("abc", "repo.cycle")
    assert "a → b → c → a" in notices.text(found.named("b").problem).replace("`", "")


def test_stages_order_what_dependencies_leave_open(look):
    files = {"planpost.yml": 'apply: {stages: ["z/**", "m/**"]}', "a/main.tf": "", "m/main.tf": "", "z/main.tf": ""}
    assert names(look(files).components) == ["z", "m", "a"]


def test_one_state_under_two_names_is_a_problem(look):
    found = look(
        {
            "planpost.yml": """
                components:
                  - {path: a, workspaces: [prod]}
                  - {path: b, backend_config: [b.hcl, key=env:/prod/k]}
            """,
            "a/main.tf": s3("k"),
            "b/main.tf": backend("s3", ""),
            "b/b.hcl": 'bucket = "states"\nkey = "overridden"\naccess_key = "secret"',
            "c/main.tf": s3("k"),
            "d/main.tf": backend("local", 'path = "../e/terraform.tfstate"'),
            "e/main.tf": THING,
        }
    )
    assert problems(found) == dict.fromkeys("abde", "repo.shared_state")
    assert "backend and workspace as b," in notices.text(found.named("a").problem).replace("`", "")


def test_states_that_cannot_be_known_stay_apart(look):
    partial = {"s3": 'key = "same"', "http": "", "kubernetes": 'secret_suffix = "same"', "novel": 'a = "b"'}
    found = look({f"{kind}/{name}/main.tf": backend(kind, body) for kind, body in partial.items() for name in "ab"})
    assert len({each.state for each in found.components}) == 8


def test_credentials_are_no_part_of_a_state(look):
    def state(password):
        body = f'address = "https://user:{password}@host/k?token={password}"; password = "{password}"'
        return look({"main.tf": backend("http", body)}).named(".").state

    assert state("old") == state("new")


def test_local_state_path(look):
    found = look(
        {
            "planpost.yml": "components: [{path: a, workspaces: [default, dev]}]",
            "a/main.tf": backend("local", 'path = "x"'),
        }
    )
    assert [each.backend.local_path for each in found.components] == ["x", "terraform.tfstate.d/dev/terraform.tfstate"]
