"""Google's and Azure's object stores on loopback, as far as the engines' backends use them."""

import json
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

from ghapp.engine.backends.proxy import identity
from tests.support.server import Server


class Storage(Server):
    """Azure's is reached as through a proxy, since its address cannot be set. Nothing is passed on from here."""

    def __init__(self, directory):
        super().__init__(_Handler)
        self.objects, self.writes = {}, []  # every write is refused, and noted
        self.context, certificate = identity(directory)
        (directory / "storage.pem").write_bytes(certificate)
        self.environment = {"HTTPS_PROXY": self.url, "SSL_CERT_FILE": str(directory / "storage.pem")}

    def handle_error(self, request, client_address):
        pass

    def backend(self, kind, name):
        settings = {
            "gcs": f'bucket = "states"\nprefix = "{name}"\naccess_token = "token"\n'
            f'storage_custom_endpoint = "{self.url}/storage/v1/"',
            "azurerm": f'storage_account_name = "account"\ncontainer_name = "states"\n'
            f'key = "{name}"\naccess_key = "a2V5"',
        }
        return f'terraform {{\n  backend "{kind}" {{\n{settings[kind]}\n  }}\n}}\n'

    def put_state(self, kind, name, workspace, content):
        key = f"{name}/{workspace}.tfstate" if kind == "gcs" else name + f"env:{workspace}" * (workspace != "default")
        self.objects[key] = content


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        if not self.path.startswith("account.blob."):
            self.send_error(403)
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.request = self.server.context.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self):
        url, objects = urlsplit(self.path), self.server.objects
        query, name = parse_qs(url.query), unquote(re.sub(r"^.*?/states(/o\b)?/?", "", url.path))
        listed = [each for each in objects if each.startswith(query.get("prefix", [""])[0])]
        if "comp" in query:
            blobs = "".join(f"<Blob><Name>{each}</Name></Blob>" for each in listed)
            self._answer(200, f"<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker/></EnumerationResults>".encode())
        elif not name:
            self._answer(200, json.dumps({"items": [{"name": each} for each in listed]}).encode(), "json")
        elif name not in objects:
            self._answer(404, b"<Error><Code>BlobNotFound</Code></Error>")
        elif "/storage/v1/" in url.path and query.get("alt") != ["media"]:
            self._answer(200, json.dumps({"name": name, "bucket": "states"}).encode(), "json")
        else:
            self._answer(200, objects[name], "json")

    def do_PUT(self):
        self.server.writes.append(f"{self.command} {self.path}")
        self.close_connection = True
        self._answer(403, b"<Error><Code>AuthorizationPermissionMismatch</Code></Error>")

    do_HEAD, do_POST, do_DELETE = do_GET, do_PUT, do_PUT  # noqa: N815

    def _answer(self, status, body, kind="xml"):
        self.send_response(status)
        self.send_header("Content-Type", f"application/{kind}")
        self.send_header("Content-Length", str(len(body)))
        if status == 404:
            self.send_header("x-ms-error-code", "BlobNotFound")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *arguments):
        pass
