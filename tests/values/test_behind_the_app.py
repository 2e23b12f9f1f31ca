"""What reaches GitHub and the pages, through a real server."""

import json
import time
from html import unescape

import requests

from tests.execute.stacks import output, runs, thing
from tests.support.world import data, requiring, summary
from tests.values.planting import external

ROLE = "arn:aws:iam::210987654321:role/deploy"


def on_github(pull, *components):
    checks = [pull.check(f"planpost/{name}") for name in components]
    return "\n".join([*(each.body for each in pull.bot_comments), *(repr(vars(each)) for each in checks)])


def on_the_pages(world, pull):
    url = f"{world.door.url}/repos/acme/{world.name}/pull/{pull.number}"
    with requests.Session() as browser:
        browser.trust_env = False
        browser.post(browser.get(url).url, {"login": "reviewer"})
        answers = [browser.get(url + tab) for tab in ("", "/log", "/timings")]
    assert [each.url for each in answers] == [url, f"{url}/log", f"{url}/timings"]
    return unescape("\n".join(each.text for each in answers))


def test_granted_values_stay_out(world):
    script = 'set -x; test "$MYSQL_PWD $ANYTHING" = "$AWS_REGION"'
    hooks = {"after_plan": [{"run": ["sh", "-c", f"{script} || true"]}]}
    world.start(config=json.dumps({"engine": "opentofu", "apply": {}, "values": "all", "hooks": hooks}))
    pull = world.approved(world.root("granted", 'variable "granted" {}\n', thing("x", "var.granted", runs(script))))
    previewed = summary(pull)
    world.say(pull, "/apply")
    assert "+ input = (sensitive)" in previewed
    for text in (previewed, summary(pull), on_the_pages(world, pull)):
        assert "+ test (sensitive) (sensitive) = eu-west-3" in text
        assert [word for word in ("gooseberry", "rhubarb", "quince") if word in text + on_github(pull, "plan")] == []


def test_upstream_secret_stays_off_the_page(world):
    (world.states / "secret").write_text("vault.marzipan.example.com")
    secret = f'file("{world.states}/secret")'
    world.start(world.root("up", output("hush", secret, sensitive=True), output("role", json.dumps(ROLE))))
    use = "data.terraform_remote_state.up.outputs"
    readers = thing("x", f"[{use}.hush, {use}.role]"), thing("y", extra=f"for_each = toset([{use}.hush])")
    pull = world.open(world.root("down", world.reads("up"), *readers))
    pages = on_the_pages(world, pull)
    assert f'input = [(sensitive), "{ROLE}"]' in pages
    assert "+ (sensitive value)," in pages.partition("As the engine prints it")[2]
    assert "terraform_data.y[hidden-" in pages
    assert "marzipan" not in pages + on_github(pull, "plan")


def test_hidden_value_is_in_no_comment_annotation_or_page(world):
    (world.states / "vault.json").write_text('{"v": "tiger/lily-marmalade"}')
    world.start()
    source = requiring("external") + external("vault", world.states / "vault.json")
    pull = world.open(world.root("a", source, thing("x", "tonumber(data.external.vault.result.v)")))
    (annotation,) = pull.check("planpost/plan").annotations
    said = on_github(pull, "plan") + on_the_pages(world, pull)
    assert 'cannot convert "(hidden)" to number' in annotation["message"]
    assert [word for word in ("tiger", "lily", "marmalade") if word in said] == []


def test_a_public_repository_hides_identifiers(world):
    (world.states / "role").write_text(ROLE)
    code = world.root("a", thing("x", f'file("{world.states}/role")'))
    world.start()
    assert f'+ input = "{ROLE}"' in summary(world.open(code))
    world.repo.private = False
    assert "+ input = (hidden)" in summary(world.open(code))


def test_each_cause_of_a_difference_has_its_own_remedy(world):
    world.start()
    (world.states / "size").write_text("small")
    by_change = world.root("changed", thing("x", f'file("{world.states}/size")'))
    by_credentials = world.root("granted-differently", 'variable "stage" { default = "" }\n', thing("x", "var.stage"))
    every_plan = world.root("ticking", thing("x", "{ policy = plantimestamp() }"), data("y", "${plantimestamp()}"))
    pull = world.approved(by_change | by_credentials | every_plan)
    (world.states / "size").write_text("large")
    time.sleep(1)
    answers = {each.split("`")[1]: each for each in world.say(pull, "/apply").split("**Not applied:**")[1:]}
    assert "something has really changed" in answers["changed"]
    assert "The cause is the credentials" in answers["granted-differently"]
    assert "Give `terraform_data.x.input.policy` a steady value" in answers["ticking"]
    assert "`volatile` in `planpost.yml`: `terraform_data.y.input`." in answers["ticking"]
    assert "volatile" not in answers["changed"] + answers["granted-differently"]
    assert [world.state(name) for name in answers] == [{}, {}, {}]
