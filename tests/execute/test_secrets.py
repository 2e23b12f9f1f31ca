from hypothesis import given
from hypothesis import strategies as st

from ghapp.execute.secrets import inherited


@given(st.text("abcdefXYZ0123456789", min_size=6))
def test_credentials_are_found_however_they_are_given(secret):
    for name, value in {
        "AWS_SECRET_ACCESS_KEY": secret,
        "ARM_ACCESS_KEY": secret,
        "PGPASSWORD": secret,
        "TF_TOKEN_app_terraform_io": secret,
        "TF_VAR_db_pass": secret,
        "DATABASE_URL": f"postgres://app:{secret}@db/app",
        "GIT_CONFIG_VALUE_0": f"Authorization: Basic {secret}",
    }.items():
        assert secret in inherited({name: value}, lambda value: True)


def test_what_only_points_at_a_credential_is_not_one():
    environment = {
        "AWS_WEB_IDENTITY_TOKEN_FILE": "/var/run/token",
        "PATH": "/usr/local/bin",
        "KEYBOARD": "dvorak",
        "USE_TOKEN": "true",
    }
    assert list(inherited(environment, lambda value: True)) == []
