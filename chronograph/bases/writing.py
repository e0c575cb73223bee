"""Writes stores as a base."""

import time
import uuid
import zlib
from collections.abc import Iterable, Iterator

import msgspec

from chronograph.bases.stores import PastStore
from chronograph.engine import image
from chronograph.engine.roster import Roster
from chronograph.engine.store import Store
from chronograph.log import horizon
from chronograph.log.horizon import LEDGER, PAGE, REMOVALS, Base, Horizon, record_key
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import MIB
from chronograph.model.portions import portions
from chronograph.wire import parts
from chronograph.wire.records import Outgoing

_WRITE_BYTES = 8 * MIB
_REMOVALS_AT_ONCE = 16_384


def write_base(graph: StoredGraph, stores: Iterable[Store]) -> Horizon:
    """Start a graph that has never run from these stores, one for each shard. Until it returns, nothing counts."""
    used = any(bounds.end for bounds in graph.log.bounds(graph.places(graph.topics.events)).values())
    if used or horizon.current(graph) or not horizon.publish(graph, written := draft(graph, stores, 1)):
        raise InvalidValue(f"{graph.name!r} at {graph.log.address} has a history already; choose another name")
    return written


def draft(graph: StoredGraph, stores: Iterable[Store], number: int, offsets: tuple[int, ...] = ()) -> Horizon:
    """Write the stores, and return the horizon that would make them count. `offsets` are theirs in `events`."""
    id, bases, clock = uuid.uuid4().hex, list[Base](), 0
    for store in stores:
        if store.shard != len(bases):
            raise InvalidValue(f"a base takes the shards in order, but shard {store.shard} came as {len(bases)}")
        if store.settings.moved or store.settings.partitions != graph.first_partitions:
            graph.scatter()
        bases.append(_write(graph, store, id, offsets[store.shard] if offsets else 0))
        clock = max(clock, store.ledger.clock)
        del store  # Or it would stay in memory while the next is built.
    return Horizon(number, id, (clock or time.time_ns()) // 1000, tuple(bases))


def _write(graph: StoredGraph, store: Store, id: str, events: int) -> Base:
    offsets: list[int] = []
    checksum = 0
    for portion in portions(_values(store), lambda each: len(each[1]), _WRITE_BYTES):
        records: list[Outgoing] = []
        for sort, value in portion:
            records += parts.split(graph.topics.bases, store.shard, value, record_key(id, sort))
            checksum = zlib.crc32(value, checksum)
        offsets += graph.log.write(records)
    return Base(offsets[0], offsets[-1] + 1, checksum, store.ledger.steps, events)


def _values(store: Store) -> Iterator[tuple[bytes, bytes]]:
    yield LEDGER, msgspec.json.encode(store.ledger)
    removed = [address for address, cell in store.cells.items() if cell.state is None]
    if isinstance(store, PastStore):
        removed = [address for address in removed if address in store.removed]
    for start in range(0, len(removed), _REMOVALS_AT_ONCE):
        yield REMOVALS, msgspec.json.encode(removed[start : start + _REMOVALS_AT_ONCE])
    yield from ((PAGE, page) for page in image.pages(store, Roster(store.cells)) if page is not None)
