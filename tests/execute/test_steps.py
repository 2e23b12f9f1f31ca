"""What the App and the Action rely on, through the steps themselves."""

import json
import os
from dataclasses import replace

import pytest

from ghapp.engine.processes.environment import allow_listed
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.execute.steps import execute
from ghapp.execute.target import Run, source_for, target_for
from ghapp.lifecycle.steps import Apply, ForceUnlock, FreshPlan, Plan, Stopped
from ghapp.model.components import Affected
from ghapp.model.notice import notice
from ghapp.policy.guards import guards_for
from ghapp.render import notices
from ghapp.repo.discovery.survey import survey
from ghapp.repo.git.tree import WorkingTree
from tests.execute.servers import HttpBackend, serving
from tests.execute.stacks import addresses, runs, thing
from tests.support.repos import write


def take(kind, repo, run, send=lambda message: True, options=None, **fields):
    """The result of this kind of step for each component. `options` are the target's, and `fields` the step's."""
    head = survey(WorkingTree(repo.root))
    place = {"checkout": repo.root, "environment": allow_listed(os.environ)} | (options or {})
    sources = [
        source_for(Affected(component=each, reasons=()), head, None, guards_for(head.config, each))
        for each in head.components
    ]
    return [
        execute(kind(source=each, **fields), target_for(each, head.tree, None, **place), run, send) for each in sources
    ]


@pytest.fixture
def run(tmp_path):
    return Run(scratch=tmp_path / "scratch", digest_key=b"key")


@pytest.fixture
def backend():
    with serving(server := HttpBackend()) as url:
        server.code = HttpBackend.block(url)
        yield server


def test_remainder_of_a_failed_apply_stays_approved(stack, run, tmp_path):
    repo = stack({"app/main.tf": thing("fine") + thing("flaky", extra=runs(f"test -e {tmp_path}/fixed"))})
    unabridged = []
    run = replace(run, on_unabridged=unabridged.append)
    preview = take(Plan, repo, run)[0].report
    (failed,) = take(Apply, repo, run, pinned=preview.toolchain)
    assert (failed.report.status, failed.left_approved) == ("failed", True)
    assert [(each.address, each.action) for each in failed.left.changes.resources] == [
        ("terraform_data.flaky", "replace")
    ]
    assert [each.digest for each in unabridged] == [preview.digest, preview.digest, failed.left.digest]

    (tmp_path / "fixed").touch()
    (resumed,) = take(Apply, repo, run)
    assert (resumed.report.status, resumed.report.digest) == ("applied", failed.left.digest)


def test_apply_that_is_not_admitted_changes_nothing(stack, run):
    repo, sent = stack({"a/main.tf": thing("a")}), []
    assert take(Apply, repo, run, sent.append) == [Stopped("a")]
    assert [(type(each), bool(each.report.digest)) for each in sent] == [(FreshPlan, True)]
    assert repo.state("a") == []


def test_state_that_would_be_thrown_away_is_refused_before_any_change(stack, run, tmp_path):
    def code(name, path):
        settings = f'terraform {{\n  backend "local" {{\n    path = "{path}"\n  }}\n}}\n' if path else ""
        return settings + thing("a", extra=runs(f"touch {tmp_path}/{name}.made"))

    paths = {"default": None, "climbing": "../../climbing.tfstate", "kept": tmp_path / "kept.tfstate"}
    repo = stack({f"{name}/main.tf": code(name, path) for name, path in paths.items()})
    refusals = {each.report.name: each.refusal for each in take(Apply, repo, replace(run, disposable_checkout=True))}
    assert [file.name for file in tmp_path.glob("*.made")] == ["kept.made"]
    assert "Configure a `backend`" in notices.markdown(refusals["default"])
    assert refusals["climbing"] == refusals["default"]


def test_left_lock_is_reported_and_can_be_cleared(stack, engine, run, backend):
    repo = stack({"app/main.tf": backend.code + thing("a")}, engine)
    lock_id = "3f2b8c1e-5a47-4d09-9be3-7c1d2e4f6a80"
    backend.lock = json.dumps({"ID": lock_id, "Operation": "OperationTypeApply"}).encode()
    (locked,) = take(Apply, repo, run)
    assert notice("stack.state_locked", lock_id=lock_id) in locked.report.notices
    assert (locked.left_approved, backend.state) == (True, b"")
    take(ForceUnlock, repo, run, lock_id=lock_id, comment_id=1, by="a")
    assert backend.lock is None


def test_state_that_the_backend_rejects_is_handed_over(stack, run, backend):
    repo = stack({"app/main.tf": backend.code + thing("a")})
    backend.writable, rescued = False, []
    run = replace(run, on_rescue=lambda target, state: rescued.append(state) or notice("stack.stopped"))
    (outcome,) = take(Apply, repo, run)
    assert [addresses(state) for state in rescued] == [["terraform_data.a"]]
    assert (outcome.report.status, outcome.left) == ("failed", None)
    assert outcome.rescue == notice("stack.stopped") in outcome.report.notices


def test_command_line_leaves_rejected_state_and_will_not_apply_over_it(stack, backend):
    repo = stack({"app/main.tf": backend.code + thing("a")})
    backend.writable = False
    assert str(repo.root / "app/errored.tfstate") in repo.apply(code=1).said("app")
    backend.writable = True
    assert repo.apply(code=1).statuses == {"app": "skipped"}
    assert (addresses((repo.root / "app/errored.tfstate").read_bytes()), backend.state) == (["terraform_data.a"], b"")


def test_rejected_state_of_a_deleted_root_outlives_the_command(stack, backend, tmp_path, monkeypatch):
    repo = stack({"old/main.tf": backend.code + thing("a")})
    repo.apply()
    repo.git("rm", "--quiet", "old/main.tf")
    backend.writable = False
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    said = repo.json("destroy", "old", "--base", "main", "--auto-approve", code=1).said("old")
    (kept,) = tmp_path.glob("planpost-*/base/**/errored.tfstate")
    assert str(kept) in said


def test_engine_that_dies_has_an_unknown_end(stack, run):
    (outcome,) = take(Apply, stack({"app/main.tf": thing("a", extra=runs("kill -9 $PPID"))}), run)
    assert (outcome.report.status, outcome.end_known, outcome.left) == ("failed", False, None)


def test_progress_keeps_its_own_clock(stack, run, tmp_path):
    seen = tmp_path / "seen"

    def on_update(report):
        if report.progress and report.progress.in_flight.get("terraform_data.slow", 0) >= 1:
            seen.write_text(f"{len(report.progress.done)} of {report.progress.total}")

    slow = thing(
        "slow", "terraform_data.quick.id", runs(f"for i in $(seq 90); do test -e {seen} && exit; sleep 0.1; done")
    )
    take(Apply, stack({"app/main.tf": thing("quick") + slow}), replace(run, on_update=on_update))
    assert seen.read_text() == "1 of 2"


def test_cancelled_run_starts_nothing(stack, run):
    repo = stack({"app/main.tf": thing("a")})
    run.cancel.set()
    assert take(Plan, repo, run) == take(Apply, repo, run) == [Stopped("app")]
    assert repo.state("app") == []


def test_hooks_come_from_the_trusted_checkout_which_the_code_cannot_change(stack, run, tmp_path):
    script = '#!/bin/sh\necho "%s check"; ls -A "$HOME"; exit 1\n'
    trusted = write(tmp_path / "trusted", {"check.sh": script % "trusted"})
    meddling = runs(f'echo "exit 0" > {trusted}/check.sh; touch "$HOME/.planted"')
    files = {"app/main.tf": thing("a", extra=meddling), "check.sh": script % "proposed"}
    repo = stack(files, hooks={"after_apply": [{"run": ["./check.sh"]}]})
    for root in (trusted, repo.root):
        (root / "check.sh").chmod(0o755)
    (outcome,) = take(Apply, repo, run, options={"trusted_checkout": trusted, "sandbox": Sandbox()})
    assert (outcome.report.status, outcome.unready) == ("failed", True)
    assert outcome.report.notices[-1].facts["output"].split() == ["trusted", "check", "outputs.json"]

    (exposed,) = take(Apply, repo, run, options={"trusted_checkout": trusted, "sandbox": Sandbox(write=(tmp_path,))})
    assert "Hooks were not run" in exposed.report.diagnostics[0].summary
