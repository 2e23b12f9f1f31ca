import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import tools

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """The pinned engines, a private cache, and none of the developer's own Terraform, cloud or Git settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("TF_", "AWS_", "OTEL_", "GITHUB_", "PLANPOST_")) and name != "PLANPOST_TEST_TOOLS":
                patch.delenv(name)
        for name, value in tools.OFFLINE.items():
            patch.setenv(name, value)
        patch.setenv("PATH", tools.engines_path())
        patch.setenv("PLANPOST_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        yield


@pytest.fixture(params=["opentofu", "terraform"])
def engine(request):
    return request.param
