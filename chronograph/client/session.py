"""A connection's hold on a graph that exists: its runner, its listeners and its archive."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from chronograph.client.letters import Letters
from chronograph.client.replies import Replies
from chronograph.client.status import Survey
from chronograph.client.waiting import Waiter
from chronograph.log.epochs import take_ticket, write_markers
from chronograph.log.safety import require_safe
from chronograph.log.stored import KINDS, StoredGraph
from chronograph.model.definition import Definition
from chronograph.wire.control import Placement
from chronograph.wire.replies import Reply
from chronograph.wire.stamps import NEVER

if TYPE_CHECKING:
    from chronograph.history.archive import Archive
    from chronograph.runtime.background import Background


class Session:
    def __init__(
        self,
        graph: StoredGraph,
        definition: Definition | None,
        start_runner: "Callable[[StoredGraph, Definition], Background] | None",
        since_start: bool,
    ) -> None:
        """`since_start` says that the graph came to be after the connection, so that all its failures are news."""
        self.graph = graph
        self.routes = graph.partitions
        """Commands are spread over so many partitions. A key's must not change while any of its commands may wait."""
        self.placement = Placement(graph.partitions)
        self.paused = False
        """Both as last heard of."""
        self.replies = Replies(graph)
        self.letters = Letters(graph, since_start)
        self.definition = definition
        self._archive: Archive | None = None
        self._lock = threading.Lock()
        self.runner: Background | None = None
        if definition is not None and start_runner is not None:
            self.runner = start_runner(graph, definition)
        elif definition is not None and KINDS not in graph.entries():
            graph.publish(definition)  # From now on nobody runs it without its code.
        self.waiter = Waiter(graph, self.runner)

    @property
    def archive(self) -> "Archive":
        from chronograph.history.archive import Archive  # DuckDB and Arrow are slow to import.

        with self._lock:
            if self._archive is None:
                self._archive = Archive(self.graph, self.definition)
            return self._archive

    def settle(self, timeout: float | None) -> None:
        """Close the epoch and wait until it is complete. What was sent MUST be flushed."""
        graph = self.graph
        if not self.waiter.served() and not self._has_work():
            require_safe(graph)  # Commands may wait in partitions that somebody added.
            return
        self.replies.listen()
        epoch = take_ticket(graph)
        with self.replies.expect_epoch(epoch) as complete:
            write_markers(graph, epoch)
            self.waiter.wait(complete, "settle", timeout, epoch)
        if len(self.replies.floor) > graph.partitions:
            graph.entries()

    def notice(self, reply: Reply) -> None:
        self.paused = reply.paused
        if reply.partitions > (self.graph.partitions if self.graph.scattered else 0):
            self.graph.entries()

    def _has_work(self) -> bool:
        """Only a runner can tell whether ingress has records left. An ordered epoch must end for `get` to show it."""
        if self.definition and (self.definition.ingresses or self.definition.ordered):
            return True
        survey = Survey(self.graph)
        waits = any(ledger.held != NEVER for ledger in survey.ledgers)
        return waits or any(shard.lag or shard.in_flight for shard in survey.shards())

    def close(self) -> None:
        if self.runner is not None:
            self.runner.stop(self.graph.log.timeout)
        self.replies.close()
        if self._archive is not None:
            self._archive.close()
