"""A shard's partition of `commands`, in order: plain commands, bulk ones, markers and what cannot be read."""

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from chronograph.engine import failures
from chronograph.engine.intake import Commands, Held, Item, Load, Marked, Reject, read_records
from chronograph.wire.commands import CLOSE, REPLY, Resent, Unreadable
from chronograph.wire.records import Record

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard

_BULK_ROWS = 512


class CommandQueue:
    def __init__(self, shard: "Shard", uuid: str) -> None:
        self.unread: deque[Sequence[Record]] = deque()
        """A turn's worth each. They are read only when their turn comes, while still cached."""
        self._items: deque[Item] = deque()
        self._shard = shard
        self._uuid = uuid.encode()
        self._schema: int | None = None
        """The one that the next record last waited for."""

    @property
    def empty(self) -> bool:
        return not (self._items or self.unread)

    @property
    def ready(self) -> bool:
        formats = self._shard.formats
        return (not self.empty and self._schema not in formats.wanted) or self._shard.ledger.stalled != formats.trouble

    def run(self) -> int:
        if not self.ready:
            return 0
        shard = self._shard
        if shard.ledger.stalled != (trouble := shard.formats.trouble):
            shard.ledger.stalled, shard.draft.moved = trouble, True
            return 1
        if self.empty:  # The trouble came and went, on another thread.
            return 0
        if not self._items:
            self._items += read_records(self.unread.popleft(), shard.store, shard.formats)
        match self._items.popleft():
            case Commands() as commands:
                return self._run_commands(commands)
            case Load() as load:
                return self._run_load(load)
            case Marked(marker, graph, end):
                if graph != self._uuid:  # Commands copied from another graph bring its markers along.
                    pass
                elif marker.header == CLOSE:
                    shard.rounds.begin_closing(marker.number)
                else:
                    shard.ledger.marked = max(shard.ledger.marked, marker.number)
                self._advance(end)
            case Reject(error, record, end):
                letter = failures.for_record(error, record, shard.now())
                if token := letter.headers.pop(REPLY, None):
                    shard.draft.replies.append((token.decode(errors="replace"), b"null", letter.error))
                shard.draft.letters.append(letter)
                self._advance(end)
            case Resent() as resent:
                done, self._schema = shard.ingress.again(resent)
                if done:
                    self._advance(resent.record.offset() + 1)
                else:
                    self._items.appendleft(resent)
            case Held(records, schema):
                self._schema = schema
                self.unread.appendleft(records)
        return 1

    def _advance(self, offset: int) -> None:
        self._shard.ledger.commands = offset
        self._shard.draft.moved = True

    def _run_commands(self, item: Commands) -> int:
        shard, stamp = self._shard, self._shard.rounds.open
        own = item.boxes.get(shard.index, [])
        handled = shard.turn(own, stamp) if own else 0
        if handled < len(own):
            self._items.appendleft(item)
            item = item.split(own[handled][4])
        shard.post({target: rows for target, rows in item.boxes.items() if target != shard.index}, stamp)
        self._advance(item.end)
        return max(1, item.size)

    def _run_load(self, item: Load) -> int:
        from chronograph.engine.bulk import BulkRun  # Arrow is slow to import.

        shard = self._shard
        try:
            run = item.run = item.run or BulkRun(item.record, shard.store)
        except Unreadable as error:
            self._items.appendleft(Reject(error, item.record, item.end))
            return 1
        count, stamp = 0, shard.rounds.open
        # A screen looks for a step that kills the process, and only the graph's own code can be one.
        if (shard.screen is None or not shard.store.definition.behaviors) and run.as_columns(shard.draft):
            count = run.bulk.count
            shard.count_steps(count, shard.next_clock(), stamp)
            shard.stepper.vertex._room -= len(item.record.value() or b"")
        elif not run.done:
            count, boxes = run.as_rows(_BULK_ROWS, lambda rows: shard.turn(rows, stamp), shard.draft)
            shard.post(boxes, stamp)
        if not run.done:
            self._items.appendleft(item)
        self._advance(item.end if run.done else shard.ledger.commands)
        return max(1, count)
