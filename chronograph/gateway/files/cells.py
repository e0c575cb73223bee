"""Cells as keys and as JSON. Python touches each distinct value of a column once."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronograph.gateway.files.arrays import distinct, first_true
from chronograph.gateway.files.options import option
from chronograph.gateway.files.source import BadRow
from chronograph.model import values
from chronograph.wire.arrays import from_numpy, strings, to_numpy

T = TypeVar("T")

_MISSING = r"(?i:|na|n/a|#n/a|nan|null|none|-|\\N)"
_TRUTHS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
_GROUP = "[ '\u00a0\u202f{}]"


def _number_pattern(mark: str, group: str, zeros: bool = False) -> str:
    """Leading zeros mark a code, such as a postal one, and so do more digits than a 64-bit integer has."""
    digits = r"\d+" if zeros else r"0|[1-9]\d{0,17}"
    whole = rf"(?:{digits}|[1-9]\d{{0,2}}(?:{_GROUP.format(group)}\d{{3}}){{1,5}})"
    return rf"[-{'+' * zeros}\x{{2212}}]?(?:{whole}(?:[{mark}]\d+)?|[{mark}]\d+)(?:[eE][-+]?\d\d?)?"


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


class Sort:
    """What a column of text holds. It is numbers, or truth values, only if all of it is."""

    def __init__(self, name: str, decimal: str | None, declared: str | None) -> None:
        self._name = name
        self._declared = declared
        self._marks = [decimal] if decimal else [".", ","]
        self._possible = [*self._marks, "boolean"] if declared in (None, "number", "integer") else []
        self._seen = False
        self.doubt: tuple[int, str] | None = None
        """The first row whose number depends on the decimal mark, while nothing has shown which that is."""
        self.stray: tuple[int, str] | None = None
        """The first row that keeps a column of mostly numbers from being one."""

    def observe(self, column: pa.Array, numbers: Any) -> None:
        if not self._possible:
            return
        cells = pc.utf8_trim_whitespace(column.unique())
        cells = cells.filter(pc.invert(pc.match_substring_regex(cells, f"^{_MISSING}$")))
        self._seen |= len(cells) > 0
        self._possible = [
            sort for sort in self._possible if not pc.match_substring_regex(cells, f"^(?:{_SORTS[sort]})$").false_count
        ]
        if not self._possible and self._declared is None:
            self._find_stray(column, numbers)
        if self._possible[:2] != [".", ","]:
            self.doubt = None
        elif self.doubt is None and (index := first_true(pc.match_substring(column, ","))) is not None:
            self.doubt = (
                int(numbers[index]),
                (
                    f"{column[index].as_py()!r} in the column {self._name!r} may have a decimal comma or a thousands "
                    f"separator; pass {option('decimal', ',')} or '.'"
                ),
            )

    def _find_stray(self, column: pa.Array, numbers: Any) -> None:
        fitting = pc.match_substring_regex(column, rf"^\s*(?:-?\d+(?:[.,]\d+)*|{_MISSING})\s*$")
        mostly = pc.match_substring_regex(column, r"^\s*-?\d[\d.,]*\s*$").true_count > len(column) / 2
        if mostly and (index := first_true(pc.invert(fitting))) is not None:
            words = (
                f"{column[index].as_py()[:40]!r} is no number, so all of the column {self._name!r} is loaded as text"
            )
            self.stray = int(numbers[index]), words

    def as_json(self, cell: str) -> bytes:
        """Empty for a missing value."""
        sort = self._declared or (self._possible[0] if self._possible and self._seen else "string")
        if sort == "string":
            return cell.encode() and values.encode(cell)
        if re.fullmatch(_MISSING, cell := cell.strip()):
            return b""
        if sort in ("array", "object"):
            return rewritten(cell)
        if sort == "boolean":
            if cell.lower() not in _TRUTHS:
                raise ValueError(f"{cell[:40]!r} in the column {self._name!r} is neither true nor false")
            return values.encode(_TRUTHS[cell.lower()])
        mark = next(mark for mark in (*self._possible, *self._marks) if mark in _NUMBERS)
        if not _NUMBERS[mark].fullmatch(cell):
            raise ValueError(f"{cell[:40]!r} in the column {self._name!r} is no number")
        digits = re.sub(_GROUP.format(",."[mark == ","]), "", cell).replace(",", ".").replace("\u2212", "-")
        number = float(digits) if re.search("[.eE]", digits) else int(digits)
        return values.encode(int(number) if sort == "integer" and number == int(number) else number)
