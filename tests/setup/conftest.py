import pytest

from tests.standin.conftest import hub, repo

__all__ = ["hub", "repo"]


@pytest.fixture(autouse=True)
def settings_path(tmp_path, monkeypatch):
    path = tmp_path / "config" / "settings.env"
    monkeypatch.setenv("PLANPOST_SETTINGS_FILE", str(path))
    monkeypatch.setenv("PLANPOST_DATA_DIR", str(tmp_path / "data"))
    return path
