"""A real provider's process, started as the engine would start it, and spoken to in opaque messages."""

import asyncio
import subprocess
import tempfile
from contextlib import AbstractAsyncContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any

from grpclib.client import Channel, Stream
from grpclib.const import Cardinality, Status
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError

from ghapp.engine.processes.process import Child
from ghapp.engine.processes.runner import Runner
from ghapp.engine.relay import schema
from ghapp.engine.relay.schema import Schema

SCHEMA_CALLS = {5: "GetSchema", 6: "GetProviderSchema"}
IDENTITY_CALL = "GetResourceIdentitySchemas"

_HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5,6",
}
# Unless told otherwise a provider formats every trace message, for the engine to throw away.
_QUIET = {"TF_LOG_SDK": "off", "TF_LOG_PROVIDER": "off"}
# A large provider spends a third of its start collecting garbage, and its heap stays small.
_ROOMY = {"GOGC": "300"}
_START_LIMIT = 60  # seconds, as the engines allow


class Opaque(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: Any) -> bytes:
        return message

    def decode(self, data: bytes, message_type: Any) -> bytes:
        return data


class Plugin:
    def __init__(self, runner: Runner, executable: Path, cwd: Path) -> None:
        command = runner.plus({**_ROOMY, **runner.environment, **_HANDSHAKE, **_QUIET}).command([str(executable)], cwd)
        with tempfile.TemporaryFile(dir=runner.spool) as log:
            self._child = Child(command, subprocess.DEVNULL, subprocess.PIPE, log)
        self._sockets = Path(runner.environment["PLUGIN_UNIX_SOCKET_DIR"])
        self._channel: Channel | None = None
        self._open = ExitStack()
        self._open.callback(self._child.end)
        self.protocol = 0

    async def connect(self) -> None:
        output = asyncio.StreamReader()
        loop = asyncio.get_running_loop()
        pipe, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(output), self._child.process.stdout)
        self._open.callback(pipe.close)
        greeting = (await asyncio.wait_for(output.readline(), _START_LIMIT)).decode().strip()
        match greeting.split("|")[:5]:
            # This process is outside the sandbox, so it connects only to a socket of this run.
            case ["1", "5" | "6" as protocol, "unix", socket, "grpc"] if Path(socket).resolve().parent == self._sockets:
                self.protocol = int(protocol)
                self._channel = Channel(path=socket, codec=Opaque())
            case _:
                raise ConnectionError("the provider did not start as expected")
        self._open.callback(self._channel.close)
        await self._channel.__connect__()
        self._open.callback(asyncio.create_task(self._discard_output()).cancel)

    async def _discard_output(self) -> None:
        """What a provider prints is sent to whoever asks for it. If nobody does, its next print blocks."""
        with suppress(Exception):
            async with self.call("/plugin.GRPCStdio/StreamStdio") as stream:
                await stream.send_message(b"", end=True)
                async for _ in stream:
                    pass

    def call(self, method: str) -> AbstractAsyncContextManager[Stream[bytes, bytes]]:
        assert self._channel
        return self._channel.request(method, Cardinality.STREAM_STREAM, bytes, bytes)

    async def ask(self, name: str) -> bytes:
        async with self.call(f"/tfplugin{self.protocol}.Provider/{name}") as stream:
            await stream.send_message(b"", end=True)
            return b"".join([reply async for reply in stream])

    async def read_schema(self) -> Schema:
        types = schema.split(await self.ask(SCHEMA_CALLS[self.protocol]), schema.SCHEMA_MAPS, schema.SCHEMA_DIAGNOSTICS)
        try:
            identities = await self.ask(IDENTITY_CALL)
        except GRPCError as refusal:
            if refusal.status is not Status.UNIMPLEMENTED:
                raise
            return Schema(self.protocol, types, None)
        return Schema(self.protocol, types, schema.split(identities, schema.IDENTITY_MAPS, schema.IDENTITY_DIAGNOSTICS))

    def close(self) -> None:
        self._open.close()
