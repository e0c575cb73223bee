"""One shard at work: where its rows come from, and the numbering of what it sends."""

from collections.abc import Callable, Mapping
from typing import Protocol

from chronograph.engine import progress
from chronograph.engine.builtins import answer_get
from chronograph.engine.calls import Calls
from chronograph.engine.clock import Clock
from chronograph.engine.commanding import CommandQueue
from chronograph.engine.draft import Draft
from chronograph.engine.inbox import Inbox
from chronograph.engine.ingress import Ingress
from chronograph.engine.migrating import Migrations
from chronograph.engine.results import Results
from chronograph.engine.stepper import Stepper
from chronograph.engine.store import Store
from chronograph.engine.timers import as_row
from chronograph.model.errors import InvalidValue
from chronograph.wire.commands import REPLY, json_error
from chronograph.wire.formats import Formats
from chronograph.wire.messages import CONTROL, Parcel, Row
from chronograph.wire.records import Record, header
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
        self.report_due = False
        self.screen: Screen | None = None
        self.neighbors = neighbors
        self.migrations = Migrations(self)
        self.commands = CommandQueue(self, uuid)
        self.ingress = Ingress(self)
        self.results = Results(self)
        self.entrances: list[Entrance] = [_DueTimers(self), self.commands]
        if store.definition.ingresses:
            self.entrances.append(self.ingress)
        else:
            self.close(self.ledger.closing)  # In case earlier code had an ingress to wait for.
        if any(behavior.declared for behavior in store.definition.behaviors.values()):
            self.entrances.append(self.results)

    def now(self) -> int:
        """The wall clock, in microseconds."""
        return self.clock.wall() // 1000

    @property
    def open_epoch(self) -> int:
        return self.ledger.closed + 1

    @property
    def is_closing(self) -> bool:
        return self.ledger.closing > self.ledger.closed

    def begin_closing(self, epoch: int) -> None:
        """With ingress, whoever runs the engine calls `close` once the records that exist by now are taken in."""
        self.ledger.closing = max(self.ledger.closing, epoch)
        if not self.store.definition.ingresses:
            self.close(epoch)
        self.report_due |= epoch <= self.ledger.closed  # Its client missed the news, perhaps.

    def close(self, epoch: int) -> None:
        if epoch > self.ledger.closed:
            self.ledger.closed = epoch
            self.report_due = True

    def run_messages(self) -> None:
        """Take one turn at the inbox, which must not be empty."""
        rows, sources, epoch, clock = self.inbox.peek(TURN_ROWS)
        if epoch == CONTROL:
            known = self.store.progress = self.store.progress or progress.initial(len(self.ledger.sent))
            progress.take_reports(known, [(source, row[1]) for source, row in zip(sources, rows, strict=True)])
            self.draft.progress = known
            self.draft.moved = True
            self.inbox.advance(len(rows))
        else:
            self.inbox.advance(self.turn(rows, epoch, sources, clock))
            self.report_due |= epoch <= self.ledger.closed

    def answer(self, request: Record) -> None:
        """Answer a `get`. A request is no command: it is never kept, and its client asks again if it is lost."""
        token, body = header(request, REPLY), request.value() or b""
        if token and not json_error(body) and not self.migrations.ready:
            try:
                self.draft.replies.append((token.decode(errors="replace"), answer_get(self.store, body), None))
            except InvalidValue as error:
                self.draft.replies.append((token.decode(errors="replace"), b"null", str(error)))

    def report(self) -> None:
        self.report_due, self.draft.moved = False, True
        news = progress.report(self.ledger, self.calls.epochs)
        self.post({progress.COORDINATOR: [("", news, 0, None, 0, None)]}, CONTROL)

    def turn(self, rows: list[Row], epoch: int, sources: list[int] | None = None, cause_clock: int = 0) -> int:
        """Run rows of one epoch until the deadline, and return how many were handled."""
        if self.screen is not None:
            rows = self.screen(self.index, rows)
        draft, v = self.draft, self.stepper.vertex
        clock, before = max(self.next_clock(), cause_clock + 1), draft.steps
        v._epoch, v._calls = epoch, self.calls
        handled, boxes = self.stepper.run(self.store, draft, rows, sources or [self.index] * len(rows))
        if steps := draft.steps - before:
            self.count_steps(steps, clock, epoch)
        draft.moved = True
        draft.pack(unless_under=TURN_ROWS // 4)
        self.post(boxes, epoch)
        self.report_due |= self.calls.take_released() <= self.ledger.closed
        return handled

    def next_clock(self) -> int:
        return max(self.clock.wall(), self.ledger.clock + 1)

    def count_steps(self, steps: int, clock: int, epoch: int) -> None:
        self.draft.turns.append(Turn(steps, clock, epoch))
        self.ledger.steps += steps
        self.ledger.clock = clock + steps - 1

    def post(self, boxes: Mapping[int, list[Row]], epoch: int) -> None:
        ledger = self.ledger
        for target, rows in boxes.items():
            if not rows:
                continue
            parcel = Parcel(self.index, ledger.sent[target], epoch, ledger.clock, rows)
            ledger.sent[target] += len(rows)
            if epoch != CONTROL:
                ledger.owed.setdefault(epoch, {})[target] = ledger.sent[target]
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
        return (due := self._timers.next_due()) is not None and due <= self._shard.now()

    def run(self) -> int:
        shard = self._shard
        if not self._timers.by_vertex or not (due := self._timers.take_due(shard.now(), TURN_ROWS)):
            return 0
        self._timers.put_back(due[shard.turn([as_row(timer) for timer in due], shard.open_epoch) :])
        return len(due)
