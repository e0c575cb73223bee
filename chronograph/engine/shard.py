"""One shard at work: its three sources of rows, and the numbering of what it sends."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

from chronograph.engine import failures, progress
from chronograph.engine.builtins import answer_get
from chronograph.engine.clock import Clock
from chronograph.engine.draft import Draft
from chronograph.engine.inbox import Inbox
from chronograph.engine.intake import Commands, Load, Marker, Reject, read_records
from chronograph.engine.stepper import Stepper
from chronograph.engine.store import Store
from chronograph.engine.timers import as_row
from chronograph.model.errors import InvalidValue
from chronograph.wire.commands import REPLY, Unreadable, json_error
from chronograph.wire.messages import CONTROL, Parcel, Row
from chronograph.wire.records import Record, header
from chronograph.wire.steps import Turn

TURN_ROWS = 512

Screen = Callable[[int, list[Row]], list[Row]]
"""Sees a shard's rows just before they run, and returns the start of them that may."""


class Shard:
    def __init__(
        self, store: Store, uuid: str, stepper: Stepper, clock: Clock, neighbors: Mapping[int, "Shard"]
    ) -> None:
        self.index = store.shard
        self.store = store
        self.ledger = store.ledger
        self.inbox = Inbox(store.ledger)
        self.unread: deque[Sequence[Record]] = deque()
        """Records of `commands`, a turn's worth each. They are read only when their turn comes, while still cached."""
        self._intake: deque[Commands | Marker | Reject | Load] = deque()
        self.draft = Draft()
        self.report_due = False
        self.screen: Screen | None = None
        self._uuid = uuid.encode()
        self._stepper = stepper
        self._clock = clock
        self._neighbors = neighbors

    @property
    def has_commands(self) -> bool:
        return bool(self._intake or self.unread)

    def run_commands(self) -> int:
        """Take one turn at the commands, and return how many records it dealt with."""
        if not self._intake:
            if not self.unread:
                return 0
            self._intake += read_records(self.unread.popleft(), self.store)
        ledger, item = self.ledger, self._intake.popleft()
        count = 1
        if isinstance(item, Commands):
            epoch = ledger.closed + 1
            own = item.boxes.get(self.index, [])
            handled = self._turn(own, [self.index] * len(own), epoch, 0) if own else 0
            if handled < len(own):
                self._intake.appendleft(item)
                item = item.split(own[handled][4])
            count = max(1, item.size)
            self._post({shard: rows for shard, rows in item.boxes.items() if shard != self.index}, epoch)
        elif isinstance(item, Load):
            return self._run_load(item)
        elif isinstance(item, Marker):
            if item.graph == self._uuid:  # Commands copied from another graph bring its markers along.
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

    def _run_load(self, item: Load) -> int:
        from chronograph.engine.bulk import BulkRun  # Arrow is slow to import.

        try:
            run = item.run = item.run or BulkRun(item.record, self.store)
        except Unreadable as error:
            self._intake.appendleft(Reject(error, item.record, item.end))
            return 1
        count, epoch = 0, self.ledger.closed + 1
        # A screen looks for a step that kills the process, and only the graph's own code can be one.
        if (self.screen is None or not self.store.definition.behaviors) and run.as_columns(self.draft):
            count = run.bulk.count
            self._count_steps(count, max(self._clock.wall(), self.ledger.clock + 1), epoch)
            self._stepper.vertex._room -= len(item.record.value() or b"")
        elif not run.done:
            count, boxes = run.as_rows(
                TURN_ROWS, lambda rows: self._turn(rows, [self.index] * len(rows), epoch, 0), self.draft
            )
            self._post(boxes, epoch)
        if run.done:
            self.ledger.commands = item.end
        else:
            self._intake.appendleft(item)
        self.draft.moved = True
        return max(1, count)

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
        before = draft.steps
        handled, boxes = self._stepper.run(self.store, draft, rows, sources)
        if steps := draft.steps - before:
            self._count_steps(steps, clock, epoch)
        draft.moved = True
        draft.pack(unless_under=TURN_ROWS // 4)
        self._post(boxes, epoch)
        return handled

    def _count_steps(self, steps: int, clock: int, epoch: int) -> None:
        self.draft.turns.append(Turn(steps, clock, epoch))
        self.ledger.steps += steps
        self.ledger.clock = clock + steps - 1

    def _post(self, boxes: Mapping[int, list[Row]], epoch: int) -> None:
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
            if neighbor := self._neighbors.get(target):
                neighbor.inbox.offer(parcel)
                while parcels and parcels[0].end <= neighbor.ledger.handled[self.index]:
                    parcels.popleft()
