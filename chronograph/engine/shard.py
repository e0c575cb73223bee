"""One shard at work: where its rows come from, and the numbering of what it sends."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from chronograph.engine.before import Before
from chronograph.engine.calls import Calls
from chronograph.engine.clock import Clock
from chronograph.engine.commanding import CommandQueue
from chronograph.engine.conducting import STAGES, Conductor
from chronograph.engine.draft import Draft
from chronograph.engine.duties import Duties
from chronograph.engine.handover import PAGE
from chronograph.engine.inbox import Inbox
from chronograph.engine.ingress import Ingress
from chronograph.engine.migrating import Migrations
from chronograph.engine.progress import COORDINATOR
from chronograph.engine.results import Results
from chronograph.engine.roster import Roster
from chronograph.engine.rounds import NEWS, Rounds
from chronograph.engine.stepper import Stepper
from chronograph.engine.store import Store
from chronograph.engine.timers import as_row
from chronograph.model.definition import Definition
from chronograph.wire.formats import Formats
from chronograph.wire.messages import CONTROL, Parcel, Row
from chronograph.wire.stamps import epoch_of
from chronograph.wire.steps import Turn

TURN_ROWS = 512
_UNHURRIED = (*NEWS, PAGE)
"""These control messages come in streams, which short batches would only slow down."""

Screen = Callable[[int, list[Row]], list[Row]]
"""Sees a shard's rows just before they run, and returns the start of them that may."""


class Entrance(Protocol):
    """A way in for work that does not come from another vertex."""

    @property
    def ready(self) -> bool: ...

    def run(self) -> int:
        """Take one turn, and return about how many rows it dealt with: 0 only if it had none."""


class Committed(NamedTuple):
    """From a shard's ledger, as of its last commit."""

    frontier: int
    steps: int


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
        self.duties = Duties(self)
        self.conductor = Conductor(self) if self.index == COORDINATOR else None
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
        self.committed = Committed(self.ledger.frontier, self.ledger.steps)
        """Only kept up where there is a `before`."""
        self.entrances = self._entrances(store.definition)

    def _entrances(self, definition: Definition) -> list[Entrance]:
        rounds = self.rounds
        ways: list[Entrance] = [_DueTimers(self), _Gated(self.commands, lambda: rounds.taking_commands)]
        ways += [_Gated(self.ingress, lambda: rounds.admitting)] if definition.ingresses else []
        ways += [_Gated(self.brought, lambda: rounds.admitting)] if definition.sources else []
        if any(behavior.io for behavior in definition.behaviors.values()):
            ways.append(_Gated(self.results, lambda: not self.duties.halted))
        return ways

    def now(self) -> int:
        """The wall clock, in microseconds."""
        return self.clock.wall() // 1000

    @property
    def busy(self) -> bool:
        """Whether it has work that is inside the graph already."""
        return (bool(self.inbox.size) and not self.duties.stale) or self.notifications.ready

    @property
    def resting(self) -> bool:
        """Whether, while it is halted, only a message could make it send anything."""
        return not (self.busy or self.rounds.must_report or self.migrating)

    @property
    def migrating(self) -> bool:
        return self.migrations.ready and not self.duties.frozen

    def run_inner(self) -> None:
        """Take one turn at the notifications that are due or, once there are none, at the inbox."""
        if self.notifications.run():
            return
        rows, sources, stamp, clock = self.inbox.peek(TURN_ROWS)
        # What comes after a barrier is recorded after all before it, so that no past moment shows them otherwise.
        self.ledger.clock = max(self.ledger.clock, clock)
        if stamp == CONTROL:
            self._take_control(rows, sources)
            self.inbox.advance(len(rows))
            return
        # A message can come before the release that its sender has had, so these two do not ask whether it is frozen.
        self.rounds.deduce(stamp)
        if not (self.migrations.run() or self.notifications.run(frozen_too=True)):
            self.inbox.advance(self.turn(rows, stamp, sources))

    def _take_control(self, rows: list[Row], sources: list[int]) -> None:
        self.rounds.take(rows, sources)
        for row, source in zip(rows, sources, strict=True):
            if self.conductor is not None and row[0] in STAGES:
                self.conductor.take(row, source)
            elif row[0] not in NEWS:
                self.duties.take(row, source)

    def tell(self, targets: Iterable[int], what: str, body: bytes, number: int = 0) -> None:
        """Send a control message."""
        boxes: dict[int, list[Row]] = {target: [(what, body, 0, None, number, None)] for target in targets}
        self.draft.moved = True
        if what not in _UNHURRIED and not boxes.keys() <= self.neighbors.keys():
            self.draft.awaited = True
        self.post(boxes, CONTROL)

    def amend_agenda(self) -> None:
        self.draft.agenda, self.draft.moved = self.store.agenda, True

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
        return bool(self._timers.by_vertex) and self._shard.rounds.admitting and self._timers.is_due(self._shard.now())

    def run(self) -> int:
        shard = self._shard
        if not self.ready or not (due := self._timers.take_due(shard.now(), TURN_ROWS)):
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
        shard = self._shard
        return bool(self._notes.by_vertex) and not shard.duties.frozen and self._notes.is_due(shard.ledger.frontier)

    def run(self, frozen_too: bool = False) -> int:
        if not (self._notes.is_due(self._shard.ledger.frontier) if frozen_too else self.ready):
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
