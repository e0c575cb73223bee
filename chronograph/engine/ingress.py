"""Records of other topics, turned into messages by the graph's ingress functions.

The messages are numbered like any other, and commit with the shard's position in that topic. In place of a sender's
address they carry the record's partition, as `topic:partition`, and its offset as their cause.
"""

from collections import deque
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from chronograph.engine import failures
from chronograph.engine.failures import Overrun
from chronograph.model import outside
from chronograph.model.errors import InvalidValue, NotFound
from chronograph.model.times import check_micros, to_datetime, to_micros
from chronograph.wire.commands import PREFIX, Resent
from chronograph.wire.formats import Formats, MissingSchema
from chronograph.wire.messages import Options, Row, input_name, options_of, read_input_name
from chronograph.wire.records import Record

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard

_UNREAD: Any = object()
_AHEAD_MAX = 1024


class _Incoming(outside.Record):
    __slots__ = ("_formats", "_record", "_value")

    def __init__(self, record: Record, formats: Formats) -> None:
        self._record = record
        self._formats = formats
        self._value = _UNREAD

    def __repr__(self) -> str:
        return f"<record with the key {self.raw_key!r:.80}>"

    @property
    def key(self) -> Any:
        return self._formats.key(self._record.key())

    @property
    def value(self) -> Any:
        if self._value is _UNREAD:
            self._value = self._formats.value(self._record.value())
        return self._value

    @property
    def headers(self) -> dict[str, bytes | None]:
        return {name: value for name, value in self._record.headers() or () if not name.startswith(PREFIX)}

    @property
    def time(self) -> datetime:
        return to_datetime(self._record.timestamp()[1] * 1000)

    @property
    def raw_key(self) -> bytes | None:
        return self._record.key()

    @property
    def raw_value(self) -> bytes | None:
        return self._record.value()


class Ingress:
    def __init__(self, shard: "Shard") -> None:
        self.unread: deque[Sequence[Record]] = deque()
        """A turn's worth each, of one partition."""
        self._shard = shard
        self._schema: int | None = None
        """The one that the next record last waited for."""
        self._posted: dict[int, deque[tuple[int, int]]] = {}
        """For this worker's shards: (the number after the last, how many) of each turn's messages to that shard."""
        self._overran: set[tuple[str, int]] = set()

    @property
    def ready(self) -> bool:
        return bool(self.unread) and self._schema not in self._shard.formats.wanted and self._ahead() < _AHEAD_MAX

    def _ahead(self) -> int:
        """Its messages that this worker has yet to handle. A backlog should wait in its topic, not ahead of others."""
        shard, count = self._shard, 0
        for target, turns in self._posted.items():
            handled = shard.neighbors[target].ledger.handled[shard.index]
            while turns and turns[0][0] <= handled:
                turns.popleft()
            count += sum(size for _, size in turns)
        return count

    def run(self) -> int:
        if not self.ready:
            return 0
        records = self.unread.popleft()
        name = input_name(records[0].topic(), records[0].partition())
        count, self._schema = self._translate(records, name)
        if count < len(records):
            self.unread.appendleft(records[count:])
        if count:
            self.advance(name, records[count - 1].offset() + 1)
        return count

    def advance(self, name: str, offset: int) -> None:
        self._shard.ledger.ingress[name] = offset
        self._shard.draft.moved = True

    def again(self, resent: Resent) -> tuple[int, int | None]:
        """Take a dead letter that was sent again, through `commands`. Returns as `_translate` does."""
        return self._translate([resent.record], resent.input, resent)

    def _translate(self, records: Sequence[Record], name: str, resent: Resent | None = None) -> tuple[int, int | None]:
        """Returns how many records are dealt with, and the schema for which the next one waits, if it does."""
        shard, topic = self._shard, read_input_name(name)[0]
        stepper, formats, ticks = shard.stepper, shard.formats, shard.clock.ticks
        spec, v = shard.store.definition.ingresses.get(topic), stepper.vertex
        records, condemned = self._screen(records, name)
        boxes, count, schema = v._speak_as(name, shard.store), 0, None
        for record in records:
            offset = resent.offset if resent else record.offset()
            v._cell.version = offset - 1
            try:
                stepper.running = record
                if condemned:
                    raise Overrun("the process died each time it ran on this record")
                if spec is None:
                    raise NotFound(f"this graph has no ingress from {topic}")
                written = record.timestamp()[1] * 1000
                for item in spec.function(_Incoming(record, formats)) or ():
                    if type(item) is not tuple or not 2 <= len(item) <= 3:
                        raise InvalidValue(
                            f"ingress must yield (address, message) or (address, message, time), not {item!r:.80}"
                        )
                    time = check_micros(written) if len(item) == 2 or item[2] is None else to_micros(item[2])
                    v._row = name, b"", time, None, 0, None
                    v.send(item[0], item[1])
                stepper.running = None
            except BaseException as error:
                stepper.running = None
                v._unsend(name, offset)
                if isinstance(error, MissingSchema):
                    schema = error.id
                    break
                if isinstance(error, Overrun) and not condemned:
                    self._overran ^= {(name, offset)}
                    if (name, offset) in self._overran:  # The first time, the whole process may just have been slow.
                        break
                shard.draft.letters.append(failures.for_ingress(error, record, name, offset, shard.now()))
            count += 1
            if ticks() > v._deadline:
                break
        self._post(boxes, resent)
        return count, schema

    def _screen(self, records: Sequence[Record], name: str) -> tuple[Sequence[Record], bool]:
        """After a worker's death: the records that may run now, and whether the one is known to kill workers."""
        shard = self._shard
        if shard.screen is None:
            return records, False
        rows = shard.screen(shard.index, [(name, b"", 0, name, record.offset(), None) for record in records])
        if shard.stepper.condemned and shard.stepper.condemned(rows[0]):
            return records[:1], True
        return records[: len(rows)], False

    def _post(self, boxes: dict[int, list[Row]], resent: Resent | None) -> None:
        shard = self._shard
        for box in boxes.values():
            # A typed behaviour has no use for a copy that is a dict, and with one its step would go the slow way.
            box[:] = [(*row[:5], None) if type(row[5]) is dict else row for row in box]
        if resent and resent.id is not None:  # So that sending the letter twice counts once.
            for box in boxes.values():
                for index, row in enumerate(box):
                    box[index] = (*row[:5], Options(options_of(row).op, id=f"{resent.id} #{index}"))
        shard.post(boxes, shard.rounds.open)
        for target in boxes.keys() & shard.neighbors.keys() if resent is None else ():
            self._posted.setdefault(target, deque()).append((shard.ledger.sent[target], len(boxes[target])))
