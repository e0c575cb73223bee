"""What `connect_async` returns: a plain connection, kept off the event loop."""

import asyncio
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial, wraps
from types import TracebackType
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, overload

from chronograph.client.asking import Asks
from chronograph.client.async_watching import AsyncWatch
from chronograph.client.connection import Connection
from chronograph.client.convoys import Convoys
from chronograph.client.live import Command, Consistency, pack_command, reply_value
from chronograph.client.session import Session
from chronograph.model.errors import ChronographError, Timeout
from chronograph.model.times import Time
from chronograph.model.types import Link, Put, Remove, Unlink

if TYPE_CHECKING:
    from chronograph.client.snapshot import Snapshot
    from chronograph.history.moment import Moment

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 32
"""For every call but `send`, `ask`, `submit` and `call`. Further ones wait their turn."""


def _threaded(
    method: Callable[Concatenate[Connection, P], T],
) -> Callable[Concatenate["AsyncConnection", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncConnection", /, *arguments: P.args, **options: P.kwargs) -> T:
        return await self._run(method, self.sync, *arguments, **options)

    return call


class AsyncConnection:
    """A connection for one event loop. Open it with `async with`, or await it and later await `close`.

    Cancelling a call ends the wait and nothing else: a command may still arrive, and other calls are not affected.
    """

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._pool = ThreadPoolExecutor(_THREADS, "chronograph-async")
        self._convoys = Convoys(self._write)
        self._opening: Future[Connection] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._sync: Connection | None = None
        self._asks: Asks | None = None

    def __repr__(self) -> str:
        return f"<async {repr(self._sync)[1:] if self._sync else 'connection that is not open yet>'}"

    @property
    def sync(self) -> Connection:
        """The plain connection underneath, for other threads."""
        if self._closing is not None:
            raise ChronographError("this connection is closed; connect again")
        if self._sync is None:
            raise ChronographError("this connection is not open yet; await it, or use it in `async with`")
        return self._sync

    async def _run(self, function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        return await asyncio.wrap_future(self._pool.submit(function, *arguments, **options))

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if self._opening is None and self._closing is None:
            self._opening = self._pool.submit(self._connect)
        if self._opening is not None:
            try:
                self._sync = await asyncio.wrap_future(self._opening)
            except BaseException:
                self._begin_closing(finish=False)  # Cancelled, the thread still connects, and may hold a file's lock.
                raise
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await asyncio.shield(self._begin_closing(finish=error is None))

    async def close(self) -> None:
        """Write what was sent, and disconnect. A connection that runs an embedded graph first finishes that work."""
        await self.__aexit__(None, None, None)

    def _begin_closing(self, finish: bool) -> asyncio.Task[None]:
        if self._closing is None:
            self._closing = asyncio.create_task(self._close(finish))
        return self._closing

    async def _close(self, finish: bool) -> None:
        try:
            await self._convoys.close()
            await asyncio.to_thread(self._disconnect, finish)  # The pool may be full of calls that this ends.
        finally:
            self._pool.shutdown(wait=False)
            if self._asks is not None:
                self._asks.close()

    def _disconnect(self, finish: bool) -> None:
        if self._opening is not None and not self._opening.cancelled() and self._opening.exception() is None:
            self._opening.result()._close(finish)

    def _write(self, commands: list[Command]) -> None:
        assert self._sync is not None
        if self._asks is not None:
            self._sync._open().replies.listen()
        for command in commands:
            self._sync._append(*command)
        self._sync.flush()

    def _queue(self, *commands: Command) -> asyncio.Future[None]:
        _ = self.sync
        return self._convoys.add(*commands)

    async def send(self, target: str, msg: Any, time: Time = None, id: str | None = None) -> None:
        """Return once the command is durable. Commands keep the order of the calls, and those at once share a flush."""
        await self._queue(pack_command(target, msg, time, id, None))

    async def submit(self, method: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        """Start a program's method, and return once that is durable."""
        await self._session()
        target, message, _ = self.sync._invocation(method, args, kwargs)
        await self.send(target, message)

    async def call(self, method: Callable[..., T], /, *args: Any, timeout: float | None = None, **kwargs: Any) -> T:
        """Run a program's method, and return its result once that is committed. A timeout cancels nothing."""
        await self._session()
        target, message, read = self.sync._invocation(method, args, kwargs, timeout)
        return read(await self.ask(target, message, timeout))

    async def _session(self) -> Session:
        return self.sync._session or await self._run(self.sync._open, create=True)

    async def flush(self) -> None:
        """Wait for the sends that are under way."""
        await self._queue()

    async def put(self, address: str, fields: Mapping[str, Any], time: Time = None) -> None:
        """Merge fields into a vertex's state, without running its behaviour."""
        await self.send(address, Put(fields), time)  # type: ignore[arg-type]

    async def link(
        self, source: str, target: str, label: str = "", props: dict[str, Any] | None = None, time: Time = None
    ) -> None:
        """Add an edge, or replace its properties."""
        await self.send(source, Link(target, label, props), time)

    async def unlink(self, source: str, target: str, label: str = "", time: Time = None) -> None:
        """Drop an edge."""
        await self.send(source, Unlink(target, label), time)

    async def remove(self, address: str, time: Time = None) -> None:
        """Drop a vertex's state, tables, edges and timers. Its history stays."""
        await self.send(address, Remove(), time)

    async def ask(
        self, target: str, msg: Any, timeout: float | None = None, id: str | None = None, time: Time = None
    ) -> Any:
        """Send a command and return its committed reply, as plain JSON values. A timeout cancels nothing."""
        try:
            async with asyncio.timeout(timeout) as limit:
                session = await self._session()
                asks = self._asks = self._asks or Asks(session)
                with session.replies.expect(listen=False) as (token, reply):
                    await self._queue(pack_command(target, msg, time, id, token))
                    return reply_value(target, await asks.wait(reply, timed=timeout is not None))
        except TimeoutError:
            if not limit.expired():
                raise
        raise Timeout(
            f"asking {target} gave up after {timeout:g} s, which cancels nothing; "
            "`status` shows whether a worker runs, and its lag"
        )

    @overload
    async def get(self, address: str, timeout: float | None = None, *, consistency: Consistency = None) -> Any: ...
    @overload
    async def get(
        self, address: Iterable[str], timeout: float | None = None, *, consistency: Consistency = None
    ) -> list[Any]: ...
    async def get(self, *arguments: Any, **options: Any) -> Any:
        """The latest committed state of a vertex, or of each in a list; None for one that is not alive."""
        return await self._run(self.sync.get, *arguments, **options)

    async def settle(self, timeout: float | None = None, strict: bool = True) -> None:
        """Return once every command already sent or in the log, and all that it caused except timers, is committed."""
        await self.flush()
        await self._run(self.sync.settle, timeout, strict)

    def watch(
        self, kind: str | None = None, *, since: "Moment | str | None" = None, timeout: float | None = None
    ) -> AsyncWatch:
        """Follow the steps of one kind, of one address, or of all vertices, with `async for`."""
        return AsyncWatch(partial(self.sync.watch, kind, since=since, timeout=timeout))

    async def branch(self, name: str, at: "Snapshot | Time" = None, **options: Any) -> "AsyncConnection":
        """Start a new graph from a snapshot, and connect to it."""
        return await AsyncConnection(partial(self.sync.branch, name, at, **options))

    async def replay(self, name: str, *arguments: Any, **options: Any) -> "AsyncConnection":
        """Run history again in a new graph, and connect to that. `edit` is called on another thread."""
        return await AsyncConnection(partial(self.sync.replay, name, *arguments, **options))

    lineage = _threaded(Connection.lineage)
    load = _threaded(Connection.load)
    close_epoch = _threaded(Connection.close_epoch)
    snapshot = _threaded(Connection.snapshot)
    snapshots = _threaded(Connection.snapshots)
    delete_snapshot = _threaded(Connection.delete_snapshot)
    history = _threaded(Connection.history)
    trace = _threaded(Connection.trace)
    dead_letters = _threaded(Connection.dead_letters)
    resend = _threaded(Connection.resend)
    discard = _threaded(Connection.discard)
    status = _threaded(Connection.status)
    is_running = _threaded(Connection.is_running)
    control = _threaded(Connection.control)
    control_log = _threaded(Connection.control_log)
    pause = _threaded(Connection.pause)
    resume = _threaded(Connection.resume)
    set = _threaded(Connection.set)
    checkpoint = _threaded(Connection.checkpoint)
    switch = _threaded(Connection.switch)
    move = _threaded(Connection.move)
    rescale = _threaded(Connection.rescale)
    prune = _threaded(Connection.prune)
    horizon = _threaded(Connection.horizon)
    stored = _threaded(Connection.stored)
