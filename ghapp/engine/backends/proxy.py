"""A server on loopback that passes the engine's reads on to an object store, and refuses its writes."""

import select
import socket
import ssl
import threading
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ghapp.engine.network import proxy_for, web_client

_BLOB_DOMAINS = (".blob.core.windows.net", ".blob.core.usgovcloudapi.net", ".blob.core.chinacloudapi.cn")
_OF_THE_CONNECTION = ("host", "connection", "content-length", "transfer-encoding", "date", "server")
_SECONDS = 60


@contextmanager
def serving(environment: Mapping[str, str], origin: str = "", context: ssl.SSLContext | None = None) -> Iterator[str]:
    """Stands in for `origin`, or with a `context` is an HTTPS proxy that stands in for Azure's storage."""
    members = {"environment": environment, "origin": origin, "context": context}
    with ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), members)) as server:
        server.handle_error = lambda request, client_address: None  # type: ignore[method-assign]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    environment: Mapping[str, str]
    origin: str
    context: ssl.SSLContext | None

    def do_GET(self) -> None:
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _OF_THE_CONNECTION}
        url = self.origin + (self.path if self.origin and self.path.startswith("/") else "!")
        try:
            with web_client(self.environment, url) as client:
                client.headers.clear()
                answer = client.request(
                    self.command, url, headers=headers, stream=True, allow_redirects=False, timeout=_SECONDS
                )
                body = answer.raw.read()
        except (OSError, ValueError) as error:
            self.send_error(400, explain=str(error))  # not one that the engine would retry for ever
            return
        self.send_response(answer.status_code)
        for name, value in answer.headers.items():
            if name.lower() not in _OF_THE_CONNECTION:
                self.send_header(name, value)
        self.send_header("Content-Length", answer.headers.get("Content-Length", str(len(body))))
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self) -> None:
        self.send_error(403, "A preview does not write")

    do_HEAD, do_POST, do_PATCH, do_DELETE = do_GET, do_PUT, do_PUT, do_PUT  # noqa: N815

    def do_CONNECT(self) -> None:
        host = self.path.rpartition(":")[0]
        if self.context and host.endswith(_BLOB_DOMAINS):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.origin, self.request = f"https://{host}", self.context.wrap_socket(self.request, server_side=True)
            self.setup()
            self.close_connection = False
        else:  # such as for signing in
            self.close_connection = True
            with closing(self._onward()) as onward:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                _pass_between(self.request, onward.sock)

    def _onward(self) -> HTTPConnection:
        proxy = urlsplit(proxy_for(self.environment, f"https://{self.path}") or "")
        onward = HTTPConnection(proxy.netloc.rpartition("@")[2] or self.path, timeout=_SECONDS)
        if proxy.netloc:
            login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
            onward.set_tunnel(self.path, headers={"Proxy-Authorization": f"Basic {login}"} if proxy.username else {})
        onward.connect()
        return onward

    def log_message(self, format: str, *args: object) -> None:
        pass


def _pass_between(one: socket.socket, other: socket.socket) -> None:
    with suppress(OSError):
        while ready := select.select([one, other], [], [], _SECONDS)[0]:
            if not (data := ready[0].recv(1 << 16)):
                return
            (other if ready[0] is one else one).sendall(data)


def identity(private: Path) -> tuple[ssl.SSLContext, bytes]:
    """A certificate for Azure's storage that only this one reader trusts."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Planpost")])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - timedelta(hours=1), now + timedelta(hours=1)
    )
    hosts = x509.SubjectAlternativeName([x509.DNSName(f"*{domain}") for domain in _BLOB_DOMAINS])
    pem = serialization.Encoding.PEM
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
    both = private / "identity.pem"
    both.write_bytes(
        certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(both)
    both.unlink()
    return context, certificate
