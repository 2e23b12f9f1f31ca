import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from ghapp.engine.backends.state import recorded_backend
from ghapp.engine.downloads import GitAccess
from ghapp.engine.session import EngineError
from ghapp.model.errors import PlanpostError
from tests.engine.bench import RESOURCE, actions, address, errors, outputs, requires, snapshot

PET = requires("random") + 'resource "random_pet" "a" {}\n'
PROTECTED = """
variable "generation" {}
resource "terraform_data" "kept" {
  triggers_replace = var.generation
  lifecycle { prevent_destroy = true }
}
resource "terraform_data" "dependant" { triggers_replace = terraform_data.kept.id }
"""


def test_plan_and_apply_report_their_events(bench):
    bench.write(RESOURCE + 'output "o" { value = terraform_data.a.output }')
    events, log = [], []
    with bench.session(preview=False, on_event=events.append, on_log=log.append) as session:
        planned = session.plan()
        assert actions(planned) == {"terraform_data.a": "create"}
        applied = session.apply(planned)
        assert (applied.ok, applied.end_known, applied.errored_state) == (True, True, None)
        assert session.outputs()["o"]["value"] == "one"
        assert actions(session.plan(replace=["terraform_data.a"])) == {"terraform_data.a": "delete+create"}
        assert actions(session.plan(destroy=True)) == {"terraform_data.a": "delete"}
        with pytest.raises(ValueError, match="latest"):
            session.apply(planned)
    assert {"planned_change", "apply_start", "apply_complete"} <= {event["type"] for event in events}
    assert "terraform_data.a: Creating..." in log
    assert json.loads((bench.root / "terraform.tfstate").read_text())["resources"]
    assert not list((bench.directory / "scratch").iterdir())


def test_preview_cannot_be_applied(tofu):
    tofu.write(RESOURCE)
    with tofu.session() as session, pytest.raises(ValueError, match="preview"):
        session.apply(session.plan())


def test_preview_leaves_a_fresh_directory_as_it_was(bench):
    source = bench.module_repository(RESOURCE)
    bench.write(PET + f'module "m" {{ source = "{source}" }}')
    before = snapshot(bench.checkout)
    with bench.session() as session:
        assert actions(session.plan()) == {"random_pet.a": "create", "module.m.terraform_data.a": "create"}
        assert session.toolchain().providers == {address("random"): "3.9.0"}
        assert snapshot(bench.checkout) == before  # already, so that a kill leaves nothing either
    assert snapshot(bench.checkout) == before


@pytest.mark.parametrize("lock_file", [True, False])
def test_preview_agrees_with_the_users_own_apply(bench, lock_file):
    source = bench.module_repository(
        'resource "terraform_data" "a" { input = path.module }' if not lock_file else RESOURCE
    )
    where = "[abspath(path.root), path.cwd]" if lock_file else "path.root"
    bench.write(
        {
            "shared/main.tf": 'resource "terraform_data" "a" { input = [path.module, file("${path.module}/text")] }',
            "shared/text": "inside",
            "../beside": "outside",
            "app/main.tf": f"""{PET}
                terraform {{
                  backend "local" {{ path = "../../states/app.tfstate" }}
                }}
                module "shared" {{ source = "../shared" }}
                module "downloaded" {{ source = "{source}" }}
                resource "terraform_data" "a" {{ input = [{where}, file("../../beside")] }}
            """,
        }
    )
    bench.by_hand("init")
    bench.by_hand("apply", "-auto-approve")
    if not lock_file:
        (bench.root / ".terraform.lock.hcl").unlink()
    before = snapshot(bench.checkout) | snapshot(bench.directory / "states")
    assert list(actions(bench.plan()).values()) == ["no-op"] * 4
    assert snapshot(bench.checkout) | snapshot(bench.directory / "states") == before


def test_paths_are_the_same_in_a_preview_and_in_the_apply(bench):
    source = bench.module_repository('output "path" { value = path.module }')
    bench.write(f"""{PET}
        module "m" {{ source = "{source}" }}
        output "paths" {{ value = [module.m.path, abspath(path.root)] }}
    """)
    expected = [".terraform/modules/m", str(bench.root)]
    assert outputs(bench.plan())["paths"] == expected
    assert bench.apply()["paths"]["value"] == expected


def test_syntax_error_has_its_file_and_line(bench):
    bench.write({"app/main.tf": 'module "m" { source = "../m" }', "m/main.tf": RESOURCE + "resource {{"})
    run = bench.plan()
    assert (run.ok, run.json) == (False, None)
    place = run.diagnostics[0]["range"]
    assert (place["filename"], place["start"]["line"]) == ("../m/main.tf", 2)


def test_failed_download_names_the_call(bench):
    bench.write(f'\nmodule "m" {{ source = "git::file://{bench.directory}/missing" }}')
    run = bench.plan()
    assert "Failed to download module" in errors(run)
    assert (run.diagnostics[0]["range"]["filename"], run.diagnostics[0]["range"]["start"]["line"]) == ("main.tf", 2)


def test_variable_files_and_backend_settings_are_used(bench):
    bench.write(
        {
            "app/main.tf": """
                terraform {
                  backend "local" {}
                }
                variable "size" {}
                variable "token" { ephemeral = true }
                variable "a-b" {}
                output "o" { value = "${var.size} ${var.a-b}" }
            """,
            "prod.tfvars": 'size = "large"\ntoken = "t"',
        }
    )
    bench.environment |= {"TF_CLI_ARGS_plan": "-destroy", "TF_WORKSPACE": "other"}
    component = {"var_files": ("../prod.tfvars",), "backend_config": ("path=prod.tfstate",)}
    assert bench.apply(component=component, variables={"TF_VAR_a-b": "dashed"})["o"]["value"] == "large dashed"
    assert (bench.root / "prod.tfstate").exists()


def test_warning_about_the_cli_configuration_does_not_spoil_json(bench):
    bench.write(RESOURCE + 'output "o" { value = 1 }')
    bench.environment["TF_CLI_CONFIG_FILE"] = str(bench.directory / "missing")
    assert bench.apply()["o"]["value"] == 1
    assert actions(bench.plan()) == {"terraform_data.a": "no-op"}


@pytest.mark.parametrize("backend", ["", 'terraform {\nbackend "local" { workspace_dir = "../spaces" }\n}\n'])
def test_missing_workspace_is_created_only_by_the_apply(bench, backend):
    bench.write(backend + 'resource "terraform_data" "a" {}\noutput "o" { value = terraform.workspace }')
    bench.apply()
    before, prod = snapshot(bench.checkout), {"workspace": "prod"}
    with bench.session(component=prod) as session:
        run = session.plan()
        assert (run.new_workspace, actions(run), outputs(run)) == (True, {"terraform_data.a": "create"}, {"o": "prod"})
        assert (session.pull_state(), session.outputs()) == (None, {})
    assert snapshot(bench.checkout) == before
    assert bench.apply(component=prod)["o"]["value"] == "prod"
    run = bench.plan(component=prod)
    assert (run.new_workspace, actions(run)) == (False, {"terraform_data.a": "no-op"})


def test_components_of_one_directory_run_side_by_side(tofu):
    source = tofu.module_repository(RESOURCE)
    tofu.write(PET + f'module "m" {{ source = "{source}" }}\noutput "o" {{ value = terraform.workspace }}')

    def preview_then_apply(name):
        assert outputs(tofu.plan(component={"workspace": name})) == {"o": name}
        return tofu.apply(component={"workspace": name})["o"]["value"]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(preview_then_apply, ["dev", "prod"])) == ["dev", "prod"]


def test_provider_that_only_the_state_needs_is_installed(bench):
    bench.write(PET)
    bench.apply(component={"workspace": "prod"})
    bench.write(RESOURCE)
    planned = bench.plan(component={"workspace": "prod"})
    assert actions(planned) == {"random_pet.a": "delete", "terraform_data.a": "create"}


def test_plan_behind_prevent_destroy_is_whole_and_cannot_be_applied(bench):
    source = bench.module_repository(PROTECTED)
    calls = "".join(
        f'module "{name}" {{\nsource = "{where}"\ngeneration = var.generation\n}}\n'
        for name, where in (("near", "../m"), ("far", source))
    )
    bench.write({"app/main.tf": PROTECTED + calls, "m/main.tf": PROTECTED})
    bench.apply(variables={"TF_VAR_generation": "1"})
    with bench.session(preview=False, variables={"TF_VAR_generation": "2"}) as session:
        blocked = session.plan()
        assert not blocked.ok
        assert {diagnostic["range"]["filename"] for diagnostic in blocked.diagnostics} == {
            "main.tf",
            "../m/main.tf",
            ".terraform/modules/far/main.tf",
        }
        assert "terraform_data.dependant" not in actions(blocked)
        assert session.modules()["near"] == bench.checkout / "m"
        assert (session.modules()["far"] / "main.tf").read_text() == PROTECTED
        before = snapshot(bench.checkout)
        whole = session.plan(unprotect=True)
        assert list(actions(whole).values()) == ["delete+create"] * 6
        assert snapshot(bench.checkout) == before
        with pytest.raises(ValueError, match="whole plan"):
            session.apply(whole)
        assert not session.plan().ok


def test_state_moves_between_backends_and_the_old_copy_is_left_alone(bench):
    bench.write(RESOURCE)
    bench.apply()
    local = (bench.root / "terraform.tfstate").read_bytes()
    elsewhere = bench.directory / "elsewhere.tfstate"
    bench.write({"app/backend.tf": f'terraform {{\nbackend "local" {{ path = "{elsewhere}" }}\n}}'})
    assert "planpost migrate-state" in errors(bench.plan())

    with bench.session(backend={"local": {}}) as source:
        state = source.pull_state()
    with bench.session(preview=False) as destination:
        assert destination.pull_state() is None
        destination.push_state(state)
        assert json.loads(destination.pull_state())["resources"] == json.loads(local)["resources"]
        with pytest.raises(EngineError, match="lineage"):
            destination.push_state(json.dumps(json.loads(state) | {"lineage": "other"}).encode())
    assert actions(bench.plan()) == {"terraform_data.a": "no-op"}
    assert (bench.root / "terraform.tfstate").read_bytes() == local


def test_backend_of_the_users_last_init_is_known(bench):
    bench.write('terraform {\nbackend "local" { path = "old.tfstate" }\n}')
    assert recorded_backend(bench.root) is None
    bench.by_hand("init")
    assert recorded_backend(bench.root) == {"local": {"path": "old.tfstate"}}


def test_other_programs_run_with_the_engines_environment(tofu):
    tofu.write(RESOURCE)
    with tofu.session(variables={"A": "a"}) as session:
        done = session.run(["sh", "-c", 'cat; echo "$A$B"; ls >&2; exit 3'], 60, environment={"B": "b"}, stdin=b"in ")
        assert (done.code, done.stdout, done.stderr) == (3, b"in ab\n", "main.tf\n")
        assert session.run(["sleep", "60"], 0.1).stopped == "timeout"
        with pytest.raises(PlanpostError, match="no-such-program was not found"):
            session.run(["no-such-program"], 60)


def test_root_outside_the_checkout_is_refused(tofu):
    tofu.write(RESOURCE)
    shutil.move(tofu.root, tofu.directory / "outside")
    tofu.root.symlink_to(tofu.directory / "outside")
    with pytest.raises(PlanpostError, match="not a directory in the repository"):
        tofu.plan()


def test_preview_in_place_creates_no_state_file(bench):
    bench.write(RESOURCE)
    before = snapshot(bench.checkout)
    assert actions(bench.plan()) == {"terraform_data.a": "create"}
    assert snapshot(bench.checkout) == before


def test_opentofu_gets_variable_files_in_every_command_that_opens_encrypted_state(tofu, monkeypatch):
    monkeypatch.setenv("PLANPOST_RELAY_THRESHOLD_MB", "0")
    encryption = """
        variable "passphrase" {}
        terraform {
          encryption {
            key_provider "pbkdf2" "k" {
              passphrase = var.passphrase
              iterations = 200000
            }
            method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
            state { method = method.aes_gcm.m }
          }
        }
    """
    tofu.write({"app/main.tf": PET, "app/encryption.tf": encryption, "v.tfvars": 'passphrase = "sixteen characters"'})
    component = {"var_files": ("../v.tfvars",), "workspace": "prod"}
    tofu.apply(component=component)
    assert "random_pet" not in (tofu.root / "terraform.tfstate.d/prod/terraform.tfstate").read_text()
    tofu.write(requires("random"))
    run = tofu.plan(relay=True, component=component)
    assert (run.relay, actions(run)) == ("used", {"random_pet.a": "delete"})
    with tofu.session(preview=False, component=component) as session:
        session.push_state(session.pull_state())
        with pytest.raises(EngineError, match="not locked"):
            session.force_unlock("-no-such-lock")


def test_module_at_an_absolute_path_is_used_and_left_alone(bench):
    bench.module_repository(RESOURCE)
    upstream = bench.directory / "upstream"
    bench.write(f'module "m" {{ source = "{upstream}" }}')
    before = snapshot(upstream)
    assert actions(bench.plan(downloads=GitAccess(environment={"TOKEN": "t"}))) == {
        "module.m.terraform_data.a": "create"
    }
    bench.apply(downloads=GitAccess(environment={"TOKEN": "t"}))
    assert snapshot(upstream) == before


@pytest.mark.parametrize("way", ["settings", "link", "module"])
def test_init_finds_what_lies_beside_the_root(bench, way):
    backend = 'terraform {\nbackend "local" {}\n}\n'
    bench.write({"beside/settings.hcl": 'path = "own.tfstate"\n', "beside/main.tf": RESOURCE, "other/main.tf": ""})
    bench.write(backend + ('module "m" {\n  source = "../other/../beside"\n}\n' if way == "module" else ""))
    if way == "link":
        (bench.root / "settings.hcl").symlink_to("../beside/settings.hcl")
    settings = {"settings": "../beside/settings.hcl", "link": "settings.hcl", "module": "path=own.tfstate"}[way]
    bench.write({"app/more.tf": 'output "o" { value = 1 }'})
    bench.apply(component={"backend_config": (settings,)})
    assert (bench.root / "own.tfstate").exists()
