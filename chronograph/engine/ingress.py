"""Records of other topics, turned into messages by the graph's ingress functions.

The messages are numbered like any other, and commit with the shard's position in that topic. In place of a sender's
address they carry the record's partition, as `topic:partition`, and its offset as their cause.
"""

from collections import deque
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from chronograph.engine import failures
from chronograph.model import outside
from chronograph.model.errors import InvalidValue, NotFound
from chronograph.model.times import check_micros, to_datetime, to_micros
from chronograph.wire.commands import PREFIX, Resent
from chronograph.wire.formats import Formats, MissingSchema
from chronograph.wire.messages import Options, input_name, read_input_name
from chronograph.wire.records import Record

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard

_UNREAD: Any = object()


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

    @property
    def ready(self) -> bool:
        return bool(self.unread) and not self._shard.formats.waiting

    def run(self) -> int:
        if not self.ready:
            return 0
        records = self.unread.popleft()
        name = input_name(records[0].topic(), records[0].partition())
        count = self._translate(records, name)
        if count < len(records):
            self.unread.appendleft(records[count:])
        if count:
            self.advance(name, records[count - 1].offset() + 1)
        return count

    def advance(self, name: str, offset: int) -> None:
        self._shard.ledger.ingress[name] = offset
        self._shard.draft.moved = True

    def again(self, resent: Resent) -> bool:
        """Take a dead letter that was sent again, through `commands`. Returns False if it must wait for a schema."""
        return bool(self._translate([resent.record], resent.input, resent))

    def _translate(self, records: Sequence[Record], name: str, resent: Resent | None = None) -> int:
        """Returns how many records are dealt with."""
        shard, topic = self._shard, read_input_name(name)[0]
        stepper, formats, ticks = shard.stepper, shard.formats, shard.clock.ticks
        spec, v = shard.store.definition.ingresses.get(topic), stepper.vertex
        boxes, count = v._speak_as(name), 0
        for record in records:
            offset = resent.offset if resent else record.offset()
            v._cell.version = offset - 1
            try:
                stepper.running = record
                if spec is None:
                    raise NotFound(f"this graph has no ingress from {topic}")
                stamp = record.timestamp()[1] * 1000
                for item in spec.function(_Incoming(record, formats)) or ():
                    if type(item) is not tuple or not 2 <= len(item) <= 3:
                        raise InvalidValue(
                            f"ingress must yield (address, message) or (address, message, time), not {item!r:.80}"
                        )
                    time = check_micros(stamp) if len(item) == 2 or item[2] is None else to_micros(item[2])
                    v._row = name, b"", time, None, 0, None
                    v.send(item[0], item[1])
                stepper.running = None
            except BaseException as error:
                stepper.running = None
                v._unsend(name, offset)
                if isinstance(error, MissingSchema):
                    break
                shard.draft.letters.append(failures.for_ingress(error, record, name, offset, shard.now()))
            count += 1
            if ticks() > v._deadline:
                break
        if resent and resent.id is not None:  # So that sending the letter twice counts once.
            for box in boxes.values():
                for index, row in enumerate(box):
                    op = row[5].op if type(row[5]) is Options else None
                    box[index] = (*row[:5], Options(op, id=f"{resent.id} #{index}"))
        shard.post(boxes, shard.rounds.open)
        return count
