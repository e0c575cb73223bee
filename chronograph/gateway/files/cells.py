"""Cells as keys and as JSON. Python touches each distinct value of a column once."""

import math
import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chronograph.gateway.files.arrays import distinct, first_true
from chronograph.gateway.files.options import option
from chronograph.gateway.files.source import BadRow
from chronograph.model import values
from chronograph.wire.arrays import from_numpy, strings, to_numpy

T = TypeVar("T")

MISSING = r"(?i:|na|n/a|#n/a|nan|null|none|-|\\N)"
_TRUTHS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
_CODE = r"0\d+|\d{19,}|\+\d{7,}"
"""Digits that are no number: a postal code, a long id, a telephone number."""
_GROUP = "[ '\u00a0\u202f{}]"


def _number_pattern(mark: str, group: str, zeros: bool = False) -> str:
    """Leading zeros mark a code, such as a postal one, and so do more digits than a 64-bit integer has."""
    digits = r"\d+" if zeros else r"0|[1-9]\d{0,17}"
    whole = rf"(?:{digits}|[1-9]\d{{0,2}}(?:{_GROUP.format(group)}\d{{3}}){{1,5}})"
    start = rf"[-{'+' * zeros}\x{{2212}}]?(?:{whole}(?:[{mark}]\d+)?|[{mark}]\d+)"
    return rf"(?:{start}|\+(?:0|[1-9]\d{{0,5}})(?:[{mark}]\d+)?)(?:[eE](?:[-+]?\d\d?|-[12]\d\d))?"


_SORTS = {".": _number_pattern(".", ","), ",": _number_pattern(",", "."), "boolean": "(?i:true|false)"}
_NUMBERS = {
    mark: re.compile(_number_pattern(mark, group, zeros=True).replace(r"\x{2212}", "\u2212"), re.ASCII)
    for mark, group in (".,", ",.")
}


def each_distinct(column: pa.Array, convert: Callable[[Any], T]) -> tuple[list[T], pa.Array]:
    """Each distinct value converted, and each row's index among those. A ValueError is the row's fault."""
    try:
        found, codes = distinct(column)
    except pa.ArrowNotImplementedError:  # Lists and structs.
        found, codes = column.to_pylist(maps_as_pydicts="lossy"), from_numpy(np.arange(len(column)))
    converted: list[T] = []
    try:
        for value in found:
            converted.append(convert(value))
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise BadRow(int(np.argmax(to_numpy(codes) == len(converted))), str(error)) from None
    return converted, codes


def convert(column: pa.Array, function: Callable[[Any], bytes]) -> pa.Array:
    converted, codes = each_distinct(column, function)
    return strings(converted).take(codes)


def json_as_text(cell: str) -> bytes:
    """A string's text, or a number as it was written."""
    if cell.startswith(("[", "{")):
        raise ValueError(f"{cell[:40]} is neither text nor a number")
    return b"" if cell == "null" else (values.decode(cell.encode()) if cell.startswith('"') else cell).encode()


def typed_as_text(column: pa.Array, what: str) -> pa.Array:
    """Whole numbers have no point, even in the floats that pandas makes of them."""
    if pa.types.is_floating(column.type):
        return convert(column, _float_as_text)
    try:
        if isinstance(column.type, pa.UuidType):
            return convert(column.storage, lambda cell: b"" if cell is None else _uuid(cell))
        return column.cast(pa.string())
    except pa.ArrowException:
        raise BadRow(0, f"{what} is of the type {column.type}; use text or numbers") from None


def _uuid(cell: bytes) -> bytes:
    from uuid import UUID

    return str(UUID(bytes=cell)).encode()


def _float_as_text(cell: float | None) -> bytes:
    if cell is None or math.isnan(cell):
        return b""
    if abs(cell) >= 2**53:
        raise ValueError(f"the key {cell} is a float, which has lost its last digits; read the column as text")
    return repr(int(cell) if cell.is_integer() else cell).encode()


def typed_as_json(cell: Any) -> bytes:
    """Empty for a missing value."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return b""
    if isinstance(cell, Decimal):
        return rewritten(f"{cell:f}")
    if hasattr(cell, "isoformat"):  # Also pandas' own timestamps, which Arrow gives for nanoseconds.
        cell = cell.isoformat().replace("+00:00", "Z")
    return values.dump(cell, "the value")


def rewritten(cell: str) -> bytes:
    """JSON as a step would write it."""
    return values.encode(values.decode(cell.encode())) if cell else b""


def exactly(as_json: Callable[[Any], bytes], cell: Any) -> bytes:
    """For a field of `Decimal`: a number that a float would round goes as text."""
    data = as_json(cell)
    number, rounded = _decimal(str(cell)), _decimal(data.decode())
    return data if rounded is None or number in (None, rounded) else values.encode(str(cell))


def _decimal(text: str) -> Decimal | None:
    try:
        return Decimal(text)
    except InvalidOperation:
        return None


def _matching(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return to_numpy(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


class Sort:
    """What a column of text holds. It is numbers, or truth values, only if all of it is."""

    def __init__(self, name: str, decimal: str | None, declared: str | None) -> None:
        self._name = name
        self._declared = declared
        self._marks = [decimal] if decimal else [".", ","]
        self._possible = [*self._marks, "boolean"] if declared in (None, "number", "integer", "decimal") else []
        self.doubts: dict[str, tuple[int, str]] = {}
        """For each mark, the first row whose number has it, while nothing has shown whether it is the decimal one."""
        self.stray: tuple[int, str] | None = None
        """The first row that keeps a column of mostly numbers from being one."""
        self._filled = 0

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the column's numbers have shown it."""
        return self._possible[0] if self._possible in (["."], [","]) else None

    def observe(self, column: pa.Array, numbers: Any) -> None:
        if not self._possible:
            return
        encoded = column.dictionary_encode()
        cells, codes = pc.utf8_trim_whitespace(encoded.dictionary), to_numpy(encoded.indices)
        filled = ~_matching(cells, MISSING)
        misfits = {sort: filled & ~_matching(cells, _SORTS[sort]) for sort in self._possible}
        self._possible = [sort for sort, flags in misfits.items() if not flags.any()]
        self._filled += int(filled[codes].sum())
        if not self._possible and self._declared is None and not _matching(cells, _CODE).any():
            sort = min(misfits, key=lambda sort: np.count_nonzero(misfits[sort][codes]))
            strays = np.flatnonzero(misfits[sort][codes])
            if sort != "boolean" and 2 * len(strays) < self._filled:
                cell = column[int(strays[0])].as_py()
                self.stray = (
                    int(numbers[strays[0]]),
                    f"{cell[:40]!r} is no number like the others in the column {self._name!r}; mend it, or keep the "
                    f"whole column as text with {option('text', self._name)}",
                )
        if self._possible[:2] != [".", ","]:
            self.doubts = {}
            return
        for mark in ",.":
            if mark not in self.doubts and (index := first_true(pc.match_substring(column, mark))) is not None:
                self.doubts[mark] = (
                    int(numbers[index]),
                    f"{column[index].as_py()!r} in the column {self._name!r} may have a decimal "
                    f"{'comma' if mark == ',' else 'point'} or a thousands separator; "
                    f"pass {option('decimal', ',')} or '.'",
                )

    def as_json(self, cell: str) -> bytes:
        """Empty for a missing value."""
        sort = self._declared or (self._possible[0] if self._possible and self._filled else "string")
        if sort == "string":
            return cell.encode() and values.encode(cell)
        written = cell
        if re.fullmatch(MISSING, cell := cell.strip()):
            return b""
        if sort in ("array", "object"):
            return rewritten(cell)
        if sort == "boolean":
            if cell.lower() not in _TRUTHS:
                raise ValueError(f"{cell[:40]!r} in the column {self._name!r} is neither true nor false")
            return values.encode(_TRUTHS[cell.lower()])
        mark = next(mark for mark in (*self._possible, *self._marks) if mark in _NUMBERS)
        if sort == "decimal" and mark == "." and _decimal(written) is not None:
            return values.encode(written)
        if not _NUMBERS[mark].fullmatch(cell):
            raise ValueError(f"{cell[:40]!r} in the column {self._name!r} is no number")
        digits = re.sub(_GROUP.format(",."[mark == ","]), "", cell).replace(",", ".").replace("\u2212", "-")
        if sort == "decimal":
            return values.encode(digits)
        number = float(digits) if re.search("[.eE]", digits) else int(digits)
        return values.encode(int(number) if sort == "integer" and number == int(number) else number)
