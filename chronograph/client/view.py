"""A graph that never changes: a snapshot, or a part of one."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Literal, overload

from chronograph.client.computing import Computing
from chronograph.client.exporting import Exporting
from chronograph.history.display import counted, html_table
from chronograph.history.scope import Params, Scope
from chronograph.history.selection import Names, Selection
from chronograph.model.addresses import as_text
from chronograph.model.errors import InvalidValue
from chronograph.model.times import MICROS_MAX, Duration, Time, parse_duration, to_datetime, to_micros

if TYPE_CHECKING:
    import duckdb

    from chronograph.ui.plot import Plot


class View(Computing, Exporting):
    """Vertices and edges to query, export and run algorithms on. Making one costs nothing."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def sql(self, query: str, params: Params = None) -> "duckdb.DuckDBPyRelation":
        """A DuckDB relation over `vertices`, `edges` and `edge_events`.

        A snapshot and its subgraphs also have `events` and a view for each kind, and a snapshot has `in_flight`.
        """
        return self._scope.sql(query, params)

    def as_of(self, time: datetime | str) -> "View":
        """The edges alive at an event time, and their ends. What happened at that very time counts."""
        return self._narrowed(self._scope.selection.as_of(to_micros(time)))

    def window(self, start: Time, end: Time) -> "View":
        """The edges linked from `start` up to but not at `end`, and their ends. None leaves a side open."""
        first, last = (None if time is None else to_micros(time) for time in (start, end))
        if first is not None and last is not None and last < first:
            raise InvalidValue(f"the window ends ({_iso(last)}) before it starts ({_iso(first)}); swap the two")
        return self._narrowed(self._scope.selection.window(first, last))

    def rolling(self, size: Duration, step: Duration | None = None, start: Time = None) -> "Windows":
        """Windows of one size, `step` apart, for as long as there are links at or after a window's start.

        `step` defaults to `size`; `start` to this window's own start, or else to the time of the first link.
        """
        length = parse_duration(size)
        stride = length if step is None else parse_duration(step)
        first = self._scope.selection.start if start is None else to_micros(start)
        times = self._scope.topology.times()
        self._scope.require_links(first, "this series of windows")
        starts = (
            range(int(times[0]) if first is None else first, int(times[-1]) + 1, stride) if len(times) else range(0)
        )
        return Windows(self, starts, length)

    def subgraph(self, kind: str | Iterable[str] | None = None, label: str | Iterable[str] | None = None) -> "View":
        """The vertices of one or several kinds, and the edges among them that have one of the labels."""
        kinds = _names(kind, "a kind")
        for name in kinds or ():
            if "/" in name:
                raise InvalidValue(f"{name!r} is no kind; a kind is the part of an address before the first slash")
        return self._narrowed(self._scope.selection.subgraph(kinds, _names(label, "a label")))

    def plot(
        self,
        address: str | Sequence[str] | None = None,
        hops: int = 1,
        *,
        size: str | None = None,
        limit: int = 40,
        rank: Literal["strongest", "newest"] = "strongest",
    ) -> "Plot":
        """A picture, for a notebook, of the graph around some vertices: by default, around the best connected one.

        Each brings up to `limit` neighbours. `size` names a numeric field of the states.
        """
        from chronograph.ui.plot import plot

        return plot(self, address, hops, size, limit, rank)

    @property
    def start(self) -> datetime | None:
        """Where a window starts. None if there is no such bound."""
        return _datetime(self._scope.selection.start)

    @property
    def end(self) -> datetime | None:
        """The first time after a window. None if there is no such bound."""
        return _datetime(self._scope.selection.end)

    def count_vertices(self) -> int:
        """The number of rows in `vertices`."""
        return self._scope.topology.count_vertices()

    def count_edges(self) -> int:
        """The number of rows in `edges`."""
        return self._scope.topology.count_edges()

    def __repr__(self) -> str:
        return f"<{self._title()}: {', '.join(f'{name} {value}' for name, value in self._bounds().items())}>"

    def _repr_html_(self) -> str:
        facts = self._bounds() | {"vertices": self.count_vertices(), "edges": self.count_edges()}
        return html_table(self._title(), list(facts), [list(facts.values())])

    def _title(self) -> str:
        return f"View of {self._scope.moment.cache.graph.name!r}"

    def _bounds(self) -> dict[str, str]:
        selection = self._scope.selection
        times = {"from": selection.start, "until": selection.end, "as of": selection.alive_at}
        names = {"kinds": selection.kinds, "labels": selection.labels}
        bounds = {name: _iso(time) for name, time in times.items() if time is not None}
        bounds |= {name: repr(sorted(chosen)) for name, chosen in names.items() if chosen is not None}
        return bounds or {"with": "every link" if selection.by_time else "everything"}

    def _narrowed(self, selection: Selection) -> "View":
        return View(Scope(self._scope.moment, selection))


class Windows(Sequence[View]):
    """What `rolling` returns. Each window is made when it is asked for."""

    def __init__(self, view: View, starts: range, size: int) -> None:
        self._view = view
        self._starts = starts
        self._size = size

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> View: ...
    @overload
    def __getitem__(self, index: slice) -> "Windows": ...
    def __getitem__(self, index: int | slice) -> "View | Windows":
        if isinstance(index, slice):
            return Windows(self._view, self._starts[index], self._size)
        if not -len(self) <= index < len(self):
            raise IndexError(f"there are {len(self):,} windows, so none has the index {index}")
        start = self._starts[index]
        return self._view._narrowed(self._view._scope.selection.window(start, min(start + self._size, MICROS_MAX)))

    def __repr__(self) -> str:
        span = f" from {_iso(self._starts[0])}" if self._starts else ""
        return f"<{counted(len(self), 'window')}{span}>"


def _names(given: str | Iterable[str] | None, what: str) -> Names:
    if given is None:
        return None
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    return frozenset(as_text(name, what) for name in (given if several else [given]))


def _datetime(micros: int | None) -> datetime | None:
    return None if micros is None else to_datetime(micros)


def _iso(micros: int) -> str:
    return to_datetime(micros).isoformat()
