"""Records of `commands`, sorted into what a shard does with them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import contains
from typing import TYPE_CHECKING, Any, Final

import msgspec

from chronograph.engine.store import Store
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import ADDRESS_BYTES_MAX, SHALLOW_BYTES
from chronograph.model.times import MICROS_MAX
from chronograph.model.values import check_json
from chronograph.wire.commands import KIND, PREFIX, Marker, Resent, Unreadable, read_command
from chronograph.wire.formats import Formats, MissingSchema, may_be_wrapped
from chronograph.wire.messages import Row
from chronograph.wire.records import Record

if TYPE_CHECKING:
    from chronograph.engine.bulk import BulkRun

_CAUSE: Final = 4
_ENCODED = re.compile(rb'\n[\0{"]')


class Commands(msgspec.Struct):
    """Consecutive commands, by the shard where each target lives."""

    boxes: dict[int, list[Row]]
    end: int

    def split(self, offset: int) -> "Commands":
        """Take out the commands below `offset`."""
        before = {shard: [row for row in box if row[_CAUSE] < offset] for shard, box in self.boxes.items()}
        self.boxes = {shard: box[len(before[shard]) :] for shard, box in self.boxes.items()}
        return Commands(before, offset)

    @property
    def size(self) -> int:
        return sum(map(len, self.boxes.values()))


class Marked(msgspec.Struct):
    marker: Marker
    graph: bytes | None
    end: int


class Reject(msgspec.Struct):
    error: Unreadable
    record: Record
    end: int


class Load(msgspec.Struct):
    """A bulk command. It is read when its turn comes."""

    record: Record
    end: int
    run: "BulkRun | None" = None


class Held(msgspec.Struct):
    """The rest of the records, whose first waits for its schema."""

    records: Sequence[Record]
    schema: int


Item = Commands | Marked | Reject | Load | Resent | Held


def read_records(records: Sequence[Record], store: Store, formats: Formats) -> Iterator[Item]:
    """Sort out consecutive records of one partition."""
    if plain := _read_plain(records, store, formats):
        yield plain
        return
    boxes: defaultdict[int, list[Row]] = defaultdict(list)
    for index, record in enumerate(records):
        offset = record.offset()
        try:
            row = read_command(record, formats)
            if isinstance(row, tuple):
                boxes[store.place(row[0].encode())].append(row)
                continue
            item: Item = (
                Marked(row, record.value(), offset + 1) if isinstance(row, Marker) else row or Load(record, offset + 1)
            )
        except MissingSchema as missing:
            item = Held(records[index:], missing.id)
        except Unreadable as error:
            item = Reject(error, record, offset + 1)
        if boxes:
            yield Commands(boxes, offset)
            boxes = defaultdict(list)
        yield item
        if isinstance(item, Held):
            return
    if boxes:
        yield Commands(boxes, records[-1].offset() + 1)


def _read_plain(records: Sequence[Record], store: Store, formats: Formats) -> Commands | None:
    """What `read_command` would give if every record is an ordinary command, a column at a time."""
    kind: Any = type(records[0])
    try:
        prefix = _shared_prefix(records) if any(map(kind.headers, records)) else ""
        bodies = list(map(kind.value, records))
        if prefix is None or not all(bodies):
            return None
        times = [stamp * 1000 for _, stamp in map(kind.timestamp, records)]
        targets = _targets(list(map(kind.key, records)), prefix, formats)
        if may_be_wrapped(joined := b"".join(bodies)):
            joined = b"".join(bodies := formats.messages(bodies))
        if max(map(len, bodies)) > SHALLOW_BYTES:
            for body in bodies:
                check_json(body, "the message")
        if not joined.isascii():
            b" ".join(bodies).decode()
    except (TypeError, UnicodeDecodeError, SystemError, InvalidValue, MissingSchema):
        return None
    if not 0 <= min(times) <= max(times) <= MICROS_MAX:
        return None
    rows: list[Row] = list(zip(targets, bodies, times, repeat(None), map(kind.offset, records), repeat(None)))
    end = rows[-1][_CAUSE] + 1
    # A vertex that lives here has a valid address and the right partition. The look-up also readies the cache.
    if all(map(store.cells.get, targets)):
        return Commands({store.shard: rows}, end)
    keys = list(map(str.encode, targets))
    if max(map(len, keys)) > ADDRESS_BYTES_MAX or not all(map(contains, targets, repeat("/"))):
        return None
    if b"\n/" in b"\n" + b"\n".join(keys):
        return None
    boxes: defaultdict[int, list[Row]] = defaultdict(list)
    for shard, row in zip(map(store.locate, keys, repeat(store.settings.partitions)), rows, strict=True):
        boxes[shard].append(row)
    return Commands(boxes, end)


def _shared_prefix(records: Sequence[Record]) -> str | None:
    """What goes before each key, if no header of ours but one kind's is there. Connect's commands come so."""
    first, *others = [record.headers() or () for record in records]
    own = [header for header in first if header[0].startswith(PREFIX)]
    if own and (len(own) > 1 or own[0][0] != KIND or not own[0][1] or b"/" in own[0][1]):
        return None
    for headers in others:
        if headers != first and [header for header in headers if header[0].startswith(PREFIX)] != own:
            return None
    return f"{(own[0][1] or b'').decode()}/" if own else ""


def _targets(keys: list[bytes], prefix: str, formats: Formats) -> list[str]:
    """Raises TypeError if a key is missing."""
    if _ENCODED.search(b"\n" + b"\n".join(keys)):
        return [prefix + formats.key_text(key) for key in keys]  # type: ignore[operator]
    texts = map(bytes.decode, keys)
    return [prefix + text for text in texts] if prefix else list(texts)
