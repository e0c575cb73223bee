"""`cg.Graph`: a definition, and the ways to run it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from chronograph.control.registry import Controlled
from chronograph.log import urls
from chronograph.model.times import Time, duration_micros
from chronograph.programs.registry import Imperative
from chronograph.triggers.registry import Reactive

if TYPE_CHECKING:
    import faust

    from chronograph.client.asynchronous import AsyncConnection
    from chronograph.client.connection import Connection
    from chronograph.client.testing import Stubs, TestConnection
    from chronograph.log.stored import StoredGraph


class Graph(Reactive, Imperative, Controlled):
    """A named graph and its behaviours."""

    def __repr__(self) -> str:
        return f"<graph {self.name!r} with the kinds {', '.join(self.behaviors) or 'none'}>"

    def connect(
        self,
        url: urls.Url = None,
        *,
        run: bool = True,
        kafka: Mapping[str, Any] | None = None,
        timeout: float = urls.TIMEOUT,
    ) -> "Connection":
        """Connect to `kafka://host:port`, a file or `:memory:`, and create the graph there if it is new.

        On a file or in memory this connection runs the behaviours, unless `run` is False. `kafka` holds librdkafka
        settings. A call gives up after `timeout` seconds without progress.
        """
        from chronograph.client.connection import Connection

        return Connection(self.name, url, self, run=run, kafka=kafka, timeout=timeout)

    def connect_async(
        self,
        url: urls.Url = None,
        *,
        run: bool = True,
        kafka: Mapping[str, Any] | None = None,
        timeout: float = urls.TIMEOUT,
    ) -> "AsyncConnection":
        """`connect` for asyncio. Use it in `async with`, or await it."""
        from chronograph.client.asynchronous import AsyncConnection

        return AsyncConnection(partial(self.connect, url, run=run, kafka=kafka, timeout=timeout))

    def test(self, start: Time = None, io: "Stubs | None" = None, *, timeout: float = urls.TIMEOUT) -> "TestConnection":
        """A connection for unit tests: in memory, with a clock that stands at `start`, by default now, until `elapse`.

        `io` has a stub, `f(io, msg)`, for each I/O kind that the test reaches. No source runs.
        """
        from chronograph.client.testing import connect

        return connect(self, start, io or {}, timeout)

    def app(self, url: urls.Url = None, *, kafka: Mapping[str, Any] | None = None, **settings: Any) -> "faust.App":
        """A Faust app that runs this graph, for `faust -A module worker`. `settings` go to `faust.App`."""
        from chronograph.runtime.worker import make_app

        return make_app(self, url, kafka, **settings)

    def attach(self, app: "faust.App", *, kafka: Mapping[str, Any] | None = None) -> None:
        """Run this graph in an existing Faust app, on that app's brokers."""
        from chronograph.runtime.worker import attach

        attach(self, app, kafka)

    def chores(self, stored: "StoredGraph") -> Mapping[str, Callable[[], float]]:
        chores = self.controller_chores(stored)
        if self.snapshot_every is not None:
            from chronograph.history.periodic import Schedule

            period = duration_micros(self.snapshot_every)
            chores["save a periodic snapshot"] = Schedule(stored, period, self.snapshots_kept)
        if self.keep is not None:
            from chronograph.bases.retention import Retention

            chores["prune old history"] = Retention(stored, duration_micros(self.keep), self.snapshots_kept is None)
        return chores


def connect(
    name: str, url: urls.Url = None, *, kafka: Mapping[str, Any] | None = None, timeout: float = urls.TIMEOUT
) -> "Connection":
    """Connect to a graph without its code. States come as dicts. The first write creates a graph that is new."""
    from chronograph.client.connection import Connection

    return Connection(name, url, kafka=kafka, timeout=timeout)


def connect_async(
    name: str, url: urls.Url = None, *, kafka: Mapping[str, Any] | None = None, timeout: float = urls.TIMEOUT
) -> "AsyncConnection":
    """`connect` for asyncio. Use it in `async with`, or await it."""
    from chronograph.client.asynchronous import AsyncConnection

    return AsyncConnection(partial(connect, name, url, kafka=kafka, timeout=timeout))
