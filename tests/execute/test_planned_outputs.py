"""Dependants are planned against their upstreams' planned outputs, however their code reaches them."""

import os
import random

import pytest

from tests.execute.stacks import output, reads, thing

UP = "data.terraform_remote_state.up.outputs"


def applies_on_one_answer(repo, *arguments):
    """A second question would find no answer."""
    done = repo.json("apply", *arguments, answers="yes\n")
    assert done.err.count("Type yes") == 1
    assert set(repo.json("plan", "--all").statuses.values()) == {"unchanged"}
    return done


def inputs(component):
    found = ((each["address"], one) for each in component["resources"] for one in each.get("attributes", ()))
    return {address: one["after"] for address, one in found if one["path"] == "input"}


def test_outputs_arrive_through_locals_modules_sets_and_defaults(stack, engine):
    subnets = '{ a = { id = terraform_data.vpc.id, zone = "east" } }'
    up = (
        thing("vpc")
        + output("subnets", subnets)
        + output("names", 'toset(["m", "n"])')
        + output("odd", r'"$${x} %%{y} \"é"')
    )
    with_defaults = reads("up").replace("}\n}", '}\n  defaults = { absent = "fallback" }\n}')
    app = (
        f"""locals {{ up = {UP} }}
module "inner" {{ source = "../inner" }}
"""
        + with_defaults
    )
    app += thing("zone", "each.value.zone", "for_each = local.up.subnets") + thing("id", "local.up.subnets.a.id")
    app += thing("name", "each.key", "for_each = local.up.names") + thing("default", f"{UP}.absent")
    repo = stack(
        {"up/main.tf": up, "app/main.tf": app, "inner/main.tf": reads("up") + thing("odd", f"{UP}.odd")}, engine
    )
    files, planned = repo.files(), repo.json("plan", "--all", "--values", "all").components["app"]
    assert inputs(planned) == {
        'terraform_data.zone["a"]': '"east"',
        "terraform_data.id": "(known after apply)",
        'terraform_data.name["m"]': '"m"',
        'terraform_data.name["n"]': '"n"',
        "terraform_data.default": '"fallback"',
        "module.inner.terraform_data.odd": r'"${x} %{y} \"é"',
    }
    assert (planned["assumes"], repo.files()) == (["up"], files)
    applies_on_one_answer(repo, "--all")


@pytest.mark.parametrize("form", ["for_each", "a module called twice"])
def test_one_block_reads_an_old_and_a_new_state(stack, engine, form):
    reader = (
        'data "terraform_remote_state" "up" {\n  backend = "local"\n'
        '  config  = { path = "../${%s}/terraform.tfstate" }\n%s\n}\n'
    )

    def app(*names):
        if form == "for_each":
            block = reader % ("each.key", f"for_each = toset({list(names)})".replace("'", '"'))
            return block + thing("x", "each.value.outputs.v", "for_each = data.terraform_remote_state.up")
        return "".join(f'module "{name}" {{\n  source = "../reader"\n  name = "{name}"\n}}\n' for name in names)

    module = 'variable "name" {}\n' + reader % ("var.name", "") + thing("x", f"{UP}.v")
    files = {f"{name}/main.tf": output("v", f'"{name}-1"') for name in ("old", "same")} | {
        "app/main.tf": app("old", "same")
    }
    repo = stack(files | ({} if form == "for_each" else {"reader/main.tf": module}), engine)
    applies_on_one_answer(repo, "--all")
    repo.write(
        {
            "old/main.tf": output("v", '"old-2"'),
            "new/main.tf": output("v", '"new-1"'),
            "app/main.tf": app("old", "same", "new"),
        }
    )
    assert sorted(inputs(repo.json("plan", "--base", "HEAD").components["app"]).values()) == ['"new-1"', '"old-2"']
    applies_on_one_answer(repo, "--base", "HEAD")


def test_each_workspace_reads_its_own_upstream(stack, engine):
    reader = reads("up").replace(
        'path = "../up/terraform.tfstate" }',
        'workspace_dir = "../up/terraform.tfstate.d" }\n  workspace = terraform.workspace',
    )
    files = {"up/main.tf": output("v", '"in-${terraform.workspace}"'), "app/main.tf": reader + thing("x", f"{UP}.v")}
    repo = stack(files, engine, components=[{"path": path, "workspaces": ["dev", "prod"]} for path in ("up", "app")])
    planned = repo.json("plan", "--all", "--values", "all").components
    assert [inputs(planned[f"app:{name}"]) for name in ("dev", "prod")] == [
        {"terraform_data.x": f'"in-{name}"'} for name in ("dev", "prod")
    ]


def test_readers_join_a_change_but_not_a_named_component(stack):
    repo = stack({"up/main.tf": output("v", "1"), "app/main.tf": reads("up") + thing("x", f"{UP}.v")})
    repo.apply("--all")
    repo.write({"up/main.tf": output("v", "2")})
    named = repo.json("plan", "up")
    assert (named.statuses, named.components["up"]["downstream"]) == ({"up": "changes"}, ["app"])
    assert repo.json("drift", "--all").statuses == {"up": "changes", "app": "unchanged"}
    assert repo.json("plan", "--base", "HEAD").statuses == {"up": "changes", "app": "changes"}
    repo.write({"up/main.tf": output("renamed", "1")})
    assert 'attribute named "v"' in repo.json("plan", "--base", "HEAD", code=1).components["app"]["error"]


def test_target_and_no_refresh(stack):
    repo = stack({"a/main.tf": thing("x") + thing("y")})
    done = repo.apply("a", "--target", "terraform_data.x", "--no-refresh").components["a"]
    assert (done["targets"], done["refreshed"], repo.state("a")) == (["terraform_data.x"], False, ["terraform_data.x"])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "1"))))
def test_generated_stack_applies_on_one_answer(stack, engine, seed):
    chance = random.Random(seed)

    def expression(sources, depth=0):
        kind = chance.choice(["source"] * 2 + ["literal", "list", "set", "object", "text"] * (depth < 2))
        if kind in ("source", "literal"):
            return chance.choice(sources) if kind == "source" and sources else f'"v{chance.randrange(3)}"'
        one, other = (expression(sources, depth + 1) for _ in range(2))
        texts = f"jsonencode({one}), jsonencode({other})"
        return {
            "list": f"[{one}, {other}]",
            "set": f"toset([{texts}])",
            "object": f"{{ a = {one}, b = {other} }}",
            "text": f'join("-", [{texts}])',
        }[kind]

    def layers():
        for layer in range(3):
            sources = [f"data.terraform_remote_state.l{below}.outputs.o{n}" for below in range(layer) for n in range(2)]
            code = "".join(reads(f"l{below}") for below in range(layer))
            for n in range(2):
                trigger = f"triggers_replace = {expression(sources)}" if chance.random() < 0.5 else ""
                code += thing(f"r{n}", expression(sources), trigger)
                code += output(
                    f"o{n}", expression([*sources, f"terraform_data.r{n}.id", f"terraform_data.r{n}.output"])
                )
            yield f"l{layer}/main.tf", code

    repo = stack(dict(layers()), engine)
    applies_on_one_answer(repo, "--all")
    repo.write(dict(list(layers())[: chance.randint(1, 2)]))
    applies_on_one_answer(repo, "--base", "HEAD")


def test_readers_with_conditions_dependencies_nulls_and_line_breaks(stack, engine):
    def reader(extra):
        return reads("up").replace("backend", f"{extra}\n  backend")

    condition = 'lifecycle {\npostcondition {\ncondition = self.outputs.v != ""\nerror_message = "Empty."\n}\n}'
    files = {
        "up/main.tf": output("v", '"one"') + output("none", "null"),
        "absent/main.tf": reads("up") + thing("x", f'try({UP}.none, "absent")'),
        "checked/main.tf": reader(condition) + thing("x", f"{UP}.v"),
        "later/main.tf": thing("first") + reader("depends_on = [terraform_data.first]") + thing("x", f"{UP}.v"),
        "broken/main.tf": reads("up") + thing("x", "(data.terraform_remote_state\n.up\n.outputs.v)"),
    }
    applies_on_one_answer(stack(files, engine), "--all")
