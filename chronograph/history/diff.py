"""What differs between two snapshots: of one graph, or of graphs that were branched or replayed from one.

Only the steps since the two parted can have changed anything. They name the vertices and edges to look at, and just
those are rebuilt on either side.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

import msgspec
import pyarrow as pa

from chronograph.history import views
from chronograph.history.cut import padded
from chronograph.history.display import Tabular, counted
from chronograph.history.extent import Extent, TableName
from chronograph.history.lineage import descent, lineage_of
from chronograph.history.states import read_states
from chronograph.log.precedence import lacks
from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.model.times import to_datetime
from chronograph.wire import patches

if TYPE_CHECKING:
    from chronograph.history.moment import Moment

K = TypeVar("K")


class EdgeKey(NamedTuple):
    source: str
    target: str
    label: str


class Change:
    """One vertex's state, or one edge's `props`, `count` and `time`, on both sides. A side is None if it is absent."""

    __slots__ = ("_after", "_before")

    def __init__(self, before: bytes | None, after: bytes | None) -> None:
        self._before, self._after = before, after

    @property
    def before(self) -> Any:
        return self._before and values.decode(self._before)

    @property
    def after(self) -> Any:
        return self._after and values.decode(self._after)

    @property
    def patch(self) -> Any:
        """The JSON Patch from `before` to `after`, with {} for an absent side."""
        return values.decode(patches.diff(self._before or b"{}", self._after or b"{}"))

    def __repr__(self) -> str:
        return f"Change(before={self.before!r}, after={self.after!r})"


class Changes(Generic[K]):
    """The vertices or the edges that differ, in the order of their keys."""

    def __init__(self, before: Mapping[Any, bytes], after: Mapping[Any, bytes]) -> None:
        self.added: dict[K, Change] = {}
        self.removed: dict[K, Change] = {}
        self.changed: dict[K, Change] = {}
        for key in sorted(before.keys() | after.keys()):
            old, new = before.get(key), after.get(key)
            if old != new:
                (self.added if old is None else self.removed if new is None else self.changed)[key] = Change(old, new)

    def __len__(self) -> int:
        return len(self.added) + len(self.removed) + len(self.changed)

    def __iter__(self) -> Iterator[tuple[Literal["added", "removed", "changed"], K, Change]]:
        for sort in ("added", "removed", "changed"):
            for key, change in getattr(self, sort).items():
                yield sort, key, change

    def __repr__(self) -> str:
        return f"<{len(self.added):,} added, {len(self.removed):,} removed, {len(self.changed):,} changed>"


class Diff(Tabular):
    """From the snapshot `before` to the snapshot `after`. Vertices and edges are each compared when first asked for."""

    columns = ("change", "type", "vertex", "target", "label", "patch")

    def __init__(self, before: "Moment", after: "Moment") -> None:
        self.before, self.after = before, after

    @cached_property
    def vertices(self) -> Changes[str]:
        """Living vertices, by address. A state has its tables as fields."""
        touched = self._stepped["vertex"].to_pylist()

        def states(extent: Extent) -> dict[str, bytes]:
            return {address: values.encode(state) for address, state in read_states(extent, touched, None).items()}

        return Changes(*(side.cache.read(side.position, states) for side in (self.before, self.after)))

    @cached_property
    def edges(self) -> Changes[EdgeKey]:
        """Edges, by (source, target, label)."""
        linked = self._between("edges", "vertex, target, label")
        # A removal takes edges away without an event of theirs, and a return brings back those that point at it.
        sides = self.before, self.after
        ends = pa.concat_tables(_removed(side, self._stepped) for side in sides)
        return Changes(*(_edges(side, linked, ends) for side in sides))

    def __len__(self) -> int:
        return len(self.vertices) + len(self.edges)

    def rows(self) -> Iterator[tuple[Any, ...]]:
        for sort, address, change in self.vertices:
            yield sort, "vertex", address, None, None, change.patch
        for sort, edge, change in self.edges:
            yield sort, "edge", *edge, change.patch

    def __repr__(self) -> str:
        counts = f"{counted(len(self.vertices), 'vertex', 'vertices')} and {counted(len(self.edges), 'edge')}"
        sides = [side.at.isoformat() for side in (self.before, self.after)]
        if (first := self.before.cache.graph).uuid != (second := self.after.cache.graph).uuid:
            sides = [f"{first.name!r} at {sides[0]}", f"{second.name!r} at {sides[1]}"]
        return f"<Diff from {sides[0]} to {sides[1]}: {counts}>"

    @cached_property
    def _stepped(self) -> pa.Table:
        return self._between("steps", "vertex")

    def _between(self, table: TableName, columns: str) -> pa.Table:
        """Values from the rows that one snapshot has and the other lacks."""
        return pa.concat_tables(_beyond(*side, table, columns) for side in _parted(self.before, self.after))


def compare(one: "Moment", other: "Moment") -> Diff:
    """From the earlier snapshot to the later or, across graphs, from the one that was made first."""
    if descent(one.cache.graph)[0] != descent(other.cache.graph)[0]:
        raise InvalidValue(
            f"{one!r} and {other!r} belong to different graphs; diff takes two of one graph, or of its branches and "
            "replays"
        )

    def order(moment: "Moment") -> tuple[Any, ...]:
        lineage = lineage_of(moment.cache.graph)
        return (len(lineage.ancestors), lineage.made) if lineage else (0,), sum(moment.steps), moment.at

    return Diff(*sorted((one, other), key=order))


def _parted(before: "Moment", after: "Moment") -> Sequence[tuple["Moment", Sequence[int] | None]]:
    """The snapshots that have steps of their own, and how many of each shard come before those. None if unknown."""
    if before.cache.graph.uuid == after.cache.graph.uuid:
        # Cuts that were found in different ways can cross, each being ahead on some shard.
        return [(after, before.steps)] + [(before, after.steps)] * lacks(after.steps, before.steps)
    lineage = lineage_of(after.cache.graph)
    if lineage and lineage.ancestors[-1] == before.cache.graph.uuid and not lacks(before.steps, lineage.steps):
        sides = (before, lineage.steps), (after, [0])
        if not any(moment.cache.horizon and moment.cache.horizon.hides(steps) for moment, steps in sides):
            return sides
    return [(before, None), (after, None)]


def _beyond(moment: "Moment", steps: Sequence[int] | None, table: TableName, columns: str) -> pa.Table:
    """Distinct values in a snapshot's rows after so many steps of each shard. Earlier segments are not opened."""

    def read(extent: Extent) -> pa.Table:
        cursor = moment.database.cursor()
        if steps is None:
            return cursor.sql(
                f"select distinct {columns} from {views.attach_rows(cursor, extent, table)}"
            ).to_arrow_table()
        later = [
            share._replace(segments=[segment for segment in share.segments if segment.manifest.last.steps > count])
            for share, count in zip(extent.shares, padded(steps, len(extent.shares)), strict=False)
        ]
        rows = views.attach_rows(cursor, Extent(later), table)
        return cursor.sql(f"select distinct {columns} from {rows} where not {views.within(steps)}").to_arrow_table()

    return moment.cache.read(moment.position, read)


def _removed(moment: "Moment", vertices: pa.Table) -> pa.Table:
    """Those of the vertices that were ever removed in a snapshot."""

    def read(extent: Extent) -> pa.Table:
        if not extent.uses("removed"):
            return vertices.slice(0, 0)
        cursor = moment.database.cursor()
        cursor.register("asked", vertices)
        removals = f"(from {views.attach_rows(cursor, extent, 'steps')} where removed)"
        return cursor.sql(f"from asked semi join {removals} using (vertex)").to_arrow_table()

    return moment.cache.read(moment.position, read)


def _edges(moment: "Moment", keys: pa.Table, ends: pa.Table) -> dict[EdgeKey, bytes]:
    """A snapshot's edges that have one of the keys or one of the ends, each as JSON."""

    def read(extent: Extent) -> pa.Table:
        cursor = moment.database.cursor()
        cursor.register("keys", keys)
        cursor.register("ends", ends)
        views.attach_rows(cursor, extent, "steps")
        every = views.attach_rows(cursor, extent, "edges", "log/every edge")
        chosen = f"from {every} semi join keys using (vertex, target, label)"
        if len(ends):
            chosen += f" union from {every} where vertex in (from ends) or target in (from ends)"
        query = f"select source, target, label, props::varchar, count, epoch_us(time) from ({views.edges(extent)})"
        return cursor.sql(f"with {views.EDGES} as ({chosen}) {query}").to_arrow_table()

    if not (len(keys) or len(ends)):
        return {}
    rows = zip(*(column.to_pylist() for column in moment.cache.read(moment.position, read).columns), strict=True)
    return {
        EdgeKey(source, target, label): msgspec.json.encode(
            {"props": msgspec.Raw(props), "count": count, "time": to_datetime(time)}
        )
        for source, target, label, props, count, time in rows
    }
