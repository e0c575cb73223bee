"""One shard at work: where its rows come from, and the numbering of what it sends."""

from collections.abc import Callable, Mapping
from typing import Protocol

from chronograph.engine.before import Before
from chronograph.engine.calls import Calls
from chronograph.engine.clock import Clock
from chronograph.engine.commanding import CommandQueue
from chronograph.engine.draft import Draft
from chronograph.engine.inbox import Inbox
from chronograph.engine.ingress import Ingress
from chronograph.engine.migrating import Migrations
from chronograph.engine.results import Results
from chronograph.engine.roster import Roster
from chronograph.engine.rounds import Rounds
from chronograph.engine.stepper import Stepper
from chronograph.engine.store import Store
from chronograph.engine.timers import as_row
from chronograph.model.definition import Definition
from chronograph.wire.formats import Formats
from chronograph.wire.messages import CONTROL, Parcel, Row
from chronograph.wire.stamps import epoch_of
from chronograph.wire.steps import Turn

TURN_ROWS = 512

Screen = Callable[[int, list[Row]], list[Row]]
"""Sees a shard's rows just before they run, and returns the start of them that may."""


class Entrance(Protocol):
    """A way in for work that does not come from another vertex."""

    @property
    def ready(self) -> bool: ...

    def run(self) -> int:
        """Take one turn, and return about how many rows it dealt with: 0 only if it had none."""


class Shard:
    def __init__(
        self,
        store: Store,
        uuid: str,
        stepper: Stepper,
        clock: Clock,
        formats: Formats,
        neighbors: Mapping[int, "Shard"],
    ) -> None:
        self.index = store.shard
        self.store = store
        self.ledger = store.ledger
        self.stepper = stepper
        self.clock = clock
        self.formats = formats
        self.inbox = Inbox(store.ledger)
        self.calls = Calls(store)
        self.draft = Draft()
        self.roster = Roster(store.cells)
        self.rounds = Rounds(self)
        self.screen: Screen | None = None
        self.neighbors = neighbors
        self.migrations = Migrations(self)
        self.commands = CommandQueue(self, uuid)
        self.ingress = Ingress(self)
        self.results = Results(self)
        self.brought = Results(self)
        """By sources."""
        self.notifications = _Notifications(self)
        self.before = Before(store) if store.definition.ordered else None
        self.entrances = self._entrances(store.definition)

    def _entrances(self, definition: Definition) -> list[Entrance]:
        rounds = self.rounds
        new: list[Entrance] = [_DueTimers(self), _Gated(self.commands, lambda: rounds.taking_commands)]
        new += [self.ingress] if definition.ingresses else []
        new += [self.brought] if definition.sources else []
        if definition.ordered:
            new = [_Gated(entrance, lambda: rounds.admitting) for entrance in new]
        return [*new, self.results] if any(behavior.io for behavior in definition.behaviors.values()) else new

    def now(self) -> int:
        """The wall clock, in microseconds."""
        return self.clock.wall() // 1000

    @property
    def busy(self) -> bool:
        """Whether it has work that is inside the graph already."""
        return bool(self.inbox.size) or self.notifications.ready

    def run_inner(self) -> None:
        """Take one turn at the notifications that are due or, once there are none, at the inbox."""
        if self.notifications.run():
            return
        rows, sources, stamp, clock = self.inbox.peek(TURN_ROWS)
        # What comes after a barrier is recorded after all before it, so that no past moment shows them otherwise.
        self.ledger.clock = max(self.ledger.clock, clock)
        if stamp == CONTROL:
            self.rounds.take(rows, sources)
            self.inbox.advance(len(rows))
            return
        self.rounds.deduce(stamp)
        if not self.notifications.run():
            self.inbox.advance(self.turn(rows, stamp, sources))

    def turn(self, rows: list[Row], stamp: int, sources: list[int] | None = None) -> int:
        """Run rows of one stamp until the deadline, and return how many were handled."""
        if self.screen is not None:
            rows = self.screen(self.index, rows)
        draft, v, notes = self.draft, self.stepper.vertex, self.store.notes
        clock, steps, first_note = self.next_clock(), draft.steps, notes.next_due()
        v._stamp, v._calls, self.stepper.before = stamp, self.calls, self.before
        if self.before is not None:
            self.before.keep(rows, epoch_of(stamp))
        handled, boxes = self.stepper.run(self.store, draft, rows, sources or [self.index] * len(rows))
        if draft.steps > steps:
            self.count_steps(draft.steps - steps, clock, stamp)
        draft.moved = True
        draft.pack(unless_under=TURN_ROWS // 4)
        self.post(boxes, stamp)
        # A removal may have called off a notification or a call of an earlier stamp.
        called_off = first_note if first_note is not None and notes.next_due() != first_note else stamp
        self.rounds.worked(min(stamp, called_off, self.calls.take_released()))
        return handled

    def next_clock(self) -> int:
        return max(self.clock.wall(), self.ledger.clock + 1)

    def count_steps(self, steps: int, clock: int, stamp: int) -> None:
        self.draft.turns.append(Turn(steps, clock, stamp))
        self.ledger.steps += steps
        self.ledger.stepped = max(self.ledger.stepped, epoch_of(stamp))
        self.ledger.clock = clock + steps - 1

    def post(self, boxes: Mapping[int, list[Row]], stamp: int) -> None:
        ledger = self.ledger
        for target, rows in boxes.items():
            if not rows:
                continue
            parcel = Parcel(self.index, ledger.sent[target], stamp, ledger.clock, rows)
            ledger.sent[target] += len(rows)
            if stamp != CONTROL:
                ledger.owed.setdefault(stamp, {})[target] = ledger.sent[target]
            parcels = self.draft.parcels[target]
            parcels.append(parcel)
            if neighbor := self.neighbors.get(target):
                neighbor.inbox.offer(parcel)
                while parcels and parcels[0].end <= neighbor.ledger.handled[self.index]:
                    parcels.popleft()


class _DueTimers:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._timers = shard.store.timers

    @property
    def ready(self) -> bool:
        return self._timers.is_due(self._shard.now())

    def run(self) -> int:
        shard = self._shard
        if not self._timers.by_vertex or not (due := self._timers.take_due(shard.now(), TURN_ROWS)):
            return 0
        self._timers.put_back(due[shard.turn([as_row(timer) for timer in due], shard.rounds.open) :])
        return len(due)


class _Notifications:
    """Those that are due all have one stamp, since the frontier cannot pass the earliest."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._notes = shard.store.notes

    @property
    def ready(self) -> bool:
        return bool(self._notes.by_vertex) and self._notes.is_due(self._shard.ledger.frontier)

    def run(self) -> int:
        if not self.ready:
            return 0
        due = self._notes.take_due(self._shard.ledger.frontier, TURN_ROWS)
        self._notes.put_back(due[self._shard.turn([as_row(note) for note in due], due[0].due) :])
        return len(due)


class _Gated:
    def __init__(self, entrance: Entrance, is_open: Callable[[], bool]) -> None:
        self._entrance = entrance
        self._is_open = is_open

    @property
    def ready(self) -> bool:
        return self._is_open() and self._entrance.ready

    def run(self) -> int:
        return self._entrance.run() if self._is_open() else 0
