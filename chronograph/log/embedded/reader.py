"""Reads the embedded log."""

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from time import monotonic

import msgspec

from chronograph.log.embedded.database import Database
from chronograph.log.gaps import out_of_range
from chronograph.log.protocol import Bounds
from chronograph.wire.records import Headers, Place, Record

_POLL_MIN, _POLL_MAX = 0.001, 0.02


class StoredRecord(msgspec.Struct, gc=False):
    place: Place
    number: int
    key_bytes: bytes | None
    value_bytes: bytes | None
    header_list: Headers | None
    timestamp_ms: int

    def topic(self) -> str:
        return self.place[0]

    def partition(self) -> int:
        return self.place[1]

    def offset(self) -> int:
        return self.number

    def key(self) -> bytes | None:
        return self.key_bytes

    def value(self) -> bytes | None:
        return self.value_bytes

    def headers(self) -> Headers | None:
        return self.header_list

    def timestamp(self) -> tuple[int, int]:
        return 1, self.timestamp_ms


class EmbeddedReader:
    def __init__(self, database: Database, positions: Mapping[Place, int]) -> None:
        self._database = database
        self._positions = dict(positions)
        self._topics = {topic for topic, _ in positions}
        self._places = deque(positions)
        self._drained_at: tuple[int, int] | None = None
        self._bounds: dict[Place, Bounds] = {}
        self._held: set[Place] = set()

    def ready(self) -> bool:
        version = self._database.version()
        if version == self._drained_at:
            return False
        self._bounds = self._database.bounds(self._topics)
        for place, position in self._positions.items():
            bounds = self._bounds.get(place, Bounds(0, 0))
            if not bounds.start <= position <= bounds.end:
                raise out_of_range(place, position, bounds)
        if any(map(self._has_records, self._places)):
            return True
        self._drained_at = version
        return False

    def take(self, limit: int, timeout: float = 0.0) -> Sequence[Record]:
        if not wait(self._database, [self], timeout):
            return []
        records: list[Record] = []
        for _ in range(len(self._places)):
            self._places.rotate(-1)
            place = self._places[-1]
            position = self._positions[place]
            if self._has_records(place):
                first, entries = self._database.read(place, position, limit - len(records))
                if first != position or not entries:
                    raise out_of_range(place, position, self._database.bounds(place[:1])[place])
                records += [StoredRecord(place, offset, *entry) for offset, entry in enumerate(entries, first)]
                self._positions[place] = first + len(entries)
                if len(records) >= limit:
                    break
        return records

    def _has_records(self, place: Place) -> bool:
        return place in self._bounds and self._positions[place] < self._bounds[place].end and place not in self._held

    def hold(self, places: Collection[Place]) -> None:
        if self._held != set(places):
            self._held, self._drained_at = set(places), None

    def position(self, place: Place) -> int:
        return self._positions[place]

    def close(self) -> None:
        pass


def wait(
    database: Database, readers: Sequence[EmbeddedReader], timeout: float, woken: Callable[[], bool] = bool
) -> bool:
    """This process's writes wake it at once. Those of another are found by polling, less often as time passes."""
    start = monotonic()
    with database.changed:
        while not any(reader.ready() for reader in readers):
            waited = monotonic() - start
            if waited >= timeout or woken():
                return False
            database.changed.wait(min(timeout - waited, max(_POLL_MIN, min(_POLL_MAX, waited))))
    return True
