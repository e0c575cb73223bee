"""The Python types that JSON lacks. Each is written as `{"$name": parts}`, and only those listed here are read back.

This is the whole of what a record on a topic can make a worker build: nothing is imported or unpickled.
"""

import base64
import dataclasses
import gc
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import islice
from operator import length_hint
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from chronograph.model.errors import InvalidValue
from chronograph.model.limits import VALUE_BYTES_MAX


class Form(NamedTuple):
    name: str
    parts: Callable[[Any], Any]
    """Gives a collection of the simpler values that it is made of."""
    build: Callable[..., Any]
    mutable: bool = False


def _fields(*names: str) -> Callable[[Any], list[Any]]:
    return lambda value: [getattr(value, name) for name in names]


def _text(value: Any) -> list[str]:
    return [str(value)]


def _sorted(items: Any) -> list[Any]:
    """So that an unchanged set is written as it was."""
    return sorted(items, key=repr)


_FACTORIES = {
    each.__name__: each for each in (int, float, str, bool, list, set, dict, tuple, Counter, deque, type(None))
}


def _defaultdict_parts(value: defaultdict[Any, Any]) -> list[Any]:
    if value.default_factory not in _FACTORIES.values():
        raise InvalidValue(f"is a defaultdict whose factory is not one of {', '.join(_FACTORIES)}")
    return [value.default_factory.__name__, dict(value)]  # type: ignore[union-attr]


def _datetime_parts(value: datetime | time) -> list[Any]:
    return [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold]


def _position(iterator: Any) -> list[Any]:
    """The sequence itself, so that a loop still sees what is appended to it."""
    _, (items,), *index = iterator.__reduce__()
    return [items, index[0] or 0] if index else [(), 0]


def _resume(start: Callable[[Any], Any]) -> Callable[[Any, int], Any]:
    def build(items: Any, index: int) -> Any:
        iterator = start(items)
        iterator.__setstate__(index)
        return iterator

    return build


def _backwards(iterator: Any) -> list[Any]:
    return _position(iterator) if length_hint(iterator) else [[], -1]


def _deque_form(name: str, kind: type) -> tuple[type, Form]:
    def position(iterator: Any) -> list[Any]:
        if not length_hint(iterator):
            next(iterator, None)  # Raises if the deque has changed its size.
        return list(iterator.__reduce__()[1])

    return kind, Form(name, position, kind, True)


def _dict_forms(view: str) -> Iterator[tuple[type, Form]]:
    """A view or an iterator keeps its dict. Only the garbage collector's interface tells which that is."""

    def position(iterator: Any) -> list[Any]:
        if not (left := length_hint(iterator)):
            next(iterator, None)  # Raises if the dict has changed its size.
            return [{}, 0]
        mapping = next(each for each in gc.get_referents(iterator) if isinstance(each, dict))
        return [mapping, len(mapping) - left]

    def resume(mapping: dict[Any, Any], index: int) -> Any:
        iterator = iter(of(mapping))
        next(islice(iterator, index, index), None)
        return iterator

    of = getattr(dict, view)
    yield type(of({})), Form(view, gc.get_referents, of)
    yield type(iter(of({}))), Form(f"iter {view}", position, resume, True)


def _drained(iterator: Iterator[Any]) -> list[Any]:
    if len(items := list(islice(iterator, VALUE_BYTES_MAX))) == VALUE_BYTES_MAX:
        raise InvalidValue("is an iterator that is endless, or over the limit for a message; use range or while")
    return items


def _zip_parts(iterator: Any) -> list[Any]:
    _, iterators, *strict = iterator.__reduce__()
    return [bool(strict), *iterators]


class _Indexed:
    """Its iterator is that of a numpy array."""

    def __getitem__(self, index: int) -> None: ...


_SEQUENCES: tuple[Any, ...] = [], (), range(0), bytearray(), _Indexed()

ITERATOR = Form("rest", _drained, lambda *items: iter(items), True)
"""Any other iterator is read to its end. `ahead` says when a variable may be."""

FORMS: dict[type, Form] = {
    float: Form("float", _text, float),
    tuple: Form("tuple", list, lambda *items: items),
    set: Form("set", _sorted, lambda *items: set(items), True),
    frozenset: Form("frozenset", _sorted, lambda *items: frozenset(items)),
    bytes: Form("bytes", lambda value: [base64.b64encode(value).decode()], base64.b64decode),
    bytearray: Form("bytearray", lambda value: [bytes(value)], lambda data: bytearray(bytes(memoryview(data))), True),
    complex: Form("complex", _fields("real", "imag"), complex),
    range: Form("range", _fields("start", "stop", "step"), range),
    slice: Form("slice", _fields("start", "stop", "step"), slice),
    Counter: Form("Counter", lambda value: [dict(value)], Counter, True),
    OrderedDict: Form("OrderedDict", lambda value: [dict(value)], OrderedDict, True),
    defaultdict: Form(
        "defaultdict", _defaultdict_parts, lambda name, items: defaultdict(_FACTORIES[name], items), True
    ),
    deque: Form("deque", lambda value: [list(value), value.maxlen], deque, True),
    Decimal: Form("Decimal", _text, Decimal),
    Fraction: Form("Fraction", _fields("numerator", "denominator"), Fraction),
    UUID: Form("UUID", _text, UUID),
    date: Form("date", _text, date.fromisoformat),
    datetime: Form(
        "datetime",
        _datetime_parts,
        lambda text, zone, fold: datetime.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    ),
    time: Form(
        "time", _datetime_parts, lambda text, zone, fold: time.fromisoformat(text).replace(tzinfo=zone, fold=fold)
    ),
    timedelta: Form("timedelta", _fields("days", "seconds", "microseconds"), timedelta),
    timezone: Form("timezone", lambda zone: [zone.utcoffset(None)], timezone),
    ZoneInfo: Form("ZoneInfo", _fields("key"), ZoneInfo),
    **{type(iter(each)): Form("iter", _position, _resume(iter), True) for each in _SEQUENCES},
    **{type(reversed(each)): Form("reversed", _backwards, _resume(reversed), True) for each in ([0], (0,))},
    **dict([_deque_form("iter deque", type(iter(deque()))), _deque_form("reversed deque", type(reversed(deque())))]),
    enumerate: Form("enumerate", lambda iterator: iterator.__reduce__()[1], enumerate, True),
    zip: Form("zip", _zip_parts, lambda strict, *iterators: zip(*iterators, strict=strict), True),
    **dict(each for view in ("keys", "values", "items") for each in _dict_forms(view)),
}
BY_NAME = {f"${form.name}": form for form in (*FORMS.values(), ITERATOR)}


def record_form(cls: Any) -> Form | None:
    """For a dataclass, a named tuple, a msgspec struct or an enum."""
    if not isinstance(cls, type):
        return None
    name = f"class {cls.__name__}"
    if issubclass(cls, Enum):
        return Form(name, _fields("value"), cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return Form(name, list, lambda *parts: cls._make(parts))  # type: ignore[attr-defined]
    if issubclass(cls, msgspec.Struct):
        return Form(
            name,
            lambda value: [msgspec.structs.asdict(value)],
            lambda fields: cls(**fields),
            not cls.__struct_config__.frozen,
        )
    if not dataclasses.is_dataclass(cls):
        return None
    names = [field.name for field in dataclasses.fields(cls)]

    def parts(value: Any) -> list[Any]:
        if extra := getattr(value, "__dict__", {}).keys() - set(names):
            raise InvalidValue(f"has the attribute {min(extra)!r}, which is not a field of {cls.__name__}")
        return [{each: getattr(value, each) for each in names}]

    def build(fields: dict[str, Any]) -> Any:
        if fields.keys() != set(names):
            raise InvalidValue(f"{cls.__name__} had the fields {', '.join(fields)} when this value was written")
        value: Any = object.__new__(cls)  # Its `__post_init__` has run once already.
        for each in names:
            object.__setattr__(value, each, fields[each])
        return value

    return Form(name, parts, build, not cls.__dataclass_params__.frozen)  # type: ignore[attr-defined]


def array_parts(array: Any) -> list[Any]:
    if array.dtype.kind not in "biufcmMSU":
        raise InvalidValue(f"is an array of {array.dtype}; use numbers, times or text")
    return [array.dtype.str, list(array.shape), base64.b64encode(array.tobytes()).decode()]


def build_array(dtype: str, shape: list[int], data: str) -> Any:
    import numpy as np  # Slow to import. It refuses to make objects from bytes.

    return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
