from functools import partial

import pytest

from tests.execute.stacks import Stack


@pytest.fixture
def stack(tmp_path):
    """`stack(files, engine, **planpost_yml)` makes a committed repository."""
    return partial(Stack, tmp_path / "repo")
