"""The new graph's shards, driven by hand: they run the rows that they are given, or take over recorded steps.

What a step sends is handed back, not posted, since the replay decides when each message arrives.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from chronograph.engine.batch import seal
from chronograph.engine.clock import Clock
from chronograph.engine.engine import BATCH_BYTES
from chronograph.engine.shard import Shard
from chronograph.engine.stepper import Stepper
from chronograph.engine.store import Store
from chronograph.engine.vertex import LiveVertex
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.limits import MIB
from chronograph.model.times import Duration
from chronograph.replaying.steps import Delivery, Step
from chronograph.wire import patches
from chronograph.wire.control import Settings
from chronograph.wire.formats import Formats
from chronograph.wire.letters import DeadLetter
from chronograph.wire.messages import Row
from chronograph.wire.records import partition_of
from chronograph.wire.stamps import epoch_of
from chronograph.wire.steps import NO_COPY, REMOVED, SMALL_STATE_BYTES

_COMMIT_BYTES = 8 * MIB
_STEP_BYTES = 128


class _Vertex(LiveVertex):
    """A timer's delay counts from when its step read the clock, so the same delay keeps its recorded due time."""

    __slots__ = ("_recorded",)

    _recorded: Mapping[str, Step]
    """By vertex, the steps that this turn runs again."""

    def timer(self, name: str, msg: Any, after: Duration | None = None, at: datetime | None = None) -> None:
        super().timer(name, msg, after, at)
        step, event = self._recorded.get(self._row[0]), self._more().timers[name]
        for recorded in step.change.timers if step and step.change and event.after is not None else ():
            if (recorded.name, recorded.after) == (name, event.after):
                event.due = recorded.due


class _Stepper(Stepper):
    def _gets_second_chance(self, error: BaseException, row: Row) -> bool:
        if isinstance(error, KeyboardInterrupt):  # These steps run on the caller's thread, and Ctrl-C is no failure.
            raise error
        return super()._gets_second_chance(error, row)


class _Shard(Shard):
    caught: defaultdict[str | None, list[Row]]
    """By sender."""

    def post(self, boxes: Mapping[int, list[Row]], stamp: int) -> None:
        for rows in boxes.values():
            for row in rows:
                self.caught[row[3]].append(row)


class Rig:
    def __init__(self, graph: StoredGraph, code: Definition, stores: Sequence[Store], has_code: bool) -> None:
        self.wall = self._clock = 0
        """The replay's time, and the clock of its latest step, in nanoseconds."""
        self.code = code
        self.settings = stores[0].settings
        self._graph = graph
        self._shapes = stores[0].ledger.shapes | code.shapes
        """Those that a step which runs leaves its vertex in."""
        clock = Clock(lambda: self.wall, time.monotonic)
        self.stepper = _Stepper(code, clock, lambda record: None, has_code)
        self._vertex = self.stepper.vertex = _Vertex(code, clock.wall)
        self.shards: list[_Shard] = []
        for store in stores:
            shapes = store.ledger.shapes
            self.shards.append(shard := _Shard(store, graph.uuid, self.stepper, clock, Formats(), {}))
            store.ledger.shapes = shapes  # No state is migrated until its vertex runs.
            shard.calls.take_fresh()
            shard.draft.settings.append((0, store.settings))
        self._carrying: tuple[_Shard, int, int] | None = None
        """A turn of recorded steps: its shard, its stamp, and the draft's steps before it."""
        self._unapplied: defaultdict[str, list[bytes]] = defaultdict(list)
        self._size = 0

    def shard_of(self, address: str) -> _Shard:
        return self.shards[partition_of(address.encode(), len(self.shards))]

    def version_of(self, address: str) -> int:
        cell = self.shard_of(address).store.cells.get(address)
        return cell.version if cell else 0

    def configure(self, settings: Settings) -> None:
        if settings != self.settings:
            self.end_turn()
            self.settings = settings
            for shard in self.shards:
                shard.store.configure(settings)
                shard.draft.settings.append((shard.ledger.steps, settings))

    def carry(self, step: Step, row: Row, shapes: dict[str, int]) -> None:
        """Log a step as it was recorded, and apply it as a restore would."""
        address, change, state = row[0], step.change, step.state
        shard = self.shard_of(address)
        if self._carrying is None or self._carrying[0] is not shard:
            self._begin_turn(shard, shapes)
            self._carrying = shard, step.stamp, shard.draft.steps
        store, draft = shard.store, shard.draft
        cell = store.cells.get(address) or store.add_cell(address)
        cell.version = step.version
        if step.edges is not None:
            if state != NO_COPY or cell.state is not None:
                store.apply_edges(cell, step.edges)
            draft.edges += step.edges
            draft.edge_steps += [draft.steps] * len(step.edges)
        if change is not None:
            if cell.behavior.io:
                shard.calls.note(address, change, state == REMOVED)
                shard.calls.take_fresh()
            if change.op == "link" and row[3] is None:
                store.last_link = step.source, row[4]
            if change.notes:
                shard.ledger.notified = max(shard.ledger.notified, epoch_of(step.stamp))
            store.apply_change(address, cell, step.version, change)
            change.step = draft.steps
            draft.changes.append(change)
            self._size += len(change.patch) + sum(len(event.value) for event in change.tables)
        if state != NO_COPY:
            store.set_state(address, cell, state)
            if self._unapplied:
                self._unapplied.pop(address, None)
        elif change is not None and change.patch:
            self._unapplied[address].append(bytes(change.patch))
        if store.definition.shapes and (change is None or change.error is None):
            store.note_shape(address, cell, shapes.get(cell.behavior.name, 0))
        draft.rows.append(row)
        draft.sources.append(step.source)
        draft.versions.append(step.version)
        draft.states.append(state)
        self._size += len(row[1]) + len(state) + _STEP_BYTES

    def awaken(self, address: str) -> None:
        """Call it before a vertex first runs. Until then, the patches to a large state are only kept."""
        if pending := self._unapplied.pop(address, None):
            store = self.shard_of(address).store
            cell = store.cells[address]
            store.set_state(address, cell, patches.fold(cell.state or b"{}", pending))

    def run(
        self, shard: _Shard, turn: Sequence[Delivery], recorded: Mapping[str, Step]
    ) -> tuple[int, Mapping[str | None, list[Row]], dict[str | None, DeadLetter]]:
        """Run rows of one stamp, each for another vertex. Returns the count of steps, what each sent, and letters."""
        self._begin_turn(shard, self._shapes)
        rows, sources, v = [each.row for each in turn], [each.source for each in turn], self._vertex
        shard.caught, v._recorded, before = defaultdict(list), recorded, shard.ledger.steps
        while rows:
            v._deadline, v._room = float("inf"), BATCH_BYTES
            handled = shard.turn(rows, turn[0].stamp, sources)
            self._size += BATCH_BYTES - v._room
            for row in rows[:handled]:
                cell = shard.store.cells.get(row[0])
                self._size += len(row[1]) + min(len((cell and cell.state) or b""), SMALL_STATE_BYTES) + _STEP_BYTES
            del rows[:handled], sources[:handled]
        self._clock = shard.ledger.clock
        draft = shard.draft
        letters, draft.letters, draft.emitted, draft.replies = draft.letters, [], [], []
        return shard.ledger.steps - before, shard.caught, {letter.vertex: letter for letter in letters}

    def _begin_turn(self, shard: _Shard, shapes: dict[str, int]) -> None:
        self.end_turn()
        # A block has one shape for each kind.
        if self._size > _COMMIT_BYTES or (shapes != shard.ledger.shapes and shard.draft.steps):
            self.commit()
        shard.ledger.shapes, shard.ledger.clock = shapes, max(shard.ledger.clock, self._clock)

    def end_turn(self) -> None:
        if self._carrying is not None:
            (shard, stamp, before), self._carrying = self._carrying, None
            shard.count_steps(shard.draft.steps - before, shard.next_clock(), stamp)
            shard.draft.pack(unless_under=128)
            self._clock = shard.ledger.clock

    def post(self, deliveries: Iterable[Delivery]) -> set[int]:
        """Leave messages in flight, each from where its sender lives, and return their stamps."""
        self.end_turn()
        stamps = set()
        clock = max(shard.ledger.clock for shard in self.shards)
        for shard in self.shards:
            shard.ledger.clock = clock
        for row, source, stamp in deliveries:
            sender = self.shard_of(row[3]) if row[3] and "/" in row[3] else self.shards[source % len(self.shards)]
            Shard.post(sender, {self.shard_of(row[0]).index: [row]}, stamp)
            stamps.add(stamp)
            self._size += len(row[1]) + _STEP_BYTES
            if self._size > _COMMIT_BYTES:
                self.commit()
        return stamps

    def commit(self) -> None:
        self.end_turn()
        for shard in self.shards:
            shard.draft.moved, shard.calls.cancelled = True, []
        self._graph.log.write(seal(dict(enumerate(self.shards)), self._graph.topics).records)
        self._size = 0
