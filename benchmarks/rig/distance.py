"""Puts the cloud, Git and GitHub at a distance."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from select import select
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from ghapp.demo.standin import hub


@dataclass
class Distance:
    seconds: float = 0  # for which each request is held

    @contextmanager
    def of(self, seconds: float) -> Iterator[None]:
        self.seconds = seconds
        try:
            yield
        finally:
            self.seconds = 0

    @contextmanager
    def to_github(self) -> Iterator[None]:
        """For a stand-in that starts inside the block. It serves Git too."""
        build = hub.application

        def delayed(*arguments: Any) -> Any:
            application = build(*arguments)
            serve = application.wsgi_app
            application.wsgi_app = lambda *request: (time.sleep(self.seconds), serve(*request))[1]
            return application

        with patch.object(hub, "application", delayed):
            yield

    @contextmanager
    def to(self, url: str) -> Iterator[str]:
        """Yields the address of a proxy."""
        target, distance = urlsplit(url), self

        class Proxy(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with suppress(OSError), socket.create_connection((target.hostname, target.port)) as server:
                    _carry(self.request, server, distance)

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads, request_queue_size = True, 512

        with Server(("127.0.0.1", 0), Proxy) as proxy:
            threading.Thread(target=proxy.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{proxy.server_address[1]}"
            finally:
                proxy.shutdown()


def _carry(client: socket.socket, server: socket.socket, distance: Distance) -> None:
    """A request begins with whatever the client sends after the server has spoken."""
    last = server
    for each in (client, server):
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while data := (source := select([client, server], [], [])[0][0]).recv(1 << 16):
        if source is client and last is server:
            time.sleep(distance.seconds)
        (server if source is client else client).sendall(data)
        last = source
