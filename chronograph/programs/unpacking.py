"""Reads what `packing` wrote."""

import copy
from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec

from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.programs import forms
from chronograph.programs.packing import Loan

_NESTED = frozenset({list, dict})
_INT_KEYS = "$int keys"
_INT_KEYS_START = b'{"%b":' % _INT_KEYS.encode()
_read_int_keys = msgspec.json.Decoder(dict[str, dict[int, Any]]).decode


class Unpacker:
    def __init__(self, classes: Mapping[str, Any], returned: Callable[[Loan], Any] | None = None) -> None:
        """`returned` gives the state itself for a loan that is back at its vertex, and otherwise None."""
        self.loans: dict[int, Loan] = {}
        """By identity, every mutable object that is a copy of some state."""
        self.lenders: set[str] = set()
        self._classes = classes
        self._returned = returned
        self._made: list[Any] = []
        self._originals: list[tuple[Any, Any]] = []

    def read(self, data: bytes) -> Any:
        """A value at rest. Sparse rows are common and large, so msgspec makes their keys."""
        if data.startswith(_INT_KEYS_START) and data.count(b"{") == 2 and b"[" not in data:
            return _read_int_keys(data)[_INT_KEYS]
        return self.unpack(values.decode(data))

    def unpack(self, node: Any) -> Any:
        if type(node) is list:
            value = self.each(node)
        elif type(node) is not dict:
            return node
        elif len(node) == 1 and (tag := next(iter(node))).startswith("$"):
            return self._tagged(tag, node[tag])
        else:
            unpacked = self.each(inner := node.values())
            value = node if unpacked is inner else dict(zip(node, unpacked, strict=True))
        self._made.append(value)
        return value

    def each(self, nodes: Collection[Any]) -> Any:
        return nodes if _NESTED.isdisjoint(map(type, nodes)) else list(map(self.unpack, nodes))

    def _tagged(self, tag: str, parts: Any) -> Any:
        if tag == _INT_KEYS:
            value: Any = dict(zip(map(int, parts), self.each(parts.values()), strict=True))
        elif tag == "$of":
            return self._borrow(Loan(*parts[:2]), parts[2])
        elif tag == "$same":
            if loan := self.loans.get(id(self._made[parts])):
                self.lenders.add(loan.address)
            return self._made[parts]
        elif tag == "$dict":
            value = dict(zip(*map(self.each, parts), strict=True))
        elif tag == "$scalar":
            return forms.build_array(*parts)[()]
        elif tag == "$array":
            value = forms.build_array(*parts[:3])
            value.flags.writeable = parts[3]
        else:
            form = forms.BY_NAME.get(tag) or forms.record_form(self._classes.get(tag.removeprefix("$class ")))
            if form is None:
                raise InvalidValue(f"a value is marked {tag[:80]!r}, which is no type that this program's module has")
            value = form.build(*self.each(parts))
            if not form.mutable:
                return value
        self._made.append(value)
        return value

    def _borrow(self, loan: Loan, node: Any) -> Any:
        first = len(self._made)
        value = self.unpack(node)
        part = Loan(loan.address, None)
        for each in self._made[first:]:
            self.loans[id(each)] = loan if each is value else part
            self._originals.append((each, _shallow(each)))
        if self._returned and (state := self._returned(loan)) is not None:
            self._made[-1] = state
            return state
        self.lenders.add(loan.address)
        return value

    def changed_loan(self) -> Loan | None:
        for value, original in self._originals:
            try:
                same = _shallow(value) == original
            except ValueError:  # One array took the place of another.
                same = False
            if not same:
                return self.loans[id(value)]
        return None


def _shallow(value: Any) -> Any:
    """Enough to tell whether this very object changes. The objects in it are watched by themselves."""
    if isinstance(value, dict):
        return list(value), list(value.values())
    if isinstance(value, list | set | deque | bytearray):
        return copy.copy(value)
    if form := forms.record_form(type(value)):
        return form.parts(value)
    return (value.shape, value.tobytes()) if hasattr(value, "dtype") else None
