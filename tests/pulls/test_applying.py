import json
import re
import time

import pytest
from sqlalchemy import select

from ghapp.lifecycle.records import AuditEntry
from ghapp.server.settings import load_settings
from ghapp.server.startup import open_database
from ghapp.store.sql import tables
from tests.support.world import PROTECTED, conclusion, config, data, provisioner, replies, requiring, summary


def audit_trail(world):
    store = open_database(load_settings(world.door.environment))
    rows = store.rows(select(tables.audit).filter_by(repository=world.repo.id).order_by(tables.audit.c.id))
    store.engine.dispose()
    return [store.open(tables.audit, row.repository, row.number, row.sealed, AuditEntry) for row in rows]


def test_commands_get_a_reaction_and_only_real_ones_run(world):
    world.start()
    pull = world.approved(world.root("live/network", data("x")))
    for text in ("> /apply", "```\n/apply\n```", "/deploy now", "Shall I `/apply`?"):
        pull.comment("author", text)
    pull.comment("ci[bot]", "/apply")
    pull.edit_comment(pull.comment("reviewer", "Looks fine"), "/apply", user="author")
    assert "Did you mean `live/network`?" in world.say(pull, "/apply live/netwrok")
    assert [each.body for each in pull.comments if each.reactions] == ["/apply live/netwrok"]
    assert "`/unlock [COMPONENT…]`" in world.say(pull, "/help")
    assert not world.state("live/network")
    assert "Applied `live/network`" in world.say(pull, "\r\n/APPLY Live/Network/\r\n\r\n")


def test_command_text_reaches_no_shell(world):
    world.start()
    # Planpost itself could write here. A plan could not, so its shell would give itself away by expanding the text.
    mark = world.states / "touched"
    world.repo.commit("--upload-pack=x", {"README.md": "A base\n"})
    keyed = 'resource "terraform_data" "x" {\n  for_each = toset(["$(echo key)", "key"])\n}\n'
    world.merge(world.approved(world.root("a", keyed)))
    files = world.root("a", keyed) | {"a/notes.tf": "# affected\n"}
    pull = world.open(files, branch=f"$(touch${{IFS}}{mark})", base="--upload-pack=x")
    assert conclusion(pull, "plan") == "success"
    assert "There is no component `a;touch`" in world.say(pull, f"/plan a;touch {mark}")
    assert "There is no component `$(touch`" in world.say(pull, f"/plan $(touch {mark})")
    assert "has no option" in world.say(pull, "/plan -destroy")
    world.say(pull, '/plan a --replace terraform_data.x["$(echo key)"]')
    [row] = re.findall(r"^\|.*\*\*replace\*\*.*", summary(pull), re.MULTILINE)
    assert 'terraform_data.x["$(echo key)"]' in row
    world.say(pull, f"/plan a --replace '$(touch {mark})'")
    assert conclusion(pull, "plan") == "failure"
    assert not mark.exists()


def test_draft_code_owners_and_teams_gate_an_apply(world):
    world.hub.create_team("acme/platform", ["admin"])
    world.start(config=config(apply={"teams": ["platform"]}), files={"CODEOWNERS": "* @admin\n"})
    world.repo.required_approvals, world.repo.require_code_owners = 1, True
    pull = world.approved(world.root("a", data("x")), draft=True)
    assert "none of the teams" in world.say(pull, "/apply", "author")
    assert "draft" in world.say(pull, "/apply", "admin")
    pull.mark_ready()
    assert "code owner" in world.say(pull, "/apply", "admin")
    assert not world.state("a")
    pull.approve("admin")
    assert "Applied" in world.say(pull, "/apply", "admin")


def test_closed_pull_request_keeps_its_hold_until_unlocked(world):
    world.start(world.root("a", data("x")))
    first = world.approved({"a/first.tf": data("first")})
    second = world.open({"a/second.tf": data("second")})
    world.say(first, "/apply")
    assert "terraform_data.first" in summary(second)
    first.close()
    world.settle()
    assert "no longer matches" in summary(first)
    assert f"#{first.number} has a hold of its own" in world.say(second, "/unlock")
    assert "Released `a`" in world.say(first, "/unlock")
    assert "Held by" not in summary(second)
    second.approve()
    world.merge(second)
    assert world.values("a").keys() == {"x", "second"}


def test_root_added_applied_and_removed_can_be_destroyed(world):
    world.start()
    pull = world.approved(world.root("trial", data("x")) | {"README.md": "Stays\n"})
    world.say(pull, "/apply")
    world.push(pull, dict.fromkeys(world.root("trial")))
    assert "/destroy trial" in summary(pull)
    world.say(pull, "/destroy trial")
    pull.approve()
    world.say(pull, "/apply")
    assert not world.values("trial")


def test_deleted_root_is_destroyed_only_by_destroy(world):
    output = 'output "name" {\n  value = "net"\n}\n'
    kept = config(components=[{"path": "keep", "destroy": False}])
    roots = world.root("base", data("x"), output), world.root("top", world.reads("base"), data("y"))
    world.start(*roots, files=world.root("keep", data("z")), config=kept)
    pull = world.approved(dict.fromkeys(world.root("top")))
    assert "destroy: false" in world.say(pull, "/destroy keep")
    world.merge(pull)
    assert "/destroy top" in world.say(pull, "/apply", "reviewer")
    world.say(pull, "/destroy top")
    assert "lacks 1 approval" in world.say(pull, "/apply", "author")
    assert world.values("top") == {"y": "v1"}
    world.say(pull, "/apply", "reviewer")
    assert not world.values("top")
    assert conclusion(pull, "apply") == "success"


def test_destroy_refuses_what_a_living_component_needs(world):
    output = 'output "name" {\n  value = "net"\n}\n'
    world.start(world.root("base", data("x"), output), world.root("top", world.reads("base"), data("y")))
    pull = world.open({"README.md": "Tear down\n"})
    assert "`top`" in world.say(pull, "/destroy base")
    world.say(pull, "/destroy base top")
    pull.approve()
    assert "must be applied first" in world.say(pull, "/apply base")
    world.say(pull, "/apply")
    assert not world.values("base")
    assert not world.values("top")


def test_emergency_skips_reviews_but_not_protection_and_is_audited(world):
    world.start(world.root("a", data("x"), data("db", "v1", PROTECTED)), config=config(apply={"emergency": ["admin"]}))
    world.repo.required_checks = ["tests"]
    pull = world.open(world.root("a", data("x")))
    assert "not listed" in world.say(pull, "/apply --emergency outage", "author")
    assert "protected" in world.say(pull, "/apply --emergency outage", "admin")
    assert "db" in world.values("a")
    world.say(pull, "/apply --allow terraform_data.db --emergency the site is down", "admin")
    assert "db" not in world.values("a")
    assert "the site is down" in summary(pull)
    *_, last = trail = audit_trail(world)
    assert [entry.event for entry in trail] == ["refused", "refused", "began", "applied"]
    assert (last.by, last.emergency, last.allowed) == ("admin", "the site is down", ("terraform_data.db",))
    assert (last.commit, last.counts["destroy"]) == (pull.head, 1)


def test_failure_stops_later_stages(world):
    world.start(config=config(apply={"stages": ["dev*", "prod*"]}))
    failing = world.root("dev", data("x", "v1", provisioner("false")))
    pull = world.approved(failing | world.root("dev-other", data("y")) | world.root("prod", data("z")))
    assert "must be applied first" in world.say(pull, "/apply prod")
    world.merge(pull)
    assert world.values("dev-other") == {"y": "v1"}
    assert not world.state("prod")
    assert conclusion(pull, "apply") == "failure"


def test_volatile_value_is_suggested_and_then_ignored(world):
    world.start()
    pull = world.approved(world.root("a", data("x", "built ${plantimestamp()}")))
    time.sleep(1)
    [suggested] = re.findall(r"`volatile` in `planpost.yml`: `(.+?)`", world.say(pull, "/apply"))
    world.repo.commit("main", {"planpost.yml": config(volatile=[suggested])})
    world.settle()
    pull.approve()
    time.sleep(1)
    world.say(pull, "/apply")
    assert world.values("a")["x"].startswith("built 20")


def test_automerge_merges_once_everything_is_applied(world):
    world.start(config=config(apply={"automerge": True}))
    refused = world.approved(world.root("a", data("x")))
    world.say(refused, "/apply")
    assert not refused.merged
    assert "could not be merged" in replies(refused)[-1]
    world.hub.grant(contents="write")
    world.hub.expire_tokens()
    try:
        pull = world.approved(world.root("b", data("y")) | world.root("c", data("z")))
        world.say(pull, "/apply b")
        assert not pull.merged
        world.say(pull, "/apply c")
        assert pull.merged
    finally:
        world.hub.grant(contents="read")


def test_comment_shows_progress_while_an_apply_runs(world):
    world.start()
    slow = data("slow", "v1", "depends_on = [terraform_data.quick]", world.pausing())
    pull = world.approved(world.root("a", data("quick"), slow))
    pull.comment("author", "/apply")
    world.hub.wait_for(lambda: "1 of 2" in summary(pull))
    assert pull.check("planpost/apply").status == "in_progress"
    helped = pull.comment("author", "/help")
    world.hub.wait_for(lambda: helped.reactions)
    pull.commit({"README.md": "A push never cancels an apply\n"})
    world.resume()
    world.settle()
    assert world.values("a").keys() == {"quick", "slow"}
    assert conclusion(pull, "apply") == "success"


def test_token_expiring_mid_apply_is_renewed(world):
    world.start()
    pull = world.approved(world.root("a", data("x", "v1", world.pausing())))
    pull.merge()
    world.hub.wait_for(world.trace)
    world.hub.expire_tokens()
    world.resume()
    world.settle()
    assert conclusion(pull, "apply") == "success"
    assert "approved by `reviewer`" in summary(pull)


def test_file_made_by_plan_is_there_at_apply(world):
    world.start()
    script = 'echo made > made.txt; echo \'{"path": "made.txt"}\''
    blocks = (
        requiring("external"),
        f'data "external" "build" {{\n  program = ["sh", "-c", {json.dumps(script)}]\n}}\n',
        data("x", "v1", provisioner(f"cat ${{data.external.build.result.path}} >> {world.states}/trace")),
    )
    world.merge(world.approved(world.root("a", *blocks)))
    assert world.trace() == ["made"]


def test_disposable_state_is_refused(world):
    world.start()
    pull = world.approved({"a/main.tf": data("x", "v1", world.noting("ran")), "a/terraform.tfvars": ""})
    assert "comment `/apply`" not in summary(pull)
    assert "**Not applied:** `a`. Its state is a local file" in world.say(pull, "/apply")
    assert not world.trace()
    assert not [entry for entry in audit_trail(world) if entry.event == "began"]


def test_engine_that_the_repository_does_not_name_never_applies(world):
    world.start(config="apply: {}\n")
    pull = world.approved(world.root("a", data("x")))
    assert conclusion(pull, "plan") == "success"
    assert "`engine:" in world.say(pull, "/apply")
    assert not world.state("a")


def test_plan_cannot_read_app_secrets(world):
    world.start()
    server = world.door
    secrets = {
        "key": server.key_file,
        "database": server.data_dir / "planpost.db",
        "parent": f"/proc/{server.processes[0].pid}/environ",
        "clone": server.data_dir / "clones" / str(world.repo.id) / "HEAD",
        "granted": world.states / "public",
    }
    secrets["granted"].write_text("open")
    probes = "".join(
        f'resource "terraform_data" "{name}" {{\n  count = can(filesha1("{path}")) ? 1 : 0\n}}\n'
        for name, path in secrets.items()
    )
    pull = world.open(world.root("a", probes))
    assert [name for name in secrets if f"terraform_data.{name}" in summary(pull)] == ["granted"]


def test_plan_and_apply_get_separate_environments(world):
    world.start()
    variable = 'variable "stage" {\n  default = "unset"\n}\n'
    planned = 'resource "terraform_data" "x" {\n  count = var.stage == "plan" ? 1 : 2\n}\n'
    dump = data("env", "v1", provisioner(f"env > {world.states}/trace"))
    pull = world.approved(world.root("a", variable, planned) | world.root("b", dump))
    assert "x[1]" not in summary(pull)
    assert "differed from the approved one" in world.say(pull, "/apply")
    names = [word.partition("=")[0] for word in world.trace()]
    assert "TF_VAR_operation" in names
    assert not [name for name in names if name.startswith(("PLANPOST_", "GIT_CONFIG_VALUE", "TF_VAR_stage"))]


@pytest.mark.parametrize(("source", "outcome"), [("acme/modules", "success"), ("acme/vault", "failure")])
def test_only_listed_module_repositories_can_be_read(world, source, outcome):
    if source not in world.hub.repositories:
        world.hub.create_repository(source, {"thing/main.tf": data("private")})
    world.start()
    pull = world.open(world.root("a", f'module "m" {{\n  source = "git::{world.hub.url}/{source}.git//thing"\n}}\n'))
    assert conclusion(pull, "plan") == outcome
    assert ("terraform_data.private" in summary(pull)) == (outcome == "success")


def test_unchanged_dependant_is_planned_again_after_its_upstream(world):
    size = world.states / "size"
    size.write_text("small")
    user = f'resource "terraform_data" "y" {{\n  input = file("{size}")\n}}\n'
    world.start(world.root("down", user), config=config(components=[{"path": "down", "depends_on": ["up*"]}]))
    upstream = world.root("up", data("x", "v1", provisioner(f"printf large > {size}")))
    pull = world.approved(upstream | {"down/notes.tf": "# affected, and so far unchanged\n"})
    world.merge(pull)
    assert world.values("down") == {"y": "small"}
    assert "terraform_data.y" in summary(pull)
    assert conclusion(pull, "apply") == "action_required"


def test_rewritten_branch_is_no_dead_end(world):
    start = world.start(world.root("a", data("x"))).branches["main"]
    world.merge(world.approved({"a/lost.tf": data("lost")}))
    world.repo.push("main", start)
    pull = world.approved({"a/more.tf": data("y")})
    assert "This code lacks" in world.say(pull, "/apply")
    assert "lost" in world.values("a")
    world.say(pull, "/unlock a")
    world.say(pull, "/apply")
    assert world.values("a").keys() == {"x", "y"}


def test_halted_and_failed_hooks_resume_on_apply(world):
    script = f'[ "$PLANPOST_COMPONENT" != a ] || exit $(cat {world.states}/code)'
    hooks = {"after_apply": [{"run": ["sh", "hook.sh"]}]}
    stages = {"stages": ["a", "b"]}
    world.start(config=json.dumps({"engine": "opentofu", "apply": stages, "hooks": hooks}), files={"hook.sh": script})
    roots = world.root("a", data("x", "v1", world.noting("a"))) | world.root("b", data("y", "v1", world.noting("b")))
    pull = world.approved(roots | {"hook.sh": "exit 0"})
    (world.states / "code").write_text("1")
    world.merge(pull)
    assert (world.trace(), conclusion(pull, "apply")) == (["a"], "failure")
    (world.states / "code").write_text("75")
    world.say(pull, "/apply")
    assert world.trace() == ["a"]
    assert "halted" in summary(pull)
    assert conclusion(pull, "apply") == "action_required"
    (world.states / "code").write_text("0")
    world.say(pull, "/apply")
    assert (world.trace(), conclusion(pull, "apply")) == (["a", "b"], "success")


def test_protection_in_a_downloaded_module_survives_a_stopped_merge(world):
    module = world.hub.repositories["acme/modules"]
    module.commit("main", {"guarded/main.tf": data("db", "v1", PROTECTED)})
    world.start()
    call = f'module "m" {{\n  source = "git::{module.url}.git//guarded"\n}}\n'
    world.merge(world.approved(world.root("a", data("x"), call)))
    world.merge(world.approved(world.root("a", data("x"))))
    later = world.approved({"a/more.tf": data("y")})
    world.merge(later)
    assert world.values("a").keys() == {"x", "db"}
    assert "--allow module.m.terraform_data.db" in summary(later)


def test_merge_is_not_applied_while_the_branch_lacks_it(world):
    start = world.start().branches["main"]
    pull = world.approved(world.root("a", data("x")))
    world.settle()
    world.hub.deliveries.hold()
    merged = pull.merge()
    world.repo.push("main", start)
    world.hub.deliveries.release()
    world.hub.wait_for(lambda: "does not show the merge yet" in world.door.log.read_text())
    assert not world.state("a")
    world.repo.push("main", merged)
    world.settle()
    assert world.values("a") == {"x": "v1"}
