"""Units, through the real Terragrunt."""

import json

from tests.repositories.units import INCLUDE, THING, dependency, extra_arguments, generate, hook, root, unit
from tests.support import aws
from tests.support.world import conclusion, summary

EMPTY_BACKEND = 'terraform {\n  backend "s3" {}\n}\n'
BASE = {"root.hcl": root(), "modules/thing/main.tf": THING, ".gitignore": ".states\n.terragrunt-stack\n"}


def value(repo, name):
    state = json.loads((repo.root / ".states" / f"{name}.tfstate").read_text())
    return state["outputs"]["known"]["value"]


def error(result, name):
    return result.components[name]["error"]


def test_terragrunt_stack_plans_and_applies(world):
    hub, trace = world.hub, world.states / "trace"
    module = hub.repositories["acme/modules"]
    module.commit("main", {"unit/main.tf": THING + 'output "made" { value = local.generated }\n'})
    hooks = hook("after", "apply", f"tofu output -raw known >> {trace}; echo >> {trace}")
    hooks += hook("before", "plan", 'test -z "$(env | grep -i -e basic -e extraheader)"')
    remote = f"git::{module.url}.git//unit?ref=main"
    world.start(
        files={"root.hcl": root(world.states, generate("locals { generated = 7 }")), "modules/thing/main.tf": THING}
    )
    pull = world.approved(
        {
            "live/network/terragrunt.hcl": unit('"vpc-one"', inside=hooks),
            "live/app/terragrunt.hcl": unit(
                '"on ${dependency.network.outputs.known}"', dependency("network"), source=remote, inside=hooks
            ),
            "live/dns/terragrunt.hcl": unit("dependency.network.outputs.id", dependency("network")),
        }
    )
    world.settle()
    shown = summary(pull)
    assert "2 to create" in shown
    assert "mock-" not in shown
    assert "`live/network` does not have yet" in shown
    world.say(pull, "/apply")
    assert trace.read_text().splitlines() == ["vpc-one", "on vpc-one"]
    assert world.state("app")["outputs"]["made"]["value"] == 7
    assert world.values("dns") == {}
    pull.approve()
    world.merge(pull)
    assert world.values("dns") == {"thing": world.state("network")["outputs"]["id"]["value"]}
    assert conclusion(pull, "plan") == "success"


def test_terragrunt_prevent_destroy_is_protection(either):
    world, protected = either, "prevent_destroy = true\n"
    world.start(files={"root.hcl": root(world.states), "modules/thing/main.tf": THING})
    world.merge(world.approved({"live/db/terragrunt.hcl": unit('"one"', protected)}))
    pull = world.open({"live/db/terragrunt.hcl": unit('"two"')})
    assert "would lose `prevent_destroy`" in summary(pull)
    world.say(pull, "/destroy live/db")
    pull.approve()
    assert "protected resources" in world.say(pull, "/apply")
    world.push(pull, {"live/db/terragrunt.hcl": None})
    assert "`prevent_destroy` is removed from `live/db/terragrunt.hcl:8`" in summary(pull)
    assert world.values("db") == {"thing": "one"}


def test_units_that_turn_out_to_share_a_state_are_not_applied(world):
    same = root(world.states).replace("${basename(path_relative_to_include())}", '${run_cmd("echo", "same")}')
    world.start(files={"root.hcl": same, "modules/thing/main.tf": THING})
    first, second = (world.approved({f"live/{name}/terragrunt.hcl": unit(f'"{name}"')}) for name in "ab")
    world.say(first, "/apply")
    assert f"#{first.number}" in world.say(second, "/apply")
    both = world.approved({f"live/{name}/terragrunt.hcl": unit(f'"{name}"') for name in "cd"})
    first.close()
    world.say(first, "/unlock")
    assert "same backend and workspace" in world.say(both, "/apply")
    assert world.values("same") == {"thing": "a"}


def test_terminal_applies_in_order_and_leaves_nothing_behind(stack, engine):
    arguments = extra_arguments("-var-file", "${get_terragrunt_dir()}/a.tfvars", "-out=copy")
    shows = hook("after", "plan", '"$TG_CTX_TF_PATH" show -json copy | grep -q from-a-file')
    files = {
        "live/a/terragrunt.hcl": unit(inside=arguments + shows),
        "live/a/a.tfvars": 'value = "from-a-file"',
        "live/b/terragrunt.hcl": unit("dependency.a.outputs.known", dependency("a")),
    }
    repo = stack(BASE | files, engine)
    before = repo.files()
    assert repo.json("plan", "--all").statuses == {"live/a": "changes", "live/b": "changes"}
    assert repo.files() == before
    repo.apply("--all")
    assert value(repo, "b") == "from-a-file"
    assert repo.git("status", "--porcelain") == ""
    assert set(repo.json("destroy", "--all", "--auto-approve").statuses.values()) == {"destroyed"}


MOCKED = {
    "never applied": (dependency("never"), "never", "has no output known"),
    "no mock to fall back on": (dependency("never", mock=False), "never", "has no output known"),
    "skipped": (dependency("up", "skip_outputs = true"), "up", "mock value of known"),
    "disabled": (dependency("up", "enabled = false"), "up", "mock value of known"),
}


def test_no_plan_is_made_with_a_mock(stack):
    merging = dependency("up", 'mock_outputs_merge_strategy_with_state = "shallow"').replace("id =", "extra =")
    files = {
        f"live/{name.replace(' ', '-')}/terragrunt.hcl": unit(f"dependency.{up}.outputs.known", block)
        for name, (block, up, _) in MOCKED.items()
    }
    files |= {
        "live/up/terragrunt.hcl": unit(),
        "live/never/terragrunt.hcl": unit(),
        "live/merged/terragrunt.hcl": unit("dependency.up.outputs.extra", merging),
        "live/unused/terragrunt.hcl": unit("dependency.up.outputs.known", merging),
    }
    repo = stack(BASE | files)
    repo.apply("live/up")
    names = [path.rpartition("/")[0] for path in files if path.split("/")[1] not in ("up", "never")]
    result = repo.json("plan", *names, code=1)
    assert result.statuses["live/unused"] == "changes"
    assert "has no output extra" in error(result, "live/merged")
    for name, (_, up, said) in MOCKED.items():
        name = f"live/{name.replace(' ', '-')}"
        assert result.statuses[name] == "waiting" if up == "never" else said in error(result, name)


def test_stack_file_generates_units(stack):
    template = INCLUDE + 'terraform {\n  source = "${get_repo_root()}/modules//thing"\n}\n'
    files = {
        "units/first/terragrunt.hcl": template + "inputs = { value = values.name }\n",
        "units/second/terragrunt.hcl": template
        + 'dependency "up" { config_path = values.up }\ninputs = { value = dependency.up.outputs.known }\n',
        "live/terragrunt.stack.hcl": """\
            unit "b" {
              source = "../units/second"
              path   = "b"
              values = { up = "../a" }
            }
            unit "a" {
              source = "../units/first"
              path   = "a"
              values = { name = "stacked" }
            }""",
    }
    repo = stack(BASE | files)
    assert repo.apply("--all").statuses == {"live/a": "applied", "live/b": "applied"}
    assert value(repo, "b") == "stacked"


def test_what_goes_wrong_in_a_unit_is_named(stack):
    hidden = 'dependency "up" {\n  config_path = run_cmd("echo", "../fine")\n  skip_outputs = true\n}\n'
    excluded = 'exclude {\n  if = run_cmd("echo", "y") == "y"\n  actions = ["all"]\n}\n'
    cases = {
        "syntax": (unit() + "x = (", "terragrunt.hcl"),
        "hook": (unit(inside=hook("after", "plan", "echo not allowed >&2; exit 3")), "not allowed"),
        "target": (
            unit(inside=extra_arguments("-target=a.b")),
            "-target",
        ),
        "no-backend": (unit().removeprefix(INCLUDE), "Terragrunt's cache"),
        "hidden": (unit('"x"', hidden), "depends_on"),
        "too-new": (
            unit('"x"', 'terragrunt_version_constraint = "0.50.0"'),
            "the oldest that Planpost can run is 1.0.0",
        ),
    }
    files = {f"live/{name}/terragrunt.hcl": text for name, (text, _) in cases.items()}
    others = {
        "live/fine/terragrunt.hcl": unit('"x"', 'terragrunt_version_constraint = ">= 1.0"'),
        "live/out/terragrunt.hcl": unit('"x"', excluded),
    }
    result = stack(BASE | files | others).json("plan", "--all", code=1)
    assert (result.statuses["live/fine"], result.statuses["live/out"]) == ("changes", "unchanged")
    assert [name for name, (_, said) in cases.items() if said not in error(result, f"live/{name}")] == []


def test_secrets_that_terragrunt_passes_on_stay_hidden(stack, tmp_path):
    (tmp_path / "vault").write_text("gooseberry-fool")
    secret = 'output "password" {\n  value = "${terraform_data.thing.id}-quince"\n  sensitive = true\n}\n'
    printed = generate(f'output "g" {{ value = "${{file("{tmp_path}/vault")}}" }}')
    files = {
        "live/a/terragrunt.hcl": unit(),
        "live/a/secret.tf": secret,
        "live/b/terragrunt.hcl": unit("dependency.a.outputs.password", dependency("a", mock=False), printed),
    }
    repo = stack(BASE | files)
    repo.apply("live/a")
    result = repo.run("plan", "live/b", "--verbose")
    assert "terraform_data.thing" in result.out
    assert "quince" not in result.out + result.err
    assert "gooseberry" not in result.out + result.err


def test_preview_creates_no_bucket(stack):
    settings = aws.s3_backend("absent", "a").split("{", 2)[2].partition("}")[0]
    remote = f'remote_state {{\n backend = "s3"\n config = {{{settings}}}\n}}\n'
    repo = stack(BASE | {"root.hcl": remote, "live/a/terragrunt.hcl": unit(), "live/a/b.tf": EMPTY_BACKEND})
    with aws.moto() as url:
        repo.environment = aws.environment(url) | {"TG_BACKEND_BOOTSTRAP": "true"}
        assert "NoSuchBucket" in error(repo.json("plan", "--all", code=1), "live/a")
        aws.create_bucket(url, "absent")
        assert repo.apply("--all").statuses == {"live/a": "applied"}


def test_chain_of_units_is_planned_from_end_to_end(stack):
    path = "${get_repo_root()}/.states/${basename(get_terragrunt_dir())}.tfstate"
    generated = generate(f'terraform {{\n backend "local" {{ path = "{path}" }}\n}}')
    files = {"root.hcl": generated, "live/a/terragrunt.hcl": unit()}
    for name, up in ("ba", "cb"):
        files[f"live/{name}/terragrunt.hcl"] = unit(f"dependency.{up}.outputs.known", dependency(up, mock=False))
    repo = stack(BASE | files)
    assert set(repo.json("plan", "--all").statuses.values()) == {"changes"}
    repo.write({"live/b/terragrunt.hcl": unit("dependency.a.outputs.id", dependency("a", mock=False))})
    assert repo.json("plan", "--all").statuses == {"live/a": "changes", "live/b": "waiting", "live/c": "waiting"}
    repo.apply("--all")
    repo.write(
        {
            "live/a/fresh.tf": 'output "fresh" { value = "two" }',
            "live/b/terragrunt.hcl": unit("dependency.a.outputs.fresh", dependency("a", mock=False)),
        }
    )
    assert set(repo.json("plan", "--all").statuses.values()) == {"changes"}
    repo.apply("--all")
    assert value(repo, "c") == "two"


def test_mock_is_judged_by_what_the_code_uses(stack):
    skipped, disabled = dependency("up", "skip_outputs = true"), dependency("up", "enabled = false")
    barred = (
        'mock_outputs_merge_strategy_with_state = "shallow"',
        'mock_outputs_allowed_terraform_commands = ["validate"]',
    )
    files = {
        "up": unit(),
        "disguised": unit("base64encode(dependency.up.outputs.known)", skipped),
        "chosen": unit('true ? replace(dependency.up.outputs.known, "-", "_") : ""', skipped),
        "unbarred": unit("dependency.up.outputs.known", dependency("up", "enabled = false", barred[1])),
        "alike": unit('"a-mock-value"', skipped),
        "conditional": unit('false ? dependency.up.outputs.known : "none"', disabled),
        "barred": unit(
            'try(dependency.up.outputs.extra, "none")', dependency("up", *barred).replace("id =", "extra =")
        ),
        "typo": unit("dependency.up.outputs.knwon", dependency("up", mock=False)),
    }
    repo = stack(BASE | {f"live/{name}/terragrunt.hcl": code for name, code in files.items()})
    repo.apply("live/up")
    result = repo.json("plan", "--all", code=1)
    failed = {name.removeprefix("live/") for name, status in result.statuses.items() if status == "failed"}
    assert failed == {"disguised", "chosen", "unbarred", "typo"}
    assert "mock value of known" in error(result, "live/disguised")
    assert "Its outputs are id, known" in error(result, "live/typo")


def test_what_an_apply_would_trip_on_is_found_by_the_plan(stack):
    def for_apply(*words):
        return unit(inside=extra_arguments(*words).replace('"plan"', '"apply"'))

    ignored = 'errors {\n ignore "all" { ignorable_errors = [".*"] }\n}\n'
    cases = {
        "variable": (for_apply("-var", "value=late"), "does not set for plan"),
        "target": (for_apply("-target=a.b"), "-target"),
        "ignored": (unit('"x"', ignored, inside=hook("before", "plan", "exit 1")), "ended without running"),
        "untyped": (unit().replace("value =", "any ="), "value for var.any"),
    }
    files = {f"live/{name}/terragrunt.hcl": text for name, (text, _) in cases.items()} | {
        "live/untyped/more.tf": 'variable "any" { type = any }',
        "live/unended/terragrunt.hcl": unit('run_cmd("printf", "no-newline")'),
        "live/plan-only/terragrunt.hcl": unit('"x"', 'exclude {\n if = true\n actions = ["apply"]\n}\n'),
    }
    result = stack(BASE | files).json("plan", "--all", code=1)
    assert (result.statuses["live/unended"], result.statuses["live/plan-only"]) == ("changes", "unchanged")
    assert [name for name, (_, said) in cases.items() if said not in error(result, f"live/{name}")] == []


def test_what_a_command_gives_stays_out_of_terragrunts_errors(stack, tmp_path):
    (tmp_path / "vault").write_text("gooseberry-fool-4471")
    secret = f'run_cmd("--terragrunt-quiet", "cat", "{tmp_path}/vault")'
    variable = f'extra_arguments "e" {{\n commands = ["plan"]\n env_vars = {{ WORD = {secret} }}\n}}\n'
    files = {
        "live/variable/terragrunt.hcl": unit(inside=variable + hook("before", "plan", "set -x; test $WORD = x")),
        "live/local/terragrunt.hcl": unit(
            '"x"', f"locals {{ s = {secret} }}", inside=hook("before", "plan", "echo bad ${local.s} >&2; exit 1")
        ),
        "live/path/terragrunt.hcl": unit(f"file({secret})"),
        "live/argument/terragrunt.hcl": unit(inside=hook("before", "plan", "exit 1").replace('1"', f'1", {secret}')),
    }
    result = stack(BASE | files).run("plan", "--all", "--verbose", code=1)
    assert "no file exists" in result.out
    assert "bad (hidden)\n" in result.out
    assert "gooseberry" not in result.out + result.err


def test_failed_hook_is_run_again_before_dependants_go_on(world):
    gate = world.states / "open"
    world.start(files={"root.hcl": root(world.states), "modules/thing/main.tf": THING})
    pull = world.approved(
        {
            "live/a/terragrunt.hcl": unit(inside=hook("after", "apply", f"test -e {gate}")),
            "live/b/terragrunt.hcl": unit("dependency.a.outputs.known", dependency("a")),
        }
    )
    for _ in range(2):
        world.say(pull, "/apply live/a live/b")
        assert (world.values("a"), world.values("b")) == ({"thing": "one"}, {})
    gate.touch()
    world.say(pull, "/apply live/a live/b")
    assert world.values("b") == {"thing": "one"}


def test_paths_of_the_checkout_are_the_same_for_plan_and_apply(either):
    world = either
    world.start(files={"root.hcl": root(world.states), "modules/thing/main.tf": THING})
    here = 'resource "terraform_data" "here" { input = abspath(path.module) }'
    pull = world.approved({"live/a/terragrunt.hcl": unit("basename(get_repo_root())"), "live/a/here.tf": here})
    world.say(pull, "/apply")
    assert world.values("a")["thing"] == pull.repository.name.rpartition("/")[2]


def test_deleted_units_that_were_never_applied_come_to_an_end(stack):
    files = {
        "live/a/terragrunt.hcl": unit('"x"', "prevent_destroy = true"),
        "live/b/terragrunt.hcl": unit("dependency.a.outputs.known", dependency("a", mock=False)),
    }
    repo = stack(BASE | files)
    repo.write(dict.fromkeys(files))
    statuses = repo.json("plan", "--base", "HEAD", code=1).statuses
    assert statuses["live/a"] == "unchanged"
    assert statuses["live/b"] != "planning"


def test_unit_that_turns_out_to_have_lost_its_state_fails_its_plan(world):
    key = root(world.states).replace("${basename(path_relative_to_include())}", '${run_cmd("cat", "key")}')
    world.start(files={"root.hcl": key, "modules/thing/main.tf": THING})
    world.merge(world.approved({"live/a/terragrunt.hcl": unit(), "live/a/key": "old"}))
    pull = world.open({"live/a/key": "new"})
    assert conclusion(pull, "plan") == "failure"
    assert "now gives it an empty state" in summary(pull)


def test_terminal_runs_a_failed_hook_again(stack):
    repo = stack(BASE | {"live/a/terragrunt.hcl": unit(inside=hook("after", "apply", "exit 1"))})
    for _ in range(2):
        assert repo.json("apply", "--all", "--auto-approve", code=1).statuses == {"live/a": "failed"}


def test_variables_for_destroy_go_to_its_plan(stack):
    forced = extra_arguments("-var", "forced=yes").replace('"plan"', '"destroy"')
    rule = 'validation {\n condition = var.forced == "no"\n error_message = "It arrived."\n}'
    code = f'variable "forced" {{\n default = "no"\n {rule}\n}}\n'
    repo = stack(BASE | {"live/a/terragrunt.hcl": unit(inside=forced), "live/a/forced.tf": code})
    repo.apply("--all")
    assert "It arrived" in error(repo.json("destroy", "--all", "--auto-approve", code=1), "live/a")
