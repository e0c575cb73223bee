"""The shards' stores as they were at a snapshot, folded from the log."""

import copy
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from chronograph.bases.blocks import read_blocks, removed_in, up_to
from chronograph.bases.cutting import Observer
from chronograph.engine.store import Store
from chronograph.history.cut import Position, padded, require_kept
from chronograph.history.progress import Bar
from chronograph.log import horizon
from chronograph.log.horizon import PAGE, REMOVALS, Horizon
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import LogDamaged
from chronograph.runtime import checkpoints
from chronograph.runtime.checkpoints import Manifest
from chronograph.runtime.replica import Replica
from chronograph.runtime.restore import load_base
from chronograph.runtime.runner import SHAPES
from chronograph.wire.stamps import NEVER
from chronograph.wire.steps import BlockStream, Ledger, StepBlock

T = TypeVar("T")


class PastStore(Store):
    removed: set[str]
    """Of its vertices that are not alive, these were removed. The others never lived, and edges to them count."""


def stores_at(graph: StoredGraph, definition: Definition, position: Position) -> Iterator[PastStore]:
    """Each shard's store after exactly its steps in a snapshot, one at a time. The definition need have no code.

    Every vertex is in one store, even if it was just being handed over. The ledger's `steps`, `clock` and `shapes` are
    exact. The rest of it, and `progress`, `agenda` and `loads`, are those of the last whole block.
    """
    done = 0

    def attempt(start: Horizon | None) -> Iterator[PastStore]:
        nonlocal done
        require_kept(graph.name, start, position)
        with showing(f"Rebuilding {graph.name}", start, position.steps) as observe:
            for store in Recall(graph, definition, start, position, observe).stores(first=done):
                yield store
                done += 1
                del store  # Or it would stay in memory while the next is built.

    return horizon.streaming(graph, attempt)


@contextmanager
def showing(label: str, start: Horizon | None, steps: Sequence[int]) -> Iterator[Observer]:
    """A progress bar for reading the shards, one after another, from the horizon up to so many steps."""
    begun = padded(start.steps if start else (), len(steps))
    before = list(accumulate((count - first for count, first in zip(steps, begun, strict=False)), initial=0))
    with closing(Bar(label, before[-1])) as bar:
        yield lambda shard, block: bar.show(before[shard] + block.ledger.steps - begun[shard])


class Recall:
    def __init__(
        self, graph: StoredGraph, definition: Definition, start: Horizon | None, position: Position, observe: Observer
    ) -> None:
        self._graph, self._start, self._observe = graph, start, observe
        # Only a definition that knows of a migration keeps track of the vertices that lack it.
        self._definition = copy.copy(definition)
        self._definition.shapes = graph.entries().get(SHAPES, {}) | definition.shapes
        self._shards = range(max(len(position.steps), len(start.bases) if start else 0))
        self._steps, self._offsets = (padded(each, len(self._shards)) for each in (position.steps, position.offsets))
        self._ledgers = horizon.ledgers(graph, start) if start else {}

    def stores(self, first: int) -> Iterator[PastStore]:
        removed, clock = self._survey() if self._graph.scattered else (None, NEVER)
        manifests = checkpoints.latest(self._graph, self._shards)
        return (self._store(shard, manifests.get(shard), removed, clock) for shard in self._shards[first:])

    def whole_stores(self) -> Iterator[PastStore]:
        """At a cut from `cutting`, just as they were. It takes no checkpoint, so every block is observed."""
        removed = self._survey()[0] if self._graph.scattered else None
        return (self._store(shard, None, removed, NEVER) for shard in self._shards)

    def _store(self, shard: int, manifest: Manifest | None, removed: set[str] | None, clock: int) -> PastStore:
        store = self._empty(shard)
        replica = self._from_checkpoint(store, manifest, clock)
        if replica is None:
            store = self._empty(shard)
            replica = _finish(load_base(self._graph, store, self._start))
        if removed is None:
            removed = set()
            if any(cell.state is None for cell in store.cells.values()):
                removed = self._removed(shard, self._blocks(shard, replica.offset))
        stream = BlockStream(store.ledger.blocks, replica.offset, unpack=False)
        blocks = read_blocks(self._graph, shard, stream, self._offsets[shard])
        for block in up_to(blocks, store.ledger, self._steps[shard]):
            store.fold(block if block.ledger.clock < clock else _without_handover(block, store))
            removed.update(removed_in(block))
            self._observe(shard, block)
        store.end_fold()
        if store.ledger.steps != self._steps[shard]:
            raise LogDamaged(
                f"{self._graph.topics.events} partition {shard} ends before this snapshot does; "
                "restore the topic from a backup that has it"
            )
        store.removed = removed
        return store

    def _empty(self, shard: int) -> PastStore:
        return PastStore(self._definition, shard, self._graph.first_partitions)

    def _from_checkpoint(self, store: Store, manifest: Manifest | None, clock: int) -> Replica | None:
        """Steps go on while one is written, so all of that time must lie before the snapshot."""
        if manifest is None or not checkpoints.follows(manifest, self._start, store.shard):
            return None
        if manifest.until > self._offsets[store.shard] or manifest.steps > self._steps[store.shard]:
            return None
        return _finish(checkpoints.load(self._graph, store, manifest)) if manifest.clock < clock else None

    def _blocks(self, shard: int, end: int) -> Iterator[StepBlock]:
        ledger = self._ledgers.get(shard) or Ledger([], [])
        stream = BlockStream(ledger.blocks, self._start.offset(shard) if self._start else 0, unpack=False)
        return up_to(read_blocks(self._graph, shard, stream, end), ledger, self._steps[shard])

    def _removed(self, shard: int, blocks: Iterator[StepBlock]) -> set[str]:
        """The vertices that were ever removed, as far as it matters. A store does not remember that."""
        removed = {address for block in blocks for address in removed_in(block)}
        if self._start is not None and shard in self._ledgers:
            for sort, value, _ in horizon.read_base(self._graph, self._start, shard):
                if sort == PAGE:
                    break
                removed.update(msgspec.json.decode(value) if sort == REMOVALS else ())
        return removed

    def _survey(self) -> tuple[set[str], int]:
        """What no shard can tell alone once vertices move: which were removed, and the clock of the last step.

        No shard steps during a hand-over, and all then have one clock. So the snapshot is past a hand-over, on every
        shard, just if it has a step with a later clock.
        """
        removed: set[str] = set()
        clock = 0

        def noting(blocks: Iterator[StepBlock]) -> Iterator[StepBlock]:
            nonlocal clock
            for block in blocks:
                clock = max([clock, *(turn.clock + turn.count - 1 for turn in block.turns[-1:])])
                yield block

        for shard in self._shards:
            removed |= self._removed(shard, noting(self._blocks(shard, self._offsets[shard])))
        return removed, clock


def _without_handover(block: StepBlock, store: Store) -> StepBlock:
    placement = {"partitions": store.settings.partitions, "moved": store.settings.moved}
    settings = [(steps, replace(each, **placement)) for steps, each in block.settings]
    return replace(block, settings=settings, arrived=[], departed=[])


def _finish(slices: Generator[None, None, T]) -> T:
    while True:
        try:
            next(slices)
        except StopIteration as end:
            result: T = end.value
            return result
