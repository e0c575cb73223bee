"""Reads that end: a range of offsets, or a partition's last records."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing

from chronograph.log.protocol import Log
from chronograph.model.errors import Timeout
from chronograph.wire.records import Place, Record

_WAIT = 0.05


def scan(
    log: Log, ranges: Mapping[Place, tuple[int, int]], patience: float | None = None
) -> Iterator[Sequence[Record]]:
    """Yield the committed records of each range [start, end), in slices, each partition in order.

    A slice is empty when nothing came for a moment, so that the caller can do other things or give up. After
    `patience` seconds without progress (the log's timeout, unless given) it raises `Timeout`.
    """
    ends = {place: end for place, (start, end) in ranges.items() if start < end}
    if not ends:
        return
    patience = log.timeout if patience is None else patience
    positions = {place: ranges[place][0] for place in ends}
    with closing(log.reader(positions, bounded=True)) as reader:
        moved = time.monotonic()
        while behind := [place for place in ends if positions[place] < ends[place]]:
            records = reader.take(1000, _WAIT)
            now = {place: reader.position(place) for place in ends}
            if any(now[place] > end for place, end in ends.items()):
                records = [record for record in records if record.offset() < ends[record.topic(), record.partition()]]
            yield records
            if any(now[place] > positions[place] for place in behind):
                moved = time.monotonic()
            elif time.monotonic() - moved > patience:
                log.bounds(behind)  # Raises the better error if the log is down.
                topic, partition = place = behind[0]
                raise Timeout(
                    f"reading {topic} partition {partition} at {log.address} stood at offset {now[place]} of "
                    f"{ends[place]} for {patience:g} s; a transaction there is still open, and ends when a worker "
                    "starts or within a minute"
                )
            positions = now


def read(log: Log, ranges: Mapping[Place, tuple[int, int]]) -> Iterator[Record]:
    """The committed records of each range [start, end)."""
    for records in scan(log, ranges):
        yield from records


def last(log: Log, places: Iterable[Place], wanted: Callable[[Record], bool] = lambda _: True) -> dict[Place, Record]:
    """The last committed record that is `wanted` in each partition that has one, reading backwards in growing steps."""
    found: dict[Place, Record] = {}
    unsearched = {place: tuple(bounds) for place, bounds in log.bounds(places, committed=True).items()}
    width = 2
    while unsearched:
        ranges = {place: (max(start, end - width), end) for place, (start, end) in unsearched.items()}
        for record in filter(wanted, read(log, ranges)):
            found[record.topic(), record.partition()] = record
        unsearched = {
            place: (start, ranges[place][0])
            for place, (start, _) in unsearched.items()
            if place not in found and start < ranges[place][0]
        }
        width *= 4
    return found
