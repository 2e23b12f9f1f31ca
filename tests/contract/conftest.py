import os
import time
from pathlib import Path

import pytest

from ghapp.demo.standin.access import Grant
from tests.contract.site import Site
from tests.support.hub import validated_hub

SETTINGS = ("REPOSITORY", "APP_ID", "PRIVATE_KEY_FILE", "USER_TOKEN")


@pytest.fixture
def site(request, tmp_path):
    if request.config.getoption("--github"):
        if missing := [f"CONTRACT_{name}" for name in SETTINGS if not os.environ.get(f"CONTRACT_{name}")]:
            pytest.exit(f"Set {', '.join(missing)}. docs/development.md says what they are.", 2)
        name, app_id, key_file, token = (os.environ[f"CONTRACT_{name}"] for name in SETTINGS)
        api_url = os.environ.get("CONTRACT_API_URL", "https://api.github.com")
        yield Site(api_url, name, app_id, Path(key_file).read_text(), token, tmp_path / "work", pause=1)
        return
    with validated_hub(tmp_path / "github") as hub:
        hub.grant(contents="write", statuses="write")
        repository = hub.create_repository("acme/scratch", {"README.md": "Scratch\n"})
        everything = hub.app.permissions | {"administration": "write"}
        hub.tokens["person"] = Grant(
            user="admin", permissions=everything, repositories=None, expires=time.time() + 3600
        )
        yield Site(hub.api_url, repository.full_name, str(hub.app_id), hub.private_key, "person", tmp_path / "work")
