import base64
import json
import os

import pytest

from ghapp.execute.readiness import condition_met
from tests.execute.cluster import running_cluster
from tests.execute.stacks import read_until, requires, thing
from tests.support import tools

READY = {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def environment(cluster, tmp_path):
    return cluster.environment | {
        "KUBE_CONFIG_PATH": str(cluster.kubeconfig),
        "TF_CLI_CONFIG_FILE": str(tools.cli_config(tmp_path, "kubernetes")),
        "PATH": f"{tools.prefix('kubernetes-client') / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }


def deployment(name, replicas=1):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": name, "image": "web"}]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def manifest(name, document):
    return f'resource "kubernetes_manifest" "{name}" {{\n  manifest = {json.dumps(document)}\n}}\n'


def test_dependant_waits_for_readiness(stack, cluster, environment):
    def configure(timeout):
        web = {"resource": "deployment/web", "namespace": "default", "timeout": timeout}
        checks = {"condition": "Available"}, {"field": "status.readyReplicas", "equals": 1}, {"rollout": True}
        platform = {"path": "platform", "wait": [web | check for check in checks]}
        repo.configure(components=[platform, {"path": "app", "depends_on": ["platform"]}])

    create = "kubectl create --validate=false -f web.json"
    platform = thing("web", extra=f'provisioner "local-exec" {{ command = "{create}" }}')
    repo = stack(
        {"platform/main.tf": platform, "platform/web.json": json.dumps(deployment("web")), "app/main.tf": thing("a")}
    )
    repo.environment = environment
    configure("1s")
    late = repo.apply(code=1)
    assert late.statuses == {"platform": "failed", "app": "skipped"}
    assert "web has no condition Available" in late.said("platform")

    configure("2m")
    available = {"type": "Available", "status": "False", "reason": "MinimumReplicasUnavailable"}
    cluster.set_status("deployment/web", {"observedGeneration": 1, "conditions": [available]})
    with repo.start("apply", "--auto-approve", "--verbose", "--format", "json") as process:
        for seen, status in [
            ("Available=False: MinimumReplicasUnavailable", {"conditions": [available | {"status": "True"}]}),
            ("status.readyReplicas is not set", {"replicas": 1, "readyReplicas": 1}),
            ("0 out of 1 new replicas have been updated", READY),
        ]:
            read_until(process.stderr, seen)
            assert repo.state("app") == []
            cluster.set_status("deployment/web", status)
        out, _ = process.communicate()
    assert [each["status"] for each in json.loads(out)["components"]] == ["unchanged", "applied"]


def test_wait_names_what_is_missing_and_never_shows_a_secret(stack, cluster, environment):
    cluster.kubectl("create", "secret", "generic", "login", "--from-literal=password=tulip")
    waits = {
        "absent": {"resource": "deployment/absent", "rollout": True},
        "secret": {"resource": "secret/login", "field": "data.password", "equals": "other"},
        "broken": {"resource": "secret/login", "field": "data.password[3].x"},
    }
    entries = [{"path": name, "wait": [wait | {"timeout": "1s"}]} for name, wait in waits.items()]
    repo = stack({f"{name}/main.tf": thing("a") for name in waits}, components=entries, values="all")
    repo.environment = environment
    result = repo.apply("--verbose", code=1)
    assert "not found" in result.said("absent")
    assert "data.password is (sensitive)" in result.said("secret")
    assert "jsonpath" in result.said("broken")
    assert base64.b64encode(b"tulip").decode() not in result.out + result.err


def test_manifest_summary_and_rejection(stack, cluster, environment):
    def code(replicas, password):
        metadata = {"name": "database", "namespace": "default"}
        data = {"password": base64.b64encode(password).decode()}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
        return requires("kubernetes") + manifest("api", deployment("api", replicas)) + manifest("login", secret)

    repo = stack({"apps/main.tf": code(1, b"daffodil")})
    repo.environment = environment
    repo.apply()
    cluster.set_status("deployment/api", READY)
    repo.write({"apps/main.tf": code(3, b"hyacinth")})
    comment = repo.run("plan", "--format", "markdown", "--values", "all").out
    assert all(part in comment for part in ("Deployment", "default/api", "Secret", "spec.replicas"))
    hidden = [base64.b64encode(each).decode() for each in (b"daffodil", b"hyacinth")]
    assert [word for word in (*hidden, "resourceVersion", "managedFields", "readyReplicas") if word in comment] == []

    repo.write({"apps/main.tf": code(-1, b"daffodil")})
    rejected = repo.apply(code=1).components["apps"]
    assert "spec.replicas" in rejected["error"]
    assert cluster.kubectl("get", "deployment/api", "-o", "jsonpath={.spec.replicas}").stdout == "1"


def node(status, generation=1):
    condition = {"type": "Ready", "status": status, "observedGeneration": 1}
    return {"metadata": {"name": "one", "generation": generation}, "status": {"conditions": [condition]}}


@pytest.mark.parametrize(
    ("found", "condition", "ready"),
    [
        (node("True"), "ready", True),
        (node("False"), "Ready=false", True),
        (node("Unknown"), "Ready", False),
        (node("True", generation=2), "Ready", False),
        ({"items": [node("True"), node("True")]}, "Ready", True),
        ({"items": [node("True"), node("False")]}, "Ready", False),
        ({"items": []}, "Ready", False),
    ],
)
def test_condition_must_hold_for_the_present_version_of_every_object(found, condition, ready):
    assert condition_met(found, condition).ready is ready
