"""No passing fault uses up an event, and the sweep finds what no event announced."""

import errno
import os
import re

import pytest
import requests

from ghapp.engine.processes.environment import TRUST_STORES
from ghapp.github.api import Refused, Unavailable
from ghapp.github.app import App
from ghapp.repo.git.repository import GitError
from ghapp.server.jobs.failures import is_outage, is_worth_retrying
from ghapp.server.jobs.job import Job
from tests.support.hub import validated_hub
from tests.support.world import World, app_door, conclusion, config, data, provisioner, replies, summary

POSTPONED = 'planpost_jobs_total{outcome="postponed"}'


@pytest.fixture
def alone(hub, tmp_path):
    with app_door(hub, tmp_path) as door:
        door.serve()
        yield World(door)


def test_pull_request_opened_during_refusals_is_planned(world):
    world.start()
    with world.hub.faults.refuse(rf"GET .*/{world.name}/pulls/1$", 401, times=None, message="Bad credentials"):
        postponed = world.door.metric(POSTPONED)
        pull = world.repo.open_pull("change", world.root("a", data("x")))
        world.hub.wait_for(lambda: world.door.metric(POSTPONED) > postponed)
    world.settle()
    assert conclusion(pull, "plan") == "success"


def test_young_token_is_waited_for_and_not_replaced(world, monkeypatch):
    monkeypatch.setattr(world.hub, "token_lag", 2)
    world.start()
    source = f"git::{world.hub.url}/acme/modules.git//thing"
    pull = world.open(world.root("a", f'module "m" {{\n  source = "{source}"\n}}\n'))
    assert "module.m.terraform_data.private" in summary(pull)
    assert sum(grant.repositories == [world.repo] for grant in world.hub.tokens.values()) == 1


def test_passing_faults_never_drop_a_merge(world):
    world.start()
    pull = world.approved(world.root("a", data("x")))
    world.settle()
    request = rf"GET .*/{world.name}/pulls/1$"
    with world.hub.faults.refuse(request, 502, times=3), world.hub.faults.refuse(request, 404) as last:
        world.merge(pull)
    assert (last.hits, world.values("a")) == (1, {"x": "v1"})


@pytest.mark.parametrize(
    ("error", "passing"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), True),
        (GitError("fatal: write error: No space left on device"), True),
        (Unavailable("502"), True),
        (Refused("401", 401), True),
        (Refused("422", 422), False),
        (OSError(errno.EACCES, os.strerror(errno.EACCES)), False),
    ],
)
def test_only_outages_are_waited_out(error, passing):
    assert is_outage(error) == is_worth_retrying(Job(kind="pull", attempt=100, faults=10), error) == passing


def test_lasting_refusal_is_reported(alone):
    alone.start()
    pull = alone.approved(alone.root("a", data("x")))
    alone.settle()
    alone.hub.faults.forbid_queries()
    assert "not accessible" in alone.say(pull, "/apply")
    assert not alone.state("a")


def test_sweep_finds_what_was_never_recorded(alone):
    hub, door = alone.hub, alone.door
    limited = World(door)
    limited.start()
    door.settle()
    door.stop()
    hub.deliveries.hold()
    alone.start(config=config(drift={"every": "1h"}))
    opened = alone.repo.open_pull("open", alone.root("a", data("x")))
    merged = alone.repo.open_pull("merged", alone.root("b", data("x")))
    merged.merge()
    hub.deliveries.flush()
    hub.deliveries.drop()
    hub.faults.rate_limit(f"GET .*/{limited.name}/pulls", times=None)
    door.serve()
    hub.wait_for(lambda: conclusion(opened, "plan") and replies(merged) and alone.repo.issues)
    assert "terraform_data.x" in summary(opened)
    assert "merged, but not applied" in replies(merged)[0]


def test_private_certificate_authority_is_trusted(tmp_path, monkeypatch):
    with validated_hub(tmp_path / "github", tls=True) as hub:
        for name in TRUST_STORES:
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(Unavailable, match="Set SSL_CERT_FILE"):
            App(hub.api_url, hub.app_id, hub.private_key).api.get("/app")
        monkeypatch.setenv("SSL_CERT_FILE", str(hub.certificate))
        hub.create_repository("acme/modules", {"main.tf": data("private")})
        with app_door(hub, tmp_path, grants=[{"modules": ["acme/modules"]}]) as door:
            door.serve()
            world = World(door)
            world.start()
            pull = world.approved(world.root("a", f'module "m" {{\n  source = "git::{hub.url}/acme/modules.git"\n}}\n'))
            world.merge(pull)
    assert world.values("a") == {"private": "v1"}


def test_renamed_repository_carries_on(world):
    repo = world.start()
    pull = world.approved(world.root("a", data("x", "v1", world.pausing())))
    old_link = re.search(rf"{world.door.url}/repos/[\w/-]+", summary(pull))[0]
    pull.comment("author", "/apply")
    world.hub.wait_for(world.trace)
    repo.rename(f"{world.name}-renamed")
    world.resume()
    world.settle()
    assert any(each.status == 307 and world.name in each.path for each in world.hub.requests)
    assert ("Applied: 1 created" in summary(pull), conclusion(pull, "apply")) == (True, "success")
    world.merge(pull)
    with requests.Session() as browser:
        page = browser.post(browser.get(old_link).url, {"login": "reviewer"})
    assert (page.url, "terraform_data.x" in page.text, repo.name in page.text) == (old_link, True, True)


@pytest.mark.parametrize(
    ("write", "what"), [("PATCH .*/{}/issues/comments", "summary"), (".*/{}/check-runs", "checks")]
)
def test_one_refused_write_silences_nothing_else(world, write, what):
    world.start()
    pull = world.approved(world.root("a", data("x")) | world.root("b", data("x", "v1", provisioner("false"))))
    world.settle()
    with world.hub.faults.refuse(write.format(world.name), 403, times=None):
        world.merge(pull)
    refused, told = replies(pull)
    assert (f"refused to update the {what}" in refused, "only partly applied" in told) == (True, True)
    assert ("Applied: 1 created" in summary(pull)) == (what == "checks")
