from functools import partial

import pytest

from tests.execute.stacks import Stack
from tests.support import tools


@pytest.fixture
def stack(tmp_path, monkeypatch):
    """`stack(files, engine, **planpost_yml)` makes a committed repository, with the small providers at hand."""
    providers = ("external", "http", "local", "null", "random")
    monkeypatch.setenv("TF_CLI_CONFIG_FILE", str(tools.cli_config(tmp_path, *providers)))
    return partial(Stack, tmp_path / "repo")
