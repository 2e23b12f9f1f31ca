import json

import pytest

from ghapp.repo.discovery.survey import survey
from ghapp.repo.git.tree import WorkingTree
from tests.execute.cluster import running_cluster
from tests.execute.stacks import output, reads, thing
from tests.repositories.storage import Storage
from tests.support.repos import write
from tests.support.world import config, data, summary

# Its resource is in no code, so a plan that has read it deletes that.
STORED = {
    "version": 4,
    "terraform_version": "1.5.7",
    "serial": 3,
    "lineage": "stored",
    "outputs": {},
    "resources": [
        {
            "mode": "managed",
            "type": "terraform_data",
            "name": "old",
            "provider": 'provider["terraform.io/builtin/terraform"]',
            "instances": [{"schema_version": 0, "attributes": {"id": "old"}}],
        }
    ],
}
ENTRIES = [{"path": "named", "workspaces": ["old", "new"]}, {"path": "listed", "environments": "backend"}]


def deletes(result):
    return {
        name: sum(row["action"] == "delete" for row in each["resources"]) for name, each in result.components.items()
    }


@pytest.mark.parametrize("kind", ["gcs", "azurerm"])
def test_preview_writes_to_no_backend(stack, engine, kind, tmp_path):
    with Storage(tmp_path) as storage:
        files = {
            f"{name}/main.tf": storage.backend(kind, name) + thing("x") for name in ("new", "old", "named", "listed")
        }
        for name, workspace in (("old", "default"), ("named", "old"), ("listed", "prod")):
            storage.put_state(kind, name, workspace, json.dumps(STORED).encode())
        repo = stack(files, engine, components=ENTRIES)
        repo.environment = storage.environment | {"PLANPOST_CACHE_DIR": str(tmp_path / "cache")}
        assert deletes(repo.json("plan", "--all")) == {
            "listed:prod": 1,
            "named:new": 0,
            "named:old": 1,
            "new": 0,
            "old": 1,
        }
        assert storage.writes == []


def test_preview_writes_to_no_cluster(stack, tmp_path):
    (tmp_path / "cluster").mkdir()
    backend = 'terraform {\n  backend "kubernetes" {\n    secret_suffix = "%s"\n  }\n}\n'
    with running_cluster(tmp_path / "cluster") as cluster:
        files = {f"{name}/main.tf": backend % name + thing("x") for name in ("new", "named", "old")}
        repo = stack(files, components=ENTRIES[:1])
        repo.environment = {"KUBE_CONFIG_PATH": str(cluster.kubeconfig)}
        repo.apply("named:old", "old")
        before = cluster.kubectl("get", "secrets,leases", "-o", "name").stdout
        for repo.engine in ("opentofu", "terraform"):
            repo.configure(components=ENTRIES[:1])
            repo.environment["PLANPOST_CACHE_DIR"] = str(tmp_path / repo.engine)
            assert repo.json("plan", "--all").statuses == {
                "named:new": "changes",
                "named:old": "unchanged",
                "new": "changes",
                "old": "unchanged",
            }
        assert cluster.kubectl("get", "secrets,leases", "-o", "name").stdout == before


def test_workspaces_known_only_to_the_backend(either):
    world = either
    backend = f'terraform {{\n  backend "local" {{\n    workspace_dir = "{world.states}/workspaces"\n  }}\n}}\n'
    for name in ("app-dev", "app-prod", "scratch"):
        (world.states / "workspaces" / name).mkdir(parents=True)
    entry = {"path": "*", "environments": "backend", "workspaces": ["{directory}-{environment}"]}
    guard = {"path": "*", "environments": ["prod"], "apply": {"approvals": 2}}
    world.start(files={"app/backend.tf": backend}, config=config(components=[entry, guard]))
    pull = world.approved({"app/main.tf": data("x")})
    assert "app:prod" in summary(pull)
    assert "scratch" not in summary(pull)
    said = world.say(pull, "/apply")
    assert world.values("workspaces/app-dev/terraform") == {"x": "v1"}
    assert world.values("workspaces/app-prod/terraform") == {}
    assert "approval" in said


def test_fork_has_its_backend_asked_only_once_it_is_trusted(world):
    backend = f'terraform {{\n  backend "local" {{\n    workspace_dir = "{world.states}/workspaces"\n  }}\n}}\n'
    (world.states / "workspaces" / "blue").mkdir(parents=True)
    world.start(
        files={"app/backend.tf": backend}, config=config(components=[{"path": "app", "environments": "backend"}])
    )
    pull = world.open({"app/main.tf": data("x")}, author="stranger", fork=True)
    assert "blue" not in summary(pull)
    world.say(pull, f"/plan {pull.head}")
    assert "1 to create" in summary(pull)
    assert "app:blue" in summary(pull)


@pytest.mark.parametrize(
    ("kind", "one", "other", "same"),
    [
        (
            "pg",
            'conn_str = "postgres://db/x"',
            'conn_str = "postgres://db/x"\ntable_name = "b"',
            'conn_str = "postgres://me@db/x"\ntable_name = "states"',
        ),
        (
            "http",
            'address = "https://h/s?stack=a&token=1"',
            'address = "https://h/s?stack=b"',
            'address = "https://h/s?token=2&stack=a"',
        ),
    ],
)
def test_distinct_states_are_distinct(tmp_path, kind, one, other, same):
    settings = {"one": one, "other": other, "same": same}
    files = {
        f"{name}/main.tf": f'terraform {{\nbackend "{kind}" {{\n{text}\n}}\n}}\n' for name, text in settings.items()
    }
    found = survey(WorkingTree(write(tmp_path, files)))
    assert {each.name for each in found.components if each.problem} == {"one", "same"}


def test_inferred_cycle_can_be_broken(stack):
    def root(name, other, value):
        return (
            thing("x", f'"{value}"')
            + output("out", "terraform_data.x.input")
            + reads(other)
            + thing("y", f"data.terraform_remote_state.{other}.outputs.out")
        )

    repo = stack({f"{name}/main.tf": thing("x") + output("out", '"x"') for name in "ab"})
    repo.apply("--all")
    repo.write({"a/main.tf": root("a", "b", "one"), "b/main.tf": root("b", "a", "two")})
    result = repo.apply("--all")
    assert list(result.statuses.items()) == [("b", "applied"), ("a", "applied")]
    assert "b reads an output that changes here" in result.said("a").replace("`", "")
    repo.configure(components=[{"path": "a", "depends_on": ["!b"]}])
    assert list(repo.json("plan", "--all").statuses) == ["a", "b"]


def test_const_variables_reach_every_command(stack, tmp_path):
    code = (
        'variable "tier" {\n  type = string\n  const = true\n}\nmodule "m" {\n  source = "../modules/${var.tier}"\n}\n'
    )
    files = {
        "app/main.tf": code + output("o", "var.tier"),
        "app/prod.tfvars": 'tier = "small"',
        "modules/small/main.tf": thing("x"),
    }
    hooks = {"after_apply": [{"run": ["grep", "-q", "small"]}]}
    repo = stack(
        files,
        "terraform",
        components=[{"path": "app", "var_files": ["prod.tfvars"], "workspaces": ["prod"], "hooks": hooks}],
    )
    assert repo.apply("--all").statuses == {"app": "applied"}
    assert "small" in repo.run("output", "app").out
