"""A step is data: a worker that shares nothing but the repository's address can run it."""

import os
from functools import partial

import msgspec

from ghapp.engine.processes.environment import allow_listed
from ghapp.execute.target import source_for
from ghapp.execute.workspace import Access, Workspace
from ghapp.lifecycle.facts import Revision
from ghapp.lifecycle.steps import Apply, EngineResult, EngineStep, Plan
from ghapp.policy.guards import guards_for
from ghapp.repo.discovery.affected import affected
from ghapp.repo.discovery.survey import survey
from ghapp.repo.git.repository import Git
from tests.execute.stacks import addresses, thing


def through_a_queue(message, kind):
    return msgspec.json.decode(msgspec.json.encode(message), type=kind)


def test_steps_run_on_workers_that_have_never_seen_the_code(stack, tmp_path):
    state = tmp_path / "app.tfstate"
    repo = stack({"app/backend.tf": f'terraform {{\n  backend "local" {{\n    path = "{state}"\n  }}\n}}\n'})
    repo.git("checkout", "--quiet", "-b", "change")
    repo.commit({"app/head.tf": thing("head")})
    repo.git("checkout", "--quiet", "main")
    repo.commit({"app/base.tf": thing("base")})

    def fetch(clone, *commits):
        (git := Git.bare(clone)).fetch(str(repo.root), commits)
        return git

    tips = repo.git("rev-parse", "main"), repo.git("rev-parse", "change")
    git = fetch(tmp_path / "writer", *tips)
    base, head = survey(git.tree(tips[0])), survey(git.tree(merged := git.merge(*tips)))
    [changed] = affected(base, head)
    source = source_for(changed, head, base, guards_for(base.config, changed.component))
    source = msgspec.structs.replace(source, code=Revision(merged, tips), base=Revision(tips[0]))
    granted, sent = [], []

    def run(step, worker):
        workspace = Workspace(
            repository="acme/infra",
            clone=tmp_path / worker,
            fetch=partial(fetch, tmp_path / worker),
            scratch=tmp_path / f"{worker}-scratch",
            digest_key=b"key",
            access=lambda component, purpose: granted.append(purpose) or Access(environment=allow_listed(os.environ)),
            rescue=None,
            is_public=lambda: False,
        )
        result = workspace.run(
            through_a_queue(step, EngineStep), lambda each: not sent.append(through_a_queue(each, EngineResult))
        )
        workspace.tidy()
        assert not list(workspace.scratch.iterdir())
        return through_a_queue(result, EngineResult).report

    planned = run(Plan(source=source), "first")
    applied = run(Apply(source=source, pinned=planned.toolchain), "second")
    assert (applied.status, sent[0].report.digest, granted) == ("applied", planned.digest, ["plan", "apply"])
    assert addresses(state.read_bytes()) == ["terraform_data.base", "terraform_data.head"]
