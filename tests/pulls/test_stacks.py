"""One approval for components that read each other's outputs."""

import pytest

from ghapp.server.settings import load_settings
from ghapp.server.startup import open_database
from ghapp.store.sql.records import SqlStore
from tests.support.world import conclusion, config, data, provisioner, replies, summary

ENGINES = {"opentofu": "tofu", "terraform": "terraform"}


def made(name, expression, *extra):
    return f'resource "terraform_data" "{name}" {{\n  input = {expression}\n' + "\n".join([*extra, "}\n"])


def output(name, expression, *extra):
    return f'output "{name}" {{\n  value = {expression}\n' + "\n".join([*extra, "}\n"])


def of(upstream, name):
    return f"data.terraform_remote_state.{upstream}.outputs.{name}"


def three_layers(world):
    return (
        world.root("net", data("vpc"), output("id", "terraform_data.vpc.id"), output("zone", '"east"'))
        | world.root(
            "db", world.reads("net"), made("db", of("net", "id")), output("host", f'"db.${{{of("net", "zone")}}}"')
        )
        | world.root("app", world.reads("db"), made("web", of("db", "host")))
    )


def test_new_stack_needs_one_approval(either, engine):
    world = either
    world.start(config=config(engine=engine))
    pull = world.approved(three_layers(world))
    assert all(part in summary(pull) for part in ("3 to create", "known after apply: input", 'input = "db.east"'))
    assert "of its own" not in summary(pull)
    world.merge(pull)
    assert (world.values("app"), replies(pull)) == ({"web": "db.east"}, [])
    assert world.values("db") == {"db": world.state("net")["outputs"]["id"]["value"]}


def test_stack_applied_a_layer_at_a_time_keeps_its_approval(either):
    world = either
    world.start()
    pull = world.approved(three_layers(world))
    for name in ("net", "db", "app"):
        assert f"Applied `{name}`" in world.say(pull, f"/apply {name}")


def test_changed_output_plans_its_readers(either, engine):
    world = either
    world.start(
        world.root("net", output("cidr", '"old"'), output("zone", '"east"')),
        world.root("user", world.reads("net"), made("x", of("net", "cidr")), output("copy", of("net", "cidr"))),
        world.root("further", world.reads("user"), made("x", of("user", "copy"))),
        world.root("bystander", world.reads("net"), made("x", of("net", "zone"))),
        config=config(engine=engine),
        engine=ENGINES[engine],
    )
    pull = world.open({"net/main.tf": output("cidr", '"old"') + output("zone", '"east"') + data("x")})
    assert "`user`" not in summary(pull)
    world.push(pull, {"net/main.tf": output("cidr", '"new"') + output("zone", '"east"')})
    assert ("`further`" in summary(pull), "bystander" in summary(pull)) == (True, False)
    pull.approve()
    world.say(pull, "/plan")
    world.merge(pull)
    assert (world.values("user"), world.values("further"), replies(pull)[1:]) == ({"x": "new"}, {"x": "new"}, [])


def test_reader_leaves_with_the_change_to_its_output(world):
    world.start(
        world.root("net", output("cidr", '"old"')), world.root("user", world.reads("net"), made("x", of("net", "cidr")))
    )
    pull = world.open({"net/main.tf": output("cidr", '"new"')})
    assert "`user`" in summary(pull)
    world.push(pull, {"net/main.tf": output("cidr", '"old"') + data("x")})
    assert "`user`" not in summary(pull)


@pytest.mark.parametrize("surprise", ["another change", "a known value"])
def test_unknown_output_covers_nothing_else(world, engine, surprise):
    setting = world.states / "setting"
    setting.write_text("one")
    read = f'file("{setting}")'
    rest = made("y", '"y"', f'count = {read} == "one" ? 0 : 1') if surprise == "another change" else made("y", read)
    world.start(config=config(engine=engine))
    net = world.root(
        "net", data("vpc", "v1", provisioner(f"printf two > {setting}")), output("id", "terraform_data.vpc.id")
    )
    pull = world.approved(net | world.root("app", world.reads("net"), made("x", of("net", "id")), rest))
    assert "differed from the approved one" in world.say(pull, "/apply")
    assert "lacks 1 approval" in world.say(pull, "/apply")
    assert (world.values("net"), world.state("app")) == ({"vpc": "v1"}, {})


def test_output_from_somebody_elses_apply_is_not_covered(world):
    world.start(world.root("net"))
    net = {"net/main.tf": data("vpc") + output("id", "terraform_data.vpc.id")}
    pull = world.approved(net | world.root("app", world.reads("net"), made("x", of("net", "id"))))
    world.apply_by_hand(world.root("net") | net)
    assert "Not applied:** `app`" in world.say(pull, "/apply")
    assert not world.state("app")


def test_unknown_key_falls_back_to_waiting(world, engine):
    world.start(config=config(engine=engine))
    net = world.root("net", data("vpc"), output("ids", "[terraform_data.vpc.id]"))
    pull = world.approved(
        net | world.root("app", world.reads("net"), made("x", "1", f"for_each = toset({of('net', 'ids')})"))
    )
    assert "`app` cannot be planned yet. It will need an approval of its own" in summary(pull)
    assert conclusion(pull, "plan") == "success"
    world.merge(pull)
    assert ("only partly applied" in replies(pull)[0], world.state("app")) == (True, {})
    world.say(pull, "/apply", "reviewer")
    assert world.values("app") == {"x": 1}


def test_possible_replacement_counts_for_protection(world):
    vpc = output("id", "terraform_data.vpc.output")
    world.start(
        world.root("net", data("vpc"), vpc),
        world.root("db", world.reads("net"), made("db", "1", f"triggers_replace = {of('net', 'id')}")),
        config=config(protect=["terraform_data.db"]),
    )
    before = world.state("db")
    pull = world.approved({"net/main.tf": data("vpc", "v2") + vpc})
    assert "**may happen**, if `triggers_replace` comes out different" in summary(pull)
    assert "protected resources: `terraform_data.db`" in world.say(pull, "/apply")
    assert world.state("db") == before


def test_sensitive_output_is_neither_shown_nor_stored(world):
    world.start()
    secret = output("word", 'join("", ["gooseb", "erry77"])', "sensitive = true")
    pull = world.approved(
        world.root("net", secret) | world.root("app", world.reads("net"), made("x", of("net", "word")))
    )
    stored = repr(SqlStore(open_database(load_settings(world.door.environment)), world.repo.id).load(pull.number))
    world.merge(pull)
    assert world.values("app") == {"x": "gooseberry77"}
    assert "gooseberry77" not in "".join((stored, summary(pull), *pull.bot_comments[0].earlier))


def test_fix_to_one_layer_finishes_the_stack(either):
    world = either
    world.start()
    host = output("host", '"db"')
    first = world.approved(
        world.root("db", data("x", "v1", provisioner("false")), host)
        | world.root("app", world.reads("db"), made("web", of("db", "host")))
    )
    world.merge(first)
    fix = world.approved({"db/main.tf": data("x") + host})
    assert "`app`" in summary(fix)
    world.merge(fix)
    assert (world.values("app"), replies(fix)) == ({"web": "db"}, [])


def test_reader_that_a_closed_pull_request_left_behind_is_planned(world):
    world.start(
        world.root("net", output("cidr", '"old"')), world.root("user", world.reads("net"), made("x", of("net", "cidr")))
    )
    change = {"net/main.tf": output("cidr", '"new"')}
    first = world.approved(change)
    world.say(first, "/apply net")
    first.close()
    assert "1 to update" in summary(world.open(change))


def test_unknown_value_that_comes_out_as_it_was_stops_nothing(world):
    def net(version):
        return data("vpc", {"zone": "east", "version": version}) + output("zone", "terraform_data.vpc.output.zone")

    world.start(
        world.root("net", net(1)),
        world.root("db", world.reads("net"), made("x", of("net", "zone")), output("zone", "terraform_data.x.output")),
        world.root("app", world.reads("db"), made("x", of("db", "zone"))),
    )
    pull = world.approved({"net/main.tf": net(2), "app/more.tf": data("y")})
    world.merge(pull)
    assert (world.values("app"), replies(pull)) == ({"x": "east", "y": "v1"}, [])
