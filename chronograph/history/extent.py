"""An extent: the rows of one snapshot, as the files and tails that hold them at one moment.

It never changes and needs no lock. Whatever reads a file may raise `Damaged`, so use one only through `Cache.read`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from chronograph.history.arrays import sort_by_vertex
from chronograph.history.files import HeldFile
from chronograph.history.rows import STEPS, Rows, Summary
from chronograph.history.segment import Segment
from chronograph.log.horizon import Horizon
from chronograph.wire.arrays import from_numpy, mask, stable_order, strings, to_numpy
from chronograph.wire.records import partition_of

TableName = Literal["steps", "edges"]

_MERGED_GROUPS = 32


class Share(NamedTuple):
    """One shard's part. The tail is cut to size; the last segment may hold later steps too."""

    steps: int
    segments: Sequence[Segment]
    tail: Rows

    @property
    def overshoots(self) -> bool:
        return bool(self.segments) and self.segments[-1].manifest.last.steps > self.steps

    @property
    def summaries(self) -> list[Summary]:
        return [*(segment.manifest.summary for segment in self.segments), self.tail.summary]

    def steps_between(self, low: str, high: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        """The steps of the addresses from `low` up to `high`, in tables that are each sorted by vertex.

        A vertex's come in their order. `columns` must have `step` and `vertex`.
        """
        first, beyond = strings([low.encode(), high.encode()])

        def own(steps: pa.Table) -> pa.Table:
            between = pc.and_(pc.greater_equal(steps["vertex"], first), pc.less(steps["vertex"], beyond))
            return steps.select(columns).filter(mask(to_numpy(between) & (to_numpy(steps["step"]) < self.steps)))

        for segment in self.segments:
            yield from map(own, segment.steps_between(low, high, columns))
        if len(self.tail.steps) and len(tail := own(self.tail.steps)):
            yield sort_by_vertex(tail)

    def steps_of(self, addresses: Sequence[str], columns: Sequence[str]) -> pa.Table:
        """The steps of these vertices, whose addresses are sorted. Each one's come in their order."""
        candidates = (table for segment in self.segments for table in segment.steps_near(addresses, columns))
        keys = strings([address.encode() for address in addresses])
        tail = _select(self.tail.steps.select(columns), keys)
        found = pa.concat_tables([*(_select(table, keys).cast(tail.schema) for table in candidates), tail])
        return found.filter(mask(to_numpy(found["step"]) < self.steps)) if self.overshoots else found


class Extent:
    def __init__(
        self, shares: Sequence[Share], scattered: bool = False, horizon: Horizon | None = None, graph: str = ""
    ) -> None:
        self.shares = shares
        self.scattered = scattered
        """Whether a vertex's steps may lie on any shards, so that only their versions order them."""
        self.horizon = horizon
        self.graph = graph
        self.steps = [share.steps for share in shares]

    @property
    def kinds(self) -> set[str]:
        """Those that have had a living vertex."""
        return {
            kind
            for share in self.shares
            for summary in share.summaries
            for kind, step in summary.kinds.items()
            if step < share.steps
        }

    def uses(self, column: Literal["patch", "tables", "removed"]) -> bool:
        """False if no step has a value there."""
        return any(column in summary.used for share in self.shares for summary in share.summaries)

    @property
    def large_bytes(self) -> int:
        return sum(summary.large_bytes for share in self.shares for summary in share.summaries)

    def files(self, table: TableName) -> list[HeldFile]:
        return [segment.files[table] for share in self.shares for segment in share.segments if table in segment.files]

    def tail(self, table: TableName) -> pa.Table:
        return pa.concat_tables(getattr(share.tail, table) for share in self.shares)

    def scan(self, table: TableName, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Some columns of every row, a segment at a time. A vertex's rows on one shard come in their order."""
        for share in self.shares:
            for segment in share.segments:
                if table in segment.files and segment.manifest.last.steps <= share.steps:
                    yield segment.files[table].read(columns=columns)
                elif table in segment.files:
                    rows = segment.files[table].read(columns=[*columns, "step"])
                    yield rows.select(columns).filter(mask(to_numpy(rows["step"]) < share.steps))
            yield getattr(share.tail, table).select(columns)

    def steps_of(self, addresses: Iterable[str], columns: Sequence[str] = STEPS.names) -> Iterator[pa.Table]:
        """These vertices' steps, by vertex and version, in tables that each have all of their vertices' steps.

        `columns` must have `step` and `vertex`.
        """
        addresses = sorted(set(addresses))
        if self.scattered and addresses:
            names = list(dict.fromkeys([*columns, "version"]))
            yield _in_order([share.steps_of(addresses, names) for share in self.shares]).select(columns)
            return
        by_shard = defaultdict(list)
        for address in addresses:
            by_shard[partition_of(address.encode(), len(self.shares))].append(address)
        for shard, wanted in by_shard.items():
            found = self.shares[shard].steps_of(wanted, columns)
            yield sort_by_vertex(found) if len(wanted) > 1 else found

    def steps_of_kind(self, kind: str, columns: Sequence[str]) -> Iterator[Iterable[pa.Table]]:
        """A kind's steps in parts that share no vertex, each as `Share.steps_between` gives them."""
        low, high = kind + "/", kind + "0"  # "0" is the character after the slash.
        if not self.scattered:
            yield from (share.steps_between(low, high, columns) for share in self.shares)
            return
        # Ranges of addresses are gathered from all shards. Each has more row groups than it can share with the next.
        segments = [segment for share in self.shares for segment in share.segments]
        firsts = sorted(first for segment in segments for first, _ in segment.manifest.groups if low < first < high)
        stride = max(_MERGED_GROUPS, len(segments))
        schema = pa.schema(map(STEPS.field, dict.fromkeys([*columns, "version"])))
        for bounds in pairwise([low, *firsts[stride::stride], high]):
            tables = [
                table.cast(schema) for share in self.shares for table in share.steps_between(*bounds, schema.names)
            ]
            yield [_in_order(tables).select(columns)] if tables else []


def by_version(rows: pa.Table) -> pa.Table:
    """Stably, so that the edge events of one step stay in their order."""
    return rows.take(from_numpy(stable_order(to_numpy(rows["version"]))))


def _in_order(tables: Sequence[pa.Table]) -> pa.Table:
    steps = pa.concat_tables(tables)
    return sort_by_vertex(by_version(steps)) if len(steps) else steps


def _select(steps: pa.Table, addresses: pa.Array) -> pa.Table:
    return steps.filter(pc.is_in(steps["vertex"], value_set=addresses))
