"""Keeps the backends that write when they are read from doing so, whatever the credentials allow.

Each takes a lock and stores a blank state where it finds none, and no option turns that off.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from ghapp.engine.backends.settings import Configured
from ghapp.engine.backends.state import WRITE_WHEN_READ
from ghapp.engine.files import read_regular
from ghapp.engine.processes.runner import Result
from ghapp.repo.hcl.values import UNKNOWN, text


@contextmanager
def read_only(
    backend: Configured, environment: Mapping[str, str], private: Path
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The backend settings and the variables under which a write fails before it has changed anything."""
    if backend.type not in WRITE_WHEN_READ:
        yield [], {}
        return
    from ghapp.engine.backends import proxy  # slow to load

    endpoint = _storage_endpoint(backend, environment)
    if backend.type == "kubernetes":
        yield ['labels={"planpost"="not a valid label"}'], {}  # so the server refuses whatever would be made
    elif backend.type == "gcs" and UNKNOWN not in endpoint:
        parts = urlsplit(endpoint)
        with proxy.serving(environment, f"{parts.scheme}://{parts.netloc}") as address:
            yield [f"storage_custom_endpoint={address}{parts.path}"], {}
    elif backend.type == "azurerm" and sys.platform == "linux":  # elsewhere the engine trusts only the system
        # Its endpoint cannot be set, so the way there is.
        context, certificate = proxy.identity(private)
        trusted = read_regular(Path(environment.get("SSL_CERT_FILE", "")), follow=True) or b""
        pems = [each for each in trusted.split(b"-----BEGIN ") if each.startswith(b"CERTIFICATE-----")]
        (private / "trusted.pem").write_bytes(b"-----BEGIN ".join([certificate, *pems]))
        with proxy.serving(environment, context=context) as address:
            yield (
                [],
                {
                    "HTTPS_PROXY": address,
                    "https_proxy": address,
                    "NO_PROXY": "",
                    "no_proxy": "",
                    "SSL_CERT_FILE": str(private / "trusted.pem"),
                },
            )
    else:
        yield [], {}


def for_selector(backend: Configured, first: Result) -> list[str]:
    """Terraform finds a cluster's state by its labels, so the bad label also stopped the read. A bad name does not."""
    suffix = text(backend.settings.get("secret_suffix"))
    if UNKNOWN in suffix or not any("found '<'" in each["summary"] for each in first.diagnostics):
        return []
    return [f"labels={json.dumps({'tfstateSecretSuffix': suffix})}", "secret_suffix=NOT_A_VALID_NAME"]


def _storage_endpoint(backend: Configured, environment: Mapping[str, str]) -> str:
    variables = (environment.get(f"GOOGLE_{each}STORAGE_CUSTOM_ENDPOINT") for each in ("BACKEND_", ""))
    default = UNKNOWN if environment.get("STORAGE_EMULATOR_HOST") else "https://storage.googleapis.com/storage/v1/"
    return text(backend.settings.get("storage_custom_endpoint") or next(filter(None, variables), default))
