"""The relay must be invisible: the same plan as the plain engine's, on real providers."""

import json
import os
import threading

import psutil
import pytest

from ghapp.engine import planning
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.model.errors import Cancelled
from tests.engine.bench import Bench, actions, errors, eventually, outputs, requires, running, snapshot
from tests.support import aws

PET = requires("random") + 'resource "random_pet" "a" {}\n'


@pytest.fixture(autouse=True)
def small_providers_too(monkeypatch):
    monkeypatch.setenv("PLANPOST_RELAY_THRESHOLD_MB", "0")


def comparable(run):
    plan = json.loads(run.json)
    del plan["timestamp"]
    plan.get("relevant_attributes", []).sort(key=json.dumps)  # the engines list these in no fixed order
    return plan


def both_ways(bench, **options):
    with bench.session(**options) as session:
        relayed, plain = session.plan(relay=True), session.plan()
    assert (relayed.relay, plain.relay) == ("used", None), relayed.diagnostics
    assert relayed.ok, relayed.diagnostics
    assert relayed.diagnostics == plain.diagnostics
    assert comparable(relayed) == comparable(plain)
    return relayed


def providers_running():
    children = psutil.Process().children(recursive=True)
    return [child for child in children if running(child.pid) and child.name().startswith("terraform-prov")]


AWS_PROVIDERS = (
    aws.REQUIREMENTS
    + aws.provider("us-east-1", 'default_tags { tags = { team = "platform" } }')
    + aws.provider("eu-west-1", 'alias = "europe"')
)
AWS_BEFORE = """
resource "aws_sns_topic" "old" { name = "moved" }
resource "aws_cloudwatch_log_group" "only_in_state" {
  provider = aws.europe
  name     = "gone"
}
"""
AWS_AFTER = """
resource "aws_sns_topic" "new" { name = "moved" }
moved {
  from = aws_sns_topic.old
  to   = aws_sns_topic.new
}
import {
  to = aws_ssm_parameter.found
  id = "found"
}
resource "aws_ssm_parameter" "found" {
  name  = "found"
  type  = "String"
  value = "by hand"
}
module "downloaded" {
  source    = "%s"
  providers = { aws = aws.europe }
}
data "aws_region" "america" {}
data "aws_region" "europe" { provider = aws.europe }
output "regions" { value = [data.aws_region.america.region, data.aws_region.europe.region] }
output "function" { value = provider::aws::arn_parse("arn:aws:iam::444455556666:role/example").account_id }
"""


@pytest.fixture(scope="module")
def applied_aws(tmp_path_factory, mirrors):
    """One apply serves both engines, since the plain engine takes long over this provider."""
    import boto3

    with aws.moto() as url:
        bench = Bench("opentofu", tmp_path_factory.mktemp("aws"), mirrors)
        bench.environment |= aws.environment(url)
        bench.write(AWS_PROVIDERS + aws.s3_backend("states", "app") + AWS_BEFORE)
        aws.create_bucket(url, "states")
        # Not through a session, which would plan and show first: each costs as much as the apply.
        bench.by_hand("init")
        bench.by_hand("apply", "-auto-approve")
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
        ssm = boto3.client("ssm", "us-east-1", endpoint_url=url, **keys)
        ssm.put_parameter(Name="found", Value="by hand", Type="String")
        yield url, (bench.root / ".terraform.lock.hcl").read_text()


def test_aws_plan_is_the_plain_engines(bench, applied_aws, monkeypatch):
    monkeypatch.delenv("PLANPOST_RELAY_THRESHOLD_MB")
    url, lock_file = applied_aws
    bench.environment |= aws.environment(url)
    source = bench.module_repository(aws.REQUIREMENTS + 'resource "aws_sqs_queue" "jobs" { name = "jobs" }')
    bench.write(AWS_PROVIDERS + aws.s3_backend("states", "app") + AWS_AFTER % source)
    bench.write({"app/.terraform.lock.hcl": lock_file})
    run = both_ways(bench, sandbox=Sandbox(read=(bench.directory / "upstream",)))
    assert actions(run) == {
        "aws_cloudwatch_log_group.only_in_state": "delete",
        "aws_sns_topic.new": "no-op",
        "aws_ssm_parameter.found": "update",
        "module.downloaded.aws_sqs_queue.jobs": "create",
    }
    assert outputs(run) == {"regions": ["us-east-1", "eu-west-1"], "function": "444455556666"}


def test_plan_with_several_providers_is_the_plain_engines(bench):
    providers = requires("random", "tls", "local")
    bench.write(f"""{providers}
        resource "random_integer" "only_in_state" {{
          min = 1
          max = 9
        }}
        resource "tls_private_key" "old" {{ algorithm = "ED25519" }}
    """)
    bench.apply()
    bench.write(f"""{providers}
        resource "tls_private_key" "new" {{ algorithm = "ED25519" }}
        moved {{
          from = tls_private_key.old
          to   = tls_private_key.new
        }}
        import {{
          to = random_id.found
          id = "p-9hUg"
        }}
        resource "random_id" "found" {{ byte_length = 4 }}
        ephemeral "random_password" "once" {{ length = 20 }}
        data "local_file" "relative" {{ filename = "../note" }}
        output "seen" {{ value = [data.local_file.relative.content, provider::local::direxists("../app")] }}
    """)
    bench.write({"note": "x" * 200_000})  # many frames of HTTP/2
    before = snapshot(bench.checkout)
    run = both_ways(bench)
    assert actions(run)["random_integer.only_in_state"] == "delete"
    assert outputs(run)["seen"] == ["x" * 200_000, True]
    assert snapshot(bench.checkout) == before
    assert not providers_running()


def test_protocol_6_plan_is_the_plain_engines(bench):
    bench.write(f"""{requires("kubernetes")}
        provider "kubernetes" {{ host = "http://127.0.0.1:1" }}
        resource "kubernetes_config_map_v1" "a" {{
          metadata {{ name = "a" }}
          data = {{ kind = provider::kubernetes::manifest_decode(local.pod).kind }}
        }}
        locals {{ pod = "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}}}" }}
    """)
    assert json.loads(both_ways(bench).json)["resource_changes"][0]["change"]["after"]["data"] == {"kind": "Pod"}


def test_providers_get_the_engines_environment_directory_and_sandbox(tofu):
    secret = tofu.directory / "secret"
    secret.write_text("key")
    script = f"""printf '{{"seen": "%s %s %s"}}' "$GIVEN" "$(cat beside)" "$(cat {secret} || echo denied)" """
    tofu.write(
        {
            "app/beside": "here",
            "app/look.sh": script,
            "app/main.tf": requires("external")
            + 'data "external" "e" { program = ["sh", "look.sh"] }\noutput "o" { value = data.external.e.result.seen }',
        }
    )
    assert outputs(both_ways(tofu, sandbox=Sandbox(), variables={"GIVEN": "given"})) == {"o": "given here denied"}


def test_plan_longer_than_the_engines_liveness_check_stays_attached(bench):
    program = json.dumps(["sh", "-c", "sleep 2.2; echo {}"])
    bench.write(requires("external") + f'data "external" "e" {{ program = {program} }}')
    run = bench.plan(relay=True, sandbox=Sandbox())
    assert (run.ok, run.relay) == (True, "used"), run.diagnostics


def test_small_providers_go_without(tofu, monkeypatch):
    tofu.write(PET)
    monkeypatch.delenv("PLANPOST_RELAY_THRESHOLD_MB")
    assert tofu.plan(relay=True).relay is None


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ('resource "random_pett" "a" {}', 'Did you mean "random_pet"'),
        ('resource "random_string" "a" { length = -1 }', "must be at least 1"),
    ],
)
def test_users_own_mistake_costs_one_plan(bench, mistake, message):
    bench.write(requires("random") + mistake)
    events = []
    run = bench.plan(relay=True, on_event=events.append)
    assert (run.ok, run.relay) == (False, "used")
    assert message in errors(run)
    assert [event["type"] for event in events].count("version") == 1


def test_type_that_reached_the_state_meanwhile_falls_back(bench, monkeypatch):
    bench.write(PET + 'resource "random_uuid" "b" {}')
    bench.apply()
    bench.write(PET)
    monkeypatch.setattr(planning, "_state", lambda workdir: b"")
    run = bench.plan(relay=True)
    assert (run.ok, run.relay) == (True, "fell_back")
    assert actions(run) == {"random_pet.a": "no-op", "random_uuid.b": "delete"}


def test_lost_provider_falls_back(bench):
    program = json.dumps(["sh", "-c", "test -e $CHECKOUT/once || { touch $CHECKOUT/once; kill -9 $PPID; }; echo {}"])
    bench.write(requires("external") + f'data "external" "e" {{ program = {program} }}')
    run = bench.plan(relay=True)
    assert (run.ok, run.relay) == (True, "fell_back"), run.diagnostics


def test_damaged_schema_cache_falls_back_once(tofu, cache):
    tofu.write(PET)
    assert tofu.plan(relay=True).relay == "used"
    (schema,) = (cache / "schemas").glob("[!.]*")
    status = schema.stat()
    schema.write_bytes(bytes(status.st_size))
    os.utime(schema, ns=(0, status.st_mtime_ns + 1))  # so that only reading it shows the damage
    assert [tofu.plan(relay=True).relay for _ in range(2)] == ["fell_back", "used"]


def test_cancelled_plan_ends_its_providers(tofu):
    program = json.dumps(["sh", "-c", "echo $$ > $CHECKOUT/pid; exec sleep 600"])
    tofu.write(requires("external") + f'data "external" "e" {{ program = {program} }}')
    cancel, pid = threading.Event(), tofu.checkout / "pid"
    threading.Thread(target=lambda: (eventually(lambda: pid.exists() and pid.read_text()), cancel.set())).start()
    with pytest.raises(Cancelled):
        tofu.plan(relay=True, cancel=cancel)
    eventually(lambda: not providers_running() and not running(int(pid.read_text())))


def test_plain_engine_applies_a_relayed_plan(bench):
    bench.write(PET + 'resource "random_id" "gone" { byte_length = 4 }')
    bench.apply()
    bench.write(PET + 'resource "random_integer" "b" {\n min = 1\n max = 9\n}')
    with bench.session(preview=False) as session:
        planned = session.plan(relay=True)
        assert planned.relay == "used"
        assert not providers_running()
        assert session.apply(planned).ok
    assert actions(bench.plan()) == {"random_pet.a": "no-op", "random_integer.b": "no-op"}
