"""The logical types of Kafka Connect and Debezium, which the JSON envelope and Avro name alike."""

from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from operator import index
from typing import Any, Final

from chronograph.model.times import MICROS_MAX, MICROS_MIN, to_datetime

Convert = Callable[[Any], Any]

DECIMAL: Final = "org.apache.kafka.connect.data.Decimal"

_DAY_MICROS = 86_400 * 10**6
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_DECIMAL_BYTES_MAX = 1024


def _decimal(scale: int, value: Any) -> Decimal:
    if not isinstance(value, bytes):  # With decimal.format=NUMERIC.
        return Decimal(str(value))
    if len(value) > _DECIMAL_BYTES_MAX:
        raise ValueError(f"a decimal of {len(value):,} bytes is over the limit of {_DECIMAL_BYTES_MAX:,}")
    return Decimal(f"{int.from_bytes(value, signed=True)}E{-scale}")


def _date(days: int) -> date:
    """PostgreSQL's infinity becomes the last day."""
    return date.fromordinal(max(1, min(date.max.toordinal(), _EPOCH_DAY + days)))


def _timestamp(nanos_each: int, value: int) -> datetime:
    return to_datetime(max(MICROS_MIN, min(MICROS_MAX, index(value) * nanos_each // 1000)))


def _time(nanos_each: int, value: int) -> time | timedelta:
    """MySQL's TIME is also a duration, of days or below zero."""
    micros = index(value) * nanos_each // 1000
    return to_datetime(micros).time() if 0 <= micros < _DAY_MICROS else timedelta(microseconds=micros)


def _zoned(text: str) -> datetime:
    endless = {"infinity": datetime.max, "-infinity": datetime.min}.get(text)
    return endless.replace(tzinfo=UTC) if endless else datetime.fromisoformat(text)


_CONVERTERS: dict[str, Convert] = {
    "org.apache.kafka.connect.data.Date": _date,
    "org.apache.kafka.connect.data.Time": partial(_time, 10**6),
    "org.apache.kafka.connect.data.Timestamp": partial(_timestamp, 10**6),
    "io.debezium.data.VariableScaleDecimal": lambda value: _decimal(index(value["scale"]), value["value"]),
    "io.debezium.time.Date": _date,
    "io.debezium.time.Time": partial(_time, 10**6),
    "io.debezium.time.MicroTime": partial(_time, 1000),
    "io.debezium.time.NanoTime": partial(_time, 1),
    "io.debezium.time.Timestamp": partial(_timestamp, 10**6),
    "io.debezium.time.MicroTimestamp": partial(_timestamp, 1000),
    "io.debezium.time.NanoTimestamp": partial(_timestamp, 1),
    "io.debezium.time.ZonedTimestamp": _zoned,
    "io.debezium.time.IsoTimestamp": _zoned,
    "io.debezium.time.MicroDuration": lambda micros: timedelta(microseconds=micros),
}


def named(name: str | None, parameters: Mapping[str, Any], first: Convert | None) -> Convert | None:
    """What decodes the logical type of that name, after `first` has decoded what carries it."""
    if name == DECIMAL:
        convert: Convert | None = partial(_decimal, int(parameters.get("scale", 0)))
    else:
        convert = _CONVERTERS.get(name or "")
    if convert is None or first is None:
        return convert or first
    return lambda value: convert(first(value))


# Each of these is None where nothing inside needs converting, so that plain data is not walked.


def of_fields(fields: Mapping[str, Convert | None]) -> Convert | None:
    needed = [(name, convert) for name, convert in fields.items() if convert]

    def convert_fields(value: dict[str, Any]) -> dict[str, Any]:
        for name, convert in needed:
            if (field := value.get(name)) is not None:
                value[name] = convert(field)
        return value

    return convert_fields if needed else None


def of_items(convert: Convert | None) -> Convert | None:
    return convert and (lambda items: [None if item is None else convert(item) for item in items])


def of_entries(keys: Convert | None, items: Convert | None) -> Convert | None:
    """JSON has a map whose keys are not text as a list of pairs."""

    def convert_entries(entries: Any) -> Any:
        if isinstance(entries, dict):
            return {key: _maybe(items, item) for key, item in entries.items()}
        return [[_maybe(keys, key), _maybe(items, item)] for key, item in entries]

    return convert_entries if keys or items else None


def _maybe(convert: Convert | None, value: Any) -> Any:
    return value if convert is None or value is None else convert(value)
