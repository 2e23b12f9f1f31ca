import json
import signal
import time

from tests.execute.stacks import PREVENT_DESTROY, chain, output, read_until, reads, runs, thing


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_fresh_stack_applies_in_one_go(stack):
    repo = stack(chain())
    assert list(repo.apply().statuses.items()) == [("network", "applied"), ("db", "applied"), ("app", "applied")]
    (_, app) = json.loads((repo.root / "app/terraform.tfstate").read_text())["resources"]
    assert app["instances"][0]["attributes"]["input"]["value"] == "vpc-one"


def test_dependant_of_an_unapplied_upstream_is_not_applied(stack):
    result = stack(chain()).apply("db", code=1)
    assert result.statuses == {"db": "skipped"}
    assert "`network` does not have yet" in result.said("db")


def test_each_plan_that_was_not_shown_is_asked_about(stack):
    files = chain()
    for name, upstream in (("db", "network"), ("app", "db")):
        keys = f"for_each = toset([data.terraform_remote_state.{upstream}.outputs.id])"
        files[f"{name}/keyed.tf"] = thing("keyed", extra=keys)
    repo = stack(files)
    result = repo.json("apply", answers="yes\nYes\r\nno\n", code=1)
    assert result.statuses == {"network": "applied", "db": "applied", "app": "skipped"}
    assert result.err.index("terraform_data.app") < result.err.index("app can now be planned")
    assert repo.state("app") == []


def test_nothing_is_applied_without_a_yes(stack):
    repo = stack({"app/main.tf": thing("a")})
    refused = repo.run("apply", answers="no\n", code=1)
    assert refused.err.index("terraform_data.a") < refused.err.index("Type yes")
    assert "--auto-approve" in repo.run("apply", answers="", code=1).err
    assert repo.state("app") == []


def test_change_after_the_preview_is_not_applied_unasked(stack):
    repo = stack({"app/main.tf": thing("a", 'file("value.txt")'), "app/value.txt": "first"})
    with repo.start("apply", "--format", "json") as process:
        read_until(process.stderr, "Type yes to go on: ")
        repo.write({"app/value.txt": "second"})
        out, err = process.communicate("yes\n")
    assert process.returncode == 1
    assert "no longer the one shown" in err
    assert json.loads(out)["components"][0]["status"] == "skipped"
    assert repo.state("app") == []


def test_changed_output_reaches_a_dependant_that_looked_unchanged(stack):
    use = thing("a", "data.terraform_remote_state.network.outputs.id")
    repo = stack({"network/main.tf": output("id", '"one"'), "app/main.tf": reads("network") + use})
    repo.apply()
    repo.write({"network/main.tf": output("id", '"two"')})
    assert repo.apply().components["app"]["change"] == 1


def test_protection_and_limits_need_their_own_options(stack):
    repo = stack({"db/main.tf": thing("db", extra=PREVENT_DESTROY) + thing("kept")}, limits={"delete": 0})
    repo.apply()
    repo.write({"db/main.tf": thing("kept"), "other/main.tf": thing("new")})
    refused = repo.apply(code=1)
    assert refused.statuses == {"db": "skipped", "other": "skipped"}
    assert "--allow terraform_data.db" in refused.said("db")
    assert "--allow-limits" in repo.apply("db", "--allow", "terraform_data.db", code=1).said("db")
    assert (repo.state("db"), repo.state("other")) == (["terraform_data.db", "terraform_data.kept"], [])
    repo.apply("db", "--allow", "terraform_data.db", "--allow-limits")
    assert repo.state("db") == ["terraform_data.kept"]
    replaced = repo.apply("db", "--replace", "terraform_data.kept", "--allow-limits").components["db"]
    assert (replaced["resources"][0]["action"], replaced["progress"]["done"]) == ("replace", ["terraform_data.kept"])


def test_failure_skips_dependants_and_later_stages(stack):
    repo = stack(
        {
            "dev/broken/main.tf": thing("fine") + thing("bad", extra=runs("exit 3")),
            "dev/user/main.tf": thing("a"),
            "dev/apart/main.tf": thing("a"),
            "a-prod/main.tf": thing("a"),
        },
        apply={"stages": ["dev/**", "a-prod"]},
        components=[{"path": "dev/user", "depends_on": ["dev/broken"]}],
    )
    result = repo.apply(code=1)
    assert list(result.statuses.items()) == [
        ("dev/apart", "applied"),
        ("dev/broken", "failed"),
        ("dev/user", "skipped"),
        ("a-prod", "skipped"),
    ]
    progress = result.components["dev/broken"]["progress"]
    assert (progress["done"], progress["failed"]) == (["terraform_data.fine"], ["terraform_data.bad"])
    assert "`dev/broken`, which failed" in result.said("a-prod")
    assert repo.state("dev/user") == repo.state("a-prod") == []


def test_secret_made_during_the_apply_is_not_logged(stack, engine):
    code = thing("seed") + thing("secret", 'sensitive("pw${substr(terraform_data.seed.id, 0, 8)}")')
    code += thing("user", extra=runs("echo using ${nonsensitive(terraform_data.secret.input)}; exit 1"))
    repo = stack({"app/main.tf": code}, engine)
    result = repo.apply("--verbose", code=1)
    state = json.loads((repo.root / "app/terraform.tfstate").read_text())
    secret = state["resources"][0]["instances"][0]["attributes"]["input"]["value"]
    assert secret.startswith("pw")
    assert "(local-exec): using (sensitive)" in result.err
    assert secret not in result.out + result.err


def test_signal_lets_the_apply_save_its_state(stack, tmp_path):
    begun = tmp_path / "begun"
    slow = thing("slow", "terraform_data.quick.id", runs(f"touch {begun}; exec sleep 100"))
    repo = stack(
        {"a/main.tf": thing("quick") + slow, "b/main.tf": thing("b")}, components=[{"path": "b", "depends_on": ["a"]}]
    )
    with repo.start("apply", "--auto-approve", "--format", "json") as process:
        wait_for(begun)
        process.send_signal(signal.SIGTERM)
        out, _ = process.communicate()
    assert process.returncode == 1
    assert [each["status"] for each in json.loads(out)["components"]] == ["failed", "skipped"]
    assert "terraform_data.quick" in repo.state("a")
    assert repo.state("b") == []
