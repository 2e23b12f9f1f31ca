"""What is particular to Kubernetes objects and credentials."""

import re
from typing import Any

MANIFEST = "kubernetes_manifest"

_SERVER_METADATA = {"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp"}
_SECRET_FIELDS = {
    "data": True,
    "stringData": True,
    "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": True}},
}
_SECRET_RESOURCE = {"data": True, "binary_data": True}
_KUBECONFIG = {"client_certificate": True, "client_key": True, "password": True, "cluster_ca_certificate": True}
_AKS = {
    "kube_config_raw": True,
    "kube_admin_config_raw": True,
    "kube_config": [_KUBECONFIG],
    "kube_admin_config": [_KUBECONFIG],
}

# Hidden whether or not the provider marks them.
_CREDENTIALS: dict[str, dict[str, Any]] = {
    "kubernetes_secret": _SECRET_RESOURCE,
    "kubernetes_secret_v1": _SECRET_RESOURCE,
    "kubernetes_secret_v1_data": _SECRET_RESOURCE,
    "azurerm_kubernetes_cluster": _AKS,
    "google_container_cluster": {"master_auth": [_KUBECONFIG]},
}
CREDENTIAL_TYPES = frozenset({MANIFEST, *_CREDENTIALS})

_SECRET_KIND = re.compile(r"""\bkind["']?\s*:\s*["']?Secret\b""")
_SECRET_DATA = re.compile(r"""\b(?:data|stringData)["']?\s*:""")
_KUBECONFIG_KEY = re.compile(r"""\b(?:client-key-data|certificate-authority-data|current-context)["']?\s*:""")


def credential_mask(resource_type: str, values: Any) -> Any:
    """In the shape of the engine's own sensitivity masks."""
    if resource_type != MANIFEST:
        return _CREDENTIALS.get(resource_type)
    is_secret = any(field(values, side, "kind") == "Secret" for side in ("manifest", "object"))
    return {"manifest": _SECRET_FIELDS, "object": _SECRET_FIELDS} if is_secret else None


def is_credential_document(text: str) -> bool:
    """A kubeconfig or a Secret, written out as YAML or JSON."""
    if "Secret" in text and _SECRET_KIND.search(text) and _SECRET_DATA.search(text):
        return True
    return ("-data" in text or "-context" in text) and _KUBECONFIG_KEY.search(text) is not None


def without_server_fields(values: Any, *, keep_object: bool) -> Any:
    """Of a manifest resource's values or masks. `object` repeats `manifest` with the server's defaults."""
    if not isinstance(values, dict):
        return values
    return {
        name: _authored(value) if name in ("manifest", "object") else value
        for name, value in values.items()
        if keep_object or name != "object"
    }


def _authored(manifest: Any) -> Any:
    if not isinstance(manifest, dict):
        return manifest
    authored = {name: value for name, value in manifest.items() if name != "status"}
    if isinstance(metadata := authored.get("metadata"), dict):
        authored["metadata"] = {name: value for name, value in metadata.items() if name not in _SERVER_METADATA}
    return authored


def field(value: Any, *path: str | int) -> Any:
    """What lies at the path, or None. A mask that is `true` is so for everything beneath."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            return True if value is True else None
    return value
