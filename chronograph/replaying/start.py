"""The original's stores at a snapshot, made into those of a new graph, and that graph's counters as it goes live."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from chronograph.bases.stores import PastStore
from chronograph.engine import image
from chronograph.engine.store import Store
from chronograph.history.cache import Cache
from chronograph.history.cut import Position, last_clock, padded
from chronograph.replaying import tape
from chronograph.replaying.rig import Rig
from chronograph.replaying.tape import Track
from chronograph.wire.control import Agenda, Settings
from chronograph.wire.messages import read_input_name
from chronograph.wire.records import partition_of
from chronograph.wire.stamps import epoch_of, round_of, start_of
from chronograph.wire.steps import BlockStream, Ledger

T = TypeVar("T")


def is_whole(cache: Cache, position: Position) -> bool:
    """Whether a snapshot ends with whole batches, as those of the present do."""
    marks = cache.marks(position)
    steps, clock = padded(position.steps, len(marks)), max(mark.clock for mark in marks)
    return all(mark.steps == count for mark, count in zip(marks, steps, strict=False)) and position.at <= clock // 1000


def as_written(cache: Cache, position: Position) -> Position:
    """A past moment without the blocks that were written after it. It has them where they hold no step.

    They may set a parameter, close an epoch or pass a command on.
    """
    offsets = []
    for shard, (mark, end) in enumerate(zip(tape.holding(cache, position, position), position.offsets, strict=False)):
        stream, offset = BlockStream(mark.blocks, mark.offset, unpack=False), mark.offset
        for block, written in tape.blocks(cache.graph, shard, stream, end):
            if written - 999 <= position.at or block.arrived or block.departed:
                offset = stream.offset
        offsets.append(offset)
    return replace(position, offsets=tuple(offsets))


def agreed(settings: Sequence[Settings]) -> Settings:
    """One for all shards, though an operation may have been on its way through them."""
    params: dict[str, tuple[int, str]] = {}
    for each in settings:
        params |= {name: value for name, value in each.params.items() if value[0] > params.get(name, (-1,))[0]}
    return replace(settings[0], params=params)


def renew(stores: list[PastStore], partitions: int, settings: Settings, at: int) -> list[PastStore]:
    """Place the vertices as a new graph would, and leave nothing that counts the original's records."""
    for store in stores:
        leaving: defaultdict[int, list[str]] = defaultdict(list)
        if store.settings.moved or len(stores) > partitions:
            for address in store.cells:
                leaving[partition_of(address.encode(), partitions)].append(address)
            leaving.pop(store.shard, None)
        for shard, addresses in leaving.items():
            for page in filter(None, image.pages_of(store, addresses)):
                image.load(stores[shard], page)
            stores[shard].removed |= store.removed.intersection(addresses)
        store.forget([address for addresses in leaving.values() for address in addresses])
    shapes = {kind: shape for store in stores for kind, shape in store.ledger.shapes.items()}
    notified = max([*(store.ledger.notified for store in stores), *map(epoch_of, _notes_due(stores))])
    for store in stores:
        clock = min(store.ledger.clock, last_clock(at))
        store.ledger = Ledger([0] * partitions, [0] * partitions, clock=clock, notified=notified, shapes=shapes)
        store.progress, store.agenda, store.loads = None, Agenda(), {}
        store.configure(settings)
    return stores[:partitions]


def go_live(rig: Rig, tracks: Sequence[Track], in_flight: Collection[int], ingress: Mapping[str, int]) -> int:
    """Write the last blocks. `in_flight` has the stamps of the messages that were posted.

    Returns the last closed epoch. Epochs go on from the original's, since states and notifications name them.
    """
    shards, ledgers = rig.shards, [track.ledger for track in tracks if track.ledger.blocks] or [tracks[0].ledger]
    notes = _notes_due(shard.store for shard in shards)
    working = {*in_flight, *(stamp for shard in shards for stamp in shard.calls.stamps)}
    stepped = max(ledger.stepped for ledger in (*ledgers, *(shard.ledger for shard in shards)))
    closed = max(
        min(max(ledger.closed, ledger.closing) for ledger in ledgers),
        stepped - 1,
        *(epoch_of(stamp) - 1 for stamp in notes),
        *(epoch_of(stamp) - (not round_of(stamp)) for stamp in working),
    )
    frontier = min([start_of(closed + 1), *working, *notes])
    ordered = any(ledger.ordered for ledger in ledgers)
    for shard, track in zip(shards, tracks, strict=False):
        ledger = shard.ledger
        ledger.closed = ledger.closing = closed
        ledger.frontier, ledger.stepped = frontier, stepped
        ledger.ordered |= ordered and not shard.store.definition.behaviors
        ledger.ingress = _share(ingress.items(), shard.index, len(shards))
        incarnations = (each for ledger in ledgers for each in ledger.incarnations.items() if each[0] in ingress)
        ledger.incarnations = _share(incarnations, shard.index, len(shards))
        shard.draft.loads = track.loads
    if stepped <= closed and frontier == start_of(closed + 1):
        shards[0].ledger.ended = closed, [shard.ledger.steps for shard in shards]
    rig.commit()
    return closed


def _notes_due(stores: Iterable[Store]) -> set[int]:
    return {note.due for store in stores for own in store.notes.by_vertex.values() for note in own.values()}


def _share(entries: Iterable[tuple[str, T]], shard: int, partitions: int) -> dict[str, T]:
    return {name: value for name, value in entries if read_input_name(name)[1] % partitions == shard}
