"""Real engines, providers and servers for the tests and benchmarks, fetched from conda-forge on first use."""

import asyncio
import fcntl
import os
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

HOME = Path(os.environ.get("PLANPOST_TEST_TOOLS") or user_cache_path("planpost-tests"))

VERSIONS = {
    "act": "0.2.87",
    "actionlint": "1.7.12",
    "atlantis": "0.9.0",
    "conftest": "0.68.0",
    "etcd": "3.4.16",
    "kubernetes-client": "1.34",
    "kubernetes-server": "1.34.3",
    "nodejs": "22",
    "openssh": "10.2p1",
    "opentofu": "1.11.5",
    "postgresql": "18",
    "terraform": "1.15.5",
    "terraform-provider-aws": "6.46.0",
    "terraform-provider-azurerm": "4.74.0",
    "terraform-provider-external": "2.4.0",
    "terraform-provider-google": "7.33.0",
    "terraform-provider-http": "3.6.0",
    "terraform-provider-kubernetes": "3.1.0",
    "terraform-provider-local": "2.9.0",
    "terraform-provider-null": "3.3.0",
    "terraform-provider-random": "3.9.0",
    "terraform-provider-tls": "4.3.0",
    "terragrunt": "1.0.6",
}

# Keeps the engines and the AWS provider from contacting anything beyond loopback.
OFFLINE = {"CHECKPOINT_DISABLE": "1", "AWS_EC2_METADATA_DISABLED": "true"}


@cache
def prefix(package):
    """The directory where the package is installed, with its dependencies."""
    target = HOME / f"{package}-{VERSIONS[package]}"
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / f"{package}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (target / ".complete").exists():
            asyncio.run(_install(f"{package} {VERSIONS[package]}.*", target))
            (target / ".complete").touch()
    return target


async def _install(spec, target):
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=target, show_progress=False)


def program(package, name=None):
    return prefix(package) / "bin" / (name or package)


def engines_path():
    """A PATH that starts with the pinned tofu, terraform and terragrunt."""
    folders = (str(prefix(name) / "bin") for name in ("opentofu", "terraform", "terragrunt"))
    return os.pathsep.join([*folders, os.environ["PATH"]])


def cli_config(directory, *providers):
    """Writes a CLI configuration that installs these providers (`"aws"`, `"local"`) from disk and nothing else."""
    places = [prefix(f"terraform-provider-{name}") / "plugins" for name in providers] or [directory]
    mirrors = "".join(f'  filesystem_mirror {{\n    path = "{place}"\n  }}\n' for place in places)
    path = Path(directory) / "mirror.tfrc"
    path.write_text(f"provider_installation {{\n{mirrors}}}\n")
    return path
