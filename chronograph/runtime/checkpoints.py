"""Checkpoints: a store's pages, written outside any transaction while steps go on, and then a manifest.

They only save time. One that is incomplete or does not match its manifest is ignored, and the log is read instead.
"""

import logging
import uuid
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator

import msgspec

from chronograph.engine import image
from chronograph.engine.roster import Roster
from chronograph.engine.store import Store
from chronograph.log.horizon import Horizon
from chronograph.log.reading import last, scan
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import LogDamaged
from chronograph.model.limits import MIB
from chronograph.runtime.replica import Replica
from chronograph.wire import parts
from chronograph.wire.avro import FORMAT
from chronograph.wire.records import Outgoing

LOGGED_MIN = 32 * MIB
"""A shorter log is read in a fraction of a second, so it needs no checkpoint."""

MANIFEST = b"manifest"
_TRIM_PAGES = 8
_logger = logging.getLogger("chronograph")


class Manifest(msgspec.Struct):
    format: int
    graph: str
    id: str
    events: int
    """The offset in `events` from which to fold."""
    start: int = -1
    end: int = 0
    size: int = 0
    checksum: int = 0
    until: int = 0
    steps: int = 0
    clock: int = 0
    """The shard's offset in `events`, steps and clock once it was written. Its pages hold nothing later."""


def seal(manifest: Manifest) -> bytes:
    data = msgspec.json.encode(manifest)
    return b"%08x%b" % (zlib.crc32(data), data)


def is_due(replica: Replica) -> bool:
    return replica.logged > max(LOGGED_MIN, 2 * replica.checkpoint_bytes)


def follows(manifest: Manifest, horizon: Horizon | None, shard: int) -> bool:
    """Whether the log still has the blocks that come after a checkpoint."""
    return horizon is None or manifest.events >= horizon.offset(shard)


def write(graph: StoredGraph, replica: Replica, roster: Roster, await_commit: Callable[[], None]) -> Iterator[None]:
    """Write a checkpoint, a page at each `next`. Batches may run in between."""
    topic, shard = place = graph.topics.checkpoints, replica.store.shard
    await_commit()
    manifest = Manifest(FORMAT, graph.uuid, uuid.uuid4().hex, replica.offset)
    replica.logged = 0
    for page in image.pages(replica.store, roster):
        if page is not None:
            offsets = graph.log.write(parts.split(topic, shard, page, manifest.id.encode()))
            if manifest.start < 0:
                manifest.start = offsets[0]
            manifest.end = offsets[-1] + 1
            manifest.size += len(page)
            manifest.checksum = zlib.crc32(page, manifest.checksum)
        yield
    await_commit()  # The pages may hold steps of the latest batch.
    ledger = replica.store.ledger
    manifest.until, manifest.steps, manifest.clock = replica.offset, ledger.steps, ledger.clock
    graph.log.write([Outgoing(topic, shard, seal(manifest), MANIFEST)])
    replica.checkpoint_bytes = manifest.size
    # The embedded log deletes on the spot, which takes long for a large checkpoint. A broker does so at its leisure.
    oldest = graph.log.bounds([place])[place].start if graph.log.embedded else manifest.start
    for offset in range(oldest + _TRIM_PAGES, manifest.start, _TRIM_PAGES):
        graph.log.trim(place, offset)
        yield
    graph.log.trim(place, manifest.start)


def latest(graph: StoredGraph, shards: Iterable[int]) -> dict[int, Manifest]:
    places = [(graph.topics.checkpoints, shard) for shard in shards]
    try:
        records = last(graph.log, places, lambda record: record.key() == MANIFEST)
    except LogDamaged as error:
        _logger.warning("Ignoring the checkpoints: %s", error)
        return {}
    manifests = {}
    for (_, shard), record in records.items():
        value = record.value() or b""
        if value[:8] == b"%08x" % zlib.crc32(value[8:]):
            fields = msgspec.json.decode(value[8:])
            if (fields["format"], fields["graph"]) == (FORMAT, graph.uuid):
                manifests[shard] = msgspec.convert(fields, Manifest)
        if shard not in manifests:
            _logger.warning("Ignoring the checkpoint of shard %d, whose manifest is damaged or another's", shard)
    return manifests


def load(graph: StoredGraph, store: Store, manifest: Manifest) -> Generator[None, None, Replica | None]:
    """Fill an empty store, a slice at each `next`. Returns None, and the store is spoilt, if it does not check out."""
    joiner, checksum, key = parts.Joiner(), 0, manifest.id.encode()
    try:
        for records in scan(graph.log, {(graph.topics.checkpoints, store.shard): (manifest.start, manifest.end)}):
            for record in records:
                if record.key() == key and (page := joiner.add(record)) is not None:
                    checksum = zlib.crc32(page, checksum)
                    image.load(store, page)
            yield
        if checksum != manifest.checksum:
            raise LogDamaged("its checksum does not match")
    except (LogDamaged, msgspec.DecodeError, UnicodeDecodeError, KeyError) as error:
        _logger.warning("Ignoring the checkpoint of shard %d, and reading its whole log: %s", store.shard, error)
        return None
    return Replica(store, manifest.events, checkpoint_bytes=manifest.size)
