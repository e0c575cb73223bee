"""Chooses the cut for a base: the latest within a snapshot from which workers could go on.

That is a consistent cut of whole batches, outside any hand-over, so that each vertex is in exactly one store.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from chronograph.history import cut
from chronograph.history.cut import Mark, Position, padded
from chronograph.log.horizon import Horizon
from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.wire.steps import BlockStream, StepBlock

_CANDIDATES = 4096
"""The cut is within a few blocks of the snapshot. Were it not among so many, it would fall back to the horizon."""

Observer = Callable[[int, StepBlock], None]
"""Sees each block that is read, and its shard."""


class Point(NamedTuple):
    """One shard's share of a cut."""

    mark: Mark
    commands: int
    size: int
    """The bytes of its blocks since the horizon."""


class _Candidates(Sequence[Mark]):
    """Item n is the last place for a cut in a shard's first n blocks."""

    def __init__(self, origin: Mark) -> None:
        self._origin = Point(origin, 0, 0)
        self.points: deque[Point] = deque(maxlen=_CANDIDATES)

    def point(self, blocks: int) -> Point:
        count = bisect_right(self.points, blocks, key=lambda point: point.mark.blocks)
        return self.points[count - 1] if count else self._origin

    def __len__(self) -> int:
        return (self.points[-1] if self.points else self._origin).mark.blocks + 1

    def __getitem__(self, blocks: Any) -> Any:
        return self.point(blocks).mark


def cut_within(graph: StoredGraph, start: Horizon | None, position: Position, observe: Observer) -> list[Point]:
    origins = cut.origins(graph, start)
    limits = zip(origins, padded(position.steps, len(origins)), padded(position.offsets, len(origins)), strict=True)
    shards = [_candidates(graph, shard, *limit, observe) for shard, limit in enumerate(limits)]
    return [own.point(mark.blocks) for own, mark in zip(shards, cut.consistent(shards), strict=True)]


def _candidates(graph: StoredGraph, shard: int, mark: Mark, steps: int, end: int, observe: Observer) -> _Candidates:
    found, stream = _Candidates(mark), BlockStream(mark.blocks, mark.offset, unpack=False)
    size, moving = 0, False
    for record in read(graph.log, {(graph.topics.events, shard): (mark.offset, end)}):
        size += len(record.value() or b"")
        if (block := stream.add(record)) is None:
            continue
        if block.ledger.steps > steps:
            break
        observe(shard, block)
        mark = mark.after(block, mark.offset, stream.offset, 0)
        if not (moving := block.agenda.stage == "moving" if block.agenda else moving):
            found.points.append(Point(mark, block.ledger.commands, size))
    return found
