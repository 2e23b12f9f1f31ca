import json
import os
import stat
import subprocess
from uuid import uuid4

import boto3
import pytest

from tests.execute.stacks import addresses, output, thing
from tests.support import aws, tools


@pytest.fixture(scope="module")
def cloud():
    with aws.moto() as url:
        yield url


@pytest.fixture(scope="module")
def s3(cloud):
    keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
    return boto3.client("s3", endpoint_url=cloud, region_name="us-east-1", **keys)


@pytest.fixture
def bucket(cloud):
    aws.create_bucket(cloud, name := f"state-{uuid4().hex}")
    return name


def stored(s3, bucket, key):
    return s3.get_object(Bucket=bucket, Key=key)["Body"].read()


def test_bootstrap_migrates_state_to_its_own_bucket(stack, cloud, s3, tmp_path):
    code = aws.REQUIREMENTS + aws.provider() + 'resource "aws_s3_bucket" "state" {\n  bucket = "own-state"\n}\n'
    repo = stack({"bootstrap/main.tf": code})
    repo.environment = aws.environment(cloud) | {"TF_CLI_CONFIG_FILE": str(tools.cli_config(tmp_path, "aws"))}
    repo.apply()
    local = repo.root / "bootstrap/terraform.tfstate"
    original = local.read_bytes()
    repo.write({"bootstrap/backend.tf": aws.s3_backend("own-state", "bootstrap.tfstate")})
    assert "migrate-state" in repo.json("plan", code=1).components["bootstrap"]["error"]

    moved = repo.json("migrate-state").components["bootstrap"]
    assert moved["status"] == "migrated"
    assert addresses(stored(s3, "own-state", "bootstrap.tfstate")) == ["aws_s3_bucket.state"]
    backup = repo.root / moved["backup"]
    assert (backup.read_bytes(), stat.S_IMODE(backup.stat().st_mode)) == (original, 0o600)
    assert repo.json("plan").statuses == {"bootstrap": "unchanged"}
    assert local.read_bytes() == original

    assert repo.json("migrate-state", "--remove-local").statuses == {"bootstrap": "skipped"}
    assert not local.exists()


def test_state_goes_to_a_bucket_and_comes_back_newer(stack, cloud, s3, bucket):
    repo = stack({"app/main.tf": thing("first") + output("id", "terraform_data.first.id")}, "terraform")
    repo.environment = aws.environment(cloud)
    repo.apply()
    repo.commit({"app/backend.tf": aws.s3_backend(bucket, "app")})
    repo.run("migrate-state")
    repo.commit({"app/more.tf": thing("second")})
    assert repo.apply().components["app"]["add"] == 1
    newer = stored(s3, bucket, "app")
    assert repo.json("migrate-state").statuses == {"app": "skipped"}
    assert stored(s3, bucket, "app") == newer

    repo.commit({"app/backend.tf": None})
    assert "may be out of date" in repo.apply(code=1).said("app")
    assert repo.state("app") == ["terraform_data.first"]
    assert repo.json("migrate-state").statuses == {"app": "migrated"}
    assert repo.state("app") == ["terraform_data.first", "terraform_data.second"]
    assert repo.json("plan").statuses == {"app": "unchanged"}


def test_changed_backend_is_flagged_and_other_state_is_never_overwritten(stack, cloud, s3, bucket):
    repo = stack({f"{name}/main.tf": aws.s3_backend(bucket, name) + thing(name) for name in ("app", "other", "idle")})
    repo.environment = aws.environment(cloud)
    repo.apply("app", "other")
    s3.put_object(Bucket=bucket, Key="taken", Body=(taken := stored(s3, bucket, "other")))

    repo.write({"app/main.tf": aws.s3_backend(bucket, "taken") + thing("app")})
    assert "another state" in repo.json("migrate-state", "app", code=1).components["app"]["error"]
    assert stored(s3, bucket, "taken") == taken

    repo.write({f"{name}/main.tf": aws.s3_backend(bucket, f"new/{name}") + thing(name) for name in ("app", "idle")})
    app, idle = repo.json("plan", "--base", "main", code=1).components.values()
    assert (app["status"], app["digest"], app["add"]) == ("failed", None, 0)
    assert "planpost migrate-state app" in app["error"]
    assert (idle["status"], idle["new"]) == ("changes", True)
    assert repo.json("migrate-state", "--base", "main").statuses == {"app": "migrated", "idle": "skipped"}
    assert repo.json("plan", "app").statuses == {"app": "unchanged"}


def test_workspace_can_go_back_and_forth(stack, cloud, s3, bucket):
    repo = stack({"app/main.tf": thing("first")}, components=[{"path": "app", "workspaces": ["blue"]}])
    repo.environment = aws.environment(cloud)
    repo.apply()
    for backend in (aws.s3_backend(bucket, "app"), None):
        repo.commit({"app/backend.tf": backend})
        repo.run("migrate-state")
    repo.commit({"app/more.tf": thing("second")})
    repo.apply()
    repo.commit({"app/backend.tf": aws.s3_backend(bucket, "app")})
    repo.run("migrate-state")
    assert addresses(stored(s3, bucket, "env:/blue/app")) == ["terraform_data.first", "terraform_data.second"]


def test_state_is_found_through_the_last_init(stack, cloud, s3, bucket):
    repo = stack({}, "terraform")
    repo.environment = aws.environment(cloud)
    repo.write({"app/main.tf": thing("a"), "app/backend.tf": aws.s3_backend(bucket, "app")})
    for arguments in (["init"], ["apply", "-auto-approve"]):
        environment = os.environ | repo.environment
        subprocess.run(
            ["terraform", *arguments], cwd=repo.root / "app", env=environment, check=True, capture_output=True
        )
    repo.write({"app/backend.tf": None})
    assert "1 resource went from" in repo.run("migrate-state").out
    assert repo.json("plan").statuses == {"app": "unchanged"}


def test_damaged_state_is_not_migrated(stack, cloud, s3, bucket):
    repo = stack({"app/main.tf": aws.s3_backend(bucket, "app") + thing("a")})
    repo.environment = aws.environment(cloud)
    repo.write({"app/terraform.tfstate": json.dumps({"version": 4, "lineage": "x"})[:-4]})
    assert "damaged" in repo.json("migrate-state", "--remove-local", code=1).components["app"]["error"]
    assert (repo.root / "app/terraform.tfstate").exists()
    assert "Contents" not in s3.list_objects_v2(Bucket=bucket)
