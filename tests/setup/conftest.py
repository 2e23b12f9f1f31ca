import pytest

from tests.support.hub import validated_hub


@pytest.fixture
def hub(tmp_path):
    with validated_hub(tmp_path / "hub") as hub:
        yield hub


@pytest.fixture
def repo(hub):
    return hub.create_repository("acme/infra", {"main.tf": ""})


@pytest.fixture(autouse=True)
def settings_path(tmp_path, monkeypatch):
    path = tmp_path / "config" / "settings.env"
    monkeypatch.setenv("PLANPOST_SETTINGS_FILE", str(path))
    monkeypatch.setenv("PLANPOST_DATA_DIR", str(tmp_path / "data"))
    return path
