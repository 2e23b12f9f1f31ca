import pytest

from tests.action.conftest import action, action_world

__all__ = ["action", "action_world"]


@pytest.fixture(params=["app", "action"])
def either(request):
    """A world behind each door in turn: what the gates promise must hold for both."""
    return request.getfixturevalue({"app": "world", "action": "action_world"}[request.param])
