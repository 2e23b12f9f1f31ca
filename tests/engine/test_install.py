from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ghapp.engine.cache import prune
from ghapp.engine.install import find_engine
from ghapp.engine.processes.environment import allow_listed, inherited
from ghapp.model.errors import PlanpostError
from ghapp.model.versions import satisfies
from tests.engine.bench import RESOURCE, errors, requires
from tests.support import tools

TOFU, TERRAFORM = tools.program("opentofu", "tofu"), tools.program("terraform")
numbers = st.tuples(*[st.integers(0, 12)] * 3)


@pytest.fixture
def path(tmp_path, monkeypatch, cache):
    """The only directory on PATH, with a home directory that has no version manager."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path))
    for variable in ("TENV_ROOT", "TFENV_CONFIG_DIR", "TOFUENV_CONFIG_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR"):
        monkeypatch.delenv(variable, raising=False)
    return tmp_path / "bin"


def script(path):
    path.write_text(f"#!/bin/sh\n: > {path}.ran\necho Terraform v1.15.5\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("constraint", "allowed", "refused"),
    [
        ("1.5.7", "1.5.7", "1.5.8"),
        ("= v1.5", "1.5.0", "1.5.1"),
        (">=1.6,<2", "1.10.0", "2.0.0"),
        ("~> 1.5", "1.15.5", "2.0.0"),
        ("~> 1.5.2", "1.5.7", "1.6.0"),
        ("~> 1.5.2", "1.5.2", "1.5.1"),
        ("!= 1.6.0, > 1.5", "1.6.1", "1.6.0"),
        ("<= 1.9", "1.9.0", "1.9.1"),
        (">= 1.0", "1.6.0", "1.7.0-rc1"),
        ("1.7.0-rc1", "1.7.0-rc1", "1.7.0"),
    ],
)
def test_constraints(constraint, allowed, refused):
    assert satisfies(allowed, [constraint])
    assert not satisfies(refused, [constraint])


@given(numbers, numbers)
def test_pessimistic_constraint_is_a_range(version, bound):
    text, (major, minor, patch) = ".".join(map(str, version)), bound
    assert satisfies(text, [f"~> {major}.{minor}.{patch}"]) == (bound <= version < (major, minor + 1, 0))
    assert satisfies(text, [f"~> {major}.{minor}"]) == ((major, minor, 0) <= version < (major + 1, 0, 0))


@pytest.mark.parametrize("constraint", ["latest", "", ">= 1.x", "^1.2", "1.2,"])
def test_bad_constraint_is_named(constraint):
    with pytest.raises(PlanpostError, match="is not a version constraint"):
        find_engine("opentofu", [constraint], pytest.fail)


def test_unnamed_engine_is_the_one_on_path(path):
    (path / "terraform").symlink_to(TERRAFORM)
    assert find_engine(None, [">= 1.6"], pytest.fail).name == "terraform"
    (path / "tofu").symlink_to(TOFU)
    assert find_engine(None, [], pytest.fail).version == tools.VERSIONS["opentofu"]


def test_one_engine_under_the_others_name_is_not_taken_for_it(path, monkeypatch):
    (path / "terraform").symlink_to(TOFU)
    monkeypatch.setenv("PATH", f"{path}:{TERRAFORM.parent}")
    assert find_engine("terraform", [], pytest.fail).path == TERRAFORM.resolve()


def test_setup_actions_wrapper_is_passed_over(path):
    script(path / "terraform")
    (path / "terraform-bin").symlink_to(TERRAFORM)
    assert find_engine("terraform", [], pytest.fail).path == TERRAFORM.resolve()
    assert not (path / "terraform.ran").exists()


def test_version_managers_shim_leads_to_its_installed_version(path, tmp_path):
    script(path / "terraform")
    (tmp_path / ".tfenv/versions/1.15.5").mkdir(parents=True)
    (tmp_path / ".tfenv/versions/1.15.5/terraform").symlink_to(TERRAFORM)
    assert find_engine(None, ["~> 1.15"], pytest.fail).path == TERRAFORM.resolve()
    assert not (path / "terraform.ran").exists()


def test_version_is_asked_once(cache, monkeypatch):
    first = find_engine("opentofu", [], pytest.fail)
    monkeypatch.setattr("subprocess.run", pytest.fail)
    assert find_engine("opentofu", [], pytest.fail) == first


def test_missing_version_is_installed_once_announced_and_works(tofu, cache):
    said = []
    with ThreadPoolExecutor(3) as pool:
        (engine,) = set(pool.map(lambda _: find_engine("terraform", ["~> 1.5.0"], said.append), range(3)))
    assert (engine.version, engine.path.is_relative_to(cache)) == ("1.5.7", True)
    assert len(said) == 1
    assert "Terraform ~> 1.5.0 is not installed" in said[0]
    prune(0)
    # This version has no `init -json`.
    tofu.engine = engine
    tofu.write(
        {"app/main.tf": requires("random") + 'resource "random_pet" "a" {}\nvariable "v" {}', "v.tfvars": "v = 1"}
    )
    tofu.apply(component={"var_files": ("../v.tfvars",), "workspace": "prod"})
    tofu.write(RESOURCE + 'resource "a" {}')
    run = tofu.plan()
    assert "Missing name for resource" in errors(run)
    assert run.diagnostics[-1]["range"]["start"]["line"] == 2


def test_version_that_nobody_has_is_a_clear_error(cache):
    with pytest.raises(PlanpostError, match=r"OpenTofu >= 99 is neither installed .* nearest .* is 1\.\d+\.\d+\. "):
        find_engine("opentofu", [">= 99"], print)


def test_what_the_engine_may_see_of_the_environment():
    harmless = ["PATH", "LC_ALL", "https_proxy", "SSL_CERT_FILE", "TF_CLI_CONFIG_FILE"]
    users = ["AWS_SECRET_ACCESS_KEY", "TF_VAR_password", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"]
    ours = ["PLANPOST_PRIVATE_KEY", "INPUT_TOKEN", "ACTIONS_RUNTIME_TOKEN", "TF_CLI_ARGS_plan", "TF_WORKSPACE"]
    environ = dict.fromkeys(harmless + users + ours, "x")
    assert list(allow_listed(environ)) == harmless
    assert list(inherited(environ)) == harmless + users
