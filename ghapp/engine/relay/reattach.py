"""TF_REATTACH_PROVIDERS: tells the engine that a provider is already running, and where."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ghapp.engine.processes.process import OWN_PID


def environment(endpoints: Mapping[str, tuple[int, Path]]) -> dict[str, str]:
    """`endpoints` gives a protocol version and a socket for each provider's address."""
    if not endpoints:
        return {}
    # The engine gives up on a provider whose process it cannot signal, and a sandbox lets it signal only itself.
    # `Test` stops it from ending that process.
    described = {
        address: {
            "Protocol": "grpc",
            "ProtocolVersion": protocol,
            "Pid": None,
            "Test": True,
            "Addr": {"Network": "unix", "String": str(socket)},
        }
        for address, (protocol, socket) in endpoints.items()
    }
    return {"TF_REATTACH_PROVIDERS": json.dumps(described).replace('"Pid": null', f'"Pid": {OWN_PID}')}


def nowhere(addresses: Iterable[str]) -> dict[str, str]:
    """For commands that never call a provider, yet would checksum it."""
    return environment(dict.fromkeys(addresses, (5, Path(os.devnull))))
