"""Brings shards up to the end of the log: from memory or a checkpoint where there is one, then by folding."""

import logging
import time
from collections.abc import Collection, Iterator
from itertools import product

from chronograph.engine.store import Store
from chronograph.log.gaps import out_of_range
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
    topic = graph.topics.events
    missing = sorted(set(shards) - replicas.keys())
    manifests = checkpoints.latest(graph, missing)
    for shard in missing:
        replica = None
        if shard in manifests:
            replica = yield from checkpoints.load(
                graph, Store(definition, shard, graph.first_partitions), manifests[shard]
            )
        replicas[shard] = replica or Replica(Store(definition, shard, graph.first_partitions))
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
