"""A real PostgreSQL server on loopback."""

import itertools
import os
import secrets
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from tests.support import tools

# PostgreSQL refuses to run as root. In a user namespace root goes by another id, and can still read its own files.
NOT_ROOT = ["unshare", "--user", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []

ACCESS = """\
host all trusted  127.0.0.1/32 trust
host all all      127.0.0.1/32 scram-sha-256
"""


class Postgres:
    """`with Postgres() as server:` starts it, and removes it with all its data afterwards."""

    def __enter__(self):
        self._temporary = tempfile.TemporaryDirectory(prefix="postgres-")
        directory = Path(self._temporary.name)
        self._data, self._log = directory / "data", directory / "log"
        self._numbers = itertools.count(1)
        self._process = None
        self.password = secrets.token_hex(12)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (directory / "password").write_text(self.password)
        options = ["--username=planpost", f"--pwfile={directory / 'password'}", "--auth=scram-sha-256"]
        initdb = [*self._program("initdb"), "--no-sync", "--no-locale", "--encoding=UTF8", *options, self._data]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL)
        (self._data / "pg_hba.conf").write_text(ACCESS)
        self.start()
        self.execute(f"CREATE ROLE trusted LOGIN SUPERUSER PASSWORD '{self.password}'")
        return self

    def __exit__(self, *exception):
        self.stop(crash=True)
        self._temporary.cleanup()

    def database(self, *, asks_password=True):
        """The URL of a new, empty database. Without `asks_password`, the server lets its user in unchecked."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self._url("planpost" if asks_password else "trusted", name)

    def execute(self, statement):
        with psycopg.connect(self._url("planpost", "postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def start(self):
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "max_connections": 300,
        }
        command = [*self._program("postgres"), "-D", self._data, *(f"--{k}={v}" for k, v in settings.items())]
        with self._log.open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + 60
        while True:
            try:
                return self.execute("SELECT 1")
            except psycopg.OperationalError as error:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    self.stop(crash=True)
                    raise RuntimeError(f"PostgreSQL did not start:\n{self._log.read_text()}") from error
                time.sleep(0.02)

    def stop(self, *, crash=False):
        """Cuts every connection. After a `crash`, the next start recovers from the write-ahead log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def _url(self, user, database):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def _program(self, name):
        return [*NOT_ROOT, tools.program("postgresql", name)]
