"""Reports that between them use every field."""

import json

from msgspec.structs import replace

from ghapp.model.changes import Changes, Diagnostic, Protected
from ghapp.model.notice import notice
from ghapp.model.report import ComponentReport, Difference, Excess, Progress, Report, Toolchain
from tests.plan.plans import change, changes_of, plan_of

COMMIT = "3f9c2d1e8a7b6c5d4e3f2a1b0c9d8e7f6a5b4c3d"
POOL = {
    "name": "web",
    "kubernetes_cluster_id": "/subscriptions/0/resourceGroups/shop/providers/x/managedClusters/prod",
    "vm_size": "Standard_D2s_v5",
    "min_count": 3,
    "max_count": 6,
}


def planned(*changes, **rest):
    return changes_of(plan_of(*changes, **rest), values="all")


def component(name, status="changes", changes=None, **fields):
    return ComponentReport(name=name, path=name, status=status, changes=changes, **fields)


def shared_module():
    def service(timeout):
        return planned(change("module.main.aws_lambda_function.api", "update", {"timeout": timeout}, {"timeout": 60}))

    run = {
        "reasons": ("modules/service/main.tf changed",),
        "toolchain": Toolchain("opentofu", "1.11.5", {"hashicorp/aws": "6.46.0"}),
    }
    users = [
        component(f"{stage}/{region}", changes=service(timeout), **run)
        for stage, timeout in (("dev", 10), ("prod", 30))
        for region in ("eu", "us", "ap", "sa")
    ]
    return Report(components=(*users, component("sandbox", "unchanged", planned(), age=5400)), commit=COMMIT)


def risky():
    policy = {"Statement": [{"Effect": "Allow", "Action": ["s3:GetObject"]}]}
    wider = {"Statement": [{"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject"]}]}
    database = planned(
        change("aws_iam_policy.app", "update", {"policy": json.dumps(policy)}, {"policy": json.dumps(wider)}),
        change(
            "aws_db_instance.main",
            "delete,create",
            {"identifier": "shop", "password": "old-password", "arn": {}},
            {"identifier": "shop-v2", "password": "new-password"},
            unknown={"arn": True},
            sensitive={"password": True},
            forces=[["identifier"]],
        ),
        change('aws_iam_user.app["batch"]', "delete", {}, action_reason="delete_because_each_key"),
        *(change(f"aws_eip.nat[{index}]", "create", None, {"domain": "vpc"}) for index in range(16)),
        change("data.aws_iam_role.app", "read"),
        resource_drift=[change("aws_iam_policy.app", "update", {"path": "/"}, {"path": "/app/"})],
        output_changes={"host": {"actions": ["update"], "before": "shop", "after": "shop-v2"}},
    )
    pool = change(
        "azurerm_kubernetes_cluster_node_pool.web",
        "delete,create",
        POOL,
        POOL | {"vm_size": "Standard_D4s_v5", "max_count": 4},
        forces=[["vm_size"]],
    )
    error = Diagnostic(
        summary="Unsupported argument",
        detail='An argument named "tagz" is not expected here.',
        file="modules/dns/main.tf",
        line=12,
    )
    return Report(
        components=(
            component(
                "live/db",
                changes=database,
                protected=(
                    Protected(address="aws_db_instance.main", action="replace", file="live/db/main.tf", line=31),
                ),
                excesses=(Excess("delete", 2, 1),),
                unprotected=("aws_s3_bucket.logs",),
                downstream=("live/app",),
                difference=Difference(
                    since="previous", added=("aws_db_instance.main",), altered=("aws_iam_policy.app",)
                ),
                diagnostics=(
                    Diagnostic(summary="Argument is deprecated", severity="warning", address="aws_eip.nat[0]"),
                ),
                reasons=("live/db/main.tf changed",),
            ),
            component("live/cluster", changes=planned(pool), replace=(pool["address"],), age=240),
            component(
                "live/queue", changes=planned(change("aws_sqs_queue.jobs", "create", None, {"name": "jobs"})), new=True
            ),
            component("live/app", "waiting"),
            component("live/dns-eu", "failed", diagnostics=(error,)),
            component("live/dns-us", "failed", diagnostics=(error,)),
            component(
                "live/legacy", changes=planned(change("aws_instance.old", "delete", {})), deleted=True, destroy=True
            ),
        ),
        commit=COMMIT,
        next_steps=(notice("plan.incomplete"),),
        url="https://planpost.example/runs/7",
    )


def applying():
    changes = planned(*(change(f"aws_instance.{name}", "create", None, {}) for name in ("a", "b", "c")))
    progress = Progress(total=3, done=("aws_instance.a",), in_flight={"aws_instance.b": 130})
    return Report(
        components=(
            component(
                "live/network", "applied", planned(change("aws_vpc.main", "update", {"ipv6": False}, {"ipv6": True}))
            ),
            component("live/app", "applying", changes, progress=progress),
            component("live/dns", "planning"),
        ),
        commit=COMMIT,
    )


def partly_applied():
    network, app, dns = applying().components
    error = Diagnostic(summary="creating EC2 Instance", detail="InsufficientInstanceCapacity", address="aws_instance.b")
    progress = Progress(total=3, done=("aws_instance.a",), failed=("aws_instance.b",))
    failed = replace(app, status="failed", progress=progress, diagnostics=(error,))
    return Report(components=(network, failed, replace(dns, status="skipped")), commit=COMMIT)


def destroy_preview():
    return Report(
        components=(
            component("live/app", changes=planned(change("aws_instance.a", "delete", {})), destroy=True),
            component("live/queue", "unchanged", planned(), destroy=True, new=True),
        )
    )


def unchanged():
    return Report(components=(component("live/app", "unchanged", Changes(no_changes=True)),), commit=COMMIT)


EXAMPLES = {
    each.__name__: each for each in (shared_module, risky, applying, partly_applied, destroy_preview, unchanged)
}
