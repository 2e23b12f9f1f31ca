"""Destroying the component that holds the bucket in which states are kept."""

import boto3

from tests.execute.stacks import runs, thing
from tests.support import aws, tools

BUCKET = 'resource "aws_s3_bucket" "state" {\n  bucket = "states"\n  force_destroy = true\n}\n'


def test_bucket_goes_last_and_its_own_state_survives_a_failure(stack, tmp_path):
    ready = tmp_path / "ready"
    last = thing("last", "aws_s3_bucket.state.id", runs(f"test -e {ready}", "destroy"))
    with aws.moto() as url:
        s3 = boto3.client("s3", "us-east-1", endpoint_url=url, aws_access_key_id="x", aws_secret_access_key="x")
        repo = stack({"z/main.tf": aws.REQUIREMENTS + aws.provider() + BUCKET + last})
        repo.environment = aws.environment(url) | {"TF_CLI_CONFIG_FILE": str(tools.cli_config(tmp_path, "aws"))}
        repo.apply("z")
        repo.write({"z/backend.tf": aws.s3_backend("states", "z")})
        s3.put_object(Bucket="states", Key="z", Body=(repo.root / "z/terraform.tfstate").read_bytes())
        (repo.root / "z/terraform.tfstate").unlink()
        repo.commit({"a/main.tf": aws.s3_backend("states", "a") + thing("x")})
        repo.apply("a")

        assert "`a`" in repo.json("destroy", "z", "--auto-approve", code=1).said("z")
        failed = repo.json("destroy", "--all", "--auto-approve", code=1)
        assert list(failed.statuses.items()) == [("a", "destroyed"), ("z", "failed")]
        assert b"aws_s3_bucket" in s3.get_object(Bucket="states", Key="z")["Body"].read()
        ready.touch()
        assert repo.json("destroy", "--all", "--auto-approve").statuses["z"] == "destroyed"
        assert (s3.list_buckets()["Buckets"], list(repo.root.glob("z/*.moved-out"))) == ([], [])
