"""One shard at work: its three sources of rows, and the numbering of what it sends."""

from collections.abc import Callable, Mapping

from chronograph.engine import failures, progress
from chronograph.engine.builtins import answer_get
from chronograph.engine.clock import Clock
from chronograph.engine.draft import Draft
from chronograph.engine.inbox import Inbox
from chronograph.engine.intake import Commands, Intake, Marker
from chronograph.engine.stepper import Stepper
from chronograph.engine.store import Store
from chronograph.engine.timers import as_row
from chronograph.model.errors import InvalidValue
from chronograph.wire.commands import REPLY, json_error
from chronograph.wire.messages import CONTROL, Parcel, Row
from chronograph.wire.records import Record, header
from chronograph.wire.steps import Turn

TURN_ROWS = 512

Screen = Callable[[int, list[Row]], list[Row]]
"""Sees a shard's rows just before they run, and returns the start of them that may."""


class Shard:
    def __init__(self, store: Store, stepper: Stepper, clock: Clock, neighbors: Mapping[int, "Shard"]) -> None:
        self.index = store.shard
        self.store = store
        self.ledger = store.ledger
        self.inbox = Inbox(store.ledger)
        self.intake = Intake(len(store.ledger.sent))
        self.draft = Draft()
        self.report_due = False
        self.screen: Screen | None = None
        self._stepper = stepper
        self._clock = clock
        self._neighbors = neighbors

    def run_commands(self) -> int:
        """Take one turn at the commands, and return how many records it dealt with."""
        if not self.intake.items:
            return 0
        ledger, item = self.ledger, self.intake.items.popleft()
        count = 1
        if isinstance(item, Commands):
            epoch = ledger.closed + 1
            own = item.boxes.get(self.index, [])
            handled = self._turn(own, [self.index] * len(own), epoch, 0) if own else 0
            if handled < len(own):
                self.intake.items.appendleft(item)
                item = item.split(own[handled][4])
            count = max(1, item.size)
            self._post({shard: rows for shard, rows in item.boxes.items() if shard != self.index}, epoch)
        elif isinstance(item, Marker):
            ledger.closed = max(ledger.closed, item.epoch)
            self.report_due = True
        else:
            letter = failures.for_record(item.error, item.record, self._clock.wall() // 1000)
            if token := letter.headers.pop(REPLY, None):
                self.draft.replies.append((token.decode(errors="replace"), b"null", letter.error))
            self.draft.letters.append(letter)
        ledger.commands = item.end
        self.draft.moved = True
        return count

    def run_timers(self) -> int:
        """Take one turn at the timers that are due, and return how many there were."""
        timers = self.store.timers
        if not timers.by_vertex or not (due := timers.take_due(self._clock.wall() // 1000, TURN_ROWS)):
            return 0
        handled = self._turn([as_row(timer) for timer in due], [self.index] * len(due), self.ledger.closed + 1, 0)
        timers.put_back(due[handled:])
        return len(due)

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
            self.inbox.advance(self._turn(rows, sources, epoch, clock))
            self.report_due |= epoch <= self.ledger.closed

    def answer(self, request: Record) -> None:
        """Answer a `get`. A request is no command: it is never kept, and its client asks again if it is lost."""
        token, body = header(request, REPLY), request.value() or b""
        if token and not json_error(body):
            try:
                self.draft.replies.append((token.decode(errors="replace"), answer_get(self.store, body), None))
            except InvalidValue as error:
                self.draft.replies.append((token.decode(errors="replace"), b"null", str(error)))

    def report(self) -> None:
        self.report_due = False
        self._post({progress.COORDINATOR: [("", progress.report(self.ledger), 0, None, 0, None)]}, CONTROL)

    def _turn(self, rows: list[Row], sources: list[int], epoch: int, cause_clock: int) -> int:
        if self.screen is not None:
            rows = self.screen(self.index, rows)
        ledger, draft = self.ledger, self.draft
        clock = max(self._clock.wall(), ledger.clock + 1, cause_clock + 1)
        before = len(draft.states)
        handled, boxes = self._stepper.run(self.store, draft, rows, sources)
        if steps := len(draft.states) - before:
            draft.turns.append(Turn(steps, clock, epoch))
            ledger.steps += steps
            ledger.clock = clock + steps - 1
        draft.moved = True
        self._post(boxes, epoch)
        return handled

    def _post(self, boxes: Mapping[int, list[Row]], epoch: int) -> None:
        ledger = self.ledger
        for target, rows in boxes.items():
            if not rows:
                continue
            parcel = Parcel(self.index, ledger.sent[target], epoch, ledger.clock, rows)
            ledger.sent[target] += len(rows)
            if epoch != CONTROL:
                ledger.owed.setdefault(epoch, {})[target] = ledger.sent[target]
            self.draft.parcels.setdefault(target, []).append(parcel)
            if target in self._neighbors:
                self._neighbors[target].inbox.offer(parcel)
