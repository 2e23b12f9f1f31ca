"""Small HTTP servers on loopback: a state backend, and a collector of traces."""

from contextlib import contextmanager
from threading import Thread

from werkzeug import Request, Response
from werkzeug.serving import make_server


@contextmanager
def serving(respond):
    server = make_server("127.0.0.1", 0, Request.application(respond), threaded=True)
    Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


class HttpBackend:
    def __init__(self):
        self.state, self.lock, self.writable = b"", None, True

    def __call__(self, request):
        if request.method == "LOCK" and self.lock:
            return Response(self.lock, 423)
        if request.method in ("LOCK", "UNLOCK"):
            self.lock = request.data if request.method == "LOCK" else None
        elif request.method == "POST" and not self.writable:
            return Response(status=403)
        elif request.method == "POST":
            self.state = request.data
        return Response(self.state)

    @staticmethod
    def block(url):
        settings = "".join(f'    {name} = "{url}"\n' for name in ("address", "lock_address", "unlock_address"))
        return f'terraform {{\n  backend "http" {{\n{settings}  }}\n}}\n'
