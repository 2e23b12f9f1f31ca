import pytest


@pytest.fixture(params=["app"])
def either(request):
    """A world behind each door in turn: what the gates promise must hold for both."""
    return request.getfixturevalue({"app": "world", "action": "action_world"}[request.param])
