import os
from pathlib import Path

import pytest

from tests.engine.bench import Bench, offer, package
from tests.support import tools


@pytest.fixture(scope="session")
def mirrors(tmp_path_factory):
    providers = ("aws", "external", "kubernetes", "local", "random", "tls")
    directory = tmp_path_factory.mktemp("mirrors")
    config = tools.cli_config(directory, *providers)
    # OpenTofu looks in its own registry for a provider whose source is not written out.
    offer(directory / "opentofu", "registry.opentofu.org/hashicorp/random", "3.9.0", package("random"))
    more = f'provider_installation {{\n  filesystem_mirror {{ path = "{directory / "opentofu"}" }}'
    config.write_text(config.read_text().replace("provider_installation {", more))
    return config


@pytest.fixture
def bench(engine, tmp_path, mirrors):
    return Bench(engine, tmp_path, mirrors)


@pytest.fixture
def tofu(tmp_path, mirrors):
    """For behaviour that is Planpost's own, and so the same on both engines."""
    return Bench("opentofu", tmp_path, mirrors)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache."""
    monkeypatch.setenv("PLANPOST_CACHE_DIR", str(tmp_path / "cache"))
    return Path(os.environ["PLANPOST_CACHE_DIR"])
