import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import tools

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--github", action="store_true", help="run tests/contract against a real scratch repository")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """The pinned engines, a private cache, and none of the developer's own Terraform, cloud or Git settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if (
                name.startswith(("TF_", "TG_", "AWS_", "OTEL_", "GITHUB_", "PLANPOST_"))
                and name != "PLANPOST_TEST_TOOLS"
            ):
                patch.delenv(name)
        for name, value in tools.OFFLINE.items():
            patch.setenv(name, value)
        patch.setenv("PATH", tools.engines_path())
        patch.setenv("PLANPOST_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        # A test that names no provider must fail to find one, rather than look for a registry.
        patch.setenv("TF_CLI_CONFIG_FILE", str(tools.cli_config(tmp_path_factory.mktemp("no-providers"))))
        patch.setenv("PLANPOST_LOCK_WAIT_SECONDS", "0")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # the tests start Planpost hundreds of times
        yield


@pytest.fixture(params=["opentofu", "terraform"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def app(tmp_path_factory, isolated_environment):
    """One real server for all the tests that do it no harm. Each works in a repository of its own."""
    from tests.support.hub import validated_hub
    from tests.support.world import app_door

    directory = tmp_path_factory.mktemp("app")
    grants = [{"repository": "acme/*", "plan": {"env": {"TF_VAR_stage": "plan"}}, "modules": ["acme/modules"]}]
    secrets = {"MYSQL_PWD": "gooseberry", "ANYTHING": "rhubarb", "TF_VAR_granted": "quince", "AWS_REGION": "eu-west-3"}
    grants.append({"path": "granted", "plan": {"env": secrets}, "apply": {"env": secrets}})
    with validated_hub(directory / "github") as hub, app_door(hub, directory, grants=grants) as door:
        hub.create_repository("acme/modules", {"thing/main.tf": 'resource "terraform_data" "private" {}\n'})
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TF_CLI_CONFIG_FILE", str(tools.cli_config(directory, "external", "local")))
            door.serve()
        yield door


@pytest.fixture
def world(app):
    from tests.support.world import World

    yield World(app)
    app.hub.deliveries.release()
    app.settle()
