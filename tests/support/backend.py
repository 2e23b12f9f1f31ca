"""A state server that speaks the engines' HTTP backend protocol, and can be made to fail."""

import threading
from http.server import BaseHTTPRequestHandler

from tests.support.server import Server


class HttpBackend(Server):
    def __init__(self):
        super().__init__(_Handler)
        self.state = b""
        self.lock = None
        self.refuse_writes = False
        self.refused_lock = threading.Event()

    def block(self):
        addresses = "".join(f'    {key} = "{self.url}"\n' for key in ("address", "lock_address", "unlock_address"))
        return f'terraform {{\n  backend "http" {{\n{addresses}    retry_max = 0\n  }}\n}}\n'


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200 if self.server.state else 404, self.server.state)

    def do_POST(self):
        body = self._body()
        if not self.server.refuse_writes:
            self.server.state = body
        self._answer(403 if self.server.refuse_writes else 200)

    def do_LOCK(self):
        body, holder = self._body(), self.server.lock
        self.server.lock = holder or body
        self._answer(423 if holder else 200, holder or b"")
        if holder:
            self.server.refused_lock.set()

    def do_UNLOCK(self):
        self._body()
        self.server.lock = None
        self._answer(200)

    def _body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def _answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
