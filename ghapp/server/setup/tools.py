"""What `planpost doctor` checks of the programs that providers and hooks commonly run."""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from ghapp.engine.processes import process, sandbox
from ghapp.engine.processes.denials import denied
from ghapp.engine.processes.environment import allow_listed
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.server.isolation import widest_sandbox
from ghapp.server.settings import Settings
from ghapp.server.setup.findings import Finding, fine, warning

# Each with arguments that make it load itself, and ask no server.
_TOOLS = {
    **dict.fromkeys(
        ("aws", "gcloud", "gke-gcloud-auth-plugin", "kubelogin", "git", "jq", "node", "python3"), "--version"
    ),
    **dict.fromkeys(("az", "helm", "kustomize", "vault"), "version"),
    **dict.fromkeys(("checkov", "conftest", "infracost", "sops", "tflint"), "--help"),
    "kubectl": "version --client",
    "ssh": "-V",
}
_OFFLINE = {"AZURE_CORE_COLLECT_TELEMETRY": "no", "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "1"}
_SECONDS = 60


def tools(settings: Settings) -> Iterator[Finding]:
    present = [name for name in _TOOLS if shutil.which(name)] if settings.sandbox and sandbox.available() else []
    with ThreadPoolExecutor(4) as pool:
        failures = dict(zip(present, pool.map(lambda name: _try(name, widest_sandbox(settings)), present), strict=True))
    yield from filter(None, failures.values())
    if working := [name for name in present if not failures[name]]:
        yield fine(f"{', '.join(working)} {'run' if working[1:] else 'runs'} in the sandbox.")
    elif not present:
        yield fine("None needs the sandbox.")


def _try(name: str, granted: Sandbox) -> Finding | None:
    with TemporaryDirectory() as spool, TemporaryDirectory() as home:
        environment = allow_listed(os.environ) | _OFFLINE | {"HOME": home, "TMPDIR": home}
        inside = granted.plus(write=[Path(home)])
        argv = [name, *_TOOLS[name].split()]
        command = process.Command(argv=argv, cwd=Path(home), environment=environment, sandbox=inside)
        finished = process.run(command, spool=Path(spool), timeout=_SECONDS, piped=True, keep="end")
    if not finished.code:
        return None
    said = finished.stderr.strip().rpartition("\n")[2][:200]
    path = next(iter(denied([finished.stderr], inside)), "the directory that it is installed in")
    return warning(
        f"{name} is on PATH, and fails in the sandbox: {said}",
        f"If plans or hooks run it, add {path} to `read` under `plan` and `apply` in PLANPOST_GRANTS.",
    )
