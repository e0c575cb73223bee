"""The commands that one shard has read and not yet dealt with."""

from collections import defaultdict, deque
from collections.abc import Iterable

import msgspec

from chronograph.model.limits import ADDRESS_BYTES_MAX, SHALLOW_BYTES
from chronograph.model.times import MICROS_MAX
from chronograph.wire.commands import Unreadable, read_command
from chronograph.wire.messages import Row
from chronograph.wire.records import Record, partition_of

_CAUSE = 4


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


class Marker(msgspec.Struct):
    epoch: int
    end: int


class Reject(msgspec.Struct):
    error: Unreadable
    record: Record
    end: int


class Intake:
    def __init__(self, partitions: int) -> None:
        self.items: deque[Commands | Marker | Reject] = deque()
        self._partitions = partitions

    @property
    def size(self) -> int:
        return sum(item.size if isinstance(item, Commands) else 1 for item in self.items)

    def add(self, records: Iterable[Record]) -> None:
        """Add consecutive records of the partition, few enough for one turn."""
        partitions = self._partitions
        boxes: defaultdict[int, list[Row]] = defaultdict(list)
        end = 0
        for record in records:
            key, body, time = record.key(), record.value(), record.timestamp()[1] * 1000
            try:
                # The common case, without a call of ours. `read_command` would give the same row.
                if (
                    key
                    and body
                    and len(body) <= SHALLOW_BYTES
                    and body.isascii()
                    and key.find(47) > 0
                    and len(key) <= ADDRESS_BYTES_MAX
                    and 0 <= time <= MICROS_MAX
                    and not record.headers()
                ):
                    end = record.offset()
                    boxes[partition_of(key, partitions)].append((key.decode(), body, time, None, end, None))
                    continue
            except (UnicodeDecodeError, SystemError):
                pass
            end = record.offset()
            try:
                row = read_command(record)
                if not isinstance(row, int):
                    boxes[partition_of(row[0].encode(), partitions)].append(row)
                    continue
                item: Marker | Reject = Marker(row, end + 1)
            except Unreadable as error:
                item = Reject(error, record, end + 1)
            if boxes:
                self.items.append(Commands(boxes, end))
                boxes = defaultdict(list)
            self.items.append(item)
        if boxes:
            self.items.append(Commands(boxes, end + 1))
