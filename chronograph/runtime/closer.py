"""Closes epochs that something waits for, and writes the markers of a client that died half-way."""

from collections.abc import Callable

from chronograph.engine.engine import Engine
from chronograph.engine.progress import COORDINATOR
from chronograph.log.epochs import take_ticket, write_markers
from chronograph.log.stored import StoredGraph
from chronograph.wire.commands import MARK

MARKER_SECONDS = 2.0
"""How long shards may lack a marker that others have read. A needless one does no harm."""
_DEFERENCE = 1.5
"""Workers other than the coordinator's wait so much longer, so that they do not all close at once."""


class Closer:
    def __init__(self, graph: StoredGraph, every: float | None, engine: Engine, ticks: Callable[[], float]) -> None:
        self._graph = graph
        self._engine = engine
        self._ticks = ticks
        self._every = every if every is None or COORDINATOR in engine.shards else every * _DEFERENCE
        self._due: tuple[int, float] | None = None
        """An epoch, and when to close it."""
        self._closed = self._supplied = -1
        self._uneven: tuple[int, float] | None = None
        self._unmarked: dict[int, float] = {}
        """When each operation that waits for markers gets them from here."""

    def tend(self) -> float:
        """Call it between batches. Returns the seconds until it has something to do."""
        return min(self._close(), self._supply(), self._mark())

    def _mark(self) -> float:
        if (conductor := self._engine.conductor) is None:
            return float("inf")
        waiting, now = conductor.unmarked(), self._ticks()
        self._unmarked = {
            number: self._unmarked.get(number, now if conductor.is_outgrown(number) else now + MARKER_SECONDS)
            for number in waiting
        }
        for number, due in self._unmarked.items():
            if due <= now:
                write_markers(self._graph, number, waiting[number], MARK)
                self._unmarked[number] = float("inf")
        return min(self._unmarked.values(), default=float("inf")) - now

    def _close(self) -> float:
        if self._every is None:
            return float("inf")
        shards, now = self._engine.shards.values(), self._ticks()
        waiting = [epoch for shard in shards if (epoch := shard.rounds.needs_closing) is not None]
        # Under a backlog a marker takes long to be read. One is enough.
        self._closed = max(self._closed, *(shard.ledger.closing for shard in shards))
        if not waiting or max(waiting) <= self._closed:
            self._due = None
            return float("inf")
        if self._due is None or self._due[0] <= self._closed:
            self._due = max(waiting), now + self._every
        if now >= self._due[1]:
            self._closed = take_ticket(self._graph)
            write_markers(self._graph, self._closed)
        return max(0.0, self._due[1] - now)

    def _supply(self) -> float:
        coordinator = self._engine.shards.get(COORDINATOR)
        closed = coordinator.store.progress.closed if coordinator and coordinator.store.progress else [-1]
        if self._uneven is not None and min(closed) >= self._uneven[0]:
            self._uneven = None
        if self._uneven is None and max(closed) > max(min(closed), self._supplied):
            self._uneven = max(closed), self._ticks() + MARKER_SECONDS
        if self._uneven is None:
            return float("inf")
        epoch, due = self._uneven
        if self._ticks() >= due:
            write_markers(self._graph, epoch, [shard for shard, its in enumerate(closed) if its < epoch])
            self._supplied, self._uneven = epoch, None
        return max(0.0, due - self._ticks())
