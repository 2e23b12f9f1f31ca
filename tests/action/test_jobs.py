"""What each job of the workflow does, and leaves to the other."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from ghapp import retry
from ghapp.demo.standin import rules
from ghapp.github import api
from ghapp.model.errors import PlanpostError
from tests.support.action import SECRET
from tests.support.world import PROTECTED, conclusion, config, data, provisioner, replies, summary


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(api, "OUTAGE_SECONDS", 0.2)


def test_outputs_and_annotations(action_world):
    world = action_world
    world.start(world.root("a", data("db", "v1", PROTECTED)))
    pull = world.open(world.root("a", data("x"), data("y")) | world.root("b", "\nresource {\n"))
    [ran] = world.door.runs
    told = {"apply-needed": "false", "has-changes": "true", "has-protected": "true", "add": "2", "destroy": "1"}
    assert ran.outputs.items() >= told.items()
    assert [(each["path"], each["status"]) for each in json.loads(ran.outputs["matrix"])] == [
        ("a", "changes"),
        ("b", "failed"),
    ]
    assert json.loads(Path(ran.outputs["report"]).read_text())["commit"] == pull.head
    assert "terraform_data.db" in ran.summary
    assert ran.code == 1
    first, *_, last = ran.log.splitlines()
    assert last.startswith("::error file=b/main.tf,line=2,")
    assert ran.log.index(f"\n::{first.removeprefix('::stop-commands::')}::\n") > ran.log.index("a | ")


def test_only_a_writers_command_starts_the_apply_job(action_world):
    world = action_world
    world.start()
    pull = world.open({"README.md": "Only words\n"})
    assert (conclusion(pull, "plan"), pull.bot_comments) == ("success", [])
    before = len(world.hub.requests)
    world.say(pull, "Looks good, and/or fine")
    assert len(world.hub.requests) == before
    assert "write" in world.say(pull, "/apply", "reader")
    world.merge(pull)
    assert {ran.mode for ran in world.door.runs} == {"plan"}
    assert not world.repo.issues


def test_without_the_secret_it_only_summarises(action_world):
    world = action_world
    world.door.secret = ""
    world.start()
    pull = world.approved(world.root("a", data("x")))
    assert "terraform_data.x" in summary(pull)
    assert "no `secret`" in summary(pull)
    assert "no `secret`" in world.say(pull, "/apply")
    world.merge(pull)
    assert "merged, but not applied" in replies(pull)[1]
    assert not world.state("a")


@pytest.mark.parametrize("options", [{"fork": True, "author": "stranger"}, {"author": "dependabot[bot]"}])
def test_read_only_token_writes_the_step_summary(action_world, options):
    world = action_world
    world.start()
    before = len(world.hub.content_requests)
    pull = world.open(world.root("a", data("x")), **options)
    ran = world.door.runs[-1]
    assert (ran.code, len(world.hub.content_requests)) == (0, before)
    assert f"`/plan {pull.head}` will post" in ran.summary
    assert ("terraform_data.x" in ran.summary) == ("a | " in ran.log) == ("fork" not in options)
    assert len(json.loads(ran.outputs["matrix"])) == ("fork" not in options)

    world.say(pull, f"/plan {pull.head}", "reviewer")
    assert conclusion(pull, "plan") == "success"
    pull.approve()
    world.merge(pull, "reviewer")
    assert world.values("a") == {"x": "v1"}


def test_engine_gets_neither_token_nor_secret(action_world):
    world = action_world
    world.door.environ = {"TF_VAR_copy": f"prefix {SECRET}", "CLOUD_ROLE": "kept"}
    world.start()
    world.merge(world.approved(world.root("a", data("x", "v1", provisioner(f"env > {world.states}/seen")))))
    seen = (world.states / "seen").read_text()
    assert "CLOUD_ROLE=kept" in seen
    assert not [secret for secret in (SECRET, "GITHUB_OUTPUT", *world.hub.tokens) if secret in seen]


def test_apply_job_never_runs_code_pushed_after_the_plan_job(action_world):
    world, door = action_world, action_world.door
    world.start()
    pull = world.approved(world.root("a", data("x")))
    world.settle()
    pull.comment("author", "/apply")
    [command] = door.events()
    assert door.job(*command).outputs["apply-needed"] == "true"
    pull.commit(world.root("a", data("x", "unreviewed")))
    ran = door.job(*command, mode="apply")
    assert "a | " not in ran.log
    assert "out of date" in replies(pull)[-1]
    world.settle()
    assert conclusion(pull, "plan") == "success"
    assert not world.state("a")


def test_pull_request_event_never_asks_for_the_apply_job(action_world):
    world, door = action_world, action_world.door
    world.start(config="engine: opentofu\napply: {approvals: 0}\n")
    pull = world.repo.open_pull("change", world.root("a", data("x")))
    pull.comment("author", "/apply")
    opened, command = door.events()
    assert door.job(*opened).outputs["apply-needed"] == "false"
    assert door.job(*command).outputs["apply-needed"] == "true"


def test_slow_plan_job_does_not_undo_an_apply(action_world):
    world, door = action_world, action_world.door
    world.start(files={"a/backend.tf": world.backend("a")})
    failing = provisioner(f"echo tried >> {world.states}/trace; false")
    older = world.approved({"a/older.tf": data("older", "v1", failing)})
    newer = world.approved({"a/newer.tf": data("newer")})
    world.settle()
    older.comment("author", "/help")
    [command] = door.events()

    def overtake():
        older.merge()
        newer.merge()
        closings.extend(door.events())
        door.workflow(*closings[1])

    closings = []
    world.hub.faults.before(f"POST .*/issues/{older.number}/comments", overtake)
    door.workflow(*command)
    door.workflow(*closings[0])
    assert world.trace() == ["tried"]
    assert any("the comment was changed meanwhile" in ran.log for ran in door.runs)
    assert f"An apply of it in #{older.number} failed" in summary(newer)
    assert not any("is not believed" in reply for reply in replies(older))


def test_github_faults_lose_no_result(action_world):
    world, faults = action_world, action_world.hub.faults
    world.start()
    faults.bad_gateway("POST .*/comments")
    pull = world.approved(world.root("a", data("x", "v1", world.noting("ran"))))
    lost = [faults.bad_gateway("POST .*/issues$"), faults.bad_gateway(r"PATCH .*/issues/\d+", times=3)]
    limited = faults.rate_limit("POST .*/statuses/", retry_after=1)
    assert "Applied" in world.say(pull, "/apply")
    assert [fault.hits for fault in (*lost, limited)] == [1, 3, 1]
    assert (len(pull.bot_comments), len(world.repo.issues), world.trace()) == (2, 1, ["ran"])
    assert conclusion(pull, "apply") == "success"


def test_waiting_has_an_end(action_world):
    world = action_world
    world.start()
    with world.hub.faults.outage():
        world.open(world.root("a", data("x")))
    assert world.door.runs[-1].code == 1
    assert "::error title=Planpost::Planpost has stopped waiting" in world.door.runs[-1].log


def test_cancelled_job_leaves_no_running_check(action_world):
    world, stop = action_world, Event()
    world.start()
    pull = world.repo.open_pull("change", world.root("a", data("x")))
    stop.set()
    assert world.door.job(*next(world.door.events()), stop=stop).code == 1
    assert conclusion(pull, "plan") == "failure"
    assert "cancelled" in summary(pull)


def test_missing_permission_is_named(action_world):
    world = action_world
    world.start(files=world.root("a"))
    pull = world.repo.open_pull("change", {"README.md": "Only words\n"})
    permissions = {"contents": "read", "issues": "write", "pull-requests": "write"}
    ran = world.door.job(*next(world.door.events()), permissions=permissions)
    assert ran.code == 1
    assert "status with 403" in ran.log
    assert "`permissions`" in ran.log
    assert "`statuses: write`" in replies(pull)[0]


def test_automerge_releases_its_hold(action_world):
    world, door = action_world, action_world.door
    world.start(config="engine: opentofu\napply: {automerge: true}\n")
    pull = world.approved(world.root("a", data("x")))
    world.settle()
    pull.comment("author", "/apply")
    door.job(*next(door.events()), mode="apply", permissions=None)
    assert pull.merged
    assert "Held by" not in summary(world.open({"a/more.tf": data("y")}))


def test_merge_group_reports_its_check(action_world):
    world = action_world
    world.start()
    pull = world.repo.open_pull("change", world.root("a", data("x")))
    queued = pull.enqueue()
    world.settle()
    assert conclusion(pull, "plan", queued) == "success"
    assert not world.state("a")


def test_schedule_reports_drift_then_heals_it(action_world):
    world, door = action_world, action_world.door
    world.start()
    world.merge(world.approved(world.root("a", data("x", "steady"))))
    path = world.states / "a.tfstate"
    path.write_text(path.read_text().replace("steady", "drifted"))
    door.schedule(world.repo)
    [issue] = [each for each in world.repo.issues if each.state == "open"]
    assert "terraform_data.x" in issue.body
    assert (door.runs[-1].mode, door.runs[-1].outputs["has-changes"]) == ("plan", "true")

    path.write_text(path.read_text().replace("drifted", "steady"))
    healing = "engine: opentofu\napply: {}\ncomponents: [{path: a, heal: true}]\n"
    world.merge(world.approved({"planpost.yml": healing, "a/more.tf": data("y")}))
    path.write_text(path.read_text().replace("steady", "drifted"))
    door.schedule(world.repo)
    assert world.values("a")["x"] == "steady"
    assert (door.runs[-1].mode, issue.state, len(world.repo.issues)) == ("apply", "closed", 2)


@pytest.mark.parametrize(
    ("secret", "inputs", "complaint"),
    [
        (SECRET, {"mode": "deploy"}, "plan or apply"),
        ("hunter2", {}, "at least 32"),
        ("", {"mode": "apply"}, "needs the input `secret`"),
        (SECRET, {"mode": "apply", "plans": "*.json"}, "only summarises"),
    ],
)
def test_bad_input_is_named(action_world, secret, inputs, complaint):
    action_world.door.secret = secret
    with pytest.raises(PlanpostError, match=complaint):
        action_world.door.job("schedule", {"repository": {"full_name": action_world.start().full_name}}, **inputs)


def test_action_check_survives_a_newer_run(action_world):
    world = action_world
    world.start().required_checks = ["planpost/plan"]
    world.hub.check_lag = 0
    pull = world.open(world.root("a", data("x")))
    world.hub.deliveries.hold()  # the workflow skips some of these, and must need no run to stay green
    for event in (lambda: pull.edit("A new description"), pull.close, pull.reopen):
        event()
    assert rules.mergeable_state(pull) in ("clean", "unstable")
    world.hub.deliveries.release()


def test_action_outlives_an_app_token(action_world):
    world, hub = action_world, action_world.hub
    hub.create_team("acme/platform", ["author"])
    world.start(config=config(apply={"teams": ["platform"]}))
    pull = world.approved(world.root("a", data("x", "v1", world.pausing())))

    def expire_meanwhile():
        hub.wait_for(world.trace)
        for grant in [each for each in hub.tokens.values() if each.user == hub.bot]:
            grant.expires = 0
        hub.faults.bad_gateway("POST .*/statuses/")  # so that the job reads everything again
        world.resume()

    with ThreadPoolExecutor() as pool:
        pool.submit(expire_meanwhile)
        world.merge(pull)
    assert ("Applied: 1 created" in summary(pull), conclusion(pull, "apply"), replies(pull)) == (True, "success", [])
