from tests.execute.stacks import chain, runs, thing


def destroy(repo, *arguments, **options):
    return repo.json("destroy", "--auto-approve", *arguments, **options)


def test_destroy_runs_in_reverse_and_repeats_safely(stack, tmp_path):
    log = tmp_path / "log"
    files = {
        path: code + thing("witness", extra=runs(f"echo {path.split('/')[0]} >> {log}", when="destroy"))
        for path, code in chain().items()
    }
    repo = stack(files, "terraform")
    repo.apply()
    first = repo.json("destroy", "--all", answers="yes\n")
    assert list(first.statuses.items()) == [("app", "destroyed"), ("db", "destroyed"), ("network", "destroyed")]
    assert log.read_text().split() == ["app", "db", "network"]
    assert repo.state("app") == repo.state("db") == repo.state("network") == []

    again = repo.json("destroy", "--all")
    assert set(again.statuses.values()) == {"skipped"}
    assert log.read_text().split() == ["app", "db", "network"]


def test_stack_that_was_never_applied_has_no_state(stack, engine):
    shown = stack(chain(), engine).run("plan", "--destroy", "--detailed-exitcode").out
    assert "no state" in shown.lower()
    assert "new" not in shown.lower().split()


def test_what_a_living_component_needs_is_not_destroyed(stack):
    entries = [{"path": "dns", "destroy": False}, {"path": "app", "depends_on": ["network"]}]
    repo = stack({f"{name}/main.tf": thing(name) for name in ("network", "app", "dns", "tools")}, components=entries)
    repo.apply()
    assert "destroy: false" in repo.run("destroy", "dns", "--auto-approve", code=1).err
    named = destroy(repo, "network", "tools", code=1)
    assert "`app` depends on it" in named.said("network")
    assert repo.state("tools") == ["terraform_data.tools"]

    assert destroy(repo, "--all", "--exclude", "app", code=1).statuses == {"network": "skipped", "tools": "destroyed"}
    assert repo.state("network") == ["terraform_data.network"]
    destroy(repo, "app")
    assert destroy(repo, "network").statuses == {"network": "destroyed"}
    assert repo.state("dns") == ["terraform_data.dns"]


def test_failure_stops_a_destroy_unless_told_to_go_on(stack):
    files = {f"{name}/main.tf": thing(name) for name in ("apart", "base")}
    files["top/main.tf"] = thing("top", extra=runs("exit 1", when="destroy"))
    repo = stack(files, components=[{"path": "top", "depends_on": ["base"]}])
    repo.apply()
    assert destroy(repo, code=1).statuses == {"top": "failed", "base": "skipped", "apart": "skipped"}
    assert repo.state("apart") == ["terraform_data.apart"]
    went_on = destroy(repo, "--continue-on-error", code=1)
    assert went_on.statuses == {"top": "failed", "base": "skipped", "apart": "destroyed"}
    assert repo.state("base") == ["terraform_data.base"]


def test_protected_resource_stops_the_whole_destroy_and_the_engine_knows_the_operation(stack, tmp_path):
    def code(name):
        check = f'validation {{\n condition = var.operation == trimspace(file("{tmp_path}/expected"))\n'
        return f'variable "operation" {{\n{check} error_message = "Wrong operation."\n}}\n}}\n' + thing(name)

    repo = stack({"db/main.tf": code("db"), "web/main.tf": code("web")}, protect=["terraform_data.db"])
    (tmp_path / "expected").write_text("apply")
    repo.apply()
    (tmp_path / "expected").write_text("destroy")
    assert destroy(repo, code=1).components["db"]["protected"] == ["terraform_data.db"]
    assert repo.state("web") == ["terraform_data.web"]
    assert set(destroy(repo, "--allow", "terraform_data.db").statuses.values()) == {"destroyed"}
