"""Reads `events` into the shards' copies, and seals their tails so that memory stays bounded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Final

from chronograph.history import threads
from chronograph.history.progress import Bar
from chronograph.history.shard import SEGMENT_BYTES, ShardCopy
from chronograph.log.reading import scan
from chronograph.log.stored import StoredGraph
from chronograph.model.limits import MIB

COPYING_BYTES: Final = 192 * MIB
"""All tails together, while copying, but for the few that are being sealed."""


def copy(graph: StoredGraph, shards: Sequence[ShardCopy], ends: Sequence[int], resting_bytes: int) -> None:
    """Up to these committed ends. Afterwards the tails together have at most so many bytes."""
    behind = [shard for shard in shards if shard.read_to < ends[shard.shard]]
    begun = sum(shard.read_to for shard in behind)
    total = sum(ends[shard.shard] for shard in behind) - begun
    # A file is read a few shards at a time, so that those are sealed while the next are read, and their memory is used
    # again. A broker is slow to start a read, and sends all at once.
    width = threads.WIDTH if graph.log.embedded else len(shards)

    def large_tails(bar: Bar) -> Iterator[ShardCopy]:
        at_hand = list(shards)
        for first in range(0, len(behind), width):
            group = behind[first : first + width]
            _read(graph, group, ends, at_hand, lambda: bar.show(sum(shard.read_to for shard in behind) - begun))
            large = [shard for shard in group if shard.tail_bytes > resting_bytes]
            at_hand = [shard for shard in at_hand if shard not in large]
            yield from large

    with (
        closing(Bar(f"Copying the history of {graph.name}", total)) as bar,
        closing(threads.alongside(lambda shard: (shard, shard.build()), large_tails(bar))) as results,
    ):
        for shard, built in results:
            shard.seal(built)
    _shrink(shards, resting_bytes)


def _read(
    graph: StoredGraph,
    group: Sequence[ShardCopy],
    ends: Sequence[int],
    at_hand: Sequence[ShardCopy],
    progress: Callable[[], None],
) -> None:
    """The shards `at_hand` are those that no other thread is working on."""
    by_number = {shard.shard: shard for shard in group}
    for shard in group:
        shard.rewind()
    ranges = {(graph.topics.events, shard.shard): (shard.read_to, ends[shard.shard]) for shard in group}
    for records in scan(graph.log, ranges):
        for record in records:
            shard = by_number[record.partition()]
            shard.add(record)
            if shard.tail_bytes > SEGMENT_BYTES:
                _seal_largest(at_hand)
        _shrink(at_hand, COPYING_BYTES)
        progress()
    for shard in group:
        shard.reached(ends[shard.shard])


def _shrink(shards: Sequence[ShardCopy], limit: int) -> None:
    while sum(shard.tail_bytes for shard in shards) > limit:
        _seal_largest(shards)


def _seal_largest(shards: Sequence[ShardCopy]) -> None:
    """Seal the largest tail and, on the other cores, those that come close."""
    largest = sorted(shards, key=lambda shard: -shard.tail_bytes)[: threads.WIDTH]
    close = [shard for shard in largest if 2 * shard.tail_bytes > largest[0].tail_bytes]
    for shard, built in zip(close, threads.each(ShardCopy.build, close), strict=True):
        shard.seal(built)
