"""Reads blocks as they are committed, in an order that keeps each vertex's steps in theirs.

Only a hand-over can disturb that. No shard steps during one, and all then have the same clock. So a shard that has
received vertices is held until every other has come to that clock.
"""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from chronograph.log import horizon
from chronograph.log.protocol import Bounds
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import LogDamaged
from chronograph.wire.parts import Joiner, is_first
from chronograph.wire.records import Place, Record, partition_of
from chronograph.wire.steps import BlockStream, StepBlock

if TYPE_CHECKING:
    from chronograph.history.cut import Mark

_RECORDS = 8
_GLANCE_SECONDS = 30.0
"""Once a vertex moves, a watch of it reads the other shards from about this long ago."""


class _JoinedLate(BlockStream):
    """A stream whose first block may have any number."""

    def __init__(self) -> None:
        super().__init__()
        self._first: Joiner | None = Joiner()

    def add(self, record: Record) -> StepBlock | None:
        if self._first is None:
            return super().add(record)
        if not self._first.waiting and not is_first(record):
            return None  # The rest of a block that was being written at the call.
        if (data := self._first.add(record)) is None:
            return None
        block = StepBlock.decode(data)
        self.blocks, self._first = block.ledger.blocks, None
        return block.unpacked()


class _Hold(NamedTuple):
    clock: int
    ends: Mapping[Place, Bounds]
    """All steps from before the hand-over lie below these. A shard that has no later block never shows the clock."""
    records: list[Record]


class Tailing:
    def __init__(self, graph: StoredGraph, key: bytes | None, marks: "Sequence[Mark] | None") -> None:
        """It starts after the marks, or else now. With a vertex's key it reads only that shard, until vertices move."""
        self._graph, self._log, self._topic = graph, graph.log, graph.topics.events
        self._records: deque[Record] = deque()
        self._clocks: dict[int, int] = {}
        self._holds: dict[int, _Hold] = {}
        self._glance_at = float("inf")
        if marks is None:
            graph.entries()
        self._skipped = self._ends()
        """Where the shards that are not read would start."""
        starts = dict(self._skipped) if marks is None else dict(enumerate(mark.offset for mark in marks))
        if key is not None and self._is_at_home():
            home = partition_of(key, graph.first_partitions)
            starts, self._glance_at = {home: starts[home]}, time.monotonic() + _GLANCE_SECONDS
        elif marks is not None:
            self._skipped = {}
        self._streams = {
            shard: _JoinedLate() if marks is None else BlockStream(marks[shard].blocks) for shard in starts
        }
        self._reader = self._log.reader({(self._topic, shard): offset for shard, offset in starts.items()})

    @property
    def places(self) -> list[Place]:
        return [(self._topic, shard) for shard in self._streams]

    def has_reached(self, ends: Mapping[Place, Bounds]) -> bool:
        waiting = self._records or any(hold.records for hold in self._holds.values())
        return not waiting and all(self._reader.position(place) >= ends[place].end for place in ends)

    @property
    def must_wait(self) -> bool:
        return not self._records

    def take(self) -> tuple[int, StepBlock] | None:
        """Go through one more of the fetched records, and return the shard and block that it completes."""
        if self._holds:
            self._release()
        if not self._records:
            return None
        shard = (record := self._records.popleft()).partition()
        if shard in self._holds:
            self._holds[shard].records.append(record)
        elif block := self._streams[shard].add(record):
            self._note(shard, block)
            return shard, block
        return None

    def fetch(self, seconds: float) -> None:
        if time.monotonic() > self._glance_at:
            self._glance_at, ends = time.monotonic() + _GLANCE_SECONDS, self._ends()
            self._skipped = ends if self._is_at_home() else self._skipped
        try:
            self._records += self._reader.take(_RECORDS, seconds)
        except LogDamaged:
            start = horizon.current(self._graph)
            if start and any(self._reader.position(place) < start.offset(place[1]) for place in self.places):
                raise start.refusal(self._graph.name, "this watch stands", "watch since a later snapshot") from None
            raise

    def _ends(self) -> dict[int, int]:
        bounds = self._log.bounds(self._graph.places(self._topic))
        return {shard: end for (_, shard), (_, end) in bounds.items()}

    def _is_at_home(self) -> bool:
        """Whether every step written so far lies on the shard that its vertex started on."""
        self._graph.entries()
        return not self._graph.scattered

    def _note(self, shard: int, block: StepBlock) -> None:
        self._clocks[shard] = block.ledger.clock
        if block.arrived or block.departed or len(block.ledger.sent) > max(len(self._skipped), len(self._streams)):
            self._read_every_shard()
        if block.arrived:
            self._holds[shard] = _Hold(block.ledger.clock, self._log.bounds(self.places), [])
            self._reader.hold([(self._topic, held) for held in self._holds])

    def _read_every_shard(self) -> None:
        start = horizon.current(self._graph)
        if added := [shard for shard in range(self._graph.partitions) if shard not in self._streams]:
            positions = {place: self._reader.position(place) for place in self.places}
            for shard in added:
                self._streams[shard] = _JoinedLate()
                positions[self._topic, shard] = max(self._skipped.get(shard, 0), start.offset(shard) if start else 0)
            earlier, self._reader = self._reader, self._log.reader(positions)
            earlier.close()
            self._reader.hold([(self._topic, held) for held in self._holds])
        self._glance_at = float("inf")

    def _release(self) -> None:
        unread = {record.partition() for record in self._records}
        unread |= {shard for shard, hold in self._holds.items() if hold.records}
        for held, hold in list(self._holds.items()):
            behind = (place for place in hold.ends if self._clocks.get(place[1], -1) < hold.clock)
            if all(place[1] not in unread and self._reader.position(place) >= hold.ends[place].end for place in behind):
                self._records.extendleft(reversed(self._holds.pop(held).records))
                self._reader.hold([(self._topic, shard) for shard in self._holds])

    def close(self) -> None:
        self._reader.close()
