"""A connection's way into the past."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from chronograph.history import cut, saved
from chronograph.history.cache import Cache
from chronograph.history.catalog import Catalog
from chronograph.history.cut import Mark, Position
from chronograph.history.database import Database
from chronograph.history.moment import Moment
from chronograph.history.steps import History
from chronograph.log.stored import KINDS, StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import NotFound, Timeout
from chronograph.model.times import to_datetime

_OPEN_TRANSACTION_SECONDS = 0.1
"""Long enough for a live worker's commit to show. A dead worker's transaction stays open for up to a minute."""
_POLL_SECONDS = 0.002


class Archive:
    """Any thread may call it."""

    def __init__(self, graph: StoredGraph, definition: Definition | None) -> None:
        self._graph = graph
        self._definition = definition
        self._cache = Cache(graph)
        self._database = Database()
        self._stuck: set[tuple[int, int]] = set()

    def snapshot(self, floor: Sequence[int] = (), at: int | None = None) -> Moment:
        """The graph now, or as it was recorded by the microsecond `at`.

        `floor` has a count of steps for each shard that is known to be committed. "Now" is never before those.
        """
        self._graph.require_same()
        return self._snapshot(self._position(floor, at), self._graph.entries())

    def after(self, steps: Sequence[int]) -> Moment:
        """The graph after exactly so many steps of each shard, which MUST be committed and form a consistent cut."""
        return self._snapshot(replace(self._position(steps, None), steps=tuple(steps)), self._graph.entries())

    def saved(self, name: str) -> Moment:
        self._cache.require_open()
        return self._snapshot(saved.find(self._graph, name), self._graph.entries())

    def history(self, address: str, floor: Sequence[int] = ()) -> History:
        self._graph.require_same()
        return self._moment(self._position(floor, None), {}).history(address)

    def close(self) -> None:
        """Snapshots go on answering from what is copied, for as long as they need nothing more from the log."""
        self._cache.close()
        self._database.close()

    def _snapshot(self, position: Position, entries: dict[str, Any]) -> Moment:
        schemas = entries.get(KINDS, {}) | (self._definition.schemas() if self._definition else {})
        return self._moment(position, schemas)

    def _moment(self, position: Position, schemas: dict[str, Any]) -> Moment:
        catalog = Catalog(self._cache, self._database, position, schemas)
        return Moment(self._cache, self._database, catalog, position, self._definition)

    def _position(self, floor: Sequence[int], at: int | None) -> Position:
        log = self._cache.log
        ends, moved = self._ends(), time.monotonic()
        while (position := self._cache.survey(ends, partial(self._locate, floor, at))) is None:
            waited = time.monotonic() - moved
            if waited > log.timeout:
                raise Timeout(
                    f"steps that this connection saw committed did not show in {self._graph.topics.events} at "
                    f"{log.address} within {log.timeout:g} s; an earlier transaction there is still open, and ends "
                    "when a worker starts or within a minute"
                )
            time.sleep(min(max(_POLL_SECONDS, waited / 4), _OPEN_TRANSACTION_SECONDS))
            ends = self._cache.ends(committed=True)
        return position

    def _ends(self) -> list[int]:
        """The committed ends of `events`, after a moment's wait for what was already written."""
        if self._graph.log.embedded:
            return self._cache.ends(committed=True)
        written = self._cache.ends(committed=False)
        deadline = time.monotonic() + _OPEN_TRANSACTION_SECONDS
        while True:
            ends = self._cache.ends(committed=True)
            blocked = {(shard, end) for shard, end in enumerate(ends) if end < written[shard]}
            if blocked <= self._stuck or time.monotonic() > deadline:
                self._stuck = blocked  # The next snapshot does not wait for the same transactions again.
                return ends
            time.sleep(_POLL_SECONDS)

    def _locate(self, floor: Sequence[int], at: int | None, shards: Sequence[Sequence[Mark]]) -> Position | None:
        """None if the consistent cut is still below the floor."""
        base = cut.consistent(shards)
        if any(mark.steps < least for mark, least in zip(base, floor, strict=False)):
            return None
        blocks = tuple(mark.blocks for mark in base)
        if at is None:
            latest = (max(mark.clock for mark in base) or time.time_ns()) // 1000
            return Position(tuple(mark.steps for mark in base), tuple(mark.offset for mark in base), blocks, latest)
        steps, offsets = zip(*map(partial(cut.until, micros=at), shards, base), strict=True)
        if not any(steps):
            raise NotFound(
                f"{self._graph.name!r} had recorded nothing by {to_datetime(at).isoformat()}; at= goes by when steps "
                "were recorded, so for the graph at a time in your data use g.snapshot().as_of(time)"
            )
        return Position(steps, offsets, blocks, at)
