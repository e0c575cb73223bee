"""History between two snapshots, as one sequence of turns in the order of their clocks.

A turn's clock is above those of its causes, and of all that a barrier made it wait for. So this order is one in which
the graph could have run on a single thread.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain

from chronograph.history.cache import Cache
from chronograph.history.cut import Mark, Position, origins, padded, require_kept
from chronograph.history.in_flight import Search
from chronograph.log import horizon
from chronograph.log.reading import read, scan
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import LogDamaged
from chronograph.model.limits import MIB
from chronograph.model.portions import portions
from chronograph.replaying.steps import Step, Stretch, read_steps
from chronograph.wire.control import Settings
from chronograph.wire.records import Record
from chronograph.wire.stamps import round_of
from chronograph.wire.steps import BlockStream, Ledger, StepBlock

_CHUNK_BYTES = 4 * MIB


class Track:
    """One shard's part. Its attributes are those of the last block that was read."""

    def __init__(self, shard: int, ledger: Ledger, settings: Settings, loads: dict[str, int]) -> None:
        self.shard = shard
        self.ledger = ledger
        self.settings = settings
        self.loads = dict(loads)

    def stretches(self, graph: StoredGraph, stream: BlockStream, since: int, end: int) -> Iterator[Stretch]:
        """What follows the shard's first `since` steps, up to an offset."""
        for block, _ in blocks(graph, self.shard, stream, end):
            ledger, steps, changes = block.ledger, read_steps(block.unpacked()), block.settings[::-1]
            self.ledger = ledger
            self.loads |= block.loads
            before = first = ledger.steps - len(steps)
            for turn in block.turns:
                while changes and changes[-1][0] <= first:
                    self.settings = changes.pop()[1]
                if (past := max(0, since - first)) < turn.count:
                    own = steps[first - before + past : first - before + turn.count]
                    stamp = 0 if own[0].op == "migrate" else turn.stamp  # Only a migration runs ahead of its epoch.
                    proven = stamp if ledger.ordered or round_of(stamp) else 0
                    yield Stretch(turn.clock + past, own, ledger.shapes, self.settings, proven, stamp)
                first += turn.count
            self.settings = changes[0][1] if changes else self.settings
            frontier = max(ledger.frontier, block.progress.frontier if block.progress else 0)
            yield Stretch(ledger.clock, [], ledger.shapes, self.settings if changes else None, frontier)


def stretches(cache: Cache, tracks: Sequence[Track], since: Position, until: Position) -> Iterator[Stretch]:
    """`until` is a whole-batch cut."""
    ends, each = cache.marks(until), []
    counts = padded(since.steps, len(ends))
    for track, mark, count, end in zip(tracks, holding(cache, since, until), counts, ends, strict=False):
        start = (mark.blocks - 1, mark.start) if mark.steps > count else (mark.blocks, mark.offset)
        each.append(track.stretches(cache.graph, BlockStream(*start, unpack=False), count, end.offset))
    return heapq.merge(*each, key=lambda stretch: (stretch.clock, not stretch.steps))


def holding(cache: Cache, position: Position, until: Position) -> list[Mark]:
    """For each shard, the block with its last step in a snapshot."""
    ends, firsts = cache.marks(until), origins(cache.graph, horizon.current(cache.graph))

    def look(shards: Sequence[Sequence[Mark]]) -> list[Mark]:
        return [
            marks[bisect_left(marks, count, first.blocks, end.blocks, key=lambda mark: mark.steps)]
            for marks, count, first, end in zip(shards, padded(position.steps, len(ends)), firsts, ends, strict=False)
        ]

    found = cache.survey(padded([end.offset for end in ends], len(firsts)), look)
    require_kept(cache.graph.name, horizon.current(cache.graph), position)  # Else steps just pruned would be skipped.
    return found


def blocks(graph: StoredGraph, shard: int, stream: BlockStream, end: int) -> Iterator[tuple[StepBlock, int]]:
    """Each with the microsecond by which it was written. No reader stays open, as all shards are read in step."""
    offset = stream.offset
    while chunk := _chunk(graph, shard, offset, end):
        offset = chunk[-1].offset() + 1
        for record in chunk:
            if (block := stream.add(record)) is not None:
                yield block, record.timestamp()[1] * 1000 + 999


def _chunk(graph: StoredGraph, shard: int, start: int, end: int) -> list[Record]:
    with closing(scan(graph.log, {(graph.topics.events, shard): (start, end)})) as slices:  # type: ignore[type-var]
        return next(portions(chain.from_iterable(slices), lambda record: len(record.value() or b""), _CHUNK_BYTES), [])


def unhandled(graph: StoredGraph, cut: Sequence[Mark]) -> Iterator[Step]:
    """All that is in flight at a whole-batch cut, forwarded commands too."""
    for target, mark in enumerate(cut):
        search, place = Search(cut, [target]), (graph.topics.messages, target)
        if not search.wanted:
            continue
        records = read(graph.log, {place: (mark.messages, graph.log.bounds([place])[place].end)})
        for parcel, rows in search.through(records):
            yield from (Step(row, parcel.source, parcel.stamp) for row in rows)
        if search.wanted:
            raise LogDamaged(
                f"{place[0]} partition {target} lacks messages in flight from shard {min(search.wanted)[0]}; "
                "restore the topic from a backup"
            )
