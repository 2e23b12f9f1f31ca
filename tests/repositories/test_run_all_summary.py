"""`planpost summary` on the plans that the real `terragrunt run --all` writes."""

import shutil
import subprocess

from tests.repositories.units import THING, root, unit


def test_code_is_found_from_where_terragrunt_ran(stack, tmp_path):
    units = {"live/app/terragrunt.hcl": unit(), "live/db/terragrunt.hcl": unit(source="../../modules//kept")}
    units["modules/kept/main.tf"] = THING.replace("input =", "lifecycle { prevent_destroy = true }\n input =")
    repo, plans = (
        stack({"root.hcl": root(tmp_path / "states"), "modules/thing/main.tf": THING, **units}),
        tmp_path / "p",
    )

    def run_all(*arguments):
        command = ["terragrunt", "run", "--all", "--non-interactive", "--tf-path=tofu", *arguments]
        done = subprocess.run(command, cwd=repo.root / "live", capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    run_all("apply")
    shutil.copytree(repo.root, before := tmp_path / "before", ignore=shutil.ignore_patterns(".terragrunt-cache"))
    replacing = THING.replace("input = var.value", "triggers_replace = 2")
    repo.write({"modules/thing/main.tf": replacing, "modules/kept/main.tf": replacing})
    run_all(f"--json-out-dir={plans}", "plan")

    def protected(*options):
        found = repo.json("summary", str(plans), *options).components
        return {name: bool(each.get("protected")) for name, each in found.items()}

    assert protected("--config", "live") == {"app": False, "db": False}
    assert protected("--config", "live", "--base-config", str(before / "live")) == {"app": False, "db": True}
    said = repo.run("summary", str(plans), "--config", ".", code=1).err
    assert "where `terragrunt run --all` was run, which seems to be live." in " ".join(said.split())
