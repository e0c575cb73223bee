"""A column of times as microseconds. Arrow reads numbers and plain ISO 8601; Python reads the rest."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronograph.gateway.files.arrays import first_true
from chronograph.gateway.files.cells import MISSING, each_distinct
from chronograph.gateway.files.options import Options, option
from chronograph.gateway.files.source import BadRow
from chronograph.model import values
from chronograph.model.times import MICROS_MAX, MICROS_MIN, to_datetime, to_micros
from chronograph.wire.arrays import from_numpy, strings, to_numpy
from chronograph.wire.bulk import Numbers

MOMENTS: dict[str | None, type[date]] = {"date-time": datetime, "date": date}
"""The types of fields that hold times, by their formats in JSON Schema."""
_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_NUMERIC = (*_UNITS, "excel")
_LEAST = {"ns": 1e17, "us": 1e14, "ms": 1e11}
"""A number's size tells its unit: seconds reach 10^11 in the year 5138, and milliseconds did in 1973."""
_EXCEL_1970 = 25569
_ARROW_ZONES_END = 2**31 * 10**6 - 60 * 86400 * 10**6
"""Arrow knows of no summer time after 2037."""
_COMPACT = {0: "%Y%m%d", 2: "%Y%m%d%H", 4: "%Y%m%d%H%M", 6: "%Y%m%d%H%M%S"}
"""By the digits after the date."""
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
                wide = pa.int64() if pa.types.is_integer(kind) else pa.float64()
                return self._counted(column.cast(wide, safe=False))
            column = column.cast(pa.string())
        if column.type != pa.string():
            raise BadRow(0, f"the time is of the type {kind}; use timestamps, numbers or text")
        return self._text(column)

    def _text(self, column: pa.Array) -> Numbers:
        first = column[0].as_py().strip()
        if self._format in _NUMERIC or self._counts(first):
            return self._counted(_numbers(column))
        if self._format is None:
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):
                    column[:1].cast(pa.timestamp("us", zone))
                    return self._stamps(column.cast(pa.timestamp("us", zone)))
            self._settle_order(column)
        return self._each(column, lambda text: self._localized(self._parse(text)))

    def respeller(self, column: pa.Array, kind: type[date]) -> Callable[[bytes], bytes]:
        """For a piece of a typed field: from a cell's JSON to the JSON that the type takes, or empty if it is missing.

        A time without a zone gets one only if the load names one.
        """
        if self._format is None and column.type == pa.string():
            self._settle_order(column)

        def respell(cell: bytes) -> bytes:
            if cell in (b"", b"null"):
                return cell
            if re.fullmatch(MISSING, text := str(values.decode(cell)).strip()):
                return b""
            try:
                moment = msgspec.json.decode(cell, type=kind)
            except msgspec.ValidationError:
                moment = self._number(text) if self._counts(text) else self._parse(text)
            else:
                if not isinstance(moment, datetime) or moment.tzinfo or self._zone is UTC:
                    return cell
            if kind is date:
                return values.encode(moment if moment.time() != time() else moment.date())
            return values.encode(moment if self._zone is UTC else to_datetime(self._localized(moment)))

        return respell

    def _counts(self, text: str) -> bool:
        return self._format in (None, *_NUMERIC) and re.fullmatch(_NUMBER, text) is not None

    def _number(self, text: str) -> datetime:
        try:
            moment = to_datetime(int(self._epoch(_numbers(strings([text.encode()])))[0]))
        except BadRow as bad:
            raise ValueError(str(bad)) from None
        return moment.replace(tzinfo=None) if self._format == "excel" else moment

    def _counted(self, column: pa.Array) -> Numbers:
        """Unlike a count since 1970, a spreadsheet's day number has no zone."""
        micros = self._epoch(column)
        return self._stamps(from_numpy(micros).cast(pa.timestamp("us"))) if self._format == "excel" else micros

    def _each(self, column: pa.Array, read: Callable[[str], int]) -> Numbers:
        micros, codes = each_distinct(column, read)
        return np.array(micros, np.int64).take(to_numpy(codes))

    def _stamps(self, column: pa.Array) -> Numbers:
        unit = column.type.unit
        micros = _scaled(to_numpy(column.cast(pa.int64())), unit)
        if column.type.tz is not None or self._zone is UTC:
            return micros
        naive = column.cast(pa.timestamp("us"), safe=False)
        if micros.max() < _ARROW_ZONES_END:
            with suppress(pa.ArrowInvalid):
                return to_numpy(pc.assume_timezone(naive, self._zone_name, ambiguous="earliest").cast(pa.int64()))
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
        days = pc.replace_substring_regex(column, r'^[\s"]*(\d\d?[-./] ?\d\d?[-./] ?\d\d(?:\d\d)?)\b.*|.*', r"\1")
        spellings = list(filter(None, days.unique().to_pylist()))
        misses = {order: sum(_date(day, order) is None for day in spellings) for order in ("dmy", "mdy")}
        if misses["dmy"] != misses["mdy"]:
            self._format = min(misses, key=misses.__getitem__)

    def _parse(self, text: str) -> datetime:
        if not (text := " ".join(text.split())):
            raise ValueError("the time is missing")
        try:
            return self._moment(text)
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

    def _moment(self, text: str) -> datetime:
        if self._format is not None and self._format not in (*_ORDERS, *_NUMERIC):
            return datetime.strptime(text, self._format)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        parts = _SPELLED.fullmatch(text)
        assert parts is not None
        days = {
            _date(parts["date"], order) for order in ([self._format] if self._format in _ORDERS else ["dmy", "mdy"])
        }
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
    more = len(f"{numbers[0]:.0f}") - 8
    if more in _COMPACT and _are_dates(numbers // 10**more if more else numbers):
        what, format = "a date", _COMPACT[more]
    elif numbers.dtype.kind == "i" and 1900 <= numbers.min() <= numbers.max() < 2100:
        what, format = "a year", "%Y"
    elif _EXCEL_1970 <= numbers.min() <= numbers.max() < 2 * _EXCEL_1970:
        what, format = "a spreadsheet's date", "excel"
    else:
        return
    raise BadRow(
        0,
        f"the time {numbers[0]} may be {what} or seconds since 1970; "
        f"pass {option('time_format', format)}, or 's' for seconds",
    )


def _are_dates(days: Any) -> bool:
    """Whether they all read as YYYYMMDD."""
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
