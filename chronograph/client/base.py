"""What every part of a connection shares: the log, and the session once the graph exists."""

import atexit
import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from chronograph.client.session import Session
from chronograph.client.status import Survey
from chronograph.log import urls
from chronograph.log.protocol import Log
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import ChronographError, NeedsCode, NotFound, Timeout

if TYPE_CHECKING:
    from chronograph.runtime.background import Background

_logger = logging.getLogger("chronograph")


class Base:
    def __init__(
        self,
        name: str,
        url: urls.Url,
        definition: Definition | None = None,
        *,
        run: bool = True,
        kafka: Mapping[str, Any] | None = None,
        timeout: float = urls.TIMEOUT,
        log: Log | None = None,
    ) -> None:
        """With `log`, it shares that open log, and leaves it open."""
        self.name = name
        self.url = urls.resolve(url, name)
        self._definition = definition
        self._partitions = (definition or Definition(name)).partitions
        self._run = run
        self._kafka = kafka
        self._log = log or urls.open_log(self.url, name, kafka, timeout)
        self._close_log = self._log.close if log is None else lambda: None
        self._lock = threading.Lock()
        self._routing = threading.Lock()
        self._session: Session | None = None
        self._unanswered: dict[int, object] = {}
        """A token for the last command sent to each shard, until that command is known to be handled."""
        self._unsettled = False
        self._closed = False
        try:
            # Without the code, the first write creates the graph. So reading a misspelt name is an error.
            with suppress(NotFound):
                self._open(create=definition is not None and run, since_start=False)
        except BaseException:
            self._close_log()
            raise
        atexit.register(self.close)

    def _open(self, create: bool = False, since_start: bool = True) -> Session:
        with self._lock:
            if self._closed:
                raise ChronographError(f"this connection to {self.name!r} is closed; connect again")
            if self._session is None:
                graph = StoredGraph(self._log, self.name, self._partitions if create else None)
                start = self._start_runner if self._run and self._log.embedded else None
                self._session = Session(graph, self._definition, start, since_start)
            return self._session

    def _start_runner(self, graph: StoredGraph, definition: Definition) -> "Background":
        from chronograph.runtime.background import Background  # Only a connection that runs the graph needs the engine.

        return Background(graph, definition)

    def __repr__(self) -> str:
        return f"<{'closed ' * self._closed}connection to {self.name!r} at {self.url}>"

    def flush(self) -> None:
        """Return once all that was sent is durable, or raise."""
        self._log.flush()

    def stored(self, create: bool = False) -> StoredGraph:
        """The graph's log and topics, for tools."""
        return self._open(create).graph

    def close(self) -> None:
        """Flush, and disconnect. A connection that runs an embedded graph first finishes what it sent."""
        self._close(finish=True)

    def _close(self, finish: bool) -> None:
        if self._closed:
            return
        atexit.unregister(self.close)
        session = self._session
        try:
            self.flush()
            if finish and session and self._unsettled and self._log.embedded:
                self._finish(session)
        finally:
            self._closed, self._session = True, None
            if session is not None:
                session.close()
            self._close_log()

    def _finish(self, session: Session) -> None:
        if session.runner is not None or (session.waiter.codeless() and not session.waiter.served()):
            try:
                if not Survey(session.graph).paused:
                    session.settle(None)
            except (NeedsCode, RuntimeError):  # As the interpreter ends, it may refuse to start a thread.
                return
            except Timeout as error:
                _logger.warning("Closing with work left, which the next runner takes up: %s", error)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._close(finish=error is None)
