"""One field of one vertex, with all the values that it has had."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, overload

import msgspec
import pyarrow as pa

from chronograph.history.display import Tabular, counted
from chronograph.history.timeline import TableView, Timeline
from chronograph.log.horizon import Horizon
from chronograph.model.errors import InvalidValue, NotFound
from chronograph.model.fields import Path, pick
from chronograph.model.times import Time, to_datetime, to_micros

_encode = msgspec.json.Encoder(order="sorted").encode


class CellVersion(NamedTuple):
    """A step that changed the field."""

    version: int
    recorded_at: datetime
    time: datetime
    value: Any
    """As plain JSON. None if the step unset the field, or removed the vertex."""


class Cell(Sequence[CellVersion], Tabular):
    """The changes of a field, in order."""

    columns = CellVersion._fields

    def __init__(
        self, address: str, path: Path, steps: pa.Table, timeline: Timeline, graph: str, horizon: Horizon | None
    ) -> None:
        """With a horizon, the first of the steps is the vertex's base."""
        self.address, self._path, self._steps, self._timeline = address, path, steps, timeline
        self._graph, self._horizon = graph, horizon

    def __len__(self) -> int:
        return len(self._changes)

    @overload
    def __getitem__(self, index: int) -> CellVersion: ...
    @overload
    def __getitem__(self, index: slice) -> list[CellVersion]: ...
    def __getitem__(self, index: int | slice) -> CellVersion | list[CellVersion]:
        chosen = self._changes[index]
        return self._version(chosen) if isinstance(chosen, int) else list(map(self._version, chosen))

    def __repr__(self) -> str:
        return f"<Cell {'.'.join(self._path)!r} of {self.address!r}: {counted(len(self), 'version')}>"

    def rows(self) -> Iterator[tuple[Any, ...]]:
        return iter(self)

    def at(self, version: int | None = None, *, time: Time = None, recorded_at: Time = None) -> Any:
        """The value after the vertex's step of that version, or at a moment; None where the field was unset.

        By `time`, it is that of the change with the latest event time up to then, in whatever order the changes came.
        """
        if [version, time, recorded_at].count(None) != 2:
            raise InvalidValue("give one of a version, time= (event time) and recorded_at=")
        if time is not None:
            count = bisect_right(self._by_time, (to_micros(time), len(self._steps)))
            known = count and (not self._horizon or self._by_time[count - 1][0] >= self._horizon.forgotten.stepped)
            return self._kept(self._by_time[count - 1][1] if known else -1)
        if recorded_at is not None:
            return self._kept(bisect_right(self._numbers["recorded_at"], to_micros(recorded_at)) - 1)
        if not isinstance(version, Integral):
            raise InvalidValue(f"a version is a whole number, not {version!r}; pass a time as time= or recorded_at=")
        versions = self._numbers["version"]
        if not 0 <= int(version) <= (last := versions[-1] if versions else 0):
            raise NotFound(f"{self.address!r} has no version {version}; it has taken {counted(last, 'step')}")
        return self._kept(bisect_right(versions, int(version)) - 1)

    def _kept(self, index: int) -> Any:
        """Before its first row a vertex did not exist, unless that row is its base."""
        if index < 0 and self._horizon is not None:
            raise self._horizon.refusal(self._graph, f"that value depends on steps of {self.address!r} from")
        return self._value(index)

    @cached_property
    def _numbers(self) -> dict[str, list[int]]:
        return {name: self._steps[name].cast(pa.int64()).to_pylist() for name in ("version", "recorded_at", "time")}

    @cached_property
    def _changes(self) -> list[int]:
        """The index of each step that changed it. Values are read again when wanted, since they may be large."""
        first = int(self._horizon is not None)
        changes, old = [], self._view(first - 1)
        for index in range(first, len(self._steps)):
            new = self._view(index)
            if isinstance(old, TableView) or isinstance(new, TableView):
                changed = self._timeline.changes_table(index, self._path[0])
            else:
                changed = _encode(old) != _encode(new)  # In Python, 1 equals True.
            if changed:
                changes.append(index)
            old = new
        return changes

    @cached_property
    def _by_time(self) -> list[tuple[int, int]]:
        return sorted((self._numbers["time"][index], index) for index in self._changes)

    def _view(self, index: int) -> Any:
        return pick(self._timeline.document(index, views=True), self._path)

    def _value(self, index: int) -> Any:
        value = self._view(index)
        return dict(value) if isinstance(value, TableView) else value

    def _version(self, index: int) -> CellVersion:
        version, recorded_at, time = (column[index] for column in self._numbers.values())
        return CellVersion(version, to_datetime(recorded_at), to_datetime(time), self._value(index))
