"""A column of times as microseconds. Arrow reads numbers and plain ISO 8601; Python reads the rest."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronograph.gateway.files.arrays import first_true
from chronograph.gateway.files.cells import each_distinct
from chronograph.gateway.files.options import Options, option
from chronograph.gateway.files.source import BadRow
from chronograph.model.times import MICROS_MAX, MICROS_MIN, to_micros
from chronograph.wire.arrays import to_numpy
from chronograph.wire.bulk import Numbers

_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_NUMERIC = (*_UNITS, "excel")
_LEAST = {"ns": 1e17, "us": 1e14, "ms": 1e11}
"""A number's size tells its unit: seconds reach 10^11 in the year 5138, and milliseconds did in 1973."""
_EXCEL_1970 = 25569
_NUMBER = r"[-+]?\d+([.,]\d+)?"
_SPELLED = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?(?P<date>.+?)"
    r"(?:(?:,? +|T| at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]\.?m\.?)? ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d:?(?:\d\d)?)?)?",
    re.IGNORECASE,
)
_ORDERS = {
    "ymd": ("%Y %m %d", "%Y %b %d", "%Y %B %d"),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
}
_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", *_ORDERS["ymd"])


class Times:
    """Reads the pieces of one column. What the first one settles holds for the rest."""

    def __init__(self, options: Options) -> None:
        self._zone_name = options.timezone
        self._zone: tzinfo = UTC if options.timezone == "UTC" else ZoneInfo(options.timezone)
        self._format = options.time_format
        self._least = 0.0

    def read(self, column: pa.Array) -> Numbers:
        if (index := first_true(column.is_null())) is not None:
            raise BadRow(index, "the time is missing")
        kind = column.type
        if pa.types.is_date(kind):
            column = column.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(column.type):
            return self._stamps(column)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            if self._format is None or self._format in _NUMERIC:
                return self._epoch(column.cast(pa.int64() if pa.types.is_integer(kind) else pa.float64(), safe=False))
            column = column.cast(pa.string())
        if column.type != pa.string():
            raise BadRow(0, f"the time is of the type {kind}; use timestamps, numbers or text")
        return self._text(column)

    def _text(self, column: pa.Array) -> Numbers:
        first = column[0].as_py().strip()
        if self._format in _NUMERIC or (self._format is None and re.fullmatch(_NUMBER, first)):
            return self._epoch(_numbers(column))
        if self._format is None:
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):
                    column[:1].cast(pa.timestamp("us", zone))
                    return self._stamps(column.cast(pa.timestamp("us", zone)))
            self._settle_order(column)
        return self._each(column, self._parse)

    def _each(self, column: pa.Array, read: Callable[[str], int]) -> Numbers:
        micros, codes = each_distinct(column, read)
        return np.array(micros, np.int64).take(to_numpy(codes))

    def _stamps(self, column: pa.Array) -> Numbers:
        unit = column.type.unit
        micros = _scaled(to_numpy(column.cast(pa.int64())), unit)
        if column.type.tz is not None or self._zone is UTC:
            return micros
        naive = column.cast(pa.timestamp("us"), safe=False)
        try:
            return to_numpy(pc.assume_timezone(naive, self._zone_name, ambiguous="earliest").cast(pa.int64()))
        except pa.ArrowInvalid:
            return self._each(naive.cast(pa.string()), lambda text: self._localized(datetime.fromisoformat(text)))

    def _epoch(self, column: pa.Array) -> Numbers:
        numbers = to_numpy(column)
        if self._format is None:
            _refuse_dates(numbers)
            size = np.median(np.abs(numbers[:: len(numbers) // 1000 + 1]))
            self._format = next((unit for unit, least in _LEAST.items() if size >= least), "s")
            self._least = _LEAST.get(self._format, 0)
        if self._least and (small := np.abs(numbers) < self._least).any():
            index = int(small.argmax())
            raise BadRow(
                index,
                f"the time {numbers[index]} is far smaller than others, which look like {self._format} since 1970; "
                f"mend it, or give the unit with {option('time_format', self._format)}",
            )
        if self._format == "excel":
            return _scaled(np.rint((numbers - _EXCEL_1970) * 86_400_000.0), "ms")
        return _scaled(numbers, self._format)

    def _settle_order(self, column: pa.Array) -> None:
        """Whether 01/02/2024 has the day or the month first is shown by another date, or else must be said."""
        days = pc.replace_substring_regex(column, r"^\s*(\d\d?[-./] ?\d\d?[-./] ?\d\d(?:\d\d)?)\b.*|.*", r"\1")
        spellings = list(filter(None, days.unique().to_pylist()))
        misses = {order: sum(_date(day, order) is None for day in spellings) for order in ("dmy", "mdy")}
        if misses["dmy"] != misses["mdy"]:
            self._format = min(misses, key=misses.__getitem__)

    def _parse(self, text: str) -> int:
        if not (text := " ".join(text.split())):
            raise ValueError("the time is missing")
        try:
            moment = self._moment(text)
        except _Unsettled:
            raise ValueError(
                f"the date {text!r} may have the day or the month first; pass {option('time_format', 'dmy')} or 'mdy'"
            ) from None
        except (ValueError, re.error):
            if self._format and "%" in self._format:
                raise ValueError(f"the time {text[:60]!r} does not fit the format {self._format!r}") from None
            raise ValueError(
                f"cannot read the time {text[:60]!r}; mend it, or describe it with {option('time_format', '%d.%m.%Y')}"
            ) from None
        return self._localized(moment)

    def _moment(self, text: str) -> datetime:
        if self._format is not None and self._format not in _ORDERS:
            return datetime.strptime(text, self._format)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        parts = _SPELLED.fullmatch(text)
        assert parts is not None
        days = {_date(parts["date"], order) for order in ([self._format] if self._format else ["dmy", "mdy"])}
        if len(days := days - {None}) > 1:
            raise _Unsettled
        if not days or (day := days.pop()) is None:
            raise ValueError(text)
        return datetime.combine(day, _clock(parts))

    def _localized(self, moment: datetime) -> int:
        """In the hour that a change of clocks repeats, a time is its first occurrence."""
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self._zone)
            if moment.utcoffset() < moment.replace(fold=1).utcoffset():  # type: ignore[operator]
                raise ValueError(f"the clocks of {self._zone_name} skipped {moment:%F %T}; check the time zone")
        return to_micros(moment)


class _Unsettled(Exception):
    pass


def _numbers(column: pa.Array) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.int64())
    column = pc.replace_substring(pc.utf8_trim_whitespace(column), ",", ".")
    if (index := first_true(pc.invert(pc.match_substring_regex(column, f"^{_NUMBER}$")))) is not None:
        text = column[index].as_py()
        raise BadRow(
            index, f"the time {text[:60]!r} is no number, unlike the others" if text else "the time is missing"
        )
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.int64())
    return column.cast(pa.float64())


def _refuse_dates(numbers: Any) -> None:
    if _are_dates(numbers):
        what, format = "a date", "%Y%m%d%H%M%S" if numbers[0] > 10**13 else "%Y%m%d"
    elif _EXCEL_1970 <= numbers.min() <= numbers.max() < 2 * _EXCEL_1970:
        what, format = "a spreadsheet's date", "excel"
    else:
        return
    raise BadRow(
        0,
        f"the time {numbers[0]} may be {what} or seconds since 1970; "
        f"pass {option('time_format', format)}, or 's' for seconds",
    )


def _are_dates(numbers: Any) -> bool:
    """Whether they all read as YYYYMMDD or YYYYMMDDhhmmss."""
    days = numbers // 10**6 if numbers[0] > 10**13 else numbers
    if not 19000000 < days.min() <= days.max() < 21000000:
        return False
    return bool(((abs(days // 100 % 100 - 6.5) < 6) & (abs(days % 100 - 16) < 16)).all())


def _scaled(numbers: Any, unit: str) -> Numbers:
    factor = _UNITS[unit]
    if not (inside := (numbers >= MICROS_MIN / factor) & (numbers < MICROS_MAX / factor - 64 / factor)).all():
        index = int(np.argmin(inside))
        raise BadRow(
            index,
            f"the time {numbers[index]} {unit} after 1970 lies outside the years 1 to 9999; "
            f"mend it, or give the unit with {option('time_format', 'ms')}",
        )
    if numbers.dtype.kind == "f":
        numbers = np.rint(numbers * factor)
    else:
        numbers = numbers // 1000 if unit == "ns" else numbers * int(factor)
    micros: Numbers = numbers.astype(np.int64, copy=False)
    return micros


@lru_cache(1 << 14)
def _date(text: str, order: str) -> date | None:
    words = " ".join(re.findall(r"\d+|[a-z]{3,}", text.lower())).replace("sept ", "sep ")
    for format in (*_ORDERS[order], *_NAMED, *(["%y %m %d"] if order == "ymd" else [])):
        with suppress(ValueError):
            return datetime.strptime(words, format).date()
    return None


def _clock(parts: re.Match[str]) -> time:
    hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "second"))
    if parts["half"] and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"][0] in "pP")
    zone = parts["zone"] and (re.sub("[A-Za-z]", "", parts["zone"]) or "Z")
    return time.fromisoformat(f"{hour:02}:{minute:02}:{second:02}.{parts['fraction'] or 0}{zone or ''}")
