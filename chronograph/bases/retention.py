"""The rule `Graph(keep=...)`: prunes what is older, as a chore of the worker that runs shard 0."""

import logging
import threading
import time
from contextlib import suppress

from chronograph.bases.freeing import free
from chronograph.bases.pruning import Pruner, position_at, within
from chronograph.history.display import counted, listed
from chronograph.log import horizon
from chronograph.log.stored import StoredGraph

_SLACK = 4
"""Each pruning copies the whole state, so history may grow by one part in so many before the next."""
_LOOK_SECONDS_MAX = 600.0
_logger = logging.getLogger("chronograph")


class _Stopped(Exception):
    pass


class Retention:
    def __init__(self, graph: StoredGraph, keep: int, periodic: bool) -> None:
        """`keep` is in microseconds. With `periodic`, such snapshots expire with their history."""
        self._graph, self._keep = graph, keep
        self._pruner = Pruner(graph, periodic, self._check)
        self._closed = threading.Event()
        self._due: float | None = None
        self._held_by: list[str] = []

    def __call__(self) -> float:
        """Prune if that is due. Returns the seconds until it next looks."""
        if (first := self._due is None) or time.monotonic() >= self._due:
            self._due = time.monotonic() + min(self._keep / 1e6 / (2 * _SLACK), _LOOK_SECONDS_MAX)
            if first:
                free(self._graph)  # The last pruner may have been killed.
            with suppress(_Stopped):
                self.enforce(time.time_ns() // 1000)
        return self._due - time.monotonic()

    def enforce(self, now: int) -> None:
        graph, oldest = self._graph, now - self._keep
        if (start := horizon.current(graph)) is not None and start.at > oldest - self._keep // _SLACK:
            return
        before = position_at(graph, oldest)
        holding = self._pruner.lacking(before.steps)
        if holding and list(holding) != self._held_by:
            _logger.warning(
                "%r keeps history for longer than its keep=, until these saved snapshots are deleted: %s",
                graph.name,
                listed(list(holding)),
            )
        self._held_by = list(holding)
        before = within(before, *holding.values())
        if sum(before.steps) > sum(start.steps if start else ()) and (done := self._pruner.prune(before)).steps:
            _logger.info("Pruned %s of %r, up to %s", counted(done.steps, "step"), graph.name, done.horizon)

    def _check(self) -> None:
        if self._closed.is_set():
            raise _Stopped

    def close(self) -> None:
        """Give up the pruning under way, so that a worker can stop."""
        self._closed.set()
