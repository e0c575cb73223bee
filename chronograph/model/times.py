"""Times rest as microseconds since 1970 in UTC. Users see aware datetimes."""

import re
import reprlib
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from chronograph.model.errors import InvalidValue

Time = datetime | str | None
Duration = timedelta | float | str

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
MICROS_MIN = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
MICROS_MAX = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND

_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?) *([A-Za-z]+) *")
_UNITS = {
    name: seconds
    for names, seconds in {
        "w week weeks": 604_800,
        "d day days": 86_400,
        "h hour hours": 3600,
        "m min minute minutes": 60,
        "s second seconds": 1,
        "ms": 1e-3,
        "us": 1e-6,
    }.items()
    for name in names.split()
}


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(0, 0, micros)


def check_micros(micros: int) -> int:
    if not MICROS_MIN <= micros <= MICROS_MAX:
        raise InvalidValue(f"the time {micros // 1000} ms after 1970 lies outside the years 1 to 9999")
    return micros


def to_micros(time: datetime | str) -> int:
    """Convert a datetime or ISO 8601 text. A time without a zone is UTC."""
    if isinstance(time, str):
        try:
            time = datetime.fromisoformat(time)
        except ValueError:
            raise InvalidValue(f"{reprlib.repr(time)} is not an ISO 8601 time, like 2024-05-01T12:00:00Z") from None
    if not isinstance(time, datetime):
        raise InvalidValue(
            f"a time must be a datetime or ISO 8601 text, not {type(time).__name__}; "
            "for epoch seconds use datetime.fromtimestamp(seconds, UTC)"
        )
    if time.tzinfo is None:
        time = time.replace(tzinfo=UTC)
    return check_micros((time - _EPOCH) // _MICROSECOND)


def parse_time(text: str) -> int:
    """Read ISO 8601, or epoch milliseconds."""
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return check_micros(int(text) * 1000)
    return to_micros(text)


def duration_micros(duration: Duration) -> int:
    """Convert a timedelta, a number of seconds, or text like `7d`, `1h30m` or `2 weeks`."""
    if isinstance(duration, str):
        duration = _seconds(duration)
    try:
        return (duration if isinstance(duration, timedelta) else timedelta(seconds=duration)) // _MICROSECOND
    except (TypeError, ValueError, OverflowError):
        raise InvalidValue(
            f"a duration is a timedelta, seconds or text like 7d, not {reprlib.repr(duration)}"
        ) from None


def parse_duration(duration: Duration) -> int:
    """The microseconds in a duration that must be positive."""
    micros = duration_micros(duration)
    if micros <= 0:
        raise InvalidValue(f"the duration {reprlib.repr(duration)} must be at least a microsecond")
    return micros


def _seconds(text: str) -> float:
    with suppress(ValueError):
        return float(text)
    parts = _PART.findall(text) if re.fullmatch(f"(?:{_PART.pattern})+", text.strip()) else []
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise InvalidValue(
            f"{reprlib.repr(text)} is not a duration; write it like 7d or 1h30m, in w, d, h, m, s, ms or us "
            "(months and years vary in length, so give those in days)"
        )
    return sum(float(number) * _UNITS[unit] for number, unit in parts)
