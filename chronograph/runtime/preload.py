"""Copies of shards that still run elsewhere, kept close to the end of the log for a worker that expects them.

A copy is a fold of committed blocks and no more. The restore after fencing reads the rest, so a wrong guess, or a copy
that is behind, costs only time.
"""

import logging
from collections.abc import Callable, Collection, Iterator

from chronograph.engine.engine import INTAKE_SECONDS
from chronograph.log.patience import within
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import ChronographError, Timeout
from chronograph.runtime.replica import Replica
from chronograph.runtime.restore import restore

_FOLLOW_SECONDS = 0.5
_CALL_SECONDS = 5.0
"""The worker's own shards wait meanwhile."""
_NEVER = float("inf")
_logger = logging.getLogger("chronograph")


class Preload:
    def __init__(self, graph: StoredGraph, definition: Definition, ticks: Callable[[], float]) -> None:
        self._graph = graph
        self._definition = definition
        self._ticks = ticks
        self._expected: frozenset[int] = frozenset()
        self._replicas: dict[int, Replica] = {}
        self._due: dict[int, float] = {}
        """For each shard that has been read to its end, or given up, when to read on."""
        self._reading: tuple[int, Iterator[None]] | None = None

    def expect(self, shards: frozenset[int]) -> None:
        """The shards that this worker may soon have, whether it has them now or not. Other copies are dropped."""
        if shards != self._expected:
            self._expected = shards
            self._keep(shards)

    def _keep(self, shards: Collection[int]) -> None:
        if self._reading is not None and self._reading[0] not in shards:
            self._reading = None
        for known in self._replicas, self._due:
            for shard in [shard for shard in known if shard not in shards]:
                del known[shard]

    def lacks(self, own: Collection[int]) -> list[int]:
        """The expected shards that have not yet been read to their end."""
        return sorted(self._expected.difference(own, self._due))

    def advance(self, own: Collection[int]) -> bool:
        """Read for about as long as a batch runs. Returns whether more is to be done at once."""
        if not self._expected:
            return False
        until = self._ticks() + INTAKE_SECONDS
        while (now := self._ticks()) < until:
            if self._reading is None:
                waiting = self.lacks(own) or [shard for shard, due in self._due.items() if due <= now]
                if not waiting:
                    return False
                # One at a time: shards that run are not read at one moment, and so need not agree with each other.
                self._reading = waiting[0], restore(self._graph, self._definition, waiting[:1], self._replicas)
            self._read(*self._reading)
        return True

    def _read(self, shard: int, slices: Iterator[None]) -> None:
        try:
            with within(_CALL_SECONDS):
                next(slices)
            return
        except (StopIteration, Timeout):
            due = self._ticks() + _FOLLOW_SECONDS
        except ChronographError as error:  # If it matters, the restore will meet it too.
            _logger.warning("Not preloading shard %d: %s", shard, error)
            self._replicas.pop(shard, None)
            due = _NEVER
        self._reading = None
        self._due.pop(shard, None)  # To the back of the queue.
        self._due[shard] = due

    def exchange(self, own: dict[int, Replica], shards: frozenset[int]) -> dict[int, Replica]:
        """What memory has of a new assignment. A shard that goes, and is expected back, stays here."""
        self._replicas |= own
        assigned = {shard: self._replicas[shard] for shard in sorted(shards) if shard in self._replicas}
        self._keep(self._expected - shards)
        return assigned
