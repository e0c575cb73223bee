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
        return self._snapshot(*self._position(floor, at))

    def after(self, steps: Sequence[int]) -> Moment:
        """The graph after exactly so many steps of each shard, which MUST be committed and form a consistent cut."""
        position, entries = self._position(steps, None)
        return self._snapshot(replace(position, steps=cut.padded(steps, len(position.steps))), entries)

    def saved(self, name: str) -> Moment:
        self._cache.require_open()
        return self._snapshot(saved.find(self._graph, name), self._cache.refresh())

    def history(self, address: str, floor: Sequence[int] = ()) -> History:
        return self._moment(self._position(floor, None)[0], {}).history(address)

    def refresh(self) -> None:
        """Learn of pruning now, and not at the next snapshot."""
        self._cache.refresh()

    def close(self) -> None:
        """Snapshots go on answering from what is copied, for as long as they need nothing more from the log."""
        self._cache.close()
        self._database.close()

    def _snapshot(self, position: Position, entries: dict[str, Any]) -> Moment:
        cut.require_kept(self._graph.name, self._cache.horizon, position)
        schemas = entries.get(KINDS, {}) | (self._definition.schemas() if self._definition else {})
        return self._moment(position, schemas)

    def _moment(self, position: Position, schemas: dict[str, Any]) -> Moment:
        catalog = Catalog(self._cache, self._database, position, schemas)
        return Moment(self._cache, self._database, catalog, position, self._definition)

    def _position(self, floor: Sequence[int], at: int | None) -> tuple[Position, dict[str, Any]]:
        """And the entries of `meta`. Read after the blocks, they tell of all the growth and moves in those."""
        self._graph.require_same()
        while True:
            shape = self._cache.shape
            position, entries = self._await_position(floor, at), self._cache.refresh()
            if self._cache.shape == shape:
                break
        if at is not None and (horizon := shape[0]) is not None and at < horizon.at:
            raise horizon.refusal(self._graph.name, f"{to_datetime(at).isoformat()} lies")
        if at is not None and shape[0] is None and not any(position.steps):
            raise NotFound(
                f"{self._graph.name!r} had recorded nothing by {to_datetime(at).isoformat()}; at= goes by when steps "
                "were recorded, so for the graph at a time in your data use g.snapshot().as_of(time)"
            )
        return position, entries

    def _await_position(self, floor: Sequence[int], at: int | None) -> Position:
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
            self._cache.refresh()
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
            blocked = {(shard, end) for shard, end in enumerate(ends[: len(written)]) if end < written[shard]}
            if blocked <= self._stuck or time.monotonic() > deadline:
                self._stuck = blocked  # The next snapshot does not wait for the same transactions again.
                return ends
            time.sleep(_POLL_SECONDS)

    def _locate(self, floor: Sequence[int], at: int | None, shards: Sequence[Sequence[Mark]]) -> Position | None:
        """None if the consistent cut is still below the floor."""
        base = cut.consistent(shards)
        if any(mark.steps < least for mark, least in zip(base, floor, strict=False)) or any(floor[len(base) :]):
            return None
        blocks = tuple(mark.blocks for mark in base)
        if at is None:
            horizon = self._cache.horizon
            latest = max(mark.clock for mark in base) // 1000 or (horizon.at if horizon else time.time_ns() // 1000)
            return Position(tuple(mark.steps for mark in base), tuple(mark.offset for mark in base), blocks, latest)
        steps, offsets = zip(*map(partial(cut.until, micros=at), shards, base), strict=True)
        return Position(steps, offsets, blocks, at)
