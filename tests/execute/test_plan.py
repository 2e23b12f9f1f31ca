import json

from tests.execute.stacks import PREVENT_DESTROY, output, reads, requires, thing
from tests.support import tools
from tests.support.backend import HttpBackend
from tests.support.repos import Link, Repo


def call(name, source):
    return f'module "{name}" {{\n  source = "{source}"\n}}\n'


def actions(component):
    return {each["address"]: each["action"] for each in component["resources"]}


def test_shared_module_plans_its_users(stack, engine):
    repo = stack(
        {
            "modules/inner/main.tf": thing("leaf"),
            "modules/outer/main.tf": call("inner", "../inner"),
            "live/direct/main.tf": call("inner", "../../modules/inner"),
            "live/nested/main.tf": call("outer", "../../modules/outer"),
            "live/apart/main.tf": thing("own"),
        },
        engine,
    )
    repo.write({"modules/inner/main.tf": thing("leaf") + thing("added")})
    files = repo.files()
    planned = repo.json("plan", "--base", "main", "--detailed-exitcode", code=2).components
    assert list(planned) == ["live/direct", "live/nested"]
    assert actions(planned["live/nested"])["module.outer.module.inner.terraform_data.added"] == "create"
    assert planned["live/direct"]["add"] == 2
    assert repo.files() == files


def test_moved_file_plans_both_roots(stack, engine):
    repo = stack({"a/main.tf": thing("stays"), "a/moving.tf": thing("moves"), "b/main.tf": "locals {}\n"}, engine)
    repo.apply("a")
    repo.git("mv", "a/moving.tf", "b/moving.tf")
    planned = repo.json("plan", "--base", "main").components
    assert actions(planned["a"]) == {"terraform_data.moves": "delete"}
    assert actions(planned["b"]) == {"terraform_data.moves": "create"}


def test_deleted_root_shows_what_it_leaves(stack, engine):
    repo = stack({"old/main.tf": thing("left"), "other/main.tf": thing("other")}, engine)
    repo.apply("old")
    repo.git("rm", "--quiet", "old/main.tf")
    (old,) = repo.json("plan", "--base", "main").components.values()
    assert (old["name"], old["deleted"], old["destroy_plan"], old["new"]) == ("old", True, True, False)
    assert actions(old) == {"terraform_data.left": "delete"}

    applied = repo.apply("--base", "main")
    assert applied.statuses == {"old": "skipped"}
    assert "planpost destroy old" in applied.said("old")
    assert repo.state("old") == ["terraform_data.left"]

    assert repo.json("destroy", "old", "--base", "main", "--auto-approve").statuses == {"old": "destroyed"}
    assert repo.state("old") == []


def test_new_downstream_waits_for_upstream(stack, engine):
    repo = stack({}, engine)
    repo.write(
        {
            "network/main.tf": thing("vpc") + output("id", "terraform_data.vpc.id"),
            "app/main.tf": reads("network")
            + thing("app", extra="for_each = toset([data.terraform_remote_state.network.outputs.id])"),
        }
    )
    result = repo.json("plan", "--base", "main")
    network, app = result.components.values()
    assert (network["status"], network["new"], network["add"], network["downstream"]) == ("changes", True, 1, ["app"])
    assert (app["status"], app["error"]) == ("waiting", None)
    assert "network" in result.said("app")


def test_only_what_an_upstream_will_supply_is_waited_for(stack, engine):
    use = "data.terraform_remote_state.network.outputs"
    repo = stack({"network/main.tf": output("id", '"one"') + output("zones", "{ a = 1 }")}, engine)
    repo.apply("network")
    repo.write(
        {
            "network/main.tf": output("id", '"one"') + output("zones", "{ a = 1, b = 2 }") + output("added", "2"),
            "coming/main.tf": reads("network") + thing("a", f"{use}.added"),
            "aliased/main.tf": reads("network") + f"locals {{\n  net = {use}\n}}\n" + thing("a", "local.net.added"),
            "element/main.tf": reads("network") + thing("a", f'{use}.zones["b"]'),
            "misspelt/main.tf": reads("network") + thing("a", f"{use}.addde"),
            "nowhere/main.tf": reads("network") + reads("netwrok"),
        }
    )
    assert repo.json("plan", "--all", code=1).statuses == {
        "network": "changes",
        **dict.fromkeys(("coming", "aliased", "element"), "changes"),
        **dict.fromkeys(("misspelt", "nowhere"), "failed"),
    }
    alone = repo.json("plan", "coming", "misspelt", code=1)
    assert alone.statuses == {"coming": "waiting", "misspelt": "failed"}


def test_unmarked_secret_stays_out_of_comment(stack, engine):
    secrets = {"value": "Zq7upstreamValue", "key": "Kx9upstreamKey", "variable": "Vv3variableValue"}
    use = "data.terraform_remote_state.vault.outputs"
    repo = stack(
        {
            "vault/main.tf": 'variable "value" {}\nvariable "key" {}\n'
            + output("password", "var.value", sensitive=True)
            + output("users", "[var.key]", sensitive=True),
            "app/main.tf": reads("vault")
            + 'variable "variable" {}\n'
            + thing("from_state", f"{use}.password")
            + thing("from_variable", "var.variable")
            + thing("keyed", extra=f"for_each = toset(nonsensitive(sensitive({use}.users)))"),
        },
        engine,
    )
    repo.environment = {f"TF_VAR_{name}": value for name, value in secrets.items()}
    repo.apply("vault")
    repo.environment = {"TF_VAR_variable": secrets["variable"]}
    comment = repo.run("plan", "app", "--format", "markdown", "--verbose")
    applied = repo.apply("app", "--verbose")
    again = repo.run("plan", "app", "--verbose")
    assert all(f"terraform_data.{name}" in comment.out for name in ("from_state", "from_variable", "keyed"))
    assert "terraform_data.keyed[hidden-1]" in applied.components["app"]["progress"]["done"]
    assert "Refreshing state" in again.err
    said = "".join(each.out + each.err for each in (comment, applied, again))
    assert [secret for secret in secrets.values() if secret in said] == []


def test_values_all_shows_variables_but_no_credential(stack):
    code = 'variable "colour" {}\nvariable "api_token" {}\n' + thing("a", "var.colour") + thing("b", "var.api_token")
    repo = stack({"app/main.tf": code})
    repo.environment = {"TF_VAR_colour": "ultramarine", "TF_VAR_api_token": "opensesame"}
    shown = repo.run("plan", "--values", "all").out
    assert "ultramarine" in shown
    assert "opensesame" not in shown


def test_error_does_not_quote_a_secret(stack):
    repo = stack({"app/main.tf": 'variable "name" {}\n' + thing("a", "tonumber(var.name)")})
    repo.environment = {"TF_VAR_name": "swordfish"}
    result = repo.json("plan", "--verbose", code=1)
    assert "cannot convert" in result.components["app"]["error"]
    assert "swordfish" not in result.out + result.err


def test_path_outside_repository_is_refused(stack, engine, tmp_path):
    ran = tmp_path / "ran"
    outside = Repo(tmp_path / "outside", {"main.tf": thing("a"), "secret.tfvars": 'name = "x"\n'})
    files = {"app/main.tf": thing("a"), "app/link.tfvars": Link("../../outside/secret.tfvars")}
    repo = stack({**files, "linked": Link("../outside")}, engine)
    for entry, cause in [
        ({"path": "../outside"}, "../outside"),
        ({"path": "linked"}, "linked"),
        ({"path": "app", "workspaces": ["../../outside"]}, "../../outside"),
        ({"path": "app", "var_files": ["../../outside/secret.tfvars"]}, "secret.tfvars"),
        ({"path": "app", "var_files": ["link.tfvars"]}, "link.tfvars"),
    ]:
        repo.configure(components=[{**entry, "hooks": {"before_plan": [{"run": ["touch", str(ran)]}]}}])
        result = repo.run("apply", entry["path"], "--auto-approve", code=1)
        assert cause in result.out + result.err
    assert not ran.exists()
    assert repo.state("app") == []
    assert outside.git("status", "--porcelain") == ""


def test_one_failure_leaves_the_others_planned(stack):
    repo = stack({"bad/main.tf": thing("a") + "\nresource {\n", "good/main.tf": thing("a")})
    result = repo.json("plan", "--detailed-exitcode", code=1)
    assert result.statuses == {"bad": "failed", "good": "changes"}
    assert result.components["bad"]["error"].startswith("bad/main.tf:6: ")
    assert result.components["bad"]["digest"] is None


def test_protected_resources_behind_a_blocked_plan_are_listed(stack, engine):
    def code(generation):
        return thing("first", extra=f"triggers_replace = {generation}\n  {PREVENT_DESTROY}") + thing(
            "second", extra=f"triggers_replace = terraform_data.first.id\n  {PREVENT_DESTROY}"
        )

    repo = stack({"db/main.tf": code(1)}, engine)
    repo.apply()
    repo.write({"db/main.tf": code(2)})
    files = repo.files()
    db = repo.apply("--allow", "terraform_data.first", "--allow", "terraform_data.second", code=1).components["db"]
    assert (db["status"], db["digest"], db["destroy"]) == ("failed", None, 2)
    assert db["protected"] == ["terraform_data.first", "terraform_data.second"]
    assert repo.files() == files


def test_protection_in_a_downloaded_module_outlives_its_call(stack, tmp_path):
    module = Repo(tmp_path / "module", {"main.tf": thing("store", extra=PREVENT_DESTROY)})
    repo = stack({"db/main.tf": call("db", f"git::file://{module.root}") + thing("other")})
    repo.apply()
    (blocked,) = repo.json("plan", "--destroy", code=1).components["db"]["protections"]
    assert (blocked["file"], blocked["line"], blocked["in_force"]) == (".terraform/modules/db/main.tf", 4, True)

    repo.write({"db/main.tf": thing("other")})
    assert repo.apply(code=1).components["db"]["protected"] == ["module.db.terraform_data.store"]
    assert "module.db.terraform_data.store" in repo.state("db")

    module.root.rename(tmp_path / "gone")
    assert repo.apply(code=1).components["db"]["protected"] == ["module.db.terraform_data.store"]
    assert "module.db.terraform_data.store" in repo.state("db")


def test_drift_tells_outside_changes_from_unapplied_code(stack, tmp_path):
    page = 'resource "local_file" "page" {\n  filename = "page.txt"\n  content = "hello"\n}\n'
    repo = stack({"site/main.tf": requires("local") + page, "queue/main.tf": thing("a")})
    repo.environment = {"TF_CLI_CONFIG_FILE": str(tools.cli_config(tmp_path, "local"))}
    repo.apply()
    assert set(repo.json("drift", "--detailed-exitcode").statuses.values()) == {"unchanged"}
    repo.write({"site/page.txt": None})
    repo.commit({"queue/main.tf": thing("a") + thing("b")})
    found = repo.json("drift", "--detailed-exitcode", code=2)
    assert "Changed outside the engine: `local_file.page`." in found.said("site")
    assert "its code" in found.said("queue")
    # The refresh leaves nothing in the state to destroy.
    assert repo.json("destroy", "site").statuses == {"site": "skipped"}


def test_options_that_do_not_fit_are_refused(stack):
    repo = stack({"a/main.tf": thing("a"), "b/main.tf": thing("b")})
    assert "exactly one component" in repo.run("plan", "--replace", "terraform_data.a", code=1).err
    assert "not both" in repo.run("plan", "a", "--destroy", "--replace", "terraform_data.a", code=1).err
    repo.environment = {"PLANPOST_RELAY": "sometimes"}
    assert "PLANPOST_RELAY must be on or off" in repo.run("plan", code=1).err


def test_output_masks_sensitive_values_and_their_copies(stack):
    code = thing("secret", 'sensitive("${terraform_data.seed.id}-pw")') + thing("seed")
    outputs = (
        output("marked", "terraform_data.seed.input", sensitive=True)
        + output("copy", '{ url = "db://${nonsensitive(terraform_data.secret.input)}@host", port = 5432 }')
        + output("name", '"café"')
    )
    repo = stack({"app/main.tf": code + outputs, "new/main.tf": thing("a")})
    repo.apply("app")
    app, new = json.loads(repo.json("output").out)["components"]
    assert app["outputs"] == {"marked": "(sensitive)", "copy": {"url": "(sensitive)", "port": 5432}, "name": "café"}
    assert (new["outputs"], new["error"]) == ({}, None)
    assert '  marked = (sensitive)\n  name = "café"\n' in repo.run("output", "app").out


def test_component_stops_where_its_submodule_is_not_checked_out(stack):
    repo = stack({"a/main.tf": thing("x", "each.key", 'for_each = fileset("../shared/teams", "*.yml")')})
    (repo.root / "shared").mkdir()
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},shared")
    assert "submodule that is not checked out" in repo.run("plan", "a", code=1).out
    repo.write({"shared/teams/red.yml": ""})
    assert repo.json("plan", "a").components["a"]["add"] == 1


def test_blank_state_does_not_hide_unmigrated_state(stack, engine):
    repo = stack({"a/main.tf": thing("x")}, engine)
    repo.apply("a")
    with HttpBackend() as backend:
        backend.state = (
            b'{"version": 4, "terraform_version": "1.0.0", "serial": 1, "lineage": "blank", "resources": []}'
        )
        repo.write({"a/backend.tf": backend.block()})
        assert "has not been migrated" in repo.run("plan", "a", code=1).out
        repo.run("migrate-state", "a")
        assert repo.json("plan", "a").statuses == {"a": "unchanged"}
