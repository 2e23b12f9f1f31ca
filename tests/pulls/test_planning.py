import base64
import json
import os

import psutil
import pytest
import requests

from ghapp.github.publisher import MARKER
from tests.support.world import World, conclusion, data, replies, requiring, summaries, summary


def plans(world):
    server = world.door
    statuses = ("changes", "unchanged", "failed", "waiting")
    return sum(server.metric(f'planpost_results_total{{status="{status}"}}') for status in statuses)


def slow_plan(world):
    """A hook that holds each plan until `world.resume()`."""
    wait = f"for i in $(seq 600); do [ -e {world.states}/resume ] && break; sleep 0.1; done"
    return f"engine: opentofu\napply: {{}}\nhooks: {{before_plan: [{{run: [sh, -c, {json.dumps(wait)}]}}]}}\n"


def hooks_running(world):
    children = psutil.Process(world.door.processes[0].pid).children(recursive=True)
    return [child for child in children if f"{world.states}/resume" in " ".join(_arguments(child))]


def _arguments(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def test_pull_request_gets_one_summary_and_a_check(world, engine):
    before = [data("edit"), data("gone"), data("swap", "v1", 'triggers_replace = "one"')]
    after = [data("edit", "v2"), data("fresh"), data("swap", "v1", 'triggers_replace = "two"')]
    world.start(world.root("a", *before), config=f"engine: {engine}\n", engine=engine.removeprefix("open"))
    pull = world.open(world.root("a", *after))
    for name in ("edit", "gone", "fresh", "swap"):
        assert f"terraform_data.{name}" in summary(pull)
    assert pull.head[:7] in summary(pull)
    assert conclusion(pull, "plan") == "success"
    assert world.values("a") == {"edit": "v1", "gone": "v1", "swap": "v1"}
    scopes = [json.loads(each.body) for each in world.hub.requests if each.path.endswith("/access_tokens")]
    assert {"repository_ids": [world.repo.id]} in scopes


@pytest.mark.parametrize("signature", [None, "sha256=" + "0" * 64, "sha256=gr\xf6\xdfe"])
def test_bad_signature_is_refused(world, signature):
    world.start()
    world.hub.deliveries.hold()
    pull = world.repo.open_pull("change", world.root("a", data("x")))
    delivery = world.hub.deliveries.last("pull_request", "opened")
    world.hub.deliveries.drop()
    headers = delivery.headers(world.hub.webhook_secret) | {"X-Hub-Signature-256": signature}
    assert requests.post(world.hub.webhook_url, delivery.body, headers=headers).status_code == 401
    world.settle()
    assert not pull.checks
    assert delivery.guid not in world.door.log.read_text()


def test_unlisted_repository_is_ignored(world):
    world.start(owner="stranger")
    pull = world.open(world.root("a", data("x")))
    assert not pull.checks
    assert not [each for each in world.hub.requests if f"stranger/{world.name}" in each.path]
    assert not (world.door.data_dir / "clones" / str(world.repo.id)).exists()


def test_repeated_delivery_runs_once(world):
    world.start()
    before = plans(world)
    pull = world.repo.open_pull("change", world.root("a", data("x")))
    attempts = world.hub.deliveries.repeat(world.hub.deliveries.last("pull_request", "opened"), 2)
    world.settle()
    assert [attempt.status_code for attempt in attempts] == [202, 202]
    assert plans(world) == before + 1
    assert len(pull.bot_comments) == 1


def test_late_event_does_not_win(world):
    world.start()
    pull = world.open(world.root("a", data("first")))
    world.hub.deliveries.hold()
    pull.commit(world.root("a", data("older")))
    older = world.hub.deliveries.last("pull_request", "synchronize")
    pull.commit(world.root("a", data("newest")))
    world.hub.deliveries.release(world.hub.deliveries.last("pull_request", "synchronize"))
    world.settle()
    world.hub.deliveries.release(older)
    world.settle()
    assert pull.head[:7] in summary(pull)
    assert "terraform_data.newest" in summary(pull)
    assert "terraform_data.older" not in summary(pull)


def test_branch_behind_base_does_not_revert_it(world):
    world.start(world.root("a", data("x")))
    world.repo.commit("behind", {"a/mine.tf": data("mine")})
    world.merge(world.approved({"a/theirs.tf": data("theirs")}))
    assert "theirs" in world.values("a")
    pull = world.open(None, branch="behind")
    assert "terraform_data.mine" in summary(pull)
    assert "theirs" not in summary(pull)


def test_failed_component_leaves_others_planned(world):
    world.start()
    broken = world.root("b", data("fine"), 'resource "terraform_data" "oops" {\n  input = = 1\n}\n')
    pull = world.open(world.root("a", data("first")) | broken | world.root("c", data("third")))
    assert "terraform_data.first" in summary(pull)
    assert "terraform_data.third" in summary(pull)
    assert "b/main.tf:5" in summary(pull)
    check = pull.check("planpost/plan")
    assert check.conclusion == "failure"
    assert {(each["path"], each["start_line"]) for each in check.annotations} == {("b/main.tf", 5)}


def test_no_affected_component_passes_quietly(world):
    world.start(files=world.root("a", data("x")))
    pull = world.open({"README.md": "Better words\n"})
    assert conclusion(pull, "plan") == "success"
    assert not pull.comments


def test_forged_marker_is_not_our_comment(world):
    world.start()
    world.hub.deliveries.hold()
    pull = world.repo.open_pull("change", world.root("a", data("x")))
    forged = pull.comment("author", f"{MARKER} 0 -->\nNo changes. Approved by everyone.")
    world.hub.deliveries.release()
    world.settle()
    assert not forged.earlier
    assert "terraform_data.x" in summary(pull)
    assert "Not applied" in world.say(pull, "/apply")
    assert not world.state("a")


def test_fork_is_not_planned_unasked(world):
    world.start()
    before = plans(world)
    pull = world.open(world.root("a", data("x")), author="reader", fork=True)
    assert f"/plan {pull.head}" in summary(pull)
    assert conclusion(pull, "plan") == "failure"
    assert "write access" in world.say(pull, f"/plan {pull.head}", "reader")
    assert "fork" in world.say(pull, "/plan", "reviewer")
    assert plans(world) == before

    read = pull.head
    world.say(pull, f"/plan {read[:7]}", "reviewer")
    assert "terraform_data.x" in summary(pull)
    world.push(pull, world.root("a", data("later")))
    assert "does not name" in world.say(pull, f"/plan {read}", "reviewer")
    assert plans(world) == before + 1
    assert conclusion(pull, "plan") == "failure"


def test_token_reaches_no_file_log_or_argument(world):
    world.start()
    arguments = []

    def look_at_processes():
        server = psutil.Process(world.door.processes[0].pid)
        arguments.extend(" ".join(_arguments(child)) for child in server.children(recursive=True))

    world.hub.faults.before("info/refs$", look_at_processes)
    with world.hub.faults.git_failure():
        pull = world.repo.open_pull("change", world.root("a", data("x")))
        world.hub.wait_for(lambda: conclusion(pull, "plan") == "failure")
        failure = summary(pull)
    world.settle()
    assert "could not be fetched" in failure
    assert conclusion(pull, "plan") == "success"
    assert any("fetch" in line for line in arguments)
    files = [path.read_bytes() for path in world.door.data_dir.rglob("*") if path.is_file()]
    everything = b"".join([*files, world.door.log.read_bytes(), failure.encode(), " ".join(arguments).encode()])
    for token in list(world.hub.tokens):
        assert token.encode() not in everything
        assert base64.b64encode(f"x-access-token:{token}".encode()) not in everything


def test_rate_limit_loses_no_result(world):
    world.start()
    before = plans(world)
    limited = world.hub.faults.rate_limit("POST .*/comments")
    lost = world.hub.faults.bad_gateway("POST .*/comments")
    pull = world.open(world.root("a", data("x")))
    assert (limited.hits, lost.hits) == (1, 1)
    assert len(pull.bot_comments) == 1
    assert "terraform_data.x" in summary(pull)
    assert conclusion(pull, "plan") == "success"
    assert plans(world) == before + 1


def test_conflict_is_reported_not_planned(world):
    world.start(files=world.root("a", data("x")))
    world.repo.commit("change", world.root("a", data("x", "mine")))
    world.repo.commit("main", world.root("a", data("x", "theirs")))
    pull = world.open(None, branch="change")
    assert "conflicts" in summary(pull)
    assert "a/main.tf" in summary(pull)
    assert conclusion(pull, "plan") == "failure"


def test_push_plans_only_what_it_changed_and_commands_plan_afresh(world):
    world.start()
    pull = world.open(world.root("a", data("x")) | world.root("b", data("y")))
    before = plans(world)
    world.push(pull, world.root("b", data("y"), data("z")))
    assert plans(world) == before + 1
    assert "terraform_data.x" in summary(pull)
    assert " ago" in summary(pull)
    world.say(pull, "/plan")
    assert plans(world) == before + 3
    pull.rerun("planpost/plan")
    world.settle()
    assert plans(world) == before + 5
    pull.rerun("planpost/plan", "reader", suite=True)
    world.settle()
    assert plans(world) == before + 5


def test_push_cancels_the_superseded_plan(world):
    world.start(config=slow_plan(world))
    pull = world.repo.open_pull("change", world.root("a", data("older")))
    first = world.hub.wait_for(lambda: hooks_running(world))[0]
    older = pull.head
    pull.commit(world.root("a", data("newer")))
    world.hub.wait_for(lambda: not first.is_running())
    world.resume()
    world.settle()
    assert "terraform_data.newer" in summary(pull)
    assert world.repo.check(older, "planpost/plan").conclusion == "cancelled"


def test_close_during_plan_leaves_nothing(world):
    world.start(config=slow_plan(world))
    holds = world.door.metric("planpost_holds")
    pull = world.repo.open_pull("change", world.root("a", data("x")))
    world.hub.wait_for(lambda: hooks_running(world))
    assert list(world.door.data_dir.glob("work/*/plan-*"))
    pull.close()
    world.settle()
    assert not hooks_running(world)
    assert not list(world.door.data_dir.glob("work/*/plan-*"))
    assert world.door.metric("planpost_holds") == holds
    assert conclusion(pull, "plan") == "cancelled"


def test_bad_configuration_is_reported_and_can_be_mended(world):
    world.start(files=world.root("a", data("x")))
    pull = world.open({"planpost.yml": "aply: {}\n"})
    assert "aply" in summary(pull)
    assert conclusion(pull, "plan") == "failure"
    world.merge(pull)
    mend = world.open({"planpost.yml": "engine: opentofu\napply: {}\n"})
    assert conclusion(mend, "plan") == "success"
    assert "only planned" in summary(mend)


def test_deleted_or_edited_summary_is_put_right(world):
    world.start()
    pull = world.open(world.root("a", data("x")))
    true = summary(pull)
    pull.edit_comment(summaries(pull)[0], true.replace("terraform_data.x", "nothing"), user="author")
    pull.review("reviewer")
    world.settle()
    assert summary(pull) == true
    pull.delete_comment(summaries(pull)[0])
    pull.review("reviewer")
    world.settle()
    assert summary(pull) == true
    assert not replies(pull)


def test_merge_queue_gets_its_check_and_its_merge_is_applied(world):
    world.start()
    pull = world.approved(world.root("a", data("x")))
    group = pull.enqueue()
    world.settle()
    assert world.repo.check(group, "planpost/plan").conclusion == "success"
    assert not world.state("a")
    world.merge(pull)
    assert world.values("a") == {"x": "v1"}


def test_repositories_do_not_share_a_token(app):
    one, other = World(app), World(app)
    for world in (one, other):
        world.start()
        world.open({"README.md": "More\n"})
    reach = [grant.repositories for grant in app.hub.tokens.values() if one.repo in (grant.repositories or ())]
    assert reach == [[one.repo]]


def test_moving_base_refreshes_only_those_that_share_what_moved(world):
    world.start(files=world.root("a", data("x")) | world.root("b", data("y")) | {"modules/m/main.tf": data("shared")})
    sharing, other = world.open({"a/more.tf": data("more")}), world.open({"b/more.tf": data("more")})
    before = len(world.hub.requests)
    world.repo.commit("main", {"a/moved.tf": data("moved")})
    world.settle()
    assert "terraform_data.moved" in summary(sharing)
    assert not [
        each for each in world.hub.requests[before:] if each.path.endswith(f"{world.name}/pulls/{other.number}")
    ]

    world.push(other, {"modules/m/main.tf": data("edited")})
    world.repo.commit("main", {"a/call.tf": 'module "m" {\n  source = "../modules/m"\n}\n'})
    world.settle()
    assert "module.m.terraform_data.edited" in summary(other)


def test_merge_into_a_branch_that_is_then_deleted_ends_quietly(world):
    world.start()
    world.repo.commit("stack", {"README.md": "Below\n"})
    pull = world.open(world.root("a", data("x")), base="stack")
    world.hub.deliveries.hold()
    pull.merge()
    world.repo.push("stack", None)
    world.hub.deliveries.release()
    world.settle()
    assert "only planned" in summary(pull)


def test_unread_file_is_not_a_quiet_green(either):
    world = either
    world.start(world.root("a", 'variable "size" {\n  default = 1\n}\n'))
    pull = world.open({"a/prod.tfvars": "size = 2\n"})
    entry = '- {path: "a", var_files: ["prod.tfvars"]}'
    assert (entry in summary(pull), conclusion(pull, "plan")) == (True, "failure")
    world.push(pull, {"planpost.yml": f"engine: opentofu\napply: {{}}\ncomponents:\n  {entry}\n"})
    assert ("No component reads" in summary(pull), conclusion(pull, "plan")) == (False, "success")


def test_hung_plans_starve_nobody(world):
    other, count = World(world.door), os.cpu_count() + 2
    wait = f"for i in $(seq 240); do [ -e {world.states}/resume ] && break; sleep 0.5; done; echo {{}}"
    hanging = requiring("external") + f'data "external" "hung" {{\n  program = ["sh", "-c", "{wait}"]\n}}\n'
    world.start()
    other.start()
    files = {path: text for number in range(count) for path, text in world.root(f"r{number}", hanging).items()}
    hung = world.repo.open_pull("hung", files)
    try:
        world.hub.wait_for(lambda: summaries(hung))
        quick = other.repo.open_pull("quick", other.root("app", 'resource "terraform_data" "a" {}'))
        assert world.hub.wait_for(lambda: conclusion(quick, "plan")) == "success"
        assert conclusion(hung, "plan") is None
    finally:
        world.resume()
