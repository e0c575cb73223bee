"""What algorithms and Pregel return: a value for each vertex."""

import heapq
import reprlib
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, ValuesView
from datetime import UTC
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chronograph.history.display import ROWS_SHOWN, counted, html_table, optional
from chronograph.model.errors import InvalidValue
from chronograph.wire.arrays import from_numpy

if TYPE_CHECKING:
    import pandas

V = TypeVar("V")
Column: TypeAlias = list[Any] | NDArray[Any] | pa.Array

_ROWS_IN_REPR = 5
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 100


class Values(Mapping[str, V]):
    """A read-only mapping from address to value.

    It rests as columns, so a result that is only ranked, counted or made a DataFrame never costs an object a vertex.
    """

    def __init__(self, values: Mapping[str, V], name: str = "value") -> None:
        self._ids: Column = list(values)
        self._columns: dict[str, Column] = {name: list(values.values())}
        self._row: Callable[..., V] | None = None

    @classmethod
    def from_arrays(cls, ids: pa.Array, values: Column, name: str = "value") -> "Values[Any]":
        return cls.from_columns(ids, None, **{name: values})

    @classmethod
    def from_columns(cls, ids: pa.Array, row: Callable[..., Any] | None, /, **columns: Column) -> "Values[Any]":
        """Each value is `row` called with one item of each column. A `datetime64[us]` column holds times in UTC."""
        made = cls({})
        made._ids, made._columns, made._row = ids, columns, row
        return made

    @cached_property
    def _dict(self) -> dict[str, V]:
        return dict(self._pairs())

    def __getitem__(self, address: str) -> V:
        return self._dict[address]

    def __iter__(self) -> Iterator[str]:
        return iter(self._dict)

    def __len__(self) -> int:
        return len(self._ids)

    def keys(self) -> KeysView[str]:
        return self._dict.keys()

    def values(self) -> ValuesView[V]:
        return _Column(self)

    def items(self) -> ItemsView[str, V]:
        return self._dict.items()

    def top(self, n: int = 10, by: str | None = None) -> list[tuple[str, V]]:
        """The `n` greatest, as (address, value), with ties in order of address. `by` names a field of the values."""
        name = next(iter(self._columns)) if by is None else by
        if name not in self._columns:
            raise InvalidValue(f"these values have no field {by!r}; they have {', '.join(self._columns)}")
        if n < 0:
            raise InvalidValue(f"top() needs a number of vertices, 0 or more, not {n}")
        column = self._columns[name]
        if isinstance(column, np.ndarray) and column.dtype.kind in "iuf" and 0 < n < len(column):
            rows = np.flatnonzero(column >= np.partition(column, -n)[-n])
        else:
            rows = np.arange(len(column))
        ids, keys = _plain(self._ids, rows), _plain(column, rows)
        known = sorted((at for at, key in enumerate(keys) if key is not None), key=ids.__getitem__)
        return list(self._pairs(rows[heapq.nlargest(n, known, key=keys.__getitem__)]))

    def df(self) -> "pandas.DataFrame":
        """A pandas DataFrame with the column `id`, and one for the value or for each of its fields."""
        columns = {"id": self._ids} | self._columns
        frame = optional("pandas").DataFrame(
            {name: column.to_pandas() if isinstance(column, pa.Array) else column for name, column in columns.items()}
        )
        for name in filter(lambda name: _holds_times(columns[name]), columns):
            frame[name] = frame[name].dt.tz_localize("UTC")
        return frame

    def __repr__(self) -> str:
        shown = [f"{_brief.repr(key)}: {_brief.repr(value)}" for key, value in self._pairs(self._first(_ROWS_IN_REPR))]
        more = [f"... {len(self) - len(shown):,} more"] if len(self) > len(shown) else []
        return f"Values({{{', '.join(shown + more)}}})"

    def _repr_html_(self) -> str:
        first = self._first(ROWS_SHOWN)
        rows = list(zip(*(_plain(column, first) for column in (self._ids, *self._columns.values())), strict=True))
        return html_table(counted(len(self), "vertex", "vertices"), ["id", *self._columns], rows, len(self))

    def _first(self, count: int) -> NDArray[Any]:
        return np.arange(min(count, len(self)))

    def _each(self, rows: NDArray[Any] | None = None) -> Iterator[V]:
        columns = [_plain(column, rows) for column in self._columns.values()]
        return map(self._row, *columns) if self._row else iter(columns[0])

    def _pairs(self, rows: NDArray[Any] | None = None) -> Iterator[tuple[str, V]]:
        return zip(_plain(self._ids, rows), self._each(rows), strict=True)


class _Column(ValuesView[V]):
    """Summing or counting the values need not touch the addresses."""

    _mapping: Values[V]

    def __iter__(self) -> Iterator[V]:
        return self._mapping._each()


def _holds_times(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind == "M"


def _plain(column: Column, rows: NDArray[Any] | None) -> list[Any]:
    """The Python values at these rows, or at all."""
    if isinstance(column, list):
        return column if rows is None else [column[row] for row in rows.tolist()]
    if isinstance(column, np.ndarray):
        items: list[Any] = (column if rows is None else column[rows]).tolist()
        return [time and time.replace(tzinfo=UTC) for time in items] if _holds_times(column) else items
    return cast("list[Any]", (column if rows is None else column.take(from_numpy(rows))).to_pylist())
