"""A quiet, threaded HTTP server on loopback."""

import ipaddress
import ssl
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from flask import Flask
from werkzeug.serving import WSGIRequestHandler, make_server

from ghapp.demo.standin.access import pem, signing_key
from ghapp.demo.standin.clock import Clock

HOST = "127.0.0.1"


class Listener:
    def __init__(self, application: Flask, port: int, certificate: Path | None, clock: Clock) -> None:
        class Handler(WSGIRequestHandler):
            disable_nagle_algorithm = True

            def log(self, type: str, message: str, *args: object) -> None:
                pass

            def date_time_string(self, timestamp: float | None = None) -> str:
                return super().date_time_string(clock.now())

        context = _self_signed(certificate) if certificate else None
        self._server = make_server(HOST, port, application, threaded=True, request_handler=Handler, ssl_context=context)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.05,), name="standin", daemon=True)
        self.url = f"{'https' if certificate else 'http'}://{HOST}:{self._server.port}"

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._server.shutdown()
        self._thread.join()


def _self_signed(path: Path) -> ssl.SSLContext:
    key, now = signing_key(), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=30))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    key_file = path.with_name("certificate.key")
    key_file.touch(0o600)
    key_file.write_text(pem(key))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key_file)
    return context
