"""The messages that wait for one shard.

Each pair of shards numbers its messages. They arrive from memory, from the `messages` topic, or from both. The inbox
admits only the next number of each source, which gives both order and exactly once.
"""

from collections import defaultdict, deque

from chronograph.model.errors import LogDamaged
from chronograph.wire.messages import PackedParcel, Parcel, Row
from chronograph.wire.records import Record
from chronograph.wire.steps import Ledger

_ROWS_MAX = 20_000
"""Beyond so many rows, parcels from memory are let go. They come back through the topic."""


class Inbox:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._admitted = list(ledger.handled)
        self._ready: deque[Parcel] = deque()
        self.size = 0
        self._early: defaultdict[int, deque[Parcel]] = defaultdict(deque)
        self._early_size = 0
        self._read: deque[tuple[int, int, int, int]] = deque()
        """(offset, source, end, bytes) of the records read, from the first that is not wholly handled."""
        self._read_bytes = 0

    def offer(self, parcel: Parcel) -> None:
        """Take a parcel from a shard of this worker, or leave it to arrive through the topic."""
        if parcel.first == self._admitted[parcel.source] and self.size < _ROWS_MAX:
            self._admit(parcel)
        elif self._early_size < _ROWS_MAX:
            self._early[parcel.source].append(parcel)
            self._early_size += len(parcel.rows)

    def receive(self, record: Record) -> PackedParcel:
        packed = PackedParcel(record.value())
        source = packed.source
        if source >= len(self._admitted):
            raise LogDamaged(f"{record.topic()} has a message from shard {source}, which this worker does not know")
        if packed.first > self._admitted[source]:
            raise LogDamaged(
                f"{record.topic()} partition {record.partition()} lacks messages {self._admitted[source]} to "
                f"{packed.first - 1} from shard {source}, before offset {record.offset()}; "
                "restore the topic from a backup"
            )
        if packed.end > self._admitted[source]:
            self._admit(packed.unpack())
        early = self._early.get(source)
        while early and early[0].first <= self._admitted[source]:
            self._early_size -= early[0].end - early[0].first
            self._admit(early.popleft())
        size = len(record.value() or b"")
        self._read.append((record.offset(), source, packed.end, size))
        self._read_bytes += size
        return packed

    def _admit(self, parcel: Parcel) -> None:
        known = self._admitted[parcel.source] - parcel.first
        if known < len(parcel.rows):
            self._ready.append(parcel.after(known))
            self._admitted[parcel.source] = parcel.end
            self.size += len(parcel.rows) - known

    def peek(self, limit: int) -> tuple[list[Row], list[int], int, int]:
        """The next rows of one stamp, the source of each, that stamp, and a clock that no sender's exceeds."""
        rows: list[Row] = []
        sources: list[int] = []
        stamp, clock, handled = self._ready[0].stamp, 0, self._ledger.handled
        for parcel in self._ready:
            if parcel.stamp != stamp or len(rows) >= limit:
                break
            start = max(0, handled[parcel.source] - parcel.first)
            share = parcel.rows[start : start + limit - len(rows)]
            rows += share
            sources += [parcel.source] * len(share)
            clock = max(clock, parcel.clock)
        return rows, sources, stamp, clock

    def advance(self, count: int) -> None:
        """Note that the first `count` rows are handled."""
        handled = self._ledger.handled
        self.size -= count
        while count:
            parcel = self._ready[0]
            left = parcel.end - handled[parcel.source]
            if left <= count:
                self._ready.popleft().rows = []
            else:
                left = count
            handled[parcel.source] += left
            count -= left

    def unhandled_bytes(self) -> int:
        """Move the ledger's position past the records that are handled, and weigh the rest."""
        ledger, read = self._ledger, self._read
        while read and read[0][2] <= ledger.handled[read[0][1]]:
            offset, _, _, size = read.popleft()
            ledger.messages = offset + 1
            self._read_bytes -= size
        return self._read_bytes
