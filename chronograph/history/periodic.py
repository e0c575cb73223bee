"""Snapshots on a schedule.

One is due at each multiple of the period since 1970. It is named by that time, and holds the steps recorded by then.
So it does not matter who saves it, or how late: a worker that takes over makes up for the one that was missed, and two
that overlap write the same name, of which the log keeps one.
"""

import time
from contextlib import suppress

from chronograph.history import saved
from chronograph.history.tail import Tail, both_ends
from chronograph.log import horizon
from chronograph.log.horizon import Horizon
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import BeforeHorizon
from chronograph.model.times import to_datetime

_COMMIT_MICROS = 1_000_000
"""How long the steps of the last instant get to commit, unless the period is shorter."""


class Schedule:
    def __init__(self, graph: StoredGraph, period: int, kept: int | None) -> None:
        """`period` is in microseconds."""
        self._graph = graph
        self._period = period
        self._kept = kept
        self._tail: Tail | None = None
        self._done = 0
        self._steps = 0
        """In the latest periodic snapshot that was seen, even if somebody has deleted it since."""

    def __call__(self) -> float:
        """Save the snapshot that is due, if any. Returns the seconds until the next."""
        delay = min(_COMMIT_MICROS, self._period // 2)
        due = (time.time_ns() // 1000 - delay) // self._period * self._period
        if due > self._done:
            self.save(due)
            self._done = due
        return (due + self._period + delay) / 1e6 - time.time()

    def save(self, due: int) -> None:
        """Save the graph as of that microsecond, unless it has taken no step since the last periodic snapshot."""
        graph, earlier = self._graph, self._periodic()
        if earlier:
            self._steps = max(self._steps, earlier[-1].steps)
        if not earlier or earlier[-1].at < to_datetime(due):
            with suppress(BeforeHorizon):
                position = horizon.steadily(graph, lambda start: self._look(start).position(due))
                if sum(position.steps) > self._steps:
                    with suppress(saved.NameTaken):
                        saved.save(graph, self._name(due), position, periodic=True)
                    self._steps = sum(position.steps)
        if self._kept is not None:
            saved.delete(graph, [old.name for old in self._periodic()[: -self._kept]])

    def _periodic(self) -> list[saved.SavedSnapshot]:
        return [one for one in saved.SavedSnapshots(self._graph) if one.periodic]

    def _look(self, start: Horizon | None) -> Tail:
        """An idle graph's blocks are not read again."""
        committed, ends = both_ends(self._graph)
        if self._tail is None or (self._tail.ends, self._tail.horizon) != (ends, start):
            self._tail = Tail(self._graph, committed, ends)
        return self._tail

    def _name(self, due: int) -> str:
        digits = "microseconds" if self._period % 1000 else "milliseconds" if self._period % 10**6 else "seconds"
        return to_datetime(due).isoformat(timespec=digits).replace("+00:00", "Z")
