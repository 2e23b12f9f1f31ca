"""These providers cannot plan without their cloud, so the plans are built from their real schemas."""

import msgspec
import pytest

from ghapp.model.changes import NodePool
from ghapp.plan.resources.clusters import LAYOUTS
from ghapp.plan.resources.data_stores import DATA_STORES
from ghapp.render import markdown
from tests.plan.plans import Root, change, changes_of, every_format, plan_of, report_of
from tests.support import tools

PROVIDERS = ("azurerm", "aws", "google")
AKS = "/subscriptions/0/resourceGroups/shop-rg/providers/Microsoft.ContainerService/managedClusters/shop"


class Provider(msgspec.Struct):
    resource_schemas: dict[str, msgspec.Raw]


class Schemas(msgspec.Struct):
    provider_schemas: dict[str, Provider]


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    directory = tmp_path_factory.mktemp("schemas")
    root = Root("terraform", directory, "".join(f'provider "{name}" {{}}\n' for name in PROVIDERS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TF_CLI_CONFIG_FILE", str(tools.cli_config(directory, *PROVIDERS)))
        root.run("init")
        found = msgspec.json.decode(root.run("providers", "schema", "-json").stdout, type=Schemas)
    return {name: raw for each in found.provider_schemas.values() for name, raw in each.resource_schemas.items()}


def conforming(block, given):
    """Every attribute and block of the schema, as a plan has them. `given` may use no other."""
    attributes, blocks = block.get("attributes", {}), block.get("block_types", {})
    assert given.keys() <= attributes.keys() | blocks.keys()
    nested = {name: [conforming(each["block"], item) for item in given.get(name, ())] for name, each in blocks.items()}
    return {name: given.get(name) for name in attributes} | nested


def planned(schemas, kind, actions, before, edit):
    block = msgspec.json.decode(schemas[kind])["block"]
    after = None if edit is None else conforming(block, before | edit)
    return changes_of(plan_of(change(f"{kind}.main", actions, conforming(block, before), after)), values="all")


CASES = {
    "azurerm_kubernetes_cluster": (
        {"name": "shop", "resource_group_name": "shop-rg", "default_node_pool": [{"name": "web", "node_count": 2}]},
        {"default_node_pool": [{"name": "web", "node_count": 2, "min_count": 1, "max_count": 9}]},
        ("shop-rg", "web", ("2", "2"), ("1", "9")),
    ),
    "azurerm_kubernetes_cluster_node_pool": (
        {"name": "web", "kubernetes_cluster_id": AKS, "min_count": 3, "max_count": 5, "node_count": 4},
        {"min_count": 0, "max_count": 0, "node_count": 0},
        ("shop-rg", "web", ("3", "5"), ("0", "0")),
    ),
    "aws_eks_cluster": ({"name": "shop", "region": "eu-west-1"}, {"version": "1.34"}, ("eu-west-1", None, None, None)),
    "aws_eks_node_group": (
        {"cluster_name": "shop", "region": "eu-west-1", "node_group_name": "web"}
        | {"scaling_config": [{"min_size": 0, "max_size": 3}]},
        {"scaling_config": [{"min_size": 2, "max_size": 3}]},
        ("eu-west-1", "web", ("0", "3"), ("2", "3")),
    ),
    "google_container_cluster": (
        {"name": "shop", "location": "us-east1", "node_pool": [{"name": "web", "initial_node_count": 1}]},
        {"node_pool": [{"name": "web", "autoscaling": [{"total_min_node_count": 3, "total_max_node_count": 6}]}]},
        ("us-east1", "web", ("1", "1"), ("3", "6")),
    ),
    "google_container_node_pool": (
        {
            "name": "web",
            "location": "us-east1",
            "cluster": "projects/p/locations/us-east1/clusters/shop",
            "node_count": 2,
        },
        {"autoscaling": [{"min_node_count": 1, "max_node_count": 4, "total_max_node_count": 0}]},
        ("us-east1", "web", ("2", "2"), ("1", "4")),
    ),
}


@pytest.mark.parametrize("kind", LAYOUTS)
def test_pool_sizes_before_and_after(schemas, kind):
    before, edit, (location, name, old, new) = CASES[kind]
    changes = planned(schemas, kind, "update", before, edit)
    assert changes.resources[0].pools == (
        NodePool(location=location, cluster="shop", name=name, before=old, after=new),
    )
    assert "Nodes go away" not in markdown.render(report_of(changes))


def test_replacing_a_pool_warns_about_its_nodes(schemas):
    kind = "azurerm_kubernetes_cluster_node_pool"
    comment = markdown.render(report_of(planned(schemas, kind, "delete,create", CASES[kind][0], {"max_count": 4})))
    assert "would be replaced, with its 3 to 5 nodes, before any new one exists" in comment
    assert "| `shop-rg` | `shop` | `web` | 3 | 5 → 4 | **replace** |" in comment


def test_kubeconfig_is_never_shown(schemas):
    kind = "azurerm_kubernetes_cluster"
    edit = {"kube_config_raw": "canary-raw", "kube_admin_config": [{"client_key": "canary-key"}]}
    output = every_format(report_of(planned(schemas, kind, "update", CASES[kind][0], edit)))
    assert "kube_config_raw = (sensitive)" in output
    assert "canary" not in output


def test_data_holding_types_exist(schemas):
    assert [name for name in DATA_STORES if name.startswith(PROVIDERS) and name not in schemas] == []
