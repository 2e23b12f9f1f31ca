"""Real Planpost processes, set up to serve a stand-in."""

import os
import re
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import requests

from ghapp.demo.standin import StandIn
from ghapp.model.errors import PlanpostError
from ghapp.server.setup.manifest import WEBHOOK_PATH

PLANPOST = (sys.executable, "-m", "ghapp")


class Deployment:
    """`settings` are PLANPOST_* variables without the prefix. Leaving the block stops what was started."""

    def __init__(self, hub: StandIn, directory: Path, owner: str, settings: Mapping[str, str]) -> None:
        self.hub = hub
        self.data_dir = directory / "data"
        self.log = directory / "server.log"
        self.key_file = directory / "app.pem"
        self.processes: list[subprocess.Popen[bytes]] = []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.url = f"http://{address}"
        directory.mkdir(parents=True, exist_ok=True)
        self.key_file.write_text(hub.private_key)
        self.settings = {
            "SETTINGS_FILE": os.devnull,
            "APP_ID": str(hub.app_id),
            "PRIVATE_KEY_FILE": str(self.key_file),
            "WEBHOOK_SECRET": hub.webhook_secret,
            "SECRET_KEY": secrets.token_hex(32),
            "CLIENT_ID": hub.client_id,
            "CLIENT_SECRET": hub.client_secret,
            "REPOSITORIES": owner,
            "GITHUB_URL": hub.url,
            "PUBLIC_URL": self.url,
            "BIND": address,
            "DATA_DIR": str(self.data_dir),
            **settings,
        }
        self._http = requests.Session()
        self._http.trust_env = False
        hub.webhook_url = self.url + WEBHOOK_PATH

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def environment(self) -> dict[str, str]:
        """Has none of the caller's own Planpost settings, which could point at a real database."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith("PLANPOST_") or k == "PLANPOST_CACHE_DIR"}
        direct = ",".join(filter(None, ("127.0.0.1", kept.get("no_proxy") or kept.get("NO_PROXY"))))
        return kept | {"no_proxy": direct} | {f"PLANPOST_{name}": value for name, value in self.settings.items()}

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                [*PLANPOST, *arguments], env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.processes.append(process)
        return process

    def serve(self, *arguments: str) -> subprocess.Popen[bytes]:
        """Starts `planpost serve`, and waits until it answers."""
        process = self.start("serve", *arguments)
        while self.metric("planpost_workers") is None:
            if process.poll() is not None:
                raise PlanpostError(f"The server did not start:\n{self.log.read_text()[-4000:]}")
            time.sleep(0.1)
        return process

    def stop(self) -> None:
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.wait()
        self.processes.clear()

    def metric(self, name: str) -> float | None:
        """None while the server does not answer. `name` includes any labels."""
        try:
            answer = self._http.get(f"{self.url}/metrics", timeout=30)
        except requests.RequestException:
            return None
        found = re.search(rf"^{re.escape(name)} (\S+)$", answer.text, re.MULTILINE)
        return (float(found[1]) if found else 0) if answer.ok else None

    def settle(self, timeout: float = 300) -> None:
        """Waits until every event so far has been dealt with, and whatever those led to."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            self.hub.deliveries.flush()
            events = len(self.hub.deliveries.attempts)
            if self.metric("planpost_queued_jobs") == 0:
                self.hub.deliveries.flush()
                if len(self.hub.deliveries.attempts) == events:
                    return
            time.sleep(0.1)
        raise PlanpostError(f"The server is still busy after {timeout:g} s:\n{self.log.read_text()[-4000:]}")
