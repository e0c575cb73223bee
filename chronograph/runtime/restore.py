"""Brings shards up to the end of the log: from memory, a checkpoint or the base where there is one, then by folding."""

import logging
import time
from collections.abc import Collection, Generator, Iterator
from functools import partial
from itertools import product

import msgspec

from chronograph.engine import image
from chronograph.engine.store import Store
from chronograph.log import horizon
from chronograph.log.gaps import out_of_range
from chronograph.log.horizon import PAGE, Horizon
from chronograph.log.protocol import Bounds
from chronograph.log.reading import scan
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import LogDamaged
from chronograph.runtime import checkpoints
from chronograph.runtime.replica import Replica
from chronograph.wire.steps import BlockStream

_REPORT_SECONDS = 5.0
_logger = logging.getLogger("chronograph")


def restore(
    graph: StoredGraph, definition: Definition, shards: Collection[int], replicas: dict[int, Replica]
) -> Iterator[None]:
    """Fill `replicas`, a slice at each `next`. The shards' earlier owners MUST be fenced by now.

    Whatever is in `replicas` is consistent at each pause, so a restore that is cut short is not wasted.
    """

    def attempt(start: Horizon | None) -> Iterator[None]:
        yield from _load(graph, definition, shards, replicas, start)
        yield from _fold(graph, shards, replicas)

    return horizon.streaming(graph, attempt)


def _load(
    graph: StoredGraph,
    definition: Definition,
    shards: Collection[int],
    replicas: dict[int, Replica],
    start: Horizon | None,
) -> Iterator[None]:
    for shard in [shard for shard, replica in replicas.items() if start and replica.offset < start.offset(shard)]:
        del replicas[shard]
    missing = sorted(set(shards) - replicas.keys())
    manifests = checkpoints.latest(graph, missing)
    for shard in missing:
        replica, empty = None, partial(Store, definition, shard, graph.first_partitions)
        if shard in manifests and checkpoints.follows(manifests[shard], start, shard):
            replica = yield from checkpoints.load(graph, empty(), manifests[shard])
        replicas[shard] = replica or (yield from load_base(graph, empty(), start))


def load_base(graph: StoredGraph, store: Store, start: Horizon | None) -> Generator[None, None, Replica]:
    """Fill an empty store with what its shard had at the horizon, a page at each `next`."""
    replica = Replica(store)
    if start is not None and store.shard < len(start.bases):
        replica.offset = start.offset(store.shard)
        for sort, value, _ in horizon.read_base(graph, start, store.shard):
            if sort == PAGE:
                try:
                    image.load(store, value)
                except (msgspec.DecodeError, UnicodeDecodeError, KeyError) as error:
                    raise horizon.damaged(graph, store.shard) from error
                replica.checkpoint_bytes += len(value)
            yield
    return replica


def _fold(graph: StoredGraph, shards: Collection[int], replicas: dict[int, Replica]) -> Iterator[None]:
    topic = graph.topics.events
    # These ends count open transactions too, since committed blocks may lie behind one.
    ends = {shard: bounds.end for (_, shard), bounds in graph.log.bounds((topic, shard) for shard in shards).items()}
    for shard in shards:
        if replicas[shard].offset > ends[shard]:
            raise out_of_range((topic, shard), replicas[shard].offset, Bounds(0, ends[shard]))
    streams = {
        shard: BlockStream(replicas[shard].store.ledger.blocks, replicas[shard].offset, unpack=False)
        for shard in shards
    }
    ranges = {(topic, shard): (replicas[shard].offset, ends[shard]) for shard in shards}
    report_at = time.monotonic() + _REPORT_SECONDS
    for records in scan(graph.log, ranges, patience=float("inf")):
        for record in records:
            replica, stream = replicas[record.partition()], streams[record.partition()]
            replica.logged += len(record.value() or b"")
            if (block := stream.add(record)) is not None:
                replica.store.fold(block)
                replica.offset = stream.offset
                yield
        if time.monotonic() > report_at:
            report_at += _REPORT_SECONDS
            left = sum(ends[shard] - replicas[shard].offset for shard in shards)
            _logger.info("Restoring %r: %s offsets of its log are left", graph.name, f"{left:,}")
        yield
    for shard in shards:
        replicas[shard].store.end_fold()
        replicas[shard].store.ledger.widen(graph.partitions)
    for source, target in product(shards, repeat=2):
        if replicas[target].store.ledger.handled[source] > replicas[source].store.ledger.sent[target]:
            raise LogDamaged(
                f"{topic} partition {source} ends at block {replicas[source].store.ledger.blocks}, before messages "
                f"that shard {target} has handled; restore the topic from a backup"
            )
