"""Slices of event time, for a load that saves a snapshot after each."""

from typing import NamedTuple

from chronograph.model.errors import InvalidValue
from chronograph.model.times import check_micros, to_datetime

_DAY = 24 * 3600 * 10**6
SLICES_MAX = 10_000


class Slices(NamedTuple):
    start: int
    length: int
    names: list[str]
    """Each slice's end, which it excludes."""


def cut(earliest: int, latest: int, length: int) -> Slices:
    """They are counted from the midnight, in UTC, before the earliest row."""
    midnight = earliest - earliest % _DAY
    start = earliest - (earliest - midnight) % length
    count = (latest - start) // length + 1
    if count > SLICES_MAX:
        raise InvalidValue(
            f"the times run from {to_datetime(earliest):%F} to {to_datetime(latest):%F}, which makes {count:,} "
            f"snapshots; the limit is {SLICES_MAX:,}, so take them less often"
        )
    ends = [to_datetime(check_micros(start + number * length)) for number in range(1, count + 1)]
    names = [end.isoformat().replace("+00:00", "Z") if length % _DAY else end.date().isoformat() for end in ends]
    return Slices(start, length, names)
