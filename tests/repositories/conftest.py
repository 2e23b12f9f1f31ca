from tests.action.conftest import action, action_world
from tests.execute.conftest import stack
from tests.pulls.conftest import either

__all__ = ["action", "action_world", "either", "stack"]
