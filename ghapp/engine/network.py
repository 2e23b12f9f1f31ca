"""Requests that Planpost makes in the engine's place: by the engine's settings, with no credential of its own."""

from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

if TYPE_CHECKING:
    import requests


def proxy_for(environment: Mapping[str, str], url: str) -> str | None:
    parts = urlsplit(url)
    proxy, bypassed = (
        environment.get(name.upper()) or environment.get(name, "") for name in (f"{parts.scheme}_proxy", "no_proxy")
    )
    if (
        not proxy
        or parts.hostname in ("localhost", "127.0.0.1", "::1")
        or proxy_bypass_environment(parts.netloc, {"no": bypassed})
    ):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def web_client(environment: Mapping[str, str], url: str) -> "requests.Session":
    import requests

    client = requests.Session()
    client.trust_env = False  # or it would send the passwords in this user's .netrc
    client.verify = environment.get("SSL_CERT_FILE") or environment.get("REQUESTS_CA_BUNDLE") or True
    client.proxies = {"all": proxy} if (proxy := proxy_for(environment, url)) else {}
    return client
