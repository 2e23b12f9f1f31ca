import pytest

from tests.support.hub import validated_hub
from tests.support.postgres import Postgres
from tests.support.world import World, app_door


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/planpost.db"
    return request.getfixturevalue("postgres").database().replace("postgresql:", "postgresql+psycopg:")


@pytest.fixture
def hub(tmp_path):
    with validated_hub(tmp_path / "github") as hub:
        yield hub


@pytest.fixture
def own_world(hub, tmp_path, database_url):
    """A world whose server is not started, and may be killed."""
    settings = {"DATABASE_URL": database_url, "WORKER_TIMEOUT_SECONDS": "3", "DRAIN_SECONDS": "0"}
    with app_door(hub, tmp_path, **settings) as door:
        world = World(door)
        yield world
        world.resume()
