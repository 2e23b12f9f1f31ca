"""Secrets are planted, carried by real engines, and searched for in everything that comes out."""

import json
import os
import random

import pytest
from werkzeug import Response

from tests.execute.servers import serving
from tests.execute.stacks import output, reads, runs, thing
from tests.plan.plans import summary
from tests.values.planting import COPIES, DERIVED, external, leaked, planted, providers, traces

SEEDS = range(int(os.environ.get("SEEDS", "2")))
EACH = 5  # secrets from each origin; the old ones and the new have every shape between them


def everything(*results):
    return "".join(each.out + each.err for each in results)


def carriers(sources, routes, rng):
    """Each source goes by some of the routes into a value, a map's key, an instance key, a module and an output.

    No plan tells what `file()` gave, so inside an identifier that cannot be found.
    """
    code, used = [], {}
    for index, source in enumerate(sources):
        used[index] = chosen = rng.sample([each for each in routes if not ("file(" in source and "arn:" in each)], 5)
        value, key, instance, argument, result = (route.replace("X", source) for route in chosen)
        code += [
            f"locals {{\n  value{index} = {value}\n  keys{index} = [{instance}]\n}}\n",
            thing(f"value{index}", f"{{ plain = local.value{index}, ({key}) = 1 }}"),
            thing(f"keyed{index}", "each.key", f"for_each = toset(local.keys{index})"),
            f'module "m{index}" {{\n  source = "./module"\n  given  = {argument}\n}}\n',
            output(f"o{index}", result),
        ]
    return "".join(code), used


@pytest.mark.parametrize("seed", SEEDS)
def test_no_planted_secret_comes_out(stack, tmp_path, seed):
    engine = ("opentofu", "terraform")[seed % 2]
    rng = random.Random(f"{engine} {seed}")
    drawn = planted(seed, 10 * EACH)
    old, new = drawn[::2], drawn[1::2]
    origins = (
        "nonsensitive(var.marked[%d])",
        "var.uncommitted[%d]",
        "data.external.vault.result.v%d",
        "data.terraform_remote_state.up.outputs.hush[%d]",
        f'jsondecode(file("{tmp_path}/file.json"))[%d]',
    )
    code, used = carriers([origin % index for origin in origins for index in range(EACH)], [*COPIES, *DERIVED], rng)
    declarations = 'variable "marked" {\n  type = list(string)\n  sensitive = true\n}\n'
    declarations += 'variable "uncommitted" {\n  type = list(string)\n}\n'
    repo = stack(
        {
            ".gitignore": "*.tfstate*\n.terraform*\n*.auto.tfvars.json\n",
            "up/main.tf": 'variable "hush" {}\n' + output("hush", "var.hush", sensitive=True),
            "app/main.tf": providers("external") + external("vault", tmp_path / "vault.json") + reads("up"),
            "app/carriers.tf": declarations + code,
            "app/module/main.tf": 'variable "given" {}\n' + thing("inner", "[var.given]"),
        },
        engine,
        hooks={"after_plan": [{"run": ["python3", "-c", PRINT_CHANGES, "{plan}"]}]},
    )

    def plant(secrets):
        marked, uncommitted, vault, hush, file = (secrets[start : start + EACH] for start in range(0, 5 * EACH, EACH))
        (tmp_path / "vault.json").write_text(json.dumps({f"v{index}": each for index, each in enumerate(vault)}))
        (tmp_path / "file.json").write_text(json.dumps(file))
        repo.write({"app/x.auto.tfvars.json": json.dumps({"marked": marked, "uncommitted": uncommitted})})
        state = {"hush": {"value": hush, "type": ["list", "string"], "sensitive": True}}
        repo.write({"up/terraform.tfstate": json.dumps({"version": 4, "serial": 1, "lineage": "a", "outputs": state})})

    plant(old)
    applied = repo.apply("app", "--verbose")
    plant(new)
    rotated = repo.json("plan", "app", "--verbose", "--layout")
    assert rotated.components["app"]["change"] == 10 * EACH
    said = everything(applied, rotated)
    assert said.count("HOOK") > 20 * EACH
    for secrets in (old, new):
        for index, routes in used.items():
            for leak in leaked([secrets[index]], said, routes):
                at = said.lower().index(leak)
                pytest.fail(f"{secrets[index]!r} from {origins[index // EACH]} by {routes}: {said[at - 150 : at + 50]}")


PRINT_CHANGES = """
import json, sys
for each in json.load(open(sys.argv[1]))["resource_changes"]:
    print("HOOK", each["address"], json.dumps(each["change"]["after"]))
"""
PRINT_DATA = """
import json, sys
print("HOOK", *(each["values"].get("result") for each in json.load(open(sys.argv[1]))["prior_state"]["values"]["root_module"]["resources"]))
"""  # noqa: E501


def test_hidden_value_is_hidden_in_all_text(stack, engine, tmp_path):
    secrets = ["wJalr/K7MDENG-bPxRfiCY", "tiger/lily-marmalade"]
    (tmp_path / "vault.json").write_text(json.dumps(dict(zip("ab", secrets, strict=True))))
    a, b = "data.external.vault.result.a", "data.external.vault.result.b"
    source = providers("external") + external("vault", tmp_path / "vault.json")
    command = f"echo ${{{a}}} ${{strrev({b})}} ${{substr({b}, 8, 9)}}; echo ${{{b}}} | base64; exit 1"
    condition = f'check "c" {{\n assert {{\n condition = {a} == ""\n error_message = "Bad ${{upper({b})}}."\n }}\n}}\n'
    files = {
        "runs/main.tf": source + condition + thing("x", b, f"for_each = toset([{a}, {b}])\n" + runs(command)),
        "converts/main.tf": source + thing("x", f"tonumber({a})") + thing("y", f"tonumber(substr({b}, 11, 9))"),
    }
    repo = stack(files, engine, hooks={"after_plan": [{"run": ["python3", "-c", PRINT_DATA, "{plan}"]}]})
    spans = []
    with serving(lambda request: spans.append(request.data) or Response()) as url:
        repo.environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": url}
        applied = repo.run("apply", "runs", "--auto-approve", "--verbose", answers="", code=1)
    repo.environment = {}
    converted = repo.run("plan", "converts", "--verbose", "--format", "markdown", code=1)
    assert "Error running command 'echo (hidden) (hidden) (hidden); echo (hidden) | base64; exit 1'" in applied.err
    assert "HOOK {'a': '(hidden)', 'b': '(hidden)'}" in applied.out
    assert converted.out.count('cannot convert "(hidden)" to number') == 2
    traced = b"".join(spans).decode(errors="replace")
    assert "terraform_data.x[hidden-1]" in traced
    said = everything(applied, converted) + traced
    assert not leaked(secrets, said, ["strrev(X)"])
    assert not [part for part in ("wJalr", "tiger", "lily", "ly-marmal", "dGlnZXIv") if part in said]


def test_values_made_by_an_apply_stay_out_of_its_errors(stack, tmp_path):
    (tmp_path / "late.json").write_text('{"v": "porcupine"}')
    late = external("late", tmp_path / "late.json").replace("}\n", "  depends_on = [random_pet.x]\n}\n")
    generated = 'resource "random_pet" "x" {\n  length = 2\n}\nresource "random_password" "x" {\n  length = 20\n}\n'
    values = "${random_pet.x.id} ${nonsensitive(base64encode(random_password.x.result))} ${data.external.late.result.v}"
    code = providers("external", "random") + generated + late + thing("x", extra=runs(f"echo {values}; exit 1"))
    repo = stack({"app/main.tf": code})
    result = repo.apply("--verbose", code=1)
    assert "Output: (hidden) (sensitive) (hidden)" in result.components["app"]["error"]
    assert "(local-exec): (hidden) (sensitive) (hidden)" in result.err
    assert "porcupine" not in everything(result)


def test_backend_credentials_stay_out(stack, engine):
    def backend(address):
        return f'terraform {{\n  backend "http" {{\n    address = "{address}"\n    retry_max = 0\n  }}\n}}\n'

    def module(source):
        return f'module "m" {{\n  source = "{source}"\n}}\n'

    with serving(lambda request: Response(status=500)) as url:
        host = url.removeprefix("http://")
        files = {
            "query": backend(f"{url}/state?lease=marzipan&private_token=glpat-Ab3dEf6hIj9kLm"),
            "slash": backend(f"http://ci:nougat/praline@{host}/slash"),
            "hash": backend(f"http://ci:toffee#brittle@{host}/hash"),
            "module": module(f"{url}/module.zip?sv=liquorice&sig=Qw3rTy7uIo9p"),
            "granted": backend("").replace('    address = ""\n', ""),
        }
        repo = stack({f"{name}/main.tf": code + thing("x") for name, code in files.items()}, engine)
        repo.environment = {"TF_HTTP_ADDRESS": f"http://ci:sherbet/lemon@{host}/state?t=butterscotch"}
        result = repo.json("plan", "--all", "--verbose", code=1)
    assert set(result.statuses.values()) == {"failed"}
    assert f"{host}/state?lease=(sensitive)&private_token=(sensitive)" in result.components["query"]["error"]
    parts = "marzipan Ab3dEf6 nougat praline toffee brittle liquorice Qw3rTy7 sherbet lemon butterscotch"
    assert [part for part in parts.split() if part in everything(result)] == []


@pytest.mark.parametrize("values", ["private", "all"])
def test_a_shells_variables_stay_out(stack, values):
    script = 'set -x; test "$MYSQL_PWD" = "$WHATEVER" || test "$AWS_REGION" = "$DEPLOY_ROLE"'
    repo = stack({"app/main.tf": thing("x", extra=runs(script))}, values=values)
    role = "arn:aws:iam::210987654321:role/deploy"
    repo.environment = {"MYSQL_PWD": "gooseberry", "WHATEVER": "it's rhubarb", "AWS_REGION": "eu-west-3"}
    repo.environment["DEPLOY_ROLE"] = role
    said = everything(repo.apply("--verbose", code=1))
    assert f"+ test eu-west-3 = {role}" in said
    assert "gooseberry" not in said
    assert "rhubarb" not in said


def test_encoded_secret_stays_out(stack, engine, tmp_path):
    routes = [route for route in (*COPIES, 'sha1("salt${X}")') if route != "X"]
    secret = "marzipan/Zq7xK9wV-fudge"
    keys = [f"nonsensitive({route.replace('X', 'var.given')})" for route in routes]
    code = f'variable "given" {{\n  sensitive = true\n}}\nlocals {{\n  keys = [{", ".join(keys)}]\n}}\n'
    code += thing("through_a_local", "{ (each.key) = 1 }", 'for_each = toset(concat(local.keys, ["web"]))')
    code += thing("directly", extra='for_each = toset([nonsensitive(substr(md5("u:${var.given}"), 0, 5))])')
    saved = tmp_path / "plan.json"
    repo = stack(
        {"app/main.tf": code}, engine, values="all", hooks={"after_plan": [{"run": ["cp", "{plan}", str(saved)]}]}
    )
    repo.environment = {"TF_VAR_given": secret}
    reports = [repo.json("plan", "--layout").out]
    reports += (summary(saved, "--format", "json", "--values", values).stdout for values in ("all", "private"))
    assert all(each in saved.read_text().lower() for each in traces(secret, ['sha1("salt${X}")', "sha256(X)"]))
    for report in reports:
        addresses = [each["address"] for each in json.loads(report)["components"][0]["resources"]]
        assert [each for each in addresses if "[hidden-" not in each] == ['terraform_data.through_a_local["web"]']
        assert len(addresses) == len(routes) + 2
        assert not leaked([secret], report, routes)


def test_sensitive_output_of_another_state_is_secret_under_all(stack):
    use = "data.terraform_remote_state.up.outputs"
    outputs = output("host", "var.host", sensitive=True) + output("colour", "var.colour")
    files = {
        "up/main.tf": 'variable "host" {}\nvariable "colour" {}\n' + outputs,
        "app/main.tf": reads("up")
        + thing("x", f'[{use}.host, sha1("x${{{use}.host}}")]')
        + thing("y", f"{use}.colour"),
    }
    repo = stack(files, values="all")
    for name, host in (("up", "firstcanary"), ("app", None), ("up", "secondcanary")):
        repo.environment = {"TF_VAR_host": f"{host}.example.com", "TF_VAR_colour": f"{host[:3]}mauve"} if host else {}
        repo.apply(name)
    repo.environment = {}
    shown = repo.run("plan", "app", "--layout").out
    assert '~ input  = "firmauve" -> "secmauve"' in shown
    assert "canary" not in shown
    assert shown.count("(hidden)") == 2
