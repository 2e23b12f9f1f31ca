import pytest

from ghapp.github.app import App
from ghapp.github.repository import Repository
from tests.support.hub import validated_hub


@pytest.fixture
def hub(tmp_path):
    with validated_hub(tmp_path / "hub") as hub:
        hub.token_lag = hub.issue_list_lag = 0  # tests/contract has those
        yield hub


@pytest.fixture
def repo(hub):
    return hub.create_repository("acme/infra", {"main.tf": "one\n", "live/db/main.tf": "db\n"})


@pytest.fixture
def pull(repo):
    return repo.open_pull("change", {"live/db/main.tf": "bigger\n"})


@pytest.fixture
def app(hub):
    return App(hub.api_url, hub.app_id, hub.private_key)


@pytest.fixture
def token(app, repo):
    return app.for_repository(repo.installation.id, repo.id)


@pytest.fixture
def client(hub, repo, token):
    """Planpost's own client, so that its calls meet the schemas too."""
    return Repository(hub.api_url, token, repo.full_name)
