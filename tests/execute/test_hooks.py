import json
import os
from pathlib import Path

from tests.execute.stacks import output, thing
from tests.support import tools

EXAMPLE = Path(__file__).parents[2] / "examples/conftest"


def shell(script, *arguments, **more):
    return {"run": ["sh", "-c", script, "hook", *arguments], **more}


def test_hook_halts_and_apply_resumes(stack, tmp_path):
    delegated, received = tmp_path / "delegated", tmp_path / "received"
    gate = shell(f'cat > {received}; test -e {delegated} || {{ echo "Delegate the zone first"; exit 75; }}')
    repo = stack(
        {"dns/main.tf": thing("zone") + output("server", '"ns1"'), "site/main.tf": thing("site")},
        components=[{"path": "dns", "hooks": {"after_apply": [gate]}}, {"path": "site", "depends_on": ["dns"]}],
    )
    halted = repo.apply()
    assert halted.statuses == {"dns": "applied", "site": "skipped"}
    assert "Delegate the zone first" in halted.said("site")
    assert json.loads(received.read_text())["server"]["value"] == "ns1"
    assert repo.apply().statuses == {"dns": "unchanged", "site": "skipped"}
    assert (repo.state("dns"), repo.state("site")) == (["terraform_data.zone"], [])

    delegated.touch()
    assert repo.apply().statuses == {"dns": "unchanged", "site": "applied"}


def test_failed_hook_is_run_again_and_its_output_is_redacted(stack, tmp_path):
    fixed = tmp_path / "fixed"
    smoke = shell(f'cat "$1"; echo "changed=$PLANPOST_CHANGED $DEPLOY_TOKEN" >&2; test -e {fixed}', "{outputs}")
    code = thing("a") + output("password", '"correcthorse"', sensitive=True)
    repo = stack({"app/main.tf": code}, hooks={"after_apply": [smoke]})
    repo.environment = {"DEPLOY_TOKEN": "batterystaple"}
    first, second = repo.apply("--verbose", code=1), repo.apply(code=1)
    assert "changed=true (sensitive)" in first.said("app")
    assert '"value":"(sensitive)"' in first.said("app")
    assert "changed=false" in second.components["app"]["error"]
    assert not any(secret in first.out + first.err for secret in ("correcthorse", "batterystaple"))
    assert repo.state("app") == ["terraform_data.a"]
    fixed.touch()
    assert repo.apply().statuses == {"app": "unchanged"}


def test_after_plan_runs_again_before_the_apply(stack, tmp_path):
    once = shell(f'grep -q resource_changes "$PLANPOST_PLAN" && mkdir {tmp_path}/once')
    generate = shell('echo made > "$PLANPOST_DIRECTORY/made.txt"')
    hooks = {"before_plan": [generate], "after_plan": [once]}
    repo = stack({"app/main.tf": thing("a", 'file("made.txt")')}, hooks=hooks)
    app = repo.apply(code=1).components["app"]
    assert (app["status"], app["add"], app["digest"]) == ("failed", 1, None)
    assert "File exists" in app["error"]
    assert repo.state("app") == []


def test_hook_that_hangs_or_is_missing_fails_the_plan(stack):
    repo = stack(
        {"slow/main.tf": thing("a"), "typo/main.tf": thing("a")},
        components=[
            {"path": "slow", "hooks": {"before_plan": [{"run": ["sleep", "100"], "timeout": "1s"}]}},
            {"path": "typo", "hooks": {"before_plan": [{"run": ["./absent.sh; touch x"]}]}},
        ],
    )
    slow, typo = repo.json("plan", code=1).components.values()
    assert "was stopped after 1 s" in slow["error"]
    assert "./absent.sh; touch x was not found" in typo["error"]


def test_conftest_example_passes_and_denies(stack):
    repo = stack({str(file.relative_to(EXAMPLE)): file.read_bytes() for file in EXAMPLE.rglob("*") if file.is_file()})
    repo.environment = {"PATH": f"{tools.program('conftest').parent}{os.pathsep}{os.environ['PATH']}"}
    assert "1 passed" in repo.json("plan").said("service")
    repo.environment["TF_VAR_replicas"] = "1"
    denied = repo.apply(code=1)
    assert "terraform_data.service needs at least two replicas" in denied.said("service")
    assert repo.state("service") == []
