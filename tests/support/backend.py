"""A state server that speaks the engines' HTTP backend protocol, and can be made to fail."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class HttpBackend(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.state = b""
        self.lock = None
        self.refuse_writes = False
        self.refused_lock = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def block(self):
        url = f"http://127.0.0.1:{self.server_port}"
        addresses = "".join(f'    {key} = "{url}"\n' for key in ("address", "lock_address", "unlock_address"))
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
