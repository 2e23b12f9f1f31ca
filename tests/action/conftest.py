import pytest

from tests.support.action import ActionDoor
from tests.support.hub import validated_hub
from tests.support.world import World


@pytest.fixture(scope="session")
def action(tmp_path_factory, isolated_environment):
    directory = tmp_path_factory.mktemp("action")
    with validated_hub(directory / "github") as hub:
        yield ActionDoor(hub, directory)


@pytest.fixture
def action_world(action):
    yield World(action)
    action.hub.deliveries.drop()
    action.hub.deliveries.flush()
    action.reset()
