"""The schema relay: stands between the engine and large providers, and tells it only of the types in use.

Every other call goes, unread, to a real provider process. Previews only: the engines offer this attachment for
debugging, so nothing that is applied ever passes through it.
"""

import asyncio
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Self

from grpclib.const import Cardinality, Handler, Status
from grpclib.exceptions import GRPCError
from grpclib.server import Server, Stream

from ghapp.engine.processes.runner import Runner
from ghapp.engine.providers.store import Package
from ghapp.engine.relay import reattach
from ghapp.engine.relay.plugin import IDENTITY_CALL, SCHEMA_CALLS, Opaque, Plugin
from ghapp.engine.relay.schema import Reply, Schema

_CONFIGURE_CALLS = ("Configure", "ConfigureProvider")
_STOP_CALLS = ("Stop", "StopProvider")
# A call that is not listed is refused as unimplemented, which is noticed, and the plain engine takes over.
_FORWARDED = (
    *_CONFIGURE_CALLS,
    *("GetMetadata", "PrepareProviderConfig", "ValidateProviderConfig", "GetFunctions", "CallFunction"),
    *("ValidateResourceTypeConfig", "ValidateResourceConfig", "ValidateDataSourceConfig", "ValidateDataResourceConfig"),
    *("UpgradeResourceState", "UpgradeResourceIdentity", "ReadResource", "PlanResourceChange", "ReadDataSource"),
    *("ImportResourceState", "MoveResourceState", "GenerateResourceConfig"),
    *("ValidateEphemeralResourceConfig", "OpenEphemeralResource", "RenewEphemeralResource", "CloseEphemeralResource"),
    *("ValidateListResourceConfig", "ListResource", "ValidateActionConfig", "PlanAction"),
)


class _Provider:
    """Serves one provider to every connection that the engine makes."""

    def __init__(self, start: Callable[[], Plugin], schema: Schema, types: Collection[str], faults: list[str]) -> None:
        self._start, self._schema, self._types, self._faults = start, schema, types, faults
        self._plugins: list[Plugin] = []
        # Configuring a process changes it, so each connection that does so gets one to itself. Until then they
        # share the spare, and the next connection to configure takes it.
        self._configured: dict[object, asyncio.Task[Plugin]] = {}
        self._spare: asyncio.Task[Plugin] | None = asyncio.create_task(self._ready())

    def __mapping__(self) -> dict[str, Handler]:
        calls = {name: partial(self._forward, name) for name in _FORWARDED}
        calls |= {name: partial(self._stop, name) for name in _STOP_CALLS}
        calls[SCHEMA_CALLS[self._schema.protocol]] = partial(self._answer, self._schema.types)
        calls[IDENTITY_CALL] = partial(self._answer, self._schema.identities)
        return {
            self._path(name): Handler(call, Cardinality.STREAM_STREAM, bytes, bytes) for name, call in calls.items()
        }

    def _path(self, name: str) -> str:
        return f"/tfplugin{self._schema.protocol}.Provider/{name}"

    async def _ready(self) -> Plugin:
        plugin = self._start()
        self._plugins.append(plugin)
        await plugin.connect()
        if not self._schema.optional:
            await plugin.ask(SCHEMA_CALLS[plugin.protocol])
        return plugin

    def _process_for(self, connection: object, configuring: bool) -> asyncio.Task[Plugin]:
        if connection in self._configured:
            return self._configured[connection]
        process = self._spare or asyncio.create_task(self._ready())
        self._spare = None if configuring else process
        if configuring:
            self._configured[connection] = process
        return process

    async def _answer(self, reply: Reply | None, stream: Stream[bytes, bytes]) -> None:
        await stream.recv_message()
        if reply is None:
            raise GRPCError(Status.UNIMPLEMENTED)
        await stream.send_message(reply.only(self._types))

    async def _stop(self, name: str, stream: Stream[bytes, bytes]) -> None:
        if _connection(stream) in self._configured:
            await self._forward(name, stream)
        else:
            await stream.recv_message()
            await stream.send_message(b"")

    async def _forward(self, name: str, stream: Stream[bytes, bytes]) -> None:
        # In every call of a plan the engine sends one message; the provider may answer with many.
        request = await stream.recv_message()
        try:
            plugin = await asyncio.shield(self._process_for(_connection(stream), name in _CONFIGURE_CALLS))
            async with plugin.call(self._path(name)) as upstream:
                await upstream.send_message(request or b"", end=True)
                async for reply in upstream:
                    await stream.send_message(reply)
        except GRPCError:
            raise  # the provider's own answer
        except Exception as fault:
            self._faults.append(f"{name} failed: {fault!r}")
            raise GRPCError(Status.UNAVAILABLE, "the provider's process was lost") from fault

    def close(self) -> None:
        for process in filter(None, (self._spare, *self._configured.values())):
            if not process.cancel() and not process.cancelled():
                process.exception()  # a spare that failed unused is no fault
        for plugin in self._plugins:
            plugin.close()


def _connection(stream: Stream[bytes, bytes]) -> object:
    # Peers on a Unix socket have no address to tell them apart by.
    return stream.peer._transport


class Relay:
    """Serves while it is entered, on a thread of its own. Its providers end with it."""

    def __init__(self, runner: Runner, cwd: Path, providers: Mapping[Package, Schema], types: Collection[str]) -> None:
        self._runner, self._cwd, self._providers, self._types = runner, cwd, providers, types
        folder = Path(runner.environment["PLUGIN_UNIX_SOCKET_DIR"])
        self._sockets = {package: folder / f"relay{number}" for number, package in enumerate(providers)}
        self._started: Future[Callable[[], object]] = Future()
        self._thread = threading.Thread(target=self._run, name="relay", daemon=True)
        self.faults: list[str] = []

    @property
    def environment(self) -> dict[str, str]:
        return reattach.environment(
            {package.address: (schema.protocol, self._sockets[package]) for package, schema in self._providers.items()}
        )

    def withheld(self) -> Iterator[str]:
        return (name for schema in self._providers.values() for name in schema.types.by_type if name not in self._types)

    def __enter__(self) -> Self:
        self._thread.start()
        self._stop = self._started.result()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(RuntimeError):  # its loop has already ended
            self._stop()
        self._thread.join()

    def _run(self) -> None:
        try:
            asyncio.run(self._serve())
        except Exception as fault:
            self.faults.append(repr(fault))
            if not self._started.done():
                self._started.set_exception(fault)

    async def _serve(self) -> None:
        stopping = asyncio.Event()
        with ExitStack() as running:
            for package, schema in self._providers.items():
                start = partial(Plugin, self._runner, package.executable, self._cwd)
                provider = _Provider(start, schema, self._types, self.faults)
                running.callback(provider.close)
                server = Server([provider], codec=Opaque())
                await server.start(path=str(self._sockets[package]))
                running.callback(server.close)
            self._started.set_result(partial(asyncio.get_running_loop().call_soon_threadsafe, stopping.set))
            await stopping.wait()
