"""Python values as JSON that keeps their types, and keeps two names for one object as two names for one object.

Mutable objects are numbered as they are finished, on both sides, and `{"$same": number}` repeats one. An object that is
part of some vertex's state travels as `{"$of": [address, field, copy]}`: a loan, which may be read and not changed.
"""

import math
import sys
from bisect import bisect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from chronograph.model.errors import InvalidValue
from chronograph.programs import forms

ATOMS = frozenset({type(None), bool, int, str})
_NUMBERS = frozenset({bool, int, float})

Drain = Callable[[Iterator[Any]], list[Any]]
"""Reads an iterator to its end."""


class Loan(NamedTuple):
    address: str
    field: str | None
    """Set if the object is the field's whole value."""


class Packer:
    """Packs values that go together: one message's, or one vertex's."""

    def __init__(
        self, classes: Mapping[str, Any], loans: Mapping[int, Loan] | None = None, drain: Drain = forms.ITERATOR.parts
    ) -> None:
        self.seen: dict[int, tuple[int, Any]] = {}
        """By identity: the number, and the object, which is kept so that no other gets its identity."""
        self.lenders: set[str] = set()
        self._classes = classes
        self._loans = loans
        self._drain = drain
        self._in_loan = False
        self._buffers: dict[int, list[Any]] = {}

    def named(self, what: str, value: Any) -> Any:
        """`what` starts the error, if there is one."""
        try:
            return self.pack(value)
        except (InvalidValue, RecursionError) as error:
            raise explained(what, error) from None

    def has_met(self, identity: int) -> bool:
        """Whether the object is mutable, and was packed or belongs to state."""
        return identity in self.seen or identity in self._buffers or identity in (self._loans or ())

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if kind in ATOMS or (kind is float and math.isfinite(value)):
            return value
        if (identity := id(value)) in self.seen:
            return self._again(identity)
        if self._loans and not self._in_loan and (loan := self._loans.get(identity)):
            return self._lend(loan, value)
        if kind is list:
            node = self.each(value)
        elif kind is dict:
            node = self._dict(value)
        elif form := forms.FORMS.get(kind):
            node = {f"${form.name}": self.each(form.parts(value))}
            if not form.mutable:
                return node
        else:
            return self._other(value)
        self.seen[identity] = len(self.seen), value
        return node

    def each(self, values: Collection[Any]) -> Any:
        """The same collection, if its values are plain JSON already."""
        kinds = set(map(type, values))
        if kinds <= ATOMS or (kinds <= _NUMBERS and _finite(values)):
            return values
        return list(map(self.pack, values))

    def _dict(self, value: dict[Any, Any]) -> Any:
        keys = set(map(type, value))
        if keys == {int} or (keys <= {str} and (len(value) != 1 or not next(iter(value)).startswith("$"))):
            packed = self.each(values := value.values())
            node = value if packed is values else dict(zip(value, packed, strict=True))
            return {"$int keys": node} if int in keys else node
        return {"$dict": [self.each(list(value)), self.each(list(value.values()))]}

    def _again(self, identity: int) -> Any:
        return {"$same": self.seen[identity][0]}

    def _lend(self, loan: Loan, value: Any) -> Any:
        self._in_loan = True
        node = self.pack(value)
        self._in_loan = False
        self.lenders.add(loan.address)
        return {"$of": [*loan, node]}

    def _other(self, value: Any) -> Any:
        kind, numpy = type(value), sys.modules.get("numpy")
        if numpy and isinstance(value, numpy.generic):
            return {"$scalar": forms.array_parts(numpy.asarray(value))}
        if numpy and kind is numpy.ndarray:
            return self._array(value)
        form = forms.ITERATOR if isinstance(value, Iterator) else forms.record_form(kind)
        if form is None:
            raise InvalidValue(
                f"holds a {kind.__name__}, which cannot be written down; use built-in types or a dataclass"
            )
        if form is not forms.ITERATOR and self._classes.get(kind.__name__) is not kind:
            raise InvalidValue(
                f"holds a {kind.__name__}; define or import that name at the top of the program's module"
            )
        node = {f"${form.name}": self.each(self._drain(value) if form is forms.ITERATOR else form.parts(value))}
        if form.mutable:
            self.seen[id(value)] = len(self.seen), value
        return node

    def _array(self, array: Any) -> Any:
        if self._loans and not self._in_loan and (loan := self._loans.get(id(owner_of(array)))):
            return self._lend(Loan(loan.address, None), array)
        parts = [*forms.array_parts(array), array.flags.writeable]
        self._share(array, parts)
        self.seen[id(array)] = len(self.seen), array
        return {"$array": parts}

    def _share(self, array: Any, parts: list[Any]) -> None:
        """Views of one buffer arrive as separate arrays, so they arrive read-only, and stay so."""
        if (first := self._buffers.setdefault(id(owner_of(array)), parts)) is not parts:
            first[-1] = parts[-1] = False


class Keeper(Packer):
    """Packs state. Each entry rests by itself, so two of them cannot be one object."""

    def __init__(self, classes: Mapping[str, Any], loans: Mapping[int, Loan] | None) -> None:
        super().__init__(classes, loans, _unstorable)
        self._spans: list[tuple[int, int]] = []
        """The memory of its arrays, in order."""

    def claim(self, value: Any) -> None:
        if id(value) in self.seen or id(value) in (self._loans or ()):
            self._again(0)
        self.seen[id(value)] = 0, value

    def _again(self, identity: int) -> Any:
        raise InvalidValue("would hold an object that is also elsewhere in the state; store a copy.deepcopy of it")

    def _lend(self, loan: Loan, value: Any) -> Any:
        self._again(0)

    def _share(self, array: Any, parts: list[Any]) -> None:
        from numpy.lib.array_utils import byte_bounds

        if array.size:
            start, end = span = byte_bounds(array)
            place = bisect(self._spans, span)
            if any(low < end and start < high for low, high in self._spans[max(0, place - 1) : place + 1]):
                raise InvalidValue("would hold an array that overlaps another in the state; store a .copy() of it")
            self._spans.insert(place, span)
        self.seen.setdefault(id(owner_of(array)), (0, array))


def _unstorable(iterator: Iterator[Any]) -> list[Any]:
    raise InvalidValue(f"holds a {type(iterator).__name__}; store a list")


def explained(what: str, error: Exception) -> InvalidValue:
    return InvalidValue(
        f"{what} {error if isinstance(error, InvalidValue) else 'contains itself, or is nested too deep'}"
    )


def owner_of(array: Any) -> Any:
    return array if array.base is None else array.base


def _finite(numbers: Collection[float]) -> bool:
    try:
        return math.isfinite(sum(numbers))
    except OverflowError:
        return False
